"""A file's rows as text, before anything is known of their meaning."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_BATCH = 256
_PADDING = " \t\r\n\u00a0\u200b\ufeff"


@dataclass(frozen=True)
class Rows:
    """Ragged rows of trimmed text, none of them empty, packed so that a cell costs little beyond its bytes.

    `lines` holds each row's place in the file, from 1.
    """

    cells: pa.Array
    starts: np.ndarray
    widths: np.ndarray
    lines: np.ndarray

    @classmethod
    def pack(cls, numbered: Iterable[tuple[int, Sequence[str]]]) -> "Rows":
        filled = ((line, row) for line, row in numbered if any(cell.strip(_PADDING) for cell in row))
        lines: list[int] = []
        widths: list[int] = []
        parts = [pa.array([], pa.large_string())]
        while batch := list(islice(filled, _BATCH)):
            lines += [line for line, _ in batch]
            widths += [len(row) for _, row in batch]
            nested = pa.array([row for _, row in batch], pa.list_(pa.large_string()))
            parts.append(pc.utf8_trim(nested.flatten(), _PADDING))
        sizes = np.array(widths, dtype=np.int64)
        return cls(pa.concat_arrays(parts), np.cumsum(sizes) - sizes, sizes, np.array(lines, dtype=np.int64))

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, which: slice | np.ndarray) -> "Rows":
        return Rows(self.cells, self.starts[which], self.widths[which], self.lines[which])

    def row(self, index: int) -> list[str]:
        return self.cells.slice(self.starts[index], self.widths[index]).to_pylist()

    def column(self, index: int) -> pa.Array:
        """One cell of every row; empty where the row is too short."""
        return self.cells.take(pa.array(self.starts + index, mask=self.widths <= index)).fill_null("")
