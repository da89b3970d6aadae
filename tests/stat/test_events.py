"""Event names, against the attrs that perf makes of them, on a mock PMU and a mock sysfs."""
import os
import random
import re
import time
from pathlib import Path

import pytest

from counting import perf_columns, sonde_columns, stat, values, with_tracefs
from mock_machine import (CORE, HYBRID, PLAIN, POWER, built_mock_library,  # noqa: F401
                          mock_machine, opened_attrs)
from support import (SONDE, build, need, need_perf_events, need_tracepoint, perf, run, sonde,
                     sonde_json)


@pytest.mark.parametrize("events", [
    "cycles,instructions:u,branches:k,branch-misses:uk,ref-cycles:h,cache-misses:I,bus-cycles:D",
    "L1-dcache-load-misses,LLC-stores,dTLB-prefetch-misses:u,iTLB-loads,node-loads,l1d-read-miss",
    "r1a8,rc0:u,cycles:G,cycles:e",
    "cpu/event=0x3c,umask=1,edge/,cpu/event=0x1c2/u,cpu/config=5,config1=6,config2=7/,cpu/r12/",
    "cpu/mem-loads/,cpu/mem-loads,ldlat=31/k,mem-loads,cycles/period=1000/u",
    "{cycles,instructions}:u,branches,{r1:k,r2}:u",
    "mem:0x1000,mem:0x2000/8:w,mem:0x3000:x",
])
def test_attrs_are_those_of_perf(machine, events):
    options = machine(PLAIN)
    stat("-e", events, "true", **options)
    ours = opened_attrs()
    perf("stat", "-e", events, "true", status=None, **options)
    assert ours and ours == opened_attrs()


def test_a_term_replaces_that_of_a_named_event(machine):
    """perf 6.1 mixes the bits of the two."""
    stat("-e", "cpu/ldlat=4,mem-loads/,cpu/open,umask=2/", "true", **machine(PLAIN))
    assert [(attr["config"], attr["config1"]) for attr in opened_attrs()] == \
           [(0x1cd, 4), (0x201, 0)]


def test_scaling_and_rates_are_those_of_perf(machine):
    arguments = ("-e", "cycles,instructions,branches,branch-misses,cache-references,cache-misses,"
                 "rdead", "true")
    options = machine(PLAIN)
    ours, theirs = sonde_columns(*arguments, **options), perf_columns(*arguments, **options)
    assert [row[:5] for row in ours] == [row[:5] for row in theirs]
    assert ours[0][0] == "2000" and ours[-1][0] == "<not counted>"
    for line, factor in (1, 1), (3, 100), (5, 100):
        # Current perf has rates only for the processors that it knows.
        rate = theirs[line][5] or factor * int(theirs[line][0]) / int(theirs[line - 1][0])
        assert float(ours[line][5]) == pytest.approx(float(rate), abs=0.01)
    text = sonde("stat", *arguments, **options).stderr
    assert "(scaled from 50.00%)" in text and "rdead: it never got a hardware counter" in text


def test_a_group_that_does_not_fit(machine):
    options = machine(PLAIN)
    leader, extra = stat("-e", "{cycles,rb16}", "true", **options)["events"]
    assert leader["value"] and extra["value"] is None and "group" in extra["reason"]
    assert all(values(stat("-e", "{cycles,rb16}:W", "true", **options)).values())


def test_a_socket_is_counted_once_in_its_unit(machine):
    options = machine(PLAIN)
    energy, = stat("-a", "-e", "power/joules/", "true", **options)["events"]
    assert (energy["value"], energy["unit"]) == (1.5, "Joules")
    assert "use -a" in stat("-e", "joules", "true", **options)["events"][0]["reason"]


def test_a_hybrid_cpu_counts_on_both_kinds_of_core(machine):
    options = machine(HYBRID)
    counts = values(stat("-e", "{cycles,instructions},LLC-loads,r3c,cpu_atom/cycles/u", "true",
                         **options))
    assert [(attr["type"], attr["config"] >> 32, attr["config"] & 0xff, attr["member"])
            for attr in opened_attrs()] == [
        (0, 10, 0, 0), (0, 10, 1, 1), (0, 4, 0, 0), (0, 4, 1, 1), (3, 10, 2, 0), (3, 4, 2, 0),
        (10, 0, 0x3c, 0), (4, 0, 0x3c, 0), (0, 10, 0, 0)]
    # Half of the time on each kind is no multiplexing.
    assert counts["cpu_atom/cycles/"] == counts["cpu_core/cycles/"] == 1000


