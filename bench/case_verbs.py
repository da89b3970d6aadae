"""What the verbs checker adds to a post and its completion, on a provider that costs nothing."""
import json
from statistics import median

from harness import FOLDER, ROOT, SONDE, Bench, Failed, Goal, need, output_of

ROUNDS = 25  # as in posts.c


def run(bench: Bench) -> None:
    need("gcc")
    output_of("gcc", "-O2", "-shared", "-fPIC", ROOT / "bench" / "null_verbs.c",
              "-o", "libnull-verbs.so")
    output_of("gcc", "-O2", "-g", ROOT / "bench" / "posts.c", FOLDER / "libnull-verbs.so",
              "-o", "posts")
    pairs, queues, regions = (bench.scale * count for count in (100_000, 256, 1024))
    for work, arguments in [("a send", "send 1 1 0"), ("a receive", "receive 1 1 0"),
                            ("a send 16 calls deep", "send 1 1 16"),
                            (f"a send over {queues:,} QPs and {regions:,} regions",
                             f"send {queues} {regions} 0")]:
        command = [str(FOLDER / "posts"), *arguments.split(), str(pairs)]
        alone = median(float(output_of(*command)) for _ in range(bench.runs))
        checker = [str(SONDE), "verbs", "--expect", "leak", "--json", "-o", "posts.json", "--"]
        checked = median(float(output_of(*checker, *command)) for _ in range(bench.runs))
        seen = json.loads((FOLDER / "posts.json").read_text())["completions"]
        if seen != [{"status": "IBV_WC_SUCCESS", "count": ROUNDS * pairs}]:
            raise Failed(f"the checker saw {seen}")
        bench.row(f"`sonde verbs` adds to {work} and its completion", f"{checked - alone:.0f} ns",
                  f"unchecked {alone:.0f} ns", Goal("at most 100 ns", checked - alone <= 100))
