"""A run, from a sweep's settings to committed results. The driver hands out blocks and commits what comes back."""

import errno
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from ssrmodels.core.names import listing
from sweeps.errors import SweepError
from sweeps.plan import code, witnesses
from sweeps.plan.blocks import Block, Part, Schedule, missing_parts
from sweeps.plan.changes import NOUNS
from sweeps.plan.definition import Definition, define
from sweeps.plan.layout import Selector
from sweeps.plan.record import versions
from sweeps.plan.revise import Revision
from sweeps.plan.survey import OK
from sweeps.run.check import State, Testimony, examine, existing_store, look
from sweeps.run.executors import Executor
from sweeps.run.progress import Progress
from sweeps.run.trial import Computed, Trials, Witnessed
from sweeps.spec.settings import Settings
from sweeps.store.committer import Committer
from sweeps.store.folder import Folder
from sweeps.store.manifest import KINDS
from sweeps.store.reader import Store
from sweeps.store.schema import learned_columns
from sweeps.store.writer import Writer, stage, writing

# Computed again, a cell's error can move by rounding, and so hand a tie to a cell that has no predictions.
_MOST_ROUNDS = 4
# Merging small files may take this share of a run's time, or these seconds.
_MERGE_SHARE, _MERGE_SECONDS = 0.02, 3.0


def run(
    sweep: Settings, folder: Folder, executor: Executor, redo: Iterable[str], retry_failed: bool, shown: bool
) -> None:
    existing_store(folder)
    definition, progress = define(sweep), Progress(shown)
    try:
        with executor, writing(folder) as check_claim:
            state = examine(definition, folder, redo, retry_failed, executor)
            if state.refusal:
                raise SweepError(state.refusal)
            direct = executor.name == "ray" or executor.address is not None
            for _ in range(_MOST_ROUNDS):
                writer = Writer(folder, state.manifest, check_claim)
                direct &= _run_once(definition, state, writer, executor, progress, retry_failed, direct)
                store, retry_failed = Store(folder), False
                selected = store.read("selected", ["method", "status", "error", "finalist"]).to_pandas()
                if (
                    len(selected) == definition.layout.n_units
                    and selected.eval("finalist or status != 'ok'").all()
                ):
                    break
                state = look(definition, store, {kind: set() for kind in KINDS}, retry_failed)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise SweepError(
            f"The disk is full, and {folder.location} cannot grow. What was committed is safe: "
            "free some space, and run again to continue."
        ) from error
    _conclude(definition, store, selected, progress.say)


def _conclude(
    definition: Definition, store: Store, selected: pd.DataFrame, say: Callable[[str], None]
) -> None:
    for kind in KINDS:
        for name in definition.declared[kind]:
            if not store.manifest["checks"][kind][name].get("repeatable", True):
                say(
                    f"The {NOUNS[kind]} {name!r} does not repeat its own results, so computing its cells again "
                    "cannot check them. If it is random, give it a random_state."
                )
    if strays := store.strays():
        say(f"No part of the results, and not counted: {listing(strays)}, in {store.folder.location}.")
    for method, rows in selected.groupby("method", sort=False):
        if (rows.status == "failed").all():
            raise SweepError(
                f"Every cell of the method {method!r} failed: {Counter(rows.error).most_common(1)[0][0]}\n"
                f"`sweeps replay {store.folder.location}` shows a traceback, and --retry-failed tries them again."
            )


def _run_once(
    definition: Definition,
    state: State,
    writer: Writer,
    executor: Executor,
    progress: Progress,
    retry_failed: bool,
    direct: bool,
) -> bool:
    """Returns whether every file that a worker wrote reached the output."""
    found, folder, started = state.survey, writer.folder, datetime.now(UTC).isoformat(timespec="seconds")
    parts = missing_parts(definition, found.state)
    if parts:
        writer.manifest["runs"].append(
            {
                "started": started,
                "seconds": None,
                "executor": executor.name,
                "cells": None,
                "versions": versions(),
            }
        )
    revision = Revision(definition, state.store, found, state.stale, retry_failed, writer)
    selector = revision.make()
    for path in found.damaged.values():
        progress.say(f"{path} is damaged or missing, so its cells will be computed again.")
    if found.invalidated:
        progress.say(f"Moved {found.invalidated:,} cells to {folder.describe(revision.archive)}.")
    kept = np.count_nonzero(found.state)
    if not parts:
        progress.say(f"All {kept:,} cells are in {folder.location} already.")
        return True
    beside = f", beside {kept:,} kept" * bool(kept)
    progress.say(f"Computing {sum(part.n_cells for part in parts):,} cells into {folder.location}{beside}.")
    driver = Driver(definition, state, parts, writer, selector, progress, direct)
    driver.run(executor)
    return driver.direct


