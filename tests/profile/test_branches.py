"""Reading branch stacks, cleaning them, and feeding the optimisers."""
import collections
import contextlib
import os
import platform
import re
import shutil
from pathlib import Path

import pytest

import perfdata_builder as pd
from perfdata_builder import Recording
from script_text import assert_same_text, perf_script
from support import (PROGRAMS, build, need, need_shared, perf, program_source, run, samples_by,
                     sonde, sonde_json, stacks)

USER, KERNEL, ANY, ANY_CALL, HW_INDEX, COUNTERS = (1 << bit for bit in (0, 1, 3, 4, 17, 19))
COND, IRQ = 1 << 20, 12 << 20
APP, TEXT = 0x10000, 0xffffffff81000000
# Newest first: each entry's source lies just after the target of the one before it.
SOUND = [(APP + 0x310, APP + 0x400, 0), (APP + 0x210, APP + 0x300, 0),
         (APP + 0x110, APP + 0x200, 0), (APP + 0x010, APP + 0x100, 0)]
HANDLER = [(TEXT + 0x90010, TEXT + 0xa0000, 0), (TEXT + 0x80010, TEXT + 0x90000, 0)]
PUBLIC = ["lbr-4.14", "amd-zen4-branches", "arm64-etm-branches-hw-index", "simpleperf-lbr",
          "raw-callchain-lbr-3.4", "lbr-autofdo-3.3"]


def recording_with(branch_type, **options):
    recording = Recording(pd.PLAIN & ~pd.CALLCHAIN | pd.BRANCH_STACK, branch_type=branch_type,
                          **options)
    recording.mmap(-1, TEXT, 0x1000000, "[kernel.kallsyms]_text", TEXT)
    recording.mmap(7, APP, 0x1000, "/missing/app")
    return recording


def faults():
    found = sonde_json("info")["branch_faults"]
    return {kind: counts["entries"] for kind, counts in found.items() if counts["entries"]}


def kept(*arguments):
    return sum(samples_by("symbol_from", "perf.data", *arguments).values())


@pytest.mark.parametrize("name", PUBLIC)
def test_script_matches_perf(name):
    path = need_shared(f"recordings/{name}.data")
    # For the last two, perf takes names from this machine's kernel and vDSO.
    fields = ["brstack"] + ["brstacksym"] * (name in PUBLIC[:4])
    fields += ["brstackoff"] * (name in PUBLIC[:3])
    for field in fields:
        assert_same_text("-i", path, "-F", field, for_perf=["--kallsyms", os.devnull])


def test_branch_keys_match_perf():
    path = need_shared("recordings/lbr-autofdo-3.3.data")
    text = perf("report", "-f", "-i", path, "--stdio", "-b", "-n", "-t", ";", "--sort",
                "dso_from,dso_to,mispredict").stdout
    theirs = collections.Counter()
    for line in text.splitlines():
        if line.strip() and not line.startswith("#"):
            _, count, *keys = (cell.strip() for cell in line.split(";"))
            theirs[tuple(keys)] += int(count)
    ours = samples_by("dso_from,dso_to,mispredict", path, "--raw-branches")
    assert ours.most_common(4) == theirs.most_common(4)
    assert sum(ours.values()) == sonde_json("info", "-i", path)["branch_entries"]


def test_lbr_call_stacks_match_perf():
    path = need_shared("recordings/lbr-call-stack-5.4.data")

    def callers(text):
        return [sample.split()[1:][-2:] for sample in text.split("\n\n") if sample.strip()]
    ours = callers(sonde("script", "-i", path, "-F", "ip").stdout)
    theirs = callers(perf_script("-f", "-i", path, "-F", "ip"))
    deep = [index for index, sample in enumerate(ours) if len(sample) == 2
            and not sample[0].startswith("ffff") and ours[index] == theirs[index]]
    assert len(deep) >= 10 and max(map(len, stacks(path))) > 4


