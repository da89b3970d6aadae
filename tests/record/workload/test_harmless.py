"""A program behaves under each command and sampler as it does alone, for root and for others."""
import os
import platform
import shutil
import signal
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import pytest

from harm import Job
from support import (BUILD, IS_SANITIZED, NOBODY, SONDE, build, need, need_prctl_tracepoint,
                     need_root, paranoid_level, sonde)

IS_X86 = platform.machine() == "x86_64"
OTHER = 12345
# Each with whether it needs perf events, and ptrace.
COMMANDS = [
    ("record -e cpu-clock", True, False),
    ("record --off-cpu", True, False),
    ("record --sampler ptrace -F 5000", False, True),
    ("record -b --branch-sampler software", False, True),
    ("record -e cpu-clock --region-function step", True, True),
    ("stat -e task-clock", True, False),
    ("stat -e task-clock --region-function step", True, True),
    ("top --stdio -e cpu-clock", True, False),
    ("verbs --soft", False, False),
]


def signals(*actions, pause=0):
    """Each action is a method of Job and its argument, and is answered by one line."""
    def drive(job):
        assert job.next_line() == "ready"
        for method, argument in actions:
            getattr(job, method)(argument)
            job.next_line()
            time.sleep(pause)
        return job.finish(settle=0.1)
    return drive


def unanswered(method, argument, kills=False):
    def drive(job):
        assert job.next_line() == "ready"
        getattr(job, method)(argument)
        if kills:
            job.wait(60)
        return job.finish(settle=0 if kills else 0.1)
    return drive


class Case(NamedTuple):
    command: str
    lines: list  # the last ones that it prints alone
    status: int = 0
    drive: object = Job.finish
    ignored: tuple = ()


HANDLED = [signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGTSTP,
           signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGWINCH, signal.SIGRTMIN,
           signal.SIGABRT, signal.SIGIO]
REPORTED = [*(f"signal {number:d}" for number in HANDLED), "finished"]
WHOLE_CALLS = [f"{name}: 0 wrong" for name in (
    "socket_transfers waiting_for_all datagrams file_transfers reads_with_a_minimum socket_waits "
    "splice_waits terminal_waits partial_waits resets epoll_waits signal_waits aio_waits sleeps "
    "plain_sleeps polls futex_waits ring_waits").split()]
SANDBOXED = ["strict mode: 0", "own listener: 0"]
CASES = {
    "inheritance": Case("bystander inheritance", [], 7, ignored=(signal.SIGHUP, signal.SIGINT)),
    "abort": Case("bystander abort", [], -signal.SIGABRT),
    "signals to the process": Case("bystander handle_signals", REPORTED, 0,
                                   signals(*(("signal_process", number) for number in HANDLED))),
    "signals to the group": Case("bystander handle_signals", REPORTED, 0,
                                 signals(*(("signal_group", number) for number in HANDLED))),
    # Like any two of a kind, one to the group and one to the process merge if they come together.
    "one signal by turns": Case(
        "bystander handle_signals", ["ready", *["signal 15"] * 4, "finished"], 0,
        signals(*[("signal_group", signal.SIGTERM), ("signal_process", signal.SIGTERM)] * 2,
                pause=0.15)),
    "keys and a value": Case(
        "bystander handle_signals", ["signal 2", "signal 3", "signal 10 with a value", "finished"],
        0, signals(("type", b"\x03"), ("type", b"\x1c"), ("signal_with_value", signal.SIGUSR1))),
    "a group of its own": Case("bystander lead_group", ["ready", "signal 2", "finished"], 0,
                               signals(("type", b"\x03"))),
    "the terminal, from its own group": Case("bystander read_terminal", ["ready", "typed"], 0,
                                             signals(("type", b"typed\n"))),
    "the terminal, under timeout": Case("timeout 99 sh -c echo\\ \\>\\ ready;head\\ -1</dev/tty",
                                        ["typed"], 0, signals(("type", b"> typed\n"))),
    "a signal by executable": Case("bystander handle_signals", ["ready", "signal 15", "finished"],
                                   0, signals(("signal_executable", signal.SIGTERM))),
    "nohup": Case("bystander serve", ["ready", "finished"], 0,
                  unanswered("signal_group", signal.SIGHUP), (signal.SIGHUP,)),
    "in a script's background": Case("bystander serve", ["ready", "finished"], 0,
                                     unanswered("signal_process", signal.SIGINT), (signal.SIGINT,)),
    "Ctrl-C": Case("bystander serve", ["ready"], -signal.SIGINT, unanswered("type", b"\x03", True)),
    "terminated": Case("bystander serve", ["ready"], -signal.SIGTERM,
                       unanswered("signal_process", signal.SIGTERM, True)),
    "its own sandbox": Case("bystander sandbox", SANDBOXED),
    "switches": Case("switcher switch_under_timer", SANDBOXED),
    "interruptible calls": Case("interruptible", WHOLE_CALLS),
    "interruptible 32-bit calls": Case("interruptible32", WHOLE_CALLS),
    "raw ptrace": Case("bystander trace_children", ["asking to be traced: 0", "attaching: 0"]),
    "strace": Case("strace -f -o /dev/null sh -c bystander\\ abort;exit\\ 3", [], 3),
    "gdb": Case("gdb -q -nx -batch -return-child-result -ex run --args bystander whoami traced",
                [], 0),
    "LeakSanitizer": Case("leaky", [], 97),
    "setuid": Case("setuid whoami first", []),
    "unreadable setuid": Case("unreadable whoami first", []),
    "setuid child": Case("bystander run_helper ./setuid", ["status 0"]),
    "unreadable setuid child": Case("bystander run_helper ./unreadable", ["status 0"]),
    "late setuid exec": Case("bystander become_helper ./setuid",
                             [f"user {OTHER}, group {OTHER}, late, hello"]),
    "late unreadable exec": Case("bystander become_helper ./unreadable",
                                 [f"user {OTHER}, group {OTHER}, late, hello"]),
}


