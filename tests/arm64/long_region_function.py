"""--region-function with more ways out of a call, and more ways to build."""
import pytest

from results import COMMANDS, check_ways_out, counts

BUILDS = {
    "contexts": ("-DCONTEXTS", ["swapcontext", "setcontext"]),
    "threads": ("-DTHREADS", ["pthread_exit", "cancel"]),
    "fortified": ("-DJUMPS -D_FORTIFY_SOURCE=2", ["longjmp", "longjmp inside", "caught inside"]),
    "static": ("-DJUMPS -static", ["throw", "longjmp"]),
    "stripped": ("-DJUMPS -static-libstdc++ -static-libgcc -rdynamic -s", ["throw", "recursion"]),
}
RUNS = [(name, way) for name, (_, ways) in BUILDS.items() for way in ways]
PROGRAMS = ["unseen_jumps.c", "own_fibers.c",
            *(f"ways_out.cpp -mbranch-protection=standard -Wl,-z,now {flags} -o{name}"
              for name, (flags, _) in BUILDS.items())]
ICOUNT_BOOT = COMMANDS + """
watch="$count --region-function step -e faults --"
for way in deeper last loop; do
    keep $way $watch unseen_jumps $way
done
for stack in main thread fiber; do
    keep $stack $watch own_fibers $stack
done
""" + "".join(f"keep '{name} {way}' $watch {name} '{way}'\n" for name, way in RUNS)


@pytest.mark.parametrize("name, way", RUNS)
def test_counts_end_with_the_call(guest, name, way):
    check_ways_out(guest, f"{name} {way}")


# The first jump from deeper is noticed at the next call from there, so one in between is missed.
@pytest.mark.parametrize("way, calls, notice", [
    ("deeper", 19, "10 of its calls ended in a jump"),
    ("last", 20, "had not returned when 1 of its threads ended"),
    ("loop", 20, None)])
def test_a_jump_that_was_not_seen_is_told(guest, way, calls, notice):
    document, said = counts(guest, way)
    assert document["regions"][0]["calls"] == calls
    assert notice in said if notice else "outside" not in said


@pytest.mark.parametrize("stack", ["main", "thread", "fiber"])
def test_a_call_on_a_fiber_of_the_programs_own_making_is_told(guest, stack):
    document, said = counts(guest, stack)
    assert document["regions"][0]["calls"] == 20
    assert ("another stack than its thread's" in said) == (stack == "fiber")
