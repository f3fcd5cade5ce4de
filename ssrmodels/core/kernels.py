"""Kernels, their matrices, and products with matrices too large to hold."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.jit import compiled, inner

KERNELS = ("rbf", "linear", "poly")
# With more features than this, a matrix product gives distances faster than differences do.
FEW_FEATURES = 12
_TILE = 1 << 17
_COLUMNS = 512


@dataclass(frozen=True, eq=False)
class Kernel:
    """K(x, z) = exp(-|x - z|² / sigma2), (x - origin)'(z - origin), or (x'z / sigma2 + 1)^degree."""

    name: str = "rbf"
    sigma2: float = 1.0
    degree: int = 3
    origin: Floats | float = 0.0

    def __call__(self, A: Floats, B: Floats) -> Floats:
        """The matrix K(A, B), of shape (len(A), len(B))."""
        if self.name == "linear":
            return (A - self.origin) @ (B - self.origin).T
        if self.name == "poly":
            return (A @ B.T / self.sigma2 + 1) ** self.degree
        if A.shape[1] > FEW_FEATURES:
            return self.of_distances(squared_distances(A, B))
        out = np.empty((len(A), len(B)))
        _rbf(_plain(A), _plain(B.T), -1 / self.sigma2, out)
        return out

    def of_distances(self, squared: Floats) -> Floats:
        """The RBF kernel's values at given squared distances, which they overwrite."""
        values = _plain(squared)
        _decay(values.reshape(-1), -1 / self.sigma2)
        return values

    def diagonal(self, A: Floats) -> Floats:
        if self.name == "rbf":
            return np.ones(len(A))
        if self.name == "linear":
            return np.square(A - self.origin).sum(axis=1)
        return (np.square(A).sum(axis=1) / self.sigma2 + 1) ** self.degree

    def expand(self, coef: Floats, centres: Floats, X: Floats) -> Floats:
        """coef @ K(centres, X), of shape (len(coef), len(X)), without holding the kernel matrix."""
        used = coef.any(axis=0)
        if not used.all():
            coef, centres = coef[:, used], centres[used]
        out = np.zeros((len(coef), len(X)))
        if not len(centres):
            return out
        if self.name == "rbf" and len(coef) == 1 and X.shape[1] <= FEW_FEATURES:
            weights, tile = _plain(coef[0]), np.empty((X.shape[1] + 1, _COLUMNS))
            _rbf_sum(weights, _plain(centres), _plain(X), -1 / self.sigma2, tile, out[0])
        elif self.name == "linear":
            slopes, step = coef @ (centres - self.origin), max(1, _TILE // X.shape[1])
            for start in range(0, len(X), step):
                out[:, start : start + step] = slopes @ (X[start : start + step] - self.origin).T
        else:
            step = max(256, _TILE // len(centres))
            distances = _Distances(centres) if self.name == "rbf" and X.shape[1] > FEW_FEATURES else None
            for start in range(0, len(X), step):
                part = X[start : start + step]
                K = self(centres, part) if distances is None else self.of_distances(distances.to(part))
                out[:, start : start + step] = coef @ K
        return out


@dataclass(frozen=True, eq=False)
class Gram:
    """The matrix K(X, X), of which only the parts asked for are ever computed."""

    kernel: Kernel
    X: Floats

    def block(self, rows: Integers) -> Floats:
        chosen = self.X[rows]
        return self.kernel(chosen, chosen)

    def diagonal(self) -> Floats:
        return self.kernel.diagonal(self.X)

    __array_ufunc__ = None  # NumPy then leaves `coef @ gram` to the method below.

    def __rmatmul__(self, coef: Floats) -> Floats:
        return self.kernel.expand(coef.reshape(-1, len(self.X)), self.X, self.X).reshape(coef.shape)


@dataclass(frozen=True, eq=False)
class Expansion:
    """Functions f_k(x) = Σ_i coef[k, i] K(centres[i], x) + intercept[k]."""

    kernel: Kernel
    centres: Floats
    coef: Floats
    intercept: Floats

    def __call__(self, X: Floats) -> Floats:
        values = self.kernel.expand(self.coef, self.centres, X)
        values += self.intercept[:, None]
        return values


def squared_distances(A: Floats, B: Floats) -> Floats:
    """|a - b|² for every pair of rows."""
    out = _Distances(A).to(B)
    if B is A:
        np.fill_diagonal(out, 0)
    return np.maximum(out, 0, out=out)


class _Distances:
    """|a - b|² as one product, of (-2a, |a|², 1) and (b, 1, |b|²). Centring keeps far-off features from cancelling."""

    def __init__(self, A: Floats) -> None:
        self.centre = A.mean(axis=0)
        self.left = self._lifted(A, norms=-2)
        self.left[:, :-2] *= -2

    def to(self, B: Floats) -> Floats:
        """Of shape (len(A), len(B)). Rounding may leave an entry just below zero."""
        return self.left @ self._lifted(B, norms=-1).T

    def _lifted(self, rows: Floats, norms: int) -> Floats:
        lifted = np.ones((len(rows), rows.shape[1] + 2))
        centred = np.subtract(rows, self.centre, out=lifted[:, :-2])
        lifted[:, norms] = np.einsum("ij,ij->i", centred, centred)
        return lifted


def _plain(array: Floats) -> Floats:
    # Numba compiles anew for each memory layout, and for read-only arrays such as Ray hands out.
    return array if array.flags.carray else np.array(array, order="C")


_TAYLOR = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_IN_ORDER = frozenset({"contract"})


@partial(inner, fastmath=_IN_ORDER)
def _exp(x: float) -> float:
    """exp(x) for x ≤ 0, to rounding. Unlike the C library's it vectorises. Below e^-100 it gives 0."""
    shifted = (
        x * 1.4426950408889634 + 6755399441056767.0
    )  # 1.5·2^52 + 1023 leaves the exponent in the low bits
    k = shifted - 6755399441056767.0
    rest = (x - k * 0.6931471803691238) - k * 1.9082149292705877e-10
    series = 0.0
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    power = np.int64(np.float64(shifted).view(np.int64) << 52).view(np.float64)
    return series * power if x > -100.0 else 0.0


@inner
def _distances(x: Floats, features: Floats, start: int, out: Floats) -> None:
    """Squared distances from x to the columns of `features` from `start` on, four features a pass."""
    whole = len(x) - len(x) % 4
    for j in range(len(out)):
        out[j] = 0.0
    for f in range(0, whole, 4):
        a, b, c, d = (
            features[f, start:],
            features[f + 1, start:],
            features[f + 2, start:],
            features[f + 3, start:],
        )
        xa, xb, xc, xd = x[f], x[f + 1], x[f + 2], x[f + 3]
        for j in range(len(out)):
            out[j] += (a[j] - xa) ** 2 + (b[j] - xb) ** 2 + (c[j] - xc) ** 2 + (d[j] - xd) ** 2
    for f in range(whole, len(x)):
        a, xa = features[f, start:], x[f]
        for j in range(len(out)):
            out[j] += (a[j] - xa) ** 2


@partial(compiled, fastmath=_IN_ORDER)
def _rbf(A: Floats, features: Floats, rate: float, out: Floats) -> None:
    for i in range(len(A)):
        for start in range(0, out.shape[1], _COLUMNS):
            part = out[i, start : start + _COLUMNS]
            _distances(A[i], features, start, part)
            for j in range(len(part)):
                part[j] = _exp(rate * part[j])


@partial(compiled, fastmath=_IN_ORDER)
def _rbf_sum(coef: Floats, centres: Floats, X: Floats, rate: float, tile: Floats, out: Floats) -> None:
    for start in range(0, len(X), _COLUMNS):
        total = out[start : start + _COLUMNS]
        squared = tile[-1, : len(total)]
        for j in range(len(total)):
            for f in range(X.shape[1]):
                tile[f, j] = X[start + j, f]
        for i in range(len(coef)):
            _distances(centres[i], tile, 0, squared)
            weight = coef[i]
            for j in range(len(total)):
                total[j] += weight * _exp(rate * squared[j])


@partial(compiled, fastmath=_IN_ORDER)
def _decay(values: Floats, rate: float) -> None:
    for j in range(len(values)):
        values[j] = _exp(rate * max(values[j], 0.0))
