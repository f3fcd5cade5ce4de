from pathlib import Path
from zipfile import ZipFile

import openpyxl
import pytest

from sweeps.errors import SweepError
from sweeps.readers import open_table, read_table

ROWS = [["id", "a", "fat"], ["S1", 1.5, 10.5], ["S2", 2.25, 12.25], ["S3", 7.5, 11.75], ["S4", 3.5, 15.5]]


def save(path, rows, merged=(), hidden=(), stored=None):
    """`stored` is the value that every formula is given, as by a program that exports them."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    for row in hidden:
        book.active.row_dimensions[row].hidden = True
    book.save(path)
    if stored is not None:
        with ZipFile(path) as archive:
            parts = {name: archive.read(name).decode() for name in archive.namelist()}
        with ZipFile(path, "w") as archive:
            for name, text in parts.items():
                archive.writestr(
                    name, text.replace("<v />", "<v></v>").replace("<v></v>", f"<v>{stored}</v>")
                )
    return path


@pytest.mark.parametrize("kind", ["xlsx", "xls", "ods"])
def test_merged_cells_fill_their_rows_and_hidden_rows_are_skipped_and_named(tmp_path, kind):
    file = Path(__file__).with_name(f"shown.{kind}")
    if kind == "xlsx":
        rows = [["oven", "x"], [60, 0.5], [None, 1.5], [80, 9.5], [None, 2.5]]
        file = save(tmp_path / "a.xlsx", rows, ["A2:A3", "A4:A5"], [4])
    with pytest.warns(UserWarning, match="hidden: row 4"):
        assert read_table(file).to_dict("list") == {"oven": [60, 60, 80], "x": [0.5, 1.5, 2.5]}


def test_merged_titles_and_headers(tmp_path):
    rows = [["Spring survey"], ["id", "measured"], [None, "a", "fat"], *ROWS[1:]]
    table = open_table(save(tmp_path / "a.xlsx", rows, ["A1:C1", "A2:A3", "B2:C2"]))
    assert (table.names, len(table)) == (ROWS[0], 4)


@pytest.mark.parametrize(
    "total", [["Total", 14.75, 50], ["Total", 12.5, 37.75], ["Total", "=SUM(B2:B5)", "=SUM(C2:C5)"]]
)
def test_a_total_may_count_hidden_rows_or_not(tmp_path, total):
    table = open_table(save(tmp_path / "a.xlsx", [*ROWS, total], hidden=[3]))
    assert table.verbatim("id").tolist() == ["S1", "S3", "S4"]


@pytest.mark.parametrize("stored", [None, 0])
@pytest.mark.parametrize("rows", [[2], [1, 2, 3, 4]])
def test_a_formula_that_was_never_computed_is_refused_where_it_is_used(tmp_path, stored, rows):
    cells = [[*row[:2], "=B2*2"] if i in rows else row for i, row in enumerate(ROWS)]
    file = save(tmp_path / "a.xlsx", cells, stored=stored)
    with pytest.raises(SweepError, match=f"row {rows[0] + 1}, column 'fat'.*formula"):
        read_table(file)
    assert read_table(file, columns=["id", "a"]).a.tolist() == [1.5, 2.25, 7.5, 3.5]


def test_a_computed_formula_is_its_value(tmp_path):
    file = save(tmp_path / "a.xlsx", [*ROWS, ["S5", 1, "=B2*2"]], stored=3)
    assert read_table(file).fat.tolist() == [10.5, 12.25, 11.75, 15.5, 3]
