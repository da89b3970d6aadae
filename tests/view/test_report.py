"""`sonde report`, `info` and folded stacks, against perf and a known split of time."""
import collections
import contextlib
import fcntl
import itertools
import os
import re
import select
import struct
import subprocess
import termios
from pathlib import Path

import pytest
from pytest import approx

from perfdata_builder import Recording
from script_text import assert_same_samples, perf_samples
from support import (SONDE, build, need, need_perf_events, perf, perf_record, program_source,
                     record, samples_by, share, sonde, sonde_json, stacks)

CLOCK = ("-e", "cpu-clock:u")
READERS = ("report", "script", "info", "export")
PYTHON = Path("/usr/bin/python3").resolve()


def record_split(ms=200):
    record(*CLOCK, "--", build("known_split.c"), ms)


def record_relatives():
    record(*CLOCK, "-F", 1000, "--", build("relatives.c"), 40, build("known_split.c"))


def report(*arguments):
    return sonde("report", *arguments).stdout


def perf_rows(key, *arguments):
    """Self samples by the value of one sort key."""
    text = perf("report", "--stdio", "-q", "--no-children", "--no-inline", "-g", "none", "-t", "|",
                "-F", f"sample,{key}", "--sort", key, *arguments).stdout
    counts = collections.Counter()
    for line in filter(lambda line: "|" in line, text.splitlines()):
        count, value = line.split("|")[:2]
        counts[value.strip().removeprefix("[.] ")] += int(count)
    return counts


def rows(text):
    """The shares in front of each function of a table."""
    found = re.findall(r"^((?: *\d+\.\d\d%)+)  (\S+)", text, re.M)
    table = {}
    for shares, name in found:
        table.setdefault(name, [float(number) for number in shares.replace("%", " ").split()])
    return table


def tree_under(text, function):
    """(name, share) for each line of the tree below a row."""
    below = re.search(rf"^.*\d\d%  {function} .*\n((?: *\d+\.\d% .*\n)*)", text, re.M)[1]
    return [(name, float(percent))
            for percent, name in re.findall(r"([\d.]+)%[ |`-]+(.*)", below)]


@pytest.mark.parametrize("options", ["", "-g", "--call-graph dwarf", "-z --call-graph dwarf"])
def test_perfs_recordings_give_perfs_counts_names_and_stacks(options):
    program = build("known_split.c", "-O0" if options == "-g" else "-O2")
    perf_record("-F", 1000, *options.split(), "--", program, 80)
    assert_same_samples(program)
    samples, info = perf_samples("-G"), sonde_json("info")
    assert info["samples"] == info["events"][0]["samples"] == len(samples)
    assert info["period_sum"] == sum(sample.period for sample in samples)
    assert sum(stacks().values()) == len(samples)
    assert sum(stacks("perf.data", "--weight", "period").values()) == info["period_sum"]
    ours, theirs = samples_by("symbol"), perf_rows("symbol")
    for function in "heavy", "shared", "host":
        assert ours[function] == theirs[function] > 0
    assert samples_by("dso")["known_split"] == perf_rows("dso")["known_split"]


def test_folded_stacks_are_perfs_stacks():
    program = build("known_split.c")
    perf_record(*CLOCK, "-F", 1000, "--call-graph", "dwarf", "--", program, 80)
    theirs = collections.Counter(
        (sample.comm, *(frame.symbol for frame in reversed(sample.frames[:3])))
        for sample in perf_samples() if sample.frames and sample.frames[0].symbol == "shared")
    ours = {(stack[0], *stack[-3:]): count for stack, count in stacks().items()
            if stack[-1] == "shared"}
    assert ours == theirs and len(ours) == 2


