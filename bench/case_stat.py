"""What counting costs before and after the program runs."""
from harness import SONDE, Bench, faster, need, repeated


def run(bench: Bench) -> None:
    need("perf")
    arguments = ("stat", "-o", "/dev/null", "--", *repeated(bench.scale, ["true"]))
    ours, (perf,) = bench.race([SONDE, *arguments], ["perf", *arguments])
    bench.compare("`stat -- true`", ours, [perf], faster(ours, perf, 1))
