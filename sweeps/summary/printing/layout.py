"""A printed table as plain data, which each format then renders."""

from collections.abc import Callable, Iterable, Sequence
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
class TableLayout:
    """The first `stub` columns name the rows, each nested in the one before. `notes` say what the figures are.

    The columns of a `divisible` table can be read apart, so a wide one is cut into panels.
    """

    title: str
    header: tuple[str, ...]
    rows: tuple[Row, ...]
    notes: tuple[str, ...] = ()
    divisible: bool = False
    stub: int = 1

    def numeric(self, column: int) -> bool:
        return any(row.entries[column].numeric for row in self.rows)

    def starts_group(self, index: int) -> bool:
        group = self.rows[index].group
        return bool(group) and (index == 0 or self.rows[index - 1].group != group)

    def starts_block(self, index: int) -> bool:
        """Whether space should come before a row: it starts a group, or nested rows start or end there."""
        nested = self.stub > 1 and any(self._repeats(i, 1) for i in (index - 1, index + 1))
        return self.starts_group(index) or (nested and not self._repeats(index, 1))

    def entries(self, index: int) -> tuple[Entry, ...]:
        """A row's entries, with blanks for the outer names that it shares with the row above."""
        blanks = sum(self._repeats(index, depth) for depth in range(1, self.stub))
        return (Entry(""),) * blanks + self.rows[index].entries[blanks:]

    def _repeats(self, index: int, depth: int) -> bool:
        if not 0 < index < len(self.rows) or self.starts_group(index):
            return False
        return self.rows[index].entries[:depth] == self.rows[index - 1].entries[:depth]

    def worded(self, word: Callable[[str], str]) -> TableLayout:
        """With `word` applied to all its text."""
        rows = tuple(
            Row(tuple(replace(entry, text=word(entry.text)) for entry in row.entries), word(row.group))
            for row in self.rows
        )
        header, notes = tuple(map(word, self.header)), tuple(map(word, self.notes))
        return replace(self, title=word(self.title), header=header, rows=rows, notes=notes)

    def widths(self, measure: Callable[[Entry], float]) -> list[float]:
        return [
            max(measure(entry) for entry in (Entry(name), *(row.entries[i] for row in self.rows)))
            for i, name in enumerate(self.header)
        ]

    def panels(self, widths: Sequence[float], room: float) -> list[TableLayout]:
        """The columns dealt evenly into the fewest tables that fit `room`, each with the row names."""
        others = range(self.stub, len(self.header))
        for size in range(len(others) if self.divisible else 0, 0, -1):
            # The least size that makes the same number of panels, so that the last is no stub.
            even = -(-len(others) // -(-len(others) // size))
            parts = [
                [*range(self.stub), *others[start : start + even]] for start in range(0, len(others), even)
            ]
            if size == 1 or all(sum(widths[i] for i in part) <= room for part in parts):
                return [self._columns(part) for part in parts]
        return [self]

    def _columns(self, kept: Sequence[int]) -> TableLayout:
        rows = tuple(Row(tuple(row.entries[i] for i in kept), row.group) for row in self.rows)
        return replace(self, header=tuple(self.header[i] for i in kept), rows=rows)


def number(text: str, bold: bool = False) -> Entry:
    return Entry(text, numeric=True, bold=bold)


def plain_layout(
    title: str, header: Sequence[str], rows: Iterable[Sequence], notes: Sequence[str] = ()
) -> TableLayout:
    """Of text and counts."""

    def entry(value: object) -> Entry:
        return number(f"{value:,}") if isinstance(value, int) else Entry(str(value or ""))

    return TableLayout(title, tuple(header), tuple(Row(tuple(map(entry, row))) for row in rows), tuple(notes))


def one_line(text: str) -> str:
    """Line breaks and control characters as spaces, since they would break a row or drive a terminal."""
    return "".join(c if c.isprintable() else " " for c in text)
