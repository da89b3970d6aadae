"""--region-function, against exact counts."""
import pytest

from results import COMMANDS, check_ways_out, counts

WAYS = "throw", "recursion", "longjmp", "signal"
PROGRAMS = ["protected_calls.c -mbranch-protection=standard -nostdlib -static", "unseen_jumps.c",
            "ways_out.cpp -mbranch-protection=standard -Wl,-z,now -DJUMPS -ojumps",
            "exclusive_loop.c"]
ICOUNT_BOOT = COMMANDS + f"""
watch="$count --region-function step"
keep protected $watch -e instructions:u -- protected_calls
for way in {" ".join(WAYS)}; do
    keep $way $watch -e faults -- jumps $way
done
keep unseen $watch -e faults -- unseen_jumps "same depth"
keep exclusive $watch -e faults -- exclusive_loop
"""


def test_every_way_in_counts_the_same(guest):
    document, said = counts(guest, "protected")
    [region] = document["regions"]
    [event] = region["events"]
    assert (region["calls"], region["unfinished_calls"]) == (12, 0) and "outside" not in said
    assert 6000 < event["min"] == event["max"] < 6100


@pytest.mark.parametrize("way", WAYS)
def test_counts_end_with_the_call(guest, way):
    check_ways_out(guest, way)


def test_a_jump_that_was_not_seen_is_counted_and_told(guest):
    document, said = counts(guest, "unseen")
    assert document["regions"][0]["calls"] == 20 and "outside it: 10 of its calls" in said


def test_a_breakpoint_lets_an_atomic_loop_finish(guest):
    [region] = counts(guest, "exclusive")[0]["regions"]
    assert (region["calls"], region["unfinished_calls"]) == (5, 0)
