"""A sweep on Ray in a real Jupyter kernel."""

import nbformat
from nbclient import NotebookClient

NOTEBOOK = """
import os, psutil, signal, sys
import numpy as np
from sklearn.dummy import DummyRegressor
from sweeps import Sample, Sweep

class Shifted(DummyRegressor):
    def predict(self, X):
        return super().predict(X) + SHIFT

def data(rng):
    X = rng.normal(size=(12, 1))
    return Sample(X, np.zeros(12), X, np.zeros(12))

SHIFT = 3
state = lambda: (dict(os.environ), sys.excepthook, sys.path[:], sys.stdout, signal.getsignal(signal.SIGTERM))
sweep = Sweep({"d": data}, {"m": Shifted()}, replications=2, folds=2)
sweep.run("serial", executor="serial", progress=False)
import ray.tune
before = state()
results = sweep.run("ray", workers=1, progress=False)
assert state()[0] == before[0], state()[0].items() ^ before[0].items()
assert state() == before
assert not ray.is_initialized()
assert [child for child in psutil.Process().children() if child.status() != "zombie"] == []
print(results.selected.mse.tolist())
"""


def test_a_notebook_runs_its_own_classes_and_is_left_as_it_was(tmp_path):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(NOTEBOOK)])
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output.get("text") for output in notebook.cells[0].outputs if output.get("name") != "stderr"]
    assert shown == ["[9.0, 9.0]\n"]
