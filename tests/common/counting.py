"""What the tests of `sonde stat` share."""
import contextlib
import csv
import json
import os
import subprocess
from pathlib import Path

import pytest

from support import SONDE, build, need_perf_events, need_root, perf, run, sonde


@pytest.fixture(scope="session", name="counted")
def counted_program(tmp_path_factory):
    """Static, so that no call faults in a library or the dynamic linker."""
    return build("counted.c", "-static", output=tmp_path_factory.mktemp("counted") / "counted")


def stat(*arguments, **options):
    need_perf_events()
    sonde("stat", "--json", "-o", "counts.json", *arguments, **options)
    return json.loads(Path("counts.json").read_text())


def values(row):
    """By name, without the u that an ordinary user's events get."""
    return {event["name"].removesuffix(":u"): event["value"] for event in row["events"]}


def columns(path):
    lines = Path(path).read_text().splitlines()
    return list(csv.reader(line for line in lines if line and not line.startswith("#")))


def perf_columns(*arguments, **options):
    perf("stat", "-x,", "-o", "perf.csv", *arguments, **options)
    # perf 6.12 names the PMU behind an event when it shows each CPU.
    return [[cell.removesuffix(" [software]") for cell in row] for row in columns("perf.csv")]


def sonde_columns(*arguments, **options):
    need_perf_events()
    sonde("stat", "-x,", "-o", "sonde.csv", *arguments, **options)
    return columns("sonde.csv")


def with_tracefs():
    """The start of a command that runs the rest where tracefs is mounted."""
    need_root("tracefs")
    prefix = ["unshare", "-m", "sh", "-c", "[ -d /sys/kernel/tracing/events ] || "
              'mount -t tracefs none /sys/kernel/tracing && exec "$@"', "sh"]
    if run(*prefix, "test", "-d", "/sys/kernel/tracing/events/syscalls", status=None).returncode:
        pytest.skip("this kernel has no syscall events, or tracefs cannot be mounted")
    return prefix


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, bufsize=0, **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Controlled:
    """A `sonde stat` that starts disabled, and whose acknowledgements tell when it is ready."""

    def __init__(self, *arguments, **options):
        need_perf_events()
        (commands, self.commands), (self.answers, answers) = os.pipe(), os.pipe()
        self.process = subprocess.Popen(
            [SONDE, "stat", "--json", "-o", "counts.json", "-D", "-1", "--control",
             f"fd:{commands},{answers}", *map(str, arguments)],
            pass_fds=(commands, answers), bufsize=0, **options)
        os.close(commands)
        os.close(answers)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        with self.process:
            self.process.kill()
        os.close(self.commands)
        os.close(self.answers)

    def tell(self, command):
        os.write(self.commands, f"{command}\n".encode())
        assert os.read(self.answers, 16).startswith(b"ack")

    def result(self):
        assert self.process.wait(timeout=60) == 0
        return json.loads(Path("counts.json").read_text())
