"""What the cases share: timing commands, keeping recordings, and stating goals.

A case is a file case_NAME.py with `def run(bench: Bench) -> None`:

    ours, (perf,) = bench.race([SONDE, "stat", "true"], ["perf", "stat", "true"])
    bench.compare("`stat true`", ours, [perf], faster(ours, perf, 2), under_mb(ours, 20))

A command that starts with "perf" runs the one of peer_perf.py. reading.py has more for cases
that read a recording. A case multiplies the size of its input by `bench.scale`, which scale.py
sets to 10.
"""
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import peer_perf
from tables import BESIDE_PERF, BESIDE_SAMPLY, RECORDINGS, Table

ROOT = Path(__file__).resolve().parent.parent
SONDE = ROOT / "build" / "sonde"
FOLDER = ROOT / "build" / "bench"
PYTHON = Path("/usr/bin/python3")
WORKLOAD = Path(os.environ.get("WORKLOAD") or ROOT / "bench" / "workload.py").resolve()
SAMPLY = os.environ.get("SAMPLY") or "samply"
# In each round a quick command runs several times.
TURN_SECONDS, RUNS_IN_A_TURN = 0.5, 5
# A slow command is not repeated once it has three runs that took this long together.
PATIENCE_SECONDS = 10.0
TIMEOUT_SECONDS = 120

Word = str | int | Path


class Unavailable(Exception):
    """The case needs something that this machine lacks."""


class Failed(Exception):
    """A command gave an error."""


@dataclass(frozen=True)
class Timing:
    tool: str
    seconds: float
    megabytes: float = 0  # the largest resident set of any one process
    finished: bool = True  # otherwise `seconds` is the timeout

    @property
    def time(self) -> str:
        if not self.finished:
            return f"over {self.seconds:.0f} s"
        return f"{self.seconds:.{3 if self.seconds < 1 else 2 if self.seconds < 10 else 1}f} s"

    @property
    def memory(self) -> str:
        return f"{self.megabytes:,.0f} MB" if self.finished else ""

    def times(self, ours: "Timing") -> str:
        ratio = self.seconds / ours.seconds
        return f"{'' if self.finished else 'over '}{ratio:.{1 if ratio < 10 else 0}f}"

    def __str__(self) -> str:
        return f"{self.time}, {self.memory}" if self.finished else self.time


@dataclass(frozen=True)
class Recording:
    title: str
    path: Path


@dataclass(frozen=True)
class Goal:
    text: str
    is_met: bool | None  # None: the peer that it names did not run
    is_for_any_size: bool = False

    @property
    def verdict(self) -> str:
        return {True: "met", False: "**missed**", None: "not measured"}[self.is_met]


def faster(ours: Timing, peer: Timing | None, factor: float, name: str = "perf") -> Goal:
    text = f"ahead of {name}" if factor == 1 else f"{factor:g}x faster than {name}"
    if not peer:
        return Goal(text, None)
    return Goal(f"{text} ({peer.times(ours)}x)", peer.seconds >= factor * ours.seconds)


def under_mb(ours: Timing, megabytes: int) -> Goal:
    return Goal(f"under {megabytes} MB", ours.megabytes < megabytes)


def within_twice(ours: Timing, peer: Timing) -> Goal:
    return Goal(f"at most 2x {peer.tool}'s time ({ours.seconds / peer.seconds:.1f}x)",
                ours.seconds <= 2 * peer.seconds, is_for_any_size=True)


def repeated(times: int, command: Sequence[Word]) -> list[Word]:
    loop: list[Word] = ["sh", "-c", f'for turn in $(seq {times}); do "$@"; done', "sh"]
    return [*(loop if times > 1 else []), *command]


def launch(command: Sequence[Word], cache: Word) -> tuple[list[str], dict[str, str]]:
    """The words and the environment. A home of our own keeps out the user's ~/.perfconfig."""
    words = [str(word) for word in command]
    variables = {name: value for name, value in os.environ.items()
                 if name not in ("DEBUGINFOD_URLS", "MAKEFLAGS", "PERF_BUILDID_DIR")}
    variables |= {"HOME": str(FOLDER / "home"), "XDG_CACHE_HOME": str(cache)}
    if words[0] != "perf":
        return words, variables
    perf, perf_variables = peer_perf.command_and_variables()
    return perf + words[1:], variables | perf_variables


