"""`sonde export`, read back by each format's own tools."""
import base64
import collections
import json
import re
from pathlib import Path

import pytest

from browser import Browser
from known_profile import MARKUP, MS, PID, WORKER, Program, milliseconds_by_stack
from perfdata_builder import Recording, build_id_of
from support import ROOT, build, need, need_plain_build, program_source, record, run, sonde, stacks

SPEEDSCOPE = ROOT / "build/readers/node_modules/speedscope/dist/release/index.html"
FORMATS = ["folded", "pprof", "firefox", "speedscope", "callgrind"]


def export(name, *arguments):
    sonde("export", "--format", name, "-o", name, *arguments)
    return Path(name).resolve()


def pprof(*arguments):
    need("go")
    # Since version 1.25, Go builds it on first use.
    if run("go", "tool", "-n", "pprof", status=None, timeout=900).returncode:
        pytest.skip("this Go has no pprof")
    result = run("go", "tool", "pprof", "-symbolize=none", *arguments, "pprof")
    return result.stdout


def pprof_traces(*arguments):
    """Milliseconds by stack."""
    found = collections.Counter()
    for block in re.split(r"-+\+-+\n", pprof("-traces", "-unit=ms", *arguments))[1:-1]:
        lines = [line.strip() for line in block.splitlines() if not re.match(r" *\w+:  ", line)]
        amount, leaf = lines[0].split("ms", 1)
        found[(*lines[:0:-1], leaf.strip())] += float(amount)
    return found


def line_of(text, source="two_functions.c"):
    return program_source(source).read_text().splitlines().index(text) + 1


def test_pprof_has_stacks_labels_and_mappings():
    app = Program()
    app.write(comms=("app", "worker"))
    export("pprof")
    assert pprof_traces() == milliseconds_by_stack()
    assert sum(pprof_traces("-tagfocus=thread=worker").values()) == 500
    raw = pprof("-raw")
    assert "samples/count cpu/nanoseconds" in raw and f"Period: {MS}" in raw
    assert f"pid:[{PID}] tid:[{WORKER}]" in raw
    assert re.search(rf"\n1: \S+ {app.path} {build_id_of(app.path)} \[FN\]\[FL\]\[LN\]", raw)
    assert f"{app.addresses['hash']:#x} M=1 hash {program_source('call_shapes.c')}:" in raw


def test_inlined_calls_and_lines_of_a_real_program():
    record("-g", "--", build("two_functions.c"))
    export("pprof")
    assert pprof_traces().most_common(1)[0][0][-3:] == ("main", "heavy", "inlined_part (inline)")
    top = pprof("-top", "-lines", "-cum")
    for function, text in ("main", "    heavy();"), ("heavy", "    inlined_part();"):
        assert f"{function} {program_source('two_functions.c')}:{line_of(text)}\n" in top
    export("pprof", "--no-inline")
    assert pprof_traces().most_common(1)[0][0][-2:] == ("main", "heavy")
    need("callgrind_annotate")
    listing = run("callgrind_annotate", "--auto=yes", export("callgrind")).stdout
    assert float(re.search(r"\(([\d.]+)%\) +SPIN_MS\(90", listing)[1]) > 50


def test_callgrind_annotate_agrees():
    need("callgrind_annotate")
    Program().write()

    def samples(*options):
        result = run("callgrind_annotate", "--auto=no", "--threshold=100", "--show=Samples",
                     *options, export("callgrind"))
        assert result.stderr == ""
        found = re.findall(r"^ *([\d,]+) \(.*call_shapes.c:(.*) \[app\]", result.stdout, re.M)
        return {name: int(count.replace(",", "")) for count, name in found}
    assert samples() == {"hash": 400, "render": 400, "parse": 100, MARKUP: 100}
    assert samples("--inclusive=yes") == {
        "main": 1000, "render": 500, "hash": 400, "parse": 400, "walk": 100, MARKUP: 100}


def test_speedscope_file_has_every_stack_in_order():
    Program().write()
    document = json.loads(export("speedscope").read_text())
    names = [frame["name"] for frame in document["shared"]["frames"]]
    found = collections.Counter()
    for profile in document["profiles"]:
        assert (profile["unit"], profile["endValue"]) == ("nanoseconds", sum(profile["weights"]))
        for stack, weight in zip(profile["samples"], profile["weights"], strict=True):
            found[tuple(names[index] for index in stack)] += weight / MS
    assert list(found.items()) == list(milliseconds_by_stack().items())


