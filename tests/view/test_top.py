"""sonde top, on a terminal and in a pipe."""
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from support import SONDE, build, need, need_perf_events, need_root, sonde
from tmux import Terminal

FOREVER = 600000
CLOCK = "-e", "cpu-clock"
QUICKLY = *CLOCK, "-d", "100ms", "-F", "500"


@pytest.fixture
def terminal():
    opened = Terminal()
    yield opened
    opened.close()


@pytest.fixture
def program():
    need_perf_events()
    return build("annotated.c")


@pytest.fixture
def running(program):
    with subprocess.Popen([program, str(FOREVER)]) as process:
        yield process
        process.kill()


def test_a_command_has_the_screens_and_ends_with_q(program, terminal):
    terminal.start("top", *QUICKLY, "--window", 90, "--", "sh", "-c",
                   f"echo noise; echo $$ > child; exec {program} {FOREVER}")
    terminal.expect("last 90 s of sh", r"% .* work +annotated", without="noise")
    terminal.press("/ w o r k Enter Enter", "Source of work", r"% +\d+ +sum \+= scramble")
    terminal.press("5", "▏main.*\n▏work")
    terminal.resize(120, 30)
    terminal.expect(r"\A(.*\n){29}.*q quit")
    terminal.press("p", "Paused")
    terminal.press("p", "samples", without="Paused")
    terminal.type("q")
    terminal.expect_restored(0)
    assert not Path("/proc", Path("child").read_text().strip()).exists()


def test_old_samples_leave_the_window(running, terminal):
    terminal.start("top", *QUICKLY, "--window", 1, "-p", running.pid)
    terminal.expect(" work ")
    running.send_signal(signal.SIGSTOP)
    terminal.expect(" 0 samples", "Waiting for samples")
    running.send_signal(signal.SIGCONT)
    terminal.expect(r"% .* work +annotated")
    os.kill(terminal.pid(), signal.SIGTERM)
    terminal.expect_restored(0)
    assert running.poll() is None


def test_the_machine(running, terminal):
    need_root("sampling every process")
    terminal.start("top", *CLOCK, "-d", "100ms", "-F", 99)
    terminal.expect("of the machine")
    terminal.press("6 / a n n o t Enter", f"annotated  tid {running.pid}")
    terminal.press("C-c")
    terminal.expect_restored(0)


def test_a_pipe_gets_tables_and_the_status(program):
    result = sonde("top", *CLOCK, "--window", "5m", "--", "sh", "-c", f"{program} 200; exit 5",
                   status=5)
    assert re.search(r"Command\n +\d\d+\.\d\d% .* work +annotated +annotated",
                     result.stdout.rsplit(" samples of ", 1)[1])
    assert not Path("perf.data").exists()


def test_stops_when_its_reader_does(running):
    command = [SONDE, "top", *QUICKLY, "-p", str(running.pid)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as top:
        assert any(b" work " in line for line in top.stdout)
        top.stdout.close()
        assert top.wait(60) in (0, 1)


def test_a_missing_command_is_told_on_the_terminal(program, terminal):
    terminal.start("top", "--", "./absent")
    terminal.expect("sonde: .*absent")
    terminal.expect_restored(127)


def test_names_code_that_a_jit_reports_later(terminal):
    need_perf_events()
    need("node")
    Path("late.js").write_text("""
        function early(n) { let s = 0; for (let i = 0; i < n; i++) s += i % 7; return s }
        function late(n) { let s = 1; for (let i = 0; i < n; i++) s += i % 5; return s }
        for (;;) (require("fs").existsSync("go") ? late : early)(1e6)""")
    # From standard input, so that no long path crowds out the functions' names.
    terminal.start("top", *QUICKLY, "--", "sh", "-c",
                   "echo $$ > child; exec node --perf-basic-prof --no-turbo-inlining <late.js")
    try:
        terminal.expect(r"% .*early")
        Path("go").touch()
        terminal.press("/ l a t e Space Enter", r"% .*[*~^]late ")
        terminal.type("q")
        terminal.expect_restored(0)
    finally:
        Path(f"/tmp/perf-{Path('child').read_text().strip()}.map").unlink(missing_ok=True)
