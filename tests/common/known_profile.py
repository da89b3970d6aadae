"""Recordings whose every sample is made up, so that views of them have exact answers."""
import perfdata_builder as builder
from support import build, run

MS = 10**6
PID, WORKER = 100, 101
MARKUP = "</script><img src=x>\"'&\\"
KERNEL_TEXT = 0xffffffff81000000
SOFTWARE, BPF_OUTPUT = 1, 10

# One second, a sample every millisecond: (thread, stack, samples), in order of time.
STACKS = [
    (PID, ("main", "parse", "hash"), 300),
    (PID, ("main", "parse"), 100),
    (PID, ("main", "walk", "walk", "walk", "hash"), 100),
    (WORKER, ("main", "render"), 400),
    (WORKER, ("main", "render", MARKUP), 100),
]


class Program:
    def __init__(self, name="app", *flags, renamed=(), source="call_shapes.c"):
        self.path = build(source, "-no-pie", *flags, output=name)
        for old, new in [("markup", MARKUP), *renamed]:
            run("objcopy", "--redefine-sym", f"{old}={new}", self.path)
        symbols = [line.split(" ", 2) for line in run("nm", self.path).stdout.splitlines()]
        self.addresses = {name: int(at, 16) for at, kind, name in symbols if kind == "T"}

    def recording(self, comms=("app", "app")):
        recording = builder.Recording(builder.PLAIN | builder.IDENTIFIER)
        recording.comm(PID, comms[0])
        recording.fork(PID, PID, WORKER)
        recording.comm(PID, comms[1], WORKER)
        recording.map_program(PID, self.path)
        return recording

    def add(self, recording, thread, stack, period=MS, event=1, in_kernel=False):
        """A sample at the end of its period."""
        leaf = self.addresses[stack[-1]]
        chain = [builder.USER, leaf, *(self.addresses[name] + 1 for name in stack[-2::-1])]
        if in_kernel:
            leaf = KERNEL_TEXT + 0x100
            chain = [builder.KERNEL, leaf, *chain]
        recording.sample(PID, leaf, chain, thread, recording.time + period, period, event=event,
                         in_kernel=in_kernel)

    def write(self, path="perf.data", stacks=STACKS, period=MS, **options):
        recording = self.recording(**options)
        for thread, stack, samples in stacks:
            for _ in range(samples):
                self.add(recording, thread, stack, period)
        return recording.write(path)

    def write_with_waits(self, path="perf.data", in_kernel=False, wait=800 * MS):
        """100 ms in parse, 100 ms in the kernel under it, then one wait in render."""
        recording = self.recording()
        recording.mmap(-1, KERNEL_TEXT, 0x1000000, "[kernel.kallsyms]_text", KERNEL_TEXT)
        blocked = recording.add_event("offcpu-time", SOFTWARE, BPF_OUTPUT)
        for number in range(200):
            self.add(recording, PID, ("main", "parse"), in_kernel=number >= 100)
        self.add(recording, PID, ("main", "render"), wait, blocked, in_kernel=in_kernel)
        return recording.write(path)


def milliseconds_by_stack():
    return {stack: samples for _, stack, samples in STACKS}