class Driver:
    """Computes the missing `parts`. Methods that have no stored cell get witnesses, which go first."""

    def __init__(
        self,
        definition: Definition,
        state: State,
        parts: list[Part],
        writer: Writer,
        selector: Selector,
        progress: Progress,
        direct: bool,
    ) -> None:
        self.definition, self.writer, self.selector, self.progress = definition, writer, selector, progress
        self.direct = direct
        layout, found = definition.layout, state.survey
        new = [
            method
            for method in sorted({part.method for part in parts})
            if not any((layout.view(found.state, d, method) == OK).any() for d in range(len(layout.datasets)))
        ]
        again = [witnesses.of_new(definition, [part for part in parts if part.method == m]) for m in new]
        self._watched = np.concatenate(
            [
                np.empty(0, int),
                *(layout.first_cell(p.dataset, p.method, p.replications[0]) + p.cells for p in again),
            ]
        )
        self._sparse = {layout.methods[p.method] for p in again if len(p.cells) == 1 < layout.sizes[p.method]}
        self._witnesses = Schedule(definition, again, found.clock)
        self._schedule = Schedule(definition, parts, found.clock, wary=True)
        self._testimony, self._stored = Testimony(), list[pd.DataFrame]()
        self._learned = dict.fromkeys(learned_columns(writer.manifest["columns"]))

    def run(self, executor: Executor) -> None:
        writer, manifest, started = self.writer, self.writer.manifest, time.monotonic()
        marker = (writer.folder.location, stage(writer.folder, b"")) if self.direct else None
        trials = Trials.of(self.definition, manifest["columns"], manifest["script"])
        with self.progress.of(self._schedule.n_cells), Committer(self._commit) as self._committer:
            work = replace(trials, marker=marker, watched=self._watched)
            executor.run(work, self._take, self._arrive, self._schedule.seconds())
        seconds = time.monotonic() - started
        manifest["runs"][-1].update({"seconds": round(seconds, 3), "cells": self.progress.done})
        self._note_repeatable()
        selected = Store(writer.folder).read("selected")
        with writer.commit():
            writer.replace_selected(selected.take(np.argsort(self.definition.layout.locate(selected).unit)))
        writer.merge(max(_MERGE_SECONDS, _MERGE_SHARE * seconds))

    def _note_repeatable(self) -> None:
        """A witness that failed, perhaps for want of time, shows nothing. Nor does one cell vouch for a grid."""
        manifest = self.writer.manifest
        differences = self._testimony.against(self._stored, self.definition, manifest)
        for kind, name in self._testimony.ran:
            if (kind, name) not in differences:
                if name not in self._sparse:
                    manifest["checks"][kind][name].setdefault("repeatable", True)
            elif witnesses.FAILS not in differences[kind, name].difference:
                manifest["checks"][kind][name]["repeatable"] = False

    def _take(self, cores: int) -> Block | None:
        if block := self._witnesses.take(cores):
            return replace(block, witness=True)
        block = self._schedule.take(cores)
        return block and replace(block, learned=tuple(self._learned), direct=self.direct)

    def _arrive(self, outcome: Computed | Witnessed) -> None:
        if isinstance(outcome, Witnessed):
            self._learned |= dict.fromkeys(
                learned_columns(() if outcome.figures is None else outcome.figures)
            )
            self._committer.add(outcome, 0)
            return
        self._learned |= dict.fromkeys(outcome.parcel.learned)
        for dataset, method, replications, cells, seconds in outcome.parts:
            self._schedule.arrived(dataset, method, len(replications) * cells, seconds)
        self._committer.add(outcome, sum(map(len, outcome.parcel.files.values())) + outcome.contenders.nbytes)
        self.progress.advance(
            int(outcome.report["cells"]), int(outcome.report["failed"]), self._schedule.time_left()
        )

    def _commit(self, outcomes: list[Computed | Witnessed]) -> None:
        """On the committer's thread, which alone touches the manifest while trials run."""
        for outcome in outcomes:
            if isinstance(outcome, Witnessed):
                self._testimony.add(outcome)
                for kind, name in outcome.ran:
                    self.writer.manifest["checks"][kind][name]["code"] = code.hashes(
                        self._testimony.ran[kind, name]
                    )
        computed = [outcome for outcome in outcomes if isinstance(outcome, Computed)]
        arrived = self.writer.received([outcome.parcel for outcome in computed])
        if not all(arrived):
            # That worker has only a copy of the folder. The next round computes its cells again.
            self.direct = False
            computed = [outcome for outcome, here in zip(computed, arrived, strict=True) if here]
        for outcome in computed:
            self._stored += [] if outcome.watched is None else [outcome.watched]
            for dataset, method, replications, cells, _ in outcome.parts:
                self.selector.lacking[self.definition.layout.first_unit[dataset, method] + replications] -= (
                    cells
                )
        if computed:
            selected = self.selector.add([outcome.contenders for outcome in computed])
            self.writer.append([outcome.parcel for outcome in computed], selected)
