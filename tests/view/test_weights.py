"""Where periods differ, exports and notes weigh samples as the report's table does."""
import collections
import json
import random
import re

import pytest

from known_profile import BPF_OUTPUT, MS, PID, SOFTWARE, WORKER, Program
from perfdata_builder import USER
from support import sonde, stacks


def firefox_stacks():
    counts = collections.Counter()
    for thread in json.loads(sonde("export", "--format", "firefox").stdout)["threads"]:
        for stack, *_ in thread["samples"]["data"]:
            names = []
            while stack is not None:
                stack, frame = thread["stackTable"]["data"][stack]
                names.append(thread["stringTable"][frame].removesuffix(" (in app)"))
            counts[("app", *names[::-1])] += 1
    return counts


def test_counts_follow_the_period_and_keep_their_total():
    app = Program()
    recording = app.recording()
    for _ in range(60):
        app.add(recording, PID, ("main", "parse"), 2000)
    for _ in range(40):
        app.add(recording, WORKER, ("main", "hash"), 72000)
    recording.write()
    assert stacks() == firefox_stacks() == {
        ("app", "main", "parse"): 4, ("app", "main", "hash"): 96}
    assert stacks("perf.data", "--weight", "samples")["app", "main", "parse"] == 60


@pytest.mark.parametrize("seed", range(3))
def test_rounding_moves_no_caller_by_a_whole_sample(seed):
    app, chance = Program(), random.Random(seed)
    recording, periods = app.recording(), collections.Counter()
    for _ in range(500):
        stack = ("main", *chance.choices(["hash", "parse", "walk"], k=chance.randint(0, 5)))
        period = chance.choice([1, 1000, chance.randint(1, MS)])
        app.add(recording, PID, stack, period)
        periods[("app", *stack)] += period
    recording.write()

    def under(counts, caller):
        return sum(count for stack, count in counts.items() if stack[:len(caller)] == caller)
    for counts in stacks(), firefox_stacks():
        assert sum(counts.values()) == 500
        for caller in periods:
            assert abs(under(counts, caller) - 500 * under(periods, caller) / periods.total()) < 1


def test_notes_have_the_tables_shares():
    """Most samples are cut and lack names, but they have a tenth of the time, and no wait does."""
    app = Program()
    recording = app.recording(comms=("app", "worker"))
    recording.mmap(PID, 0x7000000, 0x1000, "/missing/libgone.so")
    waits = recording.add_event("offcpu-time", SOFTWARE, BPF_OUTPUT)
    for _ in range(90):
        recording.sample(PID, 0x7000010, [USER, 0x7000010, USER], WORKER, period=MS)
    for _ in range(10):
        app.add(recording, PID, ("main", "hash"), 81 * MS)
    app.add(recording, PID, ("main", "render"), 900 * MS, waits)
    recording.write()

    def shares(*arguments):
        result = sonde(*arguments)
        return re.findall(r"([\d.]+)% of (?:stacks are|samples)", result.stdout + result.stderr)
    assert re.search(r"10.00% +\[truncated\]", sonde("report", "--children").stdout)
    assert "cpu-clock: 10.0% of stacks" in sonde("report").stdout
    assert shares("report") == shares("report", "-c", "worker") == shares("flame") == ["10.0"] * 2
    assert shares("report", "--wall") == ["5.0"] * 2
    assert shares("report", "-e", "offcpu-time") == []
    assert shares("flame", "-c", "worker") == ["100.0"] * 2