@pytest.mark.parametrize("cpu, linux, events, shares", [
    ("hybrid", None, "cpu_core/cycles/", (50, 100)), ("hybrid", None, "cpu_atom/r3c/", (50, 100)),
    ("hybrid", None, "cycles", (25, 75)), ("biglittle", "6.1", "{cycles,LLC-loads}", (50, 100)),
    ("biglittle", "5.4", "cycles", (100, 50))])
def test_multiplexing_is_told_from_time_on_other_cores(machine, cpu, linux, events, shares):
    """The mock's events count the nanoseconds on their CPU, as a clock on that CPU does."""
    options = machine(cpu, linux, MOCK_SHARES=",".join(map(str, shares)))
    clock, *counts = stat("-e", f"task-clock,{events}", build("on_two_cpus.c"), **options)["events"]
    for count in counts:
        share = shares[count["name"].startswith(("cpu_atom", "big"))]
        on_cores = count["on_cores_percent"]
        assert 1 < on_cores < 99
        assert count["running_percent"] == pytest.approx(on_cores * share / 100, rel=0.02)
        assert count["value"] == pytest.approx(clock["value"] * on_cores / 100, rel=0.02)
    if "/" not in events:
        assert sum(count["value"] for count in counts) == \
               pytest.approx(clock["value"] * len(counts) / 2, rel=0.02)


def test_a_kind_of_core_that_was_not_used_counts_zero(machine):
    options = machine("hybrid", MOCK_SHARES="50,50")
    text = run("taskset", "-c", 0, SONDE, "stat", "-e", "cycles", "true", **options).stderr
    assert re.search(r" 0 +cpu_atom/cycles/ +\(0.00% of the time on these cores\)\n", text)
    assert re.search(r"cpu_core/cycles/ +\(scaled from (49\.9|50\.0)\d%\)\n", text)


@pytest.mark.parametrize("cpu, event, reason", [
    ("none", "cycles", "has no PMU"), ("apple", "ref-cycles", "PMU has no such event"),
    ("intel", "L1-icache-loads", "PMU has no such event"), ("intel", "msr/tsc/u", "modifiers u"),
    ("intel", "topdown-retiring", "`slots` leads"), ("still", "cycles", "counts nothing")])
def test_a_missing_count_has_its_true_reason(machine, cpu, event, reason):
    for count in stat("-e", event, "true", **machine(cpu))["events"]:
        assert count["value"] is None and reason in count["reason"]


def test_an_unsupported_event_is_not_blamed_on_permission(machine):
    counts = stat("-e", "L1-icache-loads,cycles", "true", **machine("intel", MOCK_USER="1"))
    missing, cycles = counts["events"]
    assert "no such event" in missing["reason"] and cycles["name"] == "cycles:u"


def test_events_that_the_kernel_takes_in_one_form_only(machine):
    counts = stat("-e", "{slots,topdown-retiring},msr/tsc/", "true", **machine("intel"))
    assert None not in values(counts).values()


def test_names_of_events_ignore_case_and_terms_do_not(machine):
    options = machine({**PLAIN, "upper": {"type": "30", "events/LOUD": "config=7"}})
    stat("-e", "MEM-LOADS,cpu/Mem-Loads,ldlat=5/,cpu/event=MEM-loads/,loud,BRANCH-MISSES,"
         "cpu/Cycles/,cpu/LLC-loads/", "true", **options)
    assert [(attr["type"], attr["config"], attr["config1"]) for attr in opened_attrs()] == [
        (4, 0x1cd, 3), (4, 0x1cd, 5), (4, 0x1cd, 3), (30, 7, 0), (0, 5, 0), (0, 0, 0), (3, 2, 0)]
    assert "unknown term" in sonde("stat", "-e", "cpu/UMASK=1/", "true", status=2, **options).stderr


def test_an_event_in_another_case_keeps_its_unit(machine):
    energy, = stat("-a", "-e", "power/JOULES/", "true", **machine(PLAIN))["events"]
    assert (energy["value"], energy["unit"]) == (1.5, "Joules")


@pytest.mark.parametrize("command", ["stat", "record"])
def test_a_tracepoint_loses_its_last_event_only_once(command):
    """Each time that it does, the kernel waits for tens of milliseconds."""
    need("strace")
    need_tracepoint("syscalls:sys_enter_mkdirat")
    run("strace", "-o", "calls", "-e", "trace=perf_event_open,close", SONDE, command, "-e",
        "syscalls:sys_enter_m[ku]*at", "true", status=None)
    tracepoints, released = {}, []
    for line in Path("calls").read_text().splitlines():
        if opened := re.search(r"TRACEPOINT.* config=(\d+).* = (\d+)$", line):
            tracepoints[opened[2]] = opened[1]
        elif (closed := re.match(r"close\((\d+)", line)) and closed[1] in tracepoints:
            config = tracepoints.pop(closed[1])
            released += [config] * (config not in tracepoints.values())
    assert len(released) == len(set(released)) >= 2


