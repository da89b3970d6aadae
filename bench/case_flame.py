"""From a recording to a finished flame graph, beside only the first step of perf's way there."""
from harness import Bench, describe, faster


def run(bench: Bench) -> None:
    dumps, chains = bench.python_dumps(), bench.python_chains()
    ours = bench.sonde("flame", "-i", dumps, "-o", "flame.html")
    perf = bench.peer("perf", "script", "-i", dumps)
    bench.compare(f"`flame` beside `perf script` alone, stack dumps ({describe(dumps)})", ours,
                  [perf], faster(ours, perf, 10))

    ours = bench.sonde("flame", "-i", chains, "-o", "flame.html")
    perf = bench.peer("perf", "script", "-i", chains)
    bench.compare(f"`flame` beside `perf script` alone, `-g` ({describe(chains)})", ours, [perf],
                  faster(ours, perf, 1))
