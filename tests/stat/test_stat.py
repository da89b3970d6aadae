"""sonde stat: counts, their formats, and what they are counted on."""
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from counting import (Controlled, columns, counted_program, perf_columns, running,  # noqa: F401
                      sonde_columns, stat, values, with_tracefs)
from support import (NOBODY, SONDE, as_ordinary_user, build, need, need_perf_events, need_probes,
                     need_root, paranoid_level, perf, run, sonde)


def test_page_faults_agree_with_perf(counted):
    arguments = "-e", "page-faults,task-clock", "--", counted, "calls", 500
    ours, theirs = sonde_columns(*arguments), perf_columns(*arguments)
    assert 6000 < int(ours[0][0]) == pytest.approx(int(theirs[0][0]), abs=10)
    assert [len(row) for row in ours] == [len(row) for row in theirs]
    assert (ours[0][1:3], ours[0][4]) == (theirs[0][1:3], theirs[0][4])
    assert ours[1][1] == theirs[1][1] == "msec"
    # Current perf gives no rate for an event that was asked for by name.
    assert ours[1][6] == "CPUs utilized" and theirs[1][6] in (ours[1][6], "")


def test_defaults_leave_the_program_its_output_and_status():
    need_perf_events()
    result = sonde("stat", "--", "sh", "-c", "echo mine; exit 7", status=7)
    assert result.stdout == "mine\n"
    assert re.search(r"\d msec task-clock +# +[\d.]+ CPUs utilized", result.stderr)
    assert re.search(r"\d +page-faults", result.stderr) and "seconds time elapsed" in result.stderr
    assert "cannot run" in sonde("stat", "--", "./absent", status=127).stderr


def test_clocks_are_in_nanoseconds_and_follow_children():
    spin = f"{sys.executable} -c 'import time\nwhile time.process_time() < 0.1: pass'"
    clock, = stat("-e", "task-clock", "--", "sh", "-c", f"{spin}; {spin}")["events"]
    assert (clock["name"], clock["unit"]) == ("task-clock", "ns")
    assert 0.15e9 < clock["value"] < 5e9


def test_json_on_stderr_is_one_document_with_reasons():
    need_perf_events()
    document = json.loads(sonde("stat", "--json", "-e", "cs:u,faults", "--", "true").stderr)
    hidden, faults = document["events"]
    assert hidden["value"] is None and "kernel" in hidden["reason"] and faults["value"] > 0


def test_an_ordinary_user_never_sees_a_false_zero():
    if paranoid_level() != 2:
        pytest.skip("needs kernel.perf_event_paranoid=2")
    options, program = as_ordinary_user()
    text = run(program, "stat", "--", "sleep", "0.01", **options).stderr
    assert re.search(r"<not supported> +context-switches", text)
    assert re.search(r"no count of context-switches, cpu-migrations: .*paranoid=1", text)
    assert re.search(r"\d +page-faults:u", text)
    refusal = run(program, "stat", "-a", "--duration", "1ms", status=1, **options).stderr
    assert "perf_event_paranoid=0" in refusal
    if options:
        assert "another user" in run(program, "stat", "-p", os.getpid(), status=1, **options).stderr


def test_repeats_give_mean_and_spread(counted):
    Path("n").write_text("0")
    script = f"read n < n; echo $((n + 1000)) > n; exec {counted} calls $n"
    arguments = "-r", 3, "-e", "faults", "--", "sh", "-c", script
    document = stat(*arguments)
    faults, = document["events"]
    assert document["runs"] == 3 and faults["stddev"] == pytest.approx(4000, abs=30)
    assert faults["value"] - faults["min"] == pytest.approx(4000, abs=30)
    Path("n").write_text("0")
    ours, = sonde_columns(*arguments)
    Path("n").write_text("0")
    theirs, = perf_columns(*arguments)
    assert len(ours) == len(theirs)
    assert float(ours[3].rstrip("%")) == pytest.approx(100 * 4000 / 3 ** 0.5 / int(ours[0]), abs=1)


