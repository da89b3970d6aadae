"""Code that a JIT compiler made, named from perf maps and jitdump files."""
import contextlib
import glob
import functools
import os
import platform
import re
import subprocess
import time
from pathlib import Path

import pytest

from naming import by_perf, by_sonde, either_recorder, frames, notes, status_of, symbols
from support import build, need, need_perf_events, perf_record, record, samples_by, share, sonde

SCRIPT = """function hotLoop(turns) {
  let sum = 0;
  for (let i = 0; i < turns; i++) sum = (sum + i * i) % 1000003;
  return sum;
}
function driver() {
  while (process.cpuUsage().user < start + 200000) hotLoop(100000);
}
const start = process.cpuUsage().user;
require("fs").appendFileSync("pids", process.pid + "\\n");
driver();
"""
# On a busy machine, background compilation may never finish.
STEADY = "--no-concurrent-recompilation", "--no-turbo-inlining"


@pytest.fixture(autouse=True)
def remove_maps(scratch):
    yield
    for path in maps():
        path.unlink(missing_ok=True)


def maps():
    pids = Path("pids").read_text().split() if Path("pids").exists() else []
    return [Path(f"/tmp/perf-{pid}.map") for pid in pids]


def build_toy():
    if platform.machine() != "x86_64":
        pytest.skip("the test's JIT writes x86-64 code")
    return build("names_jit.c")


def toy(recorder, steps, **options):
    return recorder("sh", "-c", f"exec {build_toy()} {steps} >pids", **options)


@contextlib.contextmanager
def running_toy(is_map_stale):
    """Gives the pid. A stale map has the right addresses, but is from before the process."""
    earlier = time.time() - 1
    with subprocess.Popen([build_toy(), "map", "first", "mute", *["first"] * 4000],
                          stdout=subprocess.PIPE, text=True) as process:
        try:
            Path("pids").write_text(process.stdout.readline())
            if is_map_stale:
                os.utime(maps()[0], (earlier, earlier))
            yield process.pid
        finally:
            process.kill()


def attach(recorder, pid):
    recorder("-F", 999, "-p", pid, "--", "sleep", "0.3")


def jit_names(*arguments):
    """With "?" for all addresses that have no name."""
    return {"?" if name.startswith("[JIT]") else name
            for dso, name in samples_by("dso,symbol", "perf.data", *arguments)
            if dso.startswith("[JIT]")}


@either_recorder
@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node(recorder, flag):
    need("node")
    Path("hot.js").write_text(SCRIPT)
    options = ("-N", "-k", "mono") if recorder is by_perf else ()
    counts = frames(recorder("node", flag, *STEADY, "hot.js", options=options))
    in_jit = {stack: n for stack, n in counts.items() if stack[0].path.startswith("/tmp/perf-")}
    assert share(in_jit, lambda stack: "hotLoop" in stack[0].symbol) > 0.5
    hot = {stack: n for stack, n in in_jit.items() if "hotLoop" in stack[0].symbol}
    assert share(hot, lambda stack: "node::Start" in symbols(stack)) > 0.8
    if flag == "--perf-prof":
        lines = {stack[0].lines[0] for stack in hot if stack[0].lines[0] != stack[0].symbol}
        assert "hot.js:3" in lines and lines <= {f"hot.js:{line}" for line in range(1, 6)}


@either_recorder
def test_perf_map_names_and_unwinds(recorder):
    counts = frames(toy(recorder, "map 'a name; with <anything>'"))
    expected = ["a name; with <anything>", "run_compiled", "main"]
    assert share(counts, lambda stack: symbols(stack)[:3] == expected) > 0.5


def test_recording_carries_the_names():
    toy(by_sonde, "map first")
    maps()[0].write_text(maps()[0].read_text().replace("first", "stale"))
    assert jit_names() == {"first"}


def test_map_with_crlf_and_junk():
    toy(by_perf, "map first")
    maps()[0].write_bytes(b"junk\r\n\r\n" + maps()[0].read_bytes().replace(b"\n", b"\r\n"))
    assert jit_names() == {"first"}


@either_recorder
def test_reused_address_is_ambiguous_in_a_map(recorder):
    toy(recorder, "map first second")
    assert jit_names() == {"second [ambiguous: first]"}


@pytest.mark.parametrize("recorder,options", [(by_sonde, ()), (by_perf, ("-N", "-k", "mono"))])
def test_reused_address_is_told_apart_by_a_jitdump(recorder, options):
    toy(recorder, "dump first second", options=options)
    assert jit_names() == {"first", "second"}
    assert {("first", "toy.src:5"), ("second", "toy.src:6")} <= set(samples_by("symbol,srcline"))


def test_jitdump_on_another_clock_is_ambiguous():
    toy(by_perf, "dump first second")
    assert jit_names() == {"second [ambiguous: first]"}
    assert "-k mono" in notes()


