"""The files that a comparison writes. None replaces another without that one being kept."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from sweeps.compare.evaluation import FAMILY
from sweeps.compare.stored import KERNELS, SETTINGS, TRAINING
from sweeps.errors import SweepError
from sweeps.readers import Table
from sweeps.store import Store
from sweeps.store.folder import Folder
from sweeps.store.manifest import MANIFEST
from sweeps.summary.printing import formats
from sweeps.sweep import Sweep

PREDICTIONS, REPORT = "predictions.csv", "report.html"
OUTPUTS = (SETTINGS, TRAINING, KERNELS, PREDICTIONS, REPORT, "findings.json")


def with_ids(predictions: pd.DataFrame, table: Table, id_column: str | None) -> pd.DataFrame:
    """The predictions behind each row's id as it was written, or else its number from 1."""
    name = "row" if id_column is None else "id" if id_column in predictions else id_column
    ids = np.arange(1, len(table) + 1) if id_column is None else table.verbatim(id_column)
    return pd.concat([pd.DataFrame({name: ids}), predictions], axis=1)


def as_csv(predictions: pd.DataFrame) -> bytes:
    text = formats.csv(predictions)
    # Without a byte-order mark, Excel garbles accents.
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def stale_names(folder: Folder, sweep: Sweep, inputs: Sequence[Path], redo: bool) -> list[str]:
    """What the sweep must compute again. A folder that holds anything else of value is refused."""
    folder.check()
    present = [name for name in OUTPUTS if folder.exists(name)]
    for file in inputs if folder.is_local else ():
        if any(file.samefile(folder.path(name)) for name in present):
            raise SweepError(
                f"{file} is one of the files that this run would write. Give --out another folder."
            )
    if not folder.exists(MANIFEST):
        if present:
            raise SweepError(
                f"{folder.describe(present[0])} is not from a comparison. Give --out another folder."
            )
        return []
    stored = Store(folder).manifest["datasets"]
    if any(entry["family"] != FAMILY for entry in stored.values()):
        raise SweepError(f"{folder.location} holds the results of another sweep. Give --out another folder.")
    if set(stored) == set(sweep.data) and not sweep.dry_run(folder.location, executor="serial").refusal:
        return []
    if not redo:
        raise SweepError(
            f"{folder.location} holds a comparison of other data or settings. Give --out another folder, or "
            "pass --redo to move that one to its archive."
        )
    return list(sweep.data)


def archive(folder: Folder, names: Iterable[str]) -> list[str]:
    """Move these files, where they exist, to a new folder of the archive, and say so."""
    present = [name for name in names if folder.exists(name)]
    home = next(path for n in count(1) if not folder.exists(path := f"archive/comparison-{n}"))
    for name in present:
        folder.move(name, f"{home}/{name}")
    return [f"Moved the earlier {', '.join(present)} to {folder.describe(home)}."] if present else []


def write(folder: Folder, files: Mapping[str, bytes]) -> list[str]:
    """Write each file whole. If one exists with other content, perhaps the user's edits, all are archived."""
    changed = any(folder.read(name) not in (None, content) for name, content in files.items())
    said = archive(folder, dict.fromkeys([*files, KERNELS])) if changed else []
    for name, content in files.items():
        if not folder.exists(name):
            folder.write(".partial", content)
            folder.move(".partial", name)
    return said
