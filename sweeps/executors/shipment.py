"""Packs a sweep, with the user's own code and data, for processes that have never seen either.

The user's modules travel by value, as they are in the driver's memory. So a script is not run again on
the workers, and a setting that it changed in a neighbouring module holds there too.
"""

import functools
import hashlib
import io
import os
import pickle
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from sweeps.errors import SweepError

OUR_PACKAGES = ("sweeps", "ssrmodels")
OUR_HOME = Path(__file__).resolve().parents[2]

# Arrays from this size up lie once in each node's shared memory, read-only. Each worker copies the rest.
SHARED_BYTES = 2**20

# Ray refuses to upload more.
FOLDER_BYTES = 500 * 2**20


@dataclass(frozen=True)
class Shipment:
    """`folder` holds the user's files. On a cluster, workers start in their node's copy of it."""

    pickled: bytes
    buffers: list[np.ndarray]
    folder: Path | None
    source: str | None

    def unpack(self) -> Any:
        """Take on the driver's working folder and import path, and return the work."""
        if self.source not in (None, source_digest()):
            raise SweepError("its ssr-sweeps differs from the driver's. Install the same code on every node")
        unpickler = _Unpickler(io.BytesIO(self.pickled), buffers=self.buffers)
        unpickler.moved = (self.folder, Path.cwd()) if self.folder else None
        cwd, import_path = unpickler.load()
        if os.path.isdir(cwd):
            os.chdir(cwd)
        sys.path[:] = dict.fromkeys([*import_path, *sys.path])
        return unpickler.load()

    @property
    def size(self) -> int:
        return len(self.pickled) + sum(buffer.nbytes for buffer in self.buffers)


def pack(work: object, for_cluster: bool) -> Shipment:
    folder = _users_folder(work) if for_cluster else None
    import_path = [os.path.abspath(entry) for entry in sys.path]
    if for_cluster:
        import_path = [entry for entry in import_path if folder and Path(entry).is_relative_to(folder)]
    pickler = _Pickler(folder)
    pickler.dump((os.getcwd(), import_path))
    pickler.dump(work)
    return Shipment(pickler.file.getvalue(), pickler.shared, folder, source_digest() if for_cluster else None)


def left_behind(folder: Path) -> list[Path]:
    """What stays on the driver: hidden files, keys, environments and results. Refuses too much else."""
    skipped, sizes = [], {}
    for parent, folders, files in os.walk(folder):
        for path in [Path(parent, name) for name in (*folders, *files)]:
            if _is_private(path):
                skipped.append(path.relative_to(folder))
                if path.name in folders:
                    folders.remove(path.name)
            elif path.is_file():
                sizes[path] = path.stat().st_size
        if sum(sizes.values()) > FOLDER_BYTES:
            raise SweepError(
                f"{folder} is copied to every node, but holds over {FOLDER_BYTES // 2**20} MB, such as "
                f"{max(sizes, key=sizes.__getitem__)}. Give the script a folder of its own, and have it "
                "load larger data from elsewhere, outside its generators."
            )
    return skipped


def source_digest() -> str:
    files = sorted(file for package in OUR_PACKAGES for file in (OUR_HOME / package).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _is_private(path: Path) -> bool:
    return (
        path.name.startswith((".", "__pycache__", "ray_bootstrap_"))
        or path.suffix == ".pem"
        or any(os.path.exists(path / mark) for mark in ("pyvenv.cfg", "conda-meta", "sweep.json"))
    )


def _users_folder(work: object) -> Path | None:
    """The working folder if the user's code is in it, and otherwise the script's."""
    pickler = _Pickler(None)
    pickler.dump(work)
    if not pickler.sources:
        return None
    cwd = Path.cwd()
    script = min(pickler.sources, key=lambda source: len(source.parts))
    # A script in a folder of its own is no reason to copy the whole home folder.
    return cwd if script.is_relative_to(cwd) and not Path.home().is_relative_to(cwd) else script.parent


def _is_users(file: str | None) -> bool:
    return file is not None and not os.path.realpath(file).startswith(_installed())


@functools.cache
def _installed() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    folders += [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
    folders += [str(OUR_HOME / package) for package in OUR_PACKAGES]
    return tuple(os.path.realpath(folder) + os.sep for folder in folders)


@contextmanager
def _users_modules_by_value() -> Iterator[None]:
    files = {
        name: getattr(module, "__dict__", {}).get("__file__") for name, module in sys.modules.copy().items()
    }
    users = {name: file for name, file in files.items() if _is_users(file)}
    # A package with compiled parts can only be imported.
    compiled = {name.partition(".")[0] for name, file in users.items() if not str(file).endswith(".py")}
    chosen = {name for name in users if name.partition(".")[0] not in compiled}
    chosen -= cloudpickle.list_registry_pickle_by_value()
    modules = [sys.modules[name] for name in chosen if getattr(sys.modules[name], "__name__", None) == name]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


class _Pickler(cloudpickle.Pickler):
    """Marks the paths that lead into `folder`, and notes which of the user's files the code came from."""

    def __init__(self, folder: Path | None) -> None:
        self.file = io.BytesIO()
        self.shared: list[np.ndarray] = []
        self.sources: set[Path] = set()
        if folder:
            self._folder = str(folder)
            self.persistent_id = self._mark_path
        super().__init__(self.file, protocol=5, buffer_callback=self._keeps_inline)

    def dump(self, obj: object) -> None:
        try:
            with _users_modules_by_value():
                super().dump(obj)
        except (TypeError, ValueError, pickle.PicklingError) as error:
            raise SweepError(
                f"The sweep cannot be sent to workers: {error}. Create that object inside the function "
                "that uses it, or use the serial executor."
            ) from error

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, FunctionType | ModuleType):
            file = (obj.__globals__ if isinstance(obj, FunctionType) else vars(obj)).get("__file__")
            if _is_users(file):
                self.sources.add(Path(os.path.abspath(str(file))))
        # A cached function is pickled by name, and the workers cannot import a script's names.
        if isinstance(obj, functools._lru_cache_wrapper) and _is_users(
            getattr(obj.__wrapped__, "__globals__", {}).get("__file__")
        ):
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        return super().reducer_override(obj)

    def _keeps_inline(self, buffer: pickle.PickleBuffer) -> bool:
        if large := buffer.raw().nbytes >= SHARED_BYTES:
            self.shared.append(np.frombuffer(buffer.raw(), np.uint8))
        return not large

    def _mark_path(self, obj: object) -> tuple[bool, bytes] | None:
        if isinstance(obj, str | PurePath) and f"{obj}{os.sep}".startswith(self._folder + os.sep):
            return isinstance(obj, PurePath), os.fsencode(obj)
        return None


class _Unpickler(pickle.Unpickler):
    moved: tuple[Path, Path] | None

    def persistent_load(self, mark: tuple[bool, bytes]) -> str | Path:
        """The path in this node's copy of the folder, if the file came along."""
        assert self.moved is not None
        (old, new), is_path, path = self.moved, mark[0], os.fsdecode(mark[1])
        # A path that exists in neither place may be a pattern or a stem, and belongs in the copy.
        if os.path.exists(copy := str(new) + path.removeprefix(str(old))) or not os.path.exists(path):
            path = copy
        return Path(path) if is_path else path


def _cached(function: FunctionType, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)
