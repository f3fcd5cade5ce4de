"""Whether each row's cells stand under the right names, or have slipped sideways."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sweeps.errors import SweepError
from sweeps.readers.cells import MISSING, Cells, without

_SPLIT = "If a decimal comma has split a number in two, save the file with semicolons or decimal points."


def columns(body: Cells, names: Sequence[str], separator: str | None) -> list[pa.Array]:
    """The column under each name, once it is sure that they belong together."""
    check_widths(body, len(names), separator)
    if separator == "," and not all(names[1:]):
        for j in sorted(_fractions(body, len(names), names), key=lambda j: bool(names[j])):
            is_shifted = not names[-1] and _is_mostly_filled(body.column(len(names) - 1)) and _no_points(body)
            if not names[j] or is_shifted:
                row = pc.index(pc.not_equal(body.column(j), ""), True).as_py()
                raise SweepError(
                    f"Line {body.lines[row]} has '{','.join(body.row(row)[j - 1 : j + 1])}' as two cells, and "
                    f"column {len(names) if names[j] else j + 1} has no name. {_SPLIT} If not, name that column."
                )
    return [body.column(j) for j in range(len(names))]


def check_widths(body: Cells, width: int, separator: str | None) -> None:
    def refuse(i: int, cure: str) -> SweepError:
        return SweepError(
            f"Line {body.lines[i]} has {body.widths[i]} cells, but the table has {width} columns. {cure}"
        )

    # Between spaces an empty cell leaves no trace, so every row must be complete.
    if separator == " " and (uneven := np.flatnonzero(body.widths != width)).size:
        raise refuse(uneven[0], "Where spaces divide the cells, write ? in a gap and quote text with spaces.")
    longer = np.flatnonzero(body.widths > width)
    may_be_split = separator == "," and longer.size and _fractions(body.take(longer), width + 1)
    # Long rows among even ones have a separator too many, even if their last cells are blank.
    is_odd = len(longer) * 2 < len(body) or (may_be_split and len(longer) < len(body) and _no_points(body))
    for i in longer.tolist():
        if is_odd or any(body.row(i)[width:]):
            cure = "Quote cells that hold the separator, and give every column a name, row names too."
            raise refuse(i, f"{cure} {_SPLIT}" if separator == "," else cure)
    # Some programs leave off the blank cells that end a row, but then they write no such cell at all.
    if (shorter := np.flatnonzero(body.widths < width)).size:
        blanks = pc.sum(pc.equal(body.column(width - 1), "")).as_py()
        if len(shorter) == 1 or len(shorter) < blanks < len(body):
            raise refuse(shorter[0], "Add the separators that it lacks.")


def has_row_names(body: Cells, n_names: int, separator: str, quoted: bool) -> bool:
    """Whether the header lacks its first cell, as R writes it, and not its last."""
    if (body.widths != n_names + 1).any() or len(body.column(0).unique()) < len(body):
        return False
    first, last = body.column(0), body.column(n_names)
    if quoted:
        return without(last, {""}).null_count < len(last)
    # Unquoted, it could be a last column of remarks or of decimals that has no name.
    is_measured = _all_match(first, r"-?\d*[.,]?\d+") and not _all_match(first, r"\d+")
    is_split = separator == "," and _fractions(body, n_names + 1) and _no_points(body)
    return _is_mostly_filled(last) and _all_match(last, r"[-+]?[\d.].*") and not (is_measured or is_split)


def _fractions(body: Cells, width: int, names: Sequence[str] = ()) -> list[int]:
    """The columns of bare digits that follow a column of whole numbers. With `names`, a named one."""
    head = body.take(slice(1000))
    return [
        j
        for j in range(1, width)
        if (not names or names[j - 1])
        and _all_match(head.column(j), r"\d+([eE][-+]?\d+)?%?")
        and _all_match(head.column(j - 1), r"[-+]?\d+")
    ]


def _all_match(cells: pa.Array, pattern: str) -> bool:
    """Whether some cells are filled, and all those are of this pattern."""
    return bool(pc.all(pc.match_substring_regex(without(cells, MISSING), f"^(?:{pattern})$")).as_py())


def _is_mostly_filled(cells: pa.Array) -> bool:
    return pc.sum(pc.not_equal(cells, "")).as_py() * 2 > len(cells)


def _no_points(body: Cells) -> bool:
    cells = body.cells.slice(body.starts[0], body.starts[-1] + body.widths[-1] - body.starts[0])
    return not pc.any(pc.match_substring_regex(cells, r"^[-+]?\d*[.,]\d+([eE][-+]?\d+)?$")).as_py()
