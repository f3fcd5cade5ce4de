import numpy as np
import pytest

from sweeps import Sample
from tests.sweeps.sweeping import Shifted, run, small


@pytest.mark.parametrize(("rows", "files"), [(20, 1), (20_000, 3)])
def test_batches_are_merged_only_if_they_are_small_in_memory(rows, files, tmp_path, monkeypatch):
    monkeypatch.setattr("sweeps.store.writer._MANY_FILES", 1)
    monkeypatch.setattr("sweeps.store.writer._MERGED_BYTES", 1_000_000)
    X, y = np.zeros((rows, 1)), np.r_[np.arange(9.0), np.full(rows - 9, np.nan)]
    for replications in (1, 2, 3):
        data = {"mostly unlabelled": Sample(X, y, X[:9], y[:9])}
        run(small(data=data, methods={"mean": Shifted()}, replications=replications), tmp_path)
    assert len(list(tmp_path.glob("cells/*"))) == files
