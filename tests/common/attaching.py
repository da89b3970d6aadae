"""A running program and a running recorder, kept in step by their output."""
import contextlib
import ctypes
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import SONDE, build, need_perf_events, on_the_clock


class Server(subprocess.Popen):
    """tests/record/programs/attach_server.c"""

    def __init__(self, *arguments, program=None, **options):
        super().__init__([program or build("attach_server.c"), *map(str, arguments)], text=True,
                         stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)
        assert self.stdout.readline() == "ready\n"

    def do(self, *lines):
        for line in lines:
            print(line, file=self.stdin, flush=True)
            assert self.stdout.readline() == "done\n"

    def second_tid(self):
        tids = map(int, os.listdir(f"/proc/{self.pid}/task"))
        return next(tid for tid in tids if tid != self.pid)


def need_ptrace_attach():
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if scope.exists() and int(scope.read_text()) > (0 if os.geteuid() else 2):
        pytest.skip("this user may not trace a process that is not a child (Yama)")


class Recorder(subprocess.Popen):
    def __init__(self, *arguments, sonde=SONDE, **options):
        need_perf_events()
        super().__init__([sonde, "record", *map(str, on_the_clock(arguments))], text=True,
                         stderr=subprocess.PIPE, **options)
        self.said = ""

    def await_line(self, start):
        """The rest of the next message that starts so."""
        for line in self.stderr:
            self.said += line
            if line.startswith(f"sonde: {start}"):
                return line.removeprefix(f"sonde: {start}")
        raise AssertionError(self.said)

    def next_file(self):
        return self.await_line("wrote ").split(": ")[0]


@contextlib.contextmanager
def recording(*arguments, **options):
    """Records during the block, then presses Ctrl-C."""
    with Recorder(*arguments, **options) as recorder:
        try:
            recorder.await_line("recording;")
            yield recorder
        finally:
            recorder.send_signal(signal.SIGINT)
            recorder.said += recorder.stderr.read()
    assert recorder.returncode == 0, recorder.said


class Session:
    """A recorder whose program works only when asked, so that a test needs no sleeps."""

    def __init__(self, *options, flags=(), **popen):
        self.recorder = subprocess.Popen(
            [SONDE, "record", *options, "--", build("on_request.c", *flags)], text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            start_new_session=True, **popen)

    def __enter__(self):
        self.work(0)
        return self

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.recorder.pid, signal.SIGKILL)
        self.recorder.__exit__(None, None, None)

    def work(self, ms):
        print(ms, file=self.recorder.stdin, flush=True)
        self.program = int(self.recorder.stdout.readline())

    def finish(self):
        """Ends the program's input, and returns what the recorder said."""
        said = self.recorder.communicate(timeout=60)[1]
        assert self.recorder.returncode == 0, said
        return said


def is_waiting(tid):
    """For a stopped thread: whether it was in a system call, other than to wake another."""
    number, *arguments = Path(f"/proc/{tid}/syscall").read_text().split()
    private_futex_wake = "0x81"
    return number != "-1" and arguments[1] != private_futex_wake


@contextlib.contextmanager
def only_first_thread_running(pid):
    seize, interrupt, resume, detach, all_children = 0x4206, 0x4207, 7, 17, 0x40000000
    ptrace = ctypes.CDLL(None).ptrace
    threads = [tid for tid in map(int, os.listdir(f"/proc/{pid}/task")) if tid != pid]
    held = [tid for tid in threads if ptrace(seize, tid, None, None) == 0]
    if not held:
        pytest.skip("this user may not use ptrace")
    for tid in held:
        # Only while it waits for work: at other times it may hold a lock.
        while True:
            ptrace(interrupt, tid, None, None)
            os.waitpid(tid, all_children)
            if is_waiting(tid):
                break
            ptrace(resume, tid, None, None)
            time.sleep(0.001)
    try:
        yield
    finally:
        for tid in held:
            ptrace(detach, tid, None, None)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.03)
