"""Regression sets of the UCI Machine Learning Repository (CC BY 4.0), and how each is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

import pandas as pd

from sweeps.datasets.arguments import check_choice
from sweeps.datasets.download import PublicFile, fetch
from sweeps.datasets.rows import Rows, Source, as_rows

REPOSITORY = "https://archive.ics.uci.edu/ml/machine-learning-databases/"
COMMAS = {"header": None, "na_values": "?"}
SPACES = {**COMMAS, "sep": r"\s+"}


@dataclass(frozen=True)
class UciSet:
    """`target` and `drop` are column positions. `layout` holds pandas' options for the file."""

    file: PublicFile
    credit: str
    layout: Mapping[str, Any] = field(default_factory=dict)
    target: int = -1
    drop: tuple[int, ...] = ()


def _file(address: str, sha256: str, name: str | None = None) -> PublicFile:
    return PublicFile(name or PurePosixPath(address).name, sha256, REPOSITORY + address)


_ENERGY = _file("00242/ENB2012_data.xlsx", "0089fcffc1415e41e2ff63730cca5280efe54fc43d722dfde1b0aaa808e35dc4")

UCI_SETS = {
    "servo": UciSet(
        _file("servo/servo.data", "f1d383dbb72bafd82df227483f7de3dd0a06cbd6a6329f91d656babe400f4acf"),
        "K. Ulrich",
        COMMAS,
    ),
    "auto-mpg": UciSet(
        _file("auto-mpg/auto-mpg.data", "48b830e11feee5572525f8f1691ddb9d38d3d7b7063edcd8fca672c2a5e17d8d"),
        "StatLib; R. Quinlan",
        SPACES,
        target=0,
        drop=(8,),
    ),
    "machine-cpu": UciSet(
        _file(
            "cpu-performance/machine.data", "c95f0e52fb8381a14a24aa7e9f4b50f72a08639ecfd8cc619ab779919dbd448b"
        ),
        "P. Ein-Dor, J. Feldmesser",
        COMMAS,
        target=8,
        drop=(0, 1, 9),  # The last column is the authors' own prediction.
    ),
    "auto-price": UciSet(
        _file("autos/imports-85.data", "125db8bd36a84801f7223faf54071d15f85f26c13a9a7aee63375ac46098fb7f"),
        "J. Schlimmer",
        COMMAS,
        drop=(2, 3, 4, 5, 6, 7, 8, 14, 15, 17),  # The usual benchmark keeps the numeric columns.
    ),
    "wisconsin": UciSet(
        _file(
            "breast-cancer-wisconsin/wpbc.data",
            "f2bd5ccdb6086fa832370dc043319907430cf6bfcfd3b96a3961a357be345c8e",
        ),
        "W. Wolberg, W. Street, O. Mangasarian",
        COMMAS,
        target=2,
        drop=(0, 1),
    ),
    "concrete": UciSet(
        _file(
            "concrete/compressive/Concrete_Data.xls",
            "710076c66b9ca3f8050e7942f3dcbdbe04013534daeb0077ffd3079a52d8e0c4",
        ),
        "I-C. Yeh",
    ),
    "yacht": UciSet(
        _file(
            "00243/yacht_hydrodynamics.data",
            "00dfecc0fc01ddd4c90b558a3ac11b246df8ebcfea130724223475a9a67f0ea1",
        ),
        "J. Gerritsma, R. Onnink, A. Versluis",
        SPACES,
    ),
    "heating": UciSet(_ENERGY, "A. Tsanas, A. Xifara", target=8, drop=(9,)),
    "cooling": UciSet(_ENERGY, "A. Tsanas, A. Xifara", target=9, drop=(8,)),
    "airfoil": UciSet(
        _file(
            "00291/airfoil_self_noise.dat", "74c75fd71783f1e6b71f8a622b993dc592897a97cd689c5090a07147a1b097b3"
        ),
        "T. Brooks, D. Pope, M. Marcolini",
        SPACES,
    ),
    "abalone": UciSet(
        _file("abalone/abalone.data", "de37cdcdcaaa50c309d514f248f7c2302a5f1f88c168905eba23fe2fbc78449f"),
        "W. Nash and others",
        COMMAS,
    ),
    "red-wine": UciSet(
        _file(
            "wine-quality/winequality-red.csv",
            "4a402cf041b025d4566d954c3b9ba8635a3a8a01e039005d97d6a710278cf05e",
        ),
        "P. Cortez and others",
        {"sep": ";"},
    ),
    "power-plant": UciSet(
        _file(
            "00294/CCPP.zip",
            "ccd490981db2a2f079963b3d9f0aea30d9d338900a0285428dfc6385396f4651",
            "Folds5x2_pp.xlsx",
        ),
        "P. Tüfekci, H. Kaya",
    ),
}


def uci(name: str) -> Source:
    """A UCI data set, to pass to `splits` or `outer_folds`. It is fetched when first used, or by `.rows`.

    Incomplete rows are left out. Identical rows form a group, so that none is tested on its own copy.
    """
    check_choice("UCI data set", name, UCI_SETS)
    return Source(_read, (name,))


def _read(name: str) -> Rows:
    entry = UCI_SETS[name]
    path = fetch(entry.file)
    if path.suffix in (".xls", ".xlsx"):
        table = pd.read_excel(path, engine="calamine")
    else:
        table = pd.read_csv(path, **entry.layout)
    target = table.columns[entry.target]
    table = table.dropna().drop(columns=table.columns[list(entry.drop)])
    copies = table.groupby(list(table.columns)).ngroup().to_numpy() if table.duplicated().any() else None
    return as_rows(table, target, copies)
