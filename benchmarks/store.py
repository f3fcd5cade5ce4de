"""The store and the driver

Each figure is taken on the `sweeps` command, as a process of its own.

The large sweep has a grid of 10,000 points, and runs on a local Ray. Its model is a ridge line with a closed form, so
that the trials are quick and the driver's work counts. It is run to 10 million cells, run again, and then extended to
100 million. The memory is the driver's peak resident size, from its start until it has printed the table.

The finished sweep is `seok2014`, with 312,000 cells. Its time is for the whole command, check and table included. The
check's cost is the time of its samples and witnesses in one process, over the stored time of the sweep's cells.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter

from benchmarks import summary
from benchmarks.figure import Figure, seconds
from sweeps.plan.definition import define
from sweeps.run.check import examine, look
from sweeps.store import Store
from sweeps.store.folder import Folder
from sweeps.store.manifest import KINDS
from sweeps.studies.seok2014 import sweep

SCRIPT = """
import numpy as np
from ssrmodels import GridCV, Parameter
from ssrmodels.core.model import Model
from ssrmodels.core.splits import Fits
from sweeps import Sample, Sweep

class Line(Model):
    parameters = {"slope_ridge": Parameter(+1, path=True), "mean_ridge": Parameter(+1, path=True)}

    def __init__(self, slope_ridge=1.0, mean_ridge=1.0):
        self.slope_ridge, self.mean_ridge = slope_ridge, mean_ridge

    def fit_path(self, splits, cells):
        x = splits.X[:, 0]
        slope = splits.y @ x / (splits.weight @ x**2 + self.slope_ridge)
        mean = splits.y.sum(axis=1) / (splits.weight.sum(axis=1) + self.mean_ridge)
        held_out = mean[:, splits.fold] + slope[:, splits.fold] * x[splits.labelled]
        return Fits(held_out, lambda X: mean[:, -1:] + slope[:, -1:] * X[:, 0])

    def seconds(self, *shape):
        return 5e-7

def line(rng):
    X = rng.normal(size=(24, 1))
    y = 1 + X[:, 0] + rng.normal(size=24)
    return Sample(X[:12], y[:12], X[12:], y[12:])

ridges = np.geomspace(0.01, 100, 100).tolist()
grid = {"slope_ridge": ridges, "mean_ridge": ridges}
sweep = Sweep({"line": line}, {"ridge": GridCV(Line(), grid)}, folds=3)
"""

# A process cannot be asked for its own peak from outside: the system's figure takes in its children.
COMMAND = """
import atexit, resource, sys
from sweeps.cli import main
unit = 1 if sys.platform == "darwin" else 1024
atexit.register(lambda: print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit, "ray" in sys.modules))
main()
"""


def _sweeps(folder: str, *arguments: str) -> tuple[float, float, bool]:
    """The command's seconds, its peak megabytes, and whether it loaded Ray."""
    start = perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", COMMAND, *arguments], cwd=folder, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    peak, ray = done.stdout.split()[-2:]
    return perf_counter() - start, int(peak) / 1e6, ray == "True"


def large() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "large.py").write_text(SCRIPT)
        _sweeps(folder, "run", "large.py", "--replications", "1000")
        time, peak, _ = _sweeps(folder, "run", "large.py", "--replications", "1000")
        yield Figure(
            "A finished sweep of 10 million cells, run again", time, "s", at_most=10, detail=f"{peak:.0f} MB"
        )

        time, peak, _ = _sweeps(folder, "run", "large.py", "--replications", "10000")
        sizes = [file.stat().st_size for file in Path(folder).glob("results/large/cells/*")]
        detail = f"{time:.0f} s; {sum(sizes) / 1e6:,.0f} MB in {len(sizes):,} files"
        yield Figure(
            "Driver's memory, extending it to 100 million cells", peak, "MB", at_most=1000, detail=detail
        )
        yield from summary.large(Path(folder, "results/large"))


def finished() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        _sweeps(folder, "run", "seok2014")
        time, _, ray = min(_sweeps(folder, "run", "seok2014") for _ in range(3))
        if ray:
            raise RuntimeError("A finished sweep loaded Ray.")
        yield Figure(
            "A finished `seok2014`, run again", time, "s", at_most=5, detail="Ray is not even imported"
        )

        definition, store = define(sweep), Store(out := Folder(Path(folder, "results/seok2014")))
        reading = seconds(lambda: look(definition, store, {kind: set() for kind in KINDS}, False), 2)
        checking = seconds(lambda: examine(definition, out, (), False, None), 3) - reading
        whole = store.read("timings")["seconds"].to_numpy().sum()
        detail = f"{checking:.2f} s against {whole:.1f} s"
        yield Figure("The check's cost, on `seok2014`", 100 * checking / whole, "%", at_most=2, detail=detail)


def run() -> Iterator[Figure]:
    yield from large()
    yield from finished()
