"""Prints a suite's rows as they come, and keeps them as JSON."""

import json
from pathlib import Path

Cell = str | int | float | None


def show(value: Cell) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"
    return "-" if value is None else str(value)


class Table:
    """A Markdown table on standard output. Its first column is the widest."""

    def __init__(self, path: Path, title: str, columns: list[str]) -> None:
        self.path = path
        self.columns = columns
        self.rows: list[dict[str, Cell]] = []
        self.notes: list[str] = []
        self.widths = [30, *(max(len(column), 6) for column in columns[1:])]
        print(f"\n## {title}\n")
        self._print(columns)
        self._print(["-" * width for width in self.widths])

    def add(self, *cells: Cell) -> None:
        self.rows.append(dict(zip(self.columns, cells, strict=True)))
        self._print([show(cell) for cell in cells])

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def __enter__(self) -> "Table":
        return self

    def __exit__(self, *_: object) -> None:
        print("", *self.notes, sep="\n")
        self.path.write_text(json.dumps({"rows": self.rows, "notes": self.notes}, indent=1))

    def _print(self, cells: list[str]) -> None:
        padded = [cell.rjust(width) for cell, width in zip(cells, self.widths, strict=True)]
        print("|", " | ".join([cells[0].ljust(self.widths[0]), *padded[1:]]), "|", flush=True)
