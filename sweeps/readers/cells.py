"""A file's cells as text, the spellings of a number, and the marks that stand for none."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Among numbers all of these are gaps. Among words, those of the second kind may name a category.
NEVER_WORDS = frozenset({"", "n/a", "n.a.", "#n/a", "nan", "<na>", "?"})
MISSING = NEVER_WORDS | {"na", "null", "none", "-", "–", "—", "."}
UNCOMPUTED = "=(not computed)"

# #DIV/0! and #NAME?, their translations such as #WERT! and #NV, and LibreOffice's Err:502.
_SPREADSHEET_ERROR = r"^(?:#[¡¿]?\p{Lu}{3}[\p{Lu}/0_]*[!?]|#N[/.]?[ABDV]|Err:5\d\d)$"
_BATCH = 256
_PADDING = " \t\r\n\u00a0\u200b\ufeff"
_SPACES = " \u00a0\u202f\u2009'’"
_SIGNS = "%$€£¥"


@dataclass(frozen=True)
class Cells:
    """Ragged rows of trimmed text, none of them empty, packed so that a cell costs little beyond its bytes.

    `lines` holds each row's place in the file, from 1.
    """

    cells: pa.Array
    starts: np.ndarray
    widths: np.ndarray
    lines: np.ndarray

    @classmethod
    def pack(cls, numbered: Iterable[tuple[int, Sequence[str]]]) -> Cells:
        filled = ((line, row) for line, row in numbered if any(cell.strip(_PADDING) for cell in row))
        lines: list[int] = []
        widths: list[int] = []
        parts = [pa.array([], pa.large_string())]
        while batch := list(islice(filled, _BATCH)):
            lines += [line for line, _ in batch]
            widths += [len(row) for _, row in batch]
            nested = pa.array([row for _, row in batch], pa.list_(pa.large_string()))
            cells = pc.utf8_trim(nested.flatten(), _PADDING)
            if pc.any(pc.or_(pc.starts_with(cells, "#"), pc.starts_with(cells, "Err:"))).as_py():
                cells = pc.replace_substring_regex(cells, _SPREADSHEET_ERROR, "#N/A")
            parts.append(cells)
        sizes = np.array(widths, dtype=np.int64)
        return cls(pa.concat_arrays(parts), np.cumsum(sizes) - sizes, sizes, np.array(lines, dtype=np.int64))

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, which: slice | np.ndarray) -> Cells:
        return Cells(self.cells, self.starts[which], self.widths[which], self.lines[which])

    def row(self, index: int) -> list[str]:
        return self.cells.slice(self.starts[index], self.widths[index]).to_pylist()

    def column(self, index: int) -> pa.Array:
        """One cell of every row; empty where the row is too short."""
        return self.cells.take(pa.array(self.starts + index, mask=self.widths <= index)).fill_null("")

    def transposed(self) -> Cells:
        """Each column that holds anything as a row, with the column's number for its line."""
        columns = [self.column(j) for j in range(self.widths.max())]
        filled = np.flatnonzero([pc.any(pc.not_equal(column, "")).as_py() for column in columns])
        widths = np.full(len(filled), len(self))
        cells = pa.concat_arrays([columns[j] for j in filled])
        return Cells(cells, np.cumsum(widths) - widths, widths, filled + 1)


def _spelling(decimal: str, thousands: str) -> str:
    """A pattern that both Python and Arrow understand."""
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}{_SPACES}][0-9]{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+−]?[0-9]+)?"
    sign = f"[ \u00a0]?[{_SIGNS}]?[ \u00a0]?"
    return rf"^(?:[-+−]?{sign}{digits}{sign}|[{_SIGNS}] ?[-−]{digits}|\({sign}{digits}{sign}\))$"


SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_COMPILED = {decimal: re.compile(pattern) for decimal, pattern in SPELLINGS.items()}
_DROPPED = {".": f"[,{_SPACES}{_SIGNS})+]", ",": f"[.{_SPACES}{_SIGNS})+]"}


def is_number(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark."""
    return any(pattern.match(cell) for pattern in _COMPILED.values())


def spelled(cells: pa.Array, decimal: str) -> np.ndarray:
    """Which cells are numbers under this decimal mark."""
    return pc.match_substring_regex(cells, SPELLINGS[decimal]).fill_null(False).to_numpy(zero_copy_only=False)


def parse(cells: pa.Array, decimal: str) -> np.ndarray:
    """The cells' values under this decimal mark; NaN where a cell is no number."""
    digits = pc.if_else(spelled(cells, decimal), cells, None)
    digits = pc.replace_substring_regex(digits, _DROPPED[decimal], "")
    digits = pc.replace_substring(pc.replace_substring_regex(digits, "[−(]", "-"), ",", ".")
    return digits.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)


def decimal_shown(cells: pa.Array) -> str | None:
    """The decimal mark under which more cells are numbers; None if that does not tell."""
    point, comma = spelled(cells, ".").sum(), spelled(cells, ",").sum()
    return None if point == comma else "." if point > comma else ","


def plain_values(cells: pa.Array) -> np.ndarray | None:
    """The values, if every cell is null or spelled as programs spell numbers, which is quick to read."""
    try:
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def comma_values(cells: pa.Array) -> np.ndarray | None:
    """As `plain_values`, for cells that have no point and whose commas can only be decimal marks."""
    if pc.any(pc.match_substring(cells, ".")).as_py() or decimal_shown(cells[:100]) != ",":
        return None
    return plain_values(pc.replace_substring(cells, ",", "."))


def without(cells: pa.Array, marks: Iterable[str]) -> pa.Array:
    """The cells, with null for those that are one of these lower-case marks in any case."""
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(marks, pa.large_string())), None, cells)


def shapes(cells: pa.Array) -> pa.Array:
    """Labels without their numbers, so that S9 and S10 are alike, and unlike "Mean"."""
    return pc.replace_substring_regex(pc.utf8_lower(cells), "[0-9]+", "0")


def rough_values(cells: Iterable[str]) -> np.ndarray:
    """Values under whichever decimal mark fits each cell: good for telling layouts apart, not for data."""
    array = pa.array(cells, pa.string())
    point = parse(array, ".")
    return np.where(np.isnan(point), parse(array, ","), point)


def last_digit(values: np.ndarray) -> float:
    """The unit that the values are rounded to, such as 0.01; 0 if they are not."""
    return next((10.0**-d for d in range(12) if np.allclose(values, values.round(d), rtol=1e-13, atol=0)), 0)
