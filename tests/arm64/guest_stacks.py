"""Stacks that need more than arm64's usual registers, and samples inside execve."""
import pytest

from results import COMMANDS, stacks

PROGRAMS = ["sve_frame.c -march=armv8.2-a+sve -fomit-frame-pointer",
            "leaf_waits.c -mbranch-protection=standard"]
ICOUNT_BOOT = COMMANDS + """
as_user sonde record -F 2000 -o user/ptrace -- sve_frame
keep ptrace as_user $folded user/ptrace
sonde record -e cycles:u -c 500000 -o pmu -- sve_frame
keep pmu $folded pmu
sonde record --call-graph none -o exec -- true
keep exec sonde script -F comm -i exec
restrict 0 2
as_user sonde record --off-cpu -e cpu-clock -o user/waits -- leaf_waits
keep waits as_user $folded user/waits --off-cpu
rm -r user root
"""


@pytest.mark.parametrize("sampler", ["ptrace", "pmu"])
def test_a_frame_with_sve_vectors_is_unwound(guest, sampler):
    found = {stack for stack in stacks(guest, sampler) if stack[-1] == "spin"}
    assert {(stack[1], *stack[-4:]) for stack in found} == {
        ("_start", "main", "with_length", "with_vectors", "spin")}


def test_a_wait_that_is_read_through_proc_has_the_leafs_caller(guest):
    ends = {stack[stack.index("main"):][:3] for stack in stacks(guest, "waits") if "main" in stack}
    assert {("main", "by_own_leaf", "own_leaf"), ("main", "by_library", "syscall")} <= ends


def test_samples_inside_execve_have_the_programs_name(guest):
    assert {line.split()[0] for line in guest.result("exec").stdout.splitlines()} == {"true"}
