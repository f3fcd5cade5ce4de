"""How the replications of a data set really differ, whatever its design says."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ssrmodels.core.arrays import Integers
from sweeps.store.digest import PARTS
from sweeps.summary.sql import connect
from sweeps.summary.view import ResultsView

_TRAINING = [PARTS.index("X"), PARTS.index("y")]


@dataclass(frozen=True, eq=False)
class Sampling:
    """`sample` numbers each replication's training rows. Data sets that share a `mark` drew the same ones."""

    design: str
    sample: Integers
    mark: tuple
    note: str = ""

    @property
    def repeats(self) -> bool:
        return int(self.sample.max()) + 1 < len(self.sample)


@lru_cache(maxsize=1)
def samplings(view: ResultsView) -> dict[str, Sampling]:
    found = {key: rows[0] for part in view.parts for key, rows in part.samples.items()}
    # Format 1 has digests of the targets alone.
    training = np.nan_to_num(np.reshape(list(found.values()), (-1, len(PARTS)))[:, _TRAINING]).round(8)
    digests = dict(zip(found, map(tuple, training.tolist()), strict=True))
    resplit = _resplit(view)
    return {name: _sampling(view, name, digests, name in resplit) for name in view.datasets}


def _sampling(view: ResultsView, name: str, digests: dict, resplit: bool) -> Sampling:
    entry = view.manifest["datasets"][name]
    design, count = entry["design"], entry["replications"]
    # A replication that is not stored yet counts as unlike the others.
    keys = [digests.get((name, r), (name, r)) for r in range(count)]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    drawn = [key for r, key in enumerate(keys) if (name, r) in digests]
    if design == "fixed":
        return Sampling(design, np.arange(count), keys[0])
    if len(drawn) > 1 and len(set(drawn)) == 1:
        note = "Every replication drew the same training rows, so this is one fixed split"
        return Sampling("fixed", np.arange(count), keys[0], note)
    notes = ["Replications that drew the same training rows are averaged, and count once"] * (
        len(numbers) < count
    )
    notes += ["The replications split the same rows, and are tested as such"] * resplit
    sample = np.array([numbers[key] for key in keys])
    return Sampling("resampling" if resplit else design, sample, keys[0], "; ".join(notes))


def _resplit(view: ResultsView) -> set[str]:
    """The simulations whose first two replications deal the very same targets out in different ways."""
    with connect(view, ("predictions",)) as connection:
        found = connection.sql(
            """
            SELECT dataset FROM (
                SELECT dataset, any_value(y) AS y, list_sort(any_value(y) || any_value(y_test)) AS targets
                FROM predictions WHERE replication < 2 AND method IS NOT NULL GROUP BY dataset, replication
            ) WHERE list_unique(targets) > 3
            GROUP BY dataset HAVING count(DISTINCT targets) = 1 AND count(DISTINCT list_sort(y)) = 2
            """
        ).fetchall()
    return {name for (name,) in found if view.manifest["datasets"][name]["design"] == "simulation"}