def test_an_lbr_call_stack_that_fills_the_buffer_is_cut():
    recording = Recording(pd.PLAIN | pd.BRANCH_STACK, branch_type=1 << 11 | 1)
    recording.mmap(7, APP, 0x1000, "/missing/app")
    for calls in 31, 32:
        recording.sample(7, APP, [pd.USER, APP], branches=[(APP + 8, APP, 0)] * calls)
    recording.write()
    assert {(len(stack), stack[1] == "[truncated]") for stack in stacks()} == {(33, False),
                                                                               (35, True)}
    assert "latest 32 calls" in sonde("report").stdout


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("extra", [0, HW_INDEX, HW_INDEX | COUNTERS])
def test_every_flag(order, extra):
    def flags(*fields):
        return sum(value << (first if order == "<" else 64 - first - width)
                   for first, width, value in fields)
    recording = recording_with(ANY_CALL | extra, order=order)
    recording.sample(7, APP, branches=[
        (APP + 1, APP + 2, flags((0, 1, 1), (4, 16, 300), (20, 4, 4), (30, 3, 1))),
        (APP + 3, APP + 4, flags((1, 1, 1), (2, 1, 1), (3, 1, 1), (20, 4, 15), (26, 4, 1)))])
    recording.write()
    assert sonde("script", "-F", "brstack").stdout.split() == \
        ["0x10001/0x10002/M/-/-/300/CALL/-", "0x10003/0x10004/P/X/A/0/FAULT_DATA/-"]
    assert samples_by("mispredict,cycles,branch_type,branch_priv,in_tx") == \
        {("Y", 300, "CALL", "user", "."): 1, ("N", 0, "FAULT_DATA", "N/A", "T"): 1}


def test_half_records_name_nothing_and_bound_no_block():
    recording = recording_with(ANY | KERNEL)
    recording.sample(7, TEXT + 0x208, in_kernel=True, branches=[
        (TEXT + 0x110, TEXT + 0x200, 0), (0, TEXT + 0x100, 7 << 20), (TEXT + 0x510, 0, 11 << 20),
        (TEXT + 0x410, TEXT + 0x500, 0)])
    recording.write()
    assert faults() == {}
    assert samples_by("dso_from")["[unknown]"] == samples_by("dso_to")["[unknown]"] == 1
    blocks = sonde_json("report", "--blocks")["blocks"]
    assert sorted((row["first"], row["last"]) for row in blocks) == \
        [("0x100", "0x110"), ("0x500", "0x510")]


def test_handler_branches_after_a_user_sample():
    recording = recording_with(ANY | USER | KERNEL)
    recording.sample(7, APP + 0x404, branches=[*HANDLER, (APP + 0x404, TEXT + 0x80000, 0), *SOUND])
    recording.sample(7, APP + 0x404, branches=SOUND)
    recording.write()
    assert faults() == {"handler": 3}
    assert (kept(), kept("--raw-branches")) == (8, 11)
    assert "left out 3 of 11" in sonde("report", "-b").stderr
    assert "27.3% of the interrupt handler, in 50.0% of samples" in sonde("info").stdout
    assert len(sonde("script", "-F", "brstack").stdout.split()) == 11


@pytest.mark.parametrize("entry_flags", [IRQ, 0])
def test_a_kernel_profile_keeps_its_real_branches(entry_flags):
    real = [(source - APP + TEXT, target - APP + TEXT, 0) for source, target, _ in SOUND]
    recording = recording_with(ANY | KERNEL)
    recording.sample(7, TEXT + 0x404, in_kernel=True, branches=real)
    recording.sample(7, TEXT + 0x70000, in_kernel=True, branches=real)  # frozen long before
    recording.sample(7, TEXT + 0x404, in_kernel=True,
                     branches=[*HANDLER, (TEXT + 0x404, TEXT + 0x80000, entry_flags), *real])
    recording.write()
    assert (faults(), kept()) == ({"handler": 3}, 12)


