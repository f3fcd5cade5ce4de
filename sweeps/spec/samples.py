"""Drawing a replication's sample, with randomness that comes from names alone."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from sweeps.errors import SweepError
from sweeps.spec.data import DataSet, Sample, Streams
from sweeps.store.digest import PARTS, digest

# Stored results depend on these, and on `Source._sequence`. Neither may ever change.
_SAMPLES, _SEARCHES = 0, 1


@dataclass(frozen=True)
class Arrays:
    """A `Sample` that has been checked."""

    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    groups: np.ndarray | None
    n_hidden: int
    sample_weight: np.ndarray | None

    @property
    def n_labelled(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.y)))

    @property
    def n_unlabelled(self) -> int:
        return len(self.y) - self.n_labelled

    @property
    def has_names(self) -> bool:
        return isinstance(self.X, pd.DataFrame)

    def digest(self) -> np.ndarray:
        groups = None if self.groups is None else pd.factorize(self.groups)[0] + 1.0
        return digest(**{part: getattr(self, part) for part in PARTS} | {"groups": groups})

    def as_numbers(self) -> Self | None:
        """With plain arrays for features, if they are dense and hold nothing but numbers."""
        with suppress(SweepError):
            return replace(self, X=_numbers("X", self.X), X_test=_numbers("X_test", self.X_test))
        return None


@dataclass(frozen=True)
class Simulated:
    """Makes a data set's `draw` of a plain function of a generator."""

    generator: Callable[[np.random.Generator], Sample]

    def __call__(self, streams: Streams, replication: int) -> Sample:
        return self.generator(streams(replication))


@dataclass(frozen=True)
class Fixed:
    """Makes a data set's `draw` of one split. Its replications differ in their folds alone."""

    sample: Sample

    def __call__(self, streams: Streams, replication: int) -> Sample:
        return self.sample


def as_dataset(name: str, data: object) -> DataSet:
    if isinstance(data, DataSet):
        return data
    if isinstance(data, Sample):
        return DataSet(Fixed(data), design="fixed")
    if callable(data):
        return DataSet(Simulated(data))
    raise SweepError(
        f"The data set {name!r} is a {type(data).__name__}. Give a function of a random generator that "
        "returns a Sample, a Sample, or splits(X, y)."
    )


@dataclass(frozen=True)
class Source:
    """A data set, with the name and seed that fix its random numbers."""

    name: str
    dataset: DataSet
    seed: int
    replications: int

    def sample(self, replication: int) -> Arrays:
        return _checked(self.dataset.draw(partial(_generator, self), replication))

    def search_seed(self, replication: int) -> int:
        """The seed of the folds and of any random model. It is the same for every method."""
        return int(self._sequence(_SEARCHES, replication).generate_state(1)[0] >> 1)

    def _sequence(self, purpose: int, number: int) -> np.random.SeedSequence:
        name = int.from_bytes(sha256((self.dataset.family or self.name).encode()).digest())
        return np.random.SeedSequence([name, self.seed], spawn_key=(purpose, number))


def _generator(source: Source, number: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(source._sequence(_SAMPLES, number)))


def _checked(sample: object) -> Arrays:
    if not isinstance(sample, Sample):
        raise SweepError(f"it gave a {type(sample).__name__}, not a Sample(X, y, X_test, y_test).")
    X, X_test = _features("X", sample.X), _features("X_test", sample.X_test)
    y, y_test = _targets("y", sample.y, X.shape[0]), _targets("y_test", sample.y_test, X_test.shape[0])
    if X.shape[1] != X_test.shape[1]:
        raise SweepError(f"X has {X.shape[1]} features, but X_test has {X_test.shape[1]}.")
    columns, test_columns = (list(getattr(x, "columns", ())) for x in (sample.X, sample.X_test))
    if columns and test_columns and columns != test_columns:
        raise SweepError("X and X_test must have the same columns, in the same order.")
    if type(X) is not type(X_test):
        X, X_test = (_numbers(*each) for each in (("X", X), ("X_test", X_test)))
    if np.isinf(y).any():
        raise SweepError(f"y is infinite in row {np.isinf(y).argmax()}. Only NaN marks an unlabelled row.")
    if not np.isfinite(y_test).all():
        raise SweepError(
            f"y_test is NaN or infinite in row {np.isfinite(y_test).argmin()}. Each test row needs a target. "
            "If y_test shares its array with y, copy it before hiding labels."
        )
    groups = None if sample.groups is None else np.array(sample.groups)
    if groups is not None and groups.shape != y.shape:
        raise SweepError(
            f"groups has the shape {groups.shape}, but needs one value for each of {len(y)} rows."
        )
    if groups is not None and (pd.isna(groups) | np.ma.getmaskarray(np.ma.asarray(sample.groups))).any():
        raise SweepError("groups has a gap. Give each row a group, even if it is one of its own.")
    weights = (
        None if sample.sample_weight is None else _targets("sample_weight", sample.sample_weight, len(y))
    )
    return Arrays(X, y, X_test, y_test, groups, int(sample.n_hidden), weights)


def _numbers(name: str, values: ArrayLike) -> np.ndarray:
    """Always a copy, so that a model that writes to its input cannot reach another's. A masked value is a gap."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        if isinstance(values, pd.DataFrame | pd.Series):
            values = values.to_numpy(float, na_value=np.nan)
        elif np.ma.isMaskedArray(values):
            values = np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
        return np.array(values, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise SweepError(f"{name} must be a dense array of real numbers ({error}).") from error


def _features(name: str, values: Any) -> Any:
    """A frame stays one if it has names to pick columns by, or holds more than numbers."""
    if sparse.issparse(values):
        X = sparse.csr_array(values, dtype=float, copy=True)
        X.sum_duplicates()
        numbers = X.data[:, None]
    elif isinstance(values, pd.DataFrame):
        X, numbers = values.copy(), _numbers(name, values.select_dtypes(["number", "bool"]))
        if numbers.shape == X.shape and pd.api.types.is_integer_dtype(X.columns):
            X = numbers
    else:
        X = numbers = _numbers(name, values)
    if X.ndim != 2 or 0 in X.shape:
        hint = f" For a single feature, give {name}[:, None]." if X.ndim == 1 else ""
        raise SweepError(f"{name} needs rows and columns, but has the shape {X.shape}.{hint}")
    if np.isinf(numbers).any():
        where = "" if sparse.issparse(X) else f" in row {np.isinf(numbers).any(axis=1).argmax()}"
        raise SweepError(f"{name} is infinite{where}. Drop or fill such rows.")
    return X


def _targets(name: str, values: ArrayLike, rows: int) -> np.ndarray:
    y = _numbers(name, values)
    if y.shape not in ((rows,), (rows, 1)):
        raise SweepError(f"{name} has the shape {y.shape}, but needs one value for each of {rows} rows.")
    return y.reshape(rows)
