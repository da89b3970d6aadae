"""What Sonde itself does about signals, beyond what test_harmless.py sees from the program."""
import os
import platform
import signal
import subprocess
import time
from pathlib import Path

import pytest

from attaching import Recorder, Server, wait_until
from harm import Job
from support import SONDE, build, need_perf_events, need_root, run, samples_by, sonde_json

RECORD = SONDE, "record", "-e", "cpu-clock"
needs_ptrace = pytest.mark.skipif(platform.machine() != "x86_64", reason="ptrace is for x86-64")
PLAIN = ["record -e cpu-clock", "stat -e task-clock", "top --stdio -e cpu-clock"]
TRACING = [pytest.param(command, marks=needs_ptrace) for command in (
    "record --sampler ptrace", "record -b --branch-sampler software",
    "record -e cpu-clock --region-function step", "stat -e task-clock --region-function step")]


@pytest.fixture(scope="module")
def bystander(tmp_path_factory):
    need_perf_events()
    return build("bystander.c", output=tmp_path_factory.mktemp("signals") / "bystander")


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0]


def become_job():
    os.setpgrp()
    signal.signal(signal.SIGTSTP, signal.SIG_DFL)


def program_of(pid):
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0])


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGSEGV])
@pytest.mark.parametrize("command", PLAIN + TRACING)
def test_program_survives_the_death_of_sonde(bystander, command, death):
    # The kernel hangs up a terminal whose session has lost its leader.
    with Job([SONDE, *command.split(), "--", bystander, "serve"], has_terminal=False) as job:
        assert job.next_line() == "ready"
        time.sleep(0.05)
        job.signal_process(death)
        assert job.wait(60) != 0
        assert job.finish(settle=0.1)[0] == ["ready", "finished"]


def test_signal_that_would_only_kill_the_program_is_not_passed_on(bystander):
    with Job([*RECORD, bystander, "serve"]) as job:
        job.next_line()
        job.signal_process(signal.SIGUSR1)
        wait_until(lambda: "was not passed on" in job.messages)
        assert job.finish() == (["ready", "finished"], 0)


def test_measuring_goes_on_after_a_signal_that_the_program_survives(bystander):
    with Job([*RECORD, bystander, "handle_signals"]) as job:
        job.next_line()
        job.signal_group(signal.SIGHUP)
        assert job.finish() == (["ready", "signal 1", "finished"], 0)
    assert samples_by("symbol")["serve"] > 50  # which it spins in only at its end
    assert sonde_json("info")["end"] == {"how": "exit", "status": 0}


def test_timeout_delivers_its_signal_once(bystander):
    with Job(["timeout", 60, *RECORD, bystander, "handle_signals"]) as job:
        job.next_line()
        job.signal_process(signal.SIGALRM)
        lines, _ = job.finish(settle=0.3)
    assert lines == ["ready", "signal 15", "finished"]


@pytest.mark.parametrize("command", PLAIN)
def test_duration_sends_one_sigterm_and_waits(bystander, command):
    with Job([SONDE, *command.split(), "--duration", "500ms", "--", bystander,
              "handle_signals"]) as job:
        assert (job.next_line(), job.next_line()) == ("ready", "signal 15")
        assert job.finish(settle=3.5) == (["ready", "signal 15", "finished"], 0)
        assert "waiting for" in job.messages


def test_ctrl_c_ends_a_shell_loop(bystander):
    loop = f"for i in 1 2; do {SONDE} stat -- {bystander} serve; done"
    with Job(["bash", "-c", loop]) as job:
        job.next_line()
        job.type(b"\x03")
        assert job.finish(settle=0.3) == (["ready"], -signal.SIGINT)


def test_sonde_leaves_no_core_of_its_own(bystander):
    child = subprocess.Popen(["sh", "-c", 'ulimit -c $(ulimit -Hc); exec "$@"', "sh", *RECORD,
                              "sh", "-c", f"ulimit -c 0; exec {bystander} abort"])
    ending = os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    child.wait()
    assert (ending.si_code, ending.si_status) == (os.CLD_KILLED, signal.SIGABRT)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("command", PLAIN + TRACING[:1])
