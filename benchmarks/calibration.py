"""Does `sweeps compare` keep its promises?

The command runs on 200 simulated files of each kind in `benchmarks/lab_files.py`, and is told nothing but the target.
In half of them that is pure noise, and in half a linear or curved signal of three times the noise's size. To save time
only GP, which is nearly always the model in use, is compared with the mean; 40 more files have every model.

Coverage is the share of the unlabelled rows whose hidden value lies within its bounds; with a second assay, of those
that lack it. The quoted error is set against the RMSE on the unlabelled rows that are not flagged.

The real check is the hourly log of `AirQualityUCI.csv`, if `SWEEPS_DATA` holds it. The first half keeps its reference
values of CO, of which 300 are learnt from, and the later half is predicted from the sensors and the weather.
"""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.parallel import Parallel, delayed

from benchmarks.figure import Figure
from benchmarks.lab_files import KINDS, lab_file
from sweeps import read_table
from sweeps.compare import compare

FILES = 200


def outcome(table: pd.DataFrame, truth: np.ndarray, **options: Any) -> dict[str, float]:
    """What the command claimed of a file whose target is `y`, and what was true."""
    with tempfile.TemporaryDirectory() as scratch:
        table.to_csv(file := Path(scratch, "file.csv"), index=False)
        found = compare(file, "y", Path(scratch, "out"), executor="serial", report=False, **options)
    rows, verdict = found.predictions.assign(truth=truth)[table.y.isna() & np.isfinite(truth)], found.verdict
    actual = np.sqrt(((rows.prediction - rows.truth)[~rows.unlike_labelled] ** 2).mean())
    covered = rows.truth.between(rows.lower, rows.upper)
    return {
        "coverage": covered[table.assay.isna()].mean() if "assay" in table else covered.mean(),
        "flagged": rows.unlike_labelled.mean(),
        "over_mean": verdict.over_mean.answer == "yes",
        "unlabelled": verdict.unlabelled is not None and verdict.unlabelled.answer == "yes",
        "quoted": verdict.rmse,
        "actual": actual,
    }


def outcomes(kind: str, files: int, jobs: int = -1, **options: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Of the files with noise alone, and of those with a signal."""
    tables = [lab_file(kind, seed, real) for real in (False, True) for seed in range(files // 2)]
    found = pd.DataFrame(Parallel(n_jobs=jobs)(delayed(outcome)(*each, **options) for each in tables))
    return found[: files // 2], found[files // 2 :]


def share(work: str, values: pd.Series, **goal: float) -> Figure:
    detail = f"standard error {100 * values.sem():.1f}, over {len(values)} files"
    return Figure(work, 100 * values.mean(), "%", detail=detail, **goal)


def figures(kind: str, noise: pd.DataFrame, signal: pd.DataFrame) -> Iterator[Figure]:
    both = pd.concat([noise, signal])
    goal = {"at_least": 87, "at_most": 95} if kind == "independent rows" else {"at_least": 85}
    yield share(f"{kind}: a gain is claimed on noise", noise.over_mean, at_most=5)
    yield share(f"{kind}: a real signal is found", signal.over_mean, at_least=80)
    yield share(f"{kind}: 90% intervals cover", both.coverage, **goal)
    ratio = np.exp(np.log(both.quoted / both.actual).mean())
    detail = f"geometric mean; {both.flagged.mean():.1%} of the rows are flagged"
    yield Figure(f"{kind}: the quoted RMSE over the actual one", ratio, detail=detail)


def air_quality(file: Path) -> Iterator[Figure]:
    log = read_table(file, missing=-200, text=["Date", "Time"])
    table = log.drop(columns=log.filter(like="(GT)").columns)
    table["y"] = log["CO(GT)"].where(log.index < len(log) / 2)
    found = outcome(table, log["CO(GT)"].to_numpy(), models="GP", labelled=300)
    yield Figure("air quality, later rows: 90% intervals cover", 100 * found["coverage"], "%", at_least=85)
    detail = "{quoted:.2f} against {actual:.2f}; {flagged:.0%} of the rows are flagged".format(**found)
    yield Figure(
        "air quality: the quoted RMSE over the actual one", found["quoted"] / found["actual"], detail=detail
    )


def run() -> Iterator[Figure]:
    for kind in KINDS:
        yield from figures(kind, *outcomes(kind, FILES, models="GP"))
    noise, signal = outcomes("independent rows", 40)
    yield share("every model: a gain is claimed on noise", noise.over_mean, at_most=5)
    yield share("every model: useless unlabelled rows are said to help", signal.unlabelled, at_most=5)
    if (file := Path(os.environ.get("SWEEPS_DATA", "."), "AirQualityUCI.csv")).exists():
        yield from air_quality(file)
