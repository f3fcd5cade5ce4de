"""Public data, downloaded once and checked on every use: UCI's regression sets (CC BY 4.0), and Corn."""

import os
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from sweeps.datasets.rows import LazyRows, Rows, as_rows, check_level
from sweeps.errors import SweepError, choose
from sweeps.spec.data import DataSet, Sample, Streams

REPOSITORY = "https://archive.ics.uci.edu/ml/machine-learning-databases/"
COMMAS = {"header": None, "na_values": "?"}
SPACES = {**COMMAS, "sep": r"\s+"}


@dataclass(frozen=True)
class PublicFile:
    """`sha256` is that of the file itself, also when `url` is a zip archive that holds it."""

    name: str
    sha256: str
    url: str


def fetch(file: PublicFile) -> Path:
    """The checked file, in the folder that SWEEPS_DATA names or else in the user's cache."""
    import pooch

    folder = Path(os.environ.get("SWEEPS_DATA") or pooch.os_cache("ssr-sweeps")).expanduser().absolute()
    path = folder / file.name
    # The folder may be the user's own, and pooch would replace a file that differs.
    if path.exists():
        if pooch.file_hash(str(path)) == file.sha256:
            return path
        raise SweepError(
            f"{path} is not the published file: its SHA-256 should be {file.sha256}.\n"
            "Move it away, and it will be downloaded again."
        )

    def download(url: str, scratch: str, _: object) -> None:
        pooch.HTTPDownloader(timeout=30)(url, scratch, None)
        if url.endswith(".zip"):
            with zipfile.ZipFile(scratch) as archive:
                content = archive.read({Path(name).name: name for name in archive.namelist()}[file.name])
            Path(scratch).write_bytes(content)

    try:
        return Path(pooch.retrieve(file.url, file.sha256, file.name, folder, downloader=download))
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        cause = "what arrived has the wrong SHA-256" if type(error) is ValueError else type(error).__name__
        how = "Unzip it from" if file.url.endswith(".zip") else "Get it from"
        raise SweepError(
            f"Could not download {file.name} ({getattr(error, 'strerror', None) or cause}).\n"
            f"{how} {file.url} and put it in {folder}, or set SWEEPS_DATA to a folder that holds it."
        ) from error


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


def uci(name: str) -> LazyRows:
    """A UCI data set, to pass to `splits` or `outer_folds`. It is fetched when first used, or by `.rows`.

    Incomplete rows are left out. Identical rows form a group, so that none is tested on its own copy.
    """
    return LazyRows(_read_uci, (choose(name, UCI_SETS, "UCI data set"),))


def _read_uci(name: str) -> Rows:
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


# 80 near-infrared spectra, measured at Cargill (Mike Blackburn), from Eigenvector Research.
CORN = PublicFile(
    "corn.mat",
    "e28fd4be274a54ca57b1f2c67ef5a8bf4981f8314bcc73e4c64836fe658c46b5",
    "https://eigenvector.com/wp-content/uploads/2019/06/corn.mat_.zip",
)
PROPERTIES = ("moisture", "oil", "protein", "starch")
RESPONSES = ("y1", "y2", "y3", "y4")
INSTRUMENTS = ("m5", "mp5", "mp6")


def corn(target: str, instrument: str = "m5") -> LazyRows:
    """Raw spectra, to pass to `splits` or `outer_folds`. They are fetched when first used, or by `.rows`.

    `target` is "moisture", "oil", "protein", "starch", or one of Seok's responses "y1" to "y4".
    """
    target = choose(target, PROPERTIES + RESPONSES, "Corn target")
    return LazyRows(_read_corn, (target, choose(instrument, INSTRUMENTS, "Corn instrument")))


def corn_split(target: str, noise: float = 0.15) -> DataSet:
    """The split of Seok (2014): rows 1-20 labelled, 21-60 unlabelled, and 61-80 tested.

    The target is standardised over all 80 rows, as part of its definition. Each replication adds Gaussian
    noise of standard deviation `noise` to it, on the test rows too.
    """
    check_level("noise", noise)
    return DataSet(CornSplit(corn(target), noise), design="fixed")


@dataclass(frozen=True)
class CornSplit:
    source: LazyRows
    noise: float

    def __call__(self, streams: Streams, replication: int) -> Sample:
        X, clean = self.source.rows.X, self.source.rows.y
        y = (clean - clean.mean()) / clean.std() + streams(replication).normal(0, self.noise, len(clean))
        y[20:60] = np.nan
        return Sample(X[:60], y[:60], X[60:], y[60:])


def seok_responses(X: np.ndarray) -> np.ndarray:
    """y1 to y4, as columns, from q = x'x and s = x'A⁻¹x. A has 1 on its diagonal and 0.8 elsewhere."""
    q = (X**2).sum(axis=1)
    # Sherman and Morrison's inverse of A = 0.2 I + 0.8 11'.
    s = (q - 0.8 * X.sum(axis=1) ** 2 / (0.2 + 0.8 * X.shape[1])) / 0.2
    y1, y2 = np.exp(q / (2 * q.mean())), np.exp(s / (2 * s.mean()))
    y3 = (q / q.mean()) ** 3 * y1
    return np.column_stack([y1, y2, y3, 0.3 * y1 + 0.25 * y2 - 0.7 * y3])


def _read_corn(target: str, instrument: str) -> Rows:
    from scipy.io import loadmat

    objects = loadmat(fetch(CORN))
    X = np.ascontiguousarray(objects[f"{instrument}spec"]["data"][0, 0])
    targets = np.hstack([objects["propvals"]["data"][0, 0], seok_responses(X)])
    wavelengths = tuple(f"{nm} nm" for nm in range(1100, 2500, 2))
    return Rows(X, targets[:, (PROPERTIES + RESPONSES).index(target)], wavelengths)
