"""`sonde diff`: changes by function across builds, their noise, and the threshold."""
import json
import random
import re
import signal
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest

from known_profile import MARKUP, MS, PID, Program
from support import (as_ordinary_user, build, need_perf_events, paranoid_level, record, run, sonde,
                     sonde_json)


def write(program, path, period=MS, **samples):
    return program.write(path, [(PID, ("main", name), count) for name, count in samples.items()],
                         period)


def rows(*arguments):
    return {row["symbol"]: row for row in sonde_json("diff", *arguments)["rows"]}


@pytest.fixture
def pair():
    """The second build has another name, other addresses and a cloned function."""
    write(Program("app-1"), "a.data", hash=200, parse=300, render=400, walk=100)
    later = Program("app-2", "-DPADDING=9", renamed=[("parse", "parse.constprop.0")])
    write(later, "b.data", hash=600, render=200, added=90, **{"parse.constprop.0": 310})
    return "a.data", "b.data"


def test_functions_match_across_builds(pair):
    result = sonde_json("diff", *pair)
    assert [(row["symbol"], row["change"] / MS, row["within_noise"]) for row in result["rows"]] == [
        ("hash", 400, False), ("render", -200, False), ("walk", -100, False),
        ("added", 90, False), ("parse", 10, True)]
    first = result["rows"][0]
    assert first["before"] == {"samples": 200, "period": 200 * MS, "share": 20}
    assert (first["change_percent"], first["share_change"]) == (200, 30)
    assert (result["unit"], result["total"]["change_percent"]) == ("ns", 20)


def test_text(pair):
    lines = [line.split() for line in sonde("diff", *pair).stdout.splitlines()]
    assert "Change: +200 ms (+20.0%)".split() in lines
    assert "+400 ms +200.0% 200 ms 600 ms 50.0% +30.0 hash".split() in lines
    assert [line[-1] for line in lines if line[:1] == ["~"]] == ["parse", "noise."]
    assert [line[2] for line in lines if line[-1:] in (["walk"], ["added"])] == ["gone", "new"]
    assert "walk" not in sonde("diff", *pair, "--percent-limit", 15).stdout


def test_threshold(pair):
    assert "grew by 20.0%" in sonde("diff", *pair, "--fail-above", "19.5%", status=3).stderr
    assert sonde_json("diff", *pair, "--fail-above", 0, status=3)["rows"]
    sonde("diff", *pair, "--fail-above", 20)
    sonde("diff", "-i", pair[0], "--input", pair[1], "--fail-above", 150)
    sonde("diff", *reversed(pair), "--fail-above", 0)
    sonde("diff", *pair, "--fail-above", 50, "--symbols", "hash", status=3)


def test_children_count_recursion_once():
    app = Program()
    app.write("perf.data.old")
    app.write("perf.data", period=2 * MS)
    found = rows("--children")
    assert {name: row["change"] / MS for name, row in found.items()} == {
        "main": 1000, "render": 500, "parse": 400, "hash": 400, "walk": 100, MARKUP: 100}
    assert found["main"]["dso"] == "app"


