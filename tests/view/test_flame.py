"""`sonde flame`: the page, as a user works it in Chromium, and the picture."""
import base64
import gzip
import os
import re
import shutil
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest

from browser import Browser
from known_profile import MARKUP, MS, PID, STACKS, WORKER, Program
from support import (PROGRAMS, SONDE, TESTS, build, need, need_plain_build, program_source, record,
                     run, sonde)

SVG = "{http://www.w3.org/2000/svg}"
ROW = 19
CTRL = 2
# A recording that a test puts together is a stranger's.
SOURCES = "--source-dir", TESTS


@pytest.fixture(scope="module")
def chromium():
    need("chromium")
    need_plain_build("the page is the same as in the plain build")
    browser = Browser()
    yield browser
    browser.close()


@pytest.fixture
def browser(chromium):
    yield chromium
    assert chromium.problems == []


@pytest.fixture
def page(browser):
    Program().write()
    sonde("flame")
    browser.open("flame.html")
    return browser


def functions(page):
    """(self, total) by name."""
    return {row[3]: (row[0], row[2]) for row in page.rows("#functions tbody")}


def click_frame(page, across, depth):
    page.click("#flame", across, ROW * depth + 8)
    return page.text("#current")


def pixel(page, across, depth, down=2):
    return page.evaluate(
        "(canvas => [...canvas.getContext('2d').getImageData("
        f"canvas.width * {across}, {ROW * depth + down}, 1, 1).data.slice(0, 3)])"
        "(document.querySelector('#flame'))")


def page_data(path="flame.html"):
    packed = re.search(r'<script id="data"[^>]*>([^<]*)<', Path(path).read_text())[1]
    return gzip.decompress(base64.b64decode(packed, validate=True))


def test_table_sorts_and_shows_callers_and_callees(page):
    assert page.text("#summary") == "1.00 s of cpu-clock · 1,000 samples"
    assert functions(page) == {
        "hash": ("40.0%", "40.0%"), "render": ("40.0%", "50.0%"), "parse": ("10.0%", "40.0%"),
        MARKUP: ("10.0%", "10.0%"), "walk": ("", "10.0%"), "main": ("", "100.0%")}
    page.click("#functions th:nth-child(3) button")
    assert list(functions(page))[:2] == ["main", "render"]
    page.click("#functions th:nth-child(4) button")
    assert list(functions(page)) == [MARKUP, "hash", "main", "parse", "render", "walk"]
    page.click("#functions tbody tr:nth-child(2)")
    assert page.rows(".callers") == [["30.0%", "parse"], ["10.0%", "walk"]]
    page.click(".callers tr:nth-child(2)")
    assert page.text("#details h2") == "walk"
    assert sorted(page.rows(".callees")) == [["10.0%", "hash"], ["10.0%", "walk"]]


def test_zoom_and_inversion(page):
    assert click_frame(page, 0.2, 2) == "parse 40.0% · 400 ms"
    assert click_frame(page, 0.7, 3) == "hash 30.0% · 300 ms"
    page.press("Escape")
    assert click_frame(page, 0.7, 2) == "render 50.0% · 500 ms"
    page.click("#invert")
    page.press("g", "ArrowDown")
    if page.text("#current").startswith("render"):  # the two largest are equal
        page.press("ArrowRight")
    assert page.text("#current") == "hash 40.0% · 400 ms"
    page.press("Enter")
    assert click_frame(page, 0.9, 2) == "walk 10.0% · 100 ms"


def test_search_counts_a_sample_once(page):
    plain = pixel(page, 0.2, 2)
    page.press("r", "/")
    page.type("parse|walk|hash")
    assert page.text("#matched") == "Matched 50.0% · 500 ms"
    assert set(functions(page)) == {"parse", "walk", "hash"}
    assert plain != pixel(page, 0.2, 2) != pixel(page, 0.6, 2)
    page.type("(")
    assert page.text("#matched") == "Bad pattern: Unterminated group"
    page.press("Escape")
    assert (page.text("#matched"), pixel(page, 0.2, 2)) == ("", plain)


def searched(page, text):
    page.press("/", "Escape", "/")
    page.type(text)
    return page.text("#matched")


