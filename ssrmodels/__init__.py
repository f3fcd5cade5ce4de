"""Semi-supervised and twin support vector regressors, and grid searches that share their work.

NaN in `y` marks an unlabelled row.
"""

from ssrmodels.dual import Dual
from ssrmodels.labels import is_semi_supervised
from ssrmodels.models.base import FitError, Model
from ssrmodels.models.dual_model import DualModel
from ssrmodels.models.s3vr import S3VR
from ssrmodels.models.svr import SVR, NuSVR
from ssrmodels.models.twins import TSVR, EpsilonTSVR, NuTWSVR
from ssrmodels.parameters import Parameter
from ssrmodels.search import GridAverageCV, GridCV
from ssrmodels.warm import warm_up

__all__ = [
    "S3VR",
    "SVR",
    "TSVR",
    "Dual",
    "DualModel",
    "EpsilonTSVR",
    "FitError",
    "GridAverageCV",
    "GridCV",
    "Model",
    "NuSVR",
    "NuTWSVR",
    "Parameter",
    "is_semi_supervised",
    "warm_up",
]
