"""Runs a program on a terminal of its own, signals it, and tells what became of it."""
import contextlib
import ctypes
import fcntl
import os
import pty
import select
import signal
import subprocess
import termios
import time

CATCHABLE = set(signal.Signals) - {signal.SIGKILL, signal.SIGSTOP}


class Job(subprocess.Popen):
    """Lines of its output that start with "> " are the program's."""

    def __init__(self, command, ignored=(), has_terminal=True, **options):
        self.terminal, far_end = pty.openpty()

        def begin():
            if has_terminal:
                fcntl.ioctl(far_end, termios.TIOCSCTTY, 0)
            for number in CATCHABLE:
                signal.signal(number, signal.SIG_IGN if number in ignored else signal.SIG_DFL)

        with open(f"messages.{os.getpid()}", "w+") as messages:
            super().__init__([str(word) for word in command], stdin=subprocess.PIPE, bufsize=0,
                             stdout=subprocess.PIPE, stderr=messages, start_new_session=True,
                             preexec_fn=begin, **options)
        os.close(far_end)
        self.lines = []

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        os.close(self.terminal)
        super().__exit__(None, None, None)

    @property
    def messages(self):
        with open(f"messages.{os.getpid()}", errors="backslashreplace") as file:
            return file.read()

    def next_line(self):
        """None at the end of the output."""
        while True:
            is_ready = select.select([self.stdout], [], [], 60)[0]
            assert is_ready, (self.args, self.lines, self.messages)
            line = self.stdout.readline().decode(errors="backslashreplace")
            if not line:
                return None
            if line.startswith("> "):
                self.lines.append(line[2:].rstrip("\n"))
                return self.lines[-1]

    def signal_process(self, number):
        os.kill(self.pid, number)

    def signal_group(self, number):
        os.killpg(self.pid, number)

    def signal_executable(self, number):
        """As `kill $(pidof ...)` does."""
        with open(f"/proc/{self.pid}/task/{self.pid}/children") as children:
            family = [self.pid, *map(int, children.read().split())]
        for pid in family:
            if os.path.samefile(f"/proc/{pid}/exe", f"/proc/{self.pid}/exe"):
                os.kill(pid, number)

    def signal_with_value(self, number):
        ctypes.CDLL(None).sigqueue(self.pid, number, ctypes.c_void_p(1))

    def type(self, key):
        os.write(self.terminal, key)

    def finish(self, settle=0):
        """Its lines and status. In `settle` seconds, a signal too many would have come."""
        time.sleep(settle)
        self.stdin.close()
        while self.next_line() is not None:
            continue
        return self.lines, self.wait(60)
