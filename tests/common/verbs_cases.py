"""What tests/rdma/programs/verbs_faults.c marks, and what the checker found, in one form."""
import re

from support import program_source

SOURCE = program_source("verbs_faults.c")
# These block or crash, so they run apart from the others.
SPECIAL = {"unacknowledged", "destroyed_twice"}


def line_of(text, source=SOURCE):
    [number] = [number for number, line in enumerate(source.read_text().splitlines(), 1)
                if text in line]
    return number


def marks():
    """By case, its (rule or status, line) pairs."""
    cases = {}
    for number, line in enumerate(SOURCE.read_text().splitlines(), 1):
        if match := re.search(r"/\* (\w+): ([-\w ]+) \*/", line):
            cases.setdefault(match[1], set()).update((rule, number) for rule in match[2].split())
    return cases


def found(result):
    assert all(finding["file"].endswith(SOURCE.name) for finding in result["findings"]), result
    return {(finding.get("status", finding["rule"]).removeprefix("IBV_WC_"), finding["line"])
            for finding in result["findings"]}


def completions(result):
    return {entry["status"].removeprefix("IBV_WC_"): entry["count"]
            for entry in result["completions"]}
