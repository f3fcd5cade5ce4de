"""The table that users get: unrounded figures, and their printed forms."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from sweeps.errors import SweepError, choose
from sweeps.summary.printing import formats, latex
from sweeps.summary.printing.labels import Labels
from sweeps.summary.printing.layout import TableLayout

_PREAMBLE = r"% Needs \usepackage{booktabs}"
# Each suffix's format, and how every table of ours starts in it.
_FORMATS = {
    ".txt": ("text", rb"(.+\n)+\r?\n.+\n-{9,}\r?\n"),
    ".md": ("markdown", rb"\*\*.+\*\*\r?\n\r?\n\| .+\n\| :--- \|"),
    ".tex": ("latex", re.escape(_PREAMBLE.encode())),
    ".csv": ("csv", rb"metric,(dataset,)?method,|dataset,method,parameter,|method,status,cells,"),
    ".html": ("html", rb'<figure class="table">'),
}


def refuse_to_replace(path: str | PathLike[str], ours: bytes, cure: str = "pass overwrite=True") -> None:
    """A file may be replaced only if it is empty, or starts with the pattern `ours`."""
    if Path(path).is_file():
        with open(path, "rb") as file:
            start = file.read(1 << 24)
        if start and not re.match(ours, start):
            raise SweepError(
                f"{path} holds something else, and was left alone. Choose another name, or {cure}."
            )


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """`frame` holds the figures, one observation a row. `layouts` are the same figures laid out to read."""

    frame: pd.DataFrame
    layouts: tuple[TableLayout, ...]
    labels: Labels = field(default_factory=Labels)

    @classmethod
    def joined(cls, tables: Sequence[Table]) -> Table:
        frame = pd.concat((table.frame for table in tables), ignore_index=True)
        return cls(frame, tuple(layout for table in tables for layout in table.layouts), tables[0].labels)

    def to_frame(self) -> pd.DataFrame:
        return self.frame.copy()

    def to_text(self, width: int = 110, styled: bool = False) -> str:
        return "\n\n\n".join(formats.text(layout, width, styled) for layout in self._spelled())

    def to_markdown(self) -> str:
        return "\n\n".join(formats.markdown(layout, self.labels) for layout in self.layouts)

    def to_latex(
        self,
        *,
        caption: str | None = None,
        label: str | None = None,
        wide: bool | None = None,
        bare: bool = False,
        math: bool = False,
    ) -> str:
        """A float for each part of the table or, if `bare`, only its `tabular`.

        `caption` replaces the first part's title. `label` is the first's too, and the others get `label`-2 and
        so on. `wide` is whether to span both columns of a page; by default, only a table that needs to does.
        With `math`, what the caption and display names have between dollar signs is mathematics.
        """
        if label is not None and not re.fullmatch(r"[\w:./+-]+", label, re.ASCII):
            raise SweepError(f"The label {label!r} may hold only letters, digits and _ : . / + -")
        if bare and (caption or label or wide is not None):
            raise SweepError("A bare tabular has no caption, label or width. Give those to your own float.")
        labels = Labels({**self.labels.names, "": caption or ""}, math or self.labels.math)
        parts = [_PREAMBLE]
        for index, layout in enumerate(self.layouts):
            titled = replace(layout, title=caption) if caption and not index else layout
            name = f"{label}-{index + 1}" if label and index else label
            parts.append(latex.bare(layout, labels) if bare else latex.floats(titled, labels, name, wide))
        return "\n\n".join(parts)

    def to_html(self) -> str:
        return "\n".join(map(formats.html, self._spelled()))

    def to_csv(self) -> str:
        return formats.csv(self.frame)

    def render(self, format: str, **options: Any) -> str:
        """The table in a format given by name, ending in a newline. `options` are those of `to_latex`, say."""
        format = choose(format, [name for name, _ in _FORMATS.values()], "format")
        return getattr(self, f"to_{format}")(**options).rstrip("\n") + "\n"

    def save(self, path: str | PathLike[str], *, overwrite: bool = False, **options: Any) -> None:
        """Write the table in the format that the suffix names. It replaces an older table, and nothing else."""
        file = Path(path)
        if file.suffix.lower() not in _FORMATS:
            raise SweepError(f"Cannot tell the format of {file.name!r}. End it in {', '.join(_FORMATS)}.")
        format, ours = _FORMATS[file.suffix.lower()]
        content = self.render(format, **options)
        if not overwrite:
            refuse_to_replace(file, ours + b"|" + re.escape(content.partition("\n")[0].encode()) + rb"\r?\n")
        file.write_text(content, encoding="utf-8")

    def _spelled(self) -> list[TableLayout]:
        return [layout.worded(self.labels.spelled) for layout in self.layouts]

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()
