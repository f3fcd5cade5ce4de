"""Reading a results folder, finished or not."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sweeps.errors import SweepError
from sweeps.store.claim import is_claimed
from sweeps.store.folder import Folder, Location
from sweeps.store.manifest import MANIFEST, decode
from sweeps.store.schema import KEYS, conform, table_schema
from sweeps.store.transaction import unfinished_steps

Table = Literal["cells", "selected", "predictions", "timings"]


class DamagedFileError(SweepError):
    """A Parquet file that cannot be read."""


class Store:
    """A results folder. Nothing here changes it.

    `manifest` is the content of sweep.json. `folder.filesystem` is the Arrow file system of `files`.
    """

    def __init__(self, location: Location | Folder) -> None:
        self.folder = location if isinstance(location, Folder) else Folder(location)
        staged = {target: source for source, target in unfinished_steps(self.folder)}
        content = (MANIFEST in staged and self.folder.read(staged[MANIFEST])) or self.folder.read(MANIFEST)
        if content is None:
            raise SweepError(
                f"{self.folder.location} holds no results: it has no {MANIFEST}. "
                "Give the folder that `sweeps run` wrote."
            )
        self.manifest = decode(content, self.folder.describe(MANIFEST))

    def is_running(self) -> bool:
        """Whether a run is writing to the folder now."""
        return is_claimed(self.folder)

    def schema(self, table: Table) -> pa.Schema:
        return table_schema(table, self.manifest["columns"])

    def names(self, table: Table) -> dict[str, str]:
        """The name of each of a table's files, and where its content is.

        The two differ only if a change was left half made, which is then read as if it were finished.
        """
        steps = unfinished_steps(self.folder)
        found = {name: name for name in self.folder.names(table)}
        for source, target in steps:
            found.pop(source, None)
            if target and target.startswith(f"{table}/"):
                found[target] = source
        # Some systems leave hidden companions, such as ._000001.parquet, beside the files that they copy.
        return {n: found[n] for n in sorted(found) if n.endswith(".parquet") and "/." not in n}

    def files(self, table: Table) -> list[str]:
        """Paths of a table's Parquet files, each checked to be whole."""
        names = list(self.names(table).values())
        for name in names:
            with self.open(name):
                pass
        return [self.folder.path(name) for name in names]

    @contextmanager
    def open(self, name: str, dictionaries: Sequence[str] = ()) -> Iterator[pq.ParquetFile]:
        """One Parquet file, with the columns named in `dictionaries` left encoded."""
        with self.folder.filesystem.open_input_file(self.folder.path(name)) as source:
            try:
                yield pq.ParquetFile(source, read_dictionary=dictionaries, page_checksum_verification=True)
            except (pa.ArrowInvalid, OSError) as error:
                # Arrow reports bad content as an OSError too, but with no error number.
                if getattr(error, "errno", None) or "AWS Error" in str(error):
                    raise
                raise DamagedFileError(
                    f"{self.folder.describe(name)} is damaged. Run the sweep again into the same folder, "
                    "and what the file held will be computed again."
                ) from error

    def scan(self, table: Table, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """A table, one file at a time."""
        schema = self.schema(table)
        wanted = schema if columns is None else pa.schema([schema.field(name) for name in columns])
        for name in self.names(table).values():
            with self.open(name) as file:
                part = file.read(wanted.names)
            yield conform(part, wanted)

    def read(self, table: Table, columns: Sequence[str] | None = None) -> pa.Table:
        """A whole table."""
        empty = self.schema(table).empty_table()
        try:
            parts = list(self.scan(table, columns))
        except FileNotFoundError:  # A run has just merged its files.
            parts = list(self.scan(table, columns))
        return pa.concat_tables([empty if columns is None else empty.select(columns), *parts])

    def predictions(self, dataset: str | None = None, method: str | None = None) -> pa.Table:
        """The predictions of the selected cells: one row for each data set, method and replication."""
        selected = self.read("selected", KEYS)
        for column, value in (("dataset", dataset), ("method", method)):
            if value is not None:
                selected = selected.filter(pc.equal(selected[column], value))
        wanted = set(_rows(selected))
        columns = [name for name in self.schema("predictions").names if name not in ("X", "X_test")]
        parts = [self.schema("predictions").empty_table().select(columns)]
        for part in self.scan("predictions", columns):
            parts.append(part.filter(pa.array([k in wanted for k in _rows(part.select(KEYS))], pa.bool_())))
        return pa.concat_tables(parts).sort_by([(key, "ascending") for key in KEYS])

    def inputs(self, dataset: str) -> dict[str, list]:
        """Replication 0's `X`, `y`, `X_test` and `y_test`, as lists."""
        name = self.names("predictions").get(inputs_name(dataset))
        if name is None:
            raise SweepError(f"{self.folder.location} holds no inputs of a data set named {dataset!r}.")
        with self.open(name) as file:
            return file.read(["X", "y", "X_test", "y_test"]).to_pylist()[0]


def inputs_name(dataset: str) -> str:
    """The file of a data set's inputs. The name is hashed, as it may hold anything."""
    return f"predictions/inputs-{sha256(dataset.encode()).hexdigest()[:16]}.parquet"


def _rows(table: pa.Table) -> Iterator[tuple]:
    return zip(*table.to_pydict().values(), strict=True)
