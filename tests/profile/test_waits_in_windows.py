"""Waits: the parts of them that --time takes, and the code that they are shown in."""
import json
import random
from pathlib import Path

import pytest

from perfdata_builder import IDENTIFIER, KERNEL, PLAIN, USER, Recording
from support import build, record, sonde, sonde_json

MS = 10**6


def write_waits(waits):
    """`waits` are (tid, start, end) in milliseconds."""
    recording = Recording(sample_type=PLAIN | IDENTIFIER)
    events = [recording.add_event(name, 1, 10) for name in ("offcpu-time", "preempted-time")]
    for tid, start, end in sorted(waits, key=lambda wait: wait[2]):
        recording.sample(7, 0x1000, [USER, 0x1000], tid, end * MS, (end - start) * MS,
                         event=events[start % 2])
    ends = [end * MS for _, _, end in waits]
    recording.features[21] = recording.pack("QQ", min(ends), max(ends))
    recording.write()


def off_cpu(*arguments):
    event, = sonde_json("report", "--off-cpu", "--sort", "tid", *arguments)["events"]
    return {row["tid"]: row["period"] for row in event["rows"]}


@pytest.mark.parametrize("seed", range(5))
def test_each_millisecond_in_a_range_counts_once(seed):
    chance = random.Random(seed)
    edges = {tid: sorted(chance.sample(range(1000, 3000), 12)) for tid in (7, 8, 9)}
    waits = [(tid, *wait) for tid in edges for wait in zip(edges[tid][::2], edges[tid][1::2])]
    write_waits(waits)
    ranges = [sorted(chance.sample(range(900, 3100), 2)) for _ in range(3)]
    chosen = {moment for first, last in ranges for moment in range(first, last)}
    truth = {tid: MS * sum(len(chosen.intersection(range(start, end)))
                           for owner, start, end in waits if owner == tid) for tid in edges}
    times = " ".join(f"{first / 1000:.3f},{last / 1000:.3f}" for first, last in ranges)
    assert off_cpu("--time", times) == {tid: time for tid, time in truth.items() if time}


def test_percents_are_of_the_time_from_the_first_waits_start():
    write_waits([(7, 1000, 5000), (8, 4500, 4900)])
    assert off_cpu("--time", "0%-25%") == {7: 1000 * MS}
    assert off_cpu("--time", "10%/1,10%/10") == {7: 800 * MS, 8: 300 * MS}
    assert off_cpu("--time", "0%-100%") == off_cpu()


def test_script_prints_each_part_at_its_end():
    write_waits([(7, 1000, 5000)])
    text = sonde("script", "-G", "-F", "time,period", "--time", "0.5,1.25 2,3 6,").stdout
    assert text.split() == ["1.250000:", str(250 * MS), "3.000000:", str(1000 * MS)]


def test_a_sleep_fills_a_window_in_its_middle():
    record("--off-cpu", "--", "sleep", "0.5")
    lines = sonde("script", "-G", "--ns", "-F", "time,period", "--off-cpu").stdout.splitlines()
    _, end = max((int(period), float(time)) for time, period in (line.split(":") for line in lines))
    assert sum(off_cpu("--time", f"{end - 0.3:.3f},{end - 0.2:.3f}").values()) == pytest.approx(
        100 * MS, abs=MS)


def test_a_word_of_data_after_the_scheduler_is_no_caller():
    """As Linux 5.10 gives on arm64."""
    text = 0xffffdc948be00000
    recording = Recording(sample_type=PLAIN | IDENTIFIER, arch="aarch64", release="5.10.0-test")
    recording.mmap(-1, text, 0x1000000, "[kernel.kallsyms]_text", text)
    recording.mmap(7, 0x400000, 0x1000, "/absent/app")
    waiting = recording.add_event("offcpu-time", 1, 10)
    recording.sample(7, text + 0x474, in_kernel=True, event=waiting,
                     chain=[KERNEL, text + 0x474, 0x92002a1b5e4d9b00, text + 0x950, USER, 0x400010])
    recording.write()
    assert sonde("script", "-F", "ip,dso").stdout.split()[1::2] == [
        "([kernel.kallsyms])", "([kernel.kallsyms])", "(/absent/app)"]
    assert "100.00% 100.00%  app+0x10" in sonde("report", "--off-cpu").stdout


@pytest.mark.parametrize("arguments, length", [((), 4000), (("--time", "2,3"), 1000)])
def test_a_timeline_spreads_a_wait_over_its_time(arguments, length):
    write_waits([(7, 1000, 5000)])
    sonde("export", "--format", "firefox", "--off-cpu", "-o", "profile.json", *arguments)
    thread, = json.loads(Path("profile.json").read_text())["threads"]
    samples = thread["samples"]
    times = samples.get("time") or [row[samples["schema"]["time"]] for row in samples["data"]]
    assert len(set(times)) == len(times) and max(times) - min(times) == pytest.approx(length, abs=5)


def test_a_wait_is_chosen_by_the_programs_function_that_waited():
    Path("naps.c").write_text("#include <unistd.h>\nvoid nap(void) { usleep(200000); }\n"
                              "int main(void) { nap(); }\n")
    record("--off-cpu", "--", build(Path("naps.c").resolve(), "-O0"))
    assert sum(off_cpu("-S", "nap").values()) >= 150 * MS
