"""A predictor's two files. Every later release must read them, and predict the same.

Estimators are stored whole, as a class's name and all its parameters, so the grids of `compare` are free to change.
What must stay is the meaning of these classes' parameters, and the encoding in `features`.
"""

import hashlib
import io
import json
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
from sklearn.dummy import DummyRegressor

from ssrmodels import S3VR, SVR, GridAverageCV, GridCV, LapRLS, LapSVR, NuTWSVR
from sweeps.compare.features import Feature
from sweeps.compare.models import KRR
from sweeps.compare.pls import PLS
from sweeps.compare.predictor import Predictor, Settings
from sweeps.compare.preparation import Preparation
from sweeps.errors import SweepError
from sweeps.store.folder import Folder

FORMAT_VERSION = 1
SETTINGS, TRAINING = "model/settings.json", "model/training.parquet"
_OWN_COLUMNS = ("target", "group", "fold", "held_out")
_CLASSES = {
    kind.__name__: kind
    for kind in (
        Preparation, DummyRegressor, PLS, KRR, SVR, NuTWSVR, S3VR, LapRLS, LapSVR, GridCV, GridAverageCV
    )
}  # fmt: skip


def files(predictor: Predictor) -> dict[str, bytes]:
    """The stored form, by path within the results folder."""
    settings = predictor.settings
    headings = [heading for feature in settings.features for heading in feature.headings]
    # The position keeps a user's name apart from every other.
    features = pd.DataFrame(predictor.X, columns=[f"{j}: {name}" for j, name in enumerate(headings, 1)])
    own = predictor.y, predictor.groups, predictor.folds, predictor.held_out
    table = pd.concat([pd.DataFrame(dict(zip(_OWN_COLUMNS, own, strict=True))), features], axis=1)
    training = table.to_parquet(index=False)
    record = {"format_version": FORMAT_VERSION, "training_sha256": hashlib.sha256(training).hexdigest()}
    text = json.dumps(record | asdict(settings), default=_described, indent=1)
    return {TRAINING: training, SETTINGS: text.encode()}


def load(folder: Folder) -> Predictor:
    text, training = folder.read(SETTINGS), folder.read(TRAINING) or b""
    if text is None:
        raise SweepError(f"{folder.location} holds no model. `sweeps compare FILE --out DIR` makes one.")
    damaged = SweepError(f"The model in {folder.location} is damaged. Run `sweeps compare` again.")
    try:
        if (version := json.loads(text)["format_version"]) > FORMAT_VERSION:
            raise SweepError(f"The model in {folder.location} has format {version}. Upgrade ssr-sweeps.")
        record = json.loads(text, object_hook=_rebuilt)
        del record["format_version"]
        if hashlib.sha256(training).hexdigest() != record.pop("training_sha256"):
            raise damaged
        features = [Feature(f["name"], f["levels"] and tuple(f["levels"])) for f in record["features"]]
        settings = Settings(**record | {"features": features})
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
        raise damaged from error
    table = pd.read_parquet(io.BytesIO(training))
    X = np.ascontiguousarray(table.iloc[:, len(_OWN_COLUMNS) :])
    return Predictor(settings, X, *(table[name].to_numpy() for name in _OWN_COLUMNS))


def _described(estimator: Any) -> dict[str, Any]:
    return {"class": type(estimator).__name__, "parameters": estimator.get_params(deep=False)}


def _rebuilt(record: dict[str, Any]) -> Any:
    return _CLASSES[record["class"]](**record["parameters"]) if "class" in record else record
