"""A table whose columns are typed only when asked for, so that a flaw in an unused column stops nothing."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ssrmodels.core.names import no_such
from sweeps.errors import SweepError
from sweeps.readers.cells import (
    MISSING,
    NEVER_WORDS,
    SPELLINGS,
    comma_values,
    decimal_shown,
    parse,
    plain_values,
    rough_values,
    spelled,
    without,
)


@dataclass(frozen=True)
class ReadOptions:
    """What the user has said of a file. None leaves it to be worked out. See `read_table`."""

    missing: Any = ()
    sheet: str | int | None = None
    header: int | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    transpose: bool | None = None

    def __post_init__(self) -> None:
        marks = [self.missing] if isinstance(self.missing, str | float | int) else self.missing
        object.__setattr__(self, "missing", tuple(map(str, marks)))
        if self.decimal not in (None, *SPELLINGS):
            raise SweepError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")

    @property
    def marks(self) -> frozenset[str]:
        """The user's marks for a gap, in lower case."""
        return frozenset(mark.strip().lower() for mark in self.missing)


def fold(text: str) -> str:
    """Text without the differences that people do not mean: letter case, spacing, Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def distinct_names(names: Sequence[str]) -> list[str]:
    """A name for every column: "column 3" for a blank one, and "ISE (2)" for the second ISE."""
    written = [unicodedata.normalize("NFC", name) for name in names]
    reserved, taken = set(written), dict[str, None]()
    for position, given in enumerate(written, 1):
        name = stem = given or f"column {position}"
        count = 1
        while name in taken or (name != given and name in reserved):
            count += 1
            name = f"{stem} ({count})"
        taken[name] = None
    return list(taken)


def some(names: Sequence[str], most: int = 8, total: bool = True) -> str:
    """Names for a message: all of a few, or the ends of many."""
    if len(names) <= most:
        return ", ".join(names)
    return f"{', '.join(names[: most - 2])}, ... {names[-1]}" + f" ({len(names)} in all)" * total


@dataclass(frozen=True)
class Table:
    """Columns of text or numbers, and where each row stands in `source`.

    `declared` names the columns that the format itself calls text. `width` is set when the names are only
    positions, and `sparse` when an absent column means zeros. `doubt_points` is set where 1.234 is likely
    to mean a thousand and more. `notes` say what the reader decided. `id` names the column that is known to
    name the samples. `uncomputed` gives a column's first row whose formula has no value.
    """

    source: str
    columns: dict[str, pa.Array]
    lines: np.ndarray
    options: ReadOptions
    unit: str = "row"
    notes: tuple[str, ...] = ()
    declared: frozenset[str] = frozenset()
    width: int | None = None
    sparse: bool = False
    doubt_points: bool = False
    id: str | None = None
    uncomputed: Mapping[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def place(self, row: int, name: str) -> str:
        across = "row" if self.unit == "column" else "column"
        return f"{self.source}, {self.unit} {self.lines[row]}, {across} {name!r}"

    def lookup(self, name: str) -> str | None:
        """The column of that name, in any letter case; None if there is none."""
        if name in self.columns:
            return name
        matches = self._by_key.get(name_key(name), [])
        if len(matches) > 1:
            raise SweepError(f"In {self.source}, {name!r} could be any of {some(matches)}. Spell it exactly.")
        return matches[0] if matches else None

    def find(self, name: str) -> str:
        """As `lookup`, but the column must exist."""
        if (found := self.lookup(name)) is not None:
            return found
        notes = "".join(f" ({note})" for note in self.notes)
        raise SweepError(f"{self.source}: {no_such('column', name, self.names)}{notes}")

    def find_all(self, names: Iterable[str]) -> list[str]:
        return [self.find(str(name)) for name in ([names] if isinstance(names, str) else names)]

    def verbatim(self, name: str) -> pd.Series:
        """The cells as written, which keeps ids such as 007 and NA."""
        return self.columns[name].cast(pa.large_string()).fill_null("").to_pandas()

    def words(self, name: str, as_categories: bool = False) -> pd.Series:
        """The cells as text, with NaN in the gaps. `as_categories` takes even a number column for words."""
        cells = self._computed(name).cast(pa.large_string())
        if name in self.declared:
            return without(cells, {"", *self.options.marks}).to_pandas()
        if self.is_numeric(name) and not as_categories:
            return self._filled(cells).to_pandas()
        words = without(cells, NEVER_WORDS | self.options.marks).to_pandas()
        # None may be a treatment, and NA a region. Each is a gap if it is rare, and the file writes gaps so.
        for mark, count in words[words.str.lower().isin(MISSING)].value_counts().items():
            is_rare = count == 1 or count * 10 < len(words)
            if (mark == "NA" and self.is_numeric(name)) or (is_rare and self._writes_gaps_as(mark)):
                words = words.mask(words == mark)
        return words

    def values(self, name: str) -> np.ndarray | pd.Series:
        """Floats if this is a number column, and text if not."""
        return self.numbers(name, or_text=True) if self.is_numeric(name) else self.words(name)

    def is_numeric(self, name: str) -> bool:
        """Whether numbers outnumber words, in cells or in kinds: 500 times "pending" is still one word."""
        if name in self.declared:
            return False
        if (plain := self._plain(name)) is not None:
            # With no number at all, two words such as None and Na are categories, and one is an empty column.
            if np.isnan(plain).all() and self._is_text(name):
                return (
                    len(without(self.columns[name], NEVER_WORDS | self.options.marks).drop_null().unique())
                    < 2
                )
            return True
        cells = self._filled(self._computed(name)).drop_null()
        if comma_values(cells) is not None:
            return True
        numbers = spelled(cells, ".") | spelled(cells, ",")
        kinds = [len(cells.filter(which).unique()) for which in (numbers, ~numbers)]
        return bool(numbers.sum() * 2 >= len(cells) or kinds[0] > kinds[1])

    def numbers(self, name: str, or_text: bool = False) -> np.ndarray:
        """The column as floats, with NaN in the gaps. A cell that is neither is refused.

        `or_text` is for callers that would take the column as text if told to, so that the refusal says how.
        """
        values = self._plain(name)
        if values is None or (self._is_text(name) and self._points_in_doubt):
            values = self._spelled_out(name, or_text)
        values = np.where(np.isin(values, self._numeric_marks), np.nan, values)
        if (infinite := np.flatnonzero(np.isinf(values))).size:
            raise SweepError(f"{self.place(infinite[0], name)}: the value is infinite. Correct or clear it.")
        return values

    def _is_text(self, name: str) -> bool:
        return pa.types.is_large_string(self.columns[name].type)

    def _computed(self, name: str) -> pa.Array:
        if name in self.uncomputed:
            raise SweepError(
                f"{self.place(self.uncomputed[name], name)}: the program that wrote this formula did not "
                "compute it. Open the workbook in a spreadsheet, recalculate it, and save it."
            )
        return self.columns[name]

    def _filled(self, cells: pa.Array) -> pa.Array:
        return without(cells, MISSING | self.options.marks)

    def _writes_gaps_as(self, mark: str) -> bool:
        """Whether the mark is R's, or stands among the numbers of some column."""
        spelled_out = (name for name in self.columns if self._is_text(name) and name not in self.uncomputed)
        return mark == "NA" or any(
            pc.index(self.columns[name], mark).as_py() >= 0
            and self.is_numeric(name)
            and self._filled(self.columns[name]).null_count < len(self)
            for name in spelled_out
        )

    def _plain(self, name: str) -> np.ndarray | None:
        """The column if it is stored as numbers or spelled as programs spell them, as most are."""
        if name not in self._plain_columns:
            cells = self._filled(self.columns[name]) if self._is_text(name) else self.columns[name]
            self._plain_columns[name] = plain_values(cells)
        return self._plain_columns[name]

    def _spelled_out(self, name: str, or_text: bool) -> np.ndarray:
        cells = self._filled(self._computed(name))
        if self.options.decimal != "." and (quick := comma_values(cells)) is not None:
            return quick
        decimal = self.options.decimal or decimal_shown(cells) or self._decimal
        values = parse(cells, decimal or ".")
        filled = cells.is_valid().to_numpy(zero_copy_only=False)
        if (stray := np.flatnonzero(filled & np.isnan(values))).size:
            word = cells[int(stray[0])].as_py()
            more = f" (nor are {len(stray) - 1} more cells of this column)" if len(stray) > 1 else ""
            as_text = f", or --text {name!r} if the column holds categories" * or_text
            raise SweepError(
                f"{self.place(stray[0], name)}: {word!r} is not a number{more}. Correct it, or pass "
                f"--missing {word!r} if it marks a gap{as_text}."
            )
        if decimal is None:
            doubtful = pc.match_substring_regex(cells, "[.,]" if self.doubt_points else ",").fill_null(False)
            if (row := pc.index(doubtful, True).as_py()) >= 0:
                raise SweepError(
                    f"{self.place(row, name)}: {cells[row].as_py()!r} could have a decimal mark or a "
                    "thousands mark. Pass --decimal . or --decimal , to say which is the decimal mark."
                )
        signs = pc.replace_substring_regex(cells, "[^%$€£¥]", "")
        if "%" in (kinds := signs.drop_null().unique().to_pylist()) and len(kinds) > 1:
            row = pc.index(signs, kinds[1]).as_py()
            raise SweepError(
                f"{self.place(row, name)}: {cells[row].as_py()!r} is in a column that mixes percentages "
                "with other numbers. Write them all one way."
            )
        return values

    @cached_property
    def _plain_columns(self) -> dict[str, np.ndarray | None]:
        return {}

    @cached_property
    def _decimal(self) -> str | None:
        """The file's decimal mark, for columns that do not show their own."""
        shown = {decimal_shown(self.columns[name]) for name in self.columns if self._is_text(name)} - {None}
        return shown.pop() if len(shown) == 1 else None

    @cached_property
    def _points_in_doubt(self) -> bool:
        if self.options.decimal:
            return self.options.decimal == ","
        unusual = (self.columns[name] for name in self.columns if self._plain(name) is None)
        return self.doubt_points or any(decimal_shown(cells) == "," for cells in unusual)

    @cached_property
    def _numeric_marks(self) -> np.ndarray:
        """Marks that are numbers match by value: -200 is also -200,0."""
        return rough_values(mark.strip() for mark in self.options.missing)

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(name_key(name), []).append(name)
        return names


def name_key(name: str) -> str:
    """Wavelengths match by value, since programs write 1100, 1100.0, 1100,0 and 1.1e+03."""
    if re.fullmatch(r"[0-9]+([.,][0-9]+)?([eE][-+][0-9]+)?", name):
        return repr(float(name.replace(",", ".")))
    return fold(name.replace("_", " "))
