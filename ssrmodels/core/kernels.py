"""Kernels, their matrices, and products with matrices too large to hold."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.jit import compiled_unless_quick, inner

RADIAL = ("rbf", "laplacian", "matern")
KERNELS = (*RADIAL, "linear", "poly", "precomputed")
# With more features than this, a matrix product gives distances faster than differences do.
FEW_FEATURES = 12
_TILE = 1 << 17
_COLUMNS = 512


@dataclass(frozen=True, eq=False)
class Kernel:
    """K(x, z), by name or as a user's function k(A, B).

    rbf          exp(-|x - z|² / sigma2)
    laplacian    exp(-Σ|x_j - z_j| / sigma2)
    matern       Matérn's, of smoothness degree - ½ and length scale √sigma2
    linear       (x - origin)'(z - origin)
    poly         (x'z / sigma2 + 1)^degree
    precomputed  a row holds its own values against the centres, so only `expand` applies
    """

    name: str | Callable[[Floats, Floats], Any] = "rbf"
    sigma2: float = 1.0
    degree: int = 3
    origin: Floats | float = 0.0

    def __call__(self, A: Floats, B: Floats) -> Floats:
        """A new matrix K(A, B), of shape (len(A), len(B))."""
        if callable(self.name):
            return _called(self.name, A, B)
        if self.name == "linear":
            return (A - self.origin) @ (B - self.origin).T
        if self.name == "poly":
            return (A @ B.T / self.sigma2 + 1) ** self.degree
        if self.metric(A.shape[1]):
            return self.of_distances(self.distances(A, B))
        out = np.empty((len(A), len(B)))
        _rbf(_plain(A), _plain(B.T), -1 / self.sigma2, out)
        return out

    def metric(self, features: int) -> str | None:
        """What `distances` measures, if the kernel is best made from that. Every width can share it."""
        if self.name == "laplacian":
            return "cityblock"
        if self.name == "matern":
            # A root magnifies the rounding in a product, and only the roughest kernel feels that.
            return "euclidean" if features <= FEW_FEATURES or self.degree == 1 else "root"
        return "squared" if self.name == "rbf" and features > FEW_FEATURES else None

    def distances(self, A: Floats, B: Floats) -> Floats:
        metric = self.metric(A.shape[1])
        if metric in ("cityblock", "euclidean"):
            out = np.empty((len(A), len(B)))
            _differences(_plain(A), _plain(B.T), metric == "cityblock", out)
            return out
        squared = squared_distances(A, B)
        return np.sqrt(squared, out=squared) if metric == "root" else squared

    def of_distances(self, distances: Floats) -> Floats:
        """The values at given distances, which they overwrite. The RBF kernel takes squared ones."""
        values = _plain(distances)
        flat = values.reshape(-1)
        if self.name != "matern":
            _decay(flat, -1 / self.sigma2)
            return values
        # exp(-r) times a polynomial in r, whose coefficients each follow from the one before.
        p = self.degree - 1
        flat *= math.sqrt((2 * p + 1) / self.sigma2)
        for start in range(0, len(flat), _TILE // 8):
            r, series = flat[start : start + _TILE // 8], np.ones(1)
            np.minimum(r, 1000, out=r)  # Far rows would overflow it.
            for k in range(p, 0, -1):
                series = 1 + series * r * (2 * (p - k + 1) / (k * (2 * p - k + 1)))
            _decay(r, -1.0)
            r *= series
        return values

    def diagonal(self, A: Floats) -> Floats:
        if callable(self.name):
            return np.concatenate(
                [self(part, part).diagonal() for part in np.array_split(A, len(A) // 64 + 1)]
            )
        if self.name in RADIAL:
            return np.ones(len(A))
        if self.name == "linear":
            return np.square(A - self.origin).sum(axis=1)
        return (np.square(A).sum(axis=1) / self.sigma2 + 1) ** self.degree

    def expand(self, coef: Floats, centres: Floats, X: Floats) -> Floats:
        """coef @ K(centres, X), of shape (len(coef), len(X)), without holding the kernel matrix."""
        if self.name == "precomputed":
            return coef @ X.T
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
            distances = Distances(centres) if self.name == "rbf" and X.shape[1] > FEW_FEATURES else None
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

    def __post_init__(self) -> None:
        if self.kernel.name == "precomputed":  # It needs no centres, which would keep the whole matrix alive.
            object.__setattr__(self, "centres", np.empty((len(self.centres), 0)))

    def slopes(self) -> Floats:
        """For the linear kernel, each function's gradient."""
        return self.coef @ (self.centres - self.kernel.origin)

    def __call__(self, X: Floats) -> Floats:
        values = self.kernel.expand(self.coef, self.centres, X)
        values += self.intercept[:, None]
        return values


def _called(function: Callable[[Floats, Floats], Any], A: Floats, B: Floats) -> Floats:
    # The function may write to its arguments, and may keep what it returns.
    found = function(A.copy(), B.copy())
    K = np.array(found.toarray() if hasattr(found, "toarray") else found, dtype=float, order="C")
    if K.shape != (len(A), len(B)):
        raise ValueError(
            f"kernel(A, B) must give the matrix of every pair of rows, of shape {len(A), len(B)}, not {K.shape}."
        )
    if not np.isfinite(K.sum()):
        raise ValueError("kernel(A, B) gave NaN or infinity.")
    return K


def squared_distances(A: Floats, B: Floats) -> Floats:
    """|a - b|² for every pair of rows."""
    out = Distances(A).to(B)
    if B is A:
        np.fill_diagonal(out, 0)
    return np.maximum(out, 0, out=out)


class Distances:
    """|a - b|² as one product, of (-2a, |a|², 1) and (b, 1, |b|²). Centring keeps far-off features from cancelling."""

    def __init__(self, A: Floats) -> None:
        self.centre = A.mean(axis=0)
        self.left = self._lifted(A, norms=-2)
        self.left[:, :-2] *= -2

    def to(self, B: Floats) -> Floats:
        """Of shape (len(A), len(B)). Rounding may leave an entry just below zero."""
        return self.left @ self._lifted(B, norms=-1).T

    def of(self, B: Floats) -> Floats:
        """The same, of shape (len(B), len(A))."""
        return self._lifted(B, norms=-1) @ self.left.T

    def _lifted(self, rows: Floats, norms: int) -> Floats:
        lifted = np.ones((len(rows), rows.shape[1] + 2))
        centred = np.subtract(rows, self.centre, out=lifted[:, :-2])
        lifted[:, norms] = np.einsum("ij,ij->i", centred, centred)
        return lifted


def _plain(array: Floats) -> Floats:
    # Numba compiles anew for each memory layout, and for read-only arrays such as Ray hands out.
    return array if array.flags.carray else np.array(array, order="C")


def _seconds(A: Floats, B: Floats) -> float:
    """Rough time of K(A, B) in plain Python."""
    return len(A) * len(B) * (5e-6 + 3e-7 * A.shape[1])


_TAYLOR = tuple(1 / math.factorial(power) for power in range(13))


@inner
def exp_of_negative(x: float) -> float:
    """exp(x) for x ≤ 0, to rounding. Unlike the C library's it vectorises. Below e^-100 it gives 0."""
    shifted = (
        x * 1.4426950408889634 + 6755399441056767.0
    )  # 1.5·2^52 + 1023 leaves the exponent in the low bits
    k = shifted - 6755399441056767.0
    rest = (x - k * 0.6931471803691238) - k * 1.9082149292705877e-10
    # Estrin's scheme, whose steps do not wait for one another.
    c, square = _TAYLOR, rest * rest
    fourth = square * square
    low = (c[1] + c[2] * rest) + (c[3] + c[4] * rest) * square
    middle = (c[5] + c[6] * rest) + (c[7] + c[8] * rest) * square
    high = (c[9] + c[10] * rest) + (c[11] + c[12] * rest) * square
    series = 1 + rest * (low + fourth * (middle + fourth * high))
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
            ga, gb, gc, gd = a[j] - xa, b[j] - xb, c[j] - xc, d[j] - xd
            out[j] += (ga * ga + gb * gb) + (gc * gc + gd * gd)
    for f in range(whole, len(x)):
        a, xa = features[f, start:], x[f]
        for j in range(len(out)):
            out[j] += (a[j] - xa) * (a[j] - xa)


@compiled_unless_quick(lambda A, features, *_: _seconds(A, features.T))
def _differences(A: Floats, features: Floats, absolute: bool, out: Floats) -> None:
    """Sums of absolute differences, or else Euclidean distances."""
    for start in range(0, out.shape[1], _COLUMNS):
        for i in range(len(A)):
            part = out[i, start : start + _COLUMNS]
            if not absolute:
                _distances(A[i], features, start, part)
            for j in range(len(part)):
                part[j] = 0.0 if absolute else np.sqrt(part[j])
            for f in range(A.shape[1] if absolute else 0):
                column, value = features[f, start:], A[i, f]
                for j in range(len(part)):
                    part[j] += abs(column[j] - value)


@compiled_unless_quick(lambda A, features, *_: _seconds(A, features.T))
def _rbf(A: Floats, features: Floats, rate: float, out: Floats) -> None:
    for i in range(len(A)):
        for start in range(0, out.shape[1], _COLUMNS):
            part = out[i, start : start + _COLUMNS]
            _distances(A[i], features, start, part)
            for j in range(len(part)):
                part[j] = exp_of_negative(rate * part[j])


@compiled_unless_quick(lambda _, centres, X, *__: _seconds(centres, X))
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
                total[j] += weight * exp_of_negative(rate * squared[j])


@compiled_unless_quick(lambda values, _: 5e-6 * len(values))
def _decay(values: Floats, rate: float) -> None:
    for j in range(len(values)):
        values[j] = exp_of_negative(rate * max(values[j], 0.0))
