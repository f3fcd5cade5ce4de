"""Known functions plus noise, drawn afresh in each replication."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from sweeps.datasets.rows import check_count, check_level
from sweeps.errors import SweepError, choose
from sweeps.spec.data import DataSet, Sample, Streams

Function = Callable[[np.random.Generator, int], tuple[np.ndarray, np.ndarray]]
Spread = Callable[[np.ndarray], np.ndarray]


def synthetic(
    function: str | Function,
    *,
    rows: int = 100,
    labels: int | None = None,
    noise: str = "gaussian",
    sd: float = 0.1,
    test: int | None = None,
    spread: str | Spread = "constant",
    outliers: float = 0,
    outlier_size: float | None = None,
) -> DataSet:
    """A simulation whose methods are scored against the true function.

    Parameters
    ----------
    function : "sine", "decay", "sinc", "power", "friedman", "spiral", "sheet", or your own
        `function(rng, n)` returns n rows of inputs and their true values.
    rows, labels : the number of training rows, and how many keep their label (by default all).
    noise, sd : the noise's shape ("gaussian", "uniform", "laplace", "student") and standard deviation.
    test : the number of fresh test rows. By default the training inputs are scored.
    spread : how the noise varies along the first input: "constant", "rising", or largest in the "middle".
        Your own `spread(X)` returns each row's multiple of `sd`.
    outliers : the share of the labels that are moved up or down, by one to two times `outlier_size`.
    outlier_size : in the target's units; by default twice the standard deviation of the true values.
    """
    if not callable(function):
        function = FUNCTIONS[choose(function, FUNCTIONS, "function")]
    if not callable(spread):
        spread = SPREADS[choose(spread, SPREADS, "spread")]
    labels = rows if labels is None else labels
    check_count("rows", rows)
    check_count("labels", labels)
    noise = choose(noise, NOISES, "noise")
    for name, level in {"sd": sd, "outliers": outliers, "outlier_size": outlier_size or 0}.items():
        check_level(name, level)
    if outliers > 1:
        raise SweepError(f"outliers is a share of the labels, from 0 to 1, not {outliers!r}.")
    if test is not None:
        check_count("test", test)
    if labels > rows:
        raise SweepError(f"labels={labels} is more than rows={rows}. Ask for more rows or fewer labels.")
    return DataSet(
        Simulation(function, rows, labels, noise, sd, test, spread, outliers, outlier_size),
        design="simulation",
    )


@dataclass(frozen=True)
class Simulation:
    function: Function
    rows: int
    labels: int
    noise: str
    sd: float
    test: int | None
    spread: Spread
    outliers: float
    outlier_size: float | None

    def __call__(self, streams: Streams, replication: int) -> Sample:
        # With a generator for each purpose, a family's members share all that their factors leave alone.
        inputs, errors, fresh, faults = streams(replication).spawn(4)
        X, truth = self._points(inputs, self.rows)
        factors = np.ravel(self.spread(X.copy()))
        if len(factors) != self.rows or not (np.isfinite(factors) & (factors >= 0)).all():
            raise SweepError(f"spread(X) must return a number of at least 0 for each of {self.rows} rows.")
        y = truth + self.sd * factors * NOISES[self.noise](errors.uniform(size=self.rows))
        # A larger share of outliers takes in those of a smaller one.
        priority, direction, size = faults.uniform(size=(self.rows, 3)).T
        moved = np.argsort(priority[: self.labels])[: int(self.outliers * self.labels + 0.5)]
        least = 2 * truth.std() if self.outlier_size is None else self.outlier_size
        y[moved] += (least * (1 + size) * np.sign(direction - 0.5))[moved]
        y[self.labels :] = np.nan
        return Sample(X, y, *((X, truth) if self.test is None else self._points(fresh, self.test)))

    def _points(self, rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
        X, truth = map(np.asarray, self.function(rng, n))
        if X.shape[:1] != (n,) or truth.size != n:
            raise SweepError(
                f"function(rng, {n}) must return {n} rows of inputs and {n} true values, "
                f"not the shapes {X.shape} and {truth.shape}."
            )
        return X.reshape(n, -1), truth.reshape(n)


def sine(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Seok's Example 1."""
    X = rng.uniform(size=(n, 1))
    return X, 1 + np.sin(np.pi * X[:, 0])


def decay(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Seok's Example 2."""
    X = rng.uniform(size=(n, 2))
    return X, X[:, 0] * np.exp(-X[:, 1] / 2)


def sinc(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    X = rng.uniform(-4 * np.pi, 4 * np.pi, size=(n, 1))
    return X, np.sinc(X[:, 0] / np.pi)


def power(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    X = rng.uniform(-2, 2, size=(n, 1))
    return X, np.abs(X[:, 0]) ** (2 / 3)


def friedman(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Friedman's first function. Its inputs fill a cube, so unlabelled rows have no shape to reveal."""
    X = rng.uniform(size=(n, 5))
    a, b, c, d, e = X.T
    return X, 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def spiral(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Three turns of a blurred curve in the plane. The target is one sine wave along it."""
    u = rng.uniform(size=(n, 3))
    angle = np.pi * (1 + 6 * u[:, 0])
    X = np.column_stack([angle * np.cos(angle), angle * np.sin(angle)])
    return X + 0.2 * special.ndtri(u[:, 1:]), np.sin(2 * np.pi * u[:, 0])


def sheet(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The Swiss roll, a rolled sheet in three dimensions. The target is one sine wave along the roll."""
    along, across = rng.uniform(size=(n, 2)).T
    angle = 1.5 * np.pi * (1 + 2 * along)
    X = np.column_stack([angle * np.cos(angle), 21 * across, angle * np.sin(angle)])
    return X, np.sin(2 * np.pi * along)


FUNCTIONS: dict[str, Function] = {f.__name__: f for f in (sine, decay, sinc, power, friedman, spiral, sheet)}


def constant(X: np.ndarray) -> np.ndarray:
    return np.ones(len(X))


def rising(X: np.ndarray) -> np.ndarray:
    """From 0 at the least first input to √3 at the greatest, so that uniform inputs keep their mean variance."""
    return 3**0.5 * (X[:, 0] - X[:, 0].min()) / (np.ptp(X[:, 0]) or 1)


def middle(X: np.ndarray) -> np.ndarray:
    return np.maximum(3**0.5 - np.abs(2 * rising(X) - 3**0.5), 0)


SPREADS: dict[str, Spread] = {f.__name__: f for f in (constant, rising, middle)}

# Quantile functions at unit variance: every shape is made from the same uniform numbers.
NOISES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "gaussian": special.ndtri,
    "uniform": lambda u: 12**0.5 * (u - 0.5),
    "laplace": lambda u: -np.sign(u - 0.5) * np.log1p(-2 * np.abs(u - 0.5)) / 2**0.5,
    "student": lambda u: special.stdtrit(3, u) / 3**0.5,
}
