"""Columns that name or date the rows, and measure nothing."""

import re
from collections.abc import Sequence

import numpy as np

from sweeps.readers.table import Table, fold

_ID = re.compile(r"(.* )?(id|uuid|barcode)|(sample|specimen|record|serial|row)( (no|nr|number|name|code|#))?")
# These also name real quantities (NO, a refractive index), so their values must look like ids too.
_MAYBE_ID = re.compile(r"no|nr|num|number|#|index|idx|code|key|obs|case|(unnamed:|column) \d+")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = rf"(?i)\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d\d?:\d\d|\d\d?[-. ]+{_MONTH}[-., ]+\d|{_MONTH}[-. ]+\d"


def is_id(table: Table, name: str) -> bool:
    cells = table.columns[name]
    is_first = name == next(iter(table.columns))
    head = [str(cell) for cell in cells[:20].to_pylist() if cell not in ("", None)]
    # Most columns hold measurements, which this settles at a glance.
    if any(re.fullmatch(r"-?\d+[.,]\d*[1-9]\d*", cell) for cell in head) and _spaced(name) != "id":
        return False
    if _ID.fullmatch(_spaced(name)) or _spaced(name).replace(" ", "") == "sampleid":
        return True
    words = table.words(name)
    if words.isna().any() or words.nunique() < 0.95 * len(words):
        return False
    if not table.is_numeric(name):
        return len(words) > 3 and not words.str.contains(DATE).all()
    if not words.str.fullmatch(r"\d+").all():
        return is_first and bool(words.str.fullmatch(r"\d+[A-Za-z]?").all())
    values = words.astype(float).to_numpy()
    dense = np.ptp(values) < 2 * len(values) and (len(values) >= 20 or np.all(np.abs(np.diff(values)) == 1))
    serial = is_first and table.width is not None and np.median(values) >= 1e5
    return bool(dense or serial or _MAYBE_ID.fullmatch(_spaced(name)))


def best_id(table: Table, ids: Sequence[str]) -> str:
    """Of the ids that tell most rows apart, a name says more than a row number does."""
    return min(
        ids, key=lambda n: (-table.words(n).nunique(), not _ID.fullmatch(_spaced(n)), table.is_numeric(n))
    )


def _spaced(name: str) -> str:
    """SampleID and sample_id as "sample id"."""
    return fold(re.sub(r"(?<=[a-z])(?=I[Dd]\b|No\b|Name\b)|[_.-]", " ", name))
