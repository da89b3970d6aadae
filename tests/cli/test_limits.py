"""Input past a limit in the manual is refused, and input within one opens, in 1 GB."""
import os
import re
import resource
import struct
import tarfile
from pathlib import Path

import pytest

import perfdata_builder as pd
from perfdata_builder import USER, Recording
from support import IS_SANITIZED, build, fixtures, need, run, samples_by, sonde, stacks

MIB = 1 << 20


def cap():
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    # The sanitizers reserve terabytes of addresses, so their run checks the answers only.
    if not IS_SANITIZED:
        resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))


def said(*arguments, status=0, **options):
    result = sonde(*arguments, status=status, preexec_fn=cap, **options)
    return result.stdout + result.stderr


def zstd(data):
    need("zstd")
    return run("zstd", "-c", input=data, text=False).stdout


def compressed(recording, stream):
    recording.records = [recording.frame(pd.COMPRESSED, stream[at:at + 60000])
                         for at in range(0, len(stream), 60000)]
    return recording


def test_ordinary_files_open():
    for path in [*fixtures("*.data"), *fixtures("*.sonde")]:
        assert " sample" in said("report", "-i", path)


def test_many_missing_files_open():
    recording = Recording()
    for number in range(1, 3000 if IS_SANITIZED else 30000):
        recording.mmap(7, number << 16, 0x1000, f"/missing/{number}")
        recording.sample(7, number << 16)
    recording.write()
    assert "/missing/1:" in said("info")


def test_many_forks_of_a_process_with_many_mappings():
    recording, children = Recording(), 300 if IS_SANITIZED else 30000
    for number in range(1, 5000):
        recording.mmap(7, number << 16, 0x1000, "/missing/parent")
    for child in range(8, 8 + children):
        recording.fork(child, 7)
        recording.mmap(child, 9 << 16, 0x1000, "/missing/child")
        recording.sample(child, (9 + child % 2) << 16)
    recording.write()
    assert re.search(r"50.00% +child\n.*50.00% +parent|50.00% +parent\n.*50.00% +child",
                     said("report", "--sort", "dso", "--no-children"))


@pytest.mark.parametrize("is_piped", [False, True])
def test_a_bomb_of_records(is_piped):
    recording = Recording(pd.PLAIN | pd.STACK_USER, stack_size=32000)
    recording.sample(7, 0x1000, stack=b"x")
    compressed(recording, zstd(recording.records[0] * 1024) * 2000)
    Path("perf.data").write_bytes(recording.as_pipe() if is_piped else recording.as_file())
    arguments = ["-i", "-"] if is_piped else []
    result = sonde("report", *arguments, input=Path("perf.data").read_bytes(), text=False,
                   status=1, preexec_fn=cap)
    assert b"expands past its limit" in result.stderr


def test_small_records_without_rounds_do_not_pile_up():
    recording = Recording(pd.TIME)
    recording.side_record(6, b"", 7)
    compressed(recording, zstd(recording.records[0] * MIB) * 1000).write()
    assert "expands past its limit" in said("report", status=1)


def test_a_record_that_claims_too_much():
    recording = Recording()
    recording.sample(7, 0x1000)
    recording.records.append(recording.frame(66, struct.pack("<II", 65 * MIB, 0)))
    recording.write()
    assert "past the limit of 64 MiB" in said("report")


def test_counts_that_claim_too_much():
    recording = Recording()
    recording.sample(7, 0x1000)
    recording.records.append(recording.records[0][:-8] + struct.pack("<Q", 1 << 61))
    recording.features[11] = struct.pack("<I", 2**32 - 1) + recording.string("perf")
    recording.features[1] = b"\x17\x08Dtracing0.6\0" + bytes(24) + b"\xff" * 8
    recording.write()
    assert "skipped 1 damaged samples" in said("script")
    header = bytearray(recording.as_file()[:104])
    struct.pack_into("<QQ", header, 24, 104, 144 * 70000)
    Path("perf.data").write_bytes(header)
    os.truncate("perf.data", 20 * MIB)
    assert "more events than the limit of 65536" in said("info", status=1)


def test_too_many_events_in_a_pipe():
    recording = Recording()
    event = recording.frame(64, recording.events[0][1] + bytes(8))
    Path("perf.data").write_bytes(recording.as_pipe() + event * 65536)
    assert "more events than the limit of 65536" in said("report", status=1)


@pytest.mark.parametrize("view", [
    "report --stdio", "report --callers --no-children", "script", "flame -o -",
    "flame -o a.svg", "export --format firefox", "export --format callgrind", "archive",
    "diff perf.data perf.data"])
