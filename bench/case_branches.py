"""Branch stacks in software: what they cost, and how far they are from exact counts."""
import json
import statistics

from branch_counts import exact_counts, parse_stacks, share_errors
from harness import FOLDER, ROOT, SONDE, Bench, Goal, Word, info, need, output_of

RECORD = (SONDE, "record", "-b", "--branch-sampler", "software", "-o", "branches.data")


def slowdown(bench: Bench, title: str, *command: Word) -> None:
    """Many short pairs of runs, since the machine's speed drifts by more than the cost."""
    def seconds(*recorder: Word) -> float:
        output_of(*recorder, "bash", "-c", 'TIMEFORMAT=%R; { time "$@"; } 2>elapsed', "-", *command)
        return float((FOLDER / "elapsed").read_text())

    ratios, rates = [], []
    for _ in range(3 * bench.runs):
        traced = seconds(*RECORD, "-F", 105, "--")
        rates.append(info(FOLDER / "branches.data")["samples"] / traced)
        ratios.append(traced / seconds())
    ratio, rate = statistics.median(ratios), statistics.median(rates)
    bench.row(f"`record -b` in software on {title}, {rate:.0f} stacks a second",
              f"{ratio - 1:+.1%}", f"alone, in {len(ratios)} pairs of runs",
              Goal("at most 5% slower", ratio <= 1.05))


def accuracy(bench: Bench, title: str, command: list[str], counted: int, sampled: int) -> None:
    output_of("valgrind", "--tool=callgrind", "--callgrind-out-file=exact", "--dump-instr=yes",
              "--compress-pos=no", "--collect-jumps=yes", *command, counted)
    output_of(*RECORD, "-F", 2000, *command,
              bench.scale * sampled // (3 if bench.is_quick else 1))
    stacks = parse_stacks(output_of(SONDE, "script", "-i", "branches.data", "-F", "brstack"))
    # Libraries lie elsewhere under valgrind, and pick other string functions.
    own = {address: counts for address, counts in
           exact_counts((FOLDER / "exact").read_text()).items() if address >> 20 == 4}
    errors = share_errors(own, stacks)
    worst = 100 * max(abs(error) for error in errors.values())
    bench.row(f"taken shares of {len(errors)} hot branches in {title}, from {len(stacks):,} stacks",
              f"at most {worst:.1f} points off", "callgrind's counts",
              Goal("within 5 points", worst <= 5))


def time_bias(bench: Bench, title: str, case: str, turns: int, slow: str, quick: str) -> None:
    def ratio(key: str) -> float:
        report = output_of(SONDE, "report", "--json", "-i", "branches.data", "--sort", key)
        counts = {row[key]: row["samples"] for row in json.loads(report)["events"][0]["rows"]}
        return float(counts[slow] / counts[quick])

    output_of(*RECORD, "-F", 2000, "./branchy", case, bench.scale * turns)
    bench.row(f"branches seen in {title}", f"{ratio('symbol_from'):.1f} to 1",
              f"they turn equally often, and their times are {ratio('symbol'):.0f} to 1")


def run(bench: Bench) -> None:
    need("gcc", "valgrind")
    for name in "branchy", "everyday":
        output_of("gcc", "-O2", "-no-pie", "-D_GNU_SOURCE", f"-I{ROOT}/tests/common/programs",
                  *ROOT.glob(f"tests/**/programs/{name}.c"), "-lm", "-o", name)
    slowdown(bench, "random branches", "./branchy", "mix", bench.scale * 15_000_000)
    slowdown(bench, "everyday code", "./everyday", "all", bench.scale * 70)
    accuracy(bench, "random branches", ["./branchy", "mix"], 500_000, 30_000_000)
    accuracy(bench, "everyday code", ["./everyday", "all"], 5, 150)
    accuracy(bench, "a quick and a slow phase", ["./branchy", "phases"], 500_000, 300_000_000)
    time_bias(bench, "a loop of divisions and an empty one", "uneven", 100_000_000, "slow_loop",
              "quick_loop")
    time_bias(bench, "a loop of cache misses and one of divisions", "missing", 8_000_000, "chase",
              "slow_loop")
