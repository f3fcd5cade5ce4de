"""Semi-supervised and twin support vector regressors, and grid searches that share their work.

NaN in `y` marks an unlabelled row.
"""

from ssrmodels.dual import Dual
from ssrmodels.labels import is_semi_supervised
from ssrmodels.models.base import FitError, Model
from ssrmodels.models.coreg import COREG
from ssrmodels.models.dual_model import DualModel
from ssrmodels.models.laplacian import LapRLS, LapSVR
from ssrmodels.models.s3_least_squares import S3KRR, S3LSSVR
from ssrmodels.models.s3vr import S3VR
from ssrmodels.models.sskr import SSKR
from ssrmodels.models.svr import SVR, NuSVR
from ssrmodels.models.twins import TSVR, EpsilonTSVR, NuTWSVR
from ssrmodels.parameters import Parameter
from ssrmodels.search import GridAverageCV, GridCV
from ssrmodels.warm import warm_up

__all__ = [
    "COREG",
    "S3KRR",
    "S3LSSVR",
    "S3VR",
    "SSKR",
    "SVR",
    "TSVR",
    "Dual",
    "DualModel",
    "EpsilonTSVR",
    "FitError",
    "GridAverageCV",
    "GridCV",
    "LapRLS",
    "LapSVR",
    "Model",
    "NuSVR",
    "NuTWSVR",
    "Parameter",
    "is_semi_supervised",
    "warm_up",
]
