"""All that a comparison found, as its report needs it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweeps.summary.printing.table import Table


@dataclass(frozen=True)
class Outcome:
    """`rows` has a line for each row of the file, in its order, with the columns below.

    id: as written, or the number from 1. prediction, lower, upper: the bounds may be NaN throughout.
    unlike_labelled, why: whether and why not to trust them. measured: NaN where unlabelled.
    held_out: by the model in use; NaN where unlabelled, and on labelled rows that no fold tested.
    suspect: why a labelled row was set aside, or "".

    `times` holds each row's date or number, under the name `time_name`; None if the rows have no time order.
    `relevance` is each column's share of what the model uses, by name; it may be empty. `wavelengths` gives, by
    name and in rising order, the position of those columns that form a spectrum. `next_rows` are the places
    in `rows` of those to measure next, best first. `findings` is the verdict in paragraphs, `table` the models'
    errors, and `reading` the lines on what was read. `rmse` is the error that the verdict quotes.
    """

    source: str
    target: str
    id_name: str
    model: str
    rmse: float
    rows: pd.DataFrame
    times: np.ndarray | None
    time_name: str | None
    relevance: pd.Series
    wavelengths: pd.Series
    next_rows: Sequence[int]
    findings: Sequence[str]
    table: Table
    reading: Sequence[str]