def test_speedscope_opens_it():
    need("chromium")
    need_plain_build("the file is the same as in the plain build")
    if not SPEEDSCOPE.exists():
        pytest.skip("`make readers` could not fetch speedscope")
    Program().write()
    content = base64.b64encode(export("speedscope", "--tid", PID).read_bytes()).decode()
    Path("load.js").write_text(f"speedscope.loadFileFromBase64('profile.json', '{content}')")
    browser = Browser(webgl=True)
    try:
        browser.visit(f"{SPEEDSCOPE.as_uri()}#localProfilePath={Path('load.js').resolve()}")
        browser.wait_until(f"/app \\({PID}\\)|went wrong/.test(document.body.innerText)")
        assert f"app ({PID})" in browser.text("body")
        browser.press("3")
        browser.wait_until("/parse/.test(document.body.innerText)")
        table = {row[2]: row[:2] for row in browser.rows("body") if len(row) == 3}
    finally:
        browser.close()
    assert table["parse"] == ["400.00ms (80%)", "100.00ms (20%)"]


def gecko_samples(document):
    """(thread, time, stack), by the schemas that a Gecko profile gives for its tables."""
    def rows(table):
        assert all(len(row) == len(table["schema"]) for row in table["data"])
        return [{key: row[at] for key, at in table["schema"].items()} for row in table["data"]]
    for thread in document["threads"]:
        frames, paths = rows(thread["frameTable"]), {None: ()}
        for index, stack in enumerate(rows(thread["stackTable"])):
            frame = frames[stack["frame"]]
            category = document["meta"]["categories"][frame["category"]]["name"]
            name = thread["stringTable"][frame["location"]].removesuffix(" (in app)")
            paths[index] = (*paths[stack["prefix"]], name if category == "User" else category)
        samples = rows(thread["samples"])
        assert samples == sorted(samples, key=lambda sample: sample["time"])
        for sample in samples:
            yield thread["tid"], sample["time"], paths[sample["stack"]]


def test_firefox_file_has_every_sample_at_its_time():
    Program().write()
    document = json.loads(export("firefox").read_text())
    samples = list(gecko_samples(document))
    assert (document["meta"]["interval"], document["meta"]["presymbolicated"]) == (1, True)
    assert collections.Counter(stack for _, _, stack in samples) == milliseconds_by_stack()
    assert [sample[:2] for sample in samples] == [
        (PID if time < 500 else WORKER, time) for time in range(1000)]


def test_waits_weigh_by_their_length():
    Program().write_with_waits()
    assert stacks("perf.data", "--off-cpu") == {("app", "main", "render"): 800 * MS}
    assert stacks("perf.data", "--off-cpu", "--weight", "samples") == {("app", "main", "render"): 1}
    samples = gecko_samples(json.loads(export("firefox", "--wall").read_text()))
    assert [time for _, time, stack in samples if stack == ("main", "render", "Off CPU")] == list(
        range(200, 1000))
    export("pprof", "--wall")
    assert pprof_traces("-tagfocus=state=blocked") == {("main", "render"): 800}
    assert "wall/nanoseconds" in pprof("-raw")


def test_merged_recordings():
    Program().write()
    export("pprof", "-i", "perf.data", "-i", "perf.data")
    assert pprof_traces() == {stack: 2 * count for stack, count in milliseconds_by_stack().items()}


@pytest.mark.parametrize("name", FORMATS)
def test_no_samples_and_odd_names(name):
    Program().write(comms=('a"\\\n\udcff', "b"))
    for filters in [], ["--tid", 5]:
        content = export(name, *filters).read_bytes()
        assert sonde("export", "--format", name, *filters, text=False).stdout == content
        if name in ("firefox", "speedscope"):
            assert ('a\\"\\\\\\\\x0a\\\\xff' in json.dumps(json.loads(content))) == (not filters)


def test_wrong_usage():
    for wrong in ["--format", "x"], ["--weight", "x"], ["--format", "pprof", "--weight", "period"]:
        assert sonde("export", *wrong, status=2).stderr.count("\n") == 1


@pytest.mark.parametrize("command", ["export", "flame", "archive"])
def test_the_output_never_replaces_the_recording(command):
    whole = Recording().write().read_bytes()
    assert "recording itself" in sonde(command, "-o", "./perf.data", status=2).stderr
    assert Path("perf.data").read_bytes() == whole
