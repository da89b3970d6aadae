"""From a recording to a finished flame graph, beside only the first step of perf's way there."""
from harness import Bench, faster
from reading import FLAME, beside_perf, python_chains, python_dumps


def run(bench: Bench) -> None:
    for data, factor in (python_dumps(bench), 10), (python_chains(bench), 1):
        ours, (perf,) = beside_perf(bench, data, FLAME)
        bench.judge(faster(ours, perf, factor))
