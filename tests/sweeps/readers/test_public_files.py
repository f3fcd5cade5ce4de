"""Public files, each against pandas or SciPy told exactly how to read it."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io.arff import loadarff

from sweeps.readers import read_table

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pandas", "ignore:.*skipped as a title")


def bare(file):
    return pd.read_csv(file, header=None, na_values="?")


def spaced(file):
    return pd.read_csv(file, header=None, na_values="?", sep=r"\s+")


def workbook(file, **options):
    return pd.read_excel(file, engine="calamine", **options).dropna(how="all").dropna(how="all", axis=1)


def air_quality(file):
    return pd.read_csv(file, sep=";", decimal=",").dropna(how="all").dropna(how="all", axis=1)


def arff(file):
    return pd.DataFrame(loadarff(file)[0]).map(lambda v: v.decode() if isinstance(v, bytes) else v)


def libsvm(file):
    rows = [dict(pair.split(":") for pair in f"0:{line}".split()) for line in file.read_text().splitlines()]
    return pd.DataFrame(rows).astype(float).fillna(0).sort_index(axis=1)


FILES = {
    "AirQualityUCI.csv": ((9357, 15), air_quality),
    "Concrete_Data.xls": ((1030, 9), workbook),
    "ENB2012_data.xlsx": ((768, 10), workbook),
    "Folds5x2_pp.xlsx": ((9568, 5), workbook),
    "abalone.data": ((4177, 9), bare),
    "airfoil_self_noise.dat": ((1503, 6), spaced),
    "auto-mpg.data": ((398, 9), spaced),
    "autompg.arff": ((398, 8), arff),
    "corn.csv": ((80, 709), pd.read_csv),
    "data_akbilgic.xlsx": ((536, 10), lambda file: workbook(file, header=1).astype({"date": str})),
    "imports-85.data": ((205, 26), bare),
    "machine.data": ((209, 10), bare),
    "mpg_scale.txt": ((392, 8), libsvm),
    "servo.data": ((167, 5), bare),
    "tecator.arff": ((240, 125), arff),
    "winequality-red.csv": ((1599, 12), lambda file: pd.read_csv(file, sep=";")),
    "wpbc.data": ((198, 35), bare),
    "yacht_hydrodynamics.data": ((308, 7), spaced),
}


@pytest.mark.parametrize("name", FILES)
def test_rows_and_values(name):
    file = Path(os.environ.get("SWEEPS_DATA", "")) / name
    if not file.exists():
        pytest.skip(f"needs {name} in the folder that SWEEPS_DATA names")
    shape, reference = FILES[name]
    table = read_table(file)
    assert table.shape == shape
    for (_, ours), (_, theirs) in zip(table.items(), reference(file).items(), strict=True):
        if theirs.dtype.kind in "if":
            np.testing.assert_allclose(ours, theirs, rtol=1e-14)
        else:
            assert ours.fillna("").tolist() == theirs.fillna("").tolist()
