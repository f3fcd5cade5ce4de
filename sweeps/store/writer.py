"""Adding to a results folder.

The rows of one commit form a batch: a file of the same number in each of cells/, predictions/ and timings/.
A batch stands or falls whole, so a cell is never stored without its predictions.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from sweeps.store.folder import Folder
from sweeps.store.manifest import MANIFEST, Manifest, encode
from sweeps.store.reader import Store, Table
from sweeps.store.schema import conform, table_schema
from sweeps.store.transaction import Transaction

BATCH_TABLES: tuple[Table, ...] = ("cells", "predictions", "timings")
# Batch 0 has no rows. It stands in while there is no other, so that every table can always be read.
PLACEHOLDER = 0

_MANY_FILES = 20
# A merged batch is read whole. Its size on disk is no guide, as the NaNs of unlabelled rows take no room there.
_MERGED_VALUES = 12_000_000


@dataclass(frozen=True)
class Batch:
    cells: pa.Table
    predictions: pa.Table
    timings: pa.Table

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        tables = ([getattr(batch, table) for batch in batches] for table in BATCH_TABLES)
        return cls(*(pa.concat_tables(parts, promote_options="default") for parts in tables))

    @property
    def nbytes(self) -> int:
        return self.cells.nbytes + self.predictions.nbytes


def file_name(table: Table, number: int) -> str:
    return f"{table}/{number:06d}.parquet"


def batch_numbers(store: Store, tables: Sequence[Table] = BATCH_TABLES) -> list[int]:
    matches = (re.fullmatch(r"\w+/(\d{6,})\.parquet", name) for t in tables for name in store.names(t))
    return sorted({int(match[1]) for match in matches if match})


def read_file(store: Store, name: str) -> pa.Table:
    with store.open(name) as file:
        return file.read()


def read_batch(store: Store, number: int) -> Batch:
    return Batch(*(read_file(store, file_name(table, number)) for table in BATCH_TABLES))


class Writer:
    """Needs the folder's claim, which `check_claim` confirms before each change."""

    def __init__(self, folder: Folder, manifest: Manifest, check_claim: Callable[[], None]) -> None:
        self.folder = folder
        self.manifest = manifest
        self._check_claim = check_claim
        self._last: int | None = None

    @contextmanager
    def change(self) -> Iterator[Transaction]:
        with Transaction(self.folder) as change:
            yield change
            self._check_claim()

    def write(self, change: Transaction, table: Table, number: int, rows: pa.Table) -> None:
        change.write_table(
            file_name(table, number), conform(rows, table_schema(table, self.manifest["columns"]))
        )

    def write_manifest(self, change: Transaction) -> None:
        change.write(MANIFEST, encode(self.manifest))

    def append(self, batch: Batch, selected: pa.Table) -> None:
        """Commit new cells, with the selections that they complete."""
        columns = self.manifest["columns"]
        learned = [
            name for name in batch.cells.column_names if name.startswith("fit_") and name not in columns
        ]
        with self.change() as change:
            if self._last is None:
                self._last = max(batch_numbers(Store(self.folder), (*BATCH_TABLES, "selected")))
                for table in BATCH_TABLES:
                    change.remove(file_name(table, PLACEHOLDER))
            self._last += 1
            if learned:
                for name in learned:
                    columns[name] = {"role": "fit", "source": name.removeprefix("fit_"), "type": "double"}
                self._widen(change)
            for table in BATCH_TABLES:
                self.write(change, table, self._last, getattr(batch, table))
            if len(selected):
                self.write(change, "selected", self._last, selected)

    def finish(self, order: Callable[[pa.Table], pa.Table]) -> None:
        """Record the run, and merge what it left in small files."""
        store = Store(self.folder)
        with self.change() as change:
            self.replace_selected(change, store, order(store.read("selected")))
            self.write_manifest(change)
        for numbers in _small_batches(store):
            merged = Batch.join([read_batch(store, number) for number in numbers])
            with self.change() as change:
                for table in BATCH_TABLES:
                    self.write(change, table, numbers[0], getattr(merged, table))
                    for number in numbers[1:]:
                        change.remove(file_name(table, number))

    def replace_selected(self, change: Transaction, store: Store | None, selected: pa.Table) -> None:
        for number in batch_numbers(store, ["selected"]) if store else ():
            if number != PLACEHOLDER:
                change.remove(file_name("selected", number))
        self.write(change, "selected", PLACEHOLDER, selected)

    def _widen(self, change: Transaction) -> None:
        """Readers drop a column that their first file lacks, so the old files must have it too."""
        store = Store(self.folder)
        tables: tuple[Table, ...] = ("cells", "selected")
        for table in tables:
            for number in batch_numbers(store, [table]):
                if (table, number) != ("cells", PLACEHOLDER):
                    self.write(change, table, number, read_file(store, file_name(table, number)))
        self.write_manifest(change)


def _small_batches(store: Store) -> list[list[int]]:
    """Groups of batches to merge, if that would save many files."""
    groups: list[list[int]] = []
    full = 1.0
    for number in batch_numbers(store):
        share = sum(_values(store, file_name(table, number)) for table in BATCH_TABLES) / _MERGED_VALUES
        if share < 0.25:
            if full + share >= 1:
                groups.append([])
                full = 0.0
            groups[-1].append(number)
            full += share
    saved = sum(len(group) - 1 for group in groups)
    return [group for group in groups if len(group) > 1] if saved >= _MANY_FILES else []


def _values(store: Store, name: str) -> int:
    with store.open(name) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        return sum(group.column(i).num_values for group in groups for i in range(group.num_columns))
