"""Ray Tune's overhead, and scaling

Sweeps are timed as whole `sweeps run` commands on a local Ray, from Python's start to the printed table.
A first short run of `seok2014` sets the number of replications of the others.

- **Overhead** is the share of two workers' time that is not spent inside trials, on a run of `seok2014` of
  over two minutes. It takes in the imports, Ray's start, Tune, the commits and any idle wait at the end.
- **Two workers** are compared with `--workers 1` on the same sweep: many small replications of `seok2014`,
  and then one replication of a cross-validated SVR grid on thousands of rows.
- **A worker's memory** is its resident size plus the private pages of the child that computes for it. It is
  sampled five times a second during the first run.
- **The cost of a trial** is the driver's CPU time for each of many trials that only sleep. Sleeping needs no
  core, so this machine can hold as many workers as a small cluster.
- **The cores that one driver can feed** are extrapolated, since Tune's loop runs on one core. One limit is the
  length of a long sweep's trials over the cost of a trial. The other is the trials' time over all of the
  driver's CPU time in the long run, which also counts selecting and writing the cells. The lesser holds.
"""

import contextlib
import math
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import psutil

from benchmarks.figure import Figure
from sweeps.plan.blocks import _MOST_SECONDS
from sweeps.run import allotment, execute
from sweeps.run.resources import WORKER_BYTES

COMMAND = """
import atexit, time
from sweeps.cli import main
atexit.register(lambda: print(time.process_time()))
main()
"""

LARGE = """
from ssrmodels import SVR, GridCV
from sweeps import Sweep, powers_of_two, synthetic

data = synthetic("friedman", rows={rows}, sd=1.0, test=1000)
svr = GridCV(SVR(), {{"C": powers_of_two(-3, 8), "sigma2": powers_of_two(0, 9)}}, scale=True)
sweep = Sweep({{"friedman": data}}, {{"SVR": svr}}, folds=10)
"""


@dataclass(frozen=True)
class _Run:
    """Seconds of the whole command, inside its trials, and of the driver's CPU."""

    wall: float
    trials: float
    driver: float
    worker_bytes: int


def _sweep(script: str, replications: int, workers: int, watch: bool = False) -> _Run:
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryFile("w+") as output:
        options = ["--out", out, "--replications", str(replications), "--workers", str(workers)]
        start, peak = time.perf_counter(), 0
        with psutil.Popen(
            [sys.executable, "-c", COMMAND, "run", script, *options], stdout=output, stderr=output
        ) as driver:
            while watch and driver.poll() is None:
                peak = max(peak, _largest_worker(driver))
                time.sleep(0.2)
        wall = time.perf_counter() - start
        output.seek(0)
        if driver.returncode:
            raise RuntimeError(output.read())
        trials = pd.read_parquet(Path(out, "timings")).seconds.sum()
        return _Run(wall, trials, float(output.read().split()[-1]), peak)


def _largest_worker(driver: psutil.Process) -> int:
    sizes = [0]
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in driver.children(recursive=True):
            if process.name().startswith("ray::"):
                private = sum(child.memory_full_info().uss for child in process.children())
                sizes.append(process.memory_info().rss + private)
    return max(sizes)


@dataclass(frozen=True)
class _Nap:
    """Both the work and its block."""

    seconds: float
    memory = 0
    script = None
    files = ()

    def run(self, block: "_Nap") -> None:
        time.sleep(block.seconds)

    def split(self) -> tuple[()]:
        return ()

    def fail(self, block: "_Nap", error: str) -> None:
        raise RuntimeError(error)


def _cost_of_a_trial(workers: int, trials: int) -> float:
    """Seconds of the driver's CPU, over the second half of the trials, when the workers have all started."""
    nap, clock = _Nap(0.03 * workers), []
    with patch.multiple(allotment, cpus=lambda: workers, memory=lambda: 2 * workers * WORKER_BYTES):
        execute(nap, [nap] * trials, lambda _: clock.append(time.process_time()))
    return (clock[-1] - clock[trials // 2]) / (trials - 1 - trials // 2)


def _doubling(work: str, script: str, replications: int) -> Figure:
    one, two = (_sweep(script, replications, workers) for workers in (1, 2))
    detail = f"{two.wall:.1f} s against {one.wall:.1f} s"
    detail += f"; side by side, the trials took {two.trials / one.trials:.2f}× as long"
    return Figure(work, one.wall / two.wall, at_least=1.8, detail=detail)


def run(seconds: float = 90.0, rows: int = 6000, workers: int = 16) -> Iterator[Figure]:
    """`seconds` is one worker's time on the small replications. The long sweep has over three times that work."""
    first = _sweep("seok2014", 20, workers=2, watch=True)
    yield Figure("A worker's memory on `seok2014`", first.worker_bytes / 1e6, "MB", at_most=500)

    replications = math.ceil(20 * seconds / first.trials)
    yield _doubling(f"Two workers against one, {replications} replications", "seok2014", replications)

    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "large.py")).write_text(LARGE.format(rows=rows))
        yield _doubling(f"Two workers against one, one replication of {rows:,} rows", str(script), 1)

    long = _sweep("seok2014", math.ceil(3.2 * replications), workers=2)
    yield Figure(
        f"Overhead on a sweep of {long.wall:.0f} s",
        100 * (1 - long.trials / (2 * long.wall)),
        "%",
        at_most=5,
        detail=f"{long.trials:.1f} s in trials, on two workers",
    )

    cost = _cost_of_a_trial(workers, trials=25 * workers)
    yield Figure(f"The driver's cost of a trial, with {workers} workers", 1000 * cost, "ms")
    by_trials, by_cells = _MOST_SECONDS / cost, long.trials / long.driver
    yield Figure(
        "Cores that one driver can feed on `seok2014`",
        min(by_trials, by_cells),
        "cores",
        detail=f"Tune allows {by_trials:.0f} with trials of {_MOST_SECONDS:.0f} s; storing the cells, {by_cells:.0f}",
    )
