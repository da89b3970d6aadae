"""The PMUv3 driver when a cycle is a nanosecond of real time, and beside perf."""
import pytest

from results import COMMANDS, counts, stacks
from support import share

PROGRAMS = ["counted_loops.c", "two_functions.c -DSCALE=4"]
BOOT = COMMANDS + f"""
keep record sonde record -F 1000 -o cycles -- two_functions
keep sampled $folded cycles
keep shared $count -e {",".join(["cycles"] * 14)},task-clock -- two_functions
keep crowded $count -e '{{{",".join(["cycles"] * 8)}}}' -- true
rm -r root
"""
ICOUNT_BOOT = COMMANDS + """
keep ours $count -e instructions:u -- counted_loops
keep perf perf stat -x, -e instructions:u -- counted_loops
rm -r root
"""


def test_cycles_are_sampled_by_default_with_whole_stacks(guest):
    assert "cycles" in guest.result("record").stderr
    found = {stack: count for stack, count in stacks(guest, "sampled").items()
             if "heavy" in stack or "light" in stack}
    assert sum(found.values()) > 20
    assert share(found, lambda stack: stack[1] == "_start" and "main" in stack) > 0.9


def test_counters_that_take_turns_are_scaled(guest):
    *cycles, clock = counts(guest, "shared")[0]["events"]
    for event in cycles:
        assert 25 < event["running_percent"] < 75
        assert event["value"] == pytest.approx(clock["value"], rel=0.25)


def test_a_group_that_is_too_large_is_told(guest):
    assert "group" in guest.result("crowded", None).stderr


def test_a_count_is_that_of_perf(guest):
    [event] = counts(guest, "ours")[0]["events"]
    theirs = int(guest.result("perf").stderr.split(",")[0])
    assert event["value"] == pytest.approx(theirs, abs=5000)  # their environments differ
