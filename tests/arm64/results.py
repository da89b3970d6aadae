"""Reads what the guest's scripts kept."""
import json

from support import folded_stacks

# In a script, `$folded FILE` and `$count ..` print what the two functions below read.
COMMANDS = """
folded="sonde export --format folded -o - -i"
count="sonde stat --json"
"""


def stacks(guest, name):
    return folded_stacks(guest.result(name).stdout)


def counts(guest, name):
    """The document, and all else that Sonde said."""
    before, brace, rest = guest.result(name).stderr.partition("{")
    document, end = json.JSONDecoder().raw_decode(brace + rest)
    return document, before + rest[end - 1:]


def check_ways_out(guest, name):
    """For a run of ways_out.cpp. A page may be new; one call that stayed on would add 100."""
    document, said = counts(guest, name)
    [region] = document["regions"]
    assert (region["calls"], region["unfinished_calls"]) == (20, 0) and "outside" not in said
    assert 200 <= region["events"][0]["value"] == document["events"][0]["value"] <= 205