def test_ctrl_z_stops_and_continues_the_whole_job(bystander, command, send):
    with subprocess.Popen([SONDE, *command.split(), "--", bystander, "serve"], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          preexec_fn=become_job) as job:
        assert job.stdout.readline() == "> ready\n"
        program = program_of(job.pid)
        for _ in range(2):
            send(job.pid, signal.SIGTSTP)
            assert os.WSTOPSIG(os.waitpid(job.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
            # Both get a signal to the group, so either may be the first to stop.
            wait_until(lambda: state_of(program) in "Tt")
            send(job.pid, signal.SIGCONT)
            wait_until(lambda: state_of(program) in "RS")
        assert "> finished\n" in job.communicate(timeout=60)[0]
    assert job.returncode == 0


def test_attached_recording_under_nohup_outlasts_a_hangup():
    def ignore():
        for number in signal.SIGHUP, signal.SIGINT:
            signal.signal(number, signal.SIG_IGN)

    with Server() as server, Recorder("-p", server.pid, preexec_fn=ignore) as recorder:
        recorder.await_line("recording;")
        recorder.send_signal(signal.SIGHUP)
        with pytest.raises(subprocess.TimeoutExpired):
            recorder.wait(0.5)
        recorder.send_signal(signal.SIGINT)
        assert recorder.wait(60) == 0


def test_sonde_stops_with_a_program_that_stops_itself_in_the_foreground():
    need_perf_events()
    script = f"set -m; {SONDE} stat -- sh -c 'kill -STOP $$; echo \\> on'; echo \\> stopped; fg"
    with Job(["bash", "-c", f"exec 2>/dev/tty; {script} >/dev/null"]) as job:
        assert job.finish() == (["stopped", "on"], 0)


@pytest.mark.parametrize("key, status", [(b"\x1a", 128 + signal.SIGTSTP), (b"\x03", None)])
def test_keys_reach_the_whole_pipeline_of_a_program_with_its_own_group(key, status):
    need_perf_events()
    pipeline = f"{SONDE} stat -- timeout 99 sh -c 'cat >&3' </dev/tty | sleep 99"
    script = f"exec 3>&1 2>/dev/tty; set -m; {pipeline}; echo \\> $?; kill %1"
    with Job(["bash", "-c", script]) as job:
        job.type(b"> typed\n")
        assert job.next_line() == "typed"
        job.type(key)
        assert job.next_line() == (status and str(status))


def test_sonde_goes_on_when_only_its_program_is_continued(bystander):
    with subprocess.Popen([*RECORD, bystander, "serve"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, preexec_fn=become_job) as job:
        job.stdout.readline()
        os.killpg(job.pid, signal.SIGTSTP)
        os.waitpid(job.pid, os.WUNTRACED)
        os.kill(program_of(job.pid), signal.SIGCONT)
        assert job.communicate(timeout=60)[0] == b"> finished\n"


def test_only_sonde_is_found_by_its_options(bystander):
    with Job([*RECORD, "-o", "marker.data", bystander, "serve"]) as job:
        job.next_line()
        for child in Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split():
            wait_until(lambda: b"marker" not in Path(f"/proc/{child}/cmdline").read_bytes())


@pytest.mark.parametrize("command", PLAIN[:2])
def test_a_pipe_that_the_program_closes_is_closed(command):
    need_perf_events()
    with Job([SONDE, *command.split(), "--", "sh", "-c", "exec >&-; read line"]) as job:
        assert job.next_line() is None and job.poll() is None


def test_as_the_first_process_of_a_container():
    need_root("a PID namespace")
    if run("unshare", "-pf", "--mount-proc", "true", status=None).returncode:
        pytest.skip("this user may not make a PID namespace")
    inside = "unshare", "-pf", "--mount-proc", *RECORD, "--", "sh", "-c"
    run(*inside, "lost=$(sleep .1 >/dev/null & echo $!); while kill -0 $lost; do sleep .05; done")
    run(*inside, "kill -TERM $$", status=128 + signal.SIGTERM)
    foreign = run("unshare", "-pf", SONDE, "stat", "--paused", "-e", "faults", "--",
                  build("region_server.c"), input="\n", status=1,
                  env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})  # which needs /proc too
    assert "another PID namespace" in foreign.stderr