def test_sampling_alone_is_marked_as_noise():
    """The same work, sampled at random at two rates, against work that grew by half."""
    app, chance = Program(), random.Random(6)
    names = ["hash", "parse", "render", "walk"]

    def sampled(path, period, milliseconds):
        draws = range(milliseconds * MS // period * 20)
        return write(app, path, period,
                     **{name: sum(chance.random() < 0.05 for _ in draws) for name in names})
    same, grown = [], []
    for _ in range(3):
        before = sampled("a.data", MS, 500)
        same += rows(before, sampled("b.data", MS // 2, 500)).values()
        grown += rows(before, sampled("b.data", MS // 2, 750)).values()
    assert all(row["within_noise"] for row in same)
    assert not any(row["within_noise"] for row in grown)


def test_differential_picture(pair):
    sonde("diff", *pair, "-o", "diff.svg")
    fills = {group[0].text: bytes.fromhex(group[1].get("fill")[1:])
             for group in ElementTree.parse("diff.svg").findall("{*}g")}
    grew = fills["hash (200 ms before, 600 ms after)"]
    gone = fills["walk (100 ms before, 0 ns after)"]
    same = fills["parse (300 ms before, 310 ms after)"]
    assert grew[0] - grew[2] > 50 and gone[2] - gone[0] > 50 and max(same) - min(same) < 10


def test_real_builds():
    for name, flags in ("a", ["-O1"]), ("b", ["-DSCALE=3"]):
        record("--", build("two_functions.c", *flags, output=name), output=f"{name}.data")
    first = sonde_json("diff", "a.data", "b.data", "--fail-above", 50, status=3)["rows"][0]
    assert first["symbol"] == "heavy" and first["change"] > 0 and not first["within_noise"]


@pytest.mark.parametrize("flags", [[], ["-static"]])
def test_a_longer_wait_is_blamed_on_the_programs_function(flags):
    need_perf_events(kernel=True)
    program = build("retrying.c", *flags)
    for name, wait in ("a", 20), ("b", 520):
        record("--off-cpu", "--", program, wait, output=f"{name}.data")
    for time in "--wall", "--off-cpu":
        found = rows("a.data", "b.data", time)
        assert found["retry"]["after"]["period"] >= 520 * MS
        assert not found["retry"]["within_noise"]
        assert not any("schedule" in name and row["after"]["period"] > 100 * MS
                       for name, row in found.items())


@pytest.mark.parametrize("options", [["--wall"], ["--off-cpu"], ["--wall", "--children"]])
def test_a_wait_is_measured_and_not_sampled(options):
    app = Program()
    for name, wait in ("a", 500), ("same", 502), ("longer", 550):
        app.write_with_waits(f"{name}.data", in_kernel=True, wait=wait * MS)
    same, longer = (rows("a.data", f"{name}.data", *options)["render"]
                    for name in ("same", "longer"))
    assert (same["change"], same["within_noise"]) == (2 * MS, True)
    assert (longer["change"], longer["within_noise"]) == (50 * MS, False)


def assert_refused(path, cause):
    for pair in ("whole.data", path), (path, "whole.data"):
        refusal = sonde("diff", *pair, "--fail-above", 1000, status=1)
        assert f"{path}: " in refusal.stderr and cause in refusal.stderr and not refusal.stdout
    assert cause in sonde("diff", "whole.data", path).stderr


def test_a_run_that_failed_passes_no_threshold():
    program = build("retrying.c")
    record("--", program, 1, output="whole.data")
    record("--", program, 1, "abort", output="aborted.data", status=-signal.SIGABRT)
    record("--", "sh", "-c", f"{program} 1; exit 4", output="failed.data", status=4)
    assert "too low" not in sonde("diff", "whole.data", "whole.data", "--fail-above", 1).stderr
    assert_refused("aborted.data", "ABRT")
    assert_refused("failed.data", "status 4")


def test_runs_must_have_ended_alike():
    program = build("known_split.c")
    record("--duration", 100, "--", program, 50, output="whole.data")
    for name, duration in ("cut", "300ms"), ("same", "0.3"), ("longer", "400ms"):
        record("--duration", duration, "--", program, 100000, output=f"{name}.data")
    assert_refused("cut.data", "--duration")
    assert "differently" in sonde("diff", "longer.data", "cut.data", "--fail-above", 1e6,
                                  status=1).stderr
    sonde("diff", "cut.data", "same.data", "--fail-above", 1e6)


def test_what_a_series_or_overwriting_left_passes_no_threshold():
    program = build("known_split.c")
    record("--", program, 20, output="whole.data")
    record("--overwrite=64K", "--", program, 400, output="overwritten.data")
    record("--switch-output=100ms", "--", program, 250, output="series")
    # The program may end just after a switch, and an empty file cannot be compared at all.
    series = [path for path in sorted(map(str, Path().glob("series.2*")))
              if sonde_json("info", "-i", path)["samples"]]
    for path in "overwritten.data", series[0], series[-1]:
        assert_refused(path, "only part of a run")
    record("--overwrite", "--", program, 20, output="fits.data")
    sonde("diff", "whole.data", "fits.data", "--fail-above", 1000)


def write_with_gap(app, path, samples=100, **gaps):
    """Samples of 1 ms, half of them in `hash`, which miss so many ms for each cause."""
    made = app.recording()
    start = made.time
    for name in ["hash", "parse"] * (samples // 2):
        app.add(made, PID, ("main", name))
    made.features[21] = made.pack("QQ", start, made.time)
    time = {"used_ns": (samples + sum(gaps.values())) * MS, "sampled_ns": samples * MS,
            "gaps_ns": {cause: ms * MS for cause, ms in gaps.items()}}
    made.features[240] = json.dumps({"version": 2, "cpu_time": time}).encode()
    return made.write(path)


@pytest.mark.parametrize("before,after,options,status,words", [
    ({"hidden_kernel": 900}, {"hidden_kernel": 950}, (), 0, ""),
    ({"switches": 70}, {"switches": 75}, (), 0, ""),
    ({"samples": 10, "hidden_kernel": 400}, {"samples": 14, "hidden_kernel": 396}, (), 0,
     "grew by 40.0%.* from 410 ms to 410 ms"),
    ({"hidden_kernel": 900}, {"samples": 200, "hidden_kernel": 800}, (), 3, "grew by 100.0%"),
    ({}, {"hidden_kernel": 51}, (), 3, "grew by 51.0% .*record as root"),
    ({"hidden_kernel": 51}, {}, (), 0, ""),
    ({"setuid": 100}, {"setuid": 200}, (), 3, "grew by 50.0% .*in setuid programs"),
    ({}, {"hidden_kernel": 51}, ("--symbols", "hash"), 0, ""),
    ({"short_tasks": 200}, {"short_tasks": 220}, ("--symbols", "hash"), 0, ""),
    ({}, {"short_tasks": 40}, ("--symbols", "hash"), 1, "cannot judge .*a higher -F"),
    ({}, {"hidden_kernel": 51}, ("--time", "0%-50%"), 1, "cannot judge .*record as root")])
def test_time_that_samples_miss_counts_only_where_it_differs(before, after, options, status, words):
    app = Program()
    pair = write_with_gap(app, "a.data", **before), write_with_gap(app, "b.data", **after)
    said = sonde("diff", *pair, *options, "--fail-above", 20, status=status).stderr
    assert re.search(words, said) and "record it again" not in said


def test_growth_in_a_hidden_kernel_does_not_pass():
    if paranoid_level() != 2:
        pytest.skip("needs kernel.perf_event_paranoid=2")
    program = build("known_split.c")
    user, copy = as_ordinary_user()
    for name, megabytes in ("a", 1), ("b", 300):
        run(copy, "record", "-e", "cpu-clock", "-o", f"{name}.data", "--", "sh", "-c",
            f"{program} 50; dd if=/dev/urandom of=/dev/null bs=1M count={megabytes}", **user)
    assert "with the time that samples miss" in sonde("diff", "a.data", "b.data", "--fail-above",
                                                      100, status=3).stderr
    sonde("diff", "b.data", "b.data", "--fail-above", 0)


def test_part_of_a_run_passes_no_threshold():
    app = Program()
    whole = write(app, "whole.data", hash=1000).read_bytes()
    Path("cut.data").write_bytes(whole[:len(whole) // 2])
    lossy = app.recording()
    for _ in range(500):
        app.add(lossy, PID, ("main", "hash"))
    lossy.side_record(2, lossy.pack("QQ", 1, 500), PID)
    lossy.write("lossy.data")
    assert_refused("cut.data", "cut short")
    assert_refused("lossy.data", "50% of its samples were lost")


def test_what_cannot_be_compared():
    app = Program()
    write(app, "a.data", hash=10)
    write(app, "empty.data")
    faults = app.recording()
    app.add(faults, PID, ("main",), event=faults.add_event("page-faults", 1, 2))
    faults.write("faults.data")
    for other, words in (("faults.data", "cannot compare cpu-clock with page-faults"),
                         ("empty.data", "no samples to compare"), ("absent.data", "absent.data")):
        assert words in sonde("diff", "a.data", other, "--fail-above", 1, status=1).stderr
    for wrong in ["x", "y", "z"], ["--fail-above", "-1"], ["--fail-above", "nan"], ["-o", "-"]:
        assert sonde("diff", *wrong, status=2).stderr.count("\n") == 1
