"""What the held-out errors allow us to say: the winner, its honest error, and where gains come from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sweeps.compare.models import BASELINE
from sweeps.summary.statistics import ALPHA, TIE, Paired, paired

Answer = Literal["yes", "no", "cannot tell"]


@dataclass(frozen=True)
class HeldOut:
    """The labelled rows: target, group, outer fold, and each model's prediction from the other folds."""

    y: np.ndarray
    groups: np.ndarray
    folds: np.ndarray
    predictions: Mapping[str, np.ndarray]

    def rmse(self, prediction: np.ndarray) -> float:
        return float(np.sqrt(np.mean((self.y - prediction) ** 2)))

    def best(self, names: Sequence[str], rows: np.ndarray | slice = slice(None)) -> str:
        """The model of least squared error on these rows; among ties, the first, which is the simplest."""
        errors = np.array([np.sum((self.y - self.predictions[name])[rows] ** 2) for name in names])
        return names[int(np.argmax(errors <= errors.min() * (1 + TIE)))]

    def picks(self, names: Sequence[str]) -> list[str]:
        """For each fold, the model that wins on the other folds."""
        return [self.best(names, self.folds != fold) for fold in range(self.folds.max() + 1)]

    def of_picks(self, picks: Sequence[str]) -> np.ndarray:
        """Each row's prediction by its fold's pick, so that no row scores a model that it helped to pick."""
        return np.stack([self.predictions[name] for name in picks])[self.folds, np.arange(len(self.y))]

    def test(self, a: np.ndarray, b: np.ndarray, alpha: float) -> Paired:
        """The corrected resampled t-test of two losses, with one pair for each group.

        Over k folds the correction adds 1 / (k - 1) of a fold mean's variance, which is k / n of a group's.
        """
        _, member, sizes = np.unique(self.groups, return_inverse=True, return_counts=True)
        k = self.folds.max() + 1
        means = [np.bincount(member, loss) / sizes for loss in (a, b)]
        return paired(means[0], means[1], overlap=k / (k - 1) / len(sizes), alpha=alpha)

    def beats(self, a: np.ndarray, b: np.ndarray, alpha: float = ALPHA) -> bool:
        """Whether predictions `a` have the lower RMSE, and also lower absolute errors by a one-sided test.

        Squared errors are too skewed to test with few labels: even a perfect model would often fail.
        """
        lower = self.test(np.abs(self.y - a), np.abs(self.y - b), 2 * alpha).upper < 0
        return bool(lower and self.rmse(a) < self.rmse(b))

    def constant(self, statistic: Literal["mean", "median"]) -> np.ndarray:
        """Each row's prediction by a statistic of the other folds' targets."""
        values = [getattr(np, statistic)(self.y[self.folds != k]) for k in range(self.folds.max() + 1)]
        return np.array(values)[self.folds]


@dataclass(frozen=True)
class Gain:
    """Whether a way of working helped, and the RMSE with it and without."""

    answer: Answer
    rmse: float
    rmse_without: float


@dataclass(frozen=True)
class Verdict:
    """`rmse` allows for the winner's having been picked. `rivals` are the models that it did not clearly beat.

    A gain is None if the models compared cannot show it.
    """

    winner: str
    rmse: float
    rmse_interval: tuple[float, float]
    rivals: tuple[str, ...]
    over_mean: Gain
    unlabelled: Gain | None
    averaging: Gain | None


def judge(held: HeldOut, twins: Mapping[str, str], averages: Mapping[str, str]) -> Verdict:
    """`twins` maps semi-supervised models to their supervised forms, and `averages` to their tuned forms.

    Each question is one test, of the models picked fold by fold, so trying many models earns no false claims.
    """
    names = list(held.predictions)
    winner, picked = held.best(names), held.of_picks(held.picks(names))
    # On skewed noise the median has lower absolute errors than the mean, with no help from any feature.
    over_mean = _gain(held, picked, held.constant("mean"), held.constant("median"))

    def is_beaten(name: str) -> bool:
        if name == BASELINE:
            return over_mean.answer == "yes"
        # Any of the models might have won, so they share the error rate.
        return held.beats(held.predictions[winner], held.predictions[name], ALPHA / len(names))

    rivals = [name for name in names if name != winner and not is_beaten(name)]

    unlabelled = averaging = None
    if semi := [name for name in names if twins.get(name) in names]:
        picks = held.picks(semi)
        # The supervised side includes the averages and the twins, so what they gain is not credited here.
        supervised = held.of_picks(held.picks([name for name in names if name not in twins]))
        unlabelled = _gain(held, held.of_picks(picks), supervised, held.of_picks([twins[p] for p in picks]))
    if averaged := [name for name in names if averages.get(name) in names and name not in twins]:
        picks = held.picks(averaged)
        averaging = _gain(held, held.of_picks(picks), held.of_picks([averages[p] for p in picks]))
    # Picks that change from fold to fold can overshoot, so the interval reaches down to the winner's own.
    interval = _rmse_interval(held, held.predictions[winner])[0], _rmse_interval(held, picked)[1]
    return Verdict(winner, held.rmse(picked), interval, tuple(rivals), over_mean, unlabelled, averaging)


def _gain(held: HeldOut, ours: np.ndarray, without: np.ndarray, *others: np.ndarray) -> Gain:
    answer: Answer = "cannot tell"
    if all(held.beats(ours, rival) for rival in (without, *others)):
        answer = "yes"
    elif held.beats(without, ours):
        answer = "no"
    return Gain(answer, held.rmse(ours), held.rmse(without))


def _rmse_interval(held: HeldOut, prediction: np.ndarray) -> tuple[float, float]:
    """A 95% interval, made on the logarithm because a mean of squares is skewed."""
    squares = held.test((held.y - prediction) ** 2, np.zeros(len(prediction)), ALPHA)
    factor = np.exp((squares.upper / squares.difference - 1) / 2) if squares.se > 0 else 1.0
    return float(held.rmse(prediction) / factor), float(held.rmse(prediction) * factor)
