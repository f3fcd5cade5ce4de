"""A run, from a sweep's definition to committed results."""

import errno
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from sweeps.errors import SweepError
from sweeps.plan.blocks import Block, plan
from sweeps.plan.definition import Definition, define
from sweeps.resume.reconcile import Reconciler
from sweeps.resume.situation import assess, existing_store
from sweeps.run.executors import Executor
from sweeps.run.options import Options
from sweeps.run.progress import Progress
from sweeps.run.record import record, versions
from sweeps.run.trial import Trials
from sweeps.selection import Selector
from sweeps.spec.scripts import refuse_if_loading
from sweeps.spec.sweep import Sweep
from sweeps.store.claim import claim
from sweeps.store.committer import Committer
from sweeps.store.folder import Folder, Location
from sweeps.store.manifest import RunEntry
from sweeps.store.reader import Store
from sweeps.store.transaction import recover
from sweeps.store.writer import Batch, Writer

# Computed again, a cell's error can move by rounding, and so hand a tie to a cell that has no predictions.
_MOST_ROUNDS = 3


def run(sweep: Sweep, out: Location, options: Options) -> str:
    """Returns the folder's absolute location."""
    refuse_if_loading()
    folder = Folder(out)
    existing_store(folder)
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


def _run_once(
    definition: Definition, folder: Folder, options: Options, check_claim: Callable[[], None]
) -> None:
    situation = assess(definition, folder, options.redo, options.retry_failed)
    if situation.refusal:
        raise SweepError(situation.refusal)
    store, found = situation.store, situation.survey
    blocks = plan(definition, found.done, options.cores())
    writer = Writer(folder, record(definition, situation), check_claim)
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
    trials = "1 trial" if len(blocks) == 1 else f"{len(blocks):,} trials"
    progress.say(f"Computing {progress.total:,} cells in {trials}, into {folder.location}{beside}.")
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
        left = iter(blocks)
        with Executor(options.executor, options.address, options.workers, options.timeout) as executor:
            executor.run(trials, lambda _: next(left, None), arrive, sum(block.seconds for block in blocks))
    manifest["runs"][-1].update({"seconds": round(time.monotonic() - started, 3), "cells": progress.done})
    writer.finish(in_order)
