"""Whether a folder's results still hold: by declared parameters, by samples, and by computing witnesses again."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ssrmodels.core import limits
from sweeps.errors import SweepError
from sweeps.plan import code, witnesses
from sweeps.plan.blocks import Part, Schedule, missing_parts
from sweeps.plan.changes import Change, declared_changes, named, refusal
from sweeps.plan.definition import Definition
from sweeps.plan.record import record
from sweeps.plan.survey import FAILED, OK, Stale, Survey, stored_cells, survey
from sweeps.run.executors import RAY_START_SECONDS, Executor
from sweeps.run.scoring import Ran
from sweeps.run.trial import Trials, Witnessed
from sweeps.store.digest import differing
from sweeps.store.folder import Folder
from sweeps.store.manifest import MANIFEST, TABLES, CheckEntry, Kind, Manifest
from sweeps.store.reader import Store, read_manifest
from sweeps.store.schema import PREDICTIONS, conform

# An edit that no witness shows may be harmless, or lie in a branch that none took. All the cells can tell.
_ALL_CELLS_SECONDS = 30.0

Name = tuple[Kind, str]


@dataclass(frozen=True)
class State:
    """What a run finds. `store` is None for a new folder, and `stale` names what must go to the archive.

    `manifest` is the one to write. `refusal` is the message with which the run must stop, for want of a `--redo`.
    `checked` is false if witnesses were left out for their cost.
    """

    store: Store | None
    stale: Stale
    survey: Survey
    manifest: Manifest
    refusal: str | None = None
    checked: bool = True


def existing_store(folder: Folder) -> Store | None:
    """The folder's results, if it has any. A place that holds other files under our names is refused."""
    folder.check()
    if read_manifest(folder):
        return Store(folder)
    for table in TABLES:
        if folder.names(table):
            raise SweepError(
                f"{folder.location} has files in {table}/, but no {MANIFEST} to say what they are. "
                "Restore it, or run into another folder."
            )
    return None


def look(definition: Definition, store: Store | None, stale: Stale, retry_failed: bool) -> State:
    found = survey(store, definition, stale, retry_failed)
    return State(store, stale, found, record(definition, store.manifest if store else None, stale, found))


def examine(
    definition: Definition, folder: Folder, redo: Iterable[str], retry_failed: bool, executor: Executor | None
) -> State:
    """With no executor, as in a dry run, witnesses are computed here, and only if they are quick."""
    store = existing_store(folder)
    stored = store.manifest if store else None
    redone = named(redo, definition.declared, stored)
    changes = [c for c in declared_changes(definition.declared, stored) if c.name not in redone[c.kind]]

    def stale() -> Stale:
        return {kind: names | {c.name for c in changes if c.kind == kind} for kind, names in redone.items()}

    state = look(definition, store, stale(), retry_failed)
    # A name has nothing to lose if it has no stored cells, or none that `--redo` would leave.
    left = [
        (d, m)
        for d, m in state.survey.stale_pairs
        if d not in redone["datasets"] and m not in redone["methods"]
    ]
    refused = [c for c in changes if any(c.name == pair[c.kind == "methods"] for pair in left)]
    check = _Check(definition, state, executor, store) if store else None
    if check and (found := check.changes()):
        changes += found
        refused += found
        state = look(definition, store, stale(), retry_failed) if executor is None else state
    message = refusal(refused, folder.location) if refused else None
    return replace(state, refusal=message, checked=check is None or check.complete)


class Testimony:
    """What witness blocks gave, gathered as they arrive."""

    def __init__(self) -> None:
        self.frames: list[pd.DataFrame] = []
        self.ran: Ran = {}
        self.digests: dict[tuple[int, int], np.ndarray | str] = {}

    def add(self, outcome: Witnessed) -> None:
        self.frames += [] if outcome.figures is None else [outcome.figures]
        self.digests |= outcome.digests
        for name, functions in outcome.ran.items():
            self.ran.setdefault(name, set()).update(functions)

    def against(
        self, old: list[pd.DataFrame], definition: Definition, manifest: Manifest
    ) -> dict[Name, Change]:
        metrics = {name: manifest["metrics"][name] for name in definition.sweep.metrics}
        if not (old and self.frames):
            return {}
        return witnesses.disagreements(definition.layout, pd.concat(old), pd.concat(self.frames), metrics)


