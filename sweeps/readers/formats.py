"""Each format through its library. The content tells which, as extensions such as .txt and .data do not."""

import datetime
import io
import re
from functools import partial
from os import PathLike
from pathlib import Path

import arff
import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import python_calamine as calamine

from sweeps.errors import SweepError
from sweeps.readers import delimited
from sweeps.readers.layout import lay_out
from sweeps.readers.rows import Rows
from sweeps.readers.table import ReadOptions, Table, distinct_names, fold, some

MAX_BYTES = 2**30
MAX_CELLS = 200_000_000

_ARFF = re.compile(r"(\s*%.*\n)*\s*@relation\s", re.IGNORECASE)
_LIBSVM = re.compile(
    r"(\s*#.*\n)*\s*([-+]?[\d.]+(e[-+]?\d+)?|nan)([ \t]+(qid|\d+):[-+.\de]+)+\s*?[\r\n#]", re.I
)


def open_table(path: str | PathLike[str], options: ReadOptions | None = None) -> Table:
    """The table in a file, its columns not yet typed."""
    file, options = Path(path).expanduser(), options or ReadOptions()
    if not file.is_file():
        raise SweepError(f"{file} is a folder, not a file." if file.is_dir() else f"There is no file {file}.")
    try:
        return _read(file, options)
    except (ValueError, OSError, pa.ArrowException, calamine.CalamineError, arff.ArffException) as error:
        raise SweepError(f"Cannot read {file.name}. {error}") from error


def _read(file: Path, options: ReadOptions) -> Table:
    with pa.input_stream(str(file)) as stream:
        data = b"" if file.stat().st_size > MAX_BYTES else _content(stream)
    if max(file.stat().st_size, len(data)) > MAX_BYTES:
        raise SweepError(f"It is over the limit of {MAX_BYTES >> 20} MB. Split it, or drop unused columns.")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _workbook(file.name, data, options)
    if options.sheet is not None:
        raise SweepError("It is not a workbook, so it has no sheets. Leave out --sheet.")
    if data.startswith(b"PAR1"):
        return _from_frame(file.name, pd.read_parquet(io.BytesIO(data)), options)

    encodings = [options.encoding] if options.encoding else ["utf_8", "utf_16", "utf_32", "cp1252"]
    decoded = charset_normalizer.from_bytes(data, cp_isolation=encodings, threshold=np.inf).best()
    if decoded is None or "\0" in (text := str(decoded)):
        raise SweepError(
            "It is not Excel, Parquet, or text in the expected encoding. Save it as CSV, or pass --encoding."
        )
    if _ARFF.match(text):
        return _arff(file.name, text, options)
    if _LIBSVM.match(text + "\n") and options.separator is None:
        return _libsvm(file.name, text, options)
    rows, separator = delimited.split(text, options.separator)
    layout = lay_out(rows, options, spaced=separator == delimited.WHITESPACE)
    return Table(
        file.name,
        layout.columns,
        layout.lines,
        options,
        unit="line",
        notes=layout.notes,
        width=layout.width,
        doubt_points=separator == ";",
    )


def _content(stream: pa.NativeFile) -> bytes:
    """The stream's bytes, stopping soon after the limit, since a compressed file's size does not tell."""
    content = io.BytesIO()
    while content.tell() <= MAX_BYTES and (block := stream.read(2**22)):
        content.write(block)
    return content.getvalue()


def _workbook(source: str, data: bytes, options: ReadOptions) -> Table:
    book = calamine.load_workbook(io.BytesIO(data))
    names = book.sheet_names
    load = partial(book.get_sheet_by_name, load_merged_cells=False)
    if options.sheet is None:
        visible = calamine.SheetVisibleEnum.Visible
        candidates = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible] or names
        # A cover sheet of notes is smaller than the data.
        sizes = {name: (sheet := load(name)).height * sheet.width for name in candidates}
        name = next(name for name in candidates if sizes[name] * 10 >= max(sizes.values()))
    else:
        known = {str(i): name for i, name in enumerate(names, 1)}
        if isinstance(options.sheet, str):
            known |= {fold(name): name for name in names}
        if fold(str(options.sheet)) not in known:
            raise SweepError(f"It has no sheet {options.sheet!r}. It has: {some(names)}.")
        name = known[fold(str(options.sheet))]
    cells = load(name).to_python(skip_empty_area=False)
    rows = Rows.pack((i, [_spell(cell, options.decimal) for cell in row]) for i, row in enumerate(cells, 1))
    layout = lay_out(rows, options, unit="row")
    chosen = (f"sheet {name!r}, of {some(names)}",) if len(names) > 1 else ()
    return Table(
        source, layout.columns, layout.lines, options, notes=chosen + layout.notes, width=layout.width
    )


def _spell(cell: object, decimal: str | None) -> str:
    """A workbook's cell as text that reads back exactly, since numbers typed as text occur there too."""
    if isinstance(cell, float):
        text = str(int(cell)) if cell.is_integer() and abs(cell) < 1e16 else repr(cell)
        # 1.2340 cannot be taken for a thousand and more, whatever other cells suggest.
        return (text + "0" * (text[-4:-3] == ".") * ("e" not in text)).replace(".", decimal or ".")
    return cell.isoformat() if isinstance(cell, datetime.date | datetime.time) else str(cell)


def _arff(source: str, text: str, options: ReadOptions) -> Table:
    # The library has no date type, and dates are text to us.
    content = arff.loads(re.sub(r"(?im)^(\s*@attribute\s+(?:'.*?'|\S+)\s+)date\b.*$", r"\1string", text))
    frame = pd.DataFrame(content["data"], columns=[name for name, _ in content["attributes"]])
    nominal = [name for name, kind in content["attributes"] if isinstance(kind, list)]
    return _from_frame(source, frame.astype(dict.fromkeys(nominal, "category")), options)


def _libsvm(source: str, text: str, options: ReadOptions) -> Table:
    from sklearn.datasets import load_svmlight_file

    # Columns keep the file's own indices, so that two files agree whether or not they use index 0.
    X, y = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    if X.shape[0] * X.shape[1] > MAX_CELLS:
        raise SweepError(f"Its {X.shape[0]:,} × {X.shape[1]:,} cells are over the limit of {MAX_CELLS:,}.")
    dense = X.toarray(order="F")
    features = {str(j): pa.array(dense[:, j]) for j in range(0 if 0 in X.indices else 1, X.shape[1])}
    return Table(source, {"target": pa.array(y)} | features, np.arange(1, len(y) + 1), options, sparse=True)


def _from_frame(source: str, frame: pd.DataFrame, options: ReadOptions) -> Table:
    """A table whose format has types of its own."""
    if frame.empty:
        raise SweepError("It has no rows.")
    if frame.index.names != [None] or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    columns, declared = {}, set()
    for name, (_, column) in zip(distinct_names(list(map(str, frame.columns))), frame.items(), strict=True):
        if column.dtype.kind in "iuf":
            columns[name] = pa.array(column.to_numpy() if isinstance(column.dtype, np.dtype) else column)
        else:
            columns[name] = pa.array([*column.astype("str").fillna("").str.strip()], pa.large_string())
            if isinstance(column.dtype, pd.CategoricalDtype):
                declared.add(name)
    return Table(source, columns, np.arange(1, len(frame) + 1), options, declared=frozenset(declared))
