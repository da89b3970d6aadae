"""Reads the text of `perf script` and `sonde script`, so that the two can be compared."""
import collections
import functools
import re

from support import perf, sonde

Frame = collections.namedtuple("Frame", "address symbol dso")
Sample = collections.namedtuple("Sample", "comm tid time period frames")

FIELDS = ["-F", "comm,tid,time,period,ip,sym,dso", "--ns", "--no-inline"]
HEADING = re.compile(r" *(.*?) +(\d+) +(\d+\.\d+): +(\d+) (.*)")
FRAME = re.compile(r"\s*([0-9a-f]+) (.*) \((.*)\)")


@functools.lru_cache(maxsize=None)
def perf_version():
    return tuple(map(int, re.search(r"(\d+)\.(\d+)", perf("version").stdout).groups()))


def perf_script(*arguments):
    """perf's text. Since 6.5 it has addresses in stacks, which become offsets in files again."""
    text = perf("script", *arguments).stdout
    if perf_version() < (6, 5) or "\n\t" not in text:
        return text
    listing = perf("script", *arguments, "-F", "ip,dso,dsoff", "--no-inline").stdout
    offsets = dict(re.findall(r"(?m)^\t *([0-9a-f]{1,15}) \(.*\+0x(\w+)\)$", listing))
    return re.sub(r"(?m)^\t *([0-9a-f]+)", lambda at: f"\t{offsets.get(at[1], at[1]):>16}", text)


def assert_same_text(*arguments, for_perf=()):
    """Byte for byte, but perf 6.1 has narrower ids, and does not say if a branch was speculated."""
    text = sonde("script", *arguments).stdout
    ours, theirs = text, perf_script("-f", *for_perf, *arguments)
    if perf_version() < (6, 2):
        ours = re.sub(r"(/[-PM]/[-X]/[-A]/\d+/\w*)/[-\w]+", r"\1", ours)
        ours, theirs = (re.sub(r"(?m)(?:^ *| +)(-?\d+(?:/-?\d+)?) +", r" \1 ", each)
                        for each in (ours, theirs))
    # By lines: pytest takes minutes to show how two long texts differ.
    assert ours.split("\n") == theirs.split("\n"), arguments
    assert text.strip()
    return text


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
    return parse(perf_script(*FIELDS, *arguments))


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
