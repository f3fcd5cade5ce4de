"""DuckDB over a results folder. Whatever needs every cell is a query, so memory does not grow with them."""

import glob
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import duckdb

from sweeps.errors import SweepError
from sweeps.store.reader import Table
from sweeps.summary.source import Source

_MEMORY = "400MB"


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
            for table in tables:
                _create_view(connection, source, table)
            try:
                yield connection
            except duckdb.Error as error:
                # If a damaged file is the cause, the store's own reader names it.
                if not isinstance(
                    error, duckdb.ParserException | duckdb.BinderException | duckdb.CatalogException
                ):
                    for table in tables:
                        sum(map(len, source.store.scan(table)))
                cause = str(error).split("\n\nLINE ")[0].strip()
                raise SweepError(f"The query failed. {cause}") from error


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
    conditions = ["active" if table == "cells" else "true"]
    if source.manifest["datasets"].keys() != store.manifest["datasets"].keys():
        conditions.append(f"dataset IN ({literals(source.datasets)})")
    if source.manifest["methods"].keys() != store.manifest["methods"].keys():
        conditions.append(f"method IN ({literals(source.methods)})")
    connection.execute(f"CREATE VIEW {table} AS FROM {rows} WHERE {' AND '.join(conditions)}")


def complete_cells(source: Source) -> str:
    """A relation of the cells whose replication has its whole grid and a result. It needs the view `selected`."""
    if source.finished and (source.selected["status"] == "ok").all():
        return "cells"
    return "(FROM cells SEMI JOIN (FROM selected WHERE status = 'ok') USING (dataset, method, replication))"
