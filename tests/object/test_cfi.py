"""Call frame instructions that compilers do not write, beside readelf, libgcc and gdb."""
import platform
import re
from pathlib import Path

import pytest

from naming import assert_agrees_with_gdb, by_sonde, frames
from support import BUILD, build, run

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="not on x86-64")
REGISTERS = "rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15".split()


def rules_by_readelf(path):
    rules = {}
    listing = run("readelf", "--debug-dump=frames-interp,no-follow-links", path).stdout
    for end, rows in re.findall(r" FDE .*\.\.(\w+)\n((?:.+\n)*)", listing):
        for address, rule in re.findall(r"^(\w{16}) (\S+)", rows, re.M):
            if address < end:
                rules[address] = re.sub(r"^r\w+", lambda name: str(REGISTERS.index(name[0])), rule)
    return rules


def test_cfa_rules_agree_with_readelf():
    for path in build("cfa_changes.c"), *Path("/usr/lib").glob("x86_64*/libgcrypt.so.20"):
        expected = rules_by_readelf(path)
        found = run(BUILD / "tests" / "cfa_rules", path, input="\n".join(expected)).stdout.split()
        assert "exp" in found and dict(zip(expected, found)) == expected


def test_cfa_changes_after_an_expression():
    program = build("cfa_changes.c")
    run(program)  # It fails if libgcc cannot unwind it.
    assert_agrees_with_gdb(frames(by_sonde(program)), program)
