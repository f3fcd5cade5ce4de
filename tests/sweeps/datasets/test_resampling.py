import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.impute import SimpleImputer

from sweeps.datasets import outer_folds, splits
from sweeps.errors import SweepError

ROWS = np.arange(100.0)


def draw(data, replication=0):
    return data.draw(np.random.default_rng, replication)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(seed=st.integers(0, 999), folds=st.integers(2, 5), scans=st.integers(1, 4))
def test_outer_folds_test_each_label_once_and_keep_groups_whole(seed, folds, scans):
    rng = np.random.default_rng(seed)
    y, groups = np.where(rng.uniform(size=100) < 0.5, ROWS, np.nan), rng.permutation(100) // scans
    data = outer_folds(ROWS, y, folds=folds, repeats=2, groups=groups)
    samples = [draw(data, replication) for replication in range(data.replications)]
    for repeat in samples[:folds], samples[folds:]:
        assert sorted(np.concatenate([sample.y_test for sample in repeat])) == list(y[~np.isnan(y)])
    assert not np.array_equal(samples[0].y_test, samples[folds].y_test)
    for sample in samples:
        train, test = sample.X[:, 0].astype(int), sample.X_test[:, 0].astype(int)
        assert np.array_equal(train, np.flatnonzero(~np.isin(groups, groups[test])))
        assert np.array_equal(sample.y, y[train], equal_nan=True)
        assert len(set(zip(sample.groups, groups[train], strict=True))) == len(set(groups[train]))


@pytest.mark.parametrize(("test", "tested"), [(0.3, 30), (12, 12), (1, 1)])
def test_a_split_has_the_sizes_asked_for(test, tested):
    sample = draw(splits(ROWS, ROWS, test=test, labels=10, unlabeled=25))
    assert (len(sample.y_test), np.isfinite(sample.y).sum(), np.isnan(sample.y).sum()) == (tested, 10, 25)
    assert sample.n_hidden == 100 - 10 - tested
    assert not set(sample.X[:, 0]) & set(sample.X_test[:, 0])


def test_every_row_is_as_likely_to_be_labelled():
    data = splits(ROWS[:10], ROWS[:10], labels=3)
    counts = sum(np.isin(ROWS[:10], draw(data, replication).y) for replication in range(500))
    assert counts == pytest.approx(150, abs=35)


def test_hidden_labels_and_test_rows_do_not_reach_the_training_data():
    data = splits(ROWS, ROWS, labels=10, scale=True)
    split = data.draw.split(np.random.default_rng, 0)
    X, y = ROWS.copy(), np.full(100, 1e6)
    X[split.test], y[split.labelled] = 1e6, ROWS[split.labelled]
    clean, spoilt = draw(data), draw(splits(X, y, labels=10, scale=True))
    assert np.array_equal(clean.X, spoilt.X)
    assert np.array_equal(clean.y, spoilt.y, equal_nan=True)
    assert np.allclose(clean.X_test[:, 0], (split.test - split.train.mean()) / split.train.std())


def test_gaps_pass_through_unless_a_transformer_fills_them():
    X = np.where(ROWS == 4, np.nan, ROWS)
    sample = draw(splits(X, ROWS, scale=True))
    assert np.isnan(np.vstack([sample.X, sample.X_test])).sum() == 1
    sample = draw(splits(X, ROWS, scale=SimpleImputer()))
    assert np.isfinite(np.vstack([sample.X, sample.X_test])).all()


def test_frames_sparse_rows_and_weights_reach_the_sample():
    frame = pd.DataFrame({"x": ROWS % 7, "site": ["a", "b"] * 50, "w": ROWS % 3, "y": ROWS}, index=ROWS[::-1])
    sample = draw(splits(frame, "y", sample_weight="w", encode=False, scale=True))
    assert list(sample.X) == list(sample.X_test) == ["x", "site"]
    assert sample.X.site.tolist() == frame.site.iloc[sample.y.astype(int)].tolist()
    np.testing.assert_allclose(sample.X.x, (sample.y % 7 - np.mean(sample.y % 7)) / np.std(sample.y % 7))
    np.testing.assert_array_equal(sample.sample_weight, sample.y % 3)
    sample = draw(splits(sparse.coo_array(np.eye(100)), ROWS, scale=True))
    np.testing.assert_array_equal(sample.X_test.indices, sample.y_test)


@pytest.mark.parametrize("spell", [np.asarray, lambda days: days.astype("datetime64[D]").astype(str)])
def test_in_time_order_nothing_of_the_present_or_future_trains(spell):
    days = np.random.default_rng(0).permutation(100) // 2
    y = np.where(days % 5 == 0, np.nan, days)
    data = outer_folds(days, y, folds=3, time=spell(days))
    samples = [draw(data, replication) for replication in range(3)]
    assert np.concatenate([sample.y_test for sample in samples]).tolist() == sorted(y[y > 12])
    for sample in [*samples, last := draw(splits(days, y, test=10, time=spell(days)))]:
        assert sample.X[:, 0].tolist() == sorted(days[days < sample.y_test[0]])
    assert last.y_test.tolist() == sorted(y[y > 43])


def test_a_group_that_is_tested_later_does_not_train():
    sample = draw(splits(ROWS, ROWS, test=15, time=True, groups=ROWS // 10))
    assert (sample.y.max(), sample.y_test.min()) == (79, 85)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (splits, {"test": 100}),
        (splits, {"test": 1.0}),
        (splits, {"labels": 71}),
        (splits, {"labels": 0.2}),
        (splits, {"unlabeled": -1}),
        (splits, {"scale": "target"}),
        (splits, {"scale": SimpleImputer}),
        (splits, {"groups": np.zeros(100)}),
        (splits, {"sample_weight": -ROWS}),
        (splits, {"time": ["01/02/2024"] * 100}),
        (outer_folds, {"repeats": 2, "time": True}),
        (outer_folds, {"folds": 2, "time": ROWS // 50}),
        (outer_folds, {"folds": 1}),
        (outer_folds, {"folds": 101}),
    ],
)
def test_an_impossible_split_names_its_option(make, options):
    with pytest.raises(SweepError, match=next(iter(options))):
        draw(make(ROWS, ROWS, **options))
