"""CI's refusal of skips that tests/allowed-skips.txt does not list."""
import os
import shutil
import sys
from pathlib import Path

import pytest

from support import TESTS, run

SKIPS = {
    "in a test": "def test_it():\n    pytest.skip({!r})",
    "by a mark": "@pytest.mark.skip(reason={!r})\ndef test_it():\n    pass",
    "of a file": "pytest.skip({!r}, allow_module_level=True)",
}


@pytest.mark.parametrize("form", SKIPS)
@pytest.mark.parametrize("reason, strict, is_refused", [
    ("gdb is not installed", "1", True), ("gdb is not installed", "", False),
    ("needs root: tracefs", "1", False)])
def test_only_listed_skips_pass_in_ci(form, reason, strict, is_refused):
    for name in "conftest.py", "allowed-skips.txt":
        shutil.copy(TESTS / name, name)
    Path("test_a.py").write_text(f"import pytest\n{SKIPS[form].format(reason)}\n")
    Path("test_b.py").write_text("def test_other():\n    pass\n")
    result = run(sys.executable, "-m", "pytest", status=None,
                 env={**os.environ, "SONDE_STRICT_SKIPS": strict})
    assert bool(result.returncode) == is_refused == (f"lacks: {reason}" in result.stdout)
