"""Checks kernel names against a plain reading of a kallsyms table."""
import bisect
import collections
import re
from pathlib import Path

from support import sonde

Frame = collections.namedtuple("Frame", "comm address symbol dso")
SCRIPT = "script", "-F", "comm,ip,sym,dso", "-G"


def kernel_samples(script_output):
    """From the output of `sonde *SCRIPT`."""
    lines = re.findall(r"^ *(\S+) +(ffff[0-9a-f]{12}) (.*) \((.*)\)$", script_output, re.M)
    assert lines, script_output[:1000]
    return [Frame(comm, int(address, 16), symbol, dso) for comm, address, symbol, dso in lines]


def samples_of(recording, *arguments, **options):
    return kernel_samples(sonde(*SCRIPT, "-i", recording, *arguments, **options).stdout)


def is_named(frame):
    return frame.symbol != "[unknown]" and "+0x" not in frame.symbol


class Table:
    def __init__(self, path):
        self.names = collections.defaultdict(set)
        self.addresses = {}
        for line in Path(path).read_text().splitlines():
            address, _, name = line.split()[:3]
            self.names[int(address, 16)].add(name)
            self.addresses[name] = int(address, 16)
        self.starts = sorted(self.names)

    def names_at(self, address):
        return self.names[self.starts[bisect.bisect_right(self.starts, address) - 1]]

    def check(self, frames, named=1.0):
        """No name is wrong, and at least that share of the frames has one."""
        with_names = [frame for frame in frames if is_named(frame)]
        wrong = [frame for frame in with_names if frame.symbol not in self.names_at(frame.address)]
        assert not wrong
        assert frames and len(with_names) >= named * len(frames), set(frames) - set(with_names)