def test_python_without_frame_pointers():
    need(PYTHON)
    code = "import json\nfor _ in range(150): json.loads(json.dumps(list(range(5000))))"
    perf_record(*CLOCK, "-F", 1000, "--call-graph", "dwarf", "--", PYTHON, "-c", code)
    ours, theirs = samples_by("dso"), perf_rows("dso")
    assert ours[PYTHON.name] == theirs[PYTHON.name] > 0
    record(*CLOCK, "--", PYTHON, "-c", code)
    # Start-up in the dynamic loader has a root of its own.
    assert share(stacks(), lambda stack: stack[1] == "_start" and "Py_BytesMain" in stack) > 0.9


def test_self_and_total_shares():
    record_split(400)
    table = rows(report("--children", "--all"))
    for function, shares in [("heavy", [60, 60]), ("shared", [30, 30]), ("host", [10, 10]),
                             ("left", [0, 80]), ("right", [0, 20]), ("main", [0, 100])]:
        assert table[function] == approx(shares, abs=8)
    assert list(rows(report()))[0] == "heavy"
    theirs = perf("report", "--stdio", "-q", "--no-inline", "-g", "none", "--sort", "symbol").stdout
    for function in "heavy", "shared", "left", "right", "main":
        total, own = re.search(rf"([\d.]+)% +([\d.]+)% +\[\.\] {function}\b", theirs).groups()
        assert table[function] == approx([float(own), float(total)], abs=0.011)
    assert rows(report("--no-children"))["heavy"] == table["heavy"][:1]
    by_total = [shares[1] for shares in table.values()]
    assert by_total == sorted(by_total, reverse=True)


def test_recursion_counts_once_in_a_total():
    record(*CLOCK, "--", build("deep_stack.c"), 10, 8)
    event = sonde_json("report", "--children", "--sort", "symbol")["events"][0]
    totals = {row["symbol"]: row["total_samples"] for row in event["rows"]}
    assert totals["descend"] == sum(n for stack, n in stacks().items() if "descend" in stack)


def test_trees():
    record_split(300)
    counts = stacks()

    def percent(*path):
        return approx(100 * share(counts, lambda s: ";".join(path) in ";".join(s)), abs=0.051)

    callers = tree_under(report("--callers"), "shared")
    assert callers[:2] == [("left", percent("left", "shared")), ("main", percent("left", "shared"))]
    assert ("right", percent("right", "shared")) in callers
    callees = tree_under(report("--callees", "--percent-limit", 4), "left")
    assert callees == [("heavy", percent("left", "heavy")), ("shared", percent("left", "shared"))]
    assert report("-g", "caller") == report("--callees")
    assert report("-g", "callee") == report("--callers")
    assert tree_under(report("-g", "none"), "shared") == []


def test_inlined_frames():
    record_split(100)
    assert "guest (inlined)" in report()
    assert "guest (inlined)" in dict(tree_under(report("--callees"), "host"))
    assert "guest" not in report("--callees", "--no-inline")
    assert "guest" not in samples_by("symbol")
    assert not any("guest" in stack for stack in stacks())
    assert any(stack[-2:] == ("host", "guest") for stack in stacks("perf.data", "--inline"))


def test_source_lines():
    record_split(100)
    counts = samples_by("symbol,srcline")
    source = program_source("known_split.c").read_text().splitlines()
    for function, owner in ("heavy", "heavy"), ("shared", "shared"), ("host", "guest"):
        line = next(n for n, text in enumerate(source, 1) if f"line of {owner}" in text)
        hottest = max((key for key in counts if key[0] == function), key=counts.get)
        assert hottest[1] == f"known_split.c:{line}"


