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
from sweeps.summary.printing.layout import Entry, Row, TableLayout, number
from tests.sweeps.summary.scripted import AWKWARD, GRID

needs_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext"
)
markup = st.text("ab1 _*`\\[]()<>|&~$#!{}%^-=+:\"'", min_size=1, max_size=12).map(str.strip).filter(bool)


def table_of(names):
    rows = tuple(Row((Entry(name), number("-1.5e-9 (2e-10)", bold=True), number("<0.001"))) for name in names)
    layout = TableLayout(names[0], (names[0], "x", "p"), rows, (f"Of {names[0]}.",))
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


def compiled(folder, tables, preamble="", options="", **settings):
    body = "\n".join(table.to_latex(**settings) for table in tables)
    document = (
        rf"\documentclass[{options}]{{article}}\usepackage{{booktabs}}{preamble}\begin{{document}}"
        + f"\n{body}\n"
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
    tables += [fitted.table(), fitted.tuning()]
    for options in ("onecolumn", "twocolumn"):
        assert compiled(tmp_path, tables, options=options).count("(continued)") > 5


@needs_latex
@pytest.mark.parametrize("wide_float", [None, True, False])
def test_seven_methods_make_one_float_in_two_columns(tmp_path, wide, wide_float):
    table = wide.subset(list(wide.manifest["datasets"])[:4], list(wide.manifest["methods"])[:7]).means(
        marks=True
    )
    settings = {"caption": "Errors, in 100% of runs", "label": "tab:errors", "wide": wide_float}
    source = table.to_latex(**settings)
    assert re.findall(r"\\begin\{(table\*?)\}", source) == ["table" if wide_float is False else "table*"]
    assert r"\label{tab:errors}" in source
    assert "Errors, in 100% of runs" in compiled(tmp_path, [table], options="twocolumn", **settings)


def test_a_bare_tabular_is_whole(wide):
    source = wide.means().to_latex(bare=True)
    assert re.findall(r"\\begin\{(\w+)", source) == ["tabular"]
    assert len(re.findall(r"\d \(\d", source)) == 15 * 20


def test_display_names_are_mathematics_only_if_asked(made):
    results = made({"$d$": {}}, {"A": GRID, "B": {}}, 2, labels={"A": r"$\nu$-TWSVR_1"})
    assert r"\$\textbackslash{}nu\$-TWSVR\_1" in results.table().to_latex()
    named = results.with_labels({"mse": "$E^2$"}, math=True)
    for table in (named.table(), named.tuning(), named.gap()):
        assert r"$\nu$-TWSVR\_1" in table.to_latex()
        assert "ν-TWSVR_1" in str(table)
        assert table.frame["method"][0] == "A"
    assert r"$E^2$ on \$d\$" in named.table().to_latex()
    assert r"| $\nu$-TWSVR_1 |" in named.table().to_markdown()
    assert named.plot.distributions().axes[0].get_yticklabels()[0].get_text() == r"$\nu$-TWSVR_1"


@pytest.mark.parametrize("suffix", ["txt", "md", "tex", "csv", "html"])
def test_a_table_replaces_a_table_and_nothing_else(plain, tmp_path, suffix):
    path = tmp_path / f"paper.{suffix}"
    path.write_text("my,own\nwork,here\n")
    with pytest.raises(SweepError, match="left alone"):
        plain.means().save(path)
    assert path.read_text() == "my,own\nwork,here\n"
    plain.tuning().save(path, overwrite=True)
    for table in (plain.table(), plain.failures(), plain.means()):
        table.save(path)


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
