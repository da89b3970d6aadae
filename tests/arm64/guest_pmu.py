"""The kernel's PMUv3 driver. Under -icount a cycle is an instruction."""
import json

import pytest

from support import samples_by, share

PROGRAMS = ["counted_loops.c", "two_functions.c"]
BOOT = f"""
keep sampled sonde record -F 1000 -o cycles.data -- two_functions
keep sampled_stacks sonde export --format folded -o - -i cycles.data
keep shared sonde stat --json -o - -e {",".join(["cycles"] * 14)},task-clock -- two_functions
rm -r root
"""
ICOUNT_BOOT = """
count="sonde stat --json -o -"
keep group $count -e '{cycles:u,instructions:u,armv8_pmuv3/inst_retired/u}' -- counted_loops
keep perf perf stat -x, -o /dev/stdout -e instructions:u -- counted_loops
keep regions $count -e instructions:u -- counted_loops named
keep period sonde record -e cycles:u -c 100000 --call-graph none -o period.data -- counted_loops
cp /run/bin/counted_loops .
rm -r root
"""


def events(guest, name):
    return json.loads(guest.result(name).stdout)["events"]


def test_overflow_interrupts_give_samples_with_whole_stacks(guest):
    assert "cycles" in guest.result("sampled").stderr
    counts = {}
    for line in guest.result("sampled_stacks").stdout.splitlines():
        frames, count = line.rsplit(" ", 1)
        if ";heavy" in frames or ";light" in frames:
            counts[frames] = int(count)
    assert sum(counts.values()) > 20
    assert share(counts, lambda frames: ";_start;" in frames and ";main;" in frames) > 0.9


def test_counters_that_take_turns_are_scaled(guest):
    *cycles, clock = events(guest, "shared")
    for event in cycles:
        assert 25 < event["running_percent"] < 75
        assert event["value"] == pytest.approx(clock["value"], rel=0.25)


def test_a_group_counts_what_perf_does(guest):
    [line] = [line for line in guest.result("perf").stdout.splitlines() if "instructions" in line]
    counts = {event["value"] for event in events(guest, "group")}
    assert len(counts) == 1
    assert counts.pop() == pytest.approx(int(line.split(",")[0]), abs=2000)


def test_every_call_of_a_region_counts_the_same(guest):
    [region] = json.loads(guest.result("regions").stdout)["regions"]
    [event] = region["events"]
    assert region["calls"] == 5
    assert 4_000_000 < event["min"] <= event["max"] < 4_000_200


def test_a_fixed_period_gives_the_exact_split(guest):
    guest.result("period")
    counts = samples_by("symbol", guest / "period.data", "--symfs", guest.folder)
    assert (counts["large"], counts["small"]) == pytest.approx((150, 50), abs=5)
