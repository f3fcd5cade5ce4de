"""DuckDB over the results. Whatever needs every cell is a query, so memory does not grow with them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from numbers import Number
from tempfile import TemporaryDirectory

import duckdb
import pandas as pd
import pyarrow as pa

from sweeps.errors import SweepError
from sweeps.store import Store
from sweeps.store.manifest import KINDS, TABLES
from sweeps.store.manifest import Table as Stored
from sweeps.summary.printing import formats
from sweeps.summary.printing.layout import Entry, Row, TableLayout, number
from sweeps.summary.printing.table import Table
from sweeps.summary.view import DERIVED, FolderPart, ResultsView

_MEMORY = "400MB"
_MOST_ROWS = 10_000


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literals(texts: Iterable[str]) -> str:
    return ", ".join("'" + text.replace("'", "''") + "'" for text in texts)


def expression(view: ResultsView, metric: str) -> str:
    """A metric's value in a row of `cells`."""
    return identifier(metric) if metric in view.selected else f"({DERIVED[metric][0]})"


def own_loss(view: ResultsView) -> str:
    """The loss that a row's method selects on."""
    cases = (
        f"WHEN {literals([name])} THEN {entry['loss']}" for name, entry in view.manifest["methods"].items()
    )
    return f"CASE method {' '.join(cases)} END"


def complete_cells(view: ResultsView) -> str:
    """A relation of the cells whose replication has its whole grid and a result. It needs the table `selected`."""
    if view.finished and len(view.good) == len(view.selected):
        return "cells"
    return "(FROM cells SEMI JOIN (FROM selected WHERE status = 'ok') USING (dataset, method, replication))"


@contextmanager
def connect(
    view: ResultsView, tables: Sequence[Stored] = ("cells",), bounded: bool = True
) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection that has these tables. Files are listed anew each time, since a run replaces them."""
    with TemporaryDirectory(prefix="sweeps-") as spill:
        # Left to itself, DuckDB downloads an extension whenever a query mentions one of its features.
        config: dict = {"autoinstall_known_extensions": False, "temp_directory": spill}
        with duckdb.connect(config=config | ({"memory_limit": _MEMORY} if bounded else {})) as connection:
            # In Jupyter without ipywidgets the bar is off, and setting it either way is an error.
            if connection.sql("SELECT current_setting('enable_progress_bar')").fetchall()[0][0]:
                connection.execute("SET enable_progress_bar = false")
            try:
                for table in tables:
                    _create(connection, view, table)
                yield connection
            except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException) as error:
                raise _failure(error) from error
            except (duckdb.Error, OSError, pa.ArrowInvalid) as error:
                # If a damaged file is the cause, the store's own reader names it.
                stores = [part.store for part in view.parts]
                sum(len(rows) for store in stores for table in tables for rows in store.scan(table))
                cure = " A run is replacing the folder's files: try again." * any(
                    map(Store.is_running, stores)
                )
                raise _failure(error, cure) from error


def _failure(error: Exception, cure: str = "") -> SweepError:
    cause = str(error).split("\n\nLINE ")[0].strip()
    return SweepError(f"The query failed. {cause}{cure}")


def _create(connection: duckdb.DuckDBPyConnection, view: ResultsView, table: Stored) -> None:
    if table == "selected":
        connection.register(table, view.selected)
        return
    queries = []
    for index, part in enumerate(view.parts):
        store, rows = part.store, f"stored_{table}_{index}"
        files, schema = store.files(table), store.schema(table)
        # DuckDB reads a path as a pattern, and has no escape that works beside a backslash.
        if files and store.folder.is_local and not re.search(r"[*?\[]", store.folder.root):
            rows = f"read_parquet([{literals(files)}], hive_partitioning = false)"
        else:
            import pyarrow.dataset

            connection.register(
                rows, pyarrow.dataset.dataset(files, schema, "parquet", store.folder.filesystem)
            )
        renamed = part.renamed.items() if table == "cells" else ()
        names = ", ".join(f"{identifier(old)} AS {identifier(new)}" for old, new in renamed)
        conditions = " AND ".join(_conditions(view, part, table))
        queries.append(f"SELECT * {names and f'RENAME ({names})'} FROM (FROM {rows} WHERE {conditions})")
    connection.execute(f"CREATE VIEW {table} AS {' UNION ALL BY NAME '.join(queries)}")


def _conditions(view: ResultsView, part: FolderPart, table: Stored) -> list[str]:
    """These keep to the subset, and to the sweep as it was defined when the folder was opened."""
    opened, now = part.store.manifest, Store(part.store.folder).manifest
    pairs = [pair for pair in part.planned if pair in view.planned]
    conditions = []
    if set(pairs) != set(product(now["datasets"], now["methods"])):
        within = []
        for name in dict.fromkeys(dataset for dataset, _ in pairs):
            own = [method for dataset, method in pairs if dataset == name]
            some = f" AND method IN ({literals(own)})" * (set(own) != set(now["methods"]))
            within.append(f"dataset = {literals([name])}{some}")
        conditions.append(f"({' OR '.join(within) or 'false'})")
    if now["checks"] != opened["checks"]:
        for name in (
            name for kind in KINDS for name in part.store.redone(kind) if name in view.manifest[kind]
        ):
            raise SweepError(f"{name!r} was redone after these results were opened. Load them again.")
    if (opened["datasets"], opened["methods"]) == (now["datasets"], now["methods"]):
        return [*conditions, "active" if table == "cells" else "true"]
    for name, entry in opened["datasets"].items():
        conditions.append(f"(dataset != {literals([name])} OR replication < {entry['replications']})")
    for name, method in opened["methods"].items() if table == "cells" else ():
        if name in view.methods and not view.is_product(name) and method != now["methods"].get(name):
            raise SweepError(
                f"The grid of {name!r} changed after these results were opened. Load them again."
            )
        for axis in method["axes"] if name in view.methods else ():
            column, values = identifier(axis["column"]), [str(v) for v in axis["values"] if v is not None]
            held = f"{column} IN ({literals(values)})" if values else "false"
            lacking = None in axis["values"] or not view.is_product(name)
            conditions.append(f"(method != {literals([name])} OR coalesce({held}, {lacking}))")
    return conditions


@contextmanager
def answer(view: ResultsView, sql: str) -> Iterator[duckdb.DuckDBPyRelation | None]:
    """A user's query. Only the tables that it mentions are opened."""
    mentioned = [table for table in TABLES if table in sql.lower()]
    with connect(view, mentioned or TABLES, bounded=False) as connection:
        yield connection.sql(sql)


