"""Stripped Go of every release and linker. test_symbols.py has this system's own Go."""
import random
from pathlib import Path

import pytest

from naming import need_linker
from perfdata_builder import Recording
from support import BUILD, build, run, samples_by

NAMES = {"first": "main.first", "second": "main.(*T).second", "third": "main.third"}
SIZES = {"first": 32, "second": 16, "third": 64}


def stripped(flags):
    """Gives the addresses that the linker chose."""
    need_linker(flags.split())
    program = build("go_table.S", "-g0", "-nostdlib", "-Wl,-e,0", *flags.split(),
                    compiler="clang" if "--target" in flags else None)
    rows = [line.split() for line in run("nm", program).stdout.splitlines()]
    run("llvm-strip", program)
    return {name: int(address, 16) for address, _, name in rows}


def functions(path="go_table"):
    return run(BUILD / "tests" / "go_functions", path).stdout.splitlines()


@pytest.mark.parametrize("release", [19, 24, 26])
@pytest.mark.parametrize("flags", [
    "-static", "-pie", "-shared -fuse-ld=lld", "-pie -fuse-ld=lld -DSTUBS=32",
    "-shared -fuse-ld=lld --target=aarch64-linux-gnu"])
def test_layouts(release, flags):
    at = stripped(f"-DGO={release} {flags}")
    assert functions() == [f"{at[label]:x} {at[label] + SIZES[label]:x} {name}"
                           for label, name in NAMES.items()]


def test_only_go_code_gets_go_names():
    at = stripped("-DGO=26 -shared")
    recording = Recording()
    recording.map_program(7, Path("go_table").resolve(), 0x10000000)
    for label in "c_before", "second", "c_after":
        recording.sample(7, 0x10000000 + at[label])
    recording.write()
    assert set(samples_by("symbol")) == {
        NAMES["second"], f"go_table+{at['c_before']:#x}", f"go_table+{at['c_after']:#x}"}


def test_a_table_that_does_not_fit_the_code_gives_no_names():
    stripped("-DGO=26 -shared -DLAST_PC=end+16")
    assert not functions()


def test_damaged_tables():
    stripped("-DGO=24 -shared -fuse-ld=lld -DSTUBS=32")
    whole, chance = Path("go_table").read_bytes(), random.Random(1)
    places = [at for at, byte in enumerate(whole) if byte and at > 0x200]
    for _ in range(40):
        image = bytearray(whole)
        for at in chance.sample(places, 4):
            image[at] = chance.choice([0, 0x7f, 0xff, chance.randrange(256)])
        Path("damaged").write_bytes(image)
        result = run(BUILD / "tests" / "go_functions", "damaged", status=None)
        assert result.returncode in (0, 2) and not result.stderr
