"""The shape of sweep.json."""

import json
import re
from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict

from sweeps.errors import SweepError

FORMAT_VERSION = 2
MANIFEST = "sweep.json"

Kind = Literal["datasets", "methods", "metrics"]
KINDS: tuple[Kind, ...] = ("datasets", "methods", "metrics")
Role = Literal["factor", "parameter", "cv", "metric", "fit"]
Value = bool | int | float | str | None
Table = Literal["cells", "selected", "predictions", "timings"]
BatchTable = Literal["cells", "predictions", "timings"]
BATCH_TABLES: tuple[BatchTable, ...] = ("cells", "predictions", "timings")
TABLES: tuple[Table, ...] = (*BATCH_TABLES, "selected")
STAGING = ".staging"

# People share folders, so a manifest must not be able to send a run to files outside its own.
_OWN_FILE = re.compile(rf"(archive/\w[\w.]*/(damaged/)?)?(({'|'.join(TABLES)})/[\w-]+\.parquet|{MANIFEST})")
STAGED_FILE = re.compile(rf"\{STAGING}/[0-9a-f]{{32}}")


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


class AxisEntry(TypedDict):
    name: str
    column: str
    values: list[Value]
    direction: int
    high: NotRequired[float | None]


class MethodEntry(TypedDict):
    estimator: str
    description: str
    semi_supervised: bool
    scale: bool | str
    scoring: str
    loss: str
    loss_se: str
    cells: int
    listed: NotRequired[bool]
    axes: list[AxisEntry]


class MetricEntry(TypedDict):
    lower_is_better: bool | None
    added_later: NotRequired[bool]
    probe: NotRequired[str]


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


class CheckEntry(TypedDict):
    """What a name has stood for `since` its oldest stored result: its parameters, and hashes of its code."""

    since: str
    declared: dict[str, str]
    code: NotRequired[dict[str, list[str]]]
    repeatable: NotRequired[bool]


class BatchEntry(TypedDict):
    """Files that stand or fall together, so that no cell is without its predictions. `bytes` is in memory."""

    cells: str
    predictions: str
    timings: str
    bytes: int


class Files(TypedDict):
    """The committed files. `moves` put the last commit's in place; a target of None deletes its source."""

    batches: list[BatchEntry]
    selected: list[str]
    inputs: dict[str, str]
    moves: list[list[Any]]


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
    labels: dict[str, str]
    published: Mapping[str, Any] | None
    datasets: dict[str, DataSetEntry]
    methods: dict[str, MethodEntry]
    metrics: dict[str, MetricEntry]
    columns: dict[str, ColumnEntry]
    versions: dict[str, str]
    runs: list[RunEntry]
    checks: dict[Kind, dict[str, CheckEntry]]
    files: Files


def listed(files: Files, table: Table) -> list[str]:
    if table == "selected":
        return list(files["selected"])
    inputs = files["inputs"].values() if table == "predictions" else ()
    return [*(batch[table] for batch in files["batches"]), *inputs]


def check_names(files: Files) -> None:
    moved = [name for move in files["moves"] for name in move if name is not None]
    for name in (*moved, *(name for table in TABLES for name in listed(files, table))):
        if not (_OWN_FILE.fullmatch(name) or STAGED_FILE.fullmatch(name)):
            raise SweepError(f"it lists {name!r}, which is no file of a sweep's")


def encode(manifest: Manifest) -> bytes:
    """The list of files is long and is written at each commit, so it is not indented, which is slow."""
    entries = (
        f'"{key}": {json.dumps(value, indent=None if key == "files" else 1, ensure_ascii=False)}'
        for key, value in manifest.items()
    )
    return ("{\n" + ",\n".join(entries) + "\n}").encode()


def decode(content: bytes, where: str) -> Manifest:
    try:
        manifest = json.loads(content)
        version = int(manifest["format_version"])
        if version == FORMAT_VERSION:
            check_names(manifest["files"])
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
