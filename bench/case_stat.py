"""What counting costs before and after the program runs."""
from harness import Bench, faster, need


def run(bench: Bench) -> None:
    need("perf")
    arguments = ("stat", "-o", "/dev/null", "--", "true")
    ours, perf = bench.sonde(*arguments), bench.peer("perf", *arguments)
    bench.compare("`stat -- true`", ours, [perf], faster(ours, perf, 1))
