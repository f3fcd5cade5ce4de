import numpy as np
import pytest

from sweeps.compare.verdict import HeldOut, judge
from sweeps.summary.statistics import paired

N = 40
TWINS, AVERAGES = {"semi": "plain"}, {"average": "plain"}


def held_out(rng, **errors):
    y = rng.normal(0, 5, N)
    predictions = {name: y + rng.normal(0, size, N) for name, size in errors.items()}
    return HeldOut(y, np.arange(N), np.arange(N) % 10, predictions)


def test_the_quoted_error_is_not_flattered_by_the_pick():
    rng = np.random.default_rng(0)
    quoted, flattering, covered = [], [], []
    for _ in range(100):
        held = held_out(rng, **dict.fromkeys("abcdefgh", 1.0))
        verdict = judge(held, {}, {})
        quoted.append(verdict.rmse)
        flattering.append(held.rmse(held.predictions[verdict.winner]))
        covered.append(verdict.rmse_interval[0] < 1 < verdict.rmse_interval[1])
    assert np.mean(flattering) < 0.87
    assert np.mean(quoted) == pytest.approx(1, abs=0.04)
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize(
    ("errors", "unlabelled", "averaging"),
    [
        ({"plain": 1, "average": 1, "semi": 0.2}, "yes", "cannot tell"),
        ({"plain": 1, "average": 0.2, "semi": 0.2}, "cannot tell", "yes"),
        ({"plain": 0.2, "average": 1, "semi": 1}, "no", "no"),
    ],
)
def test_gains_are_credited_to_their_own_cause(errors, unlabelled, averaging):
    verdict = judge(held_out(np.random.default_rng(1), **errors), TWINS, AVERAGES)
    assert verdict.over_mean.answer == "yes"
    assert (verdict.unlabelled.answer, verdict.averaging.answer) == (unlabelled, averaging)


def test_guessing_the_median_of_skewed_noise_is_no_gain():
    rng = np.random.default_rng(2)
    for _ in range(20):
        held = HeldOut(rng.lognormal(size=300), np.arange(300), np.arange(300) % 10, {})
        # Between the median and the mean, absolute errors are lower than the mean's.
        held.predictions["guess"] = np.full(300, 0.9 * held.y.mean())
        assert judge(held, {}, {}).over_mean.answer != "yes"


def test_repeat_scans_add_no_certainty():
    held = held_out(np.random.default_rng(3), plain=1.0, average=0.9)
    rows = np.repeat(np.arange(N), 30)
    scans = HeldOut(held.y[rows], rows, held.folds[rows], {k: v[rows] for k, v in held.predictions.items()})
    assert judge(scans, {}, AVERAGES).rmse_interval == pytest.approx(judge(held, {}, AVERAGES).rmse_interval)
    assert judge(scans, {}, AVERAGES).averaging.answer == "cannot tell"


def test_with_one_row_a_fold_the_test_is_the_corrected_resampled_one():
    a, b = np.random.default_rng(4).uniform(size=(2, 10))
    held = HeldOut(a, np.arange(10), np.arange(10), {})
    assert held.test(a, b, 0.05).p == pytest.approx(paired(a, b, overlap=1 / 9).p)
