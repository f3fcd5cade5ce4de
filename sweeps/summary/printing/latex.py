"""Tables as LaTeX that needs only `booktabs`. We arrange the columns, and TeX picks the type that fits."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

from sweeps.summary.printing.labels import SYMBOLS, Labels
from sweeps.summary.printing.layout import Entry, TableLayout, one_line

# The digits of \scriptsize that fit across the `article` class: one of its two columns, both, and its plain page.
_ROOM = {False: 55, True: 112, None: 84}
_GAP = 1.5
# How much more fits in \tiny.
_SMALLEST = 1.2
_LINES_PER_PAGE = 53
_FIT = r"""\sbox0{\small\rows}
\ifdim\dimexpr\ht0+\dp0>.6\textheight \sbox0{\footnotesize\rows}\fi
\ifdim\wd0>\linewidth \sbox0{\footnotesize\tabcolsep=4pt\rows}\fi
\ifdim\wd0>\linewidth \sbox0{\scriptsize\tabcolsep=3pt\rows}\fi
\ifdim\wd0>\linewidth \sbox0{\tiny\tabcolsep=2pt\rows}\fi
\smallskip\usebox0"""

_ESCAPES = {
    **{c: f"\\{c}" for c in "&%$#_{}"},
    # After a row's end, a bracket or a star would be read as an argument of \\.
    **{c: f"{{{c}}}" for c in "[]*"},
    **{c: f"$\\{name}$" for name, c in (*SYMBOLS.items(), ("mu", "µ"))},
    **{c: f"$^{i}$" for i, c in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
    **{c: f"$_{i}$" for i, c in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    **{c: c for c in "ßæÆøØłŁœŒ°–—‘’“”…†‡"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "−": "$-$",
    "⁻": "$^-$",
}
# Grave, acute, circumflex, tilde, breve, dot, diaeresis, ring, double acute, caron and cedilla.
_ACCENTED = re.compile("[A-Za-z][\u0300-\u0303\u0306-\u0308\u030a-\u030c\u0327]")


@dataclass(frozen=True)
class _Style:
    """Text wraps at `wrap` digits. If `stacked`, a mean stands above its spread."""

    labels: Labels
    wrap: float = math.inf
    stacked: bool = False

    def text(self, text: str) -> str:
        return self.labels.typeset(one_line(text), escape)

    def lines(self, entry: Entry) -> list[str]:
        if not (self.stacked and entry.numeric):
            return [entry.text]
        return entry.text.replace(" (", "\n(", 1).split("\n")

    def length(self, text: str) -> float:
        """Capitals are half as wide again as digits, and what pdflatex lacks prints as its number."""
        shown = self.labels.spelled(text)
        return sum(9 if "U+" in _character(c) else 1.5 if c.isupper() or c in "+−<%" else 1 for c in shown)

    def width(self, entry: Entry) -> float:
        if entry.numeric:
            return max(self.length(line.replace("e", "×10").replace(" ", "")) for line in self.lines(entry))
        return min(self.length(entry.text), self.wrap)

    def height(self, entries: Iterable[Entry]) -> int:
        return max(
            # Ragged lines are not full.
            len(self.lines(entry)) if entry.numeric else math.ceil(1.2 * self.length(entry.text) / self.wrap)
            for entry in entries
        )


def floats(layout: TableLayout, labels: Labels, label: str | None = None, wide: bool | None = None) -> str:
    """One float, or more if it is longer than a page. Unless told, it spans two columns only if it must."""
    style, panels = _arranged(layout, labels, _ROOM[wide])
    spans = wide or (wide is None and _across(layout, _Style(labels)) > 0.9 * _ROOM[False])
    kind, title = "table*" if spans else "table", style.text(layout.title)
    room = _LINES_PER_PAGE - len(" ".join([layout.title, *layout.notes])) / (65 if spans else 45)
    parts = []
    for index, page in enumerate(_pages(panels, style, max(room, 10))):
        lines = [rf"\begin{{{kind}}}[tp]", r"\centering"]
        if index and title:
            lines.append(rf"\addtocounter{{table}}{{-1}}\caption[{{{title}}}]{{{title} (continued)}}")
        elif title:
            lines.append(rf"\caption{{{title}}}" + (rf"\label{{{label}}}" if label else ""))
        boxes = "\\medskip\n".join(f"\\hbox{{{_tabular(panel, style)}}}" for panel in page)
        lines += [f"\\def\\rows{{\\vbox{{%\n{boxes}}}}}", _FIT]
        if layout.notes and not index:
            notes = style.text(" ".join(layout.notes))
            lines.append(rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize\raggedright {notes}}}")
        # LaTeX stops when too many floats are waiting for a page.
        parts.append("\n".join([*lines, rf"\end{{{kind}}}", *[r"\clearpage"] * (index % 5 == 4)]))
    return "\n\n".join(parts)


def bare(layout: TableLayout, labels: Labels) -> str:
    """The `tabular` alone and whole, with its title and notes as comments."""
    comments = [f"% {one_line(text)}" for text in (layout.title, *layout.notes) if text]
    return "\n".join([*comments, _tabular(layout, _Style(labels))])


def _tabular(panel: TableLayout, style: _Style) -> str:
    def cell(entry: Entry, column: int) -> str:
        if style.length(entry.text) <= style.wrap:
            return style.text(entry.text)
        ragged = r"\raggedleft" if panel.numeric(column) else r"\raggedright"
        return rf"\parbox[t]{{{style.wrap / 2:g}em}}{{{ragged}\hspace{{0pt}}{style.text(entry.text)}\strut}}"

    def row(entries: tuple[Entry, ...]) -> Iterator[str]:
        parts = [
            [_number(line, entry.bold) for line in style.lines(entry)] if entry.numeric else [cell(entry, i)]
            for i, entry in enumerate(entries)
        ]
        for depth in range(max(map(len, parts))):
            yield " & ".join("".join(part[depth : depth + 1]) for part in parts) + r" \\"

    columns = "".join("r" if panel.numeric(i) else "l" for i in range(len(panel.header)))
    lines = [rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}", r"\toprule"]
    lines += [*row(tuple(map(Entry, panel.header))), r"\midrule"]
    for index in range(len(panel.rows)):
        lines += [r"\addlinespace"] * (index > 0 and (panel.starts_block(index) or style.stacked))
        if panel.starts_group(index):
            group = style.text(panel.rows[index].group)
            lines.append(rf"\multicolumn{{{len(columns)}}}{{@{{}}l}}{{\itshape {group}}} \\")
        lines += row(panel.entries(index))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def escape(text: str) -> str:
    """Text that prints as itself under pdflatex, with no package loaded."""
    return re.sub(r"-(?=-)", "-{}", "".join(map(_character, unicodedata.normalize("NFC", text))))


@cache
def _character(c: str) -> str:
    if c in _ESCAPES:
        return _ESCAPES[c]
    if c.isascii() or (c < "ſ" and _ACCENTED.fullmatch(unicodedata.normalize("NFD", c))):
        return c
    # pdflatex stops at a character that it has no font for. XeTeX and LuaTeX can print it.
    return rf"\ifdefined\Umathcode {c}\else{{[U+{ord(c):04X}]}}\fi{{}}"


def _number(text: str, bold: bool) -> str:
    """Mathematics only where text would not do: signs, exponents, marks and "less than"."""
    shown = re.sub(r"(?<=\d)e(-?\d+)", r"${\\times}10^{\1}$", text)
    shown = re.sub(r"(?<!\{)[-+<]", r"${\g<0>}$", shown).replace("inf", r"$\infty$")
    shown = shown.replace("†", r"$^\dagger$").replace("‡", r"$^\ddagger$")
    shown = shown.replace("%", r"\%").replace("$$", "").replace("[", "{[}")
    return rf"\textbf{{\boldmath {shown}}}" if bold else shown


def _across(panel: TableLayout, style: _Style) -> float:
    return sum(panel.widths(style.width)) + _GAP * (len(panel.header) - 1)


def _arranged(layout: TableLayout, labels: Labels, room: float) -> tuple[_Style, list[TableLayout]]:
    """The plainest style that keeps the table whole, or else the one that makes it shortest."""
    options = []
    for wrap, stacked in product((room / 2, 24, 16, 12), sorted({False, layout.divisible})):
        style = _Style(labels, wrap, stacked)
        # Smaller type is a fair price for a table in one piece.
        if _across(layout, style) <= room * (_SMALLEST if stacked and room == _ROOM[None] else 1):
            return style, [layout]
        panels = layout.panels([width + _GAP for width in layout.widths(style.width)], room + _GAP)
        excess = max(0, max(_across(panel, style) for panel in panels) - room)
        options.append(((excess, len(panels) * (1 + stacked)), style, panels))
    return min(options, key=lambda option: option[0])[1:]


def _pages(panels: list[TableLayout], style: _Style, room: float) -> list[list[TableLayout]]:
    """The panels, cut where a page is full."""
    pages: list[list[TableLayout]] = [[]]
    used = 0.0
    for panel in panels:
        start, head = 0, 3 + style.height(map(Entry, panel.header))
        heights = [
            max(style.height(row.entries), 1)
            + panel.starts_group(i)
            + 0.5 * (panel.starts_block(i) or style.stacked)
            for i, row in enumerate(panel.rows)
        ]
        if used and used + head + sum(heights) > room:
            pages.append([])
            used = 0
        used += head
        for index, height in enumerate(heights):
            if index > start and used + height > room:
                pages[-1].append(replace(panel, rows=panel.rows[start:index]))
                pages.append([])
                start, used = index, head
            used += height
        pages[-1].append(replace(panel, rows=panel.rows[start:]))
    return pages
