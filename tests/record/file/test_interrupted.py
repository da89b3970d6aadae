"""What is left when the recorder is killed, or runs out of room."""
import os
import re
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from attaching import Recorder, Server, Session, wait_until
from script_text import perf_samples
from support import (SONDE, build, fixture, need, need_perf_events, run, samples_by, sonde,
                     sonde_json, stacks)

USER_CLOCK = "-e", "cpu-clock:u"


def kill(recorder):
    recorder.kill()
    recorder.wait()


@pytest.mark.parametrize("options", [
    "-F 1000", "-z", "--call-graph fp", "--keep-stacks", "-F 20", "--switch-output=1h -z",
    "--sampler ptrace", "--sampler ptrace -z --switch-output", "-b --branch-sampler software"])
def test_samples_reach_the_file_while_the_program_is_idle(options):
    with Session(*USER_CLOCK, *options.split()) as session:
        session.work(200)
        wait_until(lambda: "serve" in sonde("export", status=None).stdout)
        kill(session.recorder)
    info = sonde("info")
    assert "not finished" in info.stderr and os.uname().nodename in info.stdout
    assert sonde_json("info")["events"][0]["name"].endswith("-clock:u")
    assert samples_by("comm,symbol")["on_request", "serve"]
    if options == "-F 1000":
        assert {stack[1] for stack in stacks() if "serve" in stack} == {"_start"}
        assert len(perf_samples("-G")) == sonde_json("info")["samples"]


def test_a_killed_series_keeps_every_sample_and_its_event_names():
    faults = "-e", "page-faults/period=1,name=touched/u", "--call-graph", "none"
    with Server(100) as server, Recorder(*faults, "--switch-output", "-p", server.pid) as recorder:
        try:
            recorder.await_line("recording;")
            recorder.send_signal(signal.SIGUSR2)
            recorder.next_file()
            server.do("crowd")
            wait_until(lambda: Path("perf.data").exists()
                       and samples_by("symbol")["touch_pages"] == 100)
        finally:
            kill(recorder)
    assert [event["name"] for event in sonde_json("info")["events"]] == ["touched"]
    assert samples_by("comm,symbol")["attach_server", "touch_pages"] == 100


def test_samples_do_not_wait_for_the_cache():
    need("strace")
    need_perf_events()
    stalled = ("strace", "-f", "-b", "execve", "-o", "/dev/null", "-e", "?symlink,symlinkat",
               "-e", "inject=?symlink,symlinkat:delay_enter=600s")
    program = build("known_split.c")
    with subprocess.Popen([*stalled, SONDE, "record", "-q", *USER_CLOCK, "--switch-output=100ms",
                           "--", program, "600000"], start_new_session=True) as tracer:
        try:
            wait_until(lambda: list(Path().glob("cache/sonde/*/*/elf")))
            so_far = len(list(Path().glob("perf.data.2*")))
            wait_until(lambda: len(list(Path().glob("perf.data.2*"))) > so_far + 1)
            assert not [path for path in Path().glob("cache/sonde/*/*/*") if path.is_symlink()]
        finally:
            os.killpg(tracer.pid, signal.SIGKILL)


def test_kernel_names_are_in_the_cache_before_the_end():
    need_perf_events(kernel=True)
    if not int(open("/proc/kallsyms").read(1 << 16).splitlines()[-2].split()[0], 16):
        pytest.skip("kernel addresses are hidden")
    with Recorder("-e", "cpu-clock:k", "-F", 200, "--", "sh", "-c",
                  "dd if=/dev/zero of=/dev/null bs=1M count=2000; cat",
                  stdin=subprocess.PIPE) as recorder:
        try:
            wait_until(lambda: list(Path().glob("cache/sonde/*/*/kallsyms"))
                       and "sys_read" in sonde("export").stdout)
        finally:
            kill(recorder)
    assert any("ksys_read" in stack for stack in stacks())


@pytest.mark.parametrize("call, number", [
    *(("write", number) for number in (1, 2, 3, 4, 5, 6)), ("linkat", 1), ("linkat", 2),
    *(("?rename,?renameat,renameat2", number) for number in (1, 2, 3))])
def test_a_kill_between_any_two_steps_spoils_no_file(call, number):
    need("strace")
    need_perf_events()
    earlier = Path(shutil.copy(fixture("recording-v1.data"), "perf.data")).read_bytes()
    # With regions, strace would wait for their supervisor, which stays as long as the program.
    with subprocess.Popen(["strace", "-f", "-b", "execve", "-o", "/dev/null", "-e", f"trace={call}",
                           "-e", f"inject={call}:signal=KILL:when={number}", SONDE, "record", "-q",
                           "-z", *USER_CLOCK, "--switch-output=20ms", "--no-regions", "--", "cat"],
                          stdin=subprocess.PIPE) as tracer:
        assert tracer.wait(120) == -signal.SIGKILL
    left = list(Path().glob("perf.data*"))
    assert earlier in [path.read_bytes() for path in left]
    for path in left:
        sonde("info", "-i", path)


def test_the_first_version_of_an_unfinished_file_opens():
    info = sonde_json("info", "-i", fixture("recording-v1-unfinished.data"))
    assert [event["name"] for event in info["events"]] == ["touched"] and info["samples"]


def assert_stopped_cleanly(result, cause, path="perf.data"):
    assert re.search(f"cannot write .*perf.data: {cause}; what came before is kept", result.stderr)
    assert result.stdout == "finished\n"
    assert samples_by("symbol", path)["heavy"] > 10


def busy_command():
    return "--", "sh", "-c", f"{build('known_split.c')} 300 >/dev/null && echo finished"


@pytest.mark.parametrize("options, limit", [
    ("", 24 << 10), ("-z -F 10000", 12 << 10), ("--overwrite", 24 << 10),
    ("--sampler ptrace", 16 << 10)])
def test_a_file_size_limit(options, limit):
    need_perf_events()
    Path("perf.data").write_text("earlier")
    limit += 64 * os.cpu_count()
    result = sonde("record", *USER_CLOCK, *options.split(), *busy_command(), status=1,
                   preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    assert_stopped_cleanly(result, "File too large")
    assert Path("perf.data.old").read_text() == "earlier"
    if not options:
        assert len(perf_samples("-G")) == sonde_json("info")["samples"]


def on_small_disk(script, *arguments, **options):
    """Runs a script in ./disk, which holds 64 kB, and then copies its files here."""
    Path("disk").mkdir()
    inside = "unshare", "-Urm", "sh", "-c"
    mount = "mount -t tmpfs -o size=64k none disk"
    if run(*inside, mount, status=None).returncode:
        pytest.skip("this user may not mount a tmpfs in a namespace")
    return run(*inside, f"{mount}; cd disk; {script}; status=$?; cp -r . ..; exit $status", "sh",
               *arguments, **options)


def test_a_full_disk():
    need_perf_events()
    result = on_small_disk('echo earlier >perf.data; "$@"', SONDE, "record", *USER_CLOCK,
                           *busy_command(), status=1)
    Path("known_split").unlink()  # the cache has it
    assert_stopped_cleanly(result, "No space left on device")
    assert Path("perf.data.old").read_text() == "earlier\n"


def test_a_disk_that_is_full_at_the_start_runs_nothing():
    need_perf_events()
    result = on_small_disk('echo earlier >perf.data; cat /dev/zero >filler; "$@"', SONDE,
                           "record", "--", "echo", "ran", status=1)
    assert "cannot write perf.data: No space left" in result.stderr and not result.stdout
    assert [path.read_text() for path in Path().glob("perf.data*")] == ["earlier\n"]
