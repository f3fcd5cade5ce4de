"""An edit that changes a stored result is refused, however it reaches the model, and no other edit is."""

import importlib
import runpy
import sys
from collections import Counter

import numpy as np
import pytest

from ssrmodels import GridCV
from sweeps import SweepError
from sweeps.run.executors import Executor
from tests.sweeps.sweeping import Shifted, computed, content, run, small

SCRIPT = """
import functools, logging, os
import numpy as np
from sklearn.linear_model import Ridge
from ssrmodels import GridCV
from sweeps import DataSet, Metric, Sample, Sweep

def draw(streams, replication):
    X = streams(replication).uniform(size=(30, 2))
    y = X.sum(axis=1) + moved(replication)
    X[:, 1] = replication
    return Sample(X[:20], y[:20], X[20:], y[20:])

class Model(Ridge):
    def predict(self, X):
        return super().predict(X) + shift(self, X)

def moved(replication): return 0
def shift(model, X): return 0
def measure(y, prediction): return np.abs(y - prediction).max()
{}
methods = {{"mine": GridCV(Model(), {{"alpha": [1, 2, 3], "fit_intercept": [True, False]}}), "plain": Ridge()}}
sweep = Sweep({{"rows": DataSet(draw)}}, methods, 5, 2, metrics={{"worst": Metric(measure)}})
"""
SHIFT = "def shift(model, X): return "

# What follows the script, in which @ is first 1 and then 2, and the name to redo.
EDITS = {
    "a constant": (f"K = @\n{SHIFT}K", "mine"),
    "a tiny one": (f"K = @e-6\n{SHIFT}K", "mine"),
    "an attribute": (f"class Config: k = 0\nconfig = Config()\nconfig.k = @\n{SHIFT}config.k", "mine"),
    "a closure": ("shift = (lambda k: lambda model, X: k)(@)", "mine"),
    "a decorator": ("def by(k): return lambda f: lambda *a: f(*a) + k\nshift = by(@)(shift)", "mine"),
    "a helper module": (f"{SHIFT}__import__('helper').K", "mine"),
    "an installed package": (f"{SHIFT}__import__('installed').K", "mine"),
    "a file": (f"{SHIFT}np.loadtxt('k.txt')", "mine"),
    "a variable": (f"{SHIFT}float(os.environ['K'])", "mine"),
    "one grid value": (f"{SHIFT}float(os.environ['K']) * (model.alpha == 3)", "mine"),
    "a branch that no witness takes": (f"{SHIFT}@ if X[0, 1] == 1 and model.alpha == 2 else 0", "mine"),
    "its constant": (f"K = @\n{SHIFT}K if X[0, 1] == 1 and model.alpha == 2 else 0", "mine"),
    "a failure": (f"{SHIFT}1 / (2 - int(os.environ['K']))", "mine"),
    "the bounds": (
        "Model.predict_bounds = lambda m, X: (X[:, 0] - np.loadtxt('k.txt'), X[:, 0] + 9)",
        "mine",
    ),
    "one replication's rows": (
        "def moved(replication): return (replication == 3) * np.loadtxt('k.txt')",
        "rows",
    ),
    "a metric's file": ("def measure(y, prediction): return np.loadtxt('k.txt') * prediction.max()", "worst"),
    "a metric that is mended": ("def measure(y, p): return np.sqrt(np.loadtxt('k.txt') - 1.5)", "worst"),
}

