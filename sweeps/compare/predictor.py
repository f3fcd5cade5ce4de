"""The winner as data: a training table and the settings that were chosen. Predicting fits it again."""

import hashlib
import io
import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from ssrmodels.labels import fit_on
from ssrmodels.search import as_search
from ssrmodels.search.grid_cv import Scaled
from ssrmodels.search.scoring import with_values
from sweeps.compare.features import Feature
from sweeps.compare.intervals import cv_plus
from sweeps.compare.models import catalogue
from sweeps.compare.novelty import other_reasons, too_far
from sweeps.compare.preparation import Preparation, plan_preparation
from sweeps.errors import SweepError
from sweeps.store.folder import Folder

FORMAT_VERSION = 1
SETTINGS, TRAINING = "model/settings.json", "model/training.parquet"
_OWN_COLUMNS = ("target", "group", "fold", "held_out")


@dataclass(frozen=True)
class Choice:
    """A model by name, its tuned parameters, and the seed of any folds inside it."""

    model: str
    parameters: dict[str, Any]
    seed: int

    def fit(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray, folds: int) -> Any:
        search = as_search(catalogue(X.shape[1], folds)[self.model], folds, self.seed)
        if self.parameters:
            return fit_on(Scaled(with_values(search.estimator, self.parameters), "target"), X, y, groups)
        return fit_on(search if search.grid() else search.estimator, X, y, groups)


@dataclass(frozen=True)
class Settings:
    """`final` is fitted on all rows, and each of `folds` without one outer fold.

    `id`, `missing` and `width` describe the training file, so that later files are read alike.
    """

    target: str
    features: tuple[Feature, ...]
    preprocess: tuple[str, ...]
    window: int
    inner_folds: int
    final: Choice
    folds: tuple[Choice, ...]
    id: str | None
    missing: tuple[str, ...]
    width: int | None


@dataclass(frozen=True)
class Predictor:
    """The training rows: encoded features, target, group, outer fold and held-out prediction.

    A row's fold is the one that leaves it out of training, or -1. Unlabelled rows have NaN for the numbers.
    """

    settings: Settings
    X: np.ndarray
    y: np.ndarray
    groups: np.ndarray
    folds: np.ndarray
    held_out: np.ndarray

    def predict(self, X: np.ndarray) -> pd.DataFrame:
        """The prediction, interval and flag of each encoded row."""
        labelled = np.isfinite(self.y)
        by_fold = [self.refit(c, self.folds != k, X) for k, c in enumerate(self.settings.folds)]
        prediction = self.refit(self.settings.final, np.full(len(self.y), True), X)
        residuals = (self.y - self.held_out)[labelled]
        lower, upper = cv_plus(np.array(by_fold), self.folds[labelled], residuals, self.groups[labelled])

        preparation = self._preparation().fit(self.X)
        far = too_far(
            preparation.transform(X), preparation.transform(self.X[labelled]), self.groups[labelled]
        )
        reasons = {"far from every labelled row": far}
        reasons |= other_reasons(X, self.X[labelled], self.settings.features)
        why = np.full(len(X), "", dtype=object)
        for reason, rows in reasons.items():
            why[rows] = reason
        return pd.DataFrame(
            {
                "prediction": prediction,
                # The folds' models set the bounds, and can all differ from the final one.
                "lower": np.minimum(lower, prediction),
                "upper": np.maximum(upper, prediction),
                "unlike_labelled": why != "",
                "why": why,
            }
        )

    def refit(self, choice: Choice, rows: np.ndarray, X: np.ndarray) -> np.ndarray:
        """Predictions for X from a choice fitted on these training rows."""
        preparation = self._preparation()
        prepared = preparation.fit_transform(self.X[rows])
        model = choice.fit(prepared, self.y[rows], self.groups[rows], self.settings.inner_folds)
        return model.predict(preparation.transform(X))

    def _preparation(self) -> Preparation:
        return plan_preparation(self.settings.features, self.settings.preprocess, self.settings.window)

    def files(self) -> dict[str, bytes]:
        """The stored form, by path within the results folder."""
        headings = [heading for feature in self.settings.features for heading in feature.headings]
        # The position keeps a user's name apart from every other.
        features = pd.DataFrame(self.X, columns=[f"{j}: {name}" for j, name in enumerate(headings, 1)])
        own = pd.DataFrame(
            dict(zip(_OWN_COLUMNS, (self.y, self.groups, self.folds, self.held_out), strict=True))
        )
        training = pd.concat([own, features], axis=1).to_parquet(index=False)
        record = {"format_version": FORMAT_VERSION, "training_sha256": hashlib.sha256(training).hexdigest()}
        return {TRAINING: training, SETTINGS: json.dumps(record | asdict(self.settings), indent=1).encode()}

    @classmethod
    def load(cls, folder: Folder) -> "Predictor":
        text, training = folder.read(SETTINGS), folder.read(TRAINING)
        if text is None:
            raise SweepError(f"{folder.location} holds no model. `sweeps compare FILE --out DIR` makes one.")
        damaged = SweepError(f"The model in {folder.location} is damaged. Run `sweeps compare` again.")
        try:
            record = json.loads(text)
            if (version := record.pop("format_version")) > FORMAT_VERSION:
                raise SweepError(f"The model in {folder.location} has format {version}. Upgrade ssr-sweeps.")
            if training is None or hashlib.sha256(training).hexdigest() != record.pop("training_sha256"):
                raise damaged
            record["features"] = tuple(
                Feature(f["name"], f["levels"] and tuple(f["levels"])) for f in record["features"]
            )
            record["final"], record["folds"] = (
                Choice(**record["final"]),
                tuple(Choice(**c) for c in record["folds"]),
            )
            settings = Settings(**record)
        except (json.JSONDecodeError, KeyError, TypeError) as error:
            raise damaged from error
        table = pd.read_parquet(io.BytesIO(training))
        X = np.ascontiguousarray(table.iloc[:, len(_OWN_COLUMNS) :])
        return cls(settings, X, *(table[name].to_numpy() for name in _OWN_COLUMNS))
