"""Outputs that cannot be written, whose they are, and inputs that shrink."""
import json
import os
import resource
import select
import signal
import stat
import subprocess
import termios
from pathlib import Path

import pytest

from perfdata_builder import USER, Recording
from support import (NOBODY, SONDE, build, fixture, need_perf_events, need_root, record, run,
                     samples_by, sonde)
from usage import commands

ARCHIVE = fixture("archive-v1.sonde")
WRITERS = [f"export -i {ARCHIVE}", f"export --format pprof -i {ARCHIVE}", f"flame -i {ARCHIVE}",
           f"archive -i {ARCHIVE}", f"diff {ARCHIVE} {ARCHIVE}"]
PRINTERS = [
    "--help", "--version", "report --help", "list", "doctor", "cache list --json",
    "stat -o - -- true", "stat --json -o - -- true", f"diff {ARCHIVE} {ARCHIVE}",
    "explain --json /dev/null", f"where --json {SONDE} main", "dyndbg list -i control",
    "verbs --json -- true", "top -e cpu-clock -d 10ms -- sleep 0.1",
    *(f"{view} -i {ARCHIVE}" for view in ("report", "report --json", "script", "info", "export",
                                          "flame -o -", "export -o /dev/stdout", "archive -o a",
                                          "annotate"))]


@pytest.fixture
def control():
    Path("control").write_text('a.c:1 [m]f =_ "text"\n')


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize("on_signal", [signal.SIG_DFL, signal.SIG_IGN])
def test_a_closed_pipe_ends_quietly(on_signal, closed_pipe, control):
    assert set(commands()) - {line.split()[0] for line in PRINTERS} == {"record"}
    for line in PRINTERS:
        result = subprocess.run([SONDE, *line.split()], stdout=closed_pipe, stderr=subprocess.PIPE,
                                preexec_fn=lambda: signal.signal(signal.SIGPIPE, on_signal))
        assert result.returncode in (0, 1, -signal.SIGPIPE), line
        assert b"cannot write" not in result.stderr and b"pipe" not in result.stderr, line


@pytest.mark.parametrize("line", ["explain --follow log", "stat -o - -I 20 -e task-clock -p {}"])
def test_what_has_no_end_stops_when_it_cannot_print(line, closed_pipe):
    if line.startswith("stat"):
        need_perf_events()
    Path("log").write_text("WARNING: CPU: 0 PID: 1 at a.c:1 f+0x1/0x2\n---[ end trace 0 ]---\n")
    with open("/dev/full", "w") as full:
        for output in closed_pipe, full:
            result = subprocess.run([SONDE, *line.format(os.getpid()).split()], stdout=output,
                                    stderr=subprocess.PIPE, restore_signals=False, timeout=60)
            assert result.returncode == 1
            assert (b"cannot write" in result.stderr) == (output is full)


def test_outputs_that_must_be_files_refuse_a_pipe():
    need_perf_events()
    os.mkfifo("pipe")
    assert "needs a file" in sonde("record", "-o", "pipe", "--", "touch", "ran", status=2).stderr
    assert "needs a file" in sonde("archive", "-i", ARCHIVE, "-o", "-", status=2).stderr
    assert not Path("ran").exists() and not Path("-").exists()


def test_a_recorder_that_cannot_speak_still_records(closed_pipe):
    need_perf_events()
    subprocess.run([SONDE, "record", "-e", "cpu-clock", "--switch-output=20ms", "--",
                    build("known_split.c"), "60"],
                   stdout=closed_pipe, stderr=closed_pipe, check=True)
    assert sum(samples_by("symbol", path)["heavy"] for path in Path().glob("perf.data*"))


def test_messages_for_a_closed_stream_do_not_land_in_a_file():
    sonde("verbs", "--json", "-o", "out", "--", "true", preexec_fn=lambda: os.close(2))
    assert json.loads(Path("out").read_text())["findings"] == []


@pytest.mark.parametrize("line", PRINTERS)
def test_a_full_standard_output_is_an_error(line, control):
    if line.startswith(("stat", "top")):
        need_perf_events()
    result = run("sh", "-c", 'exec "$@" >/dev/full', "sh", SONDE, *line.split(), status=1)
    assert "No space left on device" in result.stderr


@pytest.mark.parametrize("line", WRITERS)
def test_a_file_size_limit_keeps_the_earlier_file(line):
    Path("out.html").write_text("earlier")
    line = line.replace(str(ARCHIVE), str(fixture("recording-v1.data")))
    result = sonde(*line.split(), "-o", "out.html", status=1,
                   preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8, 8)))
    assert "out.html" in result.stderr and "File too large" in result.stderr
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"out.html": "earlier"}


def test_no_room_to_unpack_an_archive_is_not_called_damage():
    result = sonde("report", "-i", ARCHIVE, status=1,
                   preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8, 8)))
    assert "TMPDIR" in result.stderr and "File too large" in result.stderr


def test_a_descriptor_is_written_where_it_leads():
    run("sh", "-c", 'exec "$@" 3>out', "sh", SONDE, "export", "-i", ARCHIVE, "-o", "/dev/fd/3")
    assert Path("out").read_text() == sonde("export", "-i", ARCHIVE).stdout


