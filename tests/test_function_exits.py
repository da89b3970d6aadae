"""--region-function ends with the call, however the thread leaves it."""
import json
import platform

import pytest

from counting import stat, values, with_tracefs
from support import PROGRAMS, build, need, need_perf_events, record, run, samples_by, sonde

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="ptrace is for x86-64")

WAYS = ["throw", "recursion", "caught inside", "longjmp", "longjmp inside", "signal",
        "swapcontext", "setcontext", "pthread_exit", "cancel"]


@pytest.fixture(scope="session", name="ways_out")
def built_with(tmp_path_factory):
    """Builds with only some ways in it: to watch them all would take too many breakpoints."""
    folder = tmp_path_factory.mktemp("ways_out")

    def program(way, *flags):
        groups = {"swapcontext": ["CONTEXTS"], "setcontext": ["CONTEXTS"],
                  "pthread_exit": ["THREADS"], "cancel": ["THREADS"],
                  "all": ["JUMPS", "CONTEXTS"]}.get(way, ["JUMPS"])
        path = folder / "".join([*groups, *flags])
        if not path.exists():
            build("ways_out.cpp", "-Wl,-z,now", *flags, *(f"-D{name}" for name in groups),
                  output=path)
        return path
    return program


def check_counts(program, way):
    need_perf_events()
    watched = sonde("stat", "--json", "--region-function", "step", "-e", "faults", "--", program,
                    way)
    assert watched.stdout == run(program, way).stdout
    document = json.loads(watched.stderr)
    region, = document["regions"]
    assert (region["calls"], region["unfinished_calls"]) == (20, 0)
    # A page of code or stack may be new. One call that stayed on would add 100.
    assert 200 <= values(region)["faults"] == values(document)["faults"] <= 205


@pytest.mark.parametrize("way", WAYS)
def test_counts_end_with_the_call(ways_out, way):
    check_counts(ways_out(way), way)


@pytest.mark.parametrize("flag", ["-static", "-static-libgcc", "-D_FORTIFY_SOURCE=2"])
@pytest.mark.parametrize("way", ["throw", "longjmp"])
def test_other_builds(ways_out, way, flag):
    check_counts(ways_out(way, flag), way)


@pytest.mark.parametrize("way", ["throw", "longjmp", "swapcontext", "pthread_exit"])
def test_samples_end_with_the_call(ways_out, way):
    record("-e", "faults", "-c", 1, "--call-graph", "none", "--region-function", "step", "--",
           ways_out(way), way)
    samples = samples_by("symbol")
    assert (samples["touch_inside"], samples["touch_outside"]) == (200, 0)


def test_a_rust_panic():
    need("rustc")
    with_tracefs()
    run("rustc", "-O", PROGRAMS / "ways_out.rs", "-o", "panics")
    event = "syscalls:sys_enter_getppid"
    document = stat("--region-function", "step", "-e", event, "--", "./panics")
    assert values(document)[event] == document["regions"][0]["calls"] == 20


def test_a_way_out_that_gets_no_breakpoint_is_named(ways_out):
    need_perf_events()
    result = sonde("stat", "--region-function", "step", "--", ways_out("all"), "throw")
    assert "no hardware breakpoint was left for setcontext" in result.stderr


def test_a_longjmp_that_a_sanitizer_passes_on(monkeypatch):
    need("clang++")
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    if run("clang++", "-O2", "-fsanitize=address", "-DJUMPS", PROGRAMS / "ways_out.cpp", "-o",
           "sanitized", status=None).returncode:
        pytest.skip("clang has no runtime for ASan")
    region, = stat("--region-function", "step", "--", "./sanitized", "longjmp")["regions"]
    assert (region["calls"], region["unfinished_calls"]) == (20, 0)
