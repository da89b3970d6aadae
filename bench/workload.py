"""Work for Debian's Python: no frame pointers, heavy inlining, deep stacks and several libraries.

workload.py 200    200 rounds: the same work on any machine
workload.py 3s     3 s of CPU time: the same number of samples
"""
import collections
import decimal
import json
import random
import re
import sys
import time
import zlib
from typing import Any

WORDS = "ring queue frame stack event buffer thread sample symbol offset".split()
FILE_ENTRY = re.compile(r'"name": "(\w+)-(\d+)", "size": (\d+)')


def make_folder(dice: random.Random, levels: int) -> dict[str, Any]:
    files = [{"name": f"{dice.choice(WORDS)}-{number}", "size": dice.getrandbits(20),
              "age": dice.random()} for number in range(4)]
    return {"files": files,
            "folders": [make_folder(dice, levels - 1) for _ in range(3 if levels else 0)]}


def total_size(folder: dict[str, Any]) -> int:
    """`sum` and `map` call back into the interpreter, so the native stack grows too."""
    own: int = sum(file["size"] for file in folder["files"])
    return own + sum(map(total_size, folder["folders"]))


def partitions(number: int, largest: int) -> int:
    if number <= 0 or largest == 0:
        return number == 0
    return partitions(number - largest, largest) + partitions(number, largest - 1)


def one_round(dice: random.Random) -> None:
    listing = json.dumps(make_folder(dice, 5))
    total_size(json.loads(listing))
    zlib.decompress(zlib.compress(listing.encode()))
    entries = FILE_ENTRY.findall(listing)
    collections.Counter(word.upper() for word, _, _ in entries).most_common(3)
    entries.sort(key=lambda entry: (entry[0], -int(entry[2])))
    " ".join(sorted(set(listing.split()))).title()
    partitions(24, 24)
    sum((decimal.Decimal(size) + 1).ln() for _, _, size in entries[:60])


def main(amount: str) -> None:
    dice = random.Random(0)
    if amount.endswith("s"):
        while time.process_time() < float(amount.removesuffix("s")):
            one_round(dice)
    else:
        for _ in range(int(amount)):
            one_round(dice)


if __name__ == "__main__":
    main(sys.argv[1])