def test_jitdump_moved_with_symfs():
    toy(by_perf, "dump first")
    os.makedirs(f"symfs{os.getcwd()}")
    for path in glob.glob("jit-*.dump"):
        os.rename(path, f"symfs{os.getcwd()}/{path}")
    assert jit_names() == {"?"}
    assert jit_names("--symfs", "symfs") == {"first"}


@either_recorder
def test_missing_map_is_told(recorder):
    toy(recorder, "first")
    assert jit_names() == {"?"}
    assert re.search(r"\[JIT\].* lacks names .*to fix: .*--perf-basic-prof", notes())


@pytest.mark.parametrize("options", [("-N",), ("-N", "-B")], ids=["dated", "undated"])
def test_map_of_an_earlier_process_is_not_used(options):
    toy(functools.partial(by_perf, options=options), "map first")
    os.utime(maps()[0], (1e9, 1e9))
    assert jit_names() == {"?"}
    assert "another process with the same pid" in status_of("[JIT]")["problem"]


def assert_stale_map_is_refused():
    assert jit_names() == {"?"}
    assert "another process with the same pid" in status_of("[JIT]")["problem"]
    assert re.search(r"\[JIT\].* lacks names .*to fix: .*--perf-basic-prof", notes())


@pytest.mark.parametrize("recorder", [record, perf_record])
def test_map_from_before_an_attached_process_is_not_used(recorder):
    with running_toy(is_map_stale=True) as pid:
        attach(recorder, pid)
        assert_stale_map_is_refused()


def test_the_recording_knows_when_an_attached_process_started():
    with running_toy(is_map_stale=True) as pid:
        attach(record, pid)
    assert_stale_map_is_refused()


@pytest.mark.parametrize("recorder", [record, perf_record])
def test_map_from_before_the_attach_is_used(recorder):
    with running_toy(is_map_stale=False) as pid:
        attach(recorder, pid)
        assert jit_names() == {"first"}
    assert jit_names() == {"first"}


@pytest.mark.parametrize("is_map_stale", [False, True])
def test_top_checks_the_map_of_an_attached_process(is_map_stale):
    need_perf_events()
    with running_toy(is_map_stale) as pid:
        shown = sonde("top", "-e", "cpu-clock", "-d", "200ms", "-p", pid, "--", "sleep", "1").stdout
    assert "[JIT]" in shown and ("first" in shown) != is_map_stale


DOUBT = "an earlier process with the same pid may have written it"


def test_map_that_perfs_recording_cannot_vouch_for_is_told():
    with running_toy(is_map_stale=True) as pid:
        attach(perf_record, pid)
    assert DOUBT in notes() and DOUBT in status_of("[JIT]")["problem"]


@pytest.mark.parametrize("options, warning", [([], DOUBT), (["--symbols-only"], "in doubt")])
def test_an_archive_keeps_the_doubt(options, warning):
    with running_toy(is_map_stale=True) as pid:
        attach(perf_record, pid)
    sonde("archive", *options, "-o", "doubtful.sonde")
    assert warning in notes("doubtful.sonde")
    os.utime(maps()[0], ns=(os.stat("perf.data").st_mtime_ns,) * 2)
    sonde("archive", *options, "-o", "sure.sonde")
    assert "first" in notes("sure.sonde") and warning not in notes("sure.sonde")


def test_map_of_a_process_that_lives_or_wrote_during_the_recording_is_not_doubted():
    with running_toy(is_map_stale=False) as pid:
        attach(perf_record, pid)
        assert jit_names() == {"first"} and DOUBT not in notes()
    during = os.stat("perf.data").st_mtime - 0.01
    os.utime(maps()[0], (during, during))
    assert jit_names() == {"first"} and DOUBT not in notes()


def test_map_that_names_none_of_the_code_is_told():
    with running_toy(is_map_stale=False) as pid:
        attach(perf_record, pid)
    maps()[0].write_text("1000 10 elsewhere\n")
    os.utime(maps()[0], (1e9, 1e9))
    assert_stale_map_is_refused()


def test_map_of_a_later_process_is_not_used():
    toy(by_perf, "map first")
    then = os.stat("perf.data").st_mtime - 3600
    os.utime("perf.data", (then, then))
    assert jit_names() == {"?"}
    assert "another process with the same pid" in status_of("[JIT]")["problem"]


def test_map_written_over_after_the_process_ended():
    toy(by_perf, "map first")
    later = os.stat("perf.data").st_mtime + 60
    os.utime(maps()[0], (later, later))
    assert jit_names() == {"?"}
    assert "wrote over its file" in status_of("[JIT]")["problem"]


@either_recorder
def test_map_written_over_after_exec(recorder):
    toy(recorder, "map first exec map second")
    assert jit_names() == {"?", "second"}
    assert "wrote over its file" in notes()


@either_recorder
def test_child_names_its_own_code(recorder):
    toy(recorder, "map first fork map second")
    assert jit_names() == {"first", "second"}


@either_recorder
def test_child_without_a_map_inherits_names(recorder):
    toy(recorder, "map first fork first fork first")
    assert jit_names() == {"first"}