def test_sort_keys():
    record_relatives()
    lines = perf("script", "-G", "-F", "comm,pid,tid,cpu").stdout.splitlines()
    samples = [re.fullmatch(r" *(\S+) +(\d+)/(\d+) +\[(\d+)\] *", line).groups() for line in lines]
    samples = [(comm, int(pid), int(tid), int(cpu)) for comm, pid, tid, cpu in samples]
    assert samples_by("comm,pid,tid,cpu") == collections.Counter(samples)
    for column, key in enumerate(["comm", "pid", "tid", "cpu"]):
        assert samples_by(key) == collections.Counter(sample[column] for sample in samples)
    event = sonde_json("report", "--sort", "dso,symbol")["events"][0]
    counts = [row["samples"] for row in event["rows"]]
    assert counts == sorted(counts, reverse=True) and sum(counts) == event["samples"]
    assert all(row["period"] == row["samples"] * 1000000 for row in event["rows"])
    assert report("--sort", "comm,cpu").splitlines()[2].split()[2:] == ["Command", "CPU"]


def test_filters_keep_the_samples_that_perfs_keep():
    record_relatives()
    everything = perf_samples("-G")
    tasks = {symbol: (pid, tid) for symbol, pid, tid in samples_by("symbol,pid,tid")}
    cpu = samples_by("cpu").most_common(1)[0][0]
    for arguments in [("--comms", "worker,known_split"), ("--pid", tasks["in_child"][0]),
                      ("--tid", tasks["in_thread"][1]), ("--dsos", "known_split"),
                      ("--symbols", "heavy,in_parent"), ("--cpu", cpu),
                      ("--time", f"{everything[20].time},{everything[60].time}"),
                      ("--time", f"{everything[60].time},"), ("--time", "25%/2"),
                      ("--time", "0%-50%"), ("-c", "relatives", "-S", "in_child,in_thread")]:
        # perf's script takes an object's whole path, and its report the base name.
        expected = (sum(perf_rows("dso", *arguments).values()) if arguments[0] == "--dsos"
                    else len(perf("script", "-G", *arguments).stdout.splitlines()))
        assert sum(samples_by("comm", "perf.data", *arguments).values()) == expected, arguments
        assert expected < len(everything) or arguments[0] == "--cpu"
    assert "no sample passes" in sonde("report", "--comms", "absent").stderr


def test_percent_limit():
    record_split(200)
    assert list(rows(report("--no-children", "--percent-limit", 20))) == ["heavy", "shared"]
    assert list(samples_by("symbol", "perf.data", "--percent-limit", 45)) == ["heavy"]


def read_available(descriptor):
    os.set_blocking(descriptor, False)
    text = b""
    with contextlib.suppress(OSError):  # nothing yet, or the other end has closed
        while piece := os.read(descriptor, 65536):
            text += piece
    return text.decode()


def test_the_default_report_fits_a_screen():
    need(PYTHON)
    record(*CLOCK, "-F", 10000, "--", PYTHON, "-c", "import json, decimal, argparse, unittest")
    piped = sonde("report").stdout.splitlines()
    assert len(piped) <= 40 < len(report("--all").splitlines())
    assert any("more rows" in line for line in piped)
    screen, terminal = os.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    subprocess.run([SONDE, "report", "--stdio"], stdout=terminal, check=True, timeout=60)
    os.close(terminal)
    lines = read_available(screen).splitlines()
    os.close(screen)
    assert 12 < len(lines) <= 24
    assert all(len(line) <= 80 for line in lines if "%  " in line)
    assert any("Hottest call paths" in line for line in lines)


def later_rounds(stream):
    """Goes on from perf's pipe output, with copies of its last sample at ever later times."""
    sample_type, finished_round, time_offset = 9, 68, 24
    offset = 16
    while offset < len(stream):
        kind, _, size = struct.unpack_from("IHH", stream, offset)
        if kind == sample_type:
            sample = bytearray(stream[offset:offset + size])
        offset += size
    for now in itertools.count(struct.unpack_from("Q", sample, time_offset)[0], 10**9):
        struct.pack_into("Q", sample, time_offset, now)
        yield sample * 2000 + struct.pack("IHH", finished_round, 0, 8)


