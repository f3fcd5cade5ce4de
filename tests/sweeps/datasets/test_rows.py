import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from sweeps.datasets.rows import as_rows
from sweeps.errors import SweepError


@pytest.fixture
def frame():
    columns = {"size": [1, 2, 3, 4], "kind": list("abab"), "batch": list("xxyy"), "price": [5, 6, None, 8]}
    return pd.DataFrame(columns, index=[7, 3, 3, 9]).convert_dtypes()


@pytest.mark.parametrize("by_name", [True, False])
def test_target_and_groups_are_never_features(frame, by_name):
    rows = as_rows(frame, *(name if by_name else frame[name] for name in ("price", "batch")))
    assert rows.columns == ("size", "kind=a", "kind=b")
    assert rows.X.tolist() == [[1, 1, 0], [2, 0, 1], [3, 1, 0], [4, 0, 1]]
    assert np.array_equal(rows.y, [5, 6, np.nan, 8], equal_nan=True)
    assert rows.groups.tolist() == [0, 0, 1, 1]


def test_later_changes_to_the_arrays_do_not_reach_the_rows():
    X, y = np.ones((3, 2)), np.ones(3)
    rows = as_rows(X, y)
    X[:], y[:] = 0, 0
    assert rows.X.all()
    assert rows.y.all()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1", "2", "n/a", "4"], "'size' has 'n/a' in row 3"),
        ([1, 2, 3, np.inf], "'size' has 'inf' in row 9"),
        (list("pqrs"), "'size' has 4 different texts"),
        (pd.date_range("2020", periods=4), "'size' holds datetime"),
    ],
)
def test_a_bad_column_is_named(frame, values, message):
    with pytest.raises(SweepError, match=message):
        as_rows(frame.assign(size=values), "price")


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "target is missing"),
        ("Price", "X has size, kind, batch, price"),
        ("kind", "target has 'a' in row 7"),
        ([1, 2], "each of 4 rows"),
        (pd.Series([1, 2, 3, 4]), "different indexes"),
    ],
)
def test_a_bad_target_is_named(frame, y, message):
    with pytest.raises(SweepError, match=message):
        as_rows(frame, y)


@pytest.mark.parametrize("as_array", [True, False])
def test_the_targets_column_is_no_feature_when_some_labels_are_hidden(as_array):
    frame = pd.DataFrame({"size": [1.0, 2, 3, 4], "price": [5, 6, 7, 8]})
    y = frame["price"].where(frame.index < 3)
    assert as_rows(frame, y.to_numpy() if as_array else y).columns == ("size",)


def test_a_target_made_from_a_column_is_refused_while_that_column_stays(frame):
    with pytest.raises(SweepError, match="drop it from X"):
        as_rows(frame, frame["price"] * 2)
    assert as_rows(frame[["size"]], frame["price"] * 2).columns == ("size",)


def test_numbers_and_categories_keep_their_order():
    frame = pd.DataFrame({"a": [1, 2], "b": [True, False], "kind": ["p", "q"], "c": [0.5, 4], "y": [7, 9]})
    rows = as_rows(frame, "y")
    assert rows.columns == ("a", "b", "kind=p", "kind=q", "c")
    assert rows.X.tolist() == [[1, 1, 1, 0, 0.5], [2, 0, 0, 1, 4]]


@pytest.mark.parametrize(("X", "cure"), [(sparse.eye_array(3), "toarray"), ("rows.csv", "read_table")])
def test_what_is_no_table_gets_its_cure(X, cure):
    with pytest.raises(SweepError, match=cure):
        as_rows(X, [1, 2, 3])
