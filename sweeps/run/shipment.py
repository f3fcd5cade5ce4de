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
from dataclasses import dataclass, is_dataclass
from pathlib import Path, PurePath
from types import FunctionType
from typing import Any

import cloudpickle
import numpy as np

from sweeps.errors import SweepError
from sweeps.run.backlog import Work
from sweeps.run.mirror import Mirror, stage

OUR_PACKAGES = ("sweeps", "ssrmodels")
OUR_HOME = Path(__file__).resolve().parents[2]

# Arrays from this size up lie once in each node's shared memory, read-only. Each worker copies the rest.
SHARED_BYTES = 2**20


@dataclass(frozen=True)
class Shipment:
    """The work, pickled. `mirror` and `source` are for a cluster, whose nodes have disks of their own."""

    pickled: bytes
    buffers: list[np.ndarray]
    mirror: Mirror | None
    source: str | None

    @property
    def size(self) -> int:
        return len(self.pickled) + sum(buffer.nbytes for buffer in self.buffers)

    def unpack(self) -> Any:
        """Take on the driver's working folder and import path, and return the work."""
        if self.source is not None and self.source != _source_digest():
            raise SweepError("its ssr-sweeps differs from the driver's. Install the same code on every node")
        unpickler = _Unpickler(self)
        if self.mirror:
            os.chdir(f"{unpickler.root}{self.mirror.cwd}")
        sys.path[:] = dict.fromkeys([*unpickler.load(), *sys.path])
        return unpickler.load()


def pack(work: Work, staging: Path | None) -> Shipment:
    """For a cluster, the user's files are gathered in `staging`. Workers must start in a copy of that."""
    import_path = [os.path.abspath(entry) for entry in sys.path]
    mirror = None
    if staging is not None:
        script = (
            work.script if work.script and os.path.isfile(work.script) and _is_users(work.script) else None
        )
        mirror = stage(Path(os.path.abspath(script)) if script else None, work.files, staging)
        import_path = [entry for entry in import_path if mirror.covers(entry)]
    pickler = _Pickler(mirror)
    pickler.dump(import_path)
    pickler.dump(work)
    return Shipment(pickler.file.getvalue(), pickler.shared, mirror, _source_digest() if mirror else None)


def _source_digest() -> str:
    files = sorted(file for package in OUR_PACKAGES for file in (OUR_HOME / package).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _is_users(file: str | None) -> bool:
    # Resolving the links of every module's path would take a tenth of a second.
    return not (
        file is None or file.startswith(_installed()) or os.path.realpath(file).startswith(_installed())
    )


@functools.cache
def _installed() -> tuple[str, ...]:
    folders = [
        *map(sysconfig.get_path, ("stdlib", "scripts")),
        *site.getsitepackages(),
        site.getusersitepackages(),
    ]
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
    """Sets large arrays aside, and marks the paths that lead to mirrored files, `__file__` included."""

    def __init__(self, mirror: Mirror | None) -> None:
        self.file = io.BytesIO()
        self.shared: list[np.ndarray] = []
        self._mirror = mirror
        if mirror:
            self.persistent_id = functools.partial(_mark_path, mirror)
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
        # A cached function is pickled by name, and the workers cannot import a script's names.
        if isinstance(obj, functools._lru_cache_wrapper) and _is_users(
            getattr(obj.__wrapped__, "__globals__", {}).get("__file__")
        ):
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        # In our own records, a text is a name that seeds and labels results, even if it reads as a path.
        if self._mirror and is_dataclass(type(obj)) and type(obj).__module__.split(".")[0] in OUR_PACKAGES:
            rebuild, arguments, *state = obj.__reduce_ex__(5)
            return rebuild, arguments, *_verbatim(self._mirror, state)
        return super().reducer_override(obj)

    def _keeps_inline(self, buffer: pickle.PickleBuffer) -> bool:
        if large := buffer.raw().nbytes >= SHARED_BYTES:
            self.shared.append(np.frombuffer(buffer.raw(), np.uint8))
        return not large


def _mark_path(mirror: Mirror, obj: object) -> tuple[bool, bytes] | None:
    if isinstance(obj, str | PurePath) and mirror.covers(str(obj)):
        return isinstance(obj, PurePath), os.fsencode(obj)
    return None


@dataclass(frozen=True)
class _Verbatim:
    """Unpickles as its text, which `_mark_path` never sees."""

    text: bytes

    def __reduce__(self) -> Any:
        return os.fsdecode, (self.text,)


def _verbatim(mirror: Mirror, value: Any) -> Any:
    if type(value) is dict:
        return {_verbatim(mirror, key): _verbatim(mirror, item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_verbatim(mirror, item) for item in value)
    return _Verbatim(os.fsencode(value)) if isinstance(value, str) and mirror.covers(value) else value


class _Unpickler(pickle.Unpickler):
    def __init__(self, shipment: Shipment) -> None:
        super().__init__(io.BytesIO(shipment.pickled), buffers=shipment.buffers)
        self.root, self._mirror = Path.cwd(), shipment.mirror

    def persistent_load(self, mark: tuple[bool, bytes]) -> str | Path:
        assert self._mirror is not None
        is_path, name = mark
        path = self._mirror.locate(os.fsdecode(name), self.root)
        return Path(path) if is_path else path


def _cached(function: FunctionType, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)
