"""Event names, against the attrs that perf makes of them, on a mock PMU and a mock sysfs."""
import os
import random
from pathlib import Path

import pytest

from counting import perf_columns, sonde_columns, stat, values, with_tracefs
from support import SONDE, build, need_perf_events, perf, run, sonde, sonde_json

CORE = {"format/event": "config:0-7,32-35", "format/umask": "config:8-15",
        "format/edge": "config:18", "format/ldlat": "config1:0-15",
        "events/mem-loads": "event=0xcd,umask=0x1,ldlat=3", "events/open": "event=1,umask=?"}
POWER = {"type": "23", "cpumask": "0", "format/event": "config:0-7", "events/joules": "event=0x02",
         "events/joules.scale": "2.5e-4", "events/joules.unit": "Joules"}
PLAIN = {"cpu": {"type": "4", **CORE}, "power": POWER}
HYBRID = {"cpu_core": {"type": "4", "cpus": "0", **CORE},
          "cpu_atom": {"type": "10", "cpus": "1", **CORE}}


@pytest.fixture(scope="module", name="mock_library")
def built_mock_library(tmp_path_factory):
    return build("mock_pmu.c", "-shared", "-fPIC", output=tmp_path_factory.mktemp("pmu") / "pmu.so")


@pytest.fixture(name="machine")
def mock_machine(mock_library):
    """Gives the options for run() that put a program on a machine with these PMUs."""
    def make(pmus, **variables):
        need_perf_events(kernel=True)
        for pmu, files in pmus.items():
            for name, text in files.items():
                path = Path("sys/bus/event_source/devices", pmu, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text + "\n")
        Path("sys/devices").mkdir()
        Path("sys/devices/system").symlink_to("/sys/devices/system")
        return {"env": {**os.environ, "SYSFS_PATH": os.path.abspath("sys"), **variables,
                        "LD_PRELOAD": str(mock_library),
                        "ASAN_OPTIONS": os.environ["ASAN_OPTIONS"] + ":verify_asan_link_order=0"}}
    return make


def opened_attrs():
    """Those opened on the program, in order, without the trials that come first."""
    log = Path("attrs.log")
    attrs = [{key: int(value) for key, value in (field.split("=") for field in line.split())}
             for line in log.read_text().splitlines()]
    log.unlink()
    return [attr for attr in attrs if attr["on_task"]]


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
    for line in 1, 3, 5:
        assert float(ours[line][5]) == pytest.approx(float(theirs[line][5]), abs=0.01)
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
