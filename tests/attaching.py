"""A running program and a running recorder, kept in step by their output."""
import contextlib
import os
import signal
import subprocess

from support import SONDE, build, need_perf_events


class Server(subprocess.Popen):
    """tests/programs/attach_server.c"""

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


class Recorder(subprocess.Popen):
    def __init__(self, *arguments, sonde=SONDE, **options):
        need_perf_events()
        super().__init__([sonde, "record", *map(str, arguments)], text=True,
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
