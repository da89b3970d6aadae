"""Branch stacks in software: what they cost, and how far they are from exact counts."""
import collections

from branch_counts import Stack, exact_counts, parse_stacks, share_errors
from harness import FOLDER, ROOT, SONDE, Bench, Goal, Word, info, need, output_of

RECORD = (SONDE, "record", "-b", "--branch-sampler", "software", "-o", "branches.data")


def stacks_of(*arguments: Word) -> list[Stack]:
    output_of(*RECORD, *arguments)
    return parse_stacks(output_of(SONDE, "script", "-i", "branches.data", "-F", "brstack"))


def slowdown(bench: Bench) -> None:
    def seconds(*recorder: Word) -> float:
        output_of(*recorder, "time", "-f", "%e", "-o", "elapsed", "./branchy", "mix",
                  10_000_000 if bench.is_quick else 60_000_000)
        return float((FOLDER / "elapsed").read_text())

    pairs = [(seconds(*RECORD, "--"), seconds()) for _ in range(bench.runs)]
    traced, alone = min(pair[0] for pair in pairs), min(pair[1] for pair in pairs)
    rate = info(FOLDER / "branches.data")["samples"] / pairs[-1][0]
    bench.row(f"`record -b` in software, {rate:.0f} stacks a second",
              f"{traced:.2f} s ({traced / alone - 1:+.1%})", f"alone {alone:.2f} s",
              Goal("at most 5% slower", traced <= 1.05 * alone))


def accuracy(bench: Bench) -> None:
    output_of("valgrind", "--tool=callgrind", "--callgrind-out-file=exact", "--dump-instr=yes",
              "--compress-pos=no", "--collect-jumps=yes", "./branchy", "mix", 500_000)
    turns = 20_000_000 if bench.is_quick else 100_000_000
    stacks = stacks_of("-F", 1000, "./branchy", "mix", turns)
    errors = share_errors(exact_counts((FOLDER / "exact").read_text()), stacks)
    worst = 100 * max(abs(error) for error in errors.values())
    bench.row(f"taken shares of {len(errors)} hot branches, from {len(stacks):,} stacks",
              f"at most {worst:.1f} points off", "callgrind's counts",
              Goal("within 5 points", worst <= 5))


def time_bias(bench: Bench) -> None:
    stacks = stacks_of("-F", 1000, "./branchy", "uneven", 100_000_000)
    sources = collections.Counter(source for stack in stacks for source, _, _ in stack)
    (_, slow), (_, quick) = sources.most_common(2)
    bench.row("branches seen in a slow loop and in a quick one", f"{slow / quick:.0f} to 1",
              "they turn equally often")


def run(bench: Bench) -> None:
    need("gcc", "time", "valgrind")
    output_of("gcc", "-O2", "-no-pie", "-D_GNU_SOURCE", ROOT / "tests" / "programs" / "branchy.c",
              "-o", "branchy")
    slowdown(bench)
    accuracy(bench)
    time_bias(bench)
