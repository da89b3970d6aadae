"""More of the emulator against the processor, and programs that could mislead a trace."""
import pytest

from software_branches import FEATURES, RECORD, add_checker, address_of, checked, stacks_in
from support import samples_by

PROGRAMS = [FEATURES, "branchy.c -static", "everyday.c -O0 -lm",
            "everyday.c -O3 -march=armv8.3-a+sve -mbranch-protection=standard -lm -oeveryday_sve"]
STRETCHES = 20
REAL = {"features": "arm64_features 1000000000", "plain": "everyday all 1000000",
        "sve": "everyday_sve all 1000000", "awk": "/run/busybox awk 'BEGIN { for (;;) n[i++ % 999]"
                                                  " = sprintf(\"%.3f %s\", i / 7, i) }'"}
CASES = {"locked": 100_000, "patched": 50_000, "mapped_twice": 50_000, "sequences": 500_000,
         "rewritten": 10_000_000, "traps": 100}
ICOUNT_BOOT = "\n".join([
    "cp /run/bin/branchy .",
    "keep random ./check random 3000 2",
    "keep pairs ./check sequences 300 2",
    *(f"keep {name} ./check program {STRETCHES} {command}" for name, command in REAL.items()),
    *(f"keep {case} {RECORD} -o {case}.data -- ./branchy {case} {turns}"
      for case, turns in CASES.items()),
    "keep calls sonde record -F 1000 -j any_call -o calls.data -- ./branchy mix 3000000"])
prepare = add_checker


def stacks_of(guest, case):
    guest.result(case)
    return stacks_in(guest / f"{case}.data")


def test_random_instructions_give_the_same_registers_and_memory(guest):
    assert checked(guest, "random")[0] == 3000 and checked(guest, "pairs")[0] == 300


@pytest.mark.parametrize("name", REAL)
def test_programs_go_where_single_steps_go(guest, name):
    compared, given_up = checked(guest, name)
    assert compared > 100 * STRETCHES and given_up < STRETCHES / 2


def test_a_filter(guest):
    assert {kind for stack in stacks_of(guest, "calls") for _, _, kind in stack} == {"CALL",
                                                                                     "IND_CALL"}


def test_neither_timer_signals_nor_the_handling_of_sigtrap_matter(guest):
    assert {kind for stack in stacks_of(guest, "traps") for _, _, kind in stack} == {
        "COND", "UNCOND", "CALL", "IND_CALL", "RET"}


def test_a_lock_keeps_its_promise(guest):
    guest.result("locked")
    seen = samples_by("symbol_to", guest / "locked.data", "--symfs", guest.folder)
    assert seen["count_in_pairs"] > 20 and "impossible" not in seen


@pytest.mark.parametrize("case", ["patched", "mapped_twice"])
def test_code_that_is_patched_within_a_trace(guest, case):
    stacks = stacks_of(guest, case)
    targets = {target % 4096 for stack in stacks for source, target, _ in stack
               if source >> 32 and source % 4096 == 0}
    assert any(stacks) and targets <= {16, 32} and (targets or case == "mapped_twice")


def test_restartable_sequences_end_a_trace(guest):
    loop = address_of(guest / "branchy", "in_sequence")
    stacks = stacks_of(guest, "sequences")
    assert any(stacks) and not any(target == loop for stack in stacks for _, target, _ in stack)


def test_code_that_is_rewritten(guest):
    loops = {(source % 4096, target % 4096) for stack in stacks_of(guest, "rewritten")
             for source, target, kind in stack if kind == "COND" and source >> 32
             and source % 4096 < 64}
    assert len(loops) > 4 and loops <= {(offset + 4, offset) for offset in range(0, 32, 4)}
