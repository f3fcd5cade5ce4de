"""Packs a sweep, with the user's own code and data, for processes that have never seen either.

The user's modules travel by value, as they are in the driver's memory. So a script is not run again on
the workers, and a setting that it changed in a neighbouring module holds there too.
"""

import dis
import functools
import hashlib
import io
import os
import pickle
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, is_dataclass
from importlib.util import find_spec
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from sweeps.errors import SweepError
from sweeps.ownership import is_library_file
from sweeps.run.backlog import Work
from sweeps.run.files import Copy

OUR_PACKAGES = ("sweeps", "ssrmodels")

# Arrays from this size up lie once in each node's shared memory, read-only. Each worker copies the rest.
SHARED_BYTES = 2**20


@dataclass(frozen=True)
class Package:
    """The work, pickled. `copy` and `source` are for a cluster, whose nodes have disks of their own."""

    pickled: bytes
    buffers: list[np.ndarray]
    copy: Copy | None
    source: str | None

    @property
    def size(self) -> int:
        return len(self.pickled) + sum(buffer.nbytes for buffer in self.buffers)

    def unpack(self, root: Path | None) -> Any:
        """Take on the driver's working folder and import path, in the copy under `root` if there is one."""
        if self.source not in (None, _source_digest()):
            raise SweepError("its ssr-sweeps differs from the driver's. Install the same code on every node")
        _module.cache_clear()
        unpickler = _Unpickler(self, root)
        cwd, import_path = unpickler.load()
        os.chdir(f"{root or ''}{os.fsdecode(cwd)}")
        sys.path[:] = dict.fromkeys(
            [*(e for e in import_path if not root or e.startswith(str(root))), *sys.path]
        )
        work = unpickler.load()
        while unpickler.load() is not None:
            pass
        return work


def pack(work: Work, copy: Copy | None) -> Package:
    pickler = _Pickler(copy)
    try:
        with pickler.by_value:
            pickler.dump((os.getcwdb(), [os.path.abspath(entry) for entry in sys.path]))
            pickler.dump(_Configured(work))
            # The list grows, as these modules' own functions import others.
            for module in pickler.imported:
                pickler.dump(module)
            pickler.dump(None)
    except (TypeError, ValueError, pickle.PicklingError) as error:
        raise SweepError(
            f"The sweep cannot be sent to workers: {error}. Create that object inside the function "
            "that uses it, or use the serial executor."
        ) from error
    return Package(pickler.file.getvalue(), pickler.shared, copy, _source_digest() if copy else None)


