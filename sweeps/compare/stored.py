"""A predictor's files. Every later release must read them, and predict the same.

Estimators are stored whole, as a class's name and all its parameters, so the grids of `compare` are free to change.
What must stay is the meaning of these classes' parameters, of the GP's arrays, and of the encoding of features.
"""

import hashlib
import io
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.dummy import DummyRegressor

from ssrmodels import S3VR, SVR, GPAverage, GridAverageCV, GridCV, LapRLS, LapSVR, NuTWSVR
from ssrmodels.search.scaled import Scaled
from sweeps.compare import format1
from sweeps.compare.domain import Domain
from sweeps.compare.models import KRR
from sweeps.compare.pls import PLS
from sweeps.compare.predictor import Predictor
from sweeps.compare.preparation import Preparation
from sweeps.compare.training import PreparedModel, Training
from sweeps.errors import SweepError
from sweeps.readers.features import Feature
from sweeps.store.folder import Folder

FORMAT_VERSION = 2
SETTINGS, TRAINING, KERNELS = "model/settings.json", "model/training.parquet", "model/kernels.npz"
_OWN_COLUMNS = ("target", "sample", "group", "fold")
_CLASSES = {
    kind.__name__: kind
    for kind in (
        Preparation, Scaled, DummyRegressor, GPAverage, PLS, KRR, SVR, NuTWSVR, S3VR, LapRLS, LapSVR, GridCV,
        GridAverageCV,
    )
}  # fmt: skip


@dataclass(frozen=True)
class TrainingFile:
    """What later files need of the training file, to be read alike."""

    target: str
    id: str | None
    missing: Sequence[str]
    width: int | None
    features: Sequence[Feature]


def files(file: TrainingFile, predictor: Predictor) -> dict[str, bytes]:
    """The stored form, by path within the results folder."""
    training, fitted = predictor.training, predictor.fitted
    own = dict(
        zip(_OWN_COLUMNS, (training.y, training.samples, training.groups, training.folds), strict=True)
    )
    own |= {f"trains fold {k}": rows for k, rows in enumerate(training.trains)}
    headings = [heading for feature in file.features for heading in feature.headings]
    # The position keeps a user's name apart from every other.
    features = pd.DataFrame(training.X, columns=[f"{j}: {name}" for j, name in enumerate(headings, 1)])
    contents = {TRAINING: pd.concat([pd.DataFrame(own), features], axis=1).to_parquet(index=False)}
    if hasattr(fitted.model, "to_arrays"):
        np.savez_compressed(buffer := io.BytesIO(), allow_pickle=False, **fitted.model.to_arrays())
        contents[KERNELS] = buffer.getvalue()
    record = {
        "format_version": FORMAT_VERSION,
        "sha256": {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()},
        "method": predictor.method,
        "final": fitted.model,
        "preparation": fitted.preparation,
        "ordered": training.ordered,
        "stretch": None if np.isnan(predictor.stretch) else predictor.stretch,
        "rmse": predictor.rmse,
    }
    return contents | {SETTINGS: json.dumps(record | asdict(file), default=_described, indent=1).encode()}


def load(folder: Folder) -> tuple[TrainingFile, Callable[[np.ndarray], pd.DataFrame]]:
    """The training file's description, and the function that predicts encoded rows."""
    settings, contents = read(folder)
    file = TrainingFile(*(settings[key] for key in ("target", "id", "missing", "width", "features")))
    table = pd.read_parquet(io.BytesIO(contents[TRAINING]))
    if settings["format_version"] == 1:
        return file, partial(format1.predict, settings, table)
    trains = table.filter(regex=r"^trains fold \d+$").to_numpy().T
    X = np.ascontiguousarray(table.iloc[:, len(_OWN_COLUMNS) + len(trains) :])
    y, samples, groups, folds = (table[name].to_numpy() for name in _OWN_COLUMNS)
    training, preparation = (
        Training(X, y, samples, groups, settings["ordered"], folds, trains),
        settings["preparation"],
    )
    if KERNELS in contents:
        model = GPAverage.from_arrays(dict(np.load(io.BytesIO(contents[KERNELS]))))
        fitted = PreparedModel(clone(preparation).fit(training.lesson()[0]), model)
    else:
        fitted = PreparedModel.of(preparation, settings["final"], *training.lesson())
    stretch = np.nan if settings["stretch"] is None else settings["stretch"]
    domain, rmse = Domain(training, preparation), settings["rmse"]
    return file, Predictor(file.features, training, domain, settings["method"], fitted, stretch, rmse).predict


def read(folder: Folder) -> tuple[dict[str, Any], Mapping[str, bytes]]:
    """The settings with their estimators rebuilt, and the other files, checked."""
    if (text := folder.read(SETTINGS)) is None:
        raise SweepError(
            f"{folder.location} holds no model. `sweeps compare FILE --out DIR` makes one in DIR, or in "
            "DIR/TARGET for each of several targets."
        )
    damaged = SweepError(f"The model in {folder.location} is damaged. Run `sweeps compare` again.")
    try:
        if (version := json.loads(text)["format_version"]) > FORMAT_VERSION:
            raise SweepError(f"The model in {folder.location} has format {version}. Upgrade ssr-sweeps.")
        record = json.loads(text, object_hook=_rebuilt)
        digests = {TRAINING: record["training_sha256"]} if version == 1 else record["sha256"]
        contents = {name: folder.read(name) or b"" for name in (TRAINING, KERNELS) if name in digests}
        if {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()} != digests:
            raise damaged
        record["features"] = [
            Feature(f["name"], f["levels"] and tuple(f["levels"])) for f in record["features"]
        ]
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
        raise damaged from error
    return record, contents


def _described(estimator: Any) -> dict[str, Any]:
    return {"class": type(estimator).__name__, "parameters": estimator.get_params(deep=False)}


def _rebuilt(record: dict[str, Any]) -> Any:
    return _CLASSES[record["class"]](**record["parameters"]) if "class" in record else record
