"""Runs the cmocka programs."""
import pytest

from support import BUILD, EMULATOR, ROOT, TESTS, run


@pytest.mark.parametrize("name", sorted(p.stem for p in TESTS.glob("**/unit/test_*.c")))
def test_unit(name):
    result = run(*EMULATOR, BUILD / "tests" / name, cwd=ROOT)
    assert "PASSED" in result.stdout + result.stderr
