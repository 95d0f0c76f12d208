"""A suite's results, as Markdown for people and as JSON for scripts."""

import json
import math
from dataclasses import dataclass, field

Cell = str | float | None  # None where nothing was measured


@dataclass(frozen=True)
class Column:
    title: str
    template: str = "{}"

    def format(self, cell: Cell) -> str:
        if cell is None:
            return "-"
        return cell if isinstance(cell, str) else self.template.format(cell)


@dataclass
class Table:
    title: str
    columns: dict[str, Column]  # by their keys in the rows
    rows: list[dict[str, Cell]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def add(self, **cells: Cell) -> None:
        self.rows.append(dict.fromkeys(self.columns) | cells)

    def to_markdown(self) -> str:
        grid = [[column.title for column in self.columns.values()]]
        grid += [[c.format(row[key]) for key, c in self.columns.items()] for row in self.rows]
        widths = [max(map(len, texts)) for texts in zip(*grid, strict=True)]
        grid.insert(1, ["-" * width for width in widths])
        lines = ["| " + " | ".join(map(str.ljust, texts, widths)) + " |" for texts in grid]
        failures = [f"Failed: {failure}." for failure in self.failures]
        return "\n\n".join([f"## {self.title}", "\n".join(lines), *self.notes, *failures])

    def to_json(self, machine: dict[str, str]) -> str:
        rows = [{key: _json_cell(cell) for key, cell in row.items()} for row in self.rows]
        content = {"rows": rows, "notes": self.notes, "failures": self.failures}
        return json.dumps({"title": self.title, "machine": machine, **content}, indent=2) + "\n"


def _json_cell(cell: Cell) -> Cell:
    """JSON has no number for infinity or NaN."""
    return str(cell) if isinstance(cell, float) and not math.isfinite(cell) else cell


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator is not None and denominator else None
