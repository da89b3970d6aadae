"""What perf and Linux have added to recordings since 6.1."""
import collections
import random
from pathlib import Path

import pytest

from perfdata_builder import (CALLCHAIN, COMPRESSED2, DEFER_CALLCHAIN, DEFER_OUTPUT, IDENTIFIER,
                              INHERIT, KERNEL, PLAIN, RAW, READ, SUMMED_WAITS_TIME, USER_DEFERRED,
                              Recording)
from support import build, need, run, sonde, sonde_json, stacks

IN_SYSCALL = 0xffffffff81000100
GROUP_WITH_IDS = 8 | 4


@pytest.fixture(scope="session", name="program")
def program_and_functions(tmp_path_factory):
    """A program, and for each of its functions an address inside."""
    folder = tmp_path_factory.mktemp("current_perf")
    (folder / "app.c").write_text("".join(f"int {name}(void) {{ return {i}; }}\n" for i, name in
                                          enumerate(["main", "left", "right", "leaf"])))
    path = build(folder / "app.c", "-O0", "-no-pie", output=folder / "app")
    lines = (line.split() for line in run("nm", "--defined-only", path).stdout.splitlines())
    return path, {name: int(address, 16) + 2 for address, _, name in lines}


def start(program, **options):
    recording = Recording(**options)
    recording.comm(7, "app")
    recording.map_program(7, program[0])
    return recording


def deferring(program, **options):
    return start(program, flags=[DEFER_CALLCHAIN, DEFER_OUTPUT], **options)


def in_syscall(recording, cookie, **options):
    recording.sample(7, IN_SYSCALL, [KERNEL, IN_SYSCALL, USER_DEFERRED, cookie], in_kernel=True,
                     **options)


def user_frames(path="perf.data", *arguments, **options):
    """Samples by the program's functions, root first. A stack without its user part is "cut"."""
    counts = collections.Counter()
    text = sonde("script", "-i", path, "-F", "tid,ip,sym", *arguments, **options).stdout
    for sample in text.strip().split("\n\n"):
        tid, *lines = sample.strip().splitlines()
        frames = [line.split() for line in reversed(lines)]
        names = [name for address, name in frames if 0 < int(address, 16) < 2**63]
        counts[int(tid), " ".join(names) or ("cut" if frames[0][1] == "[truncated]" else "")] += 1
    return counts


def mixed_threads(program, seed, **options):
    """Threads that share cookies' values and lose some user parts, and what each sample is of."""
    chance, at, truth = random.Random(seed), program[1], collections.Counter()
    recording = deferring(program, **options)
    waiting, cookies = collections.Counter(), collections.Counter()
    for _ in range(600):
        tid = chance.randrange(7, 12)
        if chance.random() < 0.6:
            in_syscall(recording, cookies[tid] + 1, tid=tid)
            waiting[tid] += 1
            continue
        cookies[tid] += 1
        caller = chance.choice(["left", "right", None])
        if caller:
            recording.deferred_chain(7, cookies[tid], [at["leaf"], at[caller], at["main"]], tid)
        truth[tid, f"main {caller} leaf" if caller else "cut"] += waiting.pop(tid, 0)
        if chance.random() < 0.3:
            recording.finish_round()
    return recording, truth + collections.Counter({(tid, "cut"): n for tid, n in waiting.items()})


@pytest.mark.parametrize("seed, form",
                         list(enumerate(["file", "pipe", "zstd", "big-endian", "archive"])))
def test_deferred_chains_are_joined_by_thread_and_cookie(program, seed, form):
    recording, truth = mixed_threads(program, seed, order=">" if form == "big-endian" else "<")
    if form == "zstd":
        need("zstd")
        recording.compress(COMPRESSED2, 500)
    path = recording.write()
    if form == "pipe":
        path.write_bytes(recording.as_pipe())
        with path.open() as pipe:
            assert user_frames("-", stdin=pipe) == truth
        return
    if form == "archive":
        sonde("archive", "--symbols-only", "-o", path := "small.sonde")
    assert user_frames(path) == truth
    folded = stacks(path)
    assert (sum(n for stack, n in folded.items() if "left" in stack)
            == sum(n for (_, stack), n in truth.items() if "left" in stack))