def test_search_takes_text_or_a_pattern_as_chosen(browser):
    names = {"hash": "hot", "walk": "cot", "parse": "F::operator()", "render": "operator new"}
    Program("libc.so.6", renamed=names.items()).write(
        stacks=[(thread, tuple(names.get(name, name) for name in stack), count)
                for thread, stack, count in STACKS], comms=("hotel", "worker"))
    sonde("flame")
    browser.open("flame.html")
    assert searched(browser, "operator()") == "Matched 40.0% · 400 ms"
    assert searched(browser, "hot") == "Matched 40.0% · 400 ms"
    assert searched(browser, "worker") == searched(browser, "lib") == "No function matches"
    assert searched(browser, "libc") == "Matched 100.0% · 1.00 s, with all of libc.so.6"
    assert searched(browser, "[hc]ot") == "No function matches as text; try Regex"
    browser.click("#regex")
    assert browser.text("#matched") == "Matched 40.0% · 400 ms"
    assert set(functions(browser)) == {"hot", "cot"}
    assert searched(browser, "operator()") == "Matched 90.0% · 900 ms"
    assert searched(browser, "^l.*") == "No function matches"


def test_a_filter_is_stated(page):
    assert page.evaluate("document.querySelector('#filter').hidden")
    for output in "flame.html", "flame.svg":
        sonde("flame", "--tid", WORKER, "-S", MARKUP, "-o", output)
    page.open("flame.html")
    words = f"Filtered by --tid {WORKER} --symbols {MARKUP}"
    assert page.evaluate("document.querySelector('#filter').innerText").startswith(words)
    assert words in "".join(ElementTree.parse("flame.svg").getroot().itertext())
    assert page.evaluate("document.images.length") == 0


def test_a_compared_wait_is_its_functions(browser):
    app = Program()
    for path, wait in ("a.data", 500), ("b.data", 1700):
        app.write_with_waits(path, in_kernel=True, wait=wait * MS)
    sonde("diff", "--wall", "a.data", "b.data", "-o", "diff.html")
    browser.open("diff.html")
    assert browser.rows("#functions tbody")[0][:5] == [
        "+1.20 s", "500 ms", "1.70 s", "+1.20 s", "render"]
    assert "noise" not in browser.text("#summary")


def test_timeline_filters_everything(page):
    assert sorted(page.texts("#threads button")) == [f"app {PID}", f"app {WORKER}"]
    page.press("/")
    page.type("hash")
    page.drag(page.point("#activity", 0.05), page.point("#activity", 0.25))
    assert page.text("#matched").startswith("Matched 100.0%")
    assert int(re.search(r"(\d+) samples", page.text("#summary"))[1]) == pytest.approx(200, abs=3)
    page.press("Escape")
    assert set(functions(page)) == {"main", "parse", "hash"}
    assert click_frame(page, 0.9, 2).startswith("parse 100.0%")
    assert page.rows(".callees") == [["100.0%", "hash"]]

    page.click("#reset")
    worker = page.texts("#threads button").index(f"app {WORKER}") + 1
    page.click(f"#threads button:nth-child({worker})")
    assert functions(page)["render"] == ("80.0%", "100.0%")
    page.click(f"#threads button:nth-child({3 - worker})", modifiers=CTRL)
    assert "1,000 samples" in page.text("#summary")


def test_keyboard_alone(page):
    page.press("ArrowDown", "ArrowDown")
    assert page.text("#current").startswith("render")
    page.press("ArrowLeft", "Enter", "ArrowDown")
    assert page.text("#current") == "hash 30.0% · 300 ms"
    page.press("0", "f", "ArrowDown")
    assert page.text("#details h2") == page.rows("#functions tbody")[
        list(functions(page)).index("hash") + 1][3]
    page.press("l", "ArrowRight", "ArrowRight")
    assert page.text("#range") == "50.0 ms to 150 ms"
    page.press("?")
    assert page.evaluate("document.querySelector('#help').open")


def test_light_and_dark(page):
    def brightness():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0]), sum(pixel(page, 0.2, 2))
    light = brightness()
    page.open("flame.html", scheme="dark")
    assert all(dark < 0.7 * bright for dark, bright in zip(brightness(), light))
    page.press("t")
    assert brightness() == light


