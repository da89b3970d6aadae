"""Markdown tables whose columns line up, in the form of docs/reference/performance.md."""
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    heading: str
    titles: Sequence[str]
    text_columns: int  # the rest hold figures

    def text(self, rows: Sequence[Sequence[str]]) -> str:
        widths = [max(4, *map(len, column)) for column in zip(self.titles, *rows)]
        rule = ["-" * width if index < self.text_columns else "-" * (width - 1) + ":"
                for index, width in enumerate(widths)]

        def line(cells: Sequence[str]) -> str:
            padded = (cell.ljust(width) if index < self.text_columns else cell.rjust(width)
                      for index, (cell, width) in enumerate(zip(cells, widths)))
            return f"| {' | '.join(padded)} |"

        return "\n".join([f"## {self.heading}\n", *map(line, [self.titles, rule, *rows])])


RECORDINGS = Table("Recordings", ("recording", "samples", "call paths", "size"), 1)
BESIDE_PERF = Table("Reading a recording, beside perf",
                    ("recording", "command", "Sonde", "perf", "times faster", "Sonde's memory",
                     "perf's memory"), 2)
BESIDE_SAMPLY = Table("Reading a recording, beside samply",
                      ("recording", "Sonde", "samply", "times faster", "Sonde's memory",
                       "samply's memory"), 1)
GOALS = Table("Goals", ("work", "goal", "verdict"), 3)
CASE_TIMES = Table("Cases", ("case", "took"), 1)