def test_a_user_part_may_come_much_later_or_just_before(program):
    recording, at = deferring(program), program[1]
    in_syscall(recording, 5, tid=8)
    for _ in range(30000):
        recording.sample(7, at["main"])
        recording.finish_round()
    recording.deferred_chain(7, 5, [at["left"], at["main"]], tid=8)
    recording.sample(7, at["left"], [USER_DEFERRED, 5], tid=8)
    recording.write()
    assert user_frames("perf.data", "--tid", 8) == {(8, "main left"): 2}


def test_the_new_program_is_not_the_caller_of_execve(program):
    recording = deferring(program)
    in_syscall(recording, 5)
    recording.comm(7, "next", is_exec=True)
    recording.map_program(7, program[0])
    recording.deferred_chain(7, 5, [program[1]["main"]])
    recording.write()
    assert user_frames() == {(7, "cut"): 1}


def test_samples_that_wait_for_their_user_part_have_a_limit(program):
    recording, at = deferring(program), program[1]
    in_syscall(recording, 1, tid=8)
    recording.sample(7, IN_SYSCALL, [KERNEL, IN_SYSCALL, USER_DEFERRED, 1], in_kernel=True,
                     tail=bytes(60000))
    recording.records += recording.records[-1:] * 1199
    for tid in 7, 8:
        recording.deferred_chain(7, 1, [at["main"]], tid)
    recording.write()
    counts = user_frames()
    assert counts[8, "main"] == 1 and counts[7, "cut"] + counts[7, "main"] == 1200
    assert 0 < counts[7, "main"] < 200


def periods():
    sums = collections.Counter()
    for line in sonde("script", "-G", "-F", "tid,period,event").stdout.splitlines():
        tid, period, event = line.split()
        sums[int(tid), event.rstrip(":")] += int(period)
    return sums


def leader_sampling(program, *flags):
    recording = start(program, sample_type=PLAIN | READ | IDENTIFIER, read_format=GROUP_WITH_IDS,
                      flags=flags)
    recording.add_event("faults", 1, 2)
    return recording


def test_inherited_counters_are_read_per_thread(program):
    recording = leader_sampling(program, INHERIT)
    for turn in range(1, 11):
        for tid, speed in (7, 100), (8, 30):
            recording.sample(7, 1, tid=tid, read=[2, speed * turn, 1, turn, 2])
    recording.exit(7, 8)
    recording.fork(7, 7, tid=8)
    recording.sample(7, 1, tid=8, read=[2, 5000, 1, 50, 2])
    recording.write()
    assert periods() == {(7, "cpu-clock"): 1000, (7, "faults"): 10,
                         (8, "cpu-clock"): 5300, (8, "faults"): 60}


@pytest.mark.parametrize("flags", [(), (INHERIT,)])
def test_counters_of_a_cpu_run_on_through_all_threads(program, flags):
    recording = leader_sampling(program, *flags, DEFER_CALLCHAIN)
    no_task = 2**64 - 1
    recording.records.append(
        recording.frame(69, recording.pack("9Q", 2, 1, 0, 0, no_task, 2, 0, 0, no_task)))
    in_syscall(recording, 1, tid=7, read=[2, 100, 1, 1, 2])
    recording.sample(7, 1, tid=8, read=[2, 130, 1, 3, 2])
    recording.deferred_chain(7, 1, [program[1]["main"]])
    recording.write()
    assert periods() == {(7, "cpu-clock"): 100, (7, "faults"): 1,
                         (8, "cpu-clock"): 30, (8, "faults"): 2}
    # With stacks, the first sample is held back until after the second.
    events = sonde_json("report", "--sort", "tid")["events"]
    assert [{row["tid"]: row["period"] for row in event["rows"]} for event in events] == [
        {7: 100, 8: 30}, {7: 1, 8: 2}]


