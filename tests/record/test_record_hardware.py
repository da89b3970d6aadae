"""record and doctor on other CPUs and kernels, whose rules are in mock_rules.h."""
import os
import re

import pytest

from mock_machine import built_mock_library, mock_machine, opened_attrs  # noqa: F401
from support import build, perf, sonde, sonde_json


@pytest.fixture(scope="module", name="program")
def built_program(tmp_path_factory):
    return build("on_two_cpus.c", output=tmp_path_factory.mktemp("program") / "on_two_cpus")


def cpus_by_event():
    return {event["name"]: {int(row["cpu"]) for row in event["rows"]}
            for event in sonde_json("report", "--sort", "cpu")["events"]}


def sampled_events():
    return [event["name"] for event in sonde_json("info")["events"] if event["samples"]]


@pytest.mark.parametrize("cpu, linux, first, second", [
    ("hybrid", None, "cpu_core", "cpu_atom"), ("biglittle", None, "little", "big"),
    ("biglittle", "6.1", "little", "big"), ("biglittle", "4.18", "little", "big"),
    ("apple", "6.1", "little", "big")])
def test_default_event_covers_both_kinds_of_core(machine, program, cpu, linux, first, second):
    sonde("record", program, **machine(cpu, linux))
    assert cpus_by_event() == {f"{first}/cycles/": {0}, f"{second}/cycles/": {1}}
    assert len(perf("script", "-G").stdout.splitlines()) == sonde_json("info")["samples"]


def test_groups_raw_and_cache_events_without_extended_types(machine, program):
    sonde("record", "-F", 1000, "-e", "{cycles,LLC-loads},r11", program,
          **machine("biglittle", "5.10"))
    assert cpus_by_event() == {f"{pmu}/{event}/": {cpu} for event in ("cycles", "LLC-loads", "r11")
                               for cpu, pmu in enumerate(["little", "big"])}


def test_an_event_that_one_kind_of_core_lacks(machine, program):
    said = sonde("record", "-e", "L1-icache-loads", program, **machine("hybrid")).stderr
    assert "cpu_core/L1-icache-loads/: this machine's PMU has no such event" in said
    assert cpus_by_event() == {"cpu_atom/L1-icache-loads/": {1}}


@pytest.mark.parametrize("model, event, cpus", [
    ("skl", "BR_MISP_RETIRED:CONDITIONAL", {"cpu_core": {0}}),
    ("ix86arch", "INSTRUCTION_RETIRED", {"cpu_core": {0}, "cpu_atom": {1}}),
    ("perf", "PERF_COUNT_HW_INSTRUCTIONS", {"cpu_core": {0}, "cpu_atom": {1}})])
def test_libpfm_events_go_to_the_cores_that_have_them(machine, program, model, event, cpus):
    if os.uname().machine != "x86_64":
        pytest.skip("this processor is not Intel's")
    sonde("record", "-e", event, program, **machine("hybrid", LIBPFM_FORCE_PMU=model))
    assert cpus_by_event() == {f"{pmu}/{event}/": own for pmu, own in cpus.items()}


@pytest.mark.parametrize("cpu, asked, granted, message", [
    ("hybrid", "up", 1, None), ("hybrid", "uppp", 1, "less precise"), ("hybrid", "uP", 1, None),
    ("amd", "pp", 2, None), ("amd", "P", 2, None), ("amd", "ppp", 2, "less precise"),
    ("amd", "upp", 0, "IBS")])
def test_precision_falls_back_last_and_aloud(machine, cpu, asked, granted, message):
    said = sonde("record", "-e", f"cycles:{asked}", "true", **machine(cpu)).stderr
    assert message in said if message else "falls back" not in said
    stored = re.findall(r"precise_ip: (\d)", perf("evlist", "-v").stdout)
    assert set(stored) == ({str(granted)} if granted else set())