@functools.cache
def _source_digest() -> str:
    home = Path(__file__).resolve().parents[2]
    files = sorted(file for package in OUR_PACKAGES for file in (home / package).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


class _Configured:
    """The work, under the driver's settings of scikit-learn, NumPy and warnings. Each can change a result."""

    def __init__(self, work: Work) -> None:
        import sklearn  # It is slow to import, and a worker must set its threads first.

        self.work, self.settings = work, (sklearn.get_config(), np.geterr())
        # A node need not have the other packages that define warnings, such as a notebook's.
        homes = ("builtins", "numpy", "scipy", "sklearn", "pandas", *OUR_PACKAGES)
        self.filters = [entry for entry in warnings.filters if entry[2].__module__.split(".")[0] in homes]

    def run(self, block: Any) -> Any:
        import sklearn

        config, errors = self.settings
        with sklearn.config_context(**config), np.errstate(**errors), warnings.catch_warnings():
            warnings.filters = list(self.filters)
            return self.work.run(block)


class _Pickler(cloudpickle.Pickler):
    """Sets large arrays aside, and marks the paths that lead to copied files, `__file__` included."""

    def __init__(self, copy: Copy | None) -> None:
        self.file, self.shared, self._copy = io.BytesIO(), list[np.ndarray](), copy
        self.by_value, self.imported, self._scanned = ExitStack(), list[ModuleType](), set[str]()
        self._members = functools.cache(_users_package)
        if copy:
            self.persistent_id = functools.partial(_mark_path, copy)
        super().__init__(self.file, protocol=5, buffer_callback=self._keeps_inline)

    def reducer_override(self, obj: Any) -> Any:
        if obj is os.environ:
            # It may hold the driver's keys, so it stands for the worker's own.
            return getattr, (os, "environ")
        if isinstance(obj, ModuleType) and self._claim(obj.__name__) is obj:
            return _module, (obj.__name__, obj.__package__), _contents(obj), None, None, _fill
        if isinstance(obj, type | FunctionType):
            self._claim(obj.__module__)
        if isinstance(obj, FunctionType):
            # cloudpickle would give a module's functions other globals than the module's own.
            if (module := self._claim(obj.__globals__.get("__name__"))) and vars(module) is obj.__globals__:
                self.globals_ref.setdefault(id(obj.__globals__), _Globals(module))
            if _is_users(obj.__code__.co_filename):
                self._note_imports(obj.__code__, obj.__globals__.get("__package__"))
        # A cached function is pickled by name, and the workers cannot import a script's names.
        if isinstance(obj, functools._lru_cache_wrapper) and _is_users(
            getattr(obj.__wrapped__, "__globals__", {}).get("__file__")
        ):
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        # In our own records, a text is a name that seeds and labels results, even if it reads as a path.
        if self._copy and is_dataclass(type(obj)) and type(obj).__module__.split(".")[0] in OUR_PACKAGES:
            rebuild, arguments, *state = obj.__reduce_ex__(5)
            return rebuild, arguments, *_verbatim(self._copy, state)
        return super().reducer_override(obj)

    def _claim(self, name: object) -> ModuleType | None:
        """The module of that name if it is the user's, and from now on it travels by value."""
        module = self._members(str(name).partition(".")[0]).get(str(name))
        if module and name not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            self.by_value.callback(cloudpickle.unregister_pickle_by_value, module)
        return module

    def _note_imports(self, code: CodeType, package: str | None) -> None:
        """A module that is imported inside a function must be the driver's, not a fresh one."""
        for name in {(name or package or "").partition(".")[0] for name in _imports(code)} - self._scanned:
            self._scanned.add(name)
            self.imported += self._members(name).values()
            # One that the driver has yet to import may import those that it has.
            with suppress(ImportError, SyntaxError, ValueError, AttributeError):
                if name not in sys.modules and (spec := find_spec(name)) and _is_users(spec.origin):
                    self._note_imports(spec.loader.get_code(name), spec.parent)  # type: ignore[union-attr]

    def _keeps_inline(self, buffer: pickle.PickleBuffer) -> bool:
        if large := buffer.raw().nbytes >= SHARED_BYTES:
            self.shared.append(np.frombuffer(buffer.raw(), np.uint8))
        return not large


def _is_users(file: str | None) -> bool:
    return file is not None and not is_library_file(file)


def _users_package(top: str) -> dict[str, ModuleType]:
    """The loaded modules under a top-level name. None if it is installed, or has compiled parts."""
    modules = {
        name: module
        for name, module in sys.modules.copy().items()
        if name.partition(".")[0] == top != "__main__" and getattr(module, "__name__", None) == name
    }
    files = [file for module in modules.values() if (file := vars(module).get("__file__"))]
    return modules if files and all(file.endswith(".py") and _is_users(file) for file in files) else {}


def _imports(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME")
    by_text = not {"import_module", "__import__", "modules"}.isdisjoint(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _imports(constant)
        elif by_text and isinstance(constant, str):
            yield constant


def _contents(module: ModuleType) -> tuple[dict[str, Any], bool]:
    """A module's names, and whether they are whole. If one holds a lock or the like, only its values travel."""
    names = {name: value for name, value in vars(module).items() if name != "__builtins__"}
    values = {
        name: value
        for name, value in names.items()
        if not isinstance(value, type | FunctionType | ModuleType)
    }
    sound = {name: value for name, value in values.items() if _can_pickle(value)}
    return (names, True) if len(sound) == len(values) else (sound, False)


def _can_pickle(value: object) -> bool:
    try:
        return bool(cloudpickle.dumps(value, protocol=5, buffer_callback=lambda _: False))
    except Exception:
        return False


@functools.cache
def _module(name: str, package: str | None) -> ModuleType:
    module = ModuleType(name)
    module.__package__ = package
    return module


def _fill(module: ModuleType, contents: tuple[dict[str, Any], bool]) -> None:
    names, whole = contents
    sys.modules[module.__name__] = module
    vars(module).update(names)
    if not whole:
        exec(compile(Path(names["__file__"]).read_bytes(), names["__file__"], "exec"), vars(module))
        vars(module).update(names)


@dataclass(frozen=True)
class _Globals:
    """Unpickles as the module's namespace, without bringing along what nothing uses."""

    module: ModuleType

    def __reduce__(self) -> Any:
        return _namespace, (self.module.__name__, self.module.__package__)


def _namespace(name: str, package: str | None) -> dict[str, Any]:
    return vars(_module(name, package))


def _cached(function: FunctionType, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _mark_path(copy: Copy, obj: object) -> tuple[bool, bytes] | None:
    if isinstance(obj, str | PurePath) and copy.covers(str(obj)):
        return isinstance(obj, PurePath), os.fsencode(obj)
    return None


@dataclass(frozen=True)
class _Verbatim:
    """Unpickles as its text, which `_mark_path` never sees."""

    text: bytes

    def __reduce__(self) -> Any:
        return os.fsdecode, (self.text,)


def _verbatim(copy: Copy, value: Any) -> Any:
    if type(value) is dict:
        return {_verbatim(copy, key): _verbatim(copy, item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_verbatim(copy, item) for item in value)
    return _Verbatim(os.fsencode(value)) if isinstance(value, str) and copy.covers(value) else value


class _Unpickler(pickle.Unpickler):
    def __init__(self, package: Package, root: Path | None) -> None:
        super().__init__(io.BytesIO(package.pickled), buffers=package.buffers)
        self._copy, self._root = package.copy, root

    def persistent_load(self, mark: tuple[bool, bytes]) -> str | Path:
        is_path, path = mark[0], os.fsdecode(mark[1])
        if self._copy and self._root:
            path = self._copy.locate(path, self._root)
        return Path(path) if is_path else path