def test_markup_stays_text_and_nothing_is_requested(browser):
    Program().write("<img src=x>.data", comms=("<img src=x>", "b\udcff\x1b"))
    sonde("flame", "-i", "<img src=x>.data", *SOURCES)
    browser.open("flame.html")
    browser.press("/")
    browser.type("</script>")
    browser.click("#functions tbody tr")
    browser.mouse("mouseMoved", browser.point("#flame", 0.02, ROW + 8))
    assert browser.text("#details h2") == MARKUP
    assert browser.text("#tooltip b") == "<img src=x>"
    assert browser.text("#title") == "<img src=x>.data"
    assert f"b\\xff\\x1b {WORKER}" in browser.texts("#threads button")
    assert "/* </script><img src=x> */" in browser.text(".source")
    assert browser.evaluate("document.images.length") == 0
    assert [url for url in browser.requests if not url.startswith("data:")] == [
        Path("flame.html").resolve().as_uri()]


def test_policy_refuses_requests(page):
    refused = page.evaluate("""new Promise(done => {
        addEventListener('securitypolicyviolation', event => done(event.effectiveDirective));
        new Image().src = 'perf.data';
    })""")
    assert refused == "img-src"
    page.open("flame.html")


def test_kernel_and_waits_are_told_apart(browser):
    Program().write_with_waits()
    sonde("flame", "--wall")
    browser.open("flame.html")
    assert browser.texts("#legend span") == ["user", "kernel", "off CPU"]
    user, kernel, waiting = (pixel(browser, *at) for at in ((0.05, 2), (0.05, 3), (0.6, 3)))
    assert user[0] > user[1] > user[2] and kernel[2] > kernel[0] > kernel[1]
    assert waiting[2] > waiting[1] > waiting[0]
    assert click_frame(browser, 0.5, 1) == "main 100.0% · 1.00 s, 800 ms of it off the CPU"
    # The one wait is spread over the time that it lasted.
    browser.drag(browser.point("#activity", 0.4), browser.point("#activity", 0.6))
    assert functions(browser)["[blocked]"] == ("100.0%", "100.0%")
    assert int(browser.text("#summary").split()[0]) == pytest.approx(200, abs=3)


def test_inlined_functions_and_hot_lines_of_a_real_program(browser):
    record("-g", "--", build("two_functions.c"))
    sonde("flame")
    browser.open("flame.html")
    assert browser.texts("#details h2 .tag") == ["inlined"]
    assert browser.text("#details h2").startswith("inlined_part")
    assert browser.rows(".callers")[0][1] == "heavy"
    browser.click(".callers tr")
    share, number, text = max(browser.rows(".source"),
                              key=lambda row: float(row[0].strip("<%") or 0))
    source = program_source("two_functions.c").read_text().splitlines()
    assert text == source[int(number) - 1] == "    inlined_part();"
    assert float(share[:-1]) > 50


def test_differential_page(browser):
    app = Program()
    stacks = [("main", "hash"), ("main", "parse"), ("main", "render")]
    for name, counts in ("a.data", (100, 300, 300)), ("b.data", (500, 310, 90)):
        app.write(name, [(PID, stack, count) for stack, count in zip(stacks, counts)])
    sonde("diff", "a.data", "b.data", "-o", "diff.html")
    browser.open("diff.html")
    assert [row[:3] + row[4:5] for row in browser.rows("#functions tbody")[:3]] == [
        ["+400 ms", "100 ms", "500 ms", "hash"], ["−210 ms", "300 ms", "90.0 ms", "render"],
        ["+10.0 ms", "300 ms", "310 ms", "parse"]]
    grew, same, shrank = (pixel(browser, across, 2) for across in (0.2, 0.6, 0.9))
    assert grew[0] - grew[2] > 50 and shrank[2] - shrank[0] > 50 and max(same) - min(same) < 10
    assert click_frame(browser, 0.6, 2) == "parse 300 ms → 310 ms (+10.0 ms, within noise)"


