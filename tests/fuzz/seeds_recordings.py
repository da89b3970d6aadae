"""Seeds for the targets that read recordings. The last byte of each chooses a view."""
import itertools
import json
import struct
import tarfile
from pathlib import Path

import perfdata_builder as pd
from seeds_objects import BARE, PART_MARK, named_parts
from support import build, fixtures, program_source, run

VIEWS, THROUGH_PIPE = 27, 0x80
BRANCH_VIEWS = [2, 5, 6, 7, 11, 13, 19, 20, 21, 24]
BUILD_ID, BASE, TEXT = "5e" * 20, 0x400000, 0xffffffff81000000
NAMES = {"[kernel.kallsyms]": [{"at": 0x100, "size": 64, "name": "sys_call", "entry": 0x100}],
         "ab" * 20: [{"at": 16, "size": 9, "name": "f", "sites": [[0, ["g", "a.c", 1]]]}]}


def program():
    """The views look for it under --symfs, here. Gives its functions' addresses."""
    build("dwarf_main.c", program_source("dwarf_sum.c"), *BARE, f"-Wl,--build-id=0x{BUILD_ID}",
          output="app")
    return [BASE + int(line.split()[0], 16) for line in run("nm", "app").stdout.splitlines()
            if " T " in line]


def started(*arguments, **options):
    recording = pd.Recording(*arguments, **options)
    recording.comm(7, "app", is_exec=True)
    recording.mmap(-1, TEXT, 0x1000000, "[kernel.kallsyms]_text", TEXT)
    recording.mmap(7, BASE, 0x2000, "/app", build_id=BUILD_ID)
    return recording


def with_chains(code, order="<"):
    recording = started(pd.PLAIN | pd.IDENTIFIER, order=order)
    waiting = recording.add_event("offcpu-time", 1, 10)
    recording.features[240] = json.dumps({"version": 1, "names": NAMES}).encode()
    recording.list_build_id("/lib/gone.so", "ab" * 20)
    recording.mmap(7, 0x500000, 0x1000, "/lib/gone.so")
    recording.mmap(7, 0x600000, 0x1000, "//anon")
    recording.mmap(-1, TEXT + (1 << 30), 0x1000, "/lib/modules/ext4.ko")
    recording.fork(8, 7)
    recording.side_record(19, recording.pack("Q", 0x534f4e4445000100) + pd.padded("7 7 work"), 7)
    recording.sample(7, TEXT + 0x110, in_kernel=True,
                     chain=[pd.KERNEL, TEXT + 0x110, pd.USER, code[0], code[1] + 9, pd.USER])
    recording.finish_round()
    recording.sample(8, 0x500010, chain=[pd.USER, 0x500010, 0x600010, code[2] + 20], event=waiting)
    recording.sample(7, code[1] + 30, chain=[pd.USER, code[1] + 30])
    recording.side_record(2, recording.pack("QQ", 1, 5), 7)
    return recording


def with_dumps(code):
    recording = started(pd.PLAIN | pd.REGS_USER | pd.STACK_USER, registers=pd.X86_64_REGISTERS,
                        stack_size=64)
    for pc in code[0], code[1] + 12, 0x700000:
        recording.sample(7, pc, registers=[0] * 6 + [0x7010, 0x7000, pc] + [0] * 11,
                         stack=struct.pack("<4Q", code[2] + 9, code[1] + 40, 0x7020, code[0] + 5))
    return recording


def with_branches(code):
    recording = started(pd.PLAIN | pd.BRANCH_STACK, branch_type=0x20009)
    loop = (code[2] + 40, code[2] + 16, 0x22)
    recording.sample(7, code[2], branches=[loop, loop, loop, (code[1] + 20, code[2], 1),
                                           (code[0] + 4, code[1], 2)])
    return recording