def test_the_deepest_stack_that_a_record_holds(view):
    recording = Recording()
    recording.mmap(7, 0x10000, 0x10000, "/missing/app")
    recording.sample(7, 0x10000, chain=[USER, *range(0x10000, 0x10000 + 8180)])
    recording.write()
    assert said(*view.split())
    if view == "archive":
        assert [len(stack) for stack in stacks("perf.sonde")] == [8181]
        said("archive", "--symbols-only")
        assert [len(stack) for stack in stacks("perf.sonde")] == [8181]


def test_a_stack_that_outgrows_its_record_is_refused():
    recording = Recording(pd.IP | pd.TID | pd.CALLCHAIN)
    recording.mmap(7, 0x10000, 0x10000, "/missing/app")
    recording.sample(7, 0x10000, chain=[USER, *range(0x10000, 0x10000 + 8186)])
    recording.write()
    assert "past the limit of a record" in said("archive", "--symbols-only", status=1)
    assert not Path("perf.sonde").exists()


def sampled(program, name="main"):
    address = next(int(line.split()[0], 16) for line in run("nm", program).stdout.splitlines()
                   if line.endswith(f" {name}"))
    recording = Recording()
    recording.map_program(7, program)
    recording.sample(7, address, chain=[USER, address])
    recording.write()


def test_a_bomb_in_a_debug_section():
    program = build("two_functions.c", "-no-pie")
    Path("bomb").write_bytes(b"ZLIB" + struct.pack(">Q", 4 << 30) + bytes(MIB))
    run("objcopy", "-R", ".debug_line", program)
    run("objcopy", "--add-section", ".debug_line=bomb", program)
    image = bytearray(program.read_bytes())
    content = struct.pack("<IIQQ", 2, 0, 4 << 30, 1) + zstd(bytes(16 * MIB)) * 256
    at = image.index(b"ZLIB")
    image[at:at + len(content)] = content
    entry = image.index(struct.pack("<QQ", at, MIB + 12))
    struct.pack_into("<QQQQ", image, entry - 16, 0x800, 0, at, len(content))
    program.write_bytes(image)
    sampled(program)
    report = said("report", "--sort", "symbol,srcline")
    assert "main" in report and ".debug_line expands past its limit" in report


def test_a_bomb_in_place_of_a_program():
    program = build("two_functions.c", "-no-pie")
    sampled(program)
    program.write_bytes(zstd(bytes(16 * MIB)) * 256)
    assert "expands past its limit" in said("report")


def test_a_bomb_of_names_in_an_archive():
    member = tarfile.TarInfo("n" * 1000000)
    Path("bomb.sonde").write_bytes(zstd(member.tobuf(tarfile.GNU_FORMAT) * 10) * 100)
    assert "names are past their limit" in said("report", "-i", "bomb.sonde", status=1)


def test_a_name_that_doubles_when_demangled_stays_mangled():
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    name = "_Z1fI1AIiiE" + "".join(f"S0_IS{digit}_S{digit}_E" for digit in digits[1:]) + "Evv"
    program = build("two_functions.c", "-no-pie")
    run("objcopy", "--redefine-sym", f"main={name}", program)
    sampled(program, name)
    assert name in said("export")


def test_long_lines_and_large_files_of_names():
    recording = Recording()
    recording.mmap(7, 0x1000, 0x1000, "//anon")
    for address in 0x1000, 0x1100:
        recording.sample(7, address)
    recording.write()
    Path("tmp").mkdir()
    Path("tmp/perf-7.map").write_text(f"1000 10 {'a' * (MIB - 8)}\n1100 10 {'b' * MIB}\n")
    names = samples_by("symbol", "perf.data", "--symfs", ".")
    assert "a" * (MIB - 8) in names and not any("bbb" in name for name in names)
    assert "a line of its map is past the limit of 1 MiB" in said("report", "--symfs", ".")
    assert "line 2 is past the limit of 1 MiB" in said("report", "--kallsyms", "tmp/perf-7.map")
    Path("tmp/perf-7.map").write_text("1000 10 a\n")
    assert "no symbol covers these addresses\n" in sonde("report", "--symfs", ".").stdout
    os.truncate("tmp/perf-7.map", 9 << 30)
    assert "larger than the limit of 512 MiB" in said("report", "--kallsyms", "tmp/perf-7.map")
    assert "larger than the limit of 8192 MiB" in said("report", "--symfs", ".")
