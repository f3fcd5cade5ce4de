import pickle

import numpy as np
import pytest

from sweeps.datasets import UCI_SETS, splits, uci
from sweeps.errors import SweepError
from tests.sweeps.datasets.public_files import need

# Complete rows, features, and the first complete row's target, as the files show them.
FACTS = {
    "servo": (167, 12, 0.28125095),
    "auto-mpg": (392, 7, 18),
    "machine-cpu": (209, 6, 198),
    "auto-price": (159, 15, 13950),
    "wisconsin": (194, 32, 31),
    "concrete": (1030, 8, 79.98611),
    "yacht": (308, 6, 0.11),
    "heating": (768, 8, 15.55),
    "cooling": (768, 8, 21.33),
    "airfoil": (1503, 5, 126.201),
    "abalone": (4177, 10, 15),
    "red-wine": (1599, 11, 5),
    "power-plant": (9568, 4, 463.26),
}


@pytest.mark.parametrize("name", UCI_SETS)
def test_each_set_has_its_rows_and_target(name):
    need(UCI_SETS[name].file)
    rows = uci(name).rows
    assert (*rows.X.shape, rows.y[0]) == pytest.approx(FACTS[name])
    assert np.isfinite(rows.X).all()


def test_no_wine_is_tested_on_its_own_copy():
    need(UCI_SETS["red-wine"].file)
    sample = splits(uci("red-wine")).draw(np.random.default_rng, 0)
    assert not set(map(tuple, sample.X)) & set(map(tuple, sample.X_test))


def test_rows_once_read_travel_without_the_file(tmp_path, monkeypatch):
    need(UCI_SETS["servo"].file)
    data = splits(uci("servo"))
    first = data.draw(np.random.default_rng, 0)
    monkeypatch.setenv("SWEEPS_DATA", str(tmp_path))
    assert np.array_equal(pickle.loads(pickle.dumps(data)).draw(np.random.default_rng, 0).X, first.X)


def test_naming_a_set_fetches_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("SWEEPS_DATA", str(tmp_path / "data"))
    splits(uci("abalone"), labels=30)
    assert not (tmp_path / "data").exists()


def test_an_unknown_name_lists_the_known():
    with pytest.raises(SweepError, match=r"'boston'.*servo, auto-mpg"):
        uci("boston")