HARMLESS = {
    "a comment": f"{SHIFT}0  # @",
    "a docstring": "def shift(model, X):\n    'Version @.'\n    return 0",
    "logging": "log = logging.getLogger(__name__)\ndef shift(model, X):\n    log.debug('@')\n    return 0",
    "an unused method": "Model.describe = lambda self: @",
    "an unused global": "K = @",
    "a cache's size": f"@@functools.lru_cache(@)\ndef zero(): return 0\n{SHIFT}zero()",
    "another spelling": f"{SHIFT}@ - @",
    "a variable that is not used": f"{SHIFT}float(os.environ.get('UNSET', 0))",
    "the last bits of a sample": "def moved(replication): return @e-16",
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "site-packages").mkdir()
    for folder in (tmp_path, tmp_path / "site-packages"):
        monkeypatch.syspath_prepend(folder)

    def load(text, value):
        monkeypatch.setenv("K", value)
        (tmp_path / "k.txt").write_text(value)
        for module in (tmp_path / "helper.py", tmp_path / "site-packages" / "installed.py"):
            module.write_text(f"K = {value}")
            sys.modules.pop(module.stem, None)
        importlib.invalidate_caches()
        # A script of another name, started in another way.
        script = tmp_path / f"study{value}.py"
        script.write_text(SCRIPT.format("@".join(piece.replace("@", value) for piece in text.split("@@"))))
        return runpy.run_path(str(script), run_name=f"__run{value}__")["sweep"]

    return load


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_that_changes_a_result_is_refused_with_its_cure(edit, load):
    text, name = EDITS[edit]
    run(load(text, "1"), "out")
    before, edited = content("out"), load(text, "2")
    with pytest.raises(SweepError, match=rf"'{name}' \(.*\n.*add --redo {name} \(") as caught:
        run(edited, "out")
    assert (content("out"), edited.dry_run("out").refusal) == (before, str(caught.value))
    if edit != "a failure":
        redone, fresh = run(edited, "out", redo=name).selected, run(edited, "fresh").selected
        np.testing.assert_array_equal(redone[["mse", "worst"]], fresh[["mse", "worst"]])


@pytest.mark.parametrize("edit", HARMLESS)
def test_an_edit_that_changes_nothing_computes_nothing(edit, load, monkeypatch):
    if edit != "another spelling":
        monkeypatch.setattr("sweeps.run.check._ALL_CELLS_SECONDS", 0)
    run(load(HARMLESS[edit], "1"), "out")
    assert computed(load(HARMLESS[edit], "2"), "out") == 0


def test_an_edit_that_would_take_too_long_to_clear_is_refused(load, monkeypatch):
    monkeypatch.setattr("sweeps.run.check._ALL_CELLS_SECONDS", 0)
    run(load(HARMLESS["another spelling"], "1"), "out")
    with pytest.raises(SweepError, match="the code of shift has changed"):
        run(load(HARMLESS["another spelling"], "2"), "out")


def test_the_manifest_holds_no_value_of_a_variable(load):
    run(load(f"TOKEN = 'made-up-@'\n{SHIFT}len(TOKEN + os.environ['K'])", "7654321"), "out")
    assert not any(b"made-up" in held or b'"7654321' in held for held in content("out").values())


def test_a_method_that_does_not_repeat_itself_is_found_out_at_once_and_is_not_refused(load, capsys):
    text = f"{SHIFT}np.random.default_rng().normal() * @"
    for _ in range(2):
        run(load(text, "1"), "out", progress=True)
        assert capsys.readouterr().err.count("'mine' does not repeat its own results") == 1
    with pytest.raises(SweepError, match="the code of shift has changed"):
        run(load(text, "2"), "out")


FITS = Counter()


class Counted(Shifted):
    def fit(self, X, y):
        FITS[self.shift, self.idle] += 1
        return super().fit(X, y)


@pytest.mark.parametrize("grid", [{"shift": [0]}, {"shift": [0, 1, 2], "idle": [0, 1]}])
def test_witnesses_take_in_every_value_for_at_most_one_replications_fits(grid, tmp_path):
    sweep = small(methods={"mean": GridCV(Counted(), grid)}, replications=20, folds=2)
    one = 3 * np.prod([len(values) for values in grid.values()])
    FITS.clear()
    run(sweep, tmp_path)
    assert 20 * one < FITS.total() <= 21 * one
    FITS.clear()
    run(sweep, tmp_path)
    assert FITS.total() <= one
    assert all({key[at] for key in FITS} == set(values) for at, values in enumerate(grid.values()))


def test_slow_witnesses_run_as_trials_and_a_dry_run_leaves_them_out(tmp_path, monkeypatch):
    run(small(), tmp_path)
    inline, plain = [], Executor.run
    monkeypatch.setattr(Executor, "run", lambda *given: inline.append(given[-1]) or plain(*given))
    monkeypatch.setattr("sweeps.run.check.RAY_START_SECONDS", 0)
    assert (small().dry_run(tmp_path).checked, inline) == (False, [])
    assert (computed(small(), tmp_path), set(inline)) == (0, {False})
