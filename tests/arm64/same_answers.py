"""The arm64 program, under qemu-user, says what the native one says. See `make test-arm64`."""
import pytest

from known_profile import Program
from support import EMULATOR, ROOT, SONDE, fixture, run


@pytest.mark.parametrize("line", [
    "report --callers", "report --sort srcline --json", "script", "annotate", "info --json",
    "export --format speedscope", "flame -o -",
])
def test_a_view_is_the_same(line):
    Program().write()
    for recording in "perf.data", fixture("archive-v1.sonde"):
        arguments = [*line.split(), "-i", recording]
        native = run(ROOT / "build" / "sonde", *arguments).stdout
        assert native and run(*EMULATOR, SONDE, *arguments).stdout == native
