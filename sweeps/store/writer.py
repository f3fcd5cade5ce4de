"""Changing a results folder, in commits that happen whole or not at all.

New files are staged first, under names that no file has had. Replacing the manifest then makes the commit: it
lists the files, and the moves that put them in place. Whoever finds those unfinished can finish them.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from sweeps.errors import SweepError
from sweeps.store import format_1
from sweeps.store.claim import claim
from sweeps.store.folder import Folder
from sweeps.store.manifest import (
    BATCH_TABLES,
    MANIFEST,
    STAGED_FILE,
    STAGING,
    BatchEntry,
    ColumnEntry,
    Manifest,
    Table,
    encode,
)
from sweeps.store.reader import Store, read_manifest
from sweeps.store.schema import conform, learned_columns, table_schema

_MANY_FILES = 20
# A merged batch is read whole. Its size on disk is no guide, as the NaNs of unlabelled rows take no room there.
_MERGED_BYTES = 64 << 20


@dataclass(frozen=True)
class Parcel:
    """A batch as Parquet. Each of `files` is a table's content, or the name under which it has been staged.

    `learned` are its `fit_*` columns, and `size` its bytes in memory.
    """

    files: dict[str, bytes | str]
    learned: tuple[str, ...]
    size: int

    def staged(self, folder: Folder) -> Parcel:
        files = {table: stage(folder, f) if isinstance(f, bytes) else f for table, f in self.files.items()}
        return Parcel(dict(files), self.learned, self.size)


@dataclass(frozen=True)
class Batch:
    cells: pa.Table
    predictions: pa.Table
    timings: pa.Table

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        tables = ([getattr(batch, table) for batch in batches] for table in BATCH_TABLES)
        return cls(*(pa.concat_tables(parts, promote_options="default") for parts in tables))

    @classmethod
    def read(cls, store: Store, entry: BatchEntry) -> Self:
        return cls(*(store.read_file(entry[table]) for table in BATCH_TABLES))

    def encoded(self, columns: dict[str, ColumnEntry]) -> Parcel:
        """With these columns, and any `fit_*` of its own."""
        columns = columns | learned_columns(self.cells.column_names)
        tables = {
            table: conform(getattr(self, table), table_schema(table, columns)) for table in BATCH_TABLES
        }
        size = sum(rows.nbytes for rows in tables.values()) if len(self.cells) else 0
        learned = tuple(learned_columns(columns))
        return Parcel({table: parquet(rows) for table, rows in tables.items()}, learned, size)


def parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    # Measured values never repeat, so a dictionary of them only costs time.
    repeating = [name for name in table.column_names if not _is_measured(table[name])]
    pq.write_table(
        table,
        sink,
        compression="zstd",
        use_dictionary=repeating,
        row_group_size=1 << 17,
        write_page_checksum=True,
    )
    return sink.getvalue().to_pybytes()


def _is_measured(column: pa.ChunkedArray) -> bool:
    return pa.types.is_floating(column.type) and len(column[:2000].unique()) > 500


def stage(folder: Folder, content: bytes) -> str:
    name = f"{STAGING}/{uuid4().hex}"
    folder.write(name, content)
    return name


def _recover(folder: Folder) -> None:
    """Finish the last commit, and discard what was staged for any other."""
    if manifest := read_manifest(folder):
        moves = manifest["files"]["moves"]
        places = {source.partition("/")[0] for source, _ in moves}
        present = {name for place in places for name in folder.names(place)}
        _apply(folder, [move for move in moves if move[0] in present])
        if manifest["format_version"] == 1:
            folder.delete(format_1.JOURNAL)
    _apply(folder, [[name, None] for name in folder.names(STAGING) if STAGED_FILE.fullmatch(name)])


def _apply(folder: Folder, moves: Sequence[list[Any]]) -> None:
    # Old files leave first, so that a reader of the bare files never sees a row twice.
    for arriving in (False, True):
        some = [move for move in moves if move[0].startswith(STAGING) == arriving]
        _each(folder, lambda move: folder.move(*move) if move[1] else folder.delete(move[0]), some)


def _each(folder: Folder, action: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """On S3 most of a request is waiting, so several are made at once."""
    if folder.is_local:
        return list(map(action, items))
    with ThreadPoolExecutor(32) as pool:
        return list(pool.map(action, items))


class Writer:
    """Needs the folder's claim, which `check_claim` confirms before each commit.

    Files are written and removed within `with writer.commit():`, which stores `manifest` as it then is.
    """

    def __init__(self, folder: Folder, manifest: Manifest, check_claim: Callable[[], None]) -> None:
        self.folder, self.manifest, self.files = folder, manifest, manifest["files"]
        self._check_claim = check_claim
        self._moves: list[list[Any]] = []

    @contextmanager
    def commit(self) -> Iterator[None]:
        self._moves = []
        yield
        self.files["moves"] = self._moves
        staged = stage(self.folder, encode(self.manifest))
        self._check_claim()
        self.folder.move(staged, MANIFEST)
        _apply(self.folder, self._moves)

    def write(self, name: str, content: bytes) -> str:
        self._moves.append([stage(self.folder, content), name])
        return name

    def write_table(self, table: Table, rows: pa.Table, prefix: str = "") -> str:
        content = parquet(conform(rows, table_schema(table, self.manifest["columns"])))
        return self.write(f"{table}/{prefix}{uuid4().hex}.parquet", content)

    def remove(self, name: str, to: str | None = None) -> None:
        if to is None or self.folder.exists(name):
            self._moves.append([name, to])

    def add_batch(self, batch: Batch) -> None:
        self._add_parcels([batch.encoded(self.manifest["columns"])])

    def remove_batch(self, entry: BatchEntry, to: str | None = None) -> None:
        self.files["batches"].remove(entry)
        for table in BATCH_TABLES:
            self.remove(entry[table], to and f"{to}/{entry[table]}")

    def replace_selected(self, selected: pa.Table) -> None:
        for name in self.files["selected"]:
            self.remove(name)
        self.files["selected"] = [self.write_table("selected", selected)]

    def received(self, parcels: Sequence[Parcel]) -> list[bool]:
        """Whether each came with its content, or was really staged in this folder."""
        cells = [parcel.files["cells"] for parcel in parcels]
        return _each(self.folder, lambda file: isinstance(file, bytes) or self.folder.exists(file), cells)

    def append(self, parcels: Sequence[Parcel], selected: pa.Table) -> None:
        """Commit trials' cells, unread, with the selections that they complete."""
        columns = self.manifest["columns"]
        learned = learned_columns(
            name for parcel in parcels for name in parcel.learned if name not in columns
        )
        with self.commit():
            # A batch with no rows stands in while there is no other, so that every table can always be read.
            for entry in [entry for entry in self.files["batches"] if not entry["bytes"]]:
                self.remove_batch(entry)
            if learned:
                self._widen(learned)
            self._add_parcels(parcels)
            if len(selected):
                self.files["selected"].append(self.write_table("selected", selected))

    def merge(self, seconds: float) -> None:
        """Merge small batches, the smallest first, for about so long. A later run goes on with the rest."""
        deadline, store = time.monotonic() + seconds, Store(self.folder)
        for group in _small_batches(self.files["batches"]):
            if time.monotonic() < deadline:
                with self.commit():
                    self.add_batch(
                        Batch.join(_each(self.folder, lambda entry: Batch.read(store, entry), group))
                    )
                    for entry in group:
                        self.remove_batch(entry)

    def _add_parcels(self, parcels: Sequence[Parcel]) -> None:
        # On a disk too, one thread could not write all that a large cluster computes.
        with ThreadPoolExecutor(8 if self.folder.is_local else 32) as pool:
            staged = list(pool.map(self._staged, parcels))
        for parcel in staged:
            names: Any = {table: f"{table}/{uuid4().hex}.parquet" for table in BATCH_TABLES}
            self._moves += [[parcel.files[table], names[table]] for table in BATCH_TABLES]
            self.files["batches"].append(names | {"bytes": parcel.size})

    def _staged(self, parcel: Parcel) -> Parcel:
        columns = self.manifest["columns"]
        if parcel.learned == tuple(learned_columns(columns)):
            return parcel.staged(self.folder)
        # Its trial started before some other had shown what its model learns.
        content = parcel.files["cells"]
        source = content if isinstance(content, bytes) else self.folder.read(content)
        cells = conform(pq.ParquetFile(pa.BufferReader(source)).read(), table_schema("cells", columns))
        return Parcel(parcel.files | {"cells": parquet(cells)}, (), parcel.size).staged(self.folder)

    def _widen(self, learned: dict[str, ColumnEntry]) -> None:
        """Readers drop a column that their first file lacks, so the old files must have it too."""
        store = Store(self.folder)
        self.manifest["columns"] |= learned
        for entry in self.files["batches"]:
            self.remove(entry["cells"])
            entry["cells"] = self.write_table("cells", store.read_file(entry["cells"]))
        self.replace_selected(store.read("selected"))


@contextmanager
def writing(folder: Folder) -> Iterator[Callable[[], None]]:
    """Claim a folder, find it whole, and leave nothing staged there. Gives the check of the claim."""
    with claim(folder) as check_claim:
        _recover(folder)
        try:
            yield check_claim
        finally:
            with suppress(OSError, SweepError):
                check_claim()
                _recover(folder)


def _small_batches(batches: Sequence[BatchEntry]) -> list[list[BatchEntry]]:
    """Groups of batches to merge, if that would save many files."""
    groups: list[list[BatchEntry]] = []
    held = _MERGED_BYTES
    for entry in sorted(batches, key=lambda entry: entry["bytes"]):
        if entry["bytes"] < _MERGED_BYTES / 8:
            if held + entry["bytes"] >= _MERGED_BYTES:
                groups.append([])
                held = 0
            groups[-1].append(entry)
            held += entry["bytes"]
    saved = sum(len(group) - 1 for group in groups)
    return [group for group in groups if len(group) > 1] if saved >= _MANY_FILES else []