def is_installed(tool: Word) -> bool:
    return bool(shutil.which(launch([tool], "")[0][0]))


def need(*tools: Word) -> None:
    for tool in tools:
        if not is_installed(tool):
            raise Unavailable(f"{tool} is not installed")


def python_workload(amount: str) -> list[Word]:
    """`amount` is a number of rounds, or CPU time such as "3s"."""
    need(PYTHON)
    return [PYTHON, WORKLOAD, amount]


def samply_import(recording: Recording) -> list[Word]:
    return [SAMPLY, "import", "--save-only", "-o", FOLDER / "samply.json", recording.path]


def perf_record() -> list[Word]:
    """Recent kernels refuse perf's call chains to a user who may not see the kernel's."""
    level = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    return ["perf", "record", *(["--user-callchains"] if os.geteuid() and level > 1 else [])]


def failure(command: Sequence[Word], stderr: str) -> Failed:
    return Failed(f"`{' '.join(map(str, command))}` failed: {stderr.strip()[-500:]}")


def output_of(*command: Word) -> str:
    """Runs a command in build/bench, untimed."""
    words, variables = launch(command, FOLDER / "cache")
    result = subprocess.run(words, cwd=FOLDER, capture_output=True, env=variables,
                            stdin=subprocess.DEVNULL, text=True, errors="replace")
    if result.returncode:
        raise failure(command, result.stderr)
    return result.stdout


def info(recording: Path) -> Any:
    return json.loads(output_of(SONDE, "info", "--json", "-i", recording))


def time_once(command: Sequence[Word], timeout: float = TIMEOUT_SECONDS) -> Timing:
    """Runs a command in build/bench with an empty cache, and discards its output."""
    need("time", command[0])
    tool = Path(str(command[0])).name
    with tempfile.TemporaryDirectory(dir=FOLDER) as cache, tempfile.TemporaryFile() as stderr:
        # Our own child would start from Python's peak memory; a child of GNU time does not.
        peak = Path(cache, "peak")
        words, variables = launch(command, cache)
        start = time.perf_counter()
        child = subprocess.Popen(["time", "-f", "%M", "-o", peak, *words], cwd=FOLDER,
                                 env=variables, stdin=subprocess.DEVNULL,
                                 stdout=subprocess.DEVNULL, stderr=stderr, start_new_session=True)
        exit_signal = os.pidfd_open(child.pid)
        try:
            select.select([exit_signal], [], [], timeout)
            seconds = time.perf_counter() - start
        finally:
            os.close(exit_signal)
            finished = child.poll() is not None
            if not finished:
                os.killpg(child.pid, signal.SIGKILL)
                child.wait()
        if not finished:
            return Timing(tool, timeout, finished=False)
        if child.returncode:
            stderr.seek(0)
            raise failure(command, stderr.read().decode(errors="replace"))
        return Timing(tool, seconds, int(peak.read_text()) * 1024 / 1e6)


def take_turn(command: Sequence[Word], timings: list[Timing], most_runs: int) -> None:
    if not all(timing.finished for timing in timings) or \
            (len(timings) >= 3 and sum(timing.seconds for timing in timings) > PATIENCE_SECONDS):
        return
    spent = 0.0
    for _ in range(most_runs):
        timings.append(time_once(command))
        spent += timings[-1].seconds
        if spent >= TURN_SECONDS:
            break


def middle(timings: Sequence[Timing]) -> Timing:
    if not timings[-1].finished:
        return timings[-1]
    return Timing(timings[0].tool, median(timing.seconds for timing in timings),
                  median(timing.megabytes for timing in timings))


