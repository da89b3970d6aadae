"""How often each conditional branch is taken: by callgrind's count, and by branch stacks."""
import bisect
import collections
import re
from collections.abc import Iterable

Stack = list[tuple[int, int, str]]  # from, to and type; newest first
Counts = dict[int, tuple[int, int]]  # taken and executed, by address


def parse_stacks(script: str) -> list[Stack]:
    """Takes the output of `script -F brstack`."""
    return [[(int(fields[0], 16), int(fields[1], 16), fields[6])
             for fields in (word.split("/") for word in line.split())]
            for line in script.splitlines()]


def exact_counts(dump: str) -> Counts:
    """Takes a file from callgrind, with --dump-instr=yes --compress-pos=no --collect-jumps=yes."""
    taken: collections.Counter[int] = collections.Counter()
    executed: collections.Counter[int] = collections.Counter()
    for count, address in re.findall(r"^jcnd=(\d+)/.*\n(0x\w+)", dump, re.M):
        taken[int(address, 16)] += int(count)
    own_costs = re.sub(r"calls=.*\n.*", "", dump)
    for address, count in re.findall(r"^(0x\w+) \d+ (\d+)$", own_costs, re.M):
        executed[int(address, 16)] += int(count)
    return {address: (count, executed[address]) for address, count in taken.items()}


def sampled_counts(stacks: list[Stack], addresses: Iterable[int]) -> Counts:
    """Counts only the straight runs between two entries, and the branch that ends each."""
    ordered = sorted(addresses)
    taken: collections.Counter[int] = collections.Counter()
    executed: collections.Counter[int] = collections.Counter()
    for stack in stacks:
        for (end, _, _), (_, start, _) in zip(stack, stack[1:]):
            taken[end] += 1
            executed.update(ordered[bisect.bisect_left(ordered, start):bisect.bisect(ordered, end)])
    return {address: (taken[address], executed[address]) for address in ordered}


def share_errors(exact: Counts, stacks: list[Stack]) -> dict[int, float]:
    """Sampled minus exact taken share, of branches that run a tenth as often as the hottest."""
    hottest = max(executed for _, executed in exact.values())
    hot = {address: taken / executed for address, (taken, executed) in exact.items()
           if executed * 10 >= hottest}
    return {address: taken / max(executed, 1) - hot[address]
            for address, (taken, executed) in sampled_counts(stacks, hot).items()}
