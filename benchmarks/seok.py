"""Seok's study

The work is the SVR and S3VR part of `seok2014`: every cell's ten folds and its test error, with a pilot tuned afresh
in each fold. The peer is [a hand-tuned loop](../benchmarks/seok_loop.py) over `sklearn.svm._libsvm.fit`, with
precomputed kernels and libsvm's default tolerance, on the same samples, folds and grids. Our fits are exact and
checked, and OSQP confirms each selected one.

- **One core:** `Sweep.run` with the serial executor, Parquet included, in a process that has loaded the solver.
- **The whole command:** `sweeps run` as a new process on two cores, from Python's start and Ray's to the printed
  table. The loop runs as a new process with two workers.

So that it finishes, the loop runs 5 of the 100 replications, and its time is scaled up, but for its imports.
The whole study adds ν-TWSVR, for which libsvm has no solver.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import seok_loop
from benchmarks.figure import Figure, once
from ssrmodels import warm_up
from ssrmodels.core.folds import assign_folds
from sweeps.plan.definition import make_source
from sweeps.studies import seok2014

_SAMPLED = 5
sweep = replace(
    seok2014.sweep, methods={name: seok2014.sweep.methods[name] for name in ("SVR", "S3VR")}, published={}
)


def samples(replications: int) -> Iterator[tuple[np.ndarray, ...]]:
    for name in sweep.data:
        source = make_source(sweep, name)
        for replication in range(replications):
            sample, seed = source.sample(replication), source.search_seed(replication)
            folds = (assign_folds(np.zeros(labels), None, sweep.folds, seed) for labels in (20, 18))
            yield sample.X, sample.y, sample.y_test, *folds


def _process(*arguments: str | Path) -> float:
    return once(lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True))[0]


def run() -> Iterator[Figure]:
    share = sweep.replications / _SAMPLED
    warm_up()
    with tempfile.TemporaryDirectory() as scratch:
        with threadpool_limits(1):
            serial = {"executor": "serial", "progress": False}
            replace(seok2014.sweep, replications=1).run(Path(scratch, "warm"), **serial)
            ours, results = once(lambda: sweep.run(Path(scratch, "one"), **serial))
            twin = once(lambda: seok2014.sweep.run(Path(scratch, "one"), **serial))[0]
            theirs, errors = once(lambda: [seok_loop.replication(*sample) for sample in samples(_SAMPLED)])
        same = results.selected.query(f"replication < {_SAMPLED}").groupby("method").mse.mean()
        svr, s3vr = np.mean(errors, axis=0)
        agreement = f"mean MSEs {same['SVR']:.4f} and {same['S3VR']:.4f}, against {svr:.4f} and {s3vr:.4f}"
        detail = f"{ours:.1f} s against {share * theirs:.0f} s; {agreement}"
        yield Figure("One core", share * theirs / ours, at_least=30, detail=detail)
        yield Figure(
            "The whole study, one core", ours + twin, "s", at_most=23, detail=f"ν-TWSVR {twin:.1f} s"
        )

        np.savez(
            file := Path(scratch, "samples.npz"), *(array for each in samples(_SAMPLED) for array in each)
        )
        imports = _process("-c", "import benchmarks.seok_loop")
        theirs = imports + share * (_process("-m", "benchmarks.seok_loop", file) - imports)
        (script := Path(scratch, "part.py")).write_text(
            "from dataclasses import replace\nfrom sweeps.studies.seok2014 import sweep\n"
            "sweep = replace(sweep, methods={name: sweep.methods[name] for name in ('SVR', 'S3VR')})"
        )
        ours = _process("-m", "sweeps.cli", "run", script, "--out", Path(scratch, "two"), "--workers", "2")
        detail = f"{ours:.1f} s against {theirs:.0f} s"
        yield Figure("The whole command, two cores", theirs / ours, at_least=10, detail=detail)
