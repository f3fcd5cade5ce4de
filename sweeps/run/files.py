"""The user's files that go to each node of a cluster: the script's folder, and what its generators read.

They keep their absolute paths, under a new root. So `../data/x.csv` still leads where it did.
"""

import io
import os
import re
import tarfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from sweeps.errors import SweepError
from sweeps.ownership import is_library_file

# Ray refuses to upload more.
MOST_BYTES = 500 * 2**20


@dataclass(frozen=True)
class Copy:
    """`outside` holds the size and time of each file that is sent from beyond `folder`.

    Where Ray's `working_dir` cannot carry the files, `archive` refers to them in its object store.
    """

    folder: Path | None
    cwd: Path
    outside: dict[Path, tuple[int, int] | None]
    archive: Any = None
    drivers_node: str | None = None

    def covers(self, path: str) -> bool:
        """Whether a path that the sweep holds may have to lead into the copy."""
        return os.path.isabs(path) and (
            (self.folder is not None and Path(path).is_relative_to(self.folder))
            or (path.strip(os.sep) != "" and any(file.is_relative_to(path) for file in self.outside))
        )

    def locate(self, path: str, root: Path) -> str:
        """Where a covered path leads on this node, whose copy lies under `root`."""
        copy = f"{root}{path}"
        if self.folder is not None and Path(path).is_relative_to(self.folder):
            # A path that is in neither place may be a pattern or a stem, and belongs in the copy.
            return copy if os.path.exists(copy) or not os.path.exists(path) else path
        # On a shared disk, the original folder also holds the files that only later replications read.
        return path if all(_stamp(file) == stamp for file, stamp in self.outside.items()) else copy


def stage(script: str | None, opened: Iterable[str], root: Path) -> Copy:
    """Fill `root` with links to the files to send."""
    is_users = script and os.path.isfile(script) and not is_library_file(script)
    folder = Path(os.path.abspath(script)).parent if script and is_users else None
    files, room = [], MOST_BYTES
    for file in _public_files(folder) if folder else ():
        files.append(file)
        if (room := room - file.stat().st_size) < 0:
            raise SweepError(
                f"The script's folder, {folder}, is copied to every node, but holds over "
                f"{MOST_BYTES // 2**20} MB, such as {max(files, key=os.path.getsize)}. Give the script a folder "
                "of its own, and read larger data at the top of the script."
            )
    outside = {}
    for file in sorted({Path(os.path.abspath(name)) for name in opened} - set(files)):
        # A file that does not fit has to be on the nodes already.
        if file.is_file() and file.stat().st_size <= room and not _may_hold_keys(file, folder):
            files.append(file)
            room -= file.stat().st_size
            if folder is None or not file.is_relative_to(folder):
                outside[file] = _stamp(file)
    Path(f"{root}{Path.cwd()}").mkdir(parents=True)
    for file in files:
        link = Path(f"{root}{file}")
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file)
    return Copy(folder, Path.cwd(), outside)


def archive(root: Path) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", dereference=True) as tar:
        tar.add(root, arcname=".")
    return buffer.getvalue()


def extract(fetch: Callable[[], bytes], root: Path) -> Path:
    """Of a node's workers, only the first does the work."""
    with FileLock(f"{root}.lock"):
        if not root.exists():
            with tarfile.open(fileobj=io.BytesIO(fetch())) as tar:
                tar.extractall(f"{root}.part", filter="data")
            os.rename(f"{root}.part", root)
    return root


def _public_files(folder: Path) -> Iterator[Path]:
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        # A link may lead back up.
        seen.add(os.path.realpath(parent))
        folders[:] = [
            name
            for name in folders
            if not _stays(Path(parent, name)) and os.path.realpath(Path(parent, name)) not in seen
        ]
        for file in (Path(parent, name) for name in files):
            if file.is_file() and os.access(file, os.R_OK) and not _stays(file):
                yield file


def _stays(path: Path) -> bool:
    """Hidden files, keys, environments and results are no trial's business."""
    return (
        path.name.startswith((".", "__pycache__", "ray_bootstrap_"))
        or path.suffix == ".pem"
        or any(os.path.exists(path / mark) for mark in ("pyvenv.cfg", "conda-meta", "sweep.json"))
    )


def _may_hold_keys(file: Path, folder: Path | None) -> bool:
    """A generator that fetches its data opens files such as ~/.aws/credentials on the way."""
    beyond = file.relative_to(os.path.commonpath([file.parent, folder or Path.cwd()]))
    hidden = any(part.startswith(".") and part != ".cache" for part in beyond.parts)
    named = [value for name, value in os.environ.items() if re.search("CREDENTIAL|TOKEN|SECRET|_KEY", name)]
    return hidden or _stays(file) or file.name == "token" or "secrets" in beyond.parts or str(file) in named


def _stamp(file: Path) -> tuple[int, int] | None:
    return (file.stat().st_size, file.stat().st_mtime_ns) if os.path.exists(file) else None
