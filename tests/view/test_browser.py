"""The terminal browser, driven through tmux."""
import os
import random
import re
import shlex
import signal
from pathlib import Path

import pytest
from perfdata_builder import IDENTIFIER, PLAIN, USER, Recording
from support import SONDE, TESTS, build, run, sonde
from tmux import Terminal

BASE, ELSEWHERE = 0x550000000000, 0x7f0000000000


@pytest.fixture
def terminal():
    opened = Terminal()
    yield opened
    opened.close()


@pytest.fixture
def profile():
    """Of 100 samples, 60 are in work, 30 in neighbour on a second thread, and 10 in a library."""
    program = build("annotated.c")
    code = run("objdump", "-dl", "--no-show-raw-insn", program).stdout

    def address(pattern):
        return BASE + int(re.search(pattern, code, re.M)[1], 16)

    in_main = address(r"^ +(\w+):\tcall .*<work>") + 5
    in_work = address(r"^ +(\w+):\tcall .*<neighbour>") + 5
    recording = Recording(PLAIN | IDENTIFIER)
    faults = recording.add_event("page-faults", 1, 2)
    recording.comm(7, "app")
    recording.fork(7, 7, tid=8)
    recording.comm(7, "help\x1b[2Jer", tid=8)
    recording.map_program(7, program, BASE)
    recording.mmap(7, ELSEWHERE, 4096, "/nowhere/libgone.so", build_id="ab" * 20)
    for count, tid, event, chain in [
            (60, 7, 1, [address(r"^scramble\(\):\n.*\n +(\w+):"), in_main]),
            (30, 8, 1, [address(r"^(\w+) <neighbour>:"), in_work, in_main]),
            (10, 7, 1, [ELSEWHERE + 16, in_main]),
            (3, 7, faults, [in_main])]:
        for _ in range(count):
            recording.sample(7, chain[0], [USER, *chain], tid=tid, event=event)
    recording.write()


@pytest.fixture
def browser(profile, terminal):
    terminal.start("report", "--source-dir", TESTS)
    terminal.expect("100 samples of cpu-clock", "q quit")
    return terminal


def leave(terminal):
    terminal.type("q")
    terminal.expect_restored(0)


def test_functions_sort_search_and_events(browser):
    browser.expect(r"60.00%  90.00% .* work +annotated\n 30.00%  30.00% .* neighbour",
                   r"Callers.*Callees.*\n 90.00% main +60.00% scramble \(inlined\)\n"
                   r" +30.00% neighbour")
    browser.press("s", r"Object\n +100.00% .* main")
    browser.press("/ N e i Enter", r"Object\n.* neighbour.*\n\n", "/Nei")
    browser.press("/ q q", "Nothing matches")
    browser.press("Escape", " main ", without="/qq")
    browser.press("e", "3 samples of page-faults", without=" work ")
    leave(browser)


def test_callers_and_callees(browser):
    browser.press("Right", r"Callers\n +90.00% .* main.*\n\n 60.00%  90.00% .* work.*\n\n"
                  r".*Callees\n +60.00% .* scramble \(inlined\).*\n +30.00% .* neighbour")
    browser.press("Down Down Right", r"Callers\n +30.00% .* work", "Callees  none sampled")
    browser.press("Left", "scramble", without="none sampled")
    browser.press("i", "Inlined functions are hidden", without="scramble")
    leave(browser)


def test_trees(browser):
    browser.press("3", r"100.00% +▾ main.*\n 90.00% +▾ work.*\n 60.00%  60.00% +scramble")
    browser.press("Down Left", "▸ work", without="scramble")
    browser.press("Right", "▾ work", "scramble")
    browser.press("4", r"60.00% ▸ work.*\n 30.00% ▸ neighbour")
    browser.press("Down Space", r"▾ neighbour.*\n 30.00% +▾ work.*\n 30.00% +main")
    leave(browser)


def test_flame_graph(browser):
    browser.press("5", r"^▏all\n▏main\n▏work {67}▏libgon…\n▏scramble {39}▏neighbour$")
    browser.press("Down Down Down Right", r"30.00% \(30 samples\)  neighbour")
    browser.press("Space", r"^▏work\n▏neighbour$")
    browser.press("Escape", "▏scramble")
    browser.press("/ r Enter", "Matches have 90.00%")
    leave(browser)


