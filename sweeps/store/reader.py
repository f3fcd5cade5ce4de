"""Reading a results folder, finished or not."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sweeps.errors import SweepError
from sweeps.store import format_1
from sweeps.store.claim import is_claimed
from sweeps.store.digest import PARTS, digest
from sweeps.store.folder import Folder, Location
from sweeps.store.manifest import (
    FORMAT_VERSION,
    MANIFEST,
    STAGING,
    TABLES,
    BatchEntry,
    Kind,
    Manifest,
    Table,
    decode,
    listed,
)
from sweeps.store.schema import KEYS, conform, table_schema

_PATIENCE_SECONDS = 10.0


class DamagedFileError(SweepError):
    """A committed file that is missing, or cannot be read."""

    def __init__(self, path: str) -> None:
        self.path = path
        super().__init__(
            f"{path} is damaged or missing. Run the sweep again into the same folder, "
            "and what the file held will be computed again."
        )


def read_manifest(folder: Folder) -> Manifest | None:
    content = folder.read(MANIFEST)
    manifest = None if content is None else decode(content, folder.describe(MANIFEST))
    current = manifest is not None and manifest["format_version"] == FORMAT_VERSION
    return manifest if current else format_1.upgraded(folder, content)


class Store:
    """A results folder. Nothing here changes it, and only the files that its manifest lists are read.

    `manifest` is the content of sweep.json when the folder was opened. Tables are read as they are now.
    `folder.filesystem` is the Arrow file system of `files`.
    """

    def __init__(self, location: Location | Folder) -> None:
        self.folder = location if isinstance(location, Folder) else Folder(location)
        self.manifest = self._latest()
        if self.manifest["format_version"] == 1:
            self._refuse_doubles()

    def is_running(self) -> bool:
        """Whether a run is writing to the folder now."""
        return is_claimed(self.folder)

    def redone(self, kind: Kind) -> set[str]:
        """The names whose results have been replaced since the folder was opened."""
        now = self._latest()["checks"][kind]
        opened = self.manifest["checks"][kind].items()
        return {name for name, then in opened if name not in now or now[name]["since"] != then["since"]}

    def strays(self) -> list[str]:
        """The files that lie among the tables' own, and are no part of the results."""
        found = [name for table in TABLES for name in self.folder.names(table)]
        files = self._latest()["files"]
        known = {source for source, _ in files["moves"]}.union(*(listed(files, table) for table in TABLES))
        # Some systems leave hidden companions beside the files that they copy, and readers pass over those.
        return [name for name in found if name not in known and "/." not in name and self.folder.exists(name)]

    def schema(self, table: Table) -> pa.Schema:
        return table_schema(table, self.manifest["columns"])

    def files(self, table: Table) -> list[str]:
        """Paths of a table's Parquet files."""
        return [self._path(name) for name in listed(self._latest()["files"], table)]

    @contextmanager
    def open(self, name: str, dictionaries: Sequence[str] = ()) -> Iterator[pq.ParquetFile]:
        """One Parquet file, with the columns named in `dictionaries` left encoded."""
        try:
            with self.folder.filesystem.open_input_file(self._path(name)) as source:
                yield pq.ParquetFile(source, read_dictionary=dictionaries, page_checksum_verification=True)
        except (pa.ArrowInvalid, OSError) as error:
            # Arrow reports bad content as an OSError too, but with no error number.
            unreadable = getattr(error, "errno", None) or "AWS Error" in str(error)
            if unreadable and not isinstance(error, FileNotFoundError):
                raise
            raise DamagedFileError(self.folder.describe(name)) from error

    def read_file(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        with self.open(name) as file:
            return file.read(columns)

    def scan(self, table: Table, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """A table, one file at a time."""
        schema = self.schema(table)
        wanted = schema if columns is None else pa.schema([schema.field(name) for name in columns])
        for name in listed(self._latest()["files"], table):
            yield conform(self.read_file(name, wanted.names), wanted)

    def read(self, table: Table, columns: Sequence[str] | None = None) -> pa.Table:
        """A whole table."""
        empty = self.schema(table).empty_table()
        try:
            parts = list(self.scan(table, columns))
        except DamagedFileError:  # A run may have just merged its files.
            parts = list(self.scan(table, columns))
        return pa.concat_tables([empty if columns is None else empty.select(columns), *parts])

    def predictions(self, dataset: str | None = None, method: str | None = None) -> pa.Table:
        """The predictions of the selected cells: one row for each data set, method and replication."""
        selected = self.read("selected", KEYS)
        for column, value in (("dataset", dataset), ("method", method)):
            if value is not None:
                selected = selected.filter(pc.equal(selected[column], value))
        wanted = set(keys_of(selected))
        columns = [name for name in self.schema("predictions").names if name not in ("X", "X_test")]
        parts = [self.schema("predictions").empty_table().select(columns)]
        for part in self.scan("predictions", columns):
            parts.append(part.filter(pa.array([key in wanted for key in keys_of(part)], pa.bool_())))
        return pa.concat_tables(parts).sort_by([(key, "ascending") for key in KEYS])

    def inputs(self, dataset: str) -> dict[str, list]:
        """Replication 0's `X`, `y`, `X_test` and `y_test`, as lists. Sparse rows and text are None."""
        name = self._latest()["files"]["inputs"].get(dataset)
        if name is None:
            raise SweepError(f"{self.folder.location} holds no inputs of a data set named {dataset!r}.")
        return self.read_file(name, ["X", "y", "X_test", "y_test"]).to_pylist()[0]

    def samples(self) -> dict[tuple[str, int], np.ndarray]:
        """By data set and replication, the distinct digests of the sample that was used, as rows."""
        found: dict[tuple[str, int], dict[bytes, np.ndarray]] = {}
        for rows, digests in map(self.digests, self._latest()["files"]["batches"]):
            for *key, each in zip(
                rows["dataset"].to_pylist(), rows["replication"].to_pylist(), digests, strict=True
            ):
                found.setdefault((key[0], key[1]), {})[each.tobytes()] = each
        return {key: np.array(list(distinct.values())) for key, distinct in found.items()}

    def digests(self, batch: BatchEntry) -> tuple[pa.Table, np.ndarray]:
        """A batch's units, and their samples' digests. Format 1 stored none, but it stored the targets."""
        unit = ["dataset", "method", "replication"]
        rows = self.read_file(batch["timings"], [*unit, "sample"]).drop_null()
        if "sample" in rows.column_names:
            return rows, pc.list_flatten(rows["sample"]).to_numpy().reshape(-1, len(PARTS))
        rows = self.read_file(batch["predictions"], [*unit, "y", "y_test"])
        targets = zip(rows["y"].to_numpy(), rows["y_test"].to_numpy(), strict=True)
        return rows, np.reshape([digest(y=y, y_test=y_test) for y, y_test in targets], (-1, len(PARTS)))

    def _path(self, name: str) -> str:
        return self.folder.path(self._staged.get(name, name))

    def _latest(self) -> Manifest:
        """A commit whose files are still being moved is waited for. One that broke off is read as if whole."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (manifest := read_manifest(self.folder)) is not None:
            moves = manifest["files"]["moves"]
            staged = set(self.folder.names(STAGING) if moves else ())
            self._staged = {target: source for source, target in moves if source in staged}
            if not self._staged or time.monotonic() > deadline or not is_claimed(self.folder):
                return manifest
            time.sleep(0.02)
        raise SweepError(
            f"{self.folder.location} holds no results: it has no {MANIFEST}. "
            "Give the folder that `sweeps run` wrote."
        )

    def _refuse_doubles(self) -> None:
        """With no list of its files, a folder cannot tell which of two copies of a cell is the stale one."""
        seen: dict[tuple, str] = {}
        for name in (batch["predictions"] for batch in self.manifest["files"]["batches"]):
            with suppress(DamagedFileError):
                for key in keys_of(self.read_file(name, KEYS)):
                    if seen.setdefault(key, name) != name:
                        raise SweepError(
                            f"{self.folder.describe(name)} and {seen[key]} hold the same cells, as they do when "
                            "results are fetched over an older copy. Fetch them into an empty folder."
                        )


def keys_of(table: pa.Table) -> Iterator[tuple]:
    """What identifies each row's cell."""
    return zip(*table.select(KEYS).to_pydict().values(), strict=True)
