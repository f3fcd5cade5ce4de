"""Corn: 80 near-infrared spectra, measured at Cargill (Mike Blackburn), from Eigenvector Research."""

from dataclasses import dataclass

import numpy as np

from sweeps.datasets.arguments import check_choice, check_level
from sweeps.datasets.download import PublicFile, fetch
from sweeps.datasets.rows import Rows, Source
from sweeps.spec.data import DataSet, Sample, Streams

CORN = PublicFile(
    "corn.mat",
    "e28fd4be274a54ca57b1f2c67ef5a8bf4981f8314bcc73e4c64836fe658c46b5",
    "https://eigenvector.com/wp-content/uploads/2019/06/corn.mat_.zip",
)
PROPERTIES = ("moisture", "oil", "protein", "starch")
RESPONSES = ("y1", "y2", "y3", "y4")
INSTRUMENTS = ("m5", "mp5", "mp6")


def corn(target: str, instrument: str = "m5") -> Source:
    """Raw spectra, to pass to `splits` or `outer_folds`. They are fetched when first used, or by `.rows`.

    `target` is "moisture", "oil", "protein", "starch", or one of Seok's responses "y1" to "y4".
    """
    check_choice("Corn target", target, PROPERTIES + RESPONSES)
    check_choice("Corn instrument", instrument, INSTRUMENTS)
    return Source(_read, (target, instrument))


def corn_split(target: str, noise: float = 0.15) -> DataSet:
    """The split of Seok (2014): rows 1-20 labelled, 21-60 unlabelled, and 61-80 tested.

    The target is standardised over all 80 rows, as part of its definition. Each replication adds Gaussian
    noise of standard deviation `noise` to it, on the test rows too.
    """
    check_level("noise", noise)
    return DataSet(CornSplit(corn(target), noise), design="fixed")


@dataclass(frozen=True)
class CornSplit:
    source: Source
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


def _read(target: str, instrument: str) -> Rows:
    from scipy.io import loadmat

    objects = loadmat(fetch(CORN))
    X = np.ascontiguousarray(objects[f"{instrument}spec"]["data"][0, 0])
    targets = np.hstack([objects["propvals"]["data"][0, 0], seok_responses(X)])
    wavelengths = tuple(f"{nm} nm" for nm in range(1100, 2500, 2))
    return Rows(X, targets[:, (PROPERTIES + RESPONSES).index(target)], wavelengths)
