"""Hundreds of short processes: a parallel build of Sonde, beside one process, sample for sample."""
import os
from dataclasses import replace

from harness import FOLDER, ROOT, Bench, Goal, info, need, output_of, repeated
from reading import PLAIN_CALL_GRAPH, beside_perf, python_chains


def run(bench: Bench) -> None:
    need("cmake")
    single = python_chains(bench)
    tree = FOLDER / "tree"
    # A compiler cache would leave nothing to profile.
    output_of("cmake", "-S", ROOT, "-B", tree, "-DCMAKE_C_COMPILER_LAUNCHER=")
    rate = min(bench.scale, 5)  # a higher rate takes less time than more builds
    data = bench.recording("build", "A parallel build, call chains", ["-F", 5000 * rate, "-g"],
                           repeated(bench.scale // rate,
                                    ["cmake", "--build", tree, "--clean-first", "--target", "sonde",
                                     "-j", len(os.sched_getaffinity(0))]))
    # By default perf has a row for each command too, and Sonde does not.
    work = replace(PLAIN_CALL_GRAPH, perf=f"{PLAIN_CALL_GRAPH.perf} --sort dso,symbol")
    ours, _ = beside_perf(bench, data, work)
    alone = bench.median_of(*PLAIN_CALL_GRAPH.commands(single.path)[0])
    cost = ours.seconds / info(data.path)["samples"] / alone.seconds * info(single.path)["samples"]
    bench.judge(Goal(f"a sample costs at most 2x one of a single process ({cost:.1f}x)", cost <= 2))
