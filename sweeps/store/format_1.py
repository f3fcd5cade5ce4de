"""Reading a folder of format 1 as if it were of today's. The next run into it rewrites it as such.

Its manifest listed no files: a batch was the files of one number, and a journal finished a broken commit.
"""

import json
import re
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from pyarrow import fs

from sweeps.errors import SweepError
from sweeps.store.folder import Folder
from sweeps.store.manifest import (
    BATCH_TABLES,
    KINDS,
    MANIFEST,
    STAGING,
    TABLES,
    Files,
    Manifest,
    check_names,
    decode,
    encode,
)

JOURNAL = f"{STAGING}/journal.json"

# Its other fingerprints may hold the values of a user's variables, and are dropped.
_DECLARED = {"datasets": ("seed", "factors"), "methods": ("folds", "scale", "solver"), "metrics": ()}


def upgraded(folder: Folder, content: bytes | None) -> Manifest | None:
    """The manifest of a folder whose sweep.json has this content, or is yet to arrive."""
    moves = [move for move in json.loads(folder.read(JOURNAL) or "[]") if folder.exists(move[0])]
    content = next((folder.read(source) for source, target in moves if target == MANIFEST), content)
    if content is None:
        return None
    old: Any = decode(content, folder.describe(MANIFEST))
    fingerprints = old.pop("fingerprints")
    old["checks"] = {
        kind: {
            name: {"since": "", "declared": {key: entries[key] for key in _DECLARED[kind] if key in entries}}
            for name, entries in fingerprints[kind].items()
        }
        for kind in KINDS
    }
    for method in old["methods"].values():
        method |= {"scoring": "mse", "loss": "cv_mse", "loss_se": "cv_se"}
    return old | {"labels": {}, "files": _files(folder, moves, list(fingerprints["datasets"]))}


def cleared_archives(folder: Folder) -> Iterator[tuple[str, bytes]]:
    """The copies of old manifests that `--redo` left, without their fingerprints."""
    for entry in folder.filesystem.get_file_info(
        fs.FileSelector(folder.path("archive"), allow_not_found=True)
    ):
        name = f"archive/{entry.base_name}/{MANIFEST}"
        if re.fullmatch(r"\d{8}T\d{6}\.\d{6}Z", entry.base_name) and (content := folder.read(name)):
            yield name, encode(json.loads(content) | {"fingerprints": {kind: {} for kind in KINDS}})


def _files(folder: Folder, moves: list[list[Any]], datasets: list[str]) -> Files:
    names = {name for table in TABLES for name in folder.names(table)}
    names = names - {source for source, _ in moves} | {target for _, target in moves if target}
    numbered = sorted(name for name in names if re.fullmatch(r"\w+/\d{6,}\.parquet", name))
    batches = sorted({name.partition("/")[2] for name in numbered if not name.startswith("selected/")})
    files: Any = {
        "batches": [{table: f"{table}/{file}" for table in BATCH_TABLES} | {"bytes": 0} for file in batches],
        "selected": [name for name in numbered if name.startswith("selected/")],
        "inputs": {
            name: f"predictions/inputs-{sha256(name.encode()).hexdigest()[:16]}.parquet" for name in datasets
        },
        "moves": moves,
    }
    try:
        check_names(files)
    except SweepError as error:
        raise SweepError(f"{folder.describe(JOURNAL)} is damaged: {error}.") from None
    return files
