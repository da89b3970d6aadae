"""Runs the cmocka programs."""
import pytest

from support import BUILD, ROOT, run


@pytest.mark.parametrize("name", sorted(p.stem for p in ROOT.glob("tests/unit/test_*.c")))
def test_unit(name):
    assert "PASSED" in run(BUILD / "tests" / name, cwd=ROOT).stderr
