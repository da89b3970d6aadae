"""A recording says how its run ended, and whether it is fit to be compared."""
import os
import signal
import subprocess
from pathlib import Path

import pytest

from attaching import Server, recording
from perfdata_builder import Recording
from support import SONDE, need_perf_events, record, sonde, sonde_json


def end_and_objection():
    info = sonde_json("info")
    return info["end"], info["incomplete"]


@pytest.mark.parametrize("sampler", ["perf", "ptrace"])
@pytest.mark.parametrize("script,status,end,text", [
    ("true", 0, {"how": "exit", "status": 0}, "exited with status 0"),
    ("exit 134", 134, {"how": "exit", "status": 134}, "exited with status 134"),
    ("kill -ABRT $$", 134, {"how": "signal", "signal": 6}, "was killed by signal 6 (SIGABRT)")])
def test_a_program_ends_by_itself(sampler, script, status, end, text):
    record("--sampler", sampler, "--", "sh", "-c", script, status=status)
    assert end_and_objection() == (end, f"the program {text}" if status else None)
    assert f"\nEnded     the program {text}\n" in sonde("info").stdout
    sonde("archive", "-o", "run.sonde")
    assert sonde_json("info", "-i", "run.sonde")["end"] == end


def test_the_time_is_up():
    record("--duration", "50ms", "--", "sleep", "100")
    assert end_and_objection() == ({"how": "duration"}, None)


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