def test_kernel_addresses_in_a_user_only_recording():
    recording = recording_with(ANY | USER)
    recording.sample(7, APP + 0x404, branches=[*SOUND, (TEXT + 0x10, APP, 0)])
    recording.write()
    assert (faults(), kept()) == ({"kernel_in_user": 1}, 4)


@pytest.mark.parametrize("place", range(5))
def test_an_entry_that_fits_nowhere(place):
    recording = recording_with(ANY | USER)
    stray = (APP + 0x8, APP + 0x900, 0)
    recording.sample(7, APP + 0x404, branches=[*SOUND[:place], stray, *SOUND[place:]])
    recording.write()
    assert (faults(), kept()) == ({"impossible": 1}, 4)
    assert "app+0x8" not in samples_by("symbol_from")


def test_filtered_branches_are_not_expected_to_follow_each_other():
    recording = recording_with(ANY_CALL | USER)
    recording.sample(7, APP, branches=SOUND[::-1])
    recording.write()
    assert (faults(), sonde_json("report", "--blocks")["blocks"]) == ({}, [])


def traced(*flags, compiler="gcc"):
    """Every branch of main() as gdb single-steps it, cut into overlapping stacks of 16."""
    need("gdb", "objdump")
    program = build("known_loops.c", "-O1", "-no-pie", *flags, compiler=compiler)
    Path("steps.gdb").write_text("break inner\nrun 12\nwhile $_any_caller_is(\"main\", 3)\n"
                                 "printf \"at %lx\\n\", $pc\nstepi\nend\n")
    steps = run("gdb", "-nx", "-batch", "-x", "steps.gdb", program, status=None).stdout
    path = [int(address, 16) for address in re.findall(r"^at (\w+)$", steps, re.M)]
    if len(path) < 100:
        pytest.skip("this user may not step a program with gdb")
    listed = [int(address, 16) for address in
              re.findall(r"^ +(\w+):\t\S.*\t", run("objdump", "-d", program).stdout, re.M)]
    following = dict(zip(listed, listed[1:]))
    taken = [(a, b, 0) for a, b in zip(path, path[1:]) if following[a] != b]
    recording = Recording(pd.PLAIN & ~pd.CALLCHAIN | pd.BRANCH_STACK, branch_type=ANY | USER)
    recording.comm(7, program.name)
    recording.map_program(7, program)
    for start in list(range(0, len(taken) - 16, 15)) * 50:
        stack = taken[start:start + 16][::-1]
        recording.sample(7, stack[0][1], branches=stack)
    recording.write()
    return program


def test_loops_and_blocks_of_a_traced_program():
    traced()
    assert faults() == {}
    hottest, outer = sonde_json("report", "--loops")["loops"]
    assert (outer["symbol"], outer["trips"]) == ("main", None)
    assert hottest["symbol"] == "inner" and hottest["first_line"].startswith("known_loops.c:1")
    assert 7.5 < hottest["trips"] < 8.5
    assert sonde_json("report", "--blocks")["blocks"][0]["symbol"] == "inner"
    calls = samples_by("symbol_from,symbol_to")
    assert calls["inner", "rare"] == pytest.approx(calls["main", "inner"], rel=0.3)
    shares = map(float, re.findall(r"taken +([\d.]+)%", sonde("annotate", "inner").stdout))
    assert any(abs(share - 12.5) < 2 or abs(share - 87.5) < 2 for share in shares)


def flow_rows(view, *inputs):
    rows = sonde_json("report", f"--{view}", *(f"-i{name}" for name in inputs))[view]
    return {(row["symbol"], row["first"], row["last"]): row for row in rows}


def test_flow_adds_up_across_recordings():
    traced()
    shutil.copy("perf.data", "copy.data")
    for view in "blocks", "loops":
        one, both = flow_rows(view, "perf.data"), flow_rows(view, "perf.data", "copy.data")
        assert one and both == {key: row | {"count": 2 * row["count"]} for key, row in one.items()}
    one, both = (sonde("export", "--format", "bolt", *inputs).stdout.splitlines()
                 for inputs in ([], ["-iperf.data", "-icopy.data"]))
    assert [2 * int(line.split()[3]) for line in one if line[0] == "B"] == \
        [int(line.split()[3]) for line in both if line[0] == "B"] != []


