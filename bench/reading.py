"""The recordings that several cases read, and the commands that read them on both sides."""
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import same_work
from harness import SONDE, Bench, Failed, Recording, Timing, Word, output_of, python_workload


@dataclass(frozen=True)
class Work:
    title: str
    ours: str
    perf: str
    check: Callable[[str, str], str] | None = None

    def commands(self, data: Path) -> tuple[list[Word], list[Word]]:
        return [SONDE, *self.ours.split(), "-i", data], ["perf", *self.perf.split(), "-i", data]


CALL_GRAPH = Work("`report --all --callees`", "report --all --callees",
                  "report --stdio --children --inline -g caller", same_work.trees)
PLAIN_CALL_GRAPH = Work("`report --all --callees --no-inline`",
                        "report --all --callees --no-inline",
                        "report --stdio --children --no-inline -g caller",
                        same_work.trees)
FLAT = Work("`report`, flat", "report --all --no-children -g none",
            "report --stdio --no-children -g none", same_work.shares)
LINES = Work("`report --sort srcline`, flat", "report --sort srcline --no-children -g none",
             "report --stdio --sort srcline --no-children -g none", same_work.shares)
SCRIPT = Work("`script --inline`", "script --inline", "script --inline", same_work.listings)
FLAME = Work("`flame`", "flame -o flame.html", "script --inline")


def python_dumps(bench: Bench) -> Recording:
    """About 250 MB."""
    return bench.recording("python-dumps", "Python, stack dumps",
                           ["-F", 10000, "--call-graph", "dwarf"],
                           python_workload(f"{bench.scale * (0.5 if bench.is_quick else 3)}s"))


def python_chains(bench: Bench) -> Recording:
    """About 200,000 samples."""
    return bench.recording("python-chains", "Python, call chains", ["-F", 25000, "-g"],
                           python_workload(f"{bench.scale * (0.5 if bench.is_quick else 8)}s"))


def beside_perf(bench: Bench, recording: Recording, work: Work,
                *more: list[Word]) -> tuple[Timing, list[Timing | None]]:
    """Adds the row. Returns Sonde's timing, and those of perf and of `more` commands."""
    our_command, perf_command = work.commands(recording.path)
    if work.check and bench.has_peers:
        difference = work.check(output_of(*our_command), output_of(*perf_command))
        if difference:
            raise Failed(f"{recording.title}, {work.title}: {difference}")
    ours, peers = bench.race(our_command, perf_command, *more)
    bench.add_reading(recording, work.title, ours, peers[0])
    return ours, peers
