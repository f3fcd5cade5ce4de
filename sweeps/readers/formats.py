"""Each format through its library. The content tells which, as extensions such as .txt and .data do not."""

import io
import re
from collections.abc import Callable, Collection, Iterator
from os import PathLike
from pathlib import Path

import arff
import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa

from sweeps.errors import SweepError
from sweeps.readers import delimited, workbook
from sweeps.readers.layout import Sheet, lay_out
from sweeps.readers.table import ReadOptions, Table, distinct_names, name_key
from sweeps.readers.transposed import lay_out_transposed, variable_names

MAX_BYTES = 2**30
MAX_CELLS = 200_000_000

_ARFF = re.compile(r"(\s*%.*\n)*\s*@relation\s", re.IGNORECASE)
_LIBSVM = re.compile(
    r"(\s*#.*\n)*\s*([-+]?[\d.]+(e[-+]?\d+)?|nan)([ \t]+(qid|\d+):[-+.\de]+)+\s*?[\r\n#]", re.I
)


def open_table(
    path: str | PathLike[str], options: ReadOptions | None = None, wanted: Collection[str] = ()
) -> Table:
    """The table in a file, its columns not yet typed.

    Where the options leave it open, the place of the `wanted` columns tells which sheet is meant, and
    whether the samples stand in its rows or its columns.
    """
    file, options = Path(path).expanduser(), options or ReadOptions()
    if not file.is_file():
        raise SweepError(f"{file} is a folder, not a file." if file.is_dir() else f"There is no file {file}.")
    keys = set(map(name_key, wanted))
    try:
        first = None
        for found in _readings(file, options, keys):
            if isinstance(found, Table) and _holds(found.names, keys):
                return found
            first = found if first is None else first
            if not keys:
                break
        if isinstance(first, Table):
            return first
        raise first or SweepError("It is empty.")
    except (ValueError, OSError, pa.ArrowException, arff.ArffException, *workbook.ERRORS) as error:
        raise SweepError(f"Cannot read {file.name}. {error}") from error


def _holds(names: list[str], keys: set[str]) -> bool:
    return not keys or len(keys.intersection(map(name_key, names))) * 2 >= len(keys)


def _readings(file: Path, options: ReadOptions, keys: set[str]) -> Iterator[Table | SweepError]:
    """Each way to read the file, the likeliest first."""
    for part in _parts(file, options):
        if isinstance(part, Table):
            if options.transpose:
                raise SweepError("Its format names its columns, so it cannot be transposed.")
            yield part
            continue
        for way in _ways(part, options.transpose, keys):
            try:
                yield way(part, options)
            except SweepError as error:
                yield error


def _ways(sheet: Sheet, transpose: bool | None, keys: set[str]) -> Iterator[Callable[..., Table]]:
    if not transpose:
        yield lay_out
    if transpose or (transpose is None and _holds(variable_names(sheet), keys)):
        yield lay_out_transposed


def _parts(file: Path, options: ReadOptions) -> Iterator[Table | Sheet]:
    with pa.input_stream(str(file)) as stream:
        data = b"" if file.stat().st_size > MAX_BYTES else _content(stream)
    if max(file.stat().st_size, len(data)) > MAX_BYTES:
        raise SweepError(f"It is over the limit of {MAX_BYTES >> 20} MB. Split it, or drop unused columns.")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        yield from workbook.sheets(file.name, data, options)
    elif options.sheet is not None:
        raise SweepError("It is not a workbook, so it has no sheets. Leave out --sheet.")
    elif data.startswith(b"PAR1"):
        yield _from_frame(file.name, pd.read_parquet(io.BytesIO(data)), options)
    elif _ARFF.match(text := _decoded(data, options.encoding)):
        yield _arff(file.name, text, options)
    elif _LIBSVM.match(text + "\n") and options.separator is None:
        yield _libsvm(file.name, text, options)
    else:
        cells, separator = delimited.split(text, options.separator)
        yield Sheet(file.name, cells, separator, quoted=text.count('\n"') >= len(cells) - 1)


def _decoded(data: bytes, encoding: str | None) -> str:
    encodings = [encoding] if encoding else ["utf_8", "utf_16", "utf_32", "cp1252"]
    valid = charset_normalizer.from_bytes(
        data, cp_isolation=encodings, threshold=np.inf, preemptive_behaviour=False
    )
    # The library ranks by how like prose the text looks, which says nothing of a table.
    decoded = min(valid, key=lambda match: match.encoding != "utf_8", default=None)
    if decoded is None or "\0" in (text := str(decoded)):
        raise SweepError(
            "It is not Excel, Parquet, or text in the expected encoding. Save it as CSV, or pass --encoding."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _content(stream: pa.NativeFile) -> bytes:
    """The stream's bytes, stopping soon after the limit, since a compressed file's size does not tell."""
    content = io.BytesIO()
    while content.tell() <= MAX_BYTES and (block := stream.read(2**22)):
        content.write(block)
    return content.getvalue()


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
