from .core.dual import Dual
from .core.labels import is_semi_supervised
from .core.model import FitError, Model
from .core.parameters import Parameter
from .models.coreg import COREG
from .models.dual_model import DualModel
from .models.gp.average import GPAverage
from .models.gp.suggest import rows_to_label
from .models.laplacian import LapRLS, LapSVR
from .models.pilot import S3KRR, S3LSSVR, S3VR
from .models.sskr import SSKR
from .models.svr import SVR, NuSVR
from .models.twin_model import Side, TwinModel
from .models.twins import TSVR, EpsilonTSVR, NuTWSVR
from .search import GridAverageCV, GridCV, RandomCV
from .warm import warm_up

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
    "GPAverage",
    "GridAverageCV",
    "GridCV",
    "LapRLS",
    "LapSVR",
    "Model",
    "NuSVR",
    "NuTWSVR",
    "Parameter",
    "RandomCV",
    "Side",
    "TwinModel",
    "is_semi_supervised",
    "rows_to_label",
    "warm_up",
]
