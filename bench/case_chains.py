"""Reading what `perf record -g` writes, which is mostly naming and counting."""
from harness import Bench, faster, under_mb
from reading import CALL_GRAPH, FLAT, LINES, beside_perf, python_chains


def run(bench: Bench) -> None:
    data = python_chains(bench)
    for work, factor in (CALL_GRAPH, 20), (FLAT, 5), (LINES, 10):
        ours, (perf,) = beside_perf(bench, data, work)
        bench.judge(faster(ours, perf, factor), under_mb(ours, 200))
