#!/usr/bin/python3
"""Times Sonde beside its peers, and prints Markdown tables. See docs/internals/benchmarks.md."""
import argparse
import importlib
import os
import platform
import subprocess
import sys
import time
from pathlib import Path

from harness import SAMPLY, SONDE, Bench, Failed, Unavailable, is_installed, output_of
from scale import ScaleBench
from tables import CASE_TIMES, GOALS

READING = ["dumps", "chains", "flame", "clang", "build"]
CASES = READING + sorted({path.stem.removeprefix("case_")
                          for path in Path(__file__).parent.glob("case_*.py")} - set(READING))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME",
                        default=os.environ.get("CASES", "").split(),
                        help=f"any of {', '.join(CASES)}; `reading` is the first {len(READING)}")
    parser.add_argument("--quick", action="store_true",
                        help="small inputs and one run: checks the cases, not the speed")
    parser.add_argument("--scale", action="store_true",
                        help="Sonde alone, at each case's size and at ten times that")
    arguments = parser.parse_args()
    arguments.names = [name for given in arguments.names or CASES
                       for name in (READING if given == "reading" else [given])]
    for name in arguments.names:
        if name not in CASES:
            parser.error(f"no case '{name}'; choose from {', '.join(CASES)}")
    if not SONDE.exists():
        parser.error("build/sonde is missing; run `make`")
    return arguments


def describe_machine() -> str:
    tools = [output_of(tool, "--version").strip() if is_installed(tool) else f"no {tool}"
             for tool in ("perf", SAMPLY)]
    return (f"{len(os.sched_getaffinity(0))} CPUs, {platform.machine()}, "
            f"Linux {platform.release()}, {', '.join(tools)}, load {os.getloadavg()[0]:.1f}")


def run_case(bench: Bench, name: str) -> bool:
    """False if it failed."""
    print(f"{name}:", file=sys.stderr, flush=True)
    bench.case, start = name, time.monotonic()
    try:
        bench.run_case(importlib.import_module(f"case_{name}").run)
    except Unavailable as reason:
        bench.add(CASE_TIMES, name, f"skipped: {reason}")
    except Failed as error:
        print(error, file=sys.stderr)
        bench.add(CASE_TIMES, name, "**failed**")
        return False
    else:
        bench.add(CASE_TIMES, name, f"{time.monotonic() - start:.0f} s")
    return True


def print_tables(bench: Bench) -> None:
    bench.tables[GOALS] = [(work, goal.text, goal.verdict) for work, goal in bench.goals]
    for table in sorted(bench.tables, key=lambda table: table in (CASE_TIMES, GOALS)):
        print(f"\n{table.text(bench.tables[table])}")
    verdicts = [goal.is_met for _, goal in bench.goals]
    print(f"\nGoals: {verdicts.count(True)} met, {verdicts.count(False)} missed, "
          f"{verdicts.count(None)} not measured.")


def main() -> int:
    arguments = parse_arguments()
    bench = (ScaleBench if arguments.scale else Bench)(arguments.quick)
    try:
        print(describe_machine(), flush=True)
    except (OSError, subprocess.CalledProcessError, Failed) as error:
        sys.exit(f"Debian sid's perf cannot be had: {error}\nPERF=perf uses the installed one.")
    outcomes = [run_case(bench, name) for name in arguments.names]
    print_tables(bench)
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
