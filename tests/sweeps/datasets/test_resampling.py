import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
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


def test_gaps_are_refused_unless_a_transformer_fills_them():
    X = np.where(ROWS == 4, np.nan, ROWS)
    with pytest.raises(SweepError, match="no value at position 4"):
        splits(X, ROWS)
    sample = draw(splits(X, ROWS, scale=SimpleImputer()))
    assert np.isfinite(np.vstack([sample.X, sample.X_test])).all()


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
        (outer_folds, {"folds": 1}),
        (outer_folds, {"folds": 101}),
    ],
)
def test_an_impossible_split_names_its_option(make, options):
    with pytest.raises(SweepError, match=next(iter(options))):
        draw(make(ROWS, ROWS, **options))
