"""Checks that Sonde and perf printed the same facts, without which their times say nothing.

Each check takes the two outputs, Sonde's first, and returns what differs, or "".
"""
import collections
import re

# A row starts with one or two shares. In a tree they have one decimal, or dashes around them.
OUR_ROW = re.compile(r"^ *(\d+\.\d\d)%(?: +(\d+\.\d\d)%)?  (\S.*?)(?:  .*)?$", re.M)
PERF_ROW = re.compile(r"^ +(\d+\.\d\d)%(?: +(\d+\.\d\d)%)?  (?:.*\[[.k]\] )?(\S+(?: \S+)*)", re.M)
UNNAMED = re.compile(r"^0x|\[[0-9a-f]+\]$|^\?\?")
COMPARED_ROWS = 20


def bare(name: str) -> str:
    """perf always prints parameters and versions, and Sonde only where they tell names apart."""
    return re.split(r" ?\(|@", name)[0]


def shares(ours: str, perf: str) -> str:
    """perf's heaviest named rows have the same self share. Names and namesakes may differ a bit."""
    own = collections.defaultdict(list)
    for share, _, name in OUR_ROW.findall(ours):
        own[bare(name)].append(float(share))
    rows = sorted(((float(second or first), name) for first, second, name in PERF_ROW.findall(perf)
                   if not UNNAMED.search(name)), reverse=True)[:COMPARED_ROWS]
    differing = [name for share, name in rows
                 if all(abs(other - share) > 0.1 for other in own[bare(name)])]
    if not rows or len(differing) > len(rows) / 4:
        return f"the shares of {differing or 'all rows'} differ"
    return ""


def trees(ours: str, perf: str) -> str:
    if "|- " not in ours or "|--" not in perf:
        return "one side has no trees"
    if ("(inlined)" in ours) != ("(inlined)" in perf):
        return "one side has no inlined frames"
    return shares(ours, perf)


def listings(ours: str, perf: str) -> str:
    """The samples, and about as many frames: two unwinders give up at different places."""
    for what, mark, tolerance in ("samples", "\n\n", 0), ("frames", "\n\t", 0.05), \
            ("inlined frames", " (inlined)\n", 0.25):
        counts = ours.count(mark), perf.count(mark)
        if not min(counts) or max(counts) > min(counts) * (1 + tolerance):
            return f"Sonde prints {counts[0]:,} {what} and perf {counts[1]:,}"
    return ""
