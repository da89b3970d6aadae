"""What recording costs: time to start and stop, bytes, lost samples, the program's own speed."""
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from harness import (FOLDER, SONDE, Bench, Goal, Word, info, need, output_of, perf_record,
                     python_workload, repeated, time_once)

STACK_ROOTS = {"_start", "clone", "clone3", "__clone", "__clone3"}


@dataclass(frozen=True)
class Run:
    seconds: float
    bytes_per_sample: float
    lost: int


def start_and_stop(bench: Bench) -> None:
    arguments = ("-o", "true.data", "--", *repeated(bench.scale, ["true"]))
    ours, (perf,) = bench.race([SONDE, "record", *arguments], ["perf", "record", *arguments])
    # Most of perf's time is a wait for the thread that watches BPF programs.
    lean = bench.median_of("perf", "record", "--no-bpf-event", *arguments)
    bench.compare("`record -- true`", ours, [perf, replace(lean, tool="`perf --no-bpf-event`")],
                  Goal("0.15 of perf's time",
                       ours.seconds <= 0.15 * perf.seconds if perf else None))


def record(recorder: list[Word], data: Path, workload: list[Word]) -> Run:
    """Times the program alone, without the recorder's start and finish."""
    data.unlink(missing_ok=True)
    elapsed = FOLDER / "elapsed"
    output_of(*recorder, "-F", 10000, "--call-graph", "dwarf", "-o", data, "--",
              "time", "-f", "%e", "-o", elapsed, *workload)
    totals = info(data)
    return Run(float(elapsed.read_text()), data.stat().st_size / totals["samples"], totals["lost"])


def whole_share(data: Path) -> float:
    whole = total = 0
    for line in output_of(SONDE, "export", "--format", "folded", "-i", data).splitlines():
        frames, count = line.rsplit(" ", 1)
        whole += int(count) if frames.split(";")[1] in STACK_ROOTS else 0
        total += int(count)
    return whole / total


def whole_stacks(bench: Bench) -> None:
    workload = python_workload(str(bench.scale * (10 if bench.is_quick else 15)))
    our_data, perf_data = FOLDER / "whole-sonde.data", FOLDER / "whole-perf.data"
    # Many short turns, so that a change in the machine's speed falls on all three.
    turns = [(time_once(workload).seconds, record([SONDE, "record"], our_data, workload),
              record([*perf_record(), "--no-bpf-event", "-B", "-N"], perf_data, workload))
             for _ in range(5 * bench.runs)]
    alone = median(turn[0] for turn in turns)
    ours, perf = turns[-1][1:]
    our_cost = median(turn[1].seconds / turn[0] - 1 for turn in turns)
    perf_cost = median(turn[2].seconds / turn[0] - 1 for turn in turns)
    against_perf = median(turn[1].seconds / turn[2].seconds for turn in turns)
    our_lost, perf_lost = sum(t[1].lost for t in turns), sum(t[2].lost for t in turns)
    smaller, whole = perf.bytes_per_sample / ours.bytes_per_sample, whole_share(our_data)

    bench.row("recording stacks at 10 kHz: bytes a sample", f"{ours.bytes_per_sample:,.0f}",
              f"perf {perf.bytes_per_sample:,.0f} ({smaller:.1f}x)",
              Goal("30x smaller", smaller >= 30))
    bench.row("same: samples lost in all runs", f"{our_lost:,}", f"perf {perf_lost:,}",
              Goal("none", our_lost == 0))
    bench.row("same: stacks that reach `_start` or the thread's start", f"{whole:.2%}",
              f"perf's file {whole_share(perf_data):.2%}", Goal("99.5%", whole >= 0.995))
    bench.row(f"same: the program's time ({alone:.2f} s alone)",
              f"{our_cost:+.0%}", f"perf {perf_cost:+.0%} (turn by turn, {against_perf:.2f}x)",
              Goal("slowed no more than under perf", against_perf <= 1))
    perf_data.unlink()


def run(bench: Bench) -> None:
    need("perf", "time")
    start_and_stop(bench)
    whole_stacks(bench)
