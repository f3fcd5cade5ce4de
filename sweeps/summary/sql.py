"""DuckDB over a results folder. Whatever needs every cell is a query, so memory does not grow with them."""

import glob
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa

from sweeps.errors import SweepError
from sweeps.store import Store
from sweeps.store.manifest import Kind
from sweeps.store.manifest import Table
from sweeps.store.schema import conform
from sweeps.summary.source import Source

_MEMORY = "400MB"
_NAMED: tuple[tuple[str, Kind], ...] = (("dataset", "datasets"), ("method", "methods"))


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literals(texts: Iterable[str]) -> str:
    return ", ".join("'" + text.replace("'", "''") + "'" for text in texts)


@contextmanager
def connect(
    source: Source, tables: Sequence[Table] = ("cells",), bounded: bool = True
) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection with a view of each table. Files are listed anew each time, since a run replaces them."""
    with TemporaryDirectory(prefix="sweeps-") as spill:
        # Left to itself, DuckDB downloads an extension whenever a query mentions one of its features.
        config: dict = {"autoinstall_known_extensions": False, "temp_directory": spill}
        with duckdb.connect(config=config | ({"memory_limit": _MEMORY} if bounded else {})) as connection:
            connection.execute("SET enable_progress_bar = false")
            try:
                for table in tables:
                    _create_view(connection, source, table)
                yield connection
            except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException) as error:
                raise _failure(error) from error
            except (duckdb.Error, FileNotFoundError) as error:
                # If a damaged file is the cause, the store's own reader names it.
                for table in tables:
                    sum(map(len, source.store.scan(table)))
                running = " A run is replacing the folder's files: try again." * source.store.is_running()
                raise _failure(error, running) from error


def _failure(error: Exception, cure: str = "") -> SweepError:
    cause = str(error).split("\n\nLINE ")[0].strip()
    return SweepError(f"The query failed. {cause}{cure}")


def _create_view(connection: duckdb.DuckDBPyConnection, source: Source, table: Table) -> None:
    store = source.store
    if table == "selected":
        connection.register(table, source.selected)
        return
    files, rows = store.files(table), f"stored_{table}"
    if not files:
        connection.register(rows, store.schema(table).empty_table())
    elif store.folder.is_local:
        rows = f"read_parquet([{literals(map(glob.escape, files))}], hive_partitioning = false)"
    else:
        import pyarrow.dataset

        schema, filesystem = store.schema(table), store.folder.filesystem
        connection.register(rows, pyarrow.dataset.dataset(files, schema, "parquet", filesystem))
    connection.execute(f"CREATE VIEW {table} AS FROM {rows} WHERE {' AND '.join(_in_view(source, table))}")


def _in_view(source: Source, table: Table) -> list[str]:
    """Conditions that keep to the subset, and to the sweep as it was defined when the folder was opened."""
    view, opened, now = source.manifest, source.store.manifest, Store(source.store.folder).manifest
    conditions = [
        f"{column} IN ({literals(view[kind])})"
        for column, kind in _NAMED
        if view[kind].keys() != now[kind].keys()
    ]
    for _, kind in _NAMED:
        for name in source.store.redone(kind) & view[kind].keys():
            raise SweepError(f"{name!r} was redone after these results were opened. Load them again.")
    if all(opened[kind] == now[kind] for _, kind in _NAMED):
        return [*conditions, "active" if table == "cells" else "true"]
    for name, entry in view["datasets"].items():
        conditions.append(f"(dataset != {literals([name])} OR replication < {entry['replications']})")
    for name, method in view["methods"].items() if table == "cells" else ():
        for axis in method["axes"]:
            column, values = identifier(axis["column"]), [str(v) for v in axis["values"] if v is not None]
            held = f"{column} IN ({literals(values)})" if values else "false"
            conditions.append(f"(method != {literals([name])} OR coalesce({held}, {None in axis['values']}))")
    return conditions


def stored_cells(source: Source) -> pa.Table:
    """The view `cells`, with the store's own types."""
    schema = source.store.schema("cells")
    with connect(source, bounded=False) as connection:
        return conform(connection.sql("FROM cells").to_arrow_table(), schema)


def complete_cells(source: Source) -> str:
    """A relation of the cells whose replication has its whole grid and a result. It needs the view `selected`."""
    if source.finished and (source.selected["status"] == "ok").all():
        return "cells"
    return "(FROM cells SEMI JOIN (FROM selected WHERE status = 'ok') USING (dataset, method, replication))"
