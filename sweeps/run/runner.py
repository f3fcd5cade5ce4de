"""A run, from a sweep's definition to committed results."""

import errno
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from sweeps.errors import SweepError
from sweeps.executors import capacity, execute
from sweeps.plan.blocks import Block, missing_parts, plan
from sweeps.plan.definition import Definition, define
from sweeps.resume.changes import Change, changes, named, refusal
from sweeps.resume.reconcile import Reconciler
from sweeps.resume.survey import Survey, survey
from sweeps.run.progress import Progress, duration
from sweeps.run.record import record, versions
from sweeps.selection import Selector
from sweeps.spec.scripts import refuse_if_loading
from sweeps.spec.sweep import Sweep
from sweeps.store.claim import claim
from sweeps.store.committer import Committer
from sweeps.store.folder import Folder, Location
from sweeps.store.manifest import MANIFEST, Kind, RunEntry
from sweeps.store.reader import Store
from sweeps.store.transaction import recover, unfinished_steps
from sweeps.store.writer import BATCH_TABLES, Batch, Writer
from sweeps.trial import Trials

# Computed again, a cell's error can move by rounding, and so hand a tie to a cell that has no predictions.
_MOST_ROUNDS = 3


@dataclass(frozen=True)
class Options:
    executor: str = "ray"
    address: str | None = None
    workers: int | None = None
    timeout: float | None = None
    redo: tuple[str, ...] = ()
    retry_failed: bool = False
    progress: bool = True

    def __post_init__(self) -> None:
        # Both would be refused later anyway, but only after `redo` had moved results to the archive.
        self.cores()
        if self.timeout is not None and not self.timeout > 0:
            raise SweepError(f"The timeout must be a positive number of seconds, not {self.timeout}.")

    def cores(self) -> int:
        return capacity(self.executor, self.address, self.workers)


@dataclass(frozen=True)
class Forecast:
    """What a run would do. Of the sweep's `cells`, it would keep `kept` and compute `new`.

    `invalidated` stored cells would go to the archive, and `inactive` ones lie outside the definition.
    `refusal` is the message with which the run would stop, for want of a `--redo`.
    """

    cells: int
    kept: int
    new: int
    invalidated: int
    inactive: int
    fits: int
    trials: int
    seconds: float
    damaged: tuple[str, ...]
    refusal: str | None

    def __str__(self) -> str:
        names = ("cells", "kept", "new", "invalidated", *["inactive"] * bool(self.inactive), "fits", "trials")
        lines = [f"{name:<12}{getattr(self, name):>14,}" for name in names]
        lines += [f"Roughly {duration(self.seconds)} on one core."] * bool(self.new)
        lines += [
            f"{name} is damaged or missing, and its cells would be computed again." for name in self.damaged
        ]
        return "\n".join([*lines, *filter(None, [self.refusal])])


@dataclass(frozen=True)
class _Situation:
    store: Store | None
    stale: dict[Kind, set[str]]
    refused: list[Change]
    survey: Survey


def forecast(sweep: Sweep, out: Location, options: Options) -> Forecast:
    definition, folder = define(sweep), Folder(out)
    situation = _assess(definition, folder, options)
    found, blocks = situation.survey, _plan(definition, situation.survey, options)
    return Forecast(
        cells=definition.layout.n_cells,
        kept=int(np.count_nonzero(found.done)),
        new=sum(block.n_cells for block in blocks),
        invalidated=found.invalidated,
        inactive=found.inactive,
        fits=sum(block.fits for block in blocks),
        trials=len(blocks),
        seconds=sum(block.seconds for block in blocks),
        damaged=tuple(map(folder.describe, found.damaged.values())),
        refusal=refusal(situation.refused, folder.location) if situation.refused else None,
    )


def run(sweep: Sweep, out: Location, options: Options) -> str:
    """Returns the folder's absolute location."""
    refuse_if_loading()
    folder = Folder(out)
    _open(folder)
    definition = define(sweep)
    try:
        with claim(folder) as check_claim:
            recover(folder)
            for _ in range(_MOST_ROUNDS):
                _run_once(definition, folder, options, check_claim)
                selected = (
                    Store(folder).read("selected", ["method", "status", "error", "finalist"]).to_pandas()
                )
                if (selected.finalist | (selected.status == "failed")).all():
                    break
                options = replace(options, redo=(), retry_failed=False)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise SweepError(
            f"The disk is full, and {folder.location} cannot grow. What was committed is safe: "
            "free some space, and run again to continue."
        ) from error
    for method, rows in selected.groupby("method", sort=False):
        if (rows.status == "failed").all():
            raise SweepError(
                f"Every cell of the method {method!r} failed: {Counter(rows.error).most_common(1)[0][0]}\n"
                f"`sweeps replay {folder.location}` shows a traceback, and --retry-failed tries them again."
            )
    return folder.location


