"""Small regression problems, ordinary and awkward."""

import numpy as np
from sklearn.base import clone


def wave(rows=30, features=2, labels=None, seed=0, noise=0.3):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(rows, features))
    y = 1 + np.sin(np.pi * X[:, 0]) + X[:, -1] ** 2 + rng.normal(0, noise, rows)
    y[rows if labels is None else labels :] = np.nan
    return X, y


def with_duplicates(X, y):
    """A third of the rows repeat others, half of them with the same target."""
    X, y, third = X.copy(), y.copy(), len(X) // 3
    X[third : 2 * third] = X[:third]
    y[third : third + third // 2] = y[: third // 2]
    return X, y


# Each is (X, y, kernel parameters). The last three kernels are far from full rank.
CASES = {
    "plain": (*wave(), {"kernel": "rbf", "sigma2": 0.25}),
    "narrow": (*wave(seed=1), {"kernel": "rbf", "sigma2": 0.02}),
    "duplicates": (*with_duplicates(*wave(seed=2)), {"kernel": "rbf", "sigma2": 0.5}),
    "wide": (*wave(features=1, seed=3), {"kernel": "rbf", "sigma2": 8.0}),
    "linear": (*wave(seed=4), {"kernel": "linear"}),
    "poly": (*wave(seed=5), {"kernel": "poly", "sigma2": 2.0, "degree": 2}),
}


def probes(X):
    return np.random.default_rng(99).uniform(size=(12, X.shape[1]))


def plain_errors(search, X, y, sample_weight=None):
    """Each cell's pooled held-out squared error, by cloning, fitting and predicting on a fitted search's folds."""
    weight, errors = np.ones(len(y)) if sample_weight is None else sample_weight, []
    for cell in range(len(search.cv_results_["cv_mse"])):
        model = clone(search.estimator).set_params(
            **{k: search.cv_results_[k][cell] for k in search.param_grid}
        )
        squares = np.zeros(len(y))
        for fold in range(search.folds_.max() + 1):
            held = search.folds_ == fold
            # A graph keeps its held-out rows, as unlabelled ones.
            rows = ~held | hasattr(model, "graph_weight")
            options = {} if sample_weight is None else {"sample_weight": weight[rows]}
            fitted = clone(model).fit(X[rows], np.where(held, np.nan, y)[rows], **options)
            squares[held] = (fitted.predict(X[held]) - y[held]) ** 2
        errors.append(np.average(squares, weights=weight * ~np.isnan(y)))
    return np.array(errors)
