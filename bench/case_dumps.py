"""Reading what `perf record --call-graph dwarf` writes, which is mostly unwinding."""
from harness import Bench, describe, faster, under_mb


def run(bench: Bench) -> None:
    data = bench.python_dumps()
    report = ["report", "--stdio", "--no-inline", "-g", "caller", "-i", str(data)]
    ours, perf, samply = bench.sonde(*report), bench.peer("perf", *report), bench.samply(data)
    bench.compare(f"`report --no-inline`, stack dumps ({describe(data)})", ours, [perf, samply],
                  faster(ours, perf, 15), faster(ours, samply, 1, "samply"), under_mb(ours, 100))

    ours, perf = bench.sonde("script", "-i", data), bench.peer("perf", "script", "-i", data)
    bench.compare("`script` with inlined frames, same file", ours, [perf], faster(ours, perf, 15))