@pytest.mark.parametrize("on_terminal", [True, False])
def test_long_work_shows_progress_only_on_a_terminal(on_terminal):
    need_perf_events()
    stream = perf("record", "-q", "--no-bpf-event", *CLOCK, "-o", "-", "--",
                  build("known_split.c"), 30, text=False).stdout
    ours, theirs = os.openpty() if on_terminal else os.pipe()
    with subprocess.Popen([SONDE, "report", "-i", "-"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=theirs) as reader:
        os.close(theirs)
        reader.stdin.write(stream)
        shown = ""
        for another in itertools.islice(later_rounds(stream), 2000 if on_terminal else 60):
            reader.stdin.write(another)
            select.select([ours], [], [], 0.01)  # makes the work long
            shown += read_available(ours)
            if "Reading" in shown:
                break
        output = reader.communicate(timeout=60)[0]
    shown += read_available(ours)
    os.close(ours)
    assert reader.returncode == 0 and b"heavy" in output and b"Reading" not in output
    assert ("Reading" in shown) == on_terminal
    assert ("\r\033[K" in shown.rpartition("Reading")[2]) == on_terminal


@pytest.mark.parametrize("content, cause", [
    (None, "No such file"), (b"", "empty"), (b"some text\n" * 50, "not a perf.data file"),
    (b"\x7fELF" + bytes(200), "ELF"), (b"PERFILE2h\0\0\0\0\0\0\0", "cut short")],
    ids=["missing", "empty", "text", "program", "cut"])
def test_a_bad_file_gets_one_line(content, cause):
    if content is not None:
        Path("bad.data").write_bytes(content)
    for command in READERS:
        result = sonde(command, "-i", "bad.data", status=1)
        assert result.stdout == "" and len(result.stderr.splitlines()) == 1
        assert "bad.data" in result.stderr and cause in result.stderr


def test_without_a_recording_the_way_to_make_one_is_given():
    assert "sonde record" in sonde("report", status=1).stderr


@pytest.mark.parametrize("arguments", [
    "--sort colour", "--percent-limit 101", "--time 5,1", "--pid me", "--cpu 3-1", "-g sideways"])
def test_wrong_usage_gets_one_line(arguments):
    said = sonde("report", *arguments.split(), status=2).stderr
    assert len(said.splitlines()) == 1 and arguments.split()[1] in said


def test_a_recording_without_samples():
    record(*CLOCK, "-c", 10**10, "--", "true")
    assert "no samples" in sonde("report").stderr
    assert sonde_json("info")["samples"] == 0 and not samples_by("symbol") and not stacks()
    assert sonde("script").stdout == ""


def test_a_full_disk_is_an_error():
    record_split(20)
    for command in READERS:
        with open("/dev/full", "w") as full:
            result = subprocess.run([SONDE, command], stdout=full, stderr=subprocess.PIPE)
        assert result.returncode == 1 and b"cannot write" in result.stderr


@pytest.mark.parametrize("name", [b"\x1b[2J\x07\n;\"\\ %n", b"\xff\xfe\xc2\x9b", "größe".encode()],
                         ids=["controls", "broken", "accented"])
def test_a_thread_name_stays_text(name):
    record(*CLOCK, "--", build("on_request.c"), os.fsdecode(name), input="20\n")
    for arguments in ["report", "--sort", "comm"], ["script"], ["info"], ["export"]:
        result = sonde(*arguments, text=False)
        text = (result.stdout + result.stderr).decode()
        assert not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f]", text), arguments
    assert {stack[1] for stack in stacks() if stack[-1] == "serve"} == {"_start"}
    assert len(sonde("script", "-G").stdout.splitlines()) == sonde_json("info")["samples"]
    if not name.startswith(b"\xff"):
        assert name.decode() in samples_by("comm")


def test_shares_of_time_in_a_recording_that_states_no_length():
    """As current perf's are, unless it reads them again for build-ids."""
    recording = Recording()
    for time in range(1, 101):
        recording.sample(7, 0x1000, time=time * 10 ** 6)
    recording.write()
    assert sum(samples_by("comm", "perf.data", "--time", "0%-25%").values()) == 25
