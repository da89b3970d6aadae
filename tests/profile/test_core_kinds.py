"""Views add up what a hybrid CPU sampled on each kind of core."""
import pytest

from known_profile import PID, Program
from support import need_shared, sonde, sonde_json, stacks

HARDWARE, INSTRUCTIONS = 0, 1


def write(app, names, path="perf.data"):
    """Cycles: 5 samples in hash on the first kind, and 95 in parse on any second."""
    recording = app.recording()
    for number, name in enumerate(names):
        pmu = (number + 8) << 32 if len(names) > 1 else 0
        cycles = recording.add_event(name, HARDWARE, pmu)
        other = recording.add_event(name.replace("cpu_cycles", "cycles").replace(
            "cycles", "instructions"), HARDWARE, pmu | INSTRUCTIONS)
        for _ in range(95 if number else 5):
            app.add(recording, PID, ("main", "parse" if number else "hash"), event=cycles)
        app.add(recording, PID, ("main", "walk"), event=other)
    recording.write(path)


INTEL = "cpu_atom/cycles/", "cpu_core/cycles/"


@pytest.mark.parametrize("names", [
    INTEL, ("cpu_atom/cycles:pp/", "cpu_core/cycles:ppp/"), ("cycles", "cycles"),
    ("cpu_atom/cycles/Pu", "cpu_core/cycles/Pu"),
    ("armv8_cortex_a55/cpu_cycles/", "armv8_cortex_a76/cpu_cycles/")], ids=lambda names: names[0])
@pytest.mark.parametrize("choice", [[], ["-e", "cycles"]], ids=["default", "chosen"])
def test_views_add_up_the_kinds(names, choice):
    write(Program(), names)
    assert stacks("perf.data", *choice) == {
        ("app", "main", "hash"): 5, ("app", "main", "parse"): 95}
    assert "(100 samples)" in sonde("flame", *choice).stderr
    assert "(95.00% of all)" in sonde("annotate", *choice).stdout.splitlines()[0]
    assert sonde_json("diff", "perf.data", "perf.data", *choice)["total"]["after"]["samples"] == 100
    heading = sonde("report", *choice).stdout.splitlines()[0]
    assert heading.startswith("100 samples of ") and "on 2 kinds of core" in heading


def test_one_kind_or_another_event_can_be_chosen():
    write(Program(), INTEL)
    for name, expected in [("cpu_atom/cycles/", {"hash": 5}), ("cpu_core", {"parse": 95}),
                           ("instructions", {"walk": 2})]:
        assert {stack[-1]: n for stack, n in stacks("perf.data", "-e", name).items()} == expected
    for choice, samples in ([], [0, 5, 1, 95, 1]), (["-e", "cycles"], [100]):
        assert [event["samples"] for event in sonde_json("report", *choice)["events"]] == samples
    assert "no event 'cycles:k'" in sonde("export", "-e", "cycles:k", status=2).stderr


def test_a_hybrid_cpu_is_compared_and_merged_with_a_plain_one():
    app = Program()
    write(app, INTEL, "hybrid.data")
    write(app, ["cycles:u"], "plain.data")
    total = sonde_json("diff", "plain.data", "hybrid.data")["total"]
    assert (total["before"]["samples"], total["after"]["samples"]) == (5, 100)
    assert sum(stacks("plain.data", "-i", "hybrid.data").values()) == 105


def test_perfs_recording_of_an_alder_lake():
    path = need_shared("recordings/hybrid-alderlake.data")
    assert sum(stacks(path, "-e", "cycles").values()) == 7
