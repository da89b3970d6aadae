"""`sonde diff`: changes by function across builds, their noise, and the threshold."""
import random
import xml.etree.ElementTree as ElementTree

import pytest

from known_profile import MARKUP, MS, PID, Program
from support import build, record, sonde, sonde_json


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
