"""A dry run."""

from dataclasses import dataclass

import numpy as np

from sweeps.plan.blocks import plan
from sweeps.plan.definition import define
from sweeps.resume.situation import assess
from sweeps.run.options import Options
from sweeps.run.progress import duration
from sweeps.spec.sweep import Sweep
from sweeps.store.folder import Folder, Location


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


def forecast(sweep: Sweep, out: Location, options: Options) -> Forecast:
    definition, folder = define(sweep), Folder(out)
    situation = assess(definition, folder, options.redo, options.retry_failed)
    found = situation.survey
    blocks = plan(definition, found.done, options.cores())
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
        refusal=situation.refusal,
    )
