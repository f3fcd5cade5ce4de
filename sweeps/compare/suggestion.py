"""The unlabelled rows most worth measuring."""

import numpy as np
from sklearn.base import clone

from ssrmodels import rows_to_label
from sweeps.compare.checks import wild_values
from sweeps.compare.columns import Request
from sweeps.compare.groups import MOST_COMPARED
from sweeps.compare.task import Encoded


def next_rows(data: Encoded, request: Request, count: int) -> np.ndarray:
    """Their places in the file, best first. None is mostly blank, or has a value wildly out of range."""
    y = data.roles.y
    sound = data.filled & ~np.isin(np.arange(len(y)), list(wild_values(data.X)))
    # A row with gaps would look like the mean in those columns, and teach nothing about them.
    complete = sound & np.isnan(y) & (np.isnan(data.X).mean(axis=1) <= 0.02)
    candidates = complete if complete.sum() >= count else sound & np.isnan(y)
    if not candidates.any():
        return np.empty(0, dtype=int)
    known = data.at_most(request.labelled, sound & np.isfinite(y), request.seed)
    rows = np.r_[known, data.at_most(max(MOST_COMPARED, count), candidates, request.seed)]
    grouping = data.grouping(np.ones(len(y), dtype=bool))
    X, groups = clone(data.preparation).fit_transform(data.X[rows]), grouping and data.codes(grouping)[rows]
    spectrum = data.preparation.spectrum or "auto"
    return rows[rows_to_label(X, y[rows], count, groups=groups, spectrum=spectrum, random_state=request.seed)]
