"""A workbook's sheets as a spreadsheet shows them. Calamine gives the values, but not how they are shown."""

import datetime
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import python_calamine as calamine
import xlrd

from sweeps.errors import choose
from sweeps.readers.cells import UNCOMPUTED, Cells
from sweeps.readers.layout import Sheet
from sweeps.readers.table import ReadOptions, some

ERRORS = (calamine.CalamineError, BadZipFile, ElementTree.ParseError, xlrd.XLRDError)
Place = tuple[int, int]
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


@dataclass
class _Display:
    """Rows and columns count from 0. A merged range is its first and its last cell."""

    hidden: list[int] = field(default_factory=list)
    merged: list[tuple[Place, Place]] = field(default_factory=list)
    uncomputed: list[Place] = field(default_factory=list)


def sheets(source: str, data: bytes, options: ReadOptions) -> Iterator[Sheet]:
    """The sheet that was asked for, or else the visible ones, the likeliest first."""
    book = calamine.load_workbook(io.BytesIO(data))
    names = book.sheet_names
    archive = ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
    is_ods = archive is not None and "content.xml" in archive.namelist()
    if options.sheet is None:
        visible = calamine.SheetVisibleEnum.Visible
        chosen = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible] or names
    else:
        numbered = {str(i): name for i, name in enumerate(names, 1)}
        is_number = str(options.sheet) in numbered and options.sheet not in names
        chosen = [numbered[str(options.sheet)] if is_number else choose(str(options.sheet), names, "sheet")]
    loaded = {name: book.get_sheet_by_name(name, load_merged_cells=not is_ods) for name in chosen}
    largest = max(sheet.height * sheet.width for sheet in loaded.values())
    # A cover sheet of notes is smaller than the data.
    for name in sorted(chosen, key=lambda name: loaded[name].height * loaded[name].width * 10 < largest):
        if archive and is_ods:
            display = _ods(archive, name)
        else:
            display = _xlsx(archive, name) if archive else _xls(data, name)
            display.merged = loaded[name].merged_cell_ranges
        rows = _shown(loaded[name].to_python(skip_empty_area=False), display)
        spelled = ((i, [_spell(cell, options.decimal) for cell in row]) for i, row in enumerate(rows, 1))
        notes = (f"sheet {name!r}, of {some(names)}",) if len(names) > 1 else ()
        yield Sheet(source, Cells.pack(spelled), hidden=[i + 1 for i in display.hidden], notes=notes)


def _shown(rows: list[list], display: _Display) -> list[list]:
    """The values, with each merged cell's in every row that it spans, and a mark for uncomputed formulas."""
    for i, j in display.uncomputed:
        rows += [[] for _ in range(len(rows), i + 1)]
        rows[i] += [""] * (j + 1 - len(rows[i]))
        rows[i][j] = UNCOMPUTED
    width = max(map(len, rows), default=0)
    rows = [row + [""] * (width - len(row)) for row in rows]
    for (top, left), (bottom, right) in display.merged:
        if top < len(rows) and left < width:
            value = rows[top][left]
            # Words across columns are a title or a remark, and not a value of each.
            span = 1 if isinstance(value, str) else min(right + 1, width) - left
            for row in rows[top : bottom + 1]:
                row[left : left + span] = [value] * span
    return rows


def _xlsx(archive: ZipFile, name: str) -> _Display:
    display = _Display()
    if "xl/workbook.xml" not in archive.namelist():  # The binary .xlsb, which no library lays open.
        return display
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    sheet = next(sheet for sheet in book.iterfind(".//{*}sheet") if sheet.get("name") == name)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    content = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    if not any(sign in content for sign in (b"hidden=", b"<f>", b"<f ", b":f>", b":f ")):
        return display

    formulas: dict[int, dict[int, str | None]] = {}
    i = -1
    for _, row in ElementTree.iterparse(io.BytesIO(content)):
        if row.tag.endswith("}row"):
            i, j = int(row.get("r", i + 2)) - 1, -1
            if row.get("hidden") in ("1", "true") or row.get("ht") == "0":
                display.hidden.append(i)
            for cell in row:
                j = _column(cell.attrib["r"]) if "r" in cell.attrib else j + 1
                if len(cell) and cell[0].tag.endswith("}f"):
                    value = cell.findtext("{*}v")
                    formulas.setdefault(j, {})[i] = value if cell.get("t") == "str" else value or None
            row.clear()
    # A program that cannot compute stores nothing, or else 0 and a request that the spreadsheet do it.
    settings = book.find("{*}calcPr")
    zeros = {"0", "0.0"} if settings is None or settings.get("fullCalcOnLoad") in ("1", "true") else set()
    for j, values in formulas.items():
        none_computed = set(values.values()) <= {None, *zeros}
        display.uncomputed += [(i, j) for i, value in values.items() if value is None or none_computed]
    return display


def _column(reference: str) -> int:
    """The column of a cell such as AB12, from 0."""
    letters = re.sub(r"\d", "", reference).upper()
    return sum(26**power * (ord(letter) - 64) for power, letter in enumerate(reversed(letters))) - 1


def _ods(archive: ZipFile, name: str) -> _Display:
    tables = ElementTree.fromstring(archive.read("content.xml")).iter(f"{_ODS}table")
    display, i = _Display(), 0
    for row in next(table for table in tables if table.get(f"{_ODS}name") == name).iter(f"{_ODS}table-row"):
        repeats, j = int(row.get(f"{_ODS}number-rows-repeated", 1)), 0
        if row.get(f"{_ODS}visibility", "visible") != "visible":
            display.hidden += range(i, i + repeats)
        for cell in row:
            down, across = (int(cell.get(f"{_ODS}number-{way}-spanned", 1)) for way in ("rows", "columns"))
            if down * across > 1:
                display.merged.append(((i, j), (i + down - 1, j + across - 1)))
            if (
                f"{_ODS}formula" in cell.attrib
                and not len(cell)
                and not any("value" in key for key in cell.attrib)
            ):
                display.uncomputed.append((i, j))
            j += int(cell.get(f"{_ODS}number-columns-repeated", 1))
        i += repeats
    return display


def _xls(data: bytes, name: str) -> _Display:
    book = xlrd.open_workbook(
        file_contents=data, formatting_info=True, logfile=io.StringIO(), ignore_workbook_corruption=True
    )
    return _Display([i for i, row in book.sheet_by_name(name).rowinfo_map.items() if row.hidden])


def _spell(cell: object, decimal: str | None) -> str:
    """A workbook's cell as text that reads back exactly, since numbers typed as text occur there too."""
    if isinstance(cell, float):
        text = str(int(cell)) if cell.is_integer() and abs(cell) < 1e16 else repr(cell)
        # 1.2340 cannot be taken for a thousand and more, whatever other cells suggest.
        return (text + "0" * (text[-4:-3] == ".") * ("e" not in text)).replace(".", decimal or ".")
    return cell.isoformat() if isinstance(cell, datetime.date | datetime.time) else str(cell)
