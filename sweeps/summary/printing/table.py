"""The table that users get: unrounded figures, and their printed forms."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import pandas as pd

from sweeps.errors import SweepError
from sweeps.summary.printing import formats
from sweeps.summary.printing.latex import latex
from sweeps.summary.printing.layout import Layout

_SUFFIXES = {".txt": "text", ".md": "markdown", ".tex": "latex", ".csv": "csv", ".html": "html"}


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """`frame` holds the figures, one observation a row. `layouts` are the same figures laid out to read."""

    frame: pd.DataFrame
    layouts: tuple[Layout, ...]

    @classmethod
    def joined(cls, tables: Sequence["Table"]) -> "Table":
        frame = pd.concat((table.frame for table in tables), ignore_index=True)
        return cls(frame, tuple(layout for table in tables for layout in table.layouts))

    def to_frame(self) -> pd.DataFrame:
        return self.frame.copy()

    def to_text(self, width: int = 110, styled: bool = False) -> str:
        return "\n\n\n".join(formats.text(layout, width, styled) for layout in self.layouts)

    def to_markdown(self) -> str:
        return "\n\n".join(map(formats.markdown, self.layouts))

    def to_latex(self) -> str:
        return "\n\n".join([r"% Needs \usepackage{booktabs}", *map(latex, self.layouts)])

    def to_html(self) -> str:
        return "\n".join(map(formats.html, self.layouts))

    def to_csv(self) -> str:
        return formats.csv(self.frame)

    def render(self, format: str) -> str:
        """The table in a format given by name, ending in a newline."""
        if format not in _SUFFIXES.values():
            raise SweepError(f"Unknown format {format!r}. Choose from {', '.join(_SUFFIXES.values())}.")
        return getattr(self, f"to_{format}")().rstrip("\n") + "\n"

    def save(self, path: str | PathLike[str]) -> None:
        """Write the table in the format that the file's suffix names."""
        file = Path(path)
        if file.suffix.lower() not in _SUFFIXES:
            raise SweepError(f"Cannot tell the format of {file.name!r}. End it in {', '.join(_SUFFIXES)}.")
        file.write_text(self.render(_SUFFIXES[file.suffix.lower()]), encoding="utf-8")

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()
