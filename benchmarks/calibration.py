"""Does `sweeps compare` keep its promises?

The whole command, with its default models and without the report, runs on 400 simulated files. Each has 30 labelled
and 50 unlabelled rows, of 5 independent features that are uniform or normal.

- In 200 files the target is pure noise: normal, heavy-tailed or skewed, in turn.
- In 200 it is a linear or a curved function of the features, plus such noise. Where independent features lie says
  nothing of the target, so the unlabelled rows are useless.

Coverage is the share of the unlabelled rows whose hidden value lies within its bounds. The quoted error is set against
the RMSE on those rows. The files are shared among all cores.
"""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.utils.parallel import Parallel, delayed

from benchmarks.figure import Figure
from sweeps.compare import compare

FILES, LABELLED, ROWS, FEATURES = 200, 30, 80, 5


def simulate(seed: int, signal: bool) -> tuple[pd.DataFrame, np.ndarray]:
    """A file's table, and the values of its blank cells."""
    rng = np.random.default_rng([seed, signal])
    X = rng.normal(size=(ROWS, FEATURES)) if seed % 4 < 2 else rng.uniform(-1.7, 1.7, (ROWS, FEATURES))
    noise = (rng.normal(size=ROWS), rng.standard_t(4, ROWS) / 2**0.5, rng.exponential(size=ROWS))[seed % 3]
    shape = (
        X @ rng.normal(size=FEATURES) if seed % 2 else np.sin(X[:, 0]) + 0.3 * X[:, 1] ** 2 + 0.5 * X[:, 2]
    )
    y = signal * 3 * shape / shape.std() + noise
    table = pd.DataFrame(X).add_prefix("x").assign(y=np.where(np.arange(ROWS) < LABELLED, y, np.nan))
    return table, y[LABELLED:]


def outcome(seed: int, signal: bool, models: Sequence[str] = ()) -> dict[str, float]:
    """What the command claimed of a file, and what was true."""
    table, truth = simulate(seed, signal)
    with tempfile.TemporaryDirectory() as scratch:
        table.to_csv(file := Path(scratch, "file.csv"), index=False)
        out = Path(scratch, "out")
        found = compare(file, "y", out, models=models, executor="serial", report=False, seed=seed)
    blank, verdict = found.predictions[LABELLED:], found.verdict
    assert verdict.unlabelled is not None
    actual = np.sqrt(np.mean((blank.prediction - truth) ** 2))
    return {
        "coverage": np.mean((blank.lower <= truth) & (truth <= blank.upper)),
        "flagged": blank.unlike_labelled.mean(),
        "over_mean": verdict.over_mean.answer == "yes",
        "unlabelled": verdict.unlabelled.answer == "yes",
        "within": verdict.rmse_interval[0] <= actual <= verdict.rmse_interval[1],
        "quoted": verdict.rmse / actual,
        "flattering": found.table.frame.rmse.min() / actual,
    }


def figures(noise: pd.DataFrame, signal: pd.DataFrame) -> Iterator[Figure]:
    def share(work: str, values: pd.Series, **goal: float) -> Figure:
        detail = f"standard error {100 * values.sem():.1f}, over {len(values)} files"
        return Figure(work, 100 * values.mean(), "%", detail=detail, **goal)

    yield share("90% intervals cover, with a real signal", signal.coverage, at_least=87, at_most=95)
    yield share("90% intervals cover, on pure noise", noise.coverage, at_least=87, at_most=95)
    yield share("gain over the mean claimed, on pure noise", noise.over_mean, at_most=5)
    yield share("gain from useless unlabelled rows claimed", signal.unlabelled, at_most=5)
    yield share("gain over the mean found, with a real signal", signal.over_mean)
    yield share("ordinary rows flagged as unlike the labelled ones", signal.flagged)
    both = pd.concat([noise, signal])
    yield share("the quoted RMSE's 95% interval holds the actual one, itself an estimate", both.within)
    quoted, flattering = np.exp(np.log(both[["quoted", "flattering"]]).mean())
    detail = f"geometric mean; the table's least RMSE gives {flattering:.2f}"
    yield Figure("the winner's quoted RMSE over its actual one", quoted, detail=detail)


def run() -> Iterator[Figure]:
    def outcomes(signal: bool) -> pd.DataFrame:
        return pd.DataFrame(Parallel(n_jobs=-1)(delayed(outcome)(seed, signal) for seed in range(FILES)))

    return figures(outcomes(signal=False), outcomes(signal=True))
