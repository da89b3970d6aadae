"""record with -p, -t, -a, -C, -G and --duration."""
import os
import resource
from pathlib import Path

import pytest

from attaching import Server, need_ptrace_attach, recording
from support import (as_ordinary_user, build, need_perf_events, need_root, paranoid_level, perf,
                     record, samples_by, share, sonde, sonde_json, stacks)

EACH_MS = "-e", "cpu-clock", "-c", 1000000
EACH_FAULT = "-e", "page-faults:u", "-c", 1, "--call-graph", "none"


def in_function(name, path="perf.data"):
    return sum(count for stack, count in stacks(path).items() if name in stack)


def test_attaching_names_threads_and_code_even_of_a_deleted_file():
    with Server() as server:
        Path("attach_server").unlink()
        with recording(*EACH_MS, "-p", server.pid):
            server.do("work 100", "second 100")
    found = stacks()
    assert share(found, lambda s: s[:2] == ("attach_server", "_start") and "work" in s) > 0.3
    assert share(found, lambda s: s[0].startswith("second") and "second_thread" in s) > 0.3
    assert "second (2)" in samples_by("comm")


def test_perf_reads_an_attached_recording():
    with Server() as server, recording(*EACH_MS, "-p", server.pid):
        server.do("work 100")
    lines = perf("script", "-G", "-F", "comm,ip,sym").stdout.splitlines()
    assert sum(line.split()[::2] == ["attach_server", "work"] for line in lines) == \
        samples_by("symbol")["work"] > 50


def test_ordinary_user_attaches_to_their_own_process():
    program = build("attach_server.c")
    user, copy = as_ordinary_user()
    if paranoid_level() > 2:
        pytest.skip("kernel.perf_event_paranoid lets no ordinary user sample")
    with Server(program=program, **user) as server, \
            recording(*EACH_MS, "-p", server.pid, sonde=copy, **user):
        server.do("work 100")
    assert in_function("work") > 50


def test_one_thread_is_sampled_with_the_code_that_its_sibling_loads():
    plugin = build("attach_plugin.c", "-shared", "-fPIC")
    with Server() as server, recording(*EACH_MS, "-t", server.pid):
        server.do(f"load {plugin}", "second 50", "plugin 100")
    assert {int(tid) for tid in samples_by("tid")} == {server.pid}
    assert in_function("plugin_work") > 50


def test_thousand_threads_within_the_usual_file_limit():
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if hard < 2100 * os.cpu_count():
        pytest.skip(f"this user may not open more than {hard} files")
    with Server(1000) as server, recording(
            *EACH_FAULT, "-p", server.pid,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))):
        server.do("crowd")
    assert sum(symbol == "touch_pages" for _, symbol in samples_by("tid,symbol")) == 1000


def test_threads_that_start_during_the_attach_are_sampled_exactly_once():
    need_ptrace_attach()
    with Server(100, 4) as server, recording(*EACH_FAULT, "-p", server.pid) as recorder:
        server.do("faults")
    assert "may be missed" not in recorder.said
    counts = [n for (_, symbol), n in samples_by("tid,symbol").items() if symbol == "touch_pages"]
    assert counts == [50] * 4


def test_recording_ends_with_its_target():
    with Server() as server, recording(*EACH_MS, "-p", server.pid) as recorder:
        server.do("work 50")
        server.stdin.close()
        assert recorder.next_file() == "perf.data"
        recorder.wait()
    assert in_function("work") > 20


def test_duration_and_a_command_each_end_the_recording_and_spare_the_target():
    with Server() as server:
        record("-p", server.pid, "--duration", "50ms")
        record("-p", server.pid, "--", "sh", "-c", "exit 4", status=4)
        server.do("work 1")
    record("--duration", "50ms", "--", "sleep", "1000")
    assert sonde_json("info")["lost"] == 0


def test_duration_is_not_stretched_or_used_up_by_many_threads():
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 4100 * os.cpu_count():
        pytest.skip("this user may not open enough files")
    with Server(1000) as server:
        record("--off-cpu", "--call-graph", "none", "-p", server.pid, "--duration", "100ms")
    rows = [row for event in sonde_json("report", "--off-cpu", "--sort", "tid")["events"]
            for row in event["rows"]]
    assert len(rows) == 1002 and {row["period"] for row in rows} == {100_000_000}


def test_whole_machine_and_one_cpu():
    need_root("to sample whole CPUs")
    cpu = max(os.sched_getaffinity(0))
    with Server() as server:
        os.sched_setaffinity(server.pid, {cpu})
        with recording(*EACH_MS, "-a"), recording(*EACH_MS, "-C", cpu, "-o", "one.data"):
            server.do("work 100")
    for path in "perf.data", "one.data":
        assert samples_by("symbol", path, "--pid", server.pid)["work"] > 50
    assert {int(key) for key in samples_by("cpu", "one.data")} == {cpu}
    assert "attach_server" in perf("script", "-G", "-F", "comm").stdout


@pytest.fixture
def cgroup(scratch):
    need_root("to make a cgroup")
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    roots = [m[1] for m in mounts if m[2] == "cgroup" and "perf_event" in m[3].split(",")] + \
        [m[1] for m in mounts if m[2] == "cgroup2"]
    if not roots or not os.access(roots[0], os.W_OK):
        pytest.skip("this user may not make a cgroup")
    folder = Path(roots[0], Path(scratch).name)
    folder.mkdir()
    yield folder
    folder.rmdir()


def test_cgroup_with_its_sleeping_threads(cgroup):
    with Server() as inside, Server(program=inside.args[0]) as outside:
        (cgroup / "cgroup.procs").write_text(str(inside.pid))
        with recording(*EACH_MS, "--off-cpu", "-G", cgroup.name):
            inside.do("work 100")
            outside.do("work 50")
    assert {int(pid) for pid in samples_by("pid")} == {inside.pid}
    assert in_function("work") > 50
    assert "second (2)" in samples_by("comm")


@pytest.mark.parametrize("arguments, status, words", [
    ([], 2, "no program to record"),
    (["-p", 2**22 + 1], 1, "there is no process"),
    (["-C", 4095], 1, "not online"),
    (["-a", "--sampler", "ptrace"], 2, "cannot record with -a"),
    (["-e", "cpu-clock:k", "--sampler", "ptrace", "true"], 2, "leaves out user space"),
    (["-C", 0, "--off-cpu"], 2, "excludes -C"),
])
def test_mistakes_leave_no_file(arguments, status, words):
    need_perf_events()
    assert words in sonde("record", *arguments, status=status).stderr
    assert not list(Path().glob("perf.data*"))
