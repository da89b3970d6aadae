"""What it costs a program to switch measuring on or off, and to be sampled by ptrace."""
import os
from statistics import median

from harness import FOLDER, ROOT, SONDE, Bench, Goal, Word, need, output_of, python_workload

CONTROL = ("--control", "fifo:ctl,ack")


def microseconds(bench: Bench, means: str, *recorder: Word) -> float:
    prefix = [*recorder, "-q", "-o", "switches.data", "--"] if recorder else []
    return float(output_of(*prefix, FOLDER / "switches", means, 10 * bench.scale)) / 1000


def switches(bench: Bench) -> None:
    need("gcc", "perf")
    output_of("gcc", "-O2", f"-I{ROOT}/include", ROOT / "bench" / "switches.c", "-o", "switches")
    for name in "ctl", "ack":
        (FOLDER / name).unlink(missing_ok=True)
        os.mkfifo(FOLDER / name)
    perf = microseconds(bench, "fifo", "perf", "record", "--no-bpf-event", *CONTROL)
    beside = f"perf's control FIFO {perf:.1f} µs"
    for work, means in ("prctl", "prctl"), ("`<sonde/region.h>`", "header"):
        ours = microseconds(bench, means, SONDE, "record")
        bench.row(f"one switch by {work}", f"{ours:.1f} µs", beside,
                  Goal("ahead of perf", ours < perf))
    ours = microseconds(bench, "prctl", SONDE, "record", "--seccomp-regions")
    bench.row("one switch by prctl, through the filter", f"{ours:.1f} µs", beside)
    ours = microseconds(bench, "fifo", SONDE, "record", *CONTROL)
    bench.row("one switch by `--control`", f"{ours:.1f} µs", beside)
    ours = microseconds(bench, "function", SONDE, "record", "--region-function", "watched")
    bench.row("one switch by `--region-function`", f"{ours:.1f} µs", beside)
    plain = microseconds(bench, "other", SONDE, "record", "--no-regions")
    for flag in "--regions", "--seccomp-regions":
        watched = microseconds(bench, "other", SONDE, "record", flag)
        bench.row(f"another system call under `{flag}`", f"{watched * 1000:.0f} ns",
                  f"without it {plain * 1000:.0f} ns")


def ptrace_slowdown(bench: Bench) -> None:
    need("time")
    workload = python_workload(str(bench.scale * (10 if bench.is_quick else 50)))

    def seconds(*recorder: Word) -> float:
        output_of(*recorder, "time", "-f", "%e", "-o", "elapsed", *workload)
        return float((FOLDER / "elapsed").read_text())

    pairs = [(seconds(SONDE, "record", "--sampler", "ptrace", "-o", "ptrace.data", "--"), seconds())
             for _ in range(bench.runs)]
    traced, alone = median(pair[0] for pair in pairs), median(pair[1] for pair in pairs)
    bench.row("Python under `record --sampler ptrace`",
              f"{traced:.2f} s ({traced / alone - 1:+.0%})", f"alone {alone:.2f} s")


def run(bench: Bench) -> None:
    switches(bench)
    ptrace_slowdown(bench)
