"""The shape of sweep.json."""

import json
from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict

from sweeps.errors import SweepError

FORMAT_VERSION = 1
MANIFEST = "sweep.json"

Kind = Literal["datasets", "methods", "metrics"]
KINDS: tuple[Kind, ...] = ("datasets", "methods", "metrics")
Role = Literal["factor", "parameter", "metric", "fit"]
Value = bool | int | float | str | None


class DataSetEntry(TypedDict):
    design: str
    family: str | None
    factors: dict[str, Value]
    replications: int
    n_labelled: int
    n_unlabelled: int
    n_hidden: int
    n_test: int
    n_features: int
    hash: str


class AxisEntry(TypedDict):
    name: str
    column: str
    values: list[Value]
    direction: int


class MethodEntry(TypedDict):
    estimator: str
    description: str
    semi_supervised: bool
    scale: bool | str
    cells: int
    axes: list[AxisEntry]


class MetricEntry(TypedDict):
    lower_is_better: bool | None
    added_later: NotRequired[bool]


class ColumnEntry(TypedDict):
    role: Role
    source: str
    type: str


class RunEntry(TypedDict):
    started: str
    seconds: float | None
    executor: str
    cells: int | None
    versions: dict[str, str]


class Manifest(TypedDict):
    format_version: int
    title: str | None
    script: str | None
    seed: int
    folds: int
    replications: int
    solver: str | None
    baseline: str | dict[str, str]
    show: list[str]
    published: Mapping[str, Any] | None
    datasets: dict[str, DataSetEntry]
    methods: dict[str, MethodEntry]
    metrics: dict[str, MetricEntry]
    columns: dict[str, ColumnEntry]
    versions: dict[str, str]
    runs: list[RunEntry]
    fingerprints: dict[Kind, dict[str, dict[str, str]]]


def encode(manifest: Manifest) -> bytes:
    return json.dumps(manifest, indent=1, ensure_ascii=False).encode()


def decode(content: bytes, where: str) -> Manifest:
    try:
        manifest = json.loads(content)
        version = int(manifest["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise SweepError(
            f"{where} is damaged, or is not a sweep's ({error}). Restore it, or run into another folder."
        ) from error
    if version > FORMAT_VERSION:
        raise SweepError(
            f"{where} has format version {version}, and this release reads up to version {FORMAT_VERSION}. "
            "Upgrade ssr-sweeps."
        )
    return manifest
