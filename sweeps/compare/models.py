"""The models that can be compared, and their grids."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from sklearn.dummy import DummyRegressor

from ssrmodels import S3VR, SVR, GridAverageCV, GridCV, LapRLS, LapSVR, NuTWSVR
from ssrmodels.core.parameters import powers_of_two
from sweeps.compare.pls import PLS
from sweeps.errors import SweepError

BASELINE = "mean"
# Each model that uses unlabelled rows, or averages its grid, and the same model without that.
TWINS = {"S3VR": "SVR", "LapRLS": "KRR", "LapSVR": "SVR"}
AVERAGES = {"SVR-average": "SVR"}


class KRR(LapRLS):
    """Kernel ridge regression: LapRLS with no graph, which therefore needs no unlabelled rows."""

    semi_supervised: ClassVar[bool] = False


def catalogue(n_features: int, folds: int) -> dict[str, Any]:
    """Every model by name, the simplest first, for features whose mean variance is 1."""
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
    return {
        BASELINE: DummyRegressor(),
        "PLS": tuned(PLS(), {"n_components": range(1, min(n_features, 20) + 1)}),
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
    by_key = {name.casefold(): name for name in known}
    chosen = {BASELINE}
    for typed in (name.strip() for given in asked for name in given.split(",") if name.strip()):
        if (name := by_key.get(typed.casefold().replace("ν", "nu").replace("nutw", "nu-tw"))) is None:
            raise SweepError(f"There is no model {typed!r}. Choose from {', '.join(known)}.")
        chosen |= {name, (TWINS | AVERAGES).get(name, name)}
    return [name for name in known if name in chosen]
