"""From rows and labels to a mixture: run a chain on each view, weigh the views, and condition on every label."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.models.gp import labels
from ssrmodels.models.gp.chain import Chain
from ssrmodels.models.gp.covariance import Sampled
from ssrmodels.models.gp.mixture import Mixture, Processes
from ssrmodels.models.gp.target import Warps
from ssrmodels.models.gp.views import View
from ssrmodels.models.gp.wild import tamed

MOST_SAMPLED = 300
# A view's score is noisy, and chains that settled in different places are better averaged than chosen among. So
# scores count at this share of their value, and all the labels together as no more than so many.
TEMPER, MOST_VOTES = 0.3, 10
FINALISTS = 3
SWEEPS = 100
_MOST_ENTRIES = 2e7


@dataclass(frozen=True, eq=False)
class Sample:
    """A mixture, the share of its draws that each view gave, and each label's chance of being a mistake."""

    mixture: Mixture
    views: dict[str, float]
    suspicion: Floats


def sample(views: list[View], X: Floats, y: Floats, draws: int, rng: np.random.Generator) -> Sample:
    """Draw kernels, given labelled rows. With many labels a subset guides the chains, and fewer draws are kept."""
    n, warps = len(y), Warps.of(y)
    z, slopes = warps.labels(y)
    z = np.clip(z, -labels.FARTHEST, labels.FARTHEST)
    subset = np.sort(rng.permutation(n)[:MOST_SAMPLED])
    chains = [Chain(view, X[subset], z.take(subset, axis=1), slopes[:, subset], rng) for view in views]
    sweeps = max(12, round(SWEEPS * draws / 48 * min(3, (100 / len(subset)) ** 0.75)))
    if len(chains) > FINALISTS:
        for chain in chains:
            chain.run(max(8, sweeps // 5), 12)
        chains = sorted(chains, key=Chain.score)[-FINALISTS:]
    for chain in chains:
        chain.run(sweeps, draws * 2 // 3 + 1)

    draws = min(draws, max(2, int(_MOST_ENTRIES / n**2)))
    weights = softmax([min(TEMPER, MOST_VOTES / len(subset)) * chain.score() for chain in chains])
    counts = np.diff(np.round(np.cumsum([0, *weights]) * draws)).astype(int)
    used = [(chain, count) for chain, count in zip(chains, counts, strict=True) if count]
    parts, powers, levels = zip(*(_condition(chain, count, X, z, rng) for chain, count in used), strict=True)

    scales = np.concatenate([np.vecdot(part.z, part.coef) + labels.DEGREES for part in parts])
    scales /= n + labels.DEGREES - 2
    usual = np.concatenate([np.median(part.held_out()[1] + part.noise, axis=1) for part in parts])
    factors, chances = labels.FACTORS[: labels.ORDINARY], labels.CHANCES[: labels.ORDINARY]
    mixture = Mixture(
        list(parts),
        warps,
        np.concatenate(powers),
        scales,
        np.sqrt(1.2 * scales * usual),  # The median leaves out the noisier level.
        factors,
        chances / chances.sum(),
        _limits(X, parts),
    )
    used.sort(key=lambda each: -each[1])
    shares = {chain.view.name: float(count / draws) for chain, count in used}
    return Sample(mixture, shares, np.mean(np.concatenate(levels) >= labels.ORDINARY, axis=0))


def _condition(
    chain: Chain, count: int, X: Floats, z: Floats, rng: np.random.Generator
) -> tuple[Processes, Integers, Integers]:
    """Evenly spaced draws of a chain on all labels, with each one's power and its labels' levels."""
    draws = [chain.draws[k] for k in ((np.arange(count) + 0.5) * len(chain.draws) / count).astype(int)]
    view, powers = chain.view, np.array([draw.power for draw in draws])
    kernels = Sampled(np.array([draw.sizes for draw in draws]), np.array([draw.weights for draw in draws]))
    centres = view.coordinates(X)
    noise, shares = kernels.variances(centres)[1], np.repeat(view.shares, np.diff(view.firsts), axis=0)
    part = Processes(view.coordinates, kernels, centres, z[powers], noise, shares)
    levels = np.array([draw.levels for draw in draws]) if len(X) <= MOST_SAMPLED else _levels(part, rng)
    return replace(part, noise=labels.variances(noise, levels)), powers, levels


def _levels(part: Processes, rng: np.random.Generator) -> Integers:
    """The levels of many labels, drawn within random subsets of them."""
    found, n = labels.first_levels(part.z), part.z.shape[1]
    for rows in np.array_split(rng.permutation(n), -(-n // MOST_SAMPLED)):
        blocks = [block[rows] for block in part.centres]
        for draw, K in enumerate(part.kernels(blocks, blocks)):
            z, noise, levels = part.z[draw, rows], part.noise[draw, rows], found[draw, rows]
            for _ in range(2):
                inverse = np.linalg.inv(K + np.diag(labels.variances(noise, levels)))
                labels.redraw(np.tril(inverse), z, noise, levels, rng)
            found[draw, rows] = levels
    return found


def _limits(X: Floats, parts: tuple[Processes, ...]) -> Floats:
    """Doubt grows from half a standard deviation outside the labelled rows, by a column's greatest weight."""
    usual = tamed(X)
    span = np.ptp(usual, axis=0)
    spread = span * ((usual - usual[0]) / np.where(span > 0, span, 1)).std(axis=0)
    each = [part.kernels.weights @ part.shares for part in parts if isinstance(part.kernels, Sampled)]
    weights = np.concatenate(each).mean(axis=0)
    rate = np.sqrt(weights.max(axis=0)) / np.where(span > 0, spread, np.inf)
    return np.array([usual.min(axis=0) - spread / 2, usual.max(axis=0) + spread / 2, rate])
