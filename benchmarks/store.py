"""The store and the driver

Each figure is taken on the `sweeps` command, as a process of its own.

The large sweep has 10 million cells: 1,000 replications of a grid of 10,000 points, run on a local Ray. Its
model is a ridge line with a closed form, so that the trials are quick and the driver's work counts. The
memory is the driver's peak resident size, from its start until it has printed the table. The sweep is then
extended by one grid value, which makes the driver survey every stored cell.

The finished sweep is `seok2014`, with 312,000 cells. Its time is for the whole command, table included.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figure import Figure

SCRIPT = """
import numpy as np
from ssrmodels import GridCV, Parameter
from ssrmodels.core.model import Model
from ssrmodels.core.splits import Fits
from sweeps import Sample, Sweep

class Line(Model):
    parameters = {{"slope_ridge": Parameter(+1, path=True), "mean_ridge": Parameter(+1, path=True)}}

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
grid = {{"slope_ridge": ridges + {more}, "mean_ridge": ridges}}
sweep = Sweep({{"line": line}}, {{"ridge": GridCV(Line(), grid)}}, replications={replications}, folds=3)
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
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", COMMAND, *arguments], cwd=folder, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    peak, ray = done.stdout.split()[-2:]
    return time.perf_counter() - start, int(peak) / 1e6, ray == "True"


def large(replications: int = 1000) -> Iterator[Figure]:
    cells = f"{replications * 10_000:,} cells"
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "large.py")
        script.write_text(SCRIPT.format(replications=replications, more=[]))
        seconds, peak, _ = _sweeps(folder, "run", "large.py")
        sizes = [os.path.getsize(file) for file in Path(folder).glob("results/large/cells/*")]
        detail = f"{seconds:.0f} s; {sum(sizes) / 1e6:.0f} MB in {len(sizes)} files"
        yield Figure(f"Driver's memory, computing {cells}", peak, "MB", at_most=1000, detail=detail)

        script.write_text(SCRIPT.format(replications=replications, more=[200.0]))
        seconds, peak, _ = _sweeps(folder, "run", "large.py")
        yield Figure(
            f"Driver's memory, extending {cells}", peak, "MB", at_most=1000, detail=f"{seconds:.0f} s"
        )

        seconds, peak, _ = _sweeps(folder, "run", "large.py")
        yield Figure(f"A finished sweep of {cells}, run again", seconds, "s", detail=f"{peak:.0f} MB")
        seconds, peak, _ = _sweeps(folder, "status", "results/large")
        yield Figure(f"`sweeps status` on {cells}", seconds, "s", detail=f"{peak:.0f} MB")


def finished(replications: int = 100) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        command = ("run", "seok2014", "--replications", str(replications))
        _sweeps(folder, *command)
        seconds, _, ray = min(_sweeps(folder, *command) for _ in range(3))
    if ray:
        raise RuntimeError("A finished sweep loaded Ray.")
    yield Figure(
        "A finished `seok2014`, run again", seconds, "s", at_most=3, detail="Ray is not even imported"
    )


def run() -> Iterator[Figure]:
    yield from large()
    yield from finished()