def test_a_signal_ends_the_repeats():
    document = stat("-r", 1000, "--", "sh", "-c", "kill -TERM $PPID; exec sleep 60", status=-15)
    assert document["runs"] == 1


def test_intervals_add_up(counted):
    document = stat("-I", 2, "-e", "faults", "--", counted, "calls", 10000)
    parts = [values(interval)["faults"] for interval in document["intervals"]]
    assert sum(parts) == values(document)["faults"] > 44000
    rows = sonde_columns("-I", 5, "--interval-count", 3, "-e", "faults", "--", "sleep", 60)
    assert len(rows) == 3 and float(rows[0][0]) < float(rows[1][0]) < float(rows[2][0])


def test_duration_ends_a_program():
    assert 0.04e9 < stat("--duration", "50ms", "--", "sleep", 100)["elapsed_ns"] < 50e9


def test_a_thousand_threads_within_the_usual_file_limit(counted):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if most < 4000:
        pytest.skip("this user may not open enough files")
    with running(counted, "crowd", 1000) as crowd:
        crowd.stdout.readline()
        with Controlled("-p", crowd.pid, "--per-thread", "-e", "faults,task-clock",
                        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE,
                                                              (1024, most))) as counter:
            counter.tell("enable")
            crowd.stdin.write(b"\n")
            document = counter.result()
    workers = [values(row)["faults"] for row in document["threads"] if row["tid"] != crowd.pid]
    assert len(workers) == 1000 and 20 <= min(workers) and max(workers) <= 25
    assert sum(values(row)["faults"] for row in document["threads"]) == values(document)["faults"]


def test_one_thread(counted):
    with running(counted, "crowd", 5) as crowd:
        crowd.stdout.readline()
        tid = max(set(os.listdir(f"/proc/{crowd.pid}/task")) - {str(crowd.pid)})
        with Controlled("-t", tid, "-e", "faults") as counter:
            counter.tell("enable")
            crowd.stdin.write(b"\n")
            assert 20 <= values(counter.result())["faults"] <= 25


def test_threads_that_start_during_the_attach_count_once(counted):
    with_tracefs()
    with running(counted, "growth") as growing:
        growing.stdout.readline()
        with Controlled("-p", growing.pid, "-e", "syscalls:sys_enter_getppid,faults,cs") as counter:
            counter.tell("enable")
            growing.stdin.write(b"\n")
            threads = int(growing.stdout.readline())
            assert values(counter.result())["syscalls:sys_enter_getppid"] == threads


def test_ctrl_c_prints_the_counts_so_far():
    with Controlled("-p", os.getpid(), "-e", "task-clock") as counter:
        counter.tell("enable")
        counter.tell("ping")
        counter.process.send_signal(signal.SIGINT)
        assert values(counter.result())["task-clock"] > 0


def test_whole_cpus(counted):
    need_root("counting whole CPUs")
    need("taskset")
    cpu = max(os.sched_getaffinity(0))
    command = "-e", "faults,cpu-clock", "--", "taskset", "-c", cpu, counted, "calls", 1000
    document = stat("-a", "-A", *command)
    by_cpu = {row["cpu"]: values(row)["faults"] for row in document["cpus"]}
    assert len(by_cpu) == os.cpu_count() and by_cpu[cpu] >= 8000
    assert sum(by_cpu.values()) == values(document)["faults"]
    ours, theirs = sonde_columns("-C", cpu, "-A", *command), perf_columns("-C", cpu, "-A", *command)
    assert [(row[0], row[2], row[3], len(row)) for row in ours] == \
           [(row[0], row[2], row[3], len(row)) for row in theirs]