@pytest.mark.parametrize("linux", ["4.18", "5.4", "5.10"])
def test_older_kernels_get_only_what_they_know(machine, program, linux):
    options = machine("intel", linux)
    sonde("record", "--off-cpu", "-e", "cycles", program, **options)
    assert "cycles" in sampled_events() and program.name in sonde("report").stdout
    sonde("record", "--call-graph", "lbr", "true", **options)
    stored = perf("evlist", "-v").stdout
    assert "CALL_STACK" in stored and ("HW_INDEX" in stored) == (linux == "5.10")


@pytest.mark.parametrize("cpu, cause", [("none", "no PMU"), ("uninterrupted", "no interrupt"),
                                        ("silent", "never interrupts")])
def test_cycles_fall_back_to_the_clock_aloud(machine, program, cpu, cause):
    options = machine(cpu)
    for arguments, names in [([], ["cpu-clock"]), (["-e", "cycles:upp"], ["cpu-clock:u"]),
                             (["-e", "{cycles,task-clock}"], ["cpu-clock", "task-clock"])]:
        said = sonde("record", *arguments, program, **options).stderr
        assert cause in said and ("falls back to cpu-clock" in said) == bool(arguments)
        assert sampled_events() == names
    check, = [check for check in sonde_json("doctor", **options)["checks"]
              if check["name"] == "PMU"]
    assert not check["works"] and "cpu-clock is sampled" in check["finding"]


def test_a_silent_pmu_gives_no_other_samples_either(machine):
    options = machine("silent")
    assert "expect no samples of instructions" in sonde("record", "-e", "instructions", "true",
                                                        **options).stderr
    assert "followed in software" in sonde("record", "-b", "true", **options).stderr


@pytest.mark.parametrize("cpu, has_branches", [("apple", False), ("arm", True), ("hybrid", True)])
def test_doctor_finds_the_pmu(machine, cpu, has_branches):
    works = {check["name"]: check["works"]
             for check in sonde_json("doctor", **machine(cpu, MOCK_USER="1"))["checks"]}
    assert works["PMU"] and works["branch records"] == has_branches


@pytest.mark.parametrize("cpu, arguments, cause", [
    ("none", "-e instructions", "no PMU"),
    ("intel", "-e stalled-cycles-backend", "PMU has no such event"),
    ("intel", "-e L1-icache-loads", "PMU has no such event"),
    ("intel", "-b -e stalled-cycles-backend", "PMU has no such event"),
    ("intel", "-e instructions -c 2", "refuses that period"),
    ("intel", "-e msr/tsc/", "use `sonde stat`"),
    ("uninterrupted", "-e instructions", "not interrupt"),
    ("arm", "-e cycles:I", "drop the modifier I"),
    ("arm", "--call-graph lbr", "try --call-graph dwarf"),
    ("apple", "-e ref-cycles", "PMU has no such event"),
    ("apple", "-e cycles:G", "drop the modifiers G and H"),
    ("hybrid", "-e cpu_atom/cycles/ -C 0", "does not serve the CPUs"),
    ("amd", "-e {cycles:pp,instructions}", "does not fit in the group"),
    ("arm", "-a -e {r1,r2,r3,r4,r5}", "does not fit in the group"),
])
def test_a_refusal_names_its_cause(machine, cpu, arguments, cause):
    options = machine(cpu)
    if ("-a" in arguments.split() or "-C" in arguments) and os.geteuid():
        pytest.skip("needs root: whole CPUs")
    result = sonde("record", *arguments.split(), "true", status=None, **options)
    assert result.returncode in (1, 2) and result.stderr.count("\n") == 1
    assert cause in result.stderr and ("no PMU" in result.stderr) == (cpu == "none")


def test_a_weak_group_is_split(machine):
    said = sonde("record", "-e", "{r1,r2,r3,r4,r5}:W", "true", **machine("intel")).stderr
    assert "sampled apart" in said and not opened_attrs()[-1]["member"]


def test_a_group_that_would_never_run_is_refused(machine):
    options = machine("intel", MOCK_WATCHDOG="1")
    sonde("record", "-e", "{r1,r2,r3}", "true", **options)
    said = sonde("record", "-e", "{r1,r2,r3,r4}", "true", status=1, **options).stderr
    assert "needs a counter that" in said
