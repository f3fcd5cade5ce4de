"""A dry run."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sweeps.plan.blocks import Schedule, missing_parts
from sweeps.plan.definition import define
from sweeps.run.check import examine
from sweeps.run.progress import duration
from sweeps.spec.settings import Settings
from sweeps.store.folder import Folder


@dataclass(frozen=True)
class Forecast:
    """What a run would do. Of the sweep's `cells`, it would keep `kept` and compute `new`.

    `invalidated` stored cells would go to the archive, and `inactive` ones lie outside the definition.
    `refusal` is the message with which the run would stop, for want of a `--redo`. `checked` is false
    if the witnesses were too slow for a dry run, so that the run may yet refuse.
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
    checked: bool

    def __str__(self) -> str:
        names = ("cells", "kept", "new", "invalidated", *["inactive"] * bool(self.inactive), "fits", "trials")
        lines = [f"{name:<12}{getattr(self, name):>14,}" for name in names]
        lines += [f"Roughly {duration(self.seconds)} on one core."] * bool(self.new)
        lines += [
            f"{name} is damaged or missing, and its cells would be computed again." for name in self.damaged
        ]
        lines += ["The run would first check the kept cells, by computing a few again."] * (not self.checked)
        return "\n".join([*lines, *filter(None, [self.refusal])])


def forecast(
    sweep: Settings, folder: Folder, cores: int, redo: Iterable[str], retry_failed: bool
) -> Forecast:
    definition = define(sweep)
    state = examine(definition, folder, redo, retry_failed, executor=None)
    found = state.survey
    parts = missing_parts(definition, found.state)
    schedule = Schedule(definition, parts, found.clock)
    return Forecast(
        cells=definition.layout.n_cells,
        kept=int(np.count_nonzero(found.state)),
        new=schedule.n_cells,
        invalidated=found.invalidated,
        inactive=found.inactive,
        fits=sum(part.fits * len(part.replications) for part in parts),
        trials=sum(1 for _ in iter(lambda: schedule.take(cores), None)),
        seconds=schedule.seconds(),
        damaged=tuple(found.damaged.values()),
        refusal=state.refusal,
        checked=state.checked,
    )