def test_a_cgroup(counted):
    need_root("making a cgroup")
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = [m[1] for m in mounts if m[2] == "cgroup" and "perf_event" in m[3]] or \
            [m[1] for m in mounts if m[2] == "cgroup2"]
    if not roots or not os.access(roots[0], os.W_OK):
        pytest.skip("this user may not make a cgroup")
    group = Path(roots[0]) / f"sonde-test-{os.getpid()}"
    group.mkdir()
    try:
        script = f"{counted} calls 9000; echo $$ > {group}/cgroup.procs; exec {counted} calls 0"
        if perf("stat", "-a", "-e", "faults", "-G", group.name, "true", status=None).returncode:
            pytest.skip("this kernel cannot count a cgroup's events")
        faults, = stat("-G", group.name, "-e", "faults", "--", "sh", "-c", script)["events"]
    finally:
        group.rmdir()
    assert 4000 <= faults["value"] < 4500


def test_tracepoint_globs_and_filters_agree_with_perf(counted):
    need("perf")
    arguments = ("-x,", "-e", "syscalls:sys_enter_m*map", "-e", "syscalls:sys_enter_madvise",
                 "--filter", "len_in > 1000000", "--", counted, "calls", 3)
    run(*with_tracefs(), SONDE, "stat", "-o", "ours", *arguments)
    run(*with_tracefs(), "perf", "stat", "-o", "theirs", *arguments)
    ours, theirs = ({row[2]: int(row[0]) for row in columns(name)} for name in ("ours", "theirs"))
    assert ours == theirs
    assert ours["syscalls:sys_enter_munmap"] == 8 and ours["syscalls:sys_enter_madvise"] == 4
    refusal = sonde("stat", "-e", "syscalls:sys_enter_mmap", "--filter", "nothing == 1", "true",
                    status=2)
    assert "refuses the filter" in refusal.stderr


def test_uprobes_follow_children_and_are_removed(counted):
    prefix = with_tracefs()
    need_probes("uprobe")
    names = f"uprobe:{counted}:measured", f"uretprobe:{counted}:touch"
    script = f"echo $PPID; {counted} calls 1; {counted} calls 1"
    result = sonde("stat", "--json", "-e", ",".join(names), "--", "sh", "-c", script)
    assert values(json.loads(result.stderr)) == dict(zip(names, (8, 16)))
    left = run(*prefix, "cat", "/sys/kernel/tracing/uprobe_events").stdout
    assert f"sonde_{result.stdout.strip()}/" not in left
    assert "no function" in sonde("stat", "-e", f"uprobe:{counted}:absent", "true", status=2).stderr


def test_a_kprobe_counts_or_says_why_not():
    with_tracefs()
    probe, = stat("-e", "kprobe:vfs_write", "--", "sh", "-c", "echo; echo; echo")["events"]
    if Path("/sys/bus/event_source/devices/kprobe").exists():
        assert probe["value"] == 3
    else:
        assert "CONFIG_KPROBE_EVENTS" in probe["reason"]


@pytest.mark.parametrize("arguments, status, message", [
    ("", 2, "nothing to count"),
    ("-r 2 -I 5 true", 2, "exclude"),
    ("--per-thread true", 2, "needs -p"),
    ("-A true", 2, "needs -a"),
    ("-a -p 1", 2, "exclude"),
    ("-p x", 2, "takes a number"),
    ("--duration soon -a", 2, "takes a time"),
    ("-e faults --filter x true", 2, "must follow"),
    ("-p 2147483647", 1, "no process"),
    ("-C 60000", 1, "not online"),
    ("-G absent/group", 1, "cgroup"),
    ("-o absent/file true", 1, "cannot write"),
    ("-e faults -o /dev/full true", 1, "cannot write"),
])
def test_mistakes_get_one_line(arguments, status, message):
    text = sonde("stat", *arguments.split(), status=status, stdin=subprocess.DEVNULL).stderr
    assert message in text and text.count("\n") == 1


def test_no_thread_misses_a_switch_while_it_is_being_created():
    with_tracefs()
    program = build("switch_in_churn.c")
    os.mkfifo("commands"), os.mkfifo("answers")
    event = "syscalls:sys_enter_getppid"
    for _ in range(10):
        result = sonde("stat", "--json", "-D", -1, "--control", "fifo:commands,answers",
                       "-e", event, "--", program)
        assert values(json.loads(result.stderr))[event] == int(result.stdout)


