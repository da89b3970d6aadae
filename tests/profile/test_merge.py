"""Several recordings at once, and the reading of regions and of time off the CPU."""
import collections
import os
import subprocess

import perfdata_builder as pd
from perfdata_builder import USER, Recording
from support import SONDE, build, need_plain_build, record, samples_by, sonde, sonde_json, stacks

BEGIN, END = 0, 1


def test_builds_are_merged_by_function():
    for number, level in enumerate(["-O2", "-O0"]):
        record("--", build("two_functions.c", level), output=f"{number}.data")
    both = ["0.data", "-i", "1.data"]
    for keys in "symbol", "dso", "comm,srcline":
        assert samples_by(keys, *both) == samples_by(keys, "0.data") + samples_by(keys, "1.data")
    assert stacks(*both, "--inline") == stacks("0.data", "--inline") + stacks("1.data", "--inline")
    rows = sonde_json("report", "-i", *both, "--sort", "symbol")["events"][0]["rows"]
    assert [row["symbol"] for row in rows].count("heavy") == 1
    by_file = samples_by("file,symbol", *both)
    assert [by_file[f"{n}.data", "heavy"] for n in (0, 1)] == \
        [samples_by("symbol", f"{n}.data")["heavy"] for n in (0, 1)]
    assert "one recording" in sonde("script", "-i", *both, status=2).stderr
    assert "absent.data" in sonde("report", "-i", "0.data", "-i", "absent.data", status=1).stderr


def test_memory_follows_distinct_stacks():
    need_plain_build("freed memory is held back")
    recording = Recording()
    recording.mmap(7, 0x10000, 0x10000, "/missing/app")
    for offset in range(0x10000, 0x10000 + 2000):
        recording.sample(7, offset, [USER, offset, offset + 9])
    recording.write()

    def peak_kb(count):
        with subprocess.Popen([SONDE, "export", *["-iperf.data"] * count], text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
            assert {line.split()[-1] for line in child.stdout} == {str(count)}
            return os.wait4(child.pid, 0)[2].ru_maxrss
    few, many = peak_kb(2), peak_kb(200)
    assert many < few + 10000


def mark(recording, kind, tid, name=""):
    body = recording.pack("Q", 0x534f4e4445000100 + kind) + pd.padded(f"7 {tid} {name}")
    recording.side_record(19, body, 7, tid)


def test_regions_nest_and_belong_to_threads():
    recording = Recording()
    for step in [(BEGIN, 7, "outer"), 7, 8, (BEGIN, 7, "in ner"), 7, 7, (END, 7), 7, (END, 7), 7,
                 (END, 8), 8]:
        if isinstance(step, int):
            recording.sample(7, 1, tid=step)
        else:
            mark(recording, *step)
    recording.write()
    assert samples_by("region") == {"outer": 2, "in ner": 2, "[no region]": 3}
    assert samples_by("region", "perf.data", "--region", "outer") == {"outer": 2, "in ner": 2}
    assert samples_by("tid", "perf.data", "--region", "outer/in ner") == {7: 2}


def test_running_waiting_and_wall_time():
    recording = Recording(pd.PLAIN | pd.IDENTIFIER)
    recording.sample(7, 1, period=100)
    recording.write()
    assert "--off-cpu" in sonde("report", "--wall", status=1).stderr
    recording.sample(7, 1, period=700, event=recording.add_event("offcpu-time", 1, 10))
    recording.sample(7, 1, period=200, event=recording.add_event("preempted-time", 1, 10))
    recording.write()

    def times(flag):
        events = [e for e in sonde_json("report", flag, "--sort", "state")["events"] if e["rows"]]
        assert len(events) == 1
        return collections.Counter({row["state"]: row["period"] for row in events[0]["rows"]})
    assert times("--on-cpu") == {"on-cpu": 100}
    assert times("--off-cpu") == {"blocked": 700, "preempted": 200}
    assert times("--wall") == times("--on-cpu") + times("--off-cpu")
