"""Simulated lab files, each with a flaw that real ones have. The target is noise alone, or has a real signal."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.signal import lfilter

# A file's other columns, every row's true value, and flags on the labelled rows.
Parts = tuple[pd.DataFrame, np.ndarray, np.ndarray]
FEATURES = 5


def _signal(rng: np.random.Generator, X: np.ndarray, real: bool) -> np.ndarray:
    """A linear or a curved function, with three times the noise's standard deviation."""
    X = X / X.std()
    linear, curved = X @ rng.normal(size=X.shape[1]), np.sin(X[:, 0]) + 0.3 * X[:, 1] ** 2 + 0.5 * X[:, 2]
    shape = linear if rng.random() < 0.5 else curved
    return 30 + real * 3 * (shape - shape.mean()) / shape.std()


def _noise(rng: np.random.Generator, rows: int) -> np.ndarray:
    kinds = rng.normal(size=rows), rng.standard_t(4, rows) / 2**0.5, rng.exponential(size=rows)
    return kinds[rng.integers(3)]


def _table(X: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(X.round(4)).add_prefix("x")


def _shuffled(rng: np.random.Generator, table: pd.DataFrame, y: np.ndarray, known: np.ndarray) -> Parts:
    rows = rng.permutation(len(y)) if rng.random() < 0.5 else np.arange(len(y))
    return table.iloc[rows].reset_index(drop=True), y[rows], known[rows]


def plain(rng: np.random.Generator, real: bool) -> Parts:
    """30 labels among 80 independent rows."""
    X = rng.normal(size=(80, FEATURES)) if rng.random() < 0.5 else rng.uniform(-1.7, 1.7, (80, FEATURES))
    return _table(X), _signal(rng, X, real) + _noise(rng, 80), np.arange(80) < 30


def time_order(rng: np.random.Generator, real: bool) -> Parts:
    """120 rows of slow series, with dates or without. The first half has labels, or a random half."""

    def slow(memory: float, *shape: int) -> np.ndarray:
        return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(220, *shape)), axis=0)[100:]

    memory = rng.uniform(0.8, 0.97)
    X = slow(memory, FEATURES)
    y, table = _signal(rng, X, real) + slow(rng.uniform(0, 0.7) if real else memory), _table(X)
    if rng.random() < 0.5:
        table.insert(
            0, "taken", pd.date_range("2024-01-01", periods=120, freq="8h").strftime("%d/%m/%Y %H:%M")
        )
    return table, y, (np.arange(120) if rng.random() < 0.75 else rng.permutation(120)) < 60


def repeat_scans(rng: np.random.Generator, real: bool) -> Parts:
    """Two to four scans each of 60 samples, 30 of them labelled. The ids tell nothing, and the lab may repeat too."""
    X, scans = rng.normal(size=(60, FEATURES)), rng.integers(2, 5)
    y = (_signal(rng, X, real) + _noise(rng, 60)).repeat(scans)
    y += rng.normal(0, 0.1, len(y)) * (rng.random() < 0.3)
    table = _table(X.repeat(scans, axis=0) + rng.normal(0, rng.uniform(0.01, 0.2), (len(y), FEATURES)))
    table.insert(0, "scan", [f"{code:05x}h" for code in rng.choice(16**5, len(y), replace=False)])
    return _shuffled(rng, table, y, np.arange(len(y)) < 30 * scans)


def batches(rng: np.random.Generator, real: bool) -> Parts:
    """6 to 12 labelled batches of 6 rows, and 10 new ones. Each shifts its features and its target. Half are named."""
    known = rng.integers(6, 13)
    batch = np.arange(known + 10).repeat(6)
    X = rng.normal(size=(len(batch), FEATURES)) + rng.normal(0, 2, (known + 10, FEATURES))[batch]
    y = _signal(rng, X, real) + 0.87 * rng.normal(size=known + 10)[batch] + 0.5 * _noise(rng, len(batch))
    table = _table(X).assign(lot=[f"L{number}" for number in batch]) if rng.random() < 0.5 else _table(X)
    return _shuffled(rng, table, y, batch < known)


def second_assay(rng: np.random.Generator, real: bool) -> Parts:
    """As `plain`, with a column that 20 unlabelled rows lack. With a real signal, it nearly gives the target away."""
    table, y, known = plain(rng, real)
    assay = real * 2 * y + rng.normal(0, 0.4, len(y))
    return table.assign(assay=np.where(np.arange(len(y)) < 60, assay, np.nan).round(2)), y, known


KINDS: dict[str, Callable[[np.random.Generator, bool], Parts]] = {
    "independent rows": plain,
    "time order": time_order,
    "repeat scans": repeat_scans,
    "batches": batches,
    "mistyped labels": plain,
    "second assay": second_assay,
}


def lab_file(kind: str, seed: int, real: bool) -> tuple[pd.DataFrame, np.ndarray]:
    """A file's table, with the target `y`, and every row's true value."""
    rng = np.random.default_rng([seed, real, list(KINDS).index(kind)])
    table, truth, known = KINDS[kind](rng, real)
    y = np.where(known, truth.round(2), np.nan)
    if kind == "mistyped labels":
        slips = rng.choice(np.flatnonzero(known), rng.integers(1, 3), replace=False)
        y[slips] *= rng.choice([0.1, 10], len(slips))
    return table.assign(y=y), truth
