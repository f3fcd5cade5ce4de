"""What a sweep knows of its data: one replication's rows, and the rule that draws them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

Design = Literal["simulation", "resampling", "fixed"]
Streams = Callable[[int], np.random.Generator]


@dataclass(frozen=True)
class Sample:
    """One replication's rows. NaN in `y` marks an unlabelled row.

    Rows that share a value of `groups` stay on one side of every fold. `n_hidden` counts the source's
    rows that have a known label which this sample neither shows nor tests on; the resampled t-test needs it.
    `X` may be an array, a DataFrame or sparse, and may have gaps, for the methods that take those.
    `sample_weight` weighs the training rows, in fits and in cross-validation.
    """

    X: Any
    y: ArrayLike
    X_test: Any
    y_test: ArrayLike
    groups: ArrayLike | None = None
    n_hidden: int = 0
    sample_weight: ArrayLike | None = None


@dataclass(frozen=True)
class DataSet:
    """A rule that draws a `Sample` for each replication.

    `draw(streams, replication)` takes its randomness from `streams(k)`, a fresh generator that depends only
    on the sweep's seed, the number k, and `family` (or else the data set's name).

    `design` decides the statistical test: fresh samples, repeated splits of the same rows, or one split.
    `factors` become columns of the results. `replications` caps the sweep's number for this data set.
    """

    draw: Callable[[Streams, int], Sample]
    design: Design = "simulation"
    family: str | None = None
    factors: Mapping[str, float | int | str] = field(default_factory=dict)
    replications: int | None = None
