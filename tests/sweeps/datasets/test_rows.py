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
    X, y = np.ones((3, 2)), np.full(3, 2.0)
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


def test_a_path_gets_its_cure():
    with pytest.raises(SweepError, match="read_table"):
        as_rows("rows.csv", [1, 2, 3])


NOISE = pd.DataFrame(np.random.default_rng(0).normal(9, 2, (40, 3)), columns=["a", "fat", "b"])


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (NOISE.to_numpy(), NOISE.fat),
        (NOISE.to_numpy("float32"), NOISE.fat.where(NOISE.a > 9)),
        (NOISE, NOISE.fat.to_numpy("float32")),
        (NOISE.assign(lab=NOISE.fat), "fat"),
        (sparse.coo_array(NOISE), NOISE.fat),
    ],
)
@pytest.mark.parametrize("encode", [True, False])
def test_a_copy_of_the_target_is_no_feature(X, y, encode):
    features = as_rows(X, y, encode=encode).X
    np.testing.assert_allclose(
        features.toarray() if sparse.issparse(X) else features, NOISE[["a", "b"]], rtol=1e-6
    )


@pytest.mark.parametrize(
    "disguise",
    [np.log, np.exp, np.round, lambda y: y.round(2), lambda y: (y - 9) / 2, lambda y: y.where(y > 8)],
)
def test_the_target_in_disguise_is_refused_unless_kept(disguise):
    frame = NOISE.assign(lab=disguise(NOISE.fat))
    with pytest.raises(SweepError, match="'lab' of X repeats the target"):
        as_rows(frame, "fat")
    assert as_rows(frame, "fat", keep=["lab"]).columns == ("a", "b", "lab")


def test_masked_values_are_gaps():
    X, y = np.ma.masked_equal([[1, 2], [-999, 5], [4, 3]], -999), np.ma.masked_equal([7, 8, -999], -999)
    rows = as_rows(X, y)
    np.testing.assert_array_equal(np.c_[rows.X, rows.y], [[1, 2, 7], [np.nan, 5, 8], [4, 3, np.nan]])
    with pytest.raises(SweepError, match="Row 2 has no value of groups"):
        as_rows(X, y, groups=y)


def test_indicators_follow_the_categories_order_and_a_gap_sets_none():
    kind = pd.Categorical(["q", None, "p", "q"], ["q", "unused", "p"])
    rows = as_rows(pd.DataFrame({"kind": kind, "site": ["b", "B", None, "b"]}), [1, 2, 3, 4])
    assert rows.columns == ("kind=q", "kind=unused", "kind=p", "site=B", "site=b")
    assert rows.X.tolist() == [[1, 0, 0, 0, 1], [0, 0, 0, 1, 0], [0, 0, 1, 0, 0], [1, 0, 0, 0, 1]]
