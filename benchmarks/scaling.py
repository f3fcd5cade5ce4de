"""Ray Tune's overhead, and scaling

Sweeps are timed as whole `sweeps run` commands on a local Ray, from Python's start to the printed table.

- **Overhead** is the share of two workers' time that is not spent inside trials, on a run of `seok2014` of about
  five minutes. It takes in the imports, Ray's start, Tune, the commits and any idle wait at the end.
- **Two workers** are compared with two serial commands side by side, each with half of the work. For the many
  replications, those run a tenth of them, and their time is scaled up but for their start. For the one large
  replication, each has every other kernel width.
- **The driver's capacity** is measured with real Tune, real commits and workers that replay. One trial of `seok2014`
  is computed, of the size that the planner gives a long sweep on that many cores. Each worker then sleeps, and returns
  that trial's output under new replication numbers. It writes the files itself, or hands them to the driver.
- **The cores that one driver feeds** are extrapolated: the real trial's CPU time over the driver's for a trial, on
  all of its threads, as if they shared one core. The larger of the two measurements is taken. Tune also looks
  through every running trial twice for each result, so the time to look through that many unfinished calls is added.
  The network, a shared disk's speed and Ray's own scheduler are not measured.
"""

import io
import itertools
import math
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import ray

from benchmarks.figure import Figure, seconds
from sweeps.plan import blocks
from sweeps.plan.definition import define
from sweeps.run import driver, local_ray
from sweeps.run.executors import Executor
from sweeps.run.trial import Computed, Trials
from sweeps.store import Store
from sweeps.store.folder import Folder
from sweeps.studies.seok2014 import sweep as seok

LARGE = """
from ssrmodels import SVR, GridCV
from sweeps import Sweep, powers_of_two, synthetic

data = synthetic("friedman", rows={rows}, sd=1.0, test=1000)
svr = GridCV(SVR(), {{"C": powers_of_two(-3, 8), "sigma2": powers_of_two(0, 9)[{widths}]}}, scale=True)
sweep = Sweep({{"friedman": data}}, {{"SVR": svr}}, folds=10)
"""


@dataclass(frozen=True)
class _Timed:
    """Seconds of the commands, of the slowest one's computing, and inside all trials."""

    wall: float
    computing: float
    trials: float


def _side_by_side(scripts: list[str], replications: int, option: str) -> _Timed:
    with tempfile.TemporaryDirectory() as folder:
        outs, start = [f"{folder}/{n}" for n in range(len(scripts))], time.perf_counter()
        command = [sys.executable, "-m", "sweeps.cli", "run", f"--replications={replications}", option]
        running = [
            subprocess.Popen([*command, script, "--out", out], stdout=subprocess.DEVNULL)
            for script, out in zip(scripts, outs, strict=True)
        ]
        if any([process.wait() for process in running]):  # noqa: C419  (each has to be waited for)
            raise RuntimeError("A sweep failed.")
        wall = time.perf_counter() - start
        computing = max(Store(out).manifest["runs"][-1]["seconds"] for out in outs)
        return _Timed(wall, computing, sum(pd.read_parquet(f"{out}/timings").seconds.sum() for out in outs))


def _against_processes(work: str, workers: float, processes: float) -> Figure:
    detail = f"{workers:.1f} s against {processes:.1f} s"
    return Figure(
        f"Two workers against two processes, {work}", 100 * processes / workers, "%", 90, None, detail
    )


def _many_replications(length: float) -> Iterator[Figure]:
    first = _side_by_side(["seok2014"] * 2, 10, "--executor=serial")
    each = math.ceil(10 * (length / 10) / (first.trials / 2))
    pair = _side_by_side(["seok2014"] * 2, each, "--executor=serial")
    long = _side_by_side(["seok2014"], 20 * each, "--workers=2")
    overhead, detail = (
        100 * (1 - long.trials / (2 * long.wall)),
        f"{long.trials:.1f} s in trials, on two workers",
    )
    yield Figure(f"Overhead on a sweep of {long.wall:.0f} s", overhead, "%", at_most=5, detail=detail)
    yield _against_processes(f"{20 * each} replications", long.wall, pair.wall + 9 * pair.computing)


def _one_replication(rows: int) -> Figure:
    with tempfile.TemporaryDirectory() as folder:
        scripts = [f"{folder}/large{n}.py" for n in range(3)]
        for script, widths in zip(scripts, (":", "0::2", "1::2"), strict=True):
            Path(script).write_text(LARGE.format(rows=rows, widths=widths))
        whole = _side_by_side(scripts[:1], 1, "--workers=2")
        halves = _side_by_side(scripts[1:], 1, "--executor=serial")
    return _against_processes(f"one replication of {rows:,} rows", whole.wall, halves.wall)