def with_counters(code):
    recording = started(pd.PLAIN | pd.READ | pd.ID, read_format=0b1111)
    recording.add_event("page-faults", 1, 2)
    for count in 5, 9:
        recording.sample(7, code[0], read=[2, 100, 100, count, 1, 2 * count, 2])
    return recording


def with_tracepoint(code):
    recording = started(pd.PLAIN | pd.ID | pd.RAW)
    event = recording.add_event("", 2, 77)
    recording.describe_tracepoints("app", [("step", 77, '"a=%llu b=%s", REC->a, REC->b')])
    recording.sample(7, code[0], event=event, tail=recording.tracepoint_data(77, 5, "text"))
    return recording


def with_deferred_chains(code):
    recording = started(pd.PLAIN | pd.READ, read_format=4, flags=[pd.INHERIT, pd.DEFER_CALLCHAIN])
    recording.records.append(recording.frame(69, recording.pack("5Q", 1, 1, 0, 0, 7)))
    for cookie in 1, 1, 2:
        recording.sample(7, TEXT + 0x110, [pd.KERNEL, TEXT + 0x110, pd.USER_DEFERRED, cookie],
                         in_kernel=True, read=[recording.time, 1])
    recording.deferred_chain(7, 2, code[:2])
    recording.exit(7)
    return recording


def with_raw_waits(code):
    recording = started(pd.IP | pd.TID | pd.TIME | pd.RAW | pd.IDENTIFIER)
    event = recording.add_event("offcpu-time", 1, 10)
    for time in None, pd.SUMMED_WAITS_TIME:
        recording.sample(0, 0, time=time, event=event,
                         tail=recording.raw_wait(7, 8, 5000, code[:2], bool(time)))
    return recording


def as_parts(recording):
    """The records of its pipe form, whose sizes are left to the target."""
    stream, parts = recording.as_pipe()[16:], b""
    while stream:
        (size,) = struct.unpack_from("<H", stream, 6)
        parts += PART_MARK + stream[:6] + bytes(2) + stream[8:size]
        stream = stream[size:]
    return parts


def perfdata_seeds():
    code = program()
    with_chains(code).write("earlier.data")
    for view in range(VIEWS):
        recording = with_branches(code) if view in BRANCH_VIEWS else with_chains(code)
        yield as_parts(recording) + bytes([view])
    makers = with_chains, with_dumps, with_counters, with_deferred_chains, with_raw_waits
    for view, make in itertools.product((0, 1, 25), makers):
        yield (make(code).as_file() if view else as_parts(make(code))) + bytes([view])
    yield from (as_parts(with_tracepoint(code)) + bytes([view]) for view in (0, 1))
    yield with_chains(code, ">").as_file() + bytes([2])
    yield with_chains(code).as_file() + bytes([THROUGH_PIPE + 3])
    for kind in pd.COMPRESSED, pd.COMPRESSED2:
        recording = with_chains(code)
        recording.compress(kind, 150)
        yield recording.as_file() + bytes([0])
        yield recording.as_pipe() + bytes([THROUGH_PIPE + 1])
    yield from (path.read_bytes() + bytes([4]) for path in fixtures("recording-*.data"))


def archive_seeds():
    with_chains(program()).write("earlier.data")
    for path in fixtures("archive-v*.sonde"):
        Path("plain.tar").write_bytes(run("zstd", "-dc", path, text=False).stdout)
        yield path.read_bytes() + bytes([0])
        yield Path("plain.tar").read_bytes() + bytes([2])
        with tarfile.open("plain.tar") as tar:
            members = [(member.name, tar.extractfile(member).read()) for member in tar]
        for view in 1, 2, 3, 13, 22:
            yield named_parts(members) + bytes([view])
    with tarfile.open("perf.tar.gz", "w:gz") as tar:
        tar.add("earlier.data", "perf.data")
        tar.add("app", f"app/{BUILD_ID}/elf")
    yield Path("perf.tar.gz").read_bytes() + bytes([0])
