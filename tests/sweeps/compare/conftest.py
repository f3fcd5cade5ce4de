import numpy as np
import pandas as pd
import pytest

from sweeps.compare import compare


@pytest.fixture
def lab():
    """60 samples, of which every second has a value of `fat`."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "sample": [f"{i:03}" for i in range(60)],
            "site": rng.choice(["Zürich", "Bern", "Genève"], 60),
            "mass": rng.uniform(900, 2500, 60).round(2),
            "shift": rng.normal(size=60).round(4),
        }
    )
    fat = table.mass / 300 + np.sin(table["shift"]) + (table.site == "Bern") + rng.normal(0, 0.1, 60)
    table.attrs["truth"] = tuple(fat)
    return table.assign(fat=fat.round(3).where(table.index % 2 == 0))


@pytest.fixture
def compared(tmp_path):
    """Save a table or some bytes as `<name>.csv`, and compare a few quick models into the folder `name`."""

    def compared(table, name="a", **options):
        content = table if isinstance(table, bytes) else table.to_csv(index=False).encode()
        (file := tmp_path / f"{name}.csv").write_bytes(content)
        defaults = {"target": "fat", "models": "KRR", "report": False, "executor": "serial"}
        return compare(file, out=tmp_path / name, **defaults | options)

    return compared
