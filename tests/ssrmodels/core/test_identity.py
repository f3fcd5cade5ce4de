import copy
from functools import partial

import cloudpickle
import numpy as np
import pytest
from scipy import stats
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ssrmodels import SVR
from ssrmodels.core.identity import identity, plain


class Times:
    def __init__(self, k):
        self.k = k


def times(k):
    def scaled(X):
        return X * k

    return scaled


VALUES = [
    *(
        1,
        1.0,
        True,
        "1",
        None,
        (1, 2),
        {"a": 1},
        {"a": 2},
        np.array([1, 2]),
        np.array([1, 3]),
        np.log,
        np.exp,
    ),
    *(Times(1), Times(2), Times({3, 4}), times(1), times(2), lambda x: x, lambda x: -x, partial(times, 1)),
    *(Ridge(), Ridge(2), SVR(), make_pipeline(StandardScaler(), Ridge()), stats.norm(1), stats.norm(2)),
]


def test_values_that_differ_have_different_texts():
    assert len(set(map(identity, VALUES))) == len({repr(plain(value)) for value in VALUES}) == len(VALUES)


def test_a_copy_in_another_place_has_the_same_texts():
    for value in VALUES:
        for other in copy.deepcopy(value), cloudpickle.loads(cloudpickle.dumps(value)):
            assert (identity(other), plain(other)) == (identity(value), plain(value))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.5, "0.5"),
        ("rbf", "'rbf'"),
        ((10, 10), "[10, 10]"),
        ({"a": 1}, "4a491af51f4fcc18"),
        (np.log, "numpy.log"),
        (Ridge(), "291f42c4d02aea32"),
        (SVR(C=3), "602098002d17ed19"),
        (SelectKBest(f_regression, k=2), "4a3b6a126c9108d8"),
        (make_pipeline(StandardScaler(), Ridge(3)), "c2a9da3605f12e6e"),
    ],
)
def test_the_texts_by_which_released_folders_know_their_cells(value, text):
    assert identity(value) == text


def test_objects_that_link_to_each_other_are_visited_once():
    objects = [Times(k) for k in range(30)]
    for each in objects:
        each.others = objects
    assert identity(objects[0]) != identity(objects[1])
