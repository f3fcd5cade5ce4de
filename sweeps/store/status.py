"""How far a sweep has come, and why cells failed, from its folder alone."""

import re
from collections import Counter
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from sweeps.store import Store
from sweeps.store.folder import Location

_MOST_CAUSES = 10


@dataclass
class Cause:
    """Failures of one method whose messages differ at most in their numbers."""

    method: str
    error: str
    dataset: str
    replication: int
    count: int = 0


@dataclass
class Status:
    """`planned`, `stored` and `failed` count cells by data set and method."""

    location: str
    running: bool
    planned: dict[tuple[str, str], int]
    stored: Counter[tuple[str, str]] = field(default_factory=Counter)
    failed: Counter[tuple[str, str]] = field(default_factory=Counter)
    causes: dict[tuple[str, str], Cause] = field(default_factory=dict)

    def __str__(self) -> str:
        stored, planned = self.stored.total(), sum(self.planned.values())
        state = "running" if self.running else "finished" if stored == planned else "stopped"
        lines = [
            f"{self.location}: {state}, with {stored:,} of {planned:,} cells ({100 * stored // planned}%), "
            f"{self.failed.total():,} failed." + " Run it again to continue." * (state == "stopped"),
            "",
        ]
        rows = [("data set", "method", "cells", "of", "failed")]
        rows += [
            (*k, f"{self.stored[k]:,}", f"{n:,}", f"{self.failed[k]:,}") for k, n in self.planned.items()
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            lines.append("  ".join(f"{t:{side}{w}}" for t, side, w in zip(row, "<<>>>", widths, strict=True)))
        return "\n".join(lines + self._causes())

    def _causes(self) -> list[str]:
        causes = sorted(self.causes.values(), key=lambda cause: -cause.count)
        lines = ["", "Errors, by cause:"] if causes else []
        for cause in causes[:_MOST_CAUSES]:
            lines.append(f"{cause.count:>9,} × {cause.method}: {' '.join(cause.error.split())}")
            lines.append(f"{'':>12}as in replication {cause.replication} of {cause.dataset}")
        if len(causes) > _MOST_CAUSES:
            lines.append(f"and {len(causes) - _MOST_CAUSES:,} rarer causes.")
        if self.failed.total():
            lines.append(
                "`sweeps replay` shows a traceback, and `sweeps run --retry-failed` tries them again."
            )
        return lines


def read_status(location: Location) -> Status:
    try:
        return _read(Store(location))
    except FileNotFoundError:  # The run has just merged its files.
        return _read(Store(location))


def _read(store: Store) -> Status:
    planned = {
        (dataset, method): data["replications"] * grid["cells"]
        for dataset, data in store.manifest["datasets"].items()
        for method, grid in store.manifest["methods"].items()
    }
    status = Status(store.folder.location, store.is_running(), planned)
    for cells in store.scan("cells", ["dataset", "method", "replication", "status", "error", "active"]):
        for group in _groups(cells.filter(pc.field("active"))):
            dataset, method, count = group["dataset"], group["method"], group["replication_count"]
            status.stored[dataset, method] += count
            status.failed[dataset, method] += count * (group["status"] == "failed")
            if group["error"] is not None:
                kind = re.sub(r"\d[\d.,]*(e[+-]?\d+)?", "#", group["error"])
                cause = Cause(method, group["error"], dataset, group["replication_min"])
                status.causes.setdefault((method, kind), cause).count += count
    return status


def _groups(cells: pa.Table) -> list[dict]:
    grouped = cells.group_by(["dataset", "method", "status", "error"], use_threads=False)
    return grouped.aggregate([("replication", "count"), ("replication", "min")]).to_pylist()
