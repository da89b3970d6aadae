"""A large C++ program: clang, compiling a file full of templates."""
from harness import ROOT, Bench, faster, repeated, samply_import
from reading import PLAIN_CALL_GRAPH, beside_perf


def run(bench: Bench) -> None:
    frequency = 500 if bench.is_quick else 4000
    data = bench.recording("clang", "clang, stack dumps",
                           ["-F", frequency, "--call-graph", "dwarf"],
                           repeated(bench.scale, ["clang++", "-std=c++17", "-O2", "-c", "-o",
                                                  "templates.o", ROOT / "bench/templates.cpp"]))
    ours, (perf, samply) = beside_perf(bench, data, PLAIN_CALL_GRAPH, samply_import(data))
    bench.add_samply(data, ours, samply)
    bench.judge(faster(ours, perf, 1), faster(ours, samply, 2, "samply"))
