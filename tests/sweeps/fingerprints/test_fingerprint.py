"""Which edits to a script invalidate its results."""

import shutil
import sys

import numpy as np
import pytest
from scipy import stats

from ssrmodels import SVR
from sweeps.fingerprints.code import same_text
from sweeps.fingerprints.objects import array_hash, fingerprint
from sweeps.plan.definition import define
from sweeps.resume.changes import changes, first_difference
from sweeps.spec.scripts import load_sweep

SCRIPT = '''
import functools
from dataclasses import dataclass
from pathlib import Path

import neighbour
import numba
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sweeps import Sample, Sweep

DATA = Path(__file__).with_name("rows.csv")
RARELY = 1e-9
UNUSED = 1
TABLE = np.array([1.0, 2.0])

@dataclass
class Settings:
    spike: float = 5.0

SETTINGS = Settings()

def unrelated():
    return UNUSED + 1

@functools.cache
def spike(depth=0):
    return SETTINGS.spike * 2 if depth else spike(1)

def simulate(rng):
    """Draw a sample."""
    X = rng.normal(size=(9, 1))  # nine rows
    if rng.random() < RARELY:
        X += spike() + neighbour.offset()
    return Sample(X, X[:, 0], X, X[:, 0])

def measured(rng):
    X = np.loadtxt(DATA)[:9, None]
    return Sample(X, X[:, 0], X, X[:, 0])

@numba.njit
def compiled(x):
    return x + 3

class Base(RegressorMixin, BaseEstimator):
    floor = 0.25

    def predict(self, X):
        from late import damp

        return np.full(len(X), damp(max(self.mean_, self.floor)))

class Mine(Base):
    def __init__(self, weight=1.0):
        self.weight = weight

    @staticmethod
    def centre(y):
        return sum(value for value in y) / len(y)

    def fit(self, X, y):
        self.mean_ = self.centre(y) * TABLE[0] + compiled(0) + super().__sizeof__()
        return self

def scaled(factor):
    return lambda X: X * factor

sweep = Sweep(
    data={"simulated": simulate, "measured": measured},
    methods={"mine": Mine(), "piped": make_pipeline(FunctionTransformer(scaled(7)), Mine(2.0))},
    replications=2,
    folds=3,
)
'''
FILES = {
    "script.py": SCRIPT,
    "neighbour.py": "def offset():\n    return 11\n\ndef other():\n    return 12\n",
    "late.py": "def damp(x):\n    return x / 13\n",
    "rows.csv": "".join(f"{n}\n" for n in range(100, 130)),
}


@pytest.fixture
def changed_by(tmp_path, monkeypatch):
    """The differences, by name, that an edit makes. The edited copy is in another folder."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def defined(folder, old, new):
        folder.mkdir()
        for name, text in FILES.items():
            (folder / name).write_text(text.replace(old, new))
        try:
            return define(load_sweep(str(folder / "script.py")))
        finally:
            del sys.modules["neighbour"], sys.modules["late"]
            shutil.rmtree(folder)

    def compare(old, new):
        assert sum(text.count(old) for text in FILES.values()) == 1
        before = defined(tmp_path / "before", old, old).fingerprints
        stored = {kind: {name: f.entries for name, f in named.items()} for kind, named in before.items()}
        return {
            c.name: c.difference
            for c in changes(defined(tmp_path / "after", old, new), {"fingerprints": stored})
        }

    return compare


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("UNUSED = 1", "UNUSED = 2\n\n\nimport os\n"),
        ("UNUSED + 1", "UNUSED + 2"),
        ("# nine rows", "\n    # just nine"),
        ('    """Draw a sample."""\n', ""),
        ("rng.normal(size=(9, 1))", "rng.normal(\n        size=(9, 1),\n    )"),
        ("class Mine(Base):", 'class Mine(Base):\n    """Mine."""'),
        ("return 12", "return 99"),
        ("replications=2", "replications=50"),
    ],
)
def test_an_unrelated_edit_or_a_move_changes_nothing(old, new, changed_by):
    assert changed_by(old, new) == {}


@pytest.mark.parametrize(
    ("old", "new", "names", "message"),
    [
        ("X += spike()", "X -= spike()", ["simulated"], "the code of generator"),
        ("RARELY = 1e-9", "RARELY = 2e-9", ["simulated"], "RARELY was 1e-09, and is now 2e-09"),
        ("spike * 2", "spike * 3", ["simulated"], "the code of generator.spike"),
        ("depth=0", "depth=1", ["simulated"], "depth was 0"),
        ("Settings()", "Settings(6.0)", ["simulated"], "SETTINGS.spike was 5.0"),
        ("return 11", "return 99", ["simulated"], "neighbour.offset"),
        ("129\n", "999\n", ["measured"], "the file rows.csv has changed"),
        ("for value in y)", "for value in y if value)", ["mine", "piped"], "centre"),
        ("floor = 0.25", "floor = 0.5", ["mine", "piped"], "floor was 0.25"),
        ("x / 13", "x / 14", ["mine", "piped"], "late.damp"),
        ("x + 3", "x + 4", ["mine", "piped"], "compiled"),
        ("[1.0, 2.0]", "[1.0, 2.5]", ["mine", "piped"], "TABLE has changed"),
        ("    def fit(", "    def score(self):\n        pass\n\n    def fit(", ["mine", "piped"], "code"),
        ("scaled(7)", "scaled(8)", ["piped"], "factor was 7"),
        ("Mine(2.0)", "Mine(3.0)", ["piped"], "weight was 2.0"),
    ],
)
def test_an_edit_to_what_is_used_changes_just_its_users(old, new, names, message, changed_by):
    found = changed_by(old, new)
    assert list(found) == names
    assert message in found[names[0]]


def test_an_upgrade_that_rewrites_a_model_or_adds_a_parameter_changes_nothing(monkeypatch):
    stored = fingerprint({"": SVR(C=2)}).entries
    del stored["degree"]
    stored["retired"] = "1"
    monkeypatch.setattr(SVR, "dual", lambda *_: None)
    monkeypatch.setattr(SVR, "__module__", "ssrmodels.moved")
    assert first_difference(stored, fingerprint({"": SVR(C=2)})) is None
    assert first_difference(stored, fingerprint({"": SVR(C=2, degree=5)})) == "degree is new"


@pytest.mark.parametrize("distribution", [stats.norm, stats.poisson, stats.multivariate_normal])
def test_a_scipy_distribution_counts_by_its_parameters_and_not_by_the_global_generator(distribution):
    stored = fingerprint({"noise": distribution(1)}).entries
    np.random.random()
    assert first_difference(stored, fingerprint({"noise": distribution(1)})) is None
    assert first_difference(stored, fingerprint({"noise": distribution(2)}))
    assert first_difference(stored, fingerprint({"noise": stats.expon(1)}))


def test_across_versions_of_python_the_source_decides():
    assert same_text("code python3.11 aaa sss", "code python3.13 bbb sss")
    assert not same_text("code python3.11 aaa sss", "code python3.13 aaa ttt")
    assert not same_text("code python3.11 aaa sss", "code python3.11 bbb sss")
    assert not same_text("code python3.11 aaa unknown", "code python3.13 aaa unknown")


def test_data_hashes_ignore_the_last_bit_but_not_the_ninth_digit():
    values = np.array([0.0, 1.0, np.pi, np.nan])
    assert array_hash(values) == array_hash(
        np.array([-0.0, np.nextafter(1, 0), np.nextafter(np.pi, 9), -np.nan])
    )
    assert array_hash(values) != array_hash(values * (1 + 1e-8))
    assert array_hash(values) != array_hash(values.reshape(2, 2))
