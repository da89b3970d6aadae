"""Runs a case at its own size and at ten times that, without peers, and pairs up its rows."""
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness import Bench, Goal, Recording, Timing
from tables import Table

FACTOR = 10
# Ten times the time, and a fifth more for the machine's noise.
LINEAR = 1.2 * FACTOR
GROWTH = Table(f"At {FACTOR} times the size",
               ("work", "at its size", f"at {FACTOR} times that", "growth in time",
                "growth in memory"), 3)


@dataclass(frozen=True)
class Row:
    work: str
    text: str
    timing: Timing | None
    goals: list[Goal]


class ScaleBench(Bench):
    has_peers = False

    def __init__(self, is_quick: bool) -> None:
        super().__init__(is_quick)
        self.runs = 1 if is_quick else 3
        self.rows: list[Row] = []

    def judge(self, *goals: Goal) -> None:
        self.rows[-1].goals.extend(goals)

    def row(self, work: str, ours: str, others: str, *goals: Goal) -> None:
        self.rows.append(Row(work, ours, None, list(goals)))

    def compare(self, work: str, ours: Timing, peers: Sequence[Timing | None],
                *goals: Goal) -> None:
        self.rows.append(Row(work, str(ours), ours, list(goals)))

    def add_reading(self, recording: Recording, command: str, ours: Timing,
                    perf: Timing | None) -> None:
        self.compare(f"{recording.title}: {command}", ours, [])

    def rows_at(self, scale: int, case: Callable[[Bench], None]) -> list[Row]:
        self.scale, self.rows = scale, []
        case(self)
        return self.rows

    def run_case(self, case: Callable[[Bench], None]) -> None:
        small, large = self.rows_at(1, case), self.rows_at(FACTOR, case)
        for before, after in zip(small, large):
            goals = [goal for goal in after.goals if goal.is_for_any_size]
            growth = ["", ""]
            if before.timing and after.timing:
                time = after.timing.seconds / before.timing.seconds
                memory = after.timing.megabytes / before.timing.megabytes
                growth = [f"{time:.1f}x", f"{memory:.1f}x"]
                goals.insert(0, Goal(f"linear time ({time:.1f}x)", time <= LINEAR))
            self.add(GROWTH, after.work, before.text, after.text, *growth)
            self.goals += [(after.work, goal) for goal in goals]
        for only_large in large[len(small):]:
            self.add(GROWTH, only_large.work, "", only_large.text, "", "")
            self.goals += [(only_large.work, goal) for goal in only_large.goals]
