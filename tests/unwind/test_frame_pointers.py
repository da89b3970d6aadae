"""Chains of frame pointers get their leaf's caller, and say where callers are missing."""
import os
import platform
import re
from pathlib import Path

import pytest

from naming import TRUNCATED, notes
from perfdata_builder import PLAIN, REGS_USER, USER, Recording
from support import build, need, perf_record, record, run, share, stacks

ARM64_COMPILER = "aarch64-linux-gnu-gcc"
SOURCE = """
    #include <string.h>
    volatile long sink;
    char from[1 << 16], to[1 << 16];
    #define KEPT __attribute__((noipa))
    KEPT void leaf(void) { for (long i = 0; i < 40000000; i++) sink += i; }
    KEPT void copy(void) {
        for (int i = 0; i < 20000; i++) memcpy(to, from, sizeof(to) - sink % 2);
    }
    KEPT void middle(void) { leaf(); sink++; }
    KEPT void outer(void) { middle(); copy(); sink++; }
    int main(void) { outer(); sink++; }"""


def program(*flags, **options):
    Path("a.c").write_text(SOURCE)
    return build(os.path.abspath("a.c"), *flags, **options)


def is_true(stack):
    own = tuple(name for name in stack if name in ("main", "outer", "middle", "copy", "leaf"))
    return own in (("main", "outer", "middle", "leaf"), ("main", "outer", "copy"))


@pytest.mark.parametrize("sampler", ["perf", "ptrace"])
def test_a_leaf_without_a_frame_keeps_its_caller(sampler):
    if sampler == "ptrace" and platform.machine() != "x86_64":
        pytest.skip("not on x86-64")
    record("-e", "cpu-clock:u", "--sampler", sampler, "--call-graph", "fp", "--",
           program("-fno-omit-frame-pointer"))
    assert share(stacks(), lambda stack: is_true(stack) and TRUNCATED not in stack) > 0.95
    assert share(stacks(), lambda stack: stack[-2] == "copy") > 0.05


either_recorder = pytest.mark.parametrize("recorder", [record, perf_record], ids=["sonde", "perf"])


@either_recorder
@pytest.mark.parametrize("cfi", ["", "-g0 -fno-asynchronous-unwind-tables"])
@pytest.mark.parametrize("flag", ["-fno-omit-frame-pointer", "-fomit-frame-pointer"])
def test_a_chain_is_true_or_marked(recorder, flag, cfi):
    recorder("-e", "cpu-clock:u", "--call-graph", "fp", "--", program(flag, *cfi.split()))
    counts = {stack: n for stack, n in stacks().items() if "leaf" in stack or "mem" in stack[-1]}
    assert counts and all(is_true(stack) or TRUNCATED in stack for stack in counts)


@either_recorder
def test_a_fiber_does_not_get_its_creators_callers(recorder):
    recorder("-e", "cpu-clock:u", "--call-graph", "fp", "--", build("stack_ends.c", "-O0"), "fiber")
    assert {stack[1:] for stack in stacks() if stack[-1] == "burn"} == {("fiber", "burn")}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="not on x86-64")
def test_a_chain_through_jit_code_without_records_is_marked():
    record("-e", "cpu-clock:u", "--call-graph", "fp", "--", build("stack_ends.c", "-O0"), "jit")
    assert {stack[1] for stack in stacks() if stack[-1] == "burn"} == {TRUNCATED}


def test_the_note_on_perfs_chains_leads_to_whole_stacks():
    perf_record("-e", "cpu-clock:u", "-g", "--", program())
    options = re.search(r"keeps no frame pointer; record with (.*)", notes())[1].split()
    perf_record("-e", "cpu-clock:u", *options, "--", program())
    assert share(stacks(), lambda stack: is_true(stack) and TRUNCATED not in stack) > 0.95


def test_perfs_chains_through_functions_with_frames_are_whole():
    perf_record("-e", "cpu-clock:u", "-g", "--", program("-O0"))
    in_leaf = {stack: n for stack, n in stacks().items() if stack[-1] == "leaf"}
    assert share(in_leaf, lambda stack: is_true(stack) and TRUNCATED not in stack) > 0.99


def test_perfs_chains_at_the_kernels_limit_are_marked():
    if Path("/proc/sys/kernel/perf_event_max_stack").read_text() != "127\n":
        pytest.skip("this machine has changed kernel.perf_event_max_stack")
    Path("a.c").write_text("""
        void descend(int depth) { if (depth) descend(depth - 1);
                                  else for (volatile int i = 0; i < 50000000; i++); }
        int main(void) { descend(200); }""")
    perf_record("-e", "cpu-clock:u", "-g", "--", build(os.path.abspath("a.c"), "-O0"))
    assert share(stacks(), lambda stack: stack[1] == TRUNCATED) > 0.9
    assert "too many frames" in notes()


def instructions(path, function):
    text = run("aarch64-linux-gnu-objdump", "-d", f"--disassemble={function}", path).stdout
    return [(int(address, 16), rest) for address, rest in
            re.findall(r"^ +(\w+):\t\w+ \t(.*)", text, re.M)]


@pytest.mark.parametrize("flags", ["-O2", "-O0", "-O2 -mbranch-protection=pac-ret",
                                   "-O2 -fno-asynchronous-unwind-tables -fno-unwind-tables -g0"])
def test_arm64_takes_the_link_register_at_every_instruction(flags):
    """What the kernel would give: the callers in frame records, and the link register."""
    need(ARM64_COMPILER, "aarch64-linux-gnu-objdump")
    path = program("-no-pie", *flags.split(), compiler=ARM64_COMPILER)

    def after_call(caller, callee):
        return next(at + 4 for at, text in instructions(path, caller) if f"<{callee}>" in text)
    in_middle, in_outer, in_main = (after_call(*pair) for pair in (
        ("middle", "leaf"), ("outer", "middle"), ("main", "outer")))
    recording = Recording(PLAIN | REGS_USER, "aarch64", registers=1 << 30)
    recording.comm(7, "a")
    recording.map_program(7, path)
    for at, _ in instructions(path, "leaf"):
        recording.sample(7, at, [USER, at, in_outer, in_main], registers=[in_middle])
    link, has_record = in_outer, False
    for at, text in instructions(path, "middle"):
        recording.sample(7, at, [USER, at, *[in_outer] * has_record, in_main], registers=[link])
        if re.match(r"mov\tx29, sp", text):
            has_record = True
        elif text.startswith("bl"):
            link = in_middle
        elif text.startswith("ldp\tx29, x30"):
            link, has_record = in_outer, False
        elif text.startswith("paciasp"):
            link |= 0x2a << 48
    recording.write()
    assert stacks() == {
        ("a", "main", "outer", "middle", "leaf"): len(instructions(path, "leaf")),
        ("a", "main", "outer", "middle"): len(instructions(path, "middle"))}