def run_by_number(counted, script, *arguments, status):
    """Five runs, which know their number as $n and can work with `calls N`."""
    Path("n").write_text("0")
    script = f'read n < n; echo $((n + 1)) > n; calls() {{ {counted} calls $1; }}; {script}'
    need_perf_events()
    return sonde("stat", "-r", 5, "-e", "faults", *arguments, "--", "sh", "-c", script,
                 status=status).stderr


def test_failed_runs_stay_out_of_the_mean(counted):
    script = "[ $n != 1 ] || exit 3; [ $n != 3 ] || kill -ABRT $$; calls 1000"
    document = json.loads(run_by_number(counted, script, "--json", status=3))
    assert (document["runs"], document["runs_left_out"], document["exit_status"]) == (3, 2, 0)
    faults, = document["events"]
    assert 4000 < faults["min"] <= faults["value"] <= faults["max"] < faults["min"] + 100
    text = run_by_number(counted, script, status=3)
    assert "left out 1 of 5 runs, which failed with status 3" in text
    assert "left out 1 of 5 runs, which failed with status 134" in text


def test_a_program_that_always_fails_still_has_a_mean(counted):
    script = "[ $n != 0 ] || exit 2; calls 1000; exit 1"
    document = json.loads(run_by_number(counted, script, "--json", status=2))
    assert (document["runs"], document["exit_status"]) == (4, 1)
    assert document["events"][0]["min"] > 4000
    assert "no run succeeded" in run_by_number(counted, script, status=2)


def test_regions_of_failed_runs_stay_out_too(counted):
    script = "[ $n != 2 ] || { calls 1; exit 1; }; calls $((100 + 100 * (n % 2)))"
    document = json.loads(run_by_number(counted, script, "--json", "--region-function", "measured",
                                        status=1))
    region, = document["regions"]
    faults, = region["events"]
    assert region["calls"] == 16 and faults["mean"] == pytest.approx(150, abs=1)
    assert faults["stddev"] == pytest.approx(50 * (16 / 15) ** 0.5, abs=1)


def test_cpu_time_that_the_counters_lost_is_stated():
    need_root("making a setuid program")
    shutil.copy(shutil.which("timeout"), "other")
    os.chown("other", NOBODY, NOBODY)
    os.chmod("other", 0o4755)
    if run("./other", 9, "id", "-u").stdout.strip() != str(NOBODY):
        pytest.skip("this machine ignores setuid")
    spin = "/usr/bin/python3 -c 'import time\nwhile time.process_time() < 0.3: sum(range(9999))'"
    document = stat("-e", "task-clock", "--", "sh", "-c", f"{spin}; ./other 100 {spin}")
    assert document["uncounted_cpu_ns"] == pytest.approx(0.3e9, rel=0.4)
    assert "setuid" in document["uncounted_cpu_reason"]
    text = sonde("stat", "-e", "faults", "--", "sh", "-c", f"./other 100 {spin}").stderr
    assert re.search(r"the counts leave out \d+ ms \((9\d|100)%\) .*setuid", text)
    assert "uncounted_cpu_ns" not in stat("--", "sh", "-c", f"timeout 100 {spin}")
    assert "uncounted_cpu_ns" not in stat("-D", 200, "--", "sh", "-c", spin)
    os.mkfifo("go")
    os.mkfifo("done")
    for wrapper, missed in ("./other", 0.3e9), ("timeout", 0):
        script = f"read x <go; {wrapper} 100 {spin}; echo >done; read x <go"
        with subprocess.Popen(["sh", "-c", script]) as server:
            document = stat("-e", "task-clock", "-p", server.pid, "--", "sh", "-c",
                            "echo >go; read x <done")
            server.kill()
        assert document.get("uncounted_cpu_ns", 0) == pytest.approx(missed, rel=0.4)
