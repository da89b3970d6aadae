"""Source lines that end in `/* mark: NAME */`, and Sonde's positions to compare with them."""
import re
from pathlib import Path

from support import ROOT

BUGS = ROOT / "tests" / "vm" / "bugs"


def marks_in(*files):
    """(file name, line) by the name of the mark."""
    return {found[1]: (file.name, number)
            for file in files for number, line in enumerate(file.read_text().splitlines(), 1)
            if (found := re.search(r"/\* mark: (.*) \*/", line))}


def position(frame):
    return Path(frame["file"] or "").name, frame["line"]


def positions(frames):
    return [position(frame) for frame in frames]


BUG_MARKS = marks_in(*BUGS.glob("*.c"))