def printed(view: ResultsView, sql: str, format: str) -> Iterator[str]:
    """CSV streams, at any length. The other formats are for reading, and refuse what nobody could."""
    with answer(view, sql) as relation:
        if relation is None:
            return
        if format == "csv":
            reader = relation.to_arrow_reader(_MOST_ROWS)
            yield formats.csv(_objects(reader.schema.empty_table()))
            yield from (formats.csv(_objects(batch), header=False) for batch in reader)
            return
        frame = _objects(relation.limit(_MOST_ROWS + 1).to_arrow_table())
    if len(frame) > _MOST_ROWS:
        raise SweepError(f"The answer has over {_MOST_ROWS:,} rows. Add a LIMIT, or use --format csv.")
    rows = tuple(Row(tuple(map(_entry, row))) for row in frame.itertuples(index=False, name=None))
    table = Table(frame, (TableLayout("", tuple(frame.columns), rows),))
    yield table.to_text(width=10**9) + "\n" if format == "text" else table.render(format)


def _objects(batch: pa.RecordBatch | pa.Table) -> pd.DataFrame:
    """Python's own values, so that a null does not turn a column of integers into floats."""
    columns = {i: pd.Series(column.to_pylist(), dtype=object) for i, column in enumerate(batch.columns)}
    return pd.DataFrame(columns).set_axis(batch.schema.names, axis=1)


def _entry(value: object) -> Entry:
    if isinstance(value, float):
        return number(f"{value:.6g}".replace("e+", "e").replace("e0", "e").replace("e-0", "e-"))
    if isinstance(value, Number) and not isinstance(value, bool):
        return number(str(value))
    return Entry("" if value is None else str(value))