def make(name, folder):
    path = folder / name
    if path.exists():
        return
    if name in ("setuid", "unreadable"):
        need_root("making a setuid program")
        if os.statvfs(folder).f_flag & os.ST_NOSUID:
            pytest.skip("this machine ignores setuid")
        build("bystander.c", output=path)
        os.chown(path, OTHER, OTHER)
        path.chmod(0o6755 if name == "setuid" else 0o6111)
    elif name == "interruptible32":
        if not IS_X86:
            pytest.skip("runs a 32-bit x86 program")
        build("interruptible.c", "-static", compiler="i686-linux-gnu-gcc", output=path)
    elif name == "switcher":
        build("bystander.c", "-DSWITCHES", output=path)
    elif name in ("bystander", "interruptible", "leaky"):
        build(f"{name}.c", *["-fsanitize=address"] * (name == "leaky"), output=path)


@pytest.fixture(scope="module")
def folder():
    """Programs that every user may run, Sonde among them."""
    with tempfile.TemporaryDirectory(prefix="sonde-harm-") as name:
        os.chmod(name, 0o755)
        for program in SONDE, *BUILD.glob("libsonde-*.so"):
            shutil.copy(program, name)
        yield Path(name)


def options_for(user):
    if user == "root":
        need_root("running as root")
    if user == "root" or os.geteuid():
        return {}
    os.chown(".", NOBODY, NOBODY)
    return {"user": NOBODY, "group": NOBODY, "extra_groups": []}


def commands_for(user):
    has_events = paranoid_level() <= (98 if user == "root" else 2)
    # A sanitized `verbs` brings the sanitizer's runtime into the program.
    return [command for command, needs_events, needs_ptrace in COMMANDS
            if (has_events or not needs_events) and (IS_X86 or not needs_ptrace)
            and not (IS_SANITIZED and command.startswith("verbs"))]


# For a program that switches, an ordinary user has only the filter, which a sandbox notices.
@pytest.mark.parametrize("name, user", [(name, user) for name in CASES
                                        for user in ("root", "ordinary")
                                        if (name, user) != ("switches", "ordinary")])
def test_program_behaves_as_it_does_alone(name, user, folder, monkeypatch):
    case, options = CASES[name], options_for(user)
    words = [word.replace("\0", " ") for word in case.command.replace("\\ ", "\0").split(" ")]
    for program in "bystander", *(Path(word).name for word in words):
        make(program, folder)
    words = [str(folder / word) if word.startswith("./") else word for word in words]
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    need(words[0])
    commands = commands_for(user)
    if name == "switches":
        need_prctl_tracepoint()

    def outcome(*prefix):
        with Job([*prefix, *words], case.ignored, **options) as job:
            return case.drive(job), job.messages

    (lines, status), messages = outcome()
    if case.lines is SANDBOXED and "seccomp mode 0" not in lines:
        pytest.skip("this machine runs the tests under a seccomp filter")
    assert (lines[len(lines) - len(case.lines):], status) == (case.lines, case.status), messages
    for command in commands:
        measured, messages = outcome("sonde", *command.split(), "--")
        assert measured == (lines, status), (command, messages)
        if command.startswith("record"):
            info = sonde("info")
            assert "wrote perf.data" in messages and "not finished" not in info.stderr + info.stdout


@pytest.mark.parametrize("program", ["interruptible", "interruptible32"])
def test_calls_are_whole_under_a_filter_like_that_of_docker(program, folder):
    if not IS_X86:
        pytest.skip("ptrace is for x86-64")
    make(program, folder)
    with Job([build("ptrace_deny.c"), SONDE, "record", "--", folder / program]) as job:
        assert job.finish() == (WHOLE_CALLS, 0), job.messages