def test_flow_of_another_build_stays_apart():
    Path("first").mkdir()
    with contextlib.chdir("first"):
        traced()
    traced("-O0")
    inputs = "first/perf.data", "perf.data"
    counts = [sorted(row["count"] for row in
                     sonde_json("report", "--blocks", *(f"-i{name}" for name in names))["blocks"])
              for names in (inputs[:1], inputs[1:], inputs)]
    assert sorted(counts[0] + counts[1]) == counts[2]


def test_symbols_only_archive_keeps_branches():
    program = traced()

    def contents(name):
        return samples_by("symbol_from,symbol_to,srcline_from", name), sorted(
            (row["first_line"], row["last_line"], row["count"])
            for row in flow_rows("blocks", name).values())
    at_home = contents("perf.data")
    sonde("archive", "--symbols-only", "-o", "public.sonde")
    program.unlink()
    assert contents("public.sonde") == at_home
    assert 7.5 < sonde_json("report", "--loops", "-i", "public.sonde")["loops"][0]["trips"] < 8.5


def newest(tool):
    found = shutil.which(tool, path="/usr/lib/llvm-19/bin")
    return found or pytest.skip(f"{tool} of LLVM 19 is not installed")


def test_bolt_reads_the_export_and_the_recording():
    perf2bolt, program = newest("perf2bolt"), traced("-Wl,-q")
    sonde("export", "--format", "bolt", "-o", "branches.txt")
    run(perf2bolt, "--pa", "-p", "branches.txt", "-o", "ours.fdata", program)
    calls = samples_by("symbol_from,symbol_to")["inner", "rare"]
    assert re.search(rf"^1 inner \w+ 1 rare 0 0 {calls}$", Path("ours.fdata").read_text(), re.M)
    need("perf")
    run(perf2bolt, "-p", "perf.data", "-o", "theirs.fdata", program)
    ours, theirs = ({edge: int(count) for edge, count in
                     (line.rsplit(" ", 1) for line in Path(name).read_text().splitlines())}
                    for name in ("ours.fdata", "theirs.fdata"))
    assert ours == pytest.approx(theirs, rel=0.01)


def line_counts(profile):
    counts, function = {}, None
    for line in profile.splitlines():
        if not line.startswith(" "):
            function = line.split(":")[0]
        elif function in ("inner", "rare") and not re.match(r" 65\d\d\d", line):  # line 0
            counts[function, line.split(":")[0].strip()] = line.split(": ")[1]
    return counts


def test_llvm_sample_profile_equals_llvm_profgen():
    clang, profgen = newest("clang"), newest("llvm-profgen")
    program = traced("-fdebug-info-for-profiling", compiler=clang)
    ours = sonde("export", "--format", "llvm-sample").stdout
    script = sonde("script", "--show-mmap-events", "-F", "ip,brstack").stdout
    Path("script.txt").write_text(script)
    run(profgen, "--perfscript=script.txt", f"--binary={program}", "--format=text", "-o", "theirs")
    assert line_counts(ours) == line_counts(Path("theirs").read_text()) != {}
    totals = re.compile(r"^(?: +[\d.]+: )?(\w*[a-z]\w*:\d+)", re.M)
    assert sorted(totals.findall(ours)) == sorted(totals.findall(Path("theirs").read_text())) != []
    need("perf")
    run(profgen, "--perfdata=perf.data", f"--binary={program}", "--format=text", "-o", "direct")
    assert line_counts(ours) == line_counts(Path("direct").read_text())
    Path("ours.prof").write_text(ours)
    code = run(clang, "-O2", "-g", "-fprofile-sample-use=ours.prof", "-S", "-emit-llvm", "-o", "-",
               f"-I{PROGRAMS}", program_source("known_loops.c")).stdout
    assert "branch_weights" in code


