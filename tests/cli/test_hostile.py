"""Someone else's recording or archive runs nothing, opens no device, and stays text."""
import io
import json
import os
import re
import tarfile
import tempfile
import unicodedata
from pathlib import Path

import pytest

import perfdata_builder as pd
from perfdata_builder import USER, Recording
from support import SONDE, build, need, program_source, run, sonde

VIEWS = ["report --stdio", "report --sort comm,dso,symbol,srcline,region --callers", "info",
         "report -b", "report --blocks", "report --loops", "script -F +srcline,+brstacksym",
         "script --show-mmap-events", "annotate", "export --inline", "flame -o -",
         "annotate --source-dir .", "export --format callgrind --arguments",
         *(f"export --format {name}" for name in ("firefox", "speedscope", "callgrind", "bolt",
                                                  "llvm-sample", "autofdo")),
         "report --json --sort comm,dso,symbol,srcline", "info --json", "annotate --json",
         "archive --sources -o out.sonde", "report -i other.data", "diff -i other.data",
         "diff --json -i other.data", "export -e absent"]
NASTY = "E\x1b]0;x\x07\r\x7f\x9b\u202e\u2066\udc9bZ"


def controls_in(output):
    text = output.decode()  # a lone byte 0x9b fails here
    return {c for c in text if c not in "\n\t" and unicodedata.category(c) in ("Cc", "Cf")}


def address_of_main(program):
    return int(re.search(r"(\w+) T main", run("nm", program).stdout)[1], 16)


def started(**options):
    return Recording(pd.PLAIN | pd.ID | pd.BRANCH_STACK, branch_type=9, **options)


def sample_at(recording, address, event=1):
    recording.sample(7, address, chain=[USER, address], event=event,
                     branches=[(address + 4, address, 0)] * 3)


def test_no_view_prints_a_control_character():
    source = Path(f"{NASTY}.c").resolve()
    source.write_bytes(os.fsencode(f"int main(int n) {{ return n * n; /* {NASTY[:6]}\x9b */ }}\n"
                                   .replace("\r", "")))
    program = build(source, "-no-pie", "-w", output=f"app{NASTY}")
    address = address_of_main(program)
    run("objcopy", "--redefine-sym", f"main={NASTY}", program)
    recording = started(hostname=NASTY, release=NASTY, arch=NASTY)
    event = recording.add_event(NASTY, 1, 2)
    recording.features.update({number: recording.string(NASTY) for number in (5, 8)})
    recording.features[11] = (recording.pack("I", 2) + recording.string("--")
                              + recording.string(NASTY))
    valid = NASTY.replace("\udc9b", "")
    recording.features[240] = json.dumps({
        "version": 1, "kernel_hidden": valid, "off_cpu_stacks": valid,
        "names": {"ab" * 20: [{"at": 0, "size": 99, "name": valid, "file": valid,
                               "sites": [[0, [valid, valid, 1], [valid, valid, 2]]]}]}}).encode()
    recording.comm(7, NASTY)
    region_mark = recording.pack("Q", 0x534f4e4445000100) + pd.padded(f"7 7 {NASTY}")
    recording.side_record(19, region_mark, 7)
    recording.map_program(7, program)
    recording.mmap(7, 0x10000, 0x1000, f"/carried{NASTY}", build_id="ab" * 20)
    recording.mmap(7, 0x20000, 0x1000, f"/missing{NASTY}")
    for each in address, address, 0x10000, 0x20000:
        sample_at(recording, each)
        sample_at(recording, each, event)
    recording.sample(7, 2**64 - 2**30, in_kernel=True)
    recording.write()
    recording.write("other.data")
    for view in VIEWS:
        result = sonde(*view.split(), "-i", "perf.data", text=False, status=None)
        output = result.stdout + result.stderr
        assert result.returncode == (2 if "absent" in view else 0), (view, output)
        assert not controls_in(output) and re.search(rb"\\x1b|\\u001B", output), view
    sonde("cache", "add", program, text=False)
    for words in (["where", program, hex(address)], ["where", "--json", program, hex(address)],
                  ["where", "--source", ".", program, hex(address)],
                  ["cache", "list"], ["cache", "list", "--json"], ["report", "-i", NASTY],
                  ["explain", NASTY], ["report", "--sort", NASTY], [NASTY]):
        result = sonde(*words, text=False, status=None)
        assert not controls_in(result.stdout + result.stderr), words


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_log_is_shown_without_its_control_characters(options):
    odd = NASTY.replace("\r", "")
    log = (f"WARNING: CPU: 0 PID: 1 at {odd}.c:1 work+0x1/0x2 [{odd}]\nModules linked in: {odd}\n"
           f"CPU: 0 PID: 1 Comm: {odd} Not tainted 6.1.{odd} #1\nHardware name: {odd}\n"
           f"Call Trace:\n {odd}+0x1/0x2\n---[ end trace 0 ]---\n"
           f"Kernel panic - not syncing: {odd}\n")
    result = sonde("explain", *options, input=os.fsencode(log), text=False)
    assert b"Z" in result.stdout and not controls_in(result.stdout + result.stderr)


