"""What a run finds in its folder: what it can keep, what must go, and what it refuses to mix."""

from collections.abc import Iterable
from dataclasses import dataclass

from sweeps.errors import SweepError
from sweeps.plan.definition import Definition
from sweeps.resume.changes import changes, named, refusal
from sweeps.resume.survey import Survey, survey
from sweeps.store.folder import Folder
from sweeps.store.manifest import MANIFEST, Kind
from sweeps.store.reader import Store
from sweeps.store.transaction import unfinished_steps
from sweeps.store.writer import BATCH_TABLES


@dataclass(frozen=True)
class Situation:
    """`store` is None for a new folder. `stale` names what must go to the archive.

    `refusal` is the message with which the run must stop, for want of a `--redo`.
    """

    store: Store | None
    stale: dict[Kind, set[str]]
    survey: Survey
    refusal: str | None


def assess(definition: Definition, folder: Folder, redo: Iterable[str], retry_failed: bool) -> Situation:
    store = existing_store(folder)
    stored = store.manifest if store else None
    redone = named(redo, definition, stored)
    unasked = [change for change in changes(definition, stored) if change.name not in redone[change.kind]]
    stale = {kind: names | {c.name for c in unasked if c.kind == kind} for kind, names in redone.items()}
    found = survey(store, definition.layout, stale, retry_failed)
    # A name has nothing to lose if it has no stored cells, or none that `--redo` would leave.
    left = [pair for pair in found.stale_pairs if not any(name in redone[kind] for kind, name in pair)]
    refused = [c for c in unasked if c.kind == "metrics" or any((c.kind, c.name) in pair for pair in left)]
    return Situation(store, stale, found, refusal(refused, folder.location) if refused else None)


def existing_store(folder: Folder) -> Store | None:
    """The folder's results, if it has any. A place that holds other files under our names is refused."""
    folder.check()
    if folder.exists(MANIFEST) or unfinished_steps(folder):
        return Store(folder)
    for table in (*BATCH_TABLES, "selected"):
        if folder.names(table):
            raise SweepError(
                f"{folder.location} has files in {table}/, but no {MANIFEST} to say what they are. "
                "Restore it, or run into another folder."
            )
    return None