@pytest.mark.skipif(platform.machine() != "x86_64", reason="software stacks are for x86-64")
def test_optimisers_read_a_software_recording():
    need("perf")
    program = build("known_loops.c", "-O1", "-Wl,-q", compiler=newest("clang"))
    # At this rate the first tick often finds the loader in a system call, which gives no branches.
    sonde("record", "-b", "--branch-sampler", "software", "-F", 8000, program, 2_000_000)
    calls = samples_by("symbol_from,symbol_to")["inner", "rare"]
    run(newest("llvm-profgen"), "--perfdata=perf.data", f"--binary={program}", "--format=text",
        "-o", "profile")
    assert re.search(rf"^rare:\d+:{calls}$", Path("profile").read_text(), re.M)
    run(newest("perf2bolt"), "-p", "perf.data", "-o", "fdata", program)
    seen = re.findall(r"^1 inner \w+ 1 rare 0 0 (\d+)$", Path("fdata").read_text(), re.M)
    assert sum(map(int, seen)) == calls > 0


def test_autofdo_reads_the_export():
    need("create_llvm_prof")
    if "support was not enabled" in run("create_llvm_prof", "--version", status=None).stderr:
        pytest.skip("this create_llvm_prof was built without LLVM")
    program = traced("-gdwarf-4")
    sonde("export", "--format", "autofdo", "-o", "branches.txt")
    run("create_llvm_prof", "--profiler=text", "--profile=branches.txt", f"--binary={program}",
        "--out=profile.txt", "--format=text")
    calls = samples_by("symbol_from,symbol_to")["inner", "rare"]
    assert re.search(rf"^rare:\d+:{calls}$", Path("profile.txt").read_text(), re.M)


def test_autofdo_for_gcc_reads_the_export():
    need("create_gcov", "dump_gcov")
    program = traced("-gdwarf-4")
    sonde("export", "--format", "autofdo", "-o", "branches.txt")
    run("create_gcov", "--profiler=text", "--profile=branches.txt", f"--binary={program}",
        "--gcov=profile.gcov", "--gcov_version=2")
    calls = samples_by("symbol_from,symbol_to")["inner", "rare"]
    dump = run("dump_gcov", "--gcov_version=2", "profile.gcov").stdout
    assert re.search(rf"^rare total:\d+ head:{calls}$", dump, re.M)


def test_stacks_made_from_a_trace_have_every_kind():
    recording = recording_with(0)
    recording.sample(7, APP + 0x410, branches=SOUND)
    recording.write()
    assert len(sonde_json("report", "--blocks")["blocks"]) == 3


def test_empty_stacks_are_not_blamed_on_a_missing_option():
    recording = recording_with(ANY | USER)
    recording.sample(7, APP, branches=[])
    recording.write()
    assert "no branch was recorded" in sonde("export", "--format", "bolt", status=1).stderr


def test_without_branches():
    recording = Recording()
    recording.sample(7, 1)
    recording.write()
    for command in ["report", "--sort", "symbol_from"], ["report", "--loops"], \
            ["export", "--format", "bolt"]:
        assert "record with -b" in sonde(*command, status=1).stderr


def test_symbols_only_archive_hides_where_the_kernel_was():
    moved = TEXT + 0x1b400000
    recording = Recording(pd.PLAIN & ~pd.CALLCHAIN | pd.BRANCH_STACK, branch_type=ANY | KERNEL)
    recording.mmap(-1, moved, 0x1000, "[kernel.kallsyms]_text", moved)
    recording.sample(7, moved + 0x404, in_kernel=True, branches=[
        (source - APP + moved, target - APP + moved, 0) for source, target, _ in SOUND])
    recording.write()
    sonde("archive", "--symbols-only", "-o", "public.sonde")
    assert flow_rows("blocks", "public.sonde") == flow_rows("blocks", "perf.data") != {}
    assert f"{moved >> 12:x}" not in sonde("script", "-i", "public.sonde", "-F", "brstack").stdout
