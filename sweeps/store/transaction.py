"""Changes to several files that happen together, or not at all.

New files are staged first. Then a journal lists the steps that put them in place, and from that moment the
change counts as made: whoever finds a journal can finish it, because every step can be repeated.
"""

import json
import time
from contextlib import suppress
from types import TracebackType
from typing import Self
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from sweeps.store.claim import is_claimed
from sweeps.store.folder import Folder

_STAGING = ".staging"
_JOURNAL = f"{_STAGING}/journal.json"
_PATIENCE_SECONDS = 60.0

Step = tuple[str, str | None]
"""Move a file to a new name or, with None, delete it."""


class Transaction:
    """A context whose changes take effect at its end, unless it ends in an exception.

    The folder must be claimed, and recovered from any earlier run.
    """

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._removals: list[Step] = []
        self._arrivals: list[Step] = []
        self._staged: list[str] = []

    def write(self, name: str, content: bytes | pa.Buffer) -> None:
        self._arrivals.append((self._stage(content), name))

    def write_table(self, name: str, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        # Measured values never repeat, so a dictionary of them only costs time.
        repeating = [field.name for field in table.schema if not _is_measured(table[field.name])]
        pq.write_table(
            table,
            sink,
            compression="zstd",
            use_dictionary=repeating,
            row_group_size=1 << 17,
            write_page_checksum=True,
        )
        self.write(name, sink.getvalue())

    def remove(self, name: str, to: str | None = None) -> None:
        """Delete a file, or move it away. The same transaction must not write that name."""
        self._removals.append((name, to))

    def _stage(self, content: bytes | pa.Buffer) -> str:
        name = f"{_STAGING}/{uuid4().hex}"
        self._staged.append(name)
        self._folder.write(name, content)
        return name

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        # Removals come first, so that a reader of the bare files never sees a row twice.
        steps = self._removals + self._arrivals
        if kind is not None:
            self._discard()
        elif steps:
            try:
                journal = self._stage(json.dumps(steps).encode())
            except OSError:
                self._discard()
                raise
            _apply(self._folder, [(journal, _JOURNAL), *steps, (_JOURNAL, None)])

    def _discard(self) -> None:
        with suppress(OSError):
            _apply(self._folder, [(name, None) for name in self._staged])


def _is_measured(column: pa.ChunkedArray) -> bool:
    return pa.types.is_floating(column.type) and len(column[:2000].unique()) > 500


def unfinished_steps(folder: Folder) -> list[Step]:
    """What remains of a change that was interrupted. One that is being made is waited for."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while folder.exists(_JOURNAL):
        if time.monotonic() > deadline or not is_claimed(folder):
            return _remaining(folder)
        time.sleep(0.02)
    return []


def recover(folder: Folder) -> None:
    """Finish the change in the journal, and discard whatever was staged for one that never got there."""
    _apply(folder, _remaining(folder))
    for name in folder.names(_STAGING):
        folder.delete(name)


def _remaining(folder: Folder) -> list[Step]:
    steps = json.loads(folder.read(_JOURNAL) or "[]")
    return [(source, target) for source, target in steps if folder.exists(source)]


def _apply(folder: Folder, steps: list[Step]) -> None:
    for source, target in steps:
        if target is None:
            folder.delete(source)
        else:
            folder.move(source, target)