@dataclass
class _Check:
    """Finds what has changed, and notes in the state's manifest what it learns of the rest."""

    definition: Definition
    state: State
    executor: Executor | None
    store: Store
    complete: bool = True

    def changes(self) -> list[Change]:
        definition, found = self.definition, self.state.survey
        drawn = self._compute(self._samples()).digests
        changes = list(self._sample_changes(drawn))
        moved = {definition.layout.datasets.index(change.name) for change in changes}
        methods = range(len(definition.methods))
        parts = [
            p for m in methods for p in witnesses.of_stored(definition, found, m) if p.dataset not in moved
        ]
        first = self._compute(parts)
        differences = self._differences(parts, first)
        if any("repeatable" not in self._entry(name) for name in differences):
            for name in self._compute(parts).against(first.frames, definition, self.state.manifest):
                self._entry(name).setdefault("repeatable", False)
        for name, ran in first.ran.items():
            entry, hashes = self._entry(name), code.hashes(ran)
            if not entry.get("repeatable", True):
                differences.pop(name, None)
            edited = code.changes(*name, entry.get("code", {}), hashes)
            if edited and (name in differences or not self._all_agree(name, moved)):
                differences[name] = edited[0]
            entry["code"] = entry.get("code", {}) | hashes
            entry.setdefault("repeatable", True)
        return changes + list(differences.values())

    def _entry(self, name: Name) -> CheckEntry:
        return self.state.manifest["checks"][name[0]][name[1]]

    def _samples(self) -> list[Part]:
        stored = [
            np.flatnonzero(~np.isnan(digests).all(axis=(1, 2))) for digests in self.state.survey.digests
        ]
        return [
            Part(dataset, 0, replications, range(0), seconds=probe.seconds)
            for dataset, (replications, probe) in enumerate(zip(stored, self.definition.probes, strict=True))
            if len(replications)
        ]

    def _sample_changes(self, drawn: dict[tuple[int, int], np.ndarray | str]) -> Iterable[Change]:
        changes: dict[int, Change] = {}
        for (dataset, replication), now in sorted(drawn.items()):
            name, stored = (
                self.definition.layout.datasets[dataset],
                self.state.survey.digests[dataset][replication],
            )
            if isinstance(now, str):
                raise SweepError(
                    f"The data set {name!r}, in replication {replication}: {' '.join(now.split())}"
                )
            if parts := differing(stored, now):
                how = f"the sample of replication {replication} has another {parts[0]}"
                changes.setdefault(dataset, Change("datasets", name, how))
        return changes.values()

    def _all_agree(self, name: Name, moved: set[int]) -> bool:
        """Whether every stored cell that the name bears on is known to hold, which is tried if it is cheap."""
        layout, found = self.definition.layout, self.state.survey
        others = np.ones_like(found.state)
        for dataset, method in np.ndindex(layout.first_unit.shape):
            if dataset not in moved and (name[0] == "metrics" or name[1] == layout.methods[method]):
                state = layout.view(found.state, dataset, method)
                if name[0] == "methods" and (state == FAILED).any():
                    return False
                layout.view(others, dataset, method)[:] = state != OK
        parts = missing_parts(self.definition, others)
        cheap = Schedule(self.definition, parts, found.clock).seconds() <= _ALL_CELLS_SECONDS
        if not (cheap and self._entry(name).get("repeatable", True)):
            return False
        return name not in self._differences(parts, self._compute(parts))

    def _differences(self, parts: list[Part], testimony: Testimony) -> dict[Name, Change]:
        if not testimony.frames:
            return {}
        layout, store = self.definition.layout, self.store
        numbers = np.concatenate([frame.index for frame in testimony.frames])
        units = np.concatenate(
            [layout.first_unit[part.dataset, part.method] + part.replications for part in parts]
        )
        old = []
        for number, held in self.state.survey.units.items():
            if np.isin(units, held).any():
                entry = store.manifest["files"]["batches"][number]
                predictions = conform(store.read_file(entry["predictions"]), PREDICTIONS)
                frame = witnesses.figures(
                    layout, stored_cells(store, entry, layout, []), predictions, numbers
                )
                old.append(frame.drop(columns=list(self.state.stale["metrics"]), errors="ignore"))
        return testimony.against(old, self.definition, self.state.manifest)

    def _compute(self, parts: list[Part]) -> Testimony:
        """On this machine if that is quicker than starting Ray, and otherwise as trials."""
        clock, manifest, testimony = self.state.survey.clock, self.state.manifest, Testimony()
        rates = clock.rates()
        seconds = sum(
            part.all_seconds * (rates[part.dataset, part.method] if len(part.cells) else 1) for part in parts
        )
        quick = seconds <= RAY_START_SECONDS and all(part.memory < limits.memory() / 2 for part in parts)
        self.complete &= quick or self.executor is not None
        if parts and (quick or self.executor):
            schedule = Schedule(self.definition, parts, clock)
            trials = Trials.of(self.definition, manifest["columns"], manifest["script"])
            (self.executor or Executor("serial")).run(
                trials,
                lambda cores: (b := schedule.take(cores)) and replace(b, witness=True),
                testimony.add,
                seconds,
                quick,
            )
        return testimony
