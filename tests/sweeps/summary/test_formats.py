import csv
import io
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from sweeps import SweepError
from sweeps.summary import Table
from sweeps.summary.printing.layout import Entry, Layout, Row, number
from tests.sweeps.summary.scripted import AWKWARD

needs_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext"
)
markup = st.text("ab1 _*`\\[]()<>|&~$#!{}%^-=+:\"'", min_size=1, max_size=12).map(str.strip).filter(bool)


def table_of(names):
    rows = tuple(Row((Entry(name), number("-1.5e-9 (2e-10)", bold=True), number("<0.001"))) for name in names)
    layout = Layout(names[0], (names[0], "x", "p"), rows, (f"Of {names[0]}.",))
    return Table(pd.DataFrame({"name": names, names[0] + " ": -1.5}), (layout,))


class Cells(HTMLParser):
    """The text of each table cell, and every tag met."""

    def __init__(self, page):
        super().__init__()
        self.cells, self.tags, self.inside = [], set(), False
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag in ("td", "th"):
            self.cells.append("")
            self.inside = True

    def handle_endtag(self, tag):
        self.inside &= tag not in ("td", "th")

    def handle_data(self, data):
        if self.inside:
            self.cells[-1] += data


def compiled(folder, tables, preamble=""):
    body = "\n".join(table.to_latex() for table in tables)
    document = (
        rf"\documentclass{{article}}\usepackage{{booktabs}}{preamble}\begin{{document}}" + f"\n{body}\n"
    )
    (folder / "paper.tex").write_text(document + r"\end{document}", encoding="utf-8")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=folder, capture_output=True, input=b"")
    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0, log[-1500:]
    assert not re.findall(r"Overfull.*|Float too large.*", log)
    return subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], cwd=folder, text=True)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.sampled_from(AWKWARD) | markup)
def test_names_stay_text_in_markdown_html_and_the_terminal(name):
    table = table_of([name])
    markdown = Cells(MarkdownIt().enable(["table", "strikethrough"]).render(table.to_markdown()))
    assert markdown.cells == [name, "x", "p", name, "-1.5e-9 (2e-10)", "<0.001"]
    assert markdown.tags == {"p", "strong", "table", "thead", "tbody", "tr", "th", "td"}
    page = Cells(table.to_html())
    assert page.cells[::3] == [name, name]
    assert "i" not in page.tags
    assert table.to_text().splitlines()[4].startswith(name)


def test_control_characters_reach_no_terminal():
    assert not re.search("[\x1b\r\x07]", table_of(["a\x1b[2J\r\nb\x07"]).to_text())


def test_a_spreadsheet_runs_no_name_and_keeps_negative_numbers():
    rows = list(
        csv.reader(io.StringIO(table_of(["=1+1", "@x", " -2+3", "\t=1", AWKWARD[0], 'a,"b"']).to_csv()))
    )
    assert rows[0] == ["name", "'=1+1 "]
    assert [row[0] for row in rows[1:]] == ["'=1+1", "'@x", "' -2+3", "'\t=1", AWKWARD[0], 'a,"b"']
    assert {row[1] for row in rows[1:]} == {"-1.5"}


@needs_latex
def test_names_stay_text_in_latex(tmp_path):
    names = ["a_b & <i>50%</i> {x}", "=1+1", r"\input{missing}", "[3pt] one", "* #1 $ | x"]
    printed = compiled(tmp_path, [table_of(names)], r"\usepackage[T1]{fontenc}")
    assert all(name in printed for name in names)


@needs_latex
def test_every_table_compiles_with_booktabs_alone_and_fits_the_page(tmp_path, wide, awkward, fitted):
    alphabet = [chr(code) for code in (*range(33, 0x250), *range(0x391, 0x3CA), 0x4E2D, 0x1F600)]
    tables = [table_of(alphabet), table_of(["a very long name " * 8]), wide.means(spread="none")]
    for results in (wide, awkward):
        tables += [results.table(), results.ranks(), results.tuning(), results.gap(), results.failures()]
    printed = compiled(tmp_path, [*tables, fitted.table(), fitted.tuning()])
    assert printed.count("(continued)") > 10


def test_a_wide_table_is_cut_into_panels_that_lose_nothing(wide):
    text = wide.means().to_text(width=80)
    assert max(map(len, text.splitlines())) <= 80
    assert len(re.findall(r"\d \(\d", text)) == 15 * 20


def test_a_table_saves_by_its_suffix(tmp_path):
    table = table_of(["ν"])
    table.save(tmp_path / "t.TEX")
    assert (tmp_path / "t.TEX").read_text("utf-8") == table.to_latex() + "\n"
    with pytest.raises(SweepError, match=r"End it in \.txt"):
        table.save(tmp_path / "t.docx")
