#!/usr/bin/python3
"""Times Sonde beside its peers, and prints a Markdown table. See docs/internals/benchmarks.md."""
import argparse
import importlib
import os
import platform
import shutil
import sys
from pathlib import Path

from harness import SONDE, Bench, Failed, Unavailable, output_of
from scale import ScaleBench

CASES = sorted(path.stem.removeprefix("case_") for path in Path(__file__).parent.glob("case_*.py"))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--quick", action="store_true",
                        help="small inputs and one run: checks the cases, not the speed")
    parser.add_argument("--scale", action="store_true",
                        help="Sonde alone, at each case's size and at ten times that")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in CASES:
            parser.error(f"no case '{name}'; choose from {', '.join(CASES)}")
    if not SONDE.exists():
        parser.error("build/sonde is missing; run `make`")
    return arguments


def describe_machine() -> str:
    tools = [output_of(tool, "--version").strip() if shutil.which(tool) else f"no {tool}"
             for tool in ("perf", os.environ.get("SAMPLY") or "samply")]
    return (f"{len(os.sched_getaffinity(0))} CPUs, {platform.machine()}, "
            f"Linux {platform.release()}, {', '.join(tools)}, load {os.getloadavg()[0]:.1f}")


def main() -> int:
    arguments = parse_arguments()
    bench = (ScaleBench if arguments.scale else Bench)(arguments.quick)
    print(f"{describe_machine()}\n\n| work | {bench.columns} | goals |\n| --- | --- | --- | --- |")
    status = 0
    for name in arguments.names or CASES:
        try:
            bench.run_case(importlib.import_module(f"case_{name}").run)
        except Unavailable as reason:
            bench.row(name, f"skipped: {reason}", "")
        except Failed as error:
            bench.row(name, "**failed**", "")
            print(error, file=sys.stderr)
            status = 1
    verdicts = [goal.is_met for goal in bench.goals]
    print(f"\nGoals: {verdicts.count(True)} met, {verdicts.count(False)} missed, "
          f"{verdicts.count(None)} not measured.")
    return status


if __name__ == "__main__":
    sys.exit(main())
