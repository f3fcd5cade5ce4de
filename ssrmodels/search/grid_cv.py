"""The searches that pick one cell."""

from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ssrmodels.core.arrays import Floats
from ssrmodels.core.folds import as_seed
from ssrmodels.core.grid import Grid
from ssrmodels.core.labels import fit_on, predict_with
from ssrmodels.search.base import Search
from ssrmodels.search.candidates import drawn_from
from ssrmodels.search.scaled import has_bounds
from ssrmodels.search.scoring import score


class GridCV(Search):
    """Pick the cell with the least pooled cross-validation loss, and fit it on all rows.

    Ties, within a relative 1e-6, go to the most regularised cell.

    Parameters:
        estimator: one of this package's models, or any scikit-learn regressor or pipeline.
        param_grid: a dict from parameter names to lists of values, or a list of such dicts. By default the
            model's own grid.
        cv: a number of folds, a scikit-learn splitter, or a list of (training rows, test rows).
        scale: True standardises features and targets, and "target" the targets alone. By default a search
            scales only if it has no `param_grid`.
        random_state: the seed of the folds, and of whatever in the estimator has none.
        scoring: "mse" (the default), "mae", "rmse", "r2", "r", a scikit-learn scorer or its name, or a loss
            f(y, prediction) that gives one number or one for each row.
        n_jobs: how many cores to use; -1 for all.

    After `fit`:
        best_params_, best_estimator_, best_index_: the chosen cell's values, its fit and its row in `cv_results_`.
        best_score_: its score, where higher is better: for a loss, the negated loss.
        cv_results_: a column for each parameter, `cv_mse`, `cv_se`, `cv_mae`, `cv_mae_se`, and `cv_loss` for any
            other loss; NaN where a fit failed. Also `params`, `param_*`, `mean_test_score` and `rank_test_score`.
        folds_: the first fold that holds out each row, or -1. n_splits_: the number of folds.
    """

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """NaN in y marks an unlabelled row. Rows of one group stay on one side of every fold."""
        grid, job = self.grid(), self._job(X, y, groups, sample_weight, final=False)
        scored = score(grid, np.arange(grid.size), job, False)
        self._summarise(grid, scored, job)
        model = self.model_at(self.best_params_)
        self.best_estimator_ = fit_on(model, self._inputs(X, reset=False), y, groups, sample_weight)
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self, "best_estimator_")
        return predict_with(self.best_estimator_, self._inputs(X, reset=False))

    @available_if(has_bounds)
    def predict_bounds(self, X: Any) -> tuple[Floats, Floats]:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_.predict_bounds(self._inputs(X, reset=False))


class RandomCV(GridCV):
    """`GridCV` over seeded random draws. A larger `n_iter` keeps the earlier draws, and adds to them.

    Parameters:
        estimator: one of this package's models, or any scikit-learn regressor or pipeline.
        distributions: a dict from parameter names to lists, SciPy's distributions or Ray Tune's; or a list of
            such dicts, of which each draw takes one.
        n_iter: how many different cells to draw.
        cv: a number of folds, a scikit-learn splitter, or a list of (training rows, test rows).
        scale: True standardises features and targets, and "target" the targets alone.
        random_state: the seed of the draws, the folds, and whatever in the estimator has none.
        scoring: the loss to select on, as for `GridCV`.
        n_jobs: how many cores to use; -1 for all.

    After `fit`: the attributes of `GridCV`.
    """

    def __init__(
        self,
        estimator: Any,
        distributions: Any,
        n_iter: int = 60,
        cv: Any = 10,
        scale: bool | str | None = None,
        random_state: Any = 0,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator, self.distributions, self.n_iter, self.cv = estimator, distributions, n_iter, cv
        self.scale, self.random_state, self.scoring, self.n_jobs = scale, random_state, scoring, n_jobs

    def _candidates(self) -> Grid:
        return drawn_from(self.estimator, self.distributions, self.n_iter, as_seed(self.random_state))
