from dataclasses import replace

import numpy as np
import pytest

from sweeps.compare.verdict import HeldOut, judge
from sweeps.summary.statistics import paired

N = 40
COUNTERPARTS, AVERAGES = {"semi": "plain"}, {"average": "plain"}


def held_out(rng, **errors):
    y = rng.normal(0, 5, N)
    predictions = {name: y + rng.normal(0, size, N) for name, size in errors.items()}
    zero = np.zeros(N)
    return HeldOut(y, np.arange(N), np.arange(N) % 10, {"mean": zero} | predictions, zero)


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
    verdict = judge(held_out(np.random.default_rng(1), **errors), COUNTERPARTS, AVERAGES)
    assert verdict.over_mean.answer == "yes"
    assert (verdict.unlabelled.answer, verdict.averaging.answer) == (unlabelled, averaging)


def test_guessing_the_median_of_skewed_noise_is_no_gain():
    rng = np.random.default_rng(2)
    for _ in range(20):
        y = rng.lognormal(size=300)
        mean, median = np.full(300, 1.1 * y.mean()), np.full(300, np.median(y))
        held = HeldOut(y, np.arange(300), np.arange(300) % 10, {"mean": mean}, median)
        # Between the median and the mean, absolute errors are lower than the mean's.
        held.predictions["guess"] = np.full(300, 0.9 * held.y.mean())
        assert judge(held, {}, {}).over_mean.answer != "yes"


def test_repeat_scans_add_no_certainty():
    held = held_out(np.random.default_rng(3), plain=1.0, average=0.9)
    rows = np.repeat(np.arange(N), 30)
    predictions = {name: values[rows] for name, values in held.predictions.items()}
    scans = HeldOut(held.y[rows], rows, held.folds[rows], predictions, held.median[rows])
    assert judge(scans, {}, AVERAGES).rmse_interval == pytest.approx(judge(held, {}, AVERAGES).rmse_interval)
    assert judge(scans, {}, AVERAGES).averaging.answer == "cannot tell"


def test_with_one_row_a_fold_the_test_is_the_corrected_resampled_one():
    a, b = np.random.default_rng(4).uniform(size=(2, 10))
    held = HeldOut(a, np.arange(10), np.arange(10), {}, b)
    assert held.test(a, b, 0.05).p == pytest.approx(paired(a, b, overlap=1 / 9).p)


@pytest.mark.parametrize(("error", "winner"), [(0.85, "GP"), (0.3, "other")])
def test_another_model_takes_over_only_on_real_evidence(error, winner):
    held = held_out(np.random.default_rng(5), GP=1.0, other=error)
    verdict = judge(held, {}, {})
    assert held.best(["GP", "other"]) == "other"
    assert (verdict.winner, verdict.rmse) == (winner, held.rmse(held.predictions[winner]))


@pytest.mark.parametrize("model", ["GP", "plain"])
def test_another_models_wild_fold_does_not_spoil_the_quoted_error(model):
    held = held_out(np.random.default_rng(6), **{model: 1.0, "wild": 0.5})
    held.predictions["wild"][0] += 500
    verdict = judge(held, {}, {})
    assert (verdict.winner, verdict.over_mean.answer) == (model, "yes")
    assert verdict.rmse < 1.3


def test_in_a_series_a_model_must_also_beat_the_nearest_lab_value():
    held = held_out(np.random.default_rng(7), GP=1.0)
    answers = [judge(replace(held, nearest=held.y + miss), {}, {}).over_mean.answer for miss in (0.5, 2)]
    assert answers == ["cannot tell", "yes"]


def test_the_answers_never_contradict_each_other():
    rng = np.random.default_rng(8)
    for _ in range(150):
        sizes = rng.lognormal(1.3, 0.8, 4)
        held = held_out(rng, **dict(zip(("GP", "plain", "average", "semi"), sizes, strict=True)))
        verdict = judge(held, COUNTERPARTS, AVERAGES)
        is_better = verdict.over_mean.answer == "yes"
        assert is_better == ("mean" not in (verdict.winner, *verdict.rivals))
        assert (verdict.over_mean.answer == "no") == (verdict.winner == "mean")
        assert verdict.rmse_interval[0] < verdict.rmse < verdict.rmse_interval[1]
        assert not is_better or verdict.rmse < verdict.over_mean.rmse_without
        assert is_better or "yes" not in (verdict.unlabelled.answer, verdict.averaging.answer)
        assert (verdict.winner, verdict.unlabelled.answer) != ("semi", "no")