def test_source_is_carried_unless_refused():
    Program().write()
    sonde("flame", *SOURCES)
    assert b"sink[0] = 1;" in page_data() and b"#ifndef PADDING" not in page_data()
    sonde("flame", "--no-source", *SOURCES)
    assert b"sink[0]" not in page_data() and b"call_shapes.c" in page_data()
    assert sonde("flame", "--no-source", "-o", "-").stdout == Path("flame.html").read_text()


def test_source_that_changed_is_doubted(browser):
    source = Path(shutil.copy(program_source("call_shapes.c"), ".")).resolve()
    Program("app", f"-I{PROGRAMS}", source=source).write()
    for change, doubts in (0, 0), (1000, 1):
        os.utime(source, (0, source.stat().st_mtime + change))
        sonde("flame", "--source-dir", ".")
        browser.open("flame.html")
        assert browser.texts(".source") and len(browser.texts(".warning")) == doubts
    assert "call_shapes.c is newer than app" in browser.text(".warning")


def frames_of(path):
    """(left, top, width, fill) by tooltip."""
    return {group.find(SVG + "title").text: (
        *(float(group.find(SVG + "rect").get(key)) for key in ("x", "y", "width")),
        group.find(SVG + "rect").get("fill")) for group in ElementTree.parse(path).iter(SVG + "g")}


def test_picture_has_frames_in_proportion():
    Program().write()
    sonde("flame", "-o", "out.svg")
    frames = frames_of("out.svg")
    whole = frames["all (1.00 s, 1,000 samples, 100.00%)"]
    render = frames["render (500 ms, 500 samples, 50.00%)"]
    markup = frames[f"{MARKUP} (100 ms, 100 samples, 10.00%)"]
    assert (render[0] - whole[0], render[2], markup[2]) == pytest.approx(
        (0.4 * whole[2], 0.5 * whole[2], 0.1 * whole[2]), abs=1)
    assert markup[0] == render[0] and markup[1] > render[1] > whole[1]
    tags = {element.tag.removeprefix(SVG) for element in ElementTree.parse("out.svg").iter()}
    assert tags == {"svg", "g", "title", "rect", "text"}


def test_filters_and_several_recordings():
    Program().write(comms=("app", "worker\uffff"))
    sonde("flame", "-o", "out.svg", "-i", "perf.data", "-i", "perf.data", "--tid", WORKER)
    assert "render (1.00 s, 1,000 samples, 100.00%)" in frames_of("out.svg")
    sonde("flame", "-o", "out.svg")
    assert "worker\ufffd (500 ms, 500 samples, 50.00%)" in frames_of("out.svg")
    sonde("flame", "-i", "perf.data", "-i", "perf.data", "--no-inline", *SOURCES)
    assert b"sink[0] = 1;" in page_data()


def slice_ms():
    return int(re.search(rb'"sliceNs":(\d+)', page_data())[1]) / MS


def test_a_late_window_gets_a_finer_timeline():
    Program().write(period=100 * MS)
    sonde("flame")
    assert slice_ms() == 64
    sonde("flame", "--time", "99,100.5")
    assert slice_ms() == 1


def test_a_long_recording_gets_a_coarser_timeline():
    Program().write(stacks=[(PID, ("main",), 300_000)])
    sonde("flame")
    assert slice_ms() == 256


def test_memory_does_not_follow_a_recordings_length():
    need_plain_build("freed memory is held back")
    Program().write(stacks=[(PID, ("main",), 300_000)])

    def peak_kb(output):
        return int(run("time", "-f", "%M", SONDE, "flame", "-o", output).stderr.split()[-1])
    need("time")
    assert peak_kb("flame.html") < peak_kb("flame.svg") + 15_000


def test_failure_leaves_the_old_file():
    Program().write()
    Path("flame.html").write_text("old")
    assert "nothing to draw" in sonde("flame", "--tid", 5, status=1).stderr
    assert "cannot create no/x.html" in sonde("flame", "-o", "no/x.html", status=1).stderr
    assert "No space left" in sonde("flame", "-o", "/dev/full", status=1).stderr
    assert [path.read_text() for path in Path().glob("flame.html*")] == ["old"]
