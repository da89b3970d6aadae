"""Reading what `perf record -g` writes, which is mostly naming and counting."""
from harness import Bench, Goal, describe, faster, under_mb

FLAT = ("report", "--stdio", "--no-children", "-g", "none")


def run(bench: Bench) -> None:
    data = bench.python_chains()
    trees = ["report", "--stdio", "-g", "caller", "-i", str(data)]
    ours, perf = bench.sonde(*trees), bench.peer("perf", *trees)
    bench.compare(f"call-graph report, `-g` ({describe(data)})", ours, [perf],
                  faster(ours, perf, 20), under_mb(ours, 200))

    ours, flat = bench.sonde(*FLAT, "-i", data), bench.peer("perf", *FLAT, "-i", data)
    bench.compare("flat report, same file", ours, [flat], faster(ours, flat, 3))

    lines = ["report", "--stdio", "--sort", "srcline", "-i", str(data)]
    ours, perf = bench.sonde(*lines), bench.peer("perf", *lines, timeout=20)
    bench.compare("`report --sort srcline`, same file", ours, [perf],
                  Goal("within 8 of perf's flat reports",
                       ours.seconds <= 8 * flat.seconds if flat else None))