def write_all_kinds(**options):
    for number, line in enumerate(WRITERS):
        sonde(*line.split(), "-o", f"out{number}.html", **options)
    record("--switch-output=10ms", "--", "sleep", 0.1, output="out.series", **options)
    record("--", "true", output="out.data", **options)
    sonde("verbs", "--soft", "--pcap", "out.pcap", "-o", "out.verbs", "--", "true", **options)
    return [path.lstat() for path in Path().glob("out*")]


def test_files_are_for_their_owner_alone():
    made = write_all_kinds(umask=0)
    assert len(made) > len(WRITERS) + 1
    assert {stat.S_IMODE(status.st_mode) for status in made} == {0o600}
    assert not [path for path in Path("cache").rglob("*")
                if not path.is_symlink() and path.stat().st_mode & 0o077]


def test_under_sudo_files_go_to_the_user_and_links_are_not_followed():
    need_root("to give files away")
    Path("precious").write_text("root's")
    for name in "out0.html", "out.data", "out.data.old":
        Path(name).symlink_to("precious")
    made = write_all_kinds(env={**os.environ, "SUDO_UID": str(NOBODY), "SUDO_GID": "100"})
    assert {(s.st_uid, s.st_gid) for s in made if stat.S_ISREG(s.st_mode)} == {(NOBODY, 100)}
    assert Path("precious").read_text() == "root's" and Path("precious").stat().st_uid == 0


def test_another_users_link_to_a_device_is_not_written():
    need_root("to make another user's link")
    Path("flame.html").symlink_to("/dev/null")
    os.lchown("flame.html", NOBODY, NOBODY)
    assert "another user's link" in sonde("flame", "-i", ARCHIVE, status=1).stderr


def test_counts_go_to_the_sudo_user_and_through_no_link_of_a_third():
    need_root("to give files away")
    need_perf_events()
    sudo = {"env": {**os.environ, "SUDO_UID": "1000", "SUDO_GID": "100"}}
    sonde("stat", "-o", "counts", "--", "true", **sudo)
    assert Path("counts").stat().st_uid == 1000
    Path("precious").write_text("root's")
    Path("link").symlink_to("precious")
    os.lchown("link", NOBODY, NOBODY)
    assert "another user's link" in sonde("stat", "-o", "link", "true", status=1, **sudo).stderr
    assert Path("precious").read_text() == "root's"
    os.lchown("link", 1000, 100)
    sonde("stat", "-o", "link", "true", **sudo)
    assert "task-clock" in Path("precious").read_text() and Path("precious").stat().st_uid == 0


def long_recording():
    """More than `script` holds back before it prints. Its last sample is the first in main."""
    program = build("two_functions.c", "-no-pie", output="app\x1b")
    symbols = {line.split()[-1]: int(line.split()[0], 16)
               for line in run("nm", "--defined-only", program).stdout.splitlines()}
    recording = Recording()
    recording.map_program(7, program)
    for name in ["_start"] * 20000 + ["main"]:
        recording.sample(7, symbols[name], chain=[USER, *[symbols[name]] * 100])
    recording.write()
    return program


def script_while_emptying(victim, path):
    """The pipe holds it up, so it is still reading when the file is cut."""
    with subprocess.Popen([SONDE, "script", "-i", path], stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, text=True) as script:
        script.stdout.read(1)
        os.truncate(victim, 0)
        printed, said = script.communicate(timeout=120)
    return script.returncode, printed, said


@pytest.mark.parametrize("victim, shown", [("perf.data", "perf.data"), ("app\x1b", "app\\x1b")])
def test_a_file_that_shrinks_is_named(victim, shown):
    long_recording()
    status, _, said = script_while_emptying(victim, "perf.data")
    assert status == 1 and said.startswith(f"sonde: {os.getcwd()}/{shown} shrank")


def test_an_archive_may_shrink_once_it_is_open():
    long_recording()
    sonde("archive")
    status, printed, _ = script_while_emptying("perf.sonde", "perf.sonde")
    assert status == 0 and " main+" in printed


def test_the_terminal_is_restored_before_the_message():
    program = long_recording()
    screen, terminal = os.openpty()
    modes, shown = termios.tcgetattr(terminal), b""

    def read_until(text):
        nonlocal shown
        while text not in shown:
            assert select.select([screen], [], [], 120)[0], shown
            shown += os.read(screen, 65536)

    with subprocess.Popen([SONDE, "report"], stdin=terminal, stdout=terminal, stderr=terminal,
                          env={**os.environ, "TERM": "xterm"}) as browser:
        try:
            read_until(b"_start")
            assert termios.tcgetattr(terminal) != modes
            os.truncate(program, 0)
            os.write(screen, b"a")
            read_until(b"shrank")
            assert browser.wait(120) == 1
        finally:
            browser.kill()
    assert termios.tcgetattr(terminal) == modes
    assert shown.index(b"\x1b[?1049l") < shown.index(b"shrank")
    os.close(screen)
    os.close(terminal)
