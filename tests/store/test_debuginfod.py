"""Servers that are slow, dead or failing. A real one is in test_debug_data.py."""
import time
from pathlib import Path

import pytest

from naming import build_id, function_ranges, notes
from perfdata_builder import Recording
from servers import loopback_port, web_server
from support import build, run, samples_by, sonde


@pytest.fixture
def files(monkeypatch):
    """Records three stripped programs. Gives their debug files, by their paths on a server."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    recording, served = Recording(), {}
    for pid in 1, 2, 3:
        Path("work.c").write_text(f"void work{pid}(void) {{}}")
        program = build(Path("work.c").resolve(), "-shared", "-fvisibility=hidden",
                        output=f"program{pid}")
        served[f"/buildid/{build_id(program)}/debuginfo"] = program.read_bytes()
        start = dict(function_ranges(program))[f"work{pid}"].start
        run("strip", program)
        recording.map_program(pid, program, 0x10000000)
        recording.sample(pid, 0x10000000 + start)
    recording.write()
    return served


def named():
    return {name for name in samples_by("symbol") if name.startswith("work")}


def assert_asked_once(listener):
    listener.setblocking(False)
    listener.accept()[0].close()
    with pytest.raises(BlockingIOError):
        listener.accept()


def test_a_slow_server_gets_time_and_a_progress_line(files, monkeypatch):
    def unpack(path):
        time.sleep(5 if path == next(iter(files)) else 0)
        return files.get(path, 404)

    with web_server(unpack) as url:
        monkeypatch.setenv("DEBUGINFOD_URLS", url)
        result = sonde("report")
    assert all(f"work{pid}" in result.stdout for pid in (1, 2, 3))
    assert result.stderr.count("waiting for debuginfod to send program1\n") == 1


def test_one_failed_file_does_not_end_the_others(files, monkeypatch):
    asked = []

    def fail_first(path):
        asked.append(path)
        return 503 if path == asked[0] else files.get(path, 404)

    with web_server(fail_first) as url:
        monkeypatch.setenv("DEBUGINFOD_URLS", url)
        assert len(named()) == 2


def test_a_dead_server_hides_no_cached_file_and_leaves_no_mark(files, monkeypatch):
    with loopback_port(listens=False) as (_, dead), web_server(files.get) as live:
        monkeypatch.setenv("DEBUGINFOD_URLS", dead)
        assert "debuginfod (no answer" in notes() and not named()
        monkeypatch.setenv("DEBUGINFOD_URLS", live)
        assert len(samples_by("symbol", "perf.data", "--pid", "2")) == 1
        monkeypatch.setenv("DEBUGINFOD_URLS", dead)
        assert "work2" in named()


def test_a_silent_server_is_asked_once(files, monkeypatch):
    with loopback_port(listens=True) as (listener, url):
        monkeypatch.setenv("DEBUGINFOD_URLS", url)
        monkeypatch.setenv("DEBUGINFOD_TIMEOUT", "1")
        assert "set DEBUGINFOD_TIMEOUT" in notes()
        assert_asked_once(listener)


def test_a_silent_server_does_not_hold_up_a_live_one(files, monkeypatch):
    files.popitem()
    with loopback_port(listens=True) as (listener, silent):
        with web_server(lambda path: files.get(path, 404)) as live:
            monkeypatch.setenv("DEBUGINFOD_URLS", f"{silent} {live}")
            monkeypatch.setenv("DEBUGINFOD_TIMEOUT", "2")
            assert named() == {"work1", "work2"}
        assert_asked_once(listener)
