"""Tables as terminal text, Markdown, HTML and CSV. Users' text stays text in each."""

import re
import textwrap
from html import escape

import pandas as pd
from rich.cells import cell_len

from sweeps.summary.printing.labels import Labels
from sweeps.summary.printing.layout import Entry, TableLayout, one_line

_GAP = "  "
_HTML_CHARACTERS = 122


def text(layout: TableLayout, width: int = 110, styled: bool = False) -> str:
    """Aligned columns, cut into panels of at most `width`. A star marks bold, which `styled` also shows."""
    starred = any(entry.bold for row in layout.rows for entry in row.entries)
    indent = _GAP if any(row.group for row in layout.rows) else ""

    def measure(entry: Entry) -> int:
        return cell_len(one_line(entry.text))

    def line(panel: TableLayout, entries: tuple[Entry, ...], shape: list[tuple[int, bool]]) -> str:
        parts = []
        for entry, (size, right) in zip(entries, shape, strict=True):
            padding = " " * (size - measure(entry))
            shown = f"\x1b[1m{one_line(entry.text)}\x1b[0m" if styled and entry.bold else one_line(entry.text)
            star = ("*" if entry.bold else " ") if starred and right else ""
            parts.append(padding + shown + star if right else shown + padding)
        return (indent + _GAP.join(parts)).rstrip()

    lines = textwrap.wrap(one_line(layout.title), width)
    widths = [size + len(_GAP) + starred for size in layout.widths(measure)]
    for panel in layout.panels(widths, width + len(_GAP) - len(indent)):
        shape = [(int(size), panel.numeric(i)) for i, size in enumerate(panel.widths(measure))]
        rule = len(indent) + sum(size + len(_GAP) + (starred and right) for size, right in shape) - len(_GAP)
        lines += ["", line(panel, tuple(map(Entry, panel.header)), shape), "-" * rule]
        for index, row in enumerate(panel.rows):
            if panel.starts_group(index):
                lines.append(one_line(row.group))
            lines.append(line(panel, panel.entries(index), shape))
    notes = one_line(" ".join(layout.notes)).replace("Bold marks", "* marks")
    return "\n".join([*lines, "", *textwrap.wrap(notes, width, break_on_hyphens=False)]).strip("\n")


def markdown(layout: TableLayout, labels: Labels) -> str:
    def words(value: str) -> str:
        return labels.typeset(one_line(value).strip(), _markdown_text)

    def cell(entry: Entry) -> str:
        shown = entry.text if entry.numeric else words(entry.text)
        return f"**{shown}**" if entry.bold else shown

    rows = [[words(name) for name in layout.header]]
    rows.append(["---:" if layout.numeric(i) else ":---" for i in range(len(layout.header))])
    for index, row in enumerate(layout.rows):
        if layout.starts_group(index):
            rows.append([f"*{words(row.group)}*", *[""] * (len(layout.header) - 1)])
        rows.append([cell(entry) for entry in layout.entries(index)])
    body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    title = layout.title and f"**{words(layout.title)}**"
    return "\n\n".join(filter(None, [title, body, words(" ".join(layout.notes))]))


def _markdown_text(value: str) -> str:
    # An underscore between letters or digits never starts emphasis, and names are full of them.
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", value)


def html(layout: TableLayout) -> str:
    widths = [width + 3 for width in layout.widths(lambda entry: cell_len(entry.text))]
    return (
        f'<figure class="table"><figcaption>{escape(layout.title)}</figcaption>'
        f"{''.join(map(_html_panel, layout.panels(widths, _HTML_CHARACTERS)))}"
        f'<p class="note">{escape(" ".join(layout.notes))}</p></figure>'
    )


def _html_panel(panel: TableLayout) -> str:
    align = [' class="number"' if panel.numeric(i) else "" for i in range(len(panel.header))]

    def cell(column: int, entry: Entry) -> str:
        shown = escape(entry.text.replace("-", "−") if entry.numeric else entry.text)
        return f"<td{align[column]}>{f'<b>{shown}</b>' if entry.bold else shown}</td>"

    head = "".join(f'<th scope="col"{align[i]}>{escape(name)}</th>' for i, name in enumerate(panel.header))
    body = ""
    for index, row in enumerate(panel.rows):
        if panel.starts_group(index):
            body += f'<tr class="group"><th colspan="{len(align)}">{escape(row.group)}</th></tr>'
        body += f"<tr>{''.join(cell(i, entry) for i, entry in enumerate(panel.entries(index)))}</tr>"
    return f'<div class="scroll"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'


def csv(frame: pd.DataFrame, header: bool = True) -> str:
    """Unrounded figures. Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def inert(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value

    safe = frame.apply(lambda column: column if column.dtype.kind in "biufM" else column.map(inert))
    return safe.rename(columns=inert).to_csv(index=False, header=header, lineterminator="\n")