def traced(view, path):
    """The real paths of what it opened. It must have executed nothing."""
    need("strace")
    traces = Path(tempfile.mkdtemp(dir="."))  # one for each thread, so that no line is split
    run("strace", "-ff", "-y", "-o", traces / "of", "-e", "?open,openat,?openat2,execve,execveat",
        SONDE, *view.split(), "-i", path, status=None,
        env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
    lines = [line for trace in traces.iterdir() for line in trace.read_text().splitlines()]
    assert sum(line.startswith("execve") for line in lines) == 1
    return {found[1] for line in lines
            if "O_PATH" not in line and (found := re.search(r"= \d+<([^<>]*)", line))}


@pytest.mark.parametrize("trap", ["fifo", "/dev/zero", "/proc/uptime"])
def test_only_ordinary_files_are_opened(trap):
    os.mkfifo("fifo")
    trap, here = os.path.abspath(trap), Path.cwd()
    source = Path("source.c").resolve()
    source.write_bytes(program_source("two_functions.c").read_bytes())
    split = build(source, "-no-pie", "-gsplit-dwarf", output="split")
    linked = build(source, "-no-pie", "-g0", "-O1", output="linked")
    Path("linked.debug").touch()
    run("objcopy", "--add-gnu-debuglink=linked.debug", linked)
    Path("tmp").mkdir()
    for name in (*here.glob("*.dwo"), "split.dwp", "linked.debug", source, "link", "jit-7.dump",
                 "tmp/perf-7.map", "perf.data.tar.gz"):
        Path(name).unlink(missing_ok=True)
        Path(name).symlink_to(trap)
    recording = started(hostname=os.uname().nodename)
    for base, program in (0, split), (1 << 32, linked):
        recording.map_program(7, program, base)
        sample_at(recording, base + address_of_main(program))
    for number, path in enumerate([trap, f"{here}/link", f"{here}/jit-7.dump", "//anon"], 1):
        recording.mmap(7, number << 16, 0x1000, path, inode=number)
        sample_at(recording, number << 16)
    recording.write()
    for view in "annotate --source-dir /", "archive --sources --source-dir /", "flame --symfs .":
        opened = traced(view, "perf.data")
        assert str(split) in opened and trap not in opened, view


def test_odd_members_of_an_archive_are_passed_over():
    os.mkfifo("fifo")
    recording = started()
    recording.mmap(7, 0x10000, 0x1000, "/missing/app", build_id="ab" * 20)
    sample_at(recording, 0x10000)
    content = recording.as_file()
    with tarfile.open("odd.sonde", "w") as tar:
        member = tarfile.TarInfo("perf.data")
        member.size = len(content)
        tar.addfile(member, io.BytesIO(content))
        for name, kind in (("manifest.json", tarfile.SYMTYPE), ("perf.data.0", tarfile.FIFOTYPE),
                           (f"objects/{'ab' * 20}/elf", tarfile.LNKTYPE),
                           (f"objects/{'ab' * 20}/debug", tarfile.CHRTYPE)):
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, os.path.abspath("fifo")
            member.devmajor, member.devminor = 1, 5
            tar.addfile(member)
    opened = traced("report", "odd.sonde")
    assert os.path.abspath("odd.sonde") in opened
    assert not [path for path in opened if path.startswith("/dev/") or path.endswith("fifo")]
    assert "app+0x0" in sonde("report", "-i", "odd.sonde").stdout


@pytest.mark.parametrize("bad_format", [
    '"%d", 1 / REC->a', '"%d", ' + "(" * 200000, '"%s", __print_hex(REC->b, 2000000000)'],
    ids=["division", "nesting", "length"])
def test_a_bad_tracepoint_format_spoils_only_its_own_fields(bad_format):
    recording = Recording(pd.PLAIN & ~pd.CALLCHAIN | pd.ID | pd.RAW)
    events = {number: recording.add_event("", 2, number) for number in (70, 71)}
    recording.describe_tracepoints("app", [("good", 70, '"a=%llu b=%s", REC->a, REC->b'),
                                           ("bad", 71, bad_format)])
    for number, a in (70, 1), (71, 0), (70, 2), (71, 0):
        recording.sample(7, 0x1000, event=events[number],
                         tail=recording.tracepoint_data(number, a, "x\x1b"))
    recording.write()
    result = sonde("script", "-F", "event,trace")
    assert [line.split() for line in result.stdout.splitlines()] == [
        ["app:good:", "a=1", "b=x\\x1b"], ["app:bad:"], ["app:good:", "a=2", "b=x\\x1b"],
        ["app:bad:"]]
    assert "fields of app:bad are left out" in result.stderr
