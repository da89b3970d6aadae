"""A JVM writes its perf map on request or at exit, and so often after the recording."""
import contextlib
import os
import re
import subprocess
from pathlib import Path

import pytest

from naming import notes, status_of
from perfdata_builder import Recording
from support import need, perf_record, program_source, record, run, samples_by

STEADY = "-Xbatch", "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Spinner::hotLoop"


@contextlib.contextmanager
def jvm(*flags):
    need("java", "javac", "jcmd")
    if not Path("Spinner.class").exists():
        run("javac", "-d", ".", program_source("Spinner.java"))
    with subprocess.Popen(["java", *STEADY, *flags, "Spinner"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True) as process:
        try:
            assert int(process.stdout.readline()) == process.pid
            yield process
        finally:
            process.kill()
            Path(f"/tmp/perf-{process.pid}.map").unlink(missing_ok=True)


def map_of(process):
    return Path(f"/tmp/perf-{process.pid}.map")


def attach(process, recorder=record):
    recorder("-F", 999, "-p", process.pid, "--", "sleep", "0.3")


def postdate(path):
    """Spares the test a wait."""
    later = os.stat(path).st_mtime + 5
    os.utime(path, (later, later))


def is_named():
    counts = samples_by("symbol")
    return sum(counts[name] for name in counts if "Spinner.hotLoop" in name) > counts.total() / 2


def suggested(program):
    return re.search(f"`({program} .*?)`", notes())[1].split()


@pytest.mark.parametrize("recorder", [record, perf_record])
def test_the_suggested_jcmd_names_an_earlier_recording(recorder):
    with jvm() as process:
        attach(process, recorder)
        assert not is_named()
        run("sleep", "1.1")
        run(*suggested("jcmd"))
        assert is_named()
        process.communicate()
        assert is_named()


def test_the_suggested_flags_give_a_map_at_exit():
    with jvm() as process:
        attach(process)
        flags = suggested("java")[1:]
    with jvm(*flags) as process:
        attach(process)
        run("sleep", "1.1")
        process.communicate()
        assert is_named()


def test_a_later_map_adds_to_the_names_in_the_recording():
    with jvm() as process:
        run("jcmd", process.pid, "Compiler.perfmap")
        lines = map_of(process).read_text().splitlines(keepends=True)
        # As if it had been written earlier, with one sampled address named already.
        hot = [line.split()[:2] for line in lines if "hotLoop" in line]
        map_of(process).write_text("".join(line for line in lines if "hotLoop" not in line) +
                                   "".join(f"{start} 0x1 early\n" for start, _ in hot))
        record("-F", 4000, "-p", process.pid, "--", "sleep", "1")
        assert not is_named()
        run("jcmd", process.pid, "Compiler.perfmap")
        assert is_named()


def test_the_map_of_another_jvm_with_the_same_pid_is_refused():
    with jvm() as first, jvm() as second:
        attach(first)
        first.communicate()
        run("jcmd", second.pid, "Compiler.perfmap")
        map_of(second).rename(map_of(first))
        postdate(map_of(first))
        assert not any("Spinner" in name for name in samples_by("symbol"))
        assert "another process with the same pid" in status_of("[JIT]")["problem"]


def test_the_map_of_a_living_later_process_is_refused_even_at_the_same_addresses():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as later:
        made = Recording(hostname=os.uname().nodename)
        made.mmap(later.pid, 0x10000, 0x1000, "//anon")
        made.sample(later.pid, 0x10010)
        path = made.write()
        map_of(later).write_text("10000 100 compiled\n")
        try:
            postdate(map_of(later))
            assert set(samples_by("symbol")) == {"compiled"}
            then = path.stat().st_mtime - 10
            os.utime(path, (then, then))
            assert "compiled" not in samples_by("symbol")
        finally:
            map_of(later).unlink()