@pytest.fixture(name="waits", params=["chain", "raw"])
def perf_off_cpu(program, request):
    """A second of running; a wait in left() from 1.2 to 1.9 s; short waits of 0.3 s in right()."""
    at, is_raw = program[1], request.param == "raw"
    recording = start(program, sample_type=PLAIN | IDENTIFIER)
    recording.sample(7, at["main"], time=10**9)
    recording.sample(7, at["main"], time=2 * 10**9)
    if is_raw:
        recording.sample_type ^= CALLCHAIN | RAW
    event = recording.add_event("offcpu-time", 1, 10)
    for caller, time, period in ("left", 19 * 10**8, 7 * 10**8), ("right", SUMMED_WAITS_TIME,
                                                                  3 * 10**8):
        chain = [at["leaf"], at[caller], at["main"]]
        if is_raw:
            recording.sample(0, IN_SYSCALL, in_kernel=True, period=0, time=time, event=event,
                             tail=recording.raw_wait(7, 8, period, chain, caller == "right"))
        else:
            recording.sample(7, chain[0], [2**64 - 512, *chain], 8, time, period, event=event)
    recording.features[21] = recording.pack("QQ", 10**9, SUMMED_WAITS_TIME)
    return recording.write()


def waited(path, *arguments):
    report = sonde_json("report", "-i", path, "--off-cpu", "--sort", "pid,tid", *arguments)
    event, = report["events"]
    return {(row["pid"], row["tid"]): row["period"] for row in event["rows"]}


def test_perfs_waits_have_their_thread_length_and_stack(waits):
    sonde("archive", "--symbols-only", "-o", "small.sonde")
    for path in waits, "small.sonde":
        assert waited(path) == {(7, 8): 10**9}
        assert user_frames(path, "--tid", 8) == {(8, "main left leaf"): 1,
                                                 (8, "main right leaf"): 1}
        assert sonde_json("info", "-i", path)["duration_ns"] == 10**9


def test_perfs_sums_of_waits_are_in_no_window(waits):
    for window in "50%/2", "1.5,":
        assert waited(waits, "--time", window) == {(7, 8): 4 * 10**8}
    assert "300 ms of waits only as sums" in sonde("report", "--time", "1.5,").stderr
    assert "timeline" in sonde("flame", "--off-cpu", "-o", "page.html").stderr


def add_record(kind):
    return lambda recording: recording.records.append(recording.frame(kind, bytes(64)))


def set_attr_bit(offset, bit):
    def change(recording):
        name, attr = recording.events[0]
        number = int.from_bytes(attr, "little") | 1 << (8 * offset + bit)
        recording.events[0] = name, number.to_bytes(len(attr), "little")
    return change


def add_feature(number):
    return lambda recording: recording.features.update({number: bytes(8)})


@pytest.mark.parametrize("is_pipe", [False, True])
@pytest.mark.parametrize("known, later, name", [
    (add_record(21), add_record(23), "record type 23"),
    (add_record(86), add_record(87), "record type 87"),
    (set_attr_bit(24, 23), set_attr_bit(24, 25), "sample_type bit 25"),
    (set_attr_bit(32, 4), set_attr_bit(32, 5), "read_format bit 5"),
    (set_attr_bit(40, 39), set_attr_bit(40, 40), "attr flag 40"),
    (set_attr_bit(72, 19), set_attr_bit(72, 20), "branch_sample_type bit 20"),
    (set_attr_bit(136, 63), set_attr_bit(144, 0), "attr fields after byte 144"),
    (add_feature(34), add_feature(35), "header section 35"),
])
def test_only_what_is_newer_than_perf_7_2_gets_a_notice(known, later, name, is_pipe):
    for change in known, later:
        recording = Recording(attr_size=160)
        recording.sample(7, 1)
        change(recording)
        Path("perf.data").write_bytes(recording.as_pipe() if is_pipe else recording.as_file())
        notes = sonde("report").stderr
        assert f"not understood ({name})" in notes if change is later else "newer" not in notes
