"""What the held-out errors allow us to say: the model to use, its honest error, and where gains come from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ssrmodels.core import selection
from sweeps.compare.groups import means
from sweeps.compare.models import BASELINE, DEFAULT
from sweeps.summary.statistics import ALPHA, Paired, paired

Answer = Literal["yes", "no", "cannot tell"]


@dataclass(frozen=True)
class HeldOut:
    """The tested rows: target, outer fold, and each model's prediction from the rows that the fold learns from.

    Rows of different `units` err independently. `median` and `nearest` are guesses that need no features: the median
    of those rows' labels and, in a series, the label that is nearest in time. `forward` folds learn from earlier rows.
    """

    y: np.ndarray
    units: np.ndarray
    folds: np.ndarray
    predictions: Mapping[str, np.ndarray]
    median: np.ndarray
    nearest: np.ndarray | None = None
    forward: bool = False

    def rmse(self, prediction: np.ndarray) -> float:
        return float(np.sqrt(np.mean((self.y - prediction) ** 2)))

    def best(self, names: Sequence[str], rows: np.ndarray | slice = slice(None)) -> str:
        """The model of least squared error on these rows; among ties, the first."""
        errors = np.array([np.sum((self.y - self.predictions[name])[rows] ** 2) for name in names])
        return names[selection.best(errors)]

    def picks(self, names: Sequence[str]) -> list[str]:
        """For each fold, the model that wins on the other folds."""
        return [self.best(names, self.folds != fold) for fold in range(self.folds.max() + 1)]

    def of_picks(self, picks: Sequence[str]) -> np.ndarray:
        """Each row's prediction by its fold's pick, so that no row scores a model that it helped to pick."""
        return np.stack([self.predictions[name] for name in picks])[self.folds, np.arange(len(self.y))]

    def test(self, a: np.ndarray, b: np.ndarray, alpha: float) -> Paired:
        """The corrected resampled t-test of two losses, with one pair for each unit.

        Over k folds the correction adds 1 / (k - 1) of a fold mean's variance, which is k / n of a unit's.
        Forward folds need none, since no two of them learn from each other's rows.
        """
        k, losses = self.folds.max() + 1, means(np.column_stack([a, b]), self.units)
        overlap = k / max(k - 1, 1) / len(losses) * (not self.forward)
        return paired(losses[:, 0], losses[:, 1], overlap=overlap, alpha=alpha)

    def beats(self, a: np.ndarray, b: np.ndarray, alpha: float = ALPHA) -> bool:
        """Whether predictions `a` have the lower RMSE, and also lower absolute errors by a one-sided test.

        Squared errors are too skewed to test with few labels: even a perfect model would often fail.
        """
        lower = self.test(np.abs(self.y - a), np.abs(self.y - b), 2 * alpha).upper < 0
        return bool(lower and self.rmse(a) < self.rmse(b))

    def beats_guess(self, a: np.ndarray, guess: np.ndarray) -> bool:
        """As `beats`, for a guess that needs no features, and on the square roots of each unit's absolute errors.

        A guess misses some batches by far more than others, which would hide a clear gain over a few of them. The
        test is not corrected: on noise a model can only add to a guess's error, and that keeps false claims rarer.
        """
        ours, its = (np.sqrt(means(np.abs(self.y - each), self.units)) for each in (a, guess))
        return bool(paired(ours, its, alpha=2 * ALPHA).upper < 0 and self.rmse(a) < self.rmse(guess))


@dataclass(frozen=True)
class Gain:
    """Whether a way of working helped, and the RMSE with it and without."""

    answer: Answer
    rmse: float
    rmse_without: float


@dataclass(frozen=True)
class Verdict:
    """`winner` is the model in use, and `rmse` its error. `rivals` are the models that it did not clearly beat.

    A gain is None if the models compared cannot show it.
    """

    winner: str
    rmse: float
    rmse_interval: tuple[float, float]
    rivals: tuple[str, ...]
    over_mean: Gain
    unlabelled: Gain | None
    averaging: Gain | None


def judge(held: HeldOut, counterparts: Mapping[str, str], averages: Mapping[str, str]) -> Verdict:
    """`counterparts` maps semi-supervised models to their supervised forms, and `averages` to their tuned forms.

    Each question is one test, of the models picked fold by fold, so trying many models earns no false claims.
    """
    names, winner = list(held.predictions), _winner(held)
    own, mean = held.predictions[winner], held.predictions[BASELINE]
    quoted = own if winner in (DEFAULT, BASELINE) else _allowing_for_the_pick(held, own)
    answer: Answer = "no" if winner == BASELINE else "cannot tell"
    # On skewed noise the median has lower absolute errors than the mean, with no help from any feature. In a series
    # the mean goes stale, and a model can beat it by doing no more than remember the last labels.
    to_undercut = [held.y.std(), *([] if held.nearest is None else [held.rmse(held.nearest)])]
    is_ahead = all(held.beats_guess(quoted, guess) for guess in (mean, held.median))
    if is_ahead and held.rmse(quoted) < min(to_undercut):
        answer = "yes"

    def is_beaten(name: str) -> bool:
        if name == BASELINE:
            return answer == "yes"
        # Any of the models might have won, so they share the error rate.
        return held.beats(own, held.predictions[name], ALPHA / len(names))

    def gain(ours: Sequence[str], plain: Mapping[str, str], *others: np.ndarray) -> Gain:
        picks = held.picks(ours)
        picked, rivals = held.of_picks(picks), [*others, held.of_picks([plain[pick] for pick in picks])]
        said: Answer = "cannot tell"
        # Nothing helped if nothing was learnt, and nothing that the model in use does is called harmful.
        if answer == "yes" and all(held.beats(picked, rival) for rival in rivals):
            said = "yes"
        elif winner not in ours and all(held.beats(rival, picked) for rival in rivals):
            said = "no"
        return Gain(said, held.rmse(picked), held.rmse(rivals[0]))

    unlabelled = averaging = None
    if semi := [name for name in names if counterparts.get(name) in names]:
        # The supervised side includes the averages, so what they gain is not credited here.
        supervised = [name for name in names if name not in counterparts and name != DEFAULT]
        unlabelled = gain(semi, counterparts, held.of_picks(held.picks(supervised)))
    if averaged := [name for name in names if averages.get(name) in names]:
        averaging = gain(averaged, averages)
    return Verdict(
        winner,
        held.rmse(quoted),
        (_rmse_interval(held, own)[0], _rmse_interval(held, quoted)[1]),
        tuple(name for name in names if name != winner and not is_beaten(name)),
        Gain(answer, held.rmse(quoted), held.rmse(mean)),
        unlabelled,
        averaging,
    )


def _winner(held: HeldOut) -> str:
    """The default model, unless another beats it beyond chance. Without it, the one of least error."""
    names = list(held.predictions)
    if DEFAULT not in names:
        return held.best(names)
    better = [
        name
        for name, prediction in held.predictions.items()
        if held.beats(
            prediction, held.predictions[DEFAULT], ALPHA if name == BASELINE else ALPHA / len(names)
        )
    ]
    return held.best([*better, BASELINE]) if better else DEFAULT


def _allowing_for_the_pick(held: HeldOut, own: np.ndarray) -> np.ndarray:
    """Each fold's predictions by the model that won on the others, since winning flatters a model's own.

    No row counts for much more than the winner's worst: another model's wild fold says nothing about it.
    """
    worst = 1.5 * np.abs(own - held.y).max()
    picked = np.clip(held.of_picks(held.picks(list(held.predictions))), held.y - worst, held.y + worst)
    return max(own, picked, key=held.rmse)


def _rmse_interval(held: HeldOut, prediction: np.ndarray) -> tuple[float, float]:
    """A 95% interval, made on the logarithm because a mean of squares is skewed."""
    squares = held.test((held.y - prediction) ** 2, np.zeros(len(prediction)), ALPHA)
    factor = np.exp((squares.upper / squares.difference - 1) / 2) if squares.se > 0 else 1.0
    return float(held.rmse(prediction) / factor), float(held.rmse(prediction) * factor)
