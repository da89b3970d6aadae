"""Branch stacks without branch hardware."""
import platform
import re
import runpy
import signal
import subprocess
from pathlib import Path

import pytest

from support import ROOT, SONDE, build, need, perf, run, sonde, sonde_json

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="ptrace is for x86-64")
COUNTING = runpy.run_path(ROOT / "bench" / "branch_counts.py")
RECORD = ["record", "--branch-sampler", "software", "-F", "2000"]


@pytest.fixture(scope="module")
def branchy(tmp_path_factory):
    return build("branchy.c", "-static", output=tmp_path_factory.mktemp("branches") / "branchy")


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return build("ptrace_cases.c", output=tmp_path_factory.mktemp("branches") / "cases")


def stacks_of(*arguments, **options):
    sonde(*RECORD, *arguments, **options)
    assert not any(fault["entries"] for fault in sonde_json("info")["branch_faults"].values())
    return COUNTING["parse_stacks"](sonde("script", "-F", "brstack").stdout)


def disassembly(program):
    """By address: the type of branch or None, any direct target, and the next address."""
    need("objdump")
    lines = re.findall(r"^ +(\w+):\t(?:(?:notrack|bnd|repz|addr32) )*(\S+) *(\S*)",
                       run("objdump", "-d", "--no-show-raw-insn", program).stdout, re.M)
    code = {}
    for (address, name, operand), (following, _, _) in zip(lines, lines[1:]):
        kinds = {"jmp": ("UNCOND", "IND"), "call": ("CALL", "IND_CALL"), "ret": ("RET", "RET")}
        kind = kinds.get(name, ["COND" if name[0] == "j" else None] * 2)[operand.startswith("*")]
        target = int(operand, 16) if kind in ("COND", "UNCOND", "CALL") else None
        code[int(address, 16)] = kind, target, int(following, 16)
    return code


def assert_possible(stacks, code):
    for stack in stacks:
        returns, at = [], None
        for source, target, kind in reversed(stack):
            while at not in (None, source):
                assert code[at][0] in (None, "COND")
                at = code[at][2]
            assert code[source][:2] in [(kind, target), (kind, None)] and target in code
            if "CALL" in kind:
                returns.append(code[source][2])
            elif kind == "RET" and returns:
                assert returns.pop() == target
            at = target


def test_edges_are_possible_and_shares_agree_with_callgrind(branchy):
    need("valgrind")
    stacks = stacks_of("-b", branchy, "mix", 10_000_000)
    assert sum(len(stack) >= 16 for stack in stacks) > 0.8 * len(stacks)
    assert {kind for stack in stacks for _, _, kind in stack} == {
        "COND", "UNCOND", "IND", "CALL", "IND_CALL", "RET"}
    assert_possible(stacks, disassembly(branchy))
    assert COUNTING["parse_stacks"](perf("script", "-F", "brstack").stdout) == stacks

    run("valgrind", "--tool=callgrind", "--callgrind-out-file=exact", "--dump-instr=yes",
        "--compress-pos=no", "--collect-jumps=yes", branchy, "mix", 200_000)
    exact = COUNTING["exact_counts"](Path("exact").read_text())
    while len(stacks) < 1500:  # the tolerance is then about five standard deviations
        stacks += stacks_of("-b", branchy, "mix", 10_000_000)
    errors = COUNTING["share_errors"](exact, stacks)
    assert len(errors) >= 6 and max(map(abs, errors.values())) < 0.05, errors


def test_result_is_unchanged_and_the_branches_start_at_the_sample(branchy):
    command = branchy, "mix", 3_000_000
    assert sonde(*RECORD, "-b", *command).stdout == run(*command).stdout
    samples = re.findall(r"^ *(\w+) .* 0x(\w+)/\S+ *$",
                         sonde("script", "-G", "-F", "ip,brstack").stdout, re.M)
    assert samples and all(0 <= int(oldest, 16) - int(ip, 16) < 4096 for ip, oldest in samples)


@pytest.mark.parametrize("names, kinds", [
    ("any_call,u", {"CALL", "IND_CALL"}), ("cond", {"COND"}), ("any_ret,ind_jmp", {"RET", "IND"})])
def test_filters(branchy, names, kinds):
    stacks = stacks_of("-F", 500, "-j", names, branchy, "mix", 3_000_000)
    assert {kind for stack in stacks for _, _, kind in stack} == kinds


@pytest.mark.parametrize("options, message, status", [
    ("-j any,k", "-j k needs LBR", 1), ("-j stack", "-j stack needs LBR", 1),
    ("-b --region-function main", "excludes", 2)])
def test_refusals(options, message, status):
    assert message in sonde(*RECORD, *options.split(), "true", status=status).stderr


def test_sigtrap_stays_blocked_handled_or_ignored(branchy):
    assert any(stacks_of("-b", branchy, "traps", 200))


def test_restartable_sequences_end_a_trace(branchy):
    symbols = run("nm", branchy).stdout
    loop = int(re.search(r"(\w+) t in_sequence", symbols)[1], 16)
    stacks = stacks_of("-b", branchy, "sequences", 1_500_000)
    if not any(source >> 12 == loop >> 12 for stack in stacks for source, _, _ in stack):
        pytest.skip("this kernel or C library has no restartable sequences")
    assert not any(target == loop for stack in stacks for _, target, _ in stack)


def test_code_that_is_rewritten(branchy):
    stacks = stacks_of("-b", branchy, "rewritten", 30_000_000)
    loops = {(source % 4096, target % 4096) for stack in stacks for source, target, kind in stack
             if kind == "COND" and source >> 32 and source % 4096 < 64}
    assert len(loops) > 4 and loops <= {(offset + 2, offset) for offset in range(8)}


@pytest.mark.parametrize("case", ["thread_exec", "racing", "jobs", "transfers"])
def test_program_notices_nothing(cases, case):
    assert any(stacks_of("-F", 500, "-b", cases, case))


def test_signals(cases):
    sonde(*RECORD, "-b", cases, "signals", status=128 + signal.SIGUSR1)


def test_program_that_is_let_go_in_mid_trace(branchy):
    for _ in range(3):
        recorder = subprocess.Popen(
            [SONDE, *RECORD, "-q", "-b", "sh", "-c",
             f"({branchy} traps 100; echo $?) & {branchy} mix 500000 >/dev/null"],
            stdout=subprocess.PIPE)
        assert recorder.communicate(timeout=60)[0] == b"0\n"
