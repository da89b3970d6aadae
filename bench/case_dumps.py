"""Reading what `perf record --call-graph dwarf` writes, which is mostly unwinding."""
from harness import Bench, faster, python_workload, samply_import, under_mb, within_twice
from reading import CALL_GRAPH, PLAIN_CALL_GRAPH, SCRIPT, beside_perf, python_dumps


def five_gigabytes(bench: Bench) -> None:
    data = bench.recording("huge", "Python, 64 s of stack dumps",
                           ["-F", 10000, "--call-graph", "dwarf"], python_workload("64s"))
    ours, _ = beside_perf(bench, data, PLAIN_CALL_GRAPH)
    bench.judge(under_mb(ours, 500), within_twice(ours, bench.median_of("cat", data.path)))
    data.path.unlink()


def run(bench: Bench) -> None:
    data = python_dumps(bench)
    ours, (perf,) = beside_perf(bench, data, CALL_GRAPH)
    bench.judge(faster(ours, perf, 30))

    ours, (perf, samply) = beside_perf(bench, data, PLAIN_CALL_GRAPH, samply_import(data))
    bench.add_samply(data, ours, samply)
    bench.judge(faster(ours, perf, 15), faster(ours, samply, 1, "samply"), under_mb(ours, 100),
                within_twice(ours, bench.median_of("cat", data.path)))

    ours, (perf,) = beside_perf(bench, data, SCRIPT)
    bench.judge(faster(ours, perf, 20))
    if bench.scale > 1 and not bench.is_quick:
        five_gigabytes(bench)