def _real_trial(cores: int) -> tuple[blocks.Block, Computed]:
    """Of as many whole replications as a long sweep's trial holds on that many cores."""
    definition = define(seok)
    layout = definition.layout
    with tempfile.TemporaryDirectory() as out:
        store = seok.with_settings(replications=2).run(out, executor="serial", progress=False).store
        columns, each = store.manifest["columns"], store.read("timings")["cpu_seconds"].to_numpy().sum() / 2
    cells = sum(layout.sizes) * len(layout.datasets)
    replications = np.arange(min(int(cores * blocks._DRIVER_SECONDS / each), blocks._MOST_CELLS // cells))
    parts = tuple(
        blocks.priced(definition, d, m, replications, range(layout.sizes[m]))
        for d, m in np.ndindex(layout.first_unit.shape)
    )
    block = blocks.Block(parts, (layout.datasets, layout.methods))
    outcome = Trials.of(definition, columns, None).run(block)
    assert isinstance(outcome, Computed)
    return block, outcome


@dataclass(frozen=True)
class _Replay:
    """Work that returns one outcome again and again. Given `location`, it writes the files there itself."""

    outcome: Computed
    location: str | None
    sleep: float
    script = None
    files = ()

    def run(self, block: blocks.Block) -> Computed:
        time.sleep(self.sleep)
        shift, real = int(block.parts[0].replications[0]), self.outcome
        at = real.contenders.schema.get_field_index("replication")
        field = real.contenders.field(at)
        return replace(
            real,
            parcel=real.parcel.staged(Folder(self.location)) if self.location else real.parcel,
            contenders=real.contenders.set_column(at, field, pc.add(real.contenders[at], shift)),
            parts=[(d, m, some + shift, cells, took) for d, m, some, cells, took in real.parts],
        )

    def fail(self, block: blocks.Block, error: str) -> Computed:
        raise RuntimeError(error)


class _Measured(Exception):
    """Ends a replay, whose files repeat each other."""


class _Replaying(Executor):
    """Counts the driver's CPU time over `trials` trials, once every worker has begun."""

    def __init__(self, workers: int, block: blocks.Block, replay: _Replay, trials: int) -> None:
        super().__init__(workers=workers)
        self._block, self._replay, self._trials, self._numbers = block, replay, trials, itertools.count()
        self.clock: list[np.ndarray] = []

    def run(self, work: Any, take: Any, commit: Any, seconds: float, inline: bool = False) -> None:
        def shifted(cores: int) -> blocks.Block:
            take(cores)
            shift = next(self._numbers) * len(self._block.parts[0].replications)
            parts = tuple(replace(part, replications=part.replications + shift) for part in self._block.parts)
            return replace(self._block, parts=parts)

        def counted(outcome: Computed) -> None:
            commit(outcome)
            self.clock.append(
                np.array([time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_stime])
            )
            if len(self.clock) > self.cores + self._trials:
                raise _Measured

        super().run(self._replay, shifted, counted, seconds)


def _cost_of_a_trial(
    block: blocks.Block, outcome: Computed, direct: bool, workers: int, trials: int
) -> np.ndarray:
    """Seconds of CPU: in all, and in the kernel."""
    sweep = seok.with_settings(replications=len(block.parts[0].replications) * (trials + 3 * workers))
    with tempfile.TemporaryDirectory() as out:
        executor = _Replaying(
            workers, block, _Replay(outcome, out if direct else None, 0.05 * workers), trials
        )
        try:
            driver.run(sweep, Folder(out), executor, (), False, False)
        except _Measured:
            return (executor.clock[-1] - executor.clock[-1 - trials]) / trials
    raise RuntimeError("The replay ended early.")


def _cost_of_looking(calls: int) -> float:
    """What Tune does in each step of its loop, with that many trials running."""
    sleeper = ray.remote(type("Sleeper", (), {"sleep": lambda _: time.sleep(600)})).remote()
    running = [sleeper.sleep.remote() for _ in range(calls)]
    cost = seconds(lambda: (random.shuffle(list(set(running))), ray.wait(running, timeout=0)))
    ray.kill(sleeper)
    return cost


def _capacity(cores: int, direct: bool, workers: tuple[int, ...], trials: int) -> Figure:
    block, outcome = _real_trial(cores)
    took = pd.read_parquet(io.BytesIO(outcome.parcel.files["timings"])).cpu_seconds.sum()
    costs, kernel = np.transpose(
        [_cost_of_a_trial(block, outcome, direct, count, trials) for count in workers]
    )
    looking = 2 * _cost_of_looking(cores)
    size = outcome.contenders.nbytes + (0 if direct else sum(map(len, outcome.parcel.files.values())))
    measured = " and ".join(f"{1e3 * cost:.1f} ms with {n}" for cost, n in zip(costs, workers, strict=True))
    return Figure(
        f"Cores that one driver feeds, where workers {'reach' if direct else 'do not reach'} the output",
        took / (max(costs) + looking),
        "cores",
        at_least=cores,
        detail=f"a trial of {block.n_cells:,} cells and {took:.1f} s brings the driver {size / 1e6:.2f} MB, and "
        f"costs it {measured} workers, plus {1e3 * looking:.1f} ms for {cores:,}; "
        f"{kernel.sum() / costs.sum():.0%} of that is in the kernel",
    )


def capacity(workers: tuple[int, ...] = (4, 12), trials: int = 60) -> Iterator[Figure]:
    with local_ray.scratch_folder() as scratch, local_ray.started(max(workers), 2**30, scratch):
        yield _capacity(2000, True, workers, trials)
        yield _capacity(300, False, workers, trials)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    yield Figure(
        "The driver's peak memory in those runs", peak / 1e6, "MB", detail="with the real trials' own"
    )


def run(length: float = 300.0, rows: int = 8000) -> Iterator[Figure]:
    yield from _many_replications(length)
    yield _one_replication(rows)
    yield from capacity()
