"""Reads the text of `perf script` and `sonde script`, so that the two can be compared."""
import collections
import re

from support import perf, sonde

Frame = collections.namedtuple("Frame", "address symbol dso")
Sample = collections.namedtuple("Sample", "comm tid time period frames")

FIELDS = ["-F", "comm,tid,time,period,ip,sym,dso", "--ns", "--no-inline"]
HEADING = re.compile(r" *(.*?) +(\d+) +(\d+\.\d+): +(\d+) (.*)")
FRAME = re.compile(r"\s*([0-9a-f]+) (.*) \((.*)\)")


def parse(text):
    samples = []
    for line in filter(None, text.splitlines()):
        if not line.startswith("\t"):
            comm, tid, time, period, line = HEADING.fullmatch(line).groups()
            samples.append(Sample(comm, int(tid), time, int(period), []))
        if line:
            samples[-1].frames.append(Frame(*FRAME.fullmatch(line).groups()))
    assert samples
    return samples


def our_samples(*arguments):
    return parse(sonde("script", *FIELDS, *arguments).stdout)


def perf_samples(*arguments):
    return parse(perf("script", *FIELDS, *arguments).stdout)


def comparable(sample, programs):
    """Outside `programs` only addresses count: perf picks other aliases in libc and the kernel."""
    frames = tuple(frame if frame.dso in programs and "@" not in frame.symbol
                   and not frame.symbol.startswith(("_", "[")) and "+" not in frame.symbol
                   else frame.address for frame in sample.frames)
    return sample._replace(frames=frames)


def assert_same_samples(*programs):
    """Every sample of perf.data has the same thread, time, period and place in both tools, and
    those taken in the programs' own code have the same stack."""
    paths = {str(program) for program in programs}
    ours, theirs = our_samples("-G"), perf_samples("-G")
    assert sorted(s[:4] + (s.frames[0].address,) for s in ours) == \
        sorted(s[:4] + (s.frames[0].address,) for s in theirs)
    own = {(s.tid, s.time) for s in theirs
           if s.frames[0].dso in paths and isinstance(comparable(s, paths).frames[0], Frame)}
    assert len(own) > len(theirs) / 2
    ours, theirs = ({(s.tid, s.time): comparable(s, paths) for s in samples
                     if (s.tid, s.time) in own} for samples in (our_samples(), perf_samples()))
    assert ours == theirs
