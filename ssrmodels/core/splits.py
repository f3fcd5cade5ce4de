"""What a model is given to fit (`Splits`), and what it hands back (`Fits`)."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from threading import Lock
from typing import Any

import numpy as np

from ssrmodels.core.arrays import Flags, Floats, Integers
from ssrmodels.core.scaling import Scaling

# Maps rows of features to values of shape (cells, rows). It must be picklable.
Functions = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Splits:
    """The same rows, with different labels hidden: one split for each fold, then perhaps one with them all.

    X: (n, d) features. y: (splits, n) each split's targets, scaled as that split scales them.
    weight: (splits, n), positive where a split trains on the label. Elsewhere both it and y are 0.
    labelled: the rows that have a label in some split. fold: the split that holds each of those out, or -1.
    final: whether the last split trains on every label. target: how each split's y was scaled, if it was.
    cores: how many threads may work on something `shared`.
    """

    X: Floats
    y: Floats
    weight: Floats
    labelled: Integers
    fold: Integers
    final: bool = True
    groups: np.ndarray | None = None
    target: Scaling | None = None
    cores: int = 1
    _shared: dict[Hashable, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def unlabelled(self) -> Flags:
        flags = np.ones(len(self.X), dtype=bool)
        flags[self.labelled] = False
        return flags

    def shared[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute something once for all the cells of a search, such as a graph or pseudo-labels."""
        if key not in self._shared:
            # Threads wait for the one that came first.
            with self._shared.setdefault((key, "lock"), Lock()):
                if key not in self._shared:
                    self._shared[key] = compute()
            self._shared.pop((key, "lock"), None)
        return self._shared[key]


@dataclass(frozen=True, eq=False)
class Fits:
    """A model fitted on every split, for each cell of a path. Values are in each split's own target units.

    held_out: (cells, labelled rows), each row predicted by the split that held it out.
    functions: the fits of the final split, if there is one. bounds: the same, giving (2, cells, rows).
    The vectors have an entry for each cell. `kkt` is the worst over the splits; the others describe the final one.
    learned: numbers to store with each cell. widths: the same, for numbers in the target's units.
    attributes: what a fitted estimator shows, by name, for the first cell.
    errors: why a cell has no valid fit. confirm: makes one cell's final fit again, with OSQP.
    """

    held_out: Floats
    functions: Functions | None
    bounds: Functions | None = None
    kkt: Floats | None = None
    by_osqp: Flags | None = None
    n_support: Integers | None = None
    learned: dict[str, Floats] = field(default_factory=dict)
    widths: dict[str, Floats] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)
    errors: dict[int, str] = field(default_factory=dict)
    confirm: Callable[[int], Fits] | None = None
