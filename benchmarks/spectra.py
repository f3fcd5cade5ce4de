"""Simulated near-infrared spectra, as a chemist's file holds them."""

import numpy as np
import pandas as pd


def spectra(
    rows: int = 530, labelled: int = 30, channels: int = 700, seed: int = 0
) -> tuple[pd.DataFrame, np.ndarray]:
    """A table of mixtures of five absorbers under random scatter, and every row's true protein content."""
    rng = np.random.default_rng(seed)
    axis = np.linspace(0, 1, channels)
    peaks = np.exp(-(((axis - rng.uniform(size=(5, 4, 1))) / rng.uniform(0.02, 0.1, (5, 4, 1))) ** 2))
    amounts = rng.dirichlet(np.full(5, 8.0), rows)
    absorbance = rng.normal(1, 0.08, (rows, 1)) * (amounts @ peaks.sum(axis=1)) + rng.normal(
        0.3, 0.03, (rows, 1)
    )
    absorbance += rng.normal(0, 0.002, absorbance.shape)
    protein = (50 * amounts[:, 0] + rng.normal(0, 0.3, rows)).round(2)
    table = pd.DataFrame(absorbance.round(6), columns=[str(1100 + 2 * j) for j in range(channels)]).copy()
    table.insert(0, "protein", np.where(rng.permutation(rows) < labelled, protein, np.nan))
    table.insert(0, "sample", [f"S{i + 1:04}" for i in range(rows)])
    return table, protein
