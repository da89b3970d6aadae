"""A recording says how its run ended, and whether it is fit to be compared."""
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from attaching import Recorder, Server, recording
from perfdata_builder import Recording
from support import SONDE, need_perf_events, record, sonde, sonde_json


def end_and_objection():
    info = sonde_json("info")
    return info["end"], info["incomplete"]


@pytest.mark.parametrize("sampler", ["perf", "ptrace"])
@pytest.mark.parametrize("script,status,end,text", [
    ("true", 0, {"how": "exit", "status": 0}, "exited with status 0"),
    ("exit 134", 134, {"how": "exit", "status": 134}, "exited with status 134"),
    ("kill -ABRT $$", -6, {"how": "signal", "signal": 6}, "was killed by signal 6 (SIGABRT)")])
def test_a_program_ends_by_itself(sampler, script, status, end, text):
    record("--sampler", sampler, "--", "sh", "-c", script, status=status)
    assert end_and_objection() == (end, f"the program {text}" if status else None)
    assert f"\nEnded     the program {text}\n" in sonde("info").stdout
    sonde("archive", "-o", "run.sonde")
    assert sonde_json("info", "-i", "run.sonde")["end"] == end


def test_the_time_is_up():
    record("--duration", "50ms", "--", "sleep", "100")
    assert end_and_objection() == ({"how": "duration", "duration_ns": 50_000_000}, None)


def test_the_user_interrupts_the_program():
    need_perf_events()
    with subprocess.Popen([SONDE, "record", "-q", "--", "sh", "-c", "echo; exec sleep 100"],
                          stdout=subprocess.PIPE) as recorder:
        recorder.stdout.readline()
        recorder.send_signal(signal.SIGTERM)
    assert end_and_objection() == ({"how": "interrupted"}, "the user interrupted the program")


def test_the_user_detaches():
    need_perf_events()
    with Server() as server, recording("-p", server.pid):
        server.do("work 10")
    assert end_and_objection() == ({"how": "stopped"}, None)


def has_exit_info():
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 15)


@pytest.mark.parametrize("option", ["-p", "-t"])
@pytest.mark.parametrize("is_reaped", [False, True])
@pytest.mark.parametrize("script,end,objection", [
    ("true", {"how": "target_exit", "status": 0}, None),
    ("exit 3", {"how": "target_exit", "status": 3}, "exited with status 3"),
    ("kill $$", {"how": "target_signal", "signal": 15}, None),
    ("kill -ABRT $$", {"how": "target_signal", "signal": 6}, "was killed by signal 6 (SIGABRT)")])
def test_an_attached_program_ends(option, is_reaped, script, end, objection):
    if is_reaped and not has_exit_info():
        pytest.skip("a pidfd keeps the exit status since Linux 6.15")
    with subprocess.Popen(["sh", "-c", f"read x; {script}"], stdin=subprocess.PIPE) as program:
        with Recorder(option, program.pid) as recorder:
            recorder.await_line("recording;")
            recorder.send_signal(signal.SIGSTOP)
            program.stdin.close()
            os.waitid(os.P_PID, program.pid, os.WEXITED | (0 if is_reaped else os.WNOWAIT))
            recorder.send_signal(signal.SIGCONT)
            recorder.stderr.read()
    assert end_and_objection() == (end, objection and f"the attached program {objection}")


def test_the_death_of_an_attached_program_outranks_the_end_of_the_command():
    with subprocess.Popen(["sleep", "100"]) as program:
        record("-p", program.pid, "--", "sh", "-c",
               f"kill -9 {program.pid}; until grep -q ') Z' /proc/{program.pid}/stat; do :; done")
    assert end_and_objection()[0] == {"how": "target_signal", "signal": 9}


def test_a_file_that_is_cut_short():
    path = record("--", "true")
    os.truncate(path, path.stat().st_size - 100)
    assert "cut short" in end_and_objection()[1]


@pytest.mark.parametrize("lost,objection", [(1, None), (50, "50% of its samples were lost")])
def test_a_large_share_of_lost_samples(lost, objection):
    made = Recording()
    for _ in range(50):
        made.sample(7, 0x1000)
    made.side_record(2, made.pack("QQ", 1, lost), 7)
    made.write(Path("perf.data"))
    assert end_and_objection() == (None, objection)
