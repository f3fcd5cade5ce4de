"""The models that can be compared, and their grids."""

import math
import re
from collections.abc import Sequence
from typing import Any, ClassVar

from sklearn.dummy import DummyRegressor

from ssrmodels import S3VR, SVR, GPAverage, GridAverageCV, GridCV, LapRLS, LapSVR, NuTWSVR
from ssrmodels.core.parameters import powers_of_two
from sweeps.compare.pls import PLS, TREATMENTS
from sweeps.compare.preparation import Preparation
from sweeps.errors import choose

BASELINE, DEFAULT = "mean", "GP"
# Each model that uses unlabelled rows, or averages its grid, and the same model without that.
COUNTERPARTS = {"S3VR": "SVR", "LapRLS": "KRR", "LapSVR": "SVR"}
AVERAGES = {"SVR-average": "SVR"}


class KRR(LapRLS):
    """Kernel ridge regression: LapRLS with no graph, which therefore needs no unlabelled rows."""

    semi_supervised: ClassVar[bool] = False


def gaussian_processes(preparation: Preparation, for_folds: bool = False) -> GPAverage:
    """The default model. The folds draw fewer kernels, which saves most of the time and errs on the safe side."""
    model = GPAverage(spectrum=preparation.spectrum or "auto")
    return model.set_params(n_draws=model.n_draws // 3) if for_folds else model


def catalogue(n_features: int, folds: int, preparation: Preparation) -> dict[str, Any]:
    """Every model by name, the default first and then the simplest, for features whose mean variance is 1."""
    unit = round(math.log2(n_features))
    # Wide kernels with a large C are nearly linear, as spectra need. Narrow ones only serve few features.
    widths = powers_of_two(unit - (6 if n_features <= 4 else 2), unit + 8, 2)
    svr = {"C": powers_of_two(-2, 14, 2), "sigma2": widths}
    ridge = {"C": powers_of_two(-2, 22, 2), "sigma2": widths}
    graph = {"graph_weight": (1.0, 64.0)}
    twin = {"C1": powers_of_two(-26, 2, 4), "C2": (1.0, 32.0), "sigma2": widths}

    def tuned(model: Any, grid: dict[str, Any]) -> GridCV:
        return GridCV(model, grid, cv=folds, scale="target")

    s3vr = {"C1": powers_of_two(-2, 14, 4), "C2": (2.0**-4, 1.0), "sigma2": widths}
    gp, pls = gaussian_processes(preparation, for_folds=True), PLS()
    components: dict[str, Any] = {"n_components": tuple(range(1, min(n_features, 20) + 1))}
    if preparation.spectrum and not preparation.steps:
        pls = PLS(spectrum=preparation.spectrum, window=preparation.window)
        components |= {"treatment": TREATMENTS}
    return {
        # With nothing to tune, it needs no inner folds.
        DEFAULT: GridCV(gp, {"n_draws": [gp.n_draws]}, cv=[], scale=False),
        BASELINE: DummyRegressor(),
        "PLS": tuned(pls, components),
        "KRR": tuned(KRR(graph_weight=0.0), ridge),
        "SVR": tuned(SVR(epsilon=0.05), svr),
        "SVR-average": GridAverageCV(SVR(epsilon=0.05), svr, cv=folds, scale="target"),
        "nu-TWSVR": tuned(NuTWSVR(nu=0.25), twin),
        "S3VR": tuned(S3VR(epsilon=0.05, pilot=tuned(SVR(epsilon=0.05), svr)), s3vr),
        "LapRLS": tuned(LapRLS(n_neighbors=6), ridge | graph),
        "LapSVR": tuned(LapSVR(n_neighbors=6, epsilon=0.05), svr | graph),
    }


def named(asked: Sequence[str], known: Sequence[str]) -> list[str]:
    """The models asked for, with the baseline and whatever the verdict must compare them with."""
    chosen = {BASELINE}
    for typed in (name.strip() for given in asked for name in given.split(",") if name.strip()):
        spelled = re.sub("(?i)(ν|nu)-?tw", "nu-tw", re.sub("(?i)^GPAverage$", DEFAULT, typed))
        name = choose(spelled, known, "model")
        chosen |= {name, (COUNTERPARTS | AVERAGES).get(name, name)}
    return [name for name in known if name in chosen]
