"""The spellings of a number, and the marks that stand for none."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = frozenset({"", "na", "n/a", "n.a.", "#n/a", "nan", "<na>", "null", "none", "?", "-", "–", "—", "."})

_SPACES = " \u00a0\u202f\u2009'’"
_SIGNS = "%$€£¥"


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


def rough_values(cells: Iterable[str]) -> np.ndarray:
    """Values under whichever decimal mark fits each cell: good for telling layouts apart, not for data."""
    array = pa.array(cells, pa.string())
    point = parse(array, ".")
    return np.where(np.isnan(point), parse(array, ","), point)
