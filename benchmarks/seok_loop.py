"""The SVR and S3VR part of `seok2014` as a hand-tuned loop over libsvm. It imports nothing of this project.

    python -m benchmarks.seok_loop SAMPLES.npz

runs it on two processes.
"""

import sys
from itertools import product
from multiprocessing import get_context

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.peers import libsvm_on_matrix, rbf

C, C2, WIDTHS = 2.0 ** np.arange(-3, 9), 2.0 ** np.arange(-7, 4, 2), 2.0 ** np.arange(3, -7, -1)


def predictions(K: np.ndarray, z: np.ndarray, rows: np.ndarray, new: np.ndarray, caps: list) -> np.ndarray:
    """A fit on `rows` for each of `caps`, which are numbers or have one for each row. Each predicts `new`."""
    own, z = K[np.ix_(rows, rows)], z[rows]
    coef, intercept = np.zeros((len(caps), len(rows))), np.empty((len(caps), 1))
    for k, cap in enumerate(caps):
        fit = libsvm_on_matrix(own, z, cap) if np.isscalar(cap) else libsvm_on_matrix(own, z, 1, weight=cap)
        coef[k, fit[0]], intercept[k] = fit[1:]
    return coef @ K[np.ix_(rows, new)] + intercept


def svr_errors(kernels: list, y: np.ndarray, rows: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Summed held-out squared errors, of shape (C, widths)."""
    errors = np.zeros((len(C), len(WIDTHS)))
    for fold in range(folds.max() + 1):
        train, held = rows[folds != fold], rows[folds == fold]
        for w, K in enumerate(kernels):
            errors[:, w] += np.square(predictions(K, y, train, held, C) - y[held]).sum(axis=1)
    return errors


def replication(
    X: np.ndarray, y: np.ndarray, truth: np.ndarray, folds: np.ndarray, inner: np.ndarray
) -> list:
    """Each method's test MSE. `inner` has the pilot's folds for a training fold's labels."""
    kernels, every = [rbf(X, X, width) for width in WIDTHS], np.arange(len(y))
    labelled, unlabelled = np.flatnonzero(np.isfinite(y)), np.flatnonzero(np.isnan(y))

    def pilot(rows: np.ndarray, errors: np.ndarray) -> np.ndarray:
        c, w = np.unravel_index(errors.argmin(), errors.shape)
        return predictions(kernels[w], y, rows, every, [C[c]])[0]

    def s3vr(train: np.ndarray, pseudo: np.ndarray, new: np.ndarray) -> np.ndarray:
        rows, z = np.r_[train, unlabelled], np.where(np.isnan(y), pseudo, y)
        caps = [np.where(np.isnan(y[rows]), c2, c1) for c1, c2 in product(C, C2)]
        return np.stack([predictions(K, z, rows, new, caps) for K in kernels], axis=1)

    cv = svr_errors(kernels, y, labelled, folds)
    tested = np.stack([predictions(K, y, labelled, every, C) for K in kernels], axis=1)
    found = [np.square(tested - truth).mean(axis=2).flat[cv.argmin()]]
    tested, cv = s3vr(labelled, pilot(labelled, cv), every), 0
    for fold in range(folds.max() + 1):
        train, held = labelled[folds != fold], labelled[folds == fold]
        pseudo = pilot(train, svr_errors(kernels, y, train, inner))
        cv += np.square(s3vr(train, pseudo, held) - y[held]).sum(axis=2)
    return [*found, np.square(tested - truth).mean(axis=2).flat[cv.argmin()]]


if __name__ == "__main__":
    arrays = list(np.load(sys.argv[1]).values())
    with threadpool_limits(1), get_context("fork").Pool(2) as pool:
        samples = [arrays[first : first + 5] for first in range(0, len(arrays), 5)]
        print(*np.mean(pool.starmap(replication, samples, chunksize=1), axis=0))
