"""Reads the frames of a recording, and asks llvm-symbolizer and gdb what they should be."""
import collections
import json
import os
import re
from pathlib import Path
from typing import NamedTuple

import pytest

from support import need, perf_record, record, run, sonde, sonde_json

TRUNCATED = "[truncated]"
SAMPLING = ("-e", "cpu-clock:u", "-F", "2000")


class Frame(NamedTuple):
    offset: int
    path: str
    symbol: str
    inlined: tuple  # names, innermost first
    lines: tuple  # one for each inlined name, then the symbol's


def by_sonde(*command, options=(), **more):
    return record(*SAMPLING, "--call-graph", "dwarf", *options, "--", *command, **more)


def by_perf(*command, options=("-N",), **more):
    """By default perf keeps no copies in ~/.debug."""
    return perf_record(*SAMPLING, "--call-graph", "dwarf,16384", *options, "--", *command, **more)


either_recorder = pytest.mark.parametrize("recorder", [by_sonde, by_perf], ids=["sonde", "perf"])

FRAME = re.compile(r"^\t *([0-9a-f]+) (.*?)(?: \(([/\[].*)\))?(?:\n  (.*?))?( \(inlined\))?$", re.M)


def until_taken(name):
    """
    A shell command that ends once its parent, Sonde, holds a file of this name. A busy machine
    may otherwise not run the recorder before a short-lived file has gone. Sonde's private copy of
    a small program is called sonde.XXXXXX.NAME.
    """
    return f"until (cat /proc/$PPID/maps; ls -l /proc/$PPID/fd) 2>&1 | grep -q '{name}'; " \
           "do [ -d /proc/$PPID ] || exit; sleep 0.01; done"


def frames(recording="perf.data", *arguments):
    """Samples by stack, leaf first."""
    text = sonde("script", "-i", recording, "-F", "ip,sym,dso,srcline", "--inline", *arguments)
    counts = collections.Counter()
    for sample, count in collections.Counter(text.stdout.split("\n\n")).items():
        stack, names, lines = [], [], []
        for offset, name, path, line, is_inlined in FRAME.findall(sample):
            names.append(name)
            lines.append(line)
            if not is_inlined:
                stack.append(Frame(int(offset, 16), path, name, tuple(names[:-1]), tuple(lines)))
                names, lines = [], []
        if stack:
            counts[tuple(stack)] += count
    return counts


def symbols(stack):
    return [frame.symbol for frame in stack]


def address_of(program):
    """A function from offsets in the file to the linker's addresses."""
    rows = [line.split() for line in run("readelf", "-lW", program).stdout.splitlines()]
    loads = [[int(row[i], 16) for i in (1, 2, 4)] for row in rows if row[:1] == ["LOAD"]]
    return lambda offset: next(
        offset - start + address for start, address, size in loads if 0 <= offset - start < size)


def function_ranges(program, *options):
    rows = [line.split(" ", 3) for line in run("nm", "-S", *options, program).stdout.splitlines()]
    return [(row[3], range(int(row[0], 16), int(row[0], 16) + int(row[1], 16)))
            for row in rows if len(row) == 4 and row[2] in ("t", "T", "w", "W", "i")]


def build_id(program):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]


def assert_agrees_with_llvm(counts, program, reference=None, recorder=by_sonde, at_least=3):
    """The symbol, inlined calls and lines of every frame in `program`."""
    need("llvm-symbolizer", "nm", "readelf")
    reference = reference or program
    to_address, ranges = address_of(reference), function_ranges(reference)
    # Callers that were unwound while recording are shown at their return address.
    asked = {(to_address(frame.offset) - (depth > 0 and recorder is by_sonde), frame)
             for stack in counts for depth, frame in enumerate(stack)
             if Path(frame.path).name == Path(program).name and not frame.symbol.endswith("@plt")}
    answers = run("llvm-symbolizer", "--output-style=JSON", "-e", reference,
                  input="".join(f"{address:#x}\n" for address, _ in asked)).stdout.splitlines()
    with_lines = 0
    for (address, frame), answer in zip(asked, answers):
        names = [name for name, body in ranges if address in body]
        assert frame.symbol in names or not names, (hex(address), frame)
        expected = json.loads(answer)["Symbol"]
        if expected[0]["Line"]:
            with_lines += 1
            assert frame.inlined == tuple(each["FunctionName"] for each in expected[:-1]), frame
            assert frame.lines == tuple(
                f"{os.path.basename(each['FileName'])}:{each['Line']}" for each in expected), frame
    assert with_lines >= at_least


GDB_SCRIPT = """
import gdb, json
gdb.execute("set backtrace past-main on")
gdb.execute("set backtrace past-entry on")
gdb.execute("handle all nostop noprint pass")
class Trace(gdb.Breakpoint):
    def stop(self):
        frame, addresses = gdb.newest_frame(), []
        while frame:
            if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
                addresses.append(frame.pc())
            frame = frame.older()
        print("STACK", json.dumps(addresses[1:]))
        return False
Trace("burn")
gdb.execute("run")
"""


def assert_agrees_with_gdb(counts, *command):
    """The callers of every sample in burn(), by their place in the page, which ASLR keeps."""
    need("gdb")
    Path("trace.py").write_text(GDB_SCRIPT)
    result = run("gdb", "-batch", "-nx", "-iex", "set debug-file-directory /nonexistent",
                 "-x", "trace.py", "--args", *command, status=None)
    if "ptrace" in result.stderr:
        pytest.skip("this user may not trace with gdb")
    expected = {tuple(json.loads(line)) for line in re.findall("^STACK (.*)", result.stdout, re.M)}
    found = {stack[1:] for stack in counts if stack[0].symbol == "burn"}

    def is_same(stack, addresses):
        return len(stack) == len(addresses) and all(
            (address - frame.offset) % 4096 <= 1 for frame, address in zip(stack, addresses))

    assert expected, result.stderr
    for stack in found:
        assert any(is_same(stack, addresses) for addresses in expected), symbols(stack)
    for addresses in expected:
        assert any(is_same(stack, addresses) for stack in found), list(map(hex, addresses))


def status_of(dso, recording="perf.data", *arguments):
    objects = sonde_json("info", "-i", recording, *arguments)["objects"]
    return max((each for each in objects if each["dso"].startswith(dso)),
               key=lambda each: each["samples"])


def notes(recording="perf.data", *arguments):
    """All that `report` prints."""
    result = sonde("report", "-i", recording, "--stdio", "-g", "none", *arguments)
    return result.stdout + result.stderr


def need_linker(flags):
    need(*(f"ld.{name}" for name in re.findall(r"-fuse-ld=(\w+)", " ".join(flags))))