@pytest.mark.parametrize("command", ["stat", "record"])
def test_another_process_releases_many_tracepoints(command):
    need_tracepoint("syscalls:sys_enter_setuid")
    show = ('for p in /proc/[0-9]*; do read _ name _ parent _ <$p/stat; '
            '[ "$name $parent" = "(event-closer) $PPID" ] && echo $p && ls -l $p/fd; done; true')
    folder, *files = sonde(command, "-e", "syscalls:sys_enter_set*", "sh", "-c",
                           show).stdout.splitlines()
    assert sum("perf_event" in file for file in files) == \
           len(sonde_json("list", "syscalls:sys_enter_set*")["events"])
    deadline = time.monotonic() + 60
    while run("ls", f"{folder}/fd", status=None).stdout:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_libpfm_names(machine):
    if os.uname().machine != "x86_64":
        pytest.skip("this processor is not Intel's")
    options = machine(PLAIN, LIBPFM_FORCE_PMU="skl")
    stat("-e", "BR_MISP_RETIRED:CONDITIONAL,skl::br_misp_retired.conditional:u", "true", **options)
    # Intel's manual: event C5, unit mask 01.
    assert [(attr["type"], attr["config"] & 0xffff, attr["exclude_kernel"])
            for attr in opened_attrs()] == [(4, 0x1c5, 0), (4, 0x1c5, 1)]
    listed = sonde_json("list", "model", "br_misp", **options)["events"]
    assert "skl::BR_MISP_RETIRED:CONDITIONAL" in [event["name"] for event in listed]


def test_libpfm_is_not_loaded_for_other_names():
    need_perf_events()
    assert "libpfm" not in sonde("stat", "--", "sh", "-c", "cat /proc/$PPID/maps").stdout


@pytest.mark.parametrize("event, message", [
    ("nothing", "unknown event"), ("cycles:x", "unknown modifier"), ("cycles:pppp", "ppp"),
    ("{cycles", "closing }"), ("cycles}", "unexpected"), ("cycles,", "missing"),
    ("cpu/event=1", "closing /"), ("cpu/umask=256/", "only 8 bits"), ("cpu/foo/", "ldlat, umask"),
    ("cpu/event=x/", "takes a number"), ("cpu/open/", "needs a value"), ("gpu/x/", "no PMU"),
    ("iTLB-stores", "unknown event"), ("mem:x", "mem:ADDRESS"), ("uprobe:x", "FILE:FUNCTION"),
])
def test_a_bad_name_gets_one_line(machine, event, message):
    text = sonde("stat", "-e", event, "true", status=2, **machine(PLAIN)).stderr
    assert message in text and text.count("\n") == 1


def test_random_names_end_in_one_line(machine):
    options = machine({**HYBRID, "power": POWER})
    pieces = ["cycles", "cpu", "cpu_core", "/", "/", ",", "{", "}", ":", "u", "p", "event", "=",
              "0x1", "name", "'", "mem-loads", "LLC", "-", "r1", "mem:", " ", "kprobe:", "\xe9"]
    chance = random.Random(5)
    for _ in range(100):
        name = "".join(chance.choices(pieces, k=chance.randint(1, 7)))
        assert sonde("stat", "-e", name, status=2, **options).stderr.count("\n") == 1, name


def test_all_that_is_listed_can_be_counted(machine):
    options = machine({"cpu": {"type": "4", **CORE, "events/open": "event=1"}})
    listed = sonde_json("list", "hw", "sw", "cache", "pmu", **options)["events"]
    names = [event["name"] for event in listed]
    assert {"cycles", "task-clock", "LLC-load-misses", "cpu/mem-loads/"} <= set(names)
    assert None not in values(stat("-e", ",".join(names), "true", **options)).values()


def test_tracepoints_are_listed_as_by_perf():
    ours = run(*with_tracefs(), SONDE, "list", "tracepoint", "sched:*").stdout
    theirs = run(*with_tracefs(), "perf", "list", "--raw-dump", "tracepoint").stdout
    assert {line.split()[0] for line in ours.splitlines()} == \
           {name for name in theirs.split() if name.startswith("sched:")} != set()
