"""Tables as LaTeX floats that need only `booktabs`, cut to fit the narrow page of the `article` class."""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

from sweeps.summary.printing.layout import Entry, Layout, one_line

# A little under the true 345, since widths are estimated.
_PAGE_POINTS = 340
_LEAST_GAP, _USUAL_GAP = 6, 12
_LINES_PER_PAGE = 47
_CAPTION_CHARACTERS = 65
# The width of a digit at each size, for a 10-point document.
_SIZES = {r"\small": 4.63, r"\footnotesize": 4.25, r"\scriptsize": 3.99}

_GREEK = "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi - pi rho varsigma sigma"
_GREEK += " tau upsilon varphi chi psi omega"
_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_SYMBOLS = "times pm le ge approx infty cdot mu chi"
_ESCAPES = {
    **{c: f"\\{c}" for c in "&%$#_{}"},
    # After a row's end, a bracket or a star would be read as an argument of \\.
    **{c: f"{{{c}}}" for c in "[]*"},
    **{chr(ord("α") + i): f"$\\{name}$" for i, name in enumerate(_GREEK.split()) if name != "-"},
    **{c: f"$\\{name}$" for c, name in zip("ΓΔΘΛΞΠΣΦΨΩ", _CAPITALS.split(), strict=True)},
    **{c: f"$\\{name}$" for c, name in zip("×±≤≥≈∞·µχ", _SYMBOLS.split(), strict=True)},
    **{c: f"$^{i}$" for i, c in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
    **{c: f"$_{i}$" for i, c in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    **{c: c for c in "ßæÆøØłŁœŒ°–—‘’“”…†"},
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
class _Setting:
    """How a table is made to fit: its type, the points between columns, and the width at which text wraps."""

    size: str
    gap: float
    wrap: float
    panels: list[Layout]


def latex(layout: Layout) -> str:
    """One `table`, or several if it is too wide or too long. Later ones are captioned "continued"."""
    setting = _fit(layout)
    room = _LINES_PER_PAGE - len(" ".join([layout.title, *layout.notes])) / _CAPTION_CHARACTERS
    pages: list[list[Layout]] = [[]]
    for piece in (piece for panel in setting.panels for piece in _pieces(panel, setting, room)):
        if pages[-1] and sum(_height(part, setting) for part in (*pages[-1], piece)) > room:
            pages.append([])
        pages[-1].append(piece)
    floats = []
    for index, page in enumerate(pages):
        caption = [f"{layout.title} (continued)."] if index else [f"{layout.title}.", *layout.notes]
        lines = [r"\begin{table}[tbp]", r"\centering"]
        if layout.title:
            lines += [r"\addtocounter{table}{-1}"] if index else []
            lines.append(rf"\caption[{{{escape(layout.title)}}}]{{{escape(' '.join(caption))}}}")
        lines.append(rf"\smallskip{setting.size}\setlength{{\tabcolsep}}{{{setting.gap / 2:.1f}pt}}")
        lines += ["\n\\par\\medskip\n".join(_tabular(part, setting) for part in page), r"\end{table}"]
        # LaTeX stops when too many floats are waiting for a page.
        lines += [r"\clearpage"] if index % 5 == 4 else []
        floats.append("\n".join(lines))
    return "\n\n".join(floats)


def escape(text: str) -> str:
    """Text that prints as itself under pdflatex, with no package loaded."""
    escaped = "".join(map(_character, unicodedata.normalize("NFC", one_line(text))))
    return re.sub(r"-(?=-)", "-{}", escaped)


def _character(c: str) -> str:
    if c in _ESCAPES:
        return _ESCAPES[c]
    if c.isascii() or (c < "ſ" and _ACCENTED.fullmatch(unicodedata.normalize("NFD", c))):
        return c
    # pdflatex stops at a character that it has no font for. XeTeX and LuaTeX can print it.
    return rf"\ifdefined\Umathcode {c}\else{{[U+{ord(c):04X}]}}\fi{{}}"


def _entry(entry: Entry, setting: _Setting) -> str:
    if not entry.numeric:
        if _digits_wide(entry) * _SIZES[setting.size] > setting.wrap:
            return (
                rf"\parbox[t]{{{setting.wrap:.0f}pt}}{{\raggedright\hspace{{0pt}}{escape(entry.text)}\strut}}"
            )
        return escape(entry.text)
    shown = re.sub(r"e(-?\d+)", r"{\\times}10^{\1}", entry.text)
    shown = re.sub(r"(?<![\d{])[-+]?\d[\d.]*(\{\\times\}10\^\{-?\d+\})?|<", _mathematics, shown)
    shown = shown.replace("%", r"\%").replace("$$", "").replace("[", "{[}")
    return rf"\textbf{{\boldmath {shown}}}" if entry.bold else shown


def _mathematics(match: re.Match[str]) -> str:
    """Mathematics only where text would not do: signs, exponents and "less than"."""
    found = match[0]
    return found if found.replace(".", "").isdigit() else f"${found.replace('<', '{<}')}$"


def _tabular(panel: Layout, setting: _Setting) -> str:
    columns = "".join("r" if panel.numeric(i) else "l" for i in range(len(panel.header)))
    lines = [rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}", r"\toprule"]
    lines += [" & ".join(_entry(Entry(name), setting) for name in panel.header) + r" \\", r"\midrule"]
    for index, row in enumerate(panel.rows):
        if panel.starts_group(index):
            lines += [r"\addlinespace"] if index else []
            lines.append(rf"\multicolumn{{{len(columns)}}}{{@{{}}l}}{{\itshape {escape(row.group)}}} \\")
        lines.append(" & ".join(_entry(entry, setting) for entry in row.entries) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _fit(layout: Layout) -> _Setting:
    """Fewest panels first, then least wrapping, then the largest type."""
    settings = []
    for wrap in (_PAGE_POINTS, 200, 140, 100, 80, 65, 50):
        for size, points in _SIZES.items():

            def measure(entry: Entry, points: float = points, wrap: float = wrap) -> float:
                return min(_digits_wide(entry) * points, _PAGE_POINTS if entry.numeric else wrap)

            widths = [width + _LEAST_GAP for width in layout.widths(measure)]
            panels = layout.panels(widths, _PAGE_POINTS + _LEAST_GAP)
            gap = min((_PAGE_POINTS - sum(p.widths(measure))) / max(len(p.header) - 1, 1) for p in panels)
            setting = _Setting(size, min(max(gap, _LEAST_GAP), _USUAL_GAP), wrap, panels)
            if gap >= _LEAST_GAP:
                settings.append(setting)
        # Wrapped names cost height, so they are no price to pay for fewer panels.
        if settings and wrap <= 140:
            break
    return min(settings or [setting], key=lambda option: len(option.panels))


@lru_cache(maxsize=4096)
def _digits_wide(entry: Entry) -> float:
    """A rough width in Computer Modern, with a digit as the unit."""

    def width(c: str) -> float:
        if c in " .,:;()[]ijlftr'":
            return 0.68
        if entry.numeric and c in "+-<e":
            return 3.2 if c == "e" else 1.56
        if not c.isascii() and c not in _ESCAPES:
            return 9.0 if c >= "ſ" else 1.2
        return 1.55 if c.isupper() or c in "mw%&<>=+" else 1.03 if c.isalpha() else 1.0

    return sum(map(width, entry.text)) * (1.15 if entry.bold else 1.0)


def _height(panel: Layout, setting: _Setting) -> float:
    """In lines, with the header, the rules and the headings of groups."""

    def lines(entries: Iterable[Entry]) -> int:
        widths = (_digits_wide(entry) * _SIZES[setting.size] for entry in entries if not entry.numeric)
        # Ragged lines are not full.
        return max((math.ceil(1.25 * w / setting.wrap) for w in widths if w > setting.wrap), default=1)

    rows = (lines(row.entries) + 1.5 * panel.starts_group(i) for i, row in enumerate(panel.rows))
    return 1.5 + lines(map(Entry, panel.header)) + sum(rows)


def _pieces(panel: Layout, setting: _Setting, room: float) -> list[Layout]:
    """Runs of rows that fit a page, cut between groups where that leaves the page half full."""
    pieces, start = [], 0
    while start < len(panel.rows):
        most = range(start + 2, min(start + _LINES_PER_PAGE, len(panel.rows)) + 1)
        fitting = (e for e in most if _height(replace(panel, rows=panel.rows[start:e]), setting) <= room)
        ends = [start + 1, *fitting]
        clean = [e for e in ends[len(ends) // 2 :] if e == len(panel.rows) or panel.starts_group(e)]
        end = (clean or ends)[-1]
        pieces.append(replace(panel, rows=panel.rows[start:end]))
        start = end
    return pieces or [panel]