def _open(folder: Folder) -> Store | None:
    folder.check()
    if folder.exists(MANIFEST) or unfinished_steps(folder):
        return Store(folder)
    for table in (*BATCH_TABLES, "selected"):
        if folder.sizes(table):
            raise SweepError(
                f"{folder.location} has files in {table}/, but no {MANIFEST} to say what they are. "
                "Restore it, or run into another folder."
            )
    return None


def _assess(definition: Definition, folder: Folder, options: Options) -> _Situation:
    store = _open(folder)
    stored = store.manifest if store else None
    redone = named(options.redo, definition, stored)
    unasked = [change for change in changes(definition, stored) if change.name not in redone[change.kind]]
    stale = {kind: names | {c.name for c in unasked if c.kind == kind} for kind, names in redone.items()}
    found = survey(store, definition.layout, stale, options.retry_failed)
    # A name has nothing to lose if it has no stored cells, or none that `--redo` would leave.
    left = [pair for pair in found.stale_pairs if not any(name in redone[kind] for kind, name in pair)]
    refused = [c for c in unasked if c.kind == "metrics" or any((c.kind, c.name) in pair for pair in left)]
    return _Situation(store, stale, refused, found)


def _plan(definition: Definition, found: Survey, options: Options) -> list[Block]:
    return plan(definition, missing_parts(definition, found.done), options.cores())


def _run_once(
    definition: Definition, folder: Folder, options: Options, check_claim: Callable[[], None]
) -> None:
    situation = _assess(definition, folder, options)
    if situation.refused:
        raise SweepError(refusal(situation.refused, folder.location))
    store, found = situation.store, situation.survey
    blocks = _plan(definition, found, options)
    writer = Writer(
        folder, record(definition, store.manifest if store else None, situation.stale), check_claim
    )
    entry: RunEntry = {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "seconds": None,
        "executor": options.executor,
        "cells": None,
        "versions": versions(),
    }
    writer.manifest["runs"] += [entry] * bool(blocks)
    reconciler = Reconciler(definition, store, found, situation.stale, options.retry_failed, writer)
    selector = reconciler.run()

    progress = Progress(sum(block.n_cells for block in blocks), shown=options.progress)
    for name in found.damaged.values():
        progress.say(f"{folder.describe(name)} is damaged or missing, so its cells will be computed again.")
    if found.invalidated:
        progress.say(f"Moved {found.invalidated:,} cells to {folder.describe(reconciler.archive)}.")
    kept = np.count_nonzero(found.done)
    if not blocks:
        progress.say(f"All {kept:,} cells are in {folder.location} already.")
        return
    beside = f", beside {kept:,} kept" * bool(kept)
    progress.say(
        f"Computing {progress.total:,} cells in {len(blocks):,} trials, into {folder.location}{beside}."
    )
    _compute(definition, blocks, options, writer, selector, progress)


def _compute(
    definition: Definition,
    blocks: list[Block],
    options: Options,
    writer: Writer,
    selector: Selector,
    progress: Progress,
) -> None:
    manifest, started = writer.manifest, time.monotonic()
    metrics, columns = definition.sweep.all_metrics, dict(manifest["columns"])
    trials = Trials(
        definition.sources, definition.methods, metrics, columns, definition.files, manifest["script"]
    )

    def arrive(batch: Batch) -> None:
        committer.add(batch)
        progress.advance(len(batch.cells), failed=batch.cells["cv_mse"].null_count)

    def in_order(selected: pa.Table) -> pa.Table:
        return selected.take(np.argsort(definition.layout.locate(selected).unit))

    with progress, Committer(lambda batch: writer.append(batch, selector.add(batch.cells))) as committer:
        execute(
            trials,
            blocks,
            arrive,
            executor=options.executor,
            address=options.address,
            workers=options.workers,
            timeout=options.timeout,
        )
    manifest["runs"][-1].update({"seconds": round(time.monotonic() - started, 3), "cells": progress.done})
    writer.finish(in_order)