def test_zooms(browser):
    browser.press("6", r"70.00% .* app  tid 7", r"30.00% .* help\\x1b\[2Jer  tid 8")
    browser.press("Down Enter", "30.0% in thread help", r"100.00% 100.00% .* neighbour")
    browser.press("Escape", "100 samples", "tid 8")
    browser.press("7 Down Enter", "10.0% in object libgone.so", without=" work ")
    browser.press("u", "100 samples", " work ")
    browser.press("z 3", "90.0% in function work", r"Object\n100.00% +▾ work")
    browser.press("o", "90.0% in object annotated, function work")
    leave(browser)


def test_annotation(browser):
    browser.press("Enter", "Source of work", r"^100.00% +\d+ +sum \+= scramble",
                  r"^ +100.00% +\d+ +sum = neighbour")
    browser.press("Enter", "Instructions of work", r"\(scramble, inlined at .*\n100.00% ", "%r")
    browser.press("M", "rax", without="%r")
    browser.press("] Enter", "Instructions of neighbour")
    browser.press("Escape", "Instructions of work")
    browser.press("1 Down Down Enter", "no instructions: no file")
    leave(browser)


def test_help_and_warnings(browser):
    browser.press("?", "Zoom into the function's object", "Quit")
    browser.press("? w", "Warnings", "libgone.so")
    leave(browser)
    browser.expect("sonde: .*libgone.so")


def test_resizing(browser):
    browser.press("5", "▏all")
    browser.resize(200, 50)
    browser.expect(r"^▏scramble {111}▏neighbour$", r"\A(.*\n){49}.*q quit")
    browser.resize(20, 3)
    browser.expect("Too small")
    browser.resize(80, 24)
    browser.expect(r"^▏scramble {39}▏neighbour$")
    leave(browser)


def test_any_keys_at_any_size(browser):
    keys = [*"1234567zousieawMnNgGp[]?/", "Up", "Down", "Down", "Left", "Right", "Enter", "Enter",
            "Space", "BSpace", "PPage", "NPage", "Tab", "BTab", "é"]
    chance = random.Random(6)
    for width, height in (40, 7), (1, 1), (300, 90), (80, 24):
        browser.resize(width, height)
        browser.press(" ".join(chance.choices(keys, k=300)))
    browser.press("Enter")
    leave(browser)


@pytest.mark.parametrize("setting, has_colors, has_unicode", [
    ("TERM=xterm-256color", True, True), ("NO_COLOR=1", False, True), ("LC_ALL=C", True, False)])
def test_colors_and_glyphs(profile, terminal, setting, has_colors, has_unicode):
    terminal.start("report", before=setting)
    assert terminal.expect("q quit").isascii() != has_unicode
    terminal.press("5", "all")
    codes = ";".join(re.findall(r"\x1b\[([\d;]*)m", terminal.screen("-e")))
    assert bool(re.search(r"\b[34][0-8]\b", codes)) == has_colors
    assert has_colors or "7" in codes.split(";"), "the cursor shows in reverse"
    leave(terminal)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGABRT])
def test_a_signal_restores_the_terminal(browser, number):
    os.kill(browser.pid(), number)
    browser.expect_restored(128 + number)


def test_suspending(profile, terminal):
    # Not through a script: that stops first, and the shell then writes on Sonde's screen.
    terminal.type(f"stty -g > modes; {shlex.quote(str(SONDE))} report\n")
    terminal.expect("q quit")
    terminal.press("C-z", "Stopped", without="q quit")
    terminal.type('fg; status=$?; stty -g | cmp - modes && echo "ended with $status"\n')
    terminal.expect("q quit")
    leave(terminal)


@pytest.mark.parametrize("before, option", [("", "--stdio"), ("", "--callers"), ("", "--json"),
                                            ("TERM=dumb", "--tui"), ("true |", "--tui")])
def test_text_instead(profile, terminal, before, option):
    terminal.resize(120, 100)
    terminal.start("report", option, before=before)
    terminal.expect("neighbour", "ended with 0")


def test_text_in_a_pipe(profile):
    assert sonde("report").stdout == sonde("report", "--stdio").stdout


def test_several_recordings(profile, terminal):
    Path("other.data").write_bytes(Path("perf.data").read_bytes())
    terminal.start("report", "-i", "perf.data", "-i", "other.data")
    terminal.expect("2 recordings  200 samples", r"60.00%  90.00% .* work")
    terminal.press("Enter", "Only one recording")
    leave(terminal)
