"""Each label has a level of noise, factor · noise + extra. The first two levels are ordinary, and the rest mistakes."""

import numpy as np

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.jit import compiled

FACTORS = np.array([1.0, 5.0, 50.0, 50.0, 50.0, 50.0, 50.0])
EXTRAS = np.array([0.0, 0.0, 0.0, 4.0, 4e2, 4e4, 4e8])
CHANCES = np.array([0.895, 0.09, 0.004, 0.005, 0.004, 0.0015, 0.0005])
ORDINARY = 2
_FAR = 1.75  # Spans of the middle 70% of the labels, or 3.6 standard deviations of a normal.
DEGREES = 4.0  # Of the inverse gamma prior on σ², which scales the kernel and the noise.
FARTHEST = 2e4  # The highest level's standard deviation. A z beyond it is drawn in.


def variances(noise: Floats, levels: Integers) -> Floats:
    return FACTORS[levels] * noise + EXTRAS[levels]


def first_levels(z: Floats) -> Integers:
    """Far labels start as mistakes. Otherwise two could hide each other, by passing for a high noise."""
    low, middle, high = np.quantile(z, [0.15, 0.5, 0.85], axis=-1, keepdims=True)
    return np.where(np.abs(z - middle) > _FAR * (high - low), len(CHANCES) - 1, 0)


def redraw(lower: Floats, z: Floats, noise: Floats, levels: Integers, rng: np.random.Generator) -> Floats:
    """Draw each of `levels` in turn, given the lower triangle of the inverse of the labels' covariance.

    Returns each label's log density given the others, but for a constant.
    """
    inverse = np.add(lower, lower.T, order="C")
    inverse.flat[:: len(z) + 1] /= 2
    alpha, densities = inverse @ z, np.empty(len(z))
    order = np.argsort(
        -(alpha**2) / inverse.diagonal()
    )  # A mistake goes before the neighbours that it misleads.
    choices, uniforms = variances(noise[:, None], np.arange(len(CHANCES))), rng.random(len(z))
    scratch = np.empty((2, len(z) + len(CHANCES)))
    _redraw(inverse, alpha, z @ alpha, choices, CHANCES, levels, order, uniforms, scratch, densities)
    return np.log(densities + 1e-300)


@compiled
def _redraw(
    inverse: Floats,
    alpha: Floats,
    misfit: float,
    variances: Floats,
    chances: Floats,
    levels: Integers,
    order: Integers,
    uniforms: Floats,
    scratch: Floats,
    densities: Floats,
) -> None:
    n, odds, column = len(alpha), scratch[0], scratch[1]
    for i in order:
        precision, residual = inverse[i, i], alpha[i] / inverse[i, i]
        latent = max(1 / precision - variances[i, levels[i]], 0.0)
        others, total = DEGREES + max(misfit - alpha[i] * residual, 0.0), 0.0
        for level in range(len(chances)):
            scale = (latent + variances[i, level]) * others  # Of Student's t.
            total += chances[level] / np.sqrt(scale) * (1 + residual**2 / scale) ** (-(n + DEGREES) / 2)
            odds[level] = total
        densities[i], level = total, 0
        while level < len(chances) - 1 and odds[level] <= uniforms[i] * total:
            level += 1
        if level == levels[i]:
            continue
        # Sherman and Morrison's update, for a change in one diagonal entry.
        change = (variances[i, level] - variances[i, levels[i]]) / (
            precision * (latent + variances[i, level])
        )
        levels[i], step = level, change * alpha[i]
        misfit -= step * alpha[i]
        for j in range(n):
            column[j] = inverse[i, j]
        for j in range(n):
            alpha[j] -= step * column[j]
            row, weight = inverse[j], change * column[j]
            for k in range(n):
                row[k] -= weight * column[k]
