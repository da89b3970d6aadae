"""Go, whose frames on arm64 are laid out in a way of their own."""
import os

import pytest

from results import COMMANDS, stacks
from support import program_source, run

BOOT = COMMANDS + """
for kind in fp dwarf; do
    as_user sonde record --call-graph $kind -F 100 -o user/$kind -- ./program
    keep $kind as_user $folded user/$kind
done
rm -r user program
"""


def prepare(guest):
    run("go", "build", "-o", guest / "program", program_source("go_failed_check.go"),
        env={**os.environ, "GOARCH": "arm64"})


@pytest.mark.parametrize("kind", ["fp", "dwarf"])
def test_the_ptrace_sampler_finds_the_callers(guest, kind):
    hot = [stack for stack in stacks(guest, kind) if stack[-1] == "main.burn"]
    assert hot and all("main.main" in stack and "runtime.main" in stack for stack in hot), hot
