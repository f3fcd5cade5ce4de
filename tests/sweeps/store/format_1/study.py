"""The sweep whose results lie in folder/, as format version 1 stored them. Neither may be changed."""

import numpy as np

from ssrmodels import S3VR, SVR, GridCV, NuTWSVR
from sweeps import Metric, Sample, Sweep


def sine(rng):
    X = rng.uniform(size=(16, 1))
    truth = 1 + np.sin(np.pi * X[:, 0])
    y = truth + rng.normal(0, 0.3, 16)
    y[10:] = np.nan
    return Sample(X, y, X_test=X, y_test=truth)


def worst(truth, prediction):
    return np.abs(truth - prediction).max()


svr = GridCV(SVR(), {"C": [1, 4], "sigma2": [0.1, 1.0]})
sweep = Sweep(
    data={"sine": sine},
    methods={
        "SVR": svr,
        "S3VR": GridCV(S3VR(C1=4, sigma2=0.25, pilot=svr), {"C2": [0.1, 1.0]}),
        "twin": GridCV(NuTWSVR(C1=0.1, C2=2, sigma2=0.25), {"nu": [0.15, 0.45]}, scale="target"),
    },
    metrics={"worst": Metric(worst)},
    replications=3,
    folds=3,
)