class Bench:
    """Gathers rows for tables, and goals. In quick mode a case should do less, if it can."""
    has_peers = True

    def __init__(self, is_quick: bool) -> None:
        self.is_quick = is_quick
        self.scale = 1
        self.runs = 1 if is_quick else 5
        self.tables: dict[Table, list[Sequence[str]]] = {}
        self.goals: list[tuple[str, Goal]] = []
        self.case = self.work = ""  # of the latest row
        (FOLDER / "home").mkdir(parents=True, exist_ok=True)

    def run_case(self, case: Callable[["Bench"], None]) -> None:
        case(self)

    def race(self, ours: Sequence[Word],
             *peers: Sequence[Word]) -> tuple[Timing, list[Timing | None]]:
        """Medians, of turns that alternate so that a change in the machine's speed falls on all.

        A peer's is None if it is not installed.
        """
        commands = [ours, *peers]
        timings: list[list[Timing]] = [[] for _ in commands]
        for _ in range(self.runs):
            for command, own in zip(commands, timings):
                if command is ours or (self.has_peers and is_installed(command[0])):
                    take_turn(command, own, 1 if self.is_quick else RUNS_IN_A_TURN)
        if not timings[0][-1].finished:
            raise failure(ours, f"it took {timings[0][-1]}")
        return middle(timings[0]), [middle(own) if own else None for own in timings[1:]]

    def median_of(self, *command: Word) -> Timing:
        return self.race(command)[0]

    def sonde(self, *arguments: Word) -> Timing:
        return self.median_of(SONDE, *arguments)

    def recording(self, name: str, title: str, options: Sequence[Word],
                  command: Sequence[Word]) -> Recording:
        """perf's, kept as build/bench/NAME.data until perf, the command or its files change."""
        need("perf", command[0])
        name += f"-x{self.scale}" if self.scale > 1 else ""
        path, stamp = FOLDER / f"{name}.data", FOLDER / f"{name}.command"
        line = [*perf_record(), "-q", "-o", path, *options, "--", *command]
        files = [shutil.which(str(command[0])) or "", *(set(command) & {WORKLOAD})]
        recipe = f"{output_of('perf', '--version')}{line} {list(map(os.path.getmtime, files))}"
        if not (path.exists() and stamp.exists() and stamp.read_text() == recipe):
            stamp.unlink(missing_ok=True)
            path.unlink(missing_ok=True)
            output_of(*line)
            os.sync()  # or the disk would be busy while the file is read
            stamp.write_text(recipe)
        if self.has_peers and title not in (row[0] for row in self.tables.get(RECORDINGS, [])):
            self.add(RECORDINGS, title, *describe(path))
        return Recording(title, path)

    def add(self, table: Table, *cells: str) -> None:
        self.tables.setdefault(table, []).append(cells)
        print("  " + "; ".join(filter(None, cells)), file=sys.stderr, flush=True)

    def judge(self, *goals: Goal) -> None:
        """For the latest row."""
        self.goals += [(self.work, goal) for goal in goals]

    def row(self, work: str, ours: str, others: str, *goals: Goal) -> None:
        self.work = work
        self.add(Table(f"Case `{self.case}`", ("work", "Sonde", "others"), 3), work, ours, others)
        self.judge(*goals)

    def compare(self, work: str, ours: Timing, peers: Sequence[Timing | None],
                *goals: Goal) -> None:
        others = [f"{peer.tool} {peer} ({peer.times(ours)}x the time)" for peer in peers if peer]
        self.row(work, str(ours), "; ".join(others), *goals)

    def add_reading(self, recording: Recording, command: str, ours: Timing,
                    perf: Timing | None) -> None:
        assert perf, "it has made the recording"
        self.work = f"{recording.title}: {command}"
        self.add(BESIDE_PERF, recording.title, command, *side_by_side(ours, perf))

    def add_samply(self, recording: Recording, ours: Timing, samply: Timing | None) -> None:
        if samply:
            self.add(BESIDE_SAMPLY, recording.title, *side_by_side(ours, samply))


def side_by_side(ours: Timing, peer: Timing) -> list[str]:
    return [ours.time, peer.time, peer.times(ours), ours.memory, peer.memory]


def describe(recording: Path) -> list[str]:
    paths = output_of(SONDE, "export", "--format", "folded", "-i", recording).count("\n")
    return [f"{info(recording)['samples']:,}", f"{paths:,}",
            f"{recording.stat().st_size / 1e6:,.0f} MB"]
