"""A printed table as plain data, which each format then renders."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Entry:
    """One printed entry. Only a `numeric` one may be typeset as mathematics: all others are users' text."""

    text: str
    numeric: bool = False
    bold: bool = False


@dataclass(frozen=True)
class Row:
    """Consecutive rows with the same `group` stand under it as a heading."""

    entries: tuple[Entry, ...]
    group: str = ""


@dataclass(frozen=True)
class Layout:
    """The first column names the rows. `notes` say what the figures are.

    The columns of a `divisible` table can be read apart, so a wide one is cut into panels.
    """

    title: str
    header: tuple[str, ...]
    rows: tuple[Row, ...]
    notes: tuple[str, ...] = ()
    divisible: bool = False

    def numeric(self, column: int) -> bool:
        return any(row.entries[column].numeric for row in self.rows)

    def starts_group(self, index: int) -> bool:
        group = self.rows[index].group
        return bool(group) and (index == 0 or self.rows[index - 1].group != group)

    def widths(self, measure: Callable[[Entry], float]) -> list[float]:
        return [
            max(measure(entry) for entry in (Entry(name), *(row.entries[i] for row in self.rows)))
            for i, name in enumerate(self.header)
        ]

    def panels(self, widths: Sequence[float], room: float) -> list["Layout"]:
        """The columns dealt evenly into the fewest tables that fit `room`, each with the row names."""
        others = range(1, len(self.header))
        for size in range(len(others) if self.divisible else 0, 0, -1):
            # The least size that makes the same number of panels, so that the last is no stub.
            even = -(-len(others) // -(-len(others) // size))
            parts = [[0, *others[start : start + even]] for start in range(0, len(others), even)]
            if size == 1 or all(sum(widths[i] for i in part) <= room for part in parts):
                return [self._columns(part) for part in parts]
        return [self]

    def _columns(self, kept: Sequence[int]) -> "Layout":
        rows = tuple(Row(tuple(row.entries[i] for i in kept), row.group) for row in self.rows)
        return replace(self, header=tuple(self.header[i] for i in kept), rows=rows)


def number(text: str, bold: bool = False) -> Entry:
    return Entry(text, numeric=True, bold=bold)


def one_line(text: str) -> str:
    """Line breaks and control characters as spaces, since they would break a row or drive a terminal."""
    return "".join(c if c.isprintable() else " " for c in text)
