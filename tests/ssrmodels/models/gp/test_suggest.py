import numpy as np
import pandas as pd
import pytest

from ssrmodels import GPAverage, rows_to_label


def rows(labels=15, count=150, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 3))
    y = np.sin(1.5 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.05, count)
    return X, np.where(np.arange(count) < labels, y, np.nan), y


def test_chosen_rows_teach_more_than_random_ones():
    errors = []
    for seed in range(6):
        X, given, y = rows(10, seed=seed)
        picks = np.append(np.arange(10), rows_to_label(X, given, 10)), np.arange(20)
        errors.append([np.mean((GPAverage(n_draws=8).fit(X[k], y[k]).predict(X) - y) ** 2) for k in picks])
    chosen, random = np.mean(errors, axis=0)
    assert chosen < 0.6 * random


@pytest.mark.parametrize("labels", [0, 2])
def test_before_the_labels_a_batch_visits_every_cluster(labels):
    rng = np.random.default_rng(0)
    cluster = np.repeat(np.arange(6), [60, 40, 30, 10, 10, 10])
    X = 4 * np.array([[0, 0], [0, 1], [1, 0], [1, 1], [2, 0], [2, 1]])[cluster] + rng.normal(0, 0.2, (160, 2))
    y = np.where(np.arange(160) < labels, np.arange(160), np.nan)
    assert {*cluster[rows_to_label(X, y, 6 - bool(labels))], *cluster[:labels]} == set(range(6))


def test_a_group_is_measured_once():
    X, y, _ = rows(12, 60)
    groups = np.array([f"sample {row // 3}" for row in range(60)])
    y[[1, 2]] = np.nan
    assert sorted(rows_to_label(X, y, 50, groups) // 3) == list(range(4, 20))


def test_rows_without_a_group_are_not_one_group():
    X, y, _ = rows(10, 20)
    assert len(rows_to_label(X, y, 10, pd.Series(["a"] + [None] * 19))) == 10


@pytest.mark.parametrize("labels", [0, 15])
def test_broken_rows_and_those_ruled_out_are_never_chosen(labels):
    X, y, _ = rows(labels)
    X[20, 0], X[21:25, 1], X[25, 2], X[26, 0] = 1e3, -999, np.nan, np.inf
    chosen = rows_to_label(
        pd.DataFrame(X), pd.Series(y, dtype="Float64"), 200, candidates=np.arange(150) < 100
    )
    assert sorted(chosen) == [*range(labels, 20), *range(27, 100)]


def test_a_row_that_breaks_only_the_pattern_among_columns_is_never_chosen():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 1)) + rng.normal(0, 0.02, (80, 30))
    X[40] = rng.normal(size=30)
    assert set(range(80)) - set(rows_to_label(X, np.full(80, np.nan), 80)) == {40}


def test_with_nothing_left_to_label_the_list_is_empty():
    X, _, y = rows()
    assert not len(rows_to_label(X, y, 5))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"count": 0}, "count must be"), ({"count": 3, "candidates": np.arange(150)}, "True or False")],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        rows_to_label(*rows()[:2], **arguments)
