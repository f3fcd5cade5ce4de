"""What a method, data set or metric stands for, as short texts by path, such as "pilot.epsilon": "0.1".

The user's own code is followed into the helpers, classes and globals that it uses, and no further, so other
edits to a script change nothing. A library's code is known by its name alone, so an upgrade changes nothing.

Every object's own entry tells which entries lie below it. Two fingerprints can therefore be compared on the
paths that they share, and a field that a later release adds or renames is simply not compared.
"""

import dataclasses
import enum
import inspect
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property, partial
from hashlib import sha256
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from sweeps.fingerprints.code import (
    code_text,
    globals_used,
    is_users_function,
    is_users_module,
    short_hash,
)

_LONGEST_TEXT = 200
_MOST_ITEMS = 100
_DEEPEST = 60


@dataclasses.dataclass
class Fingerprint:
    """The paths of estimators' parameters are also listed, as either `chosen` or left at their `defaults`."""

    entries: dict[str, str] = dataclasses.field(default_factory=dict)
    chosen: set[str] = dataclasses.field(default_factory=set)
    defaults: set[str] = dataclasses.field(default_factory=set)


def fingerprint(parts: Mapping[str, Any], skip: Collection[str] = (), movable: bool = False) -> Fingerprint:
    """Describe each part under its name, leaving out the paths in `skip`.

    With `movable`, an absolute path to a file counts by its last name, for when the content is checked apart.
    """
    walk = _Walk(skip, movable)
    for path, value in parts.items():
        walk.visit(path, value)
    return walk.found


def identity(value: Any) -> str:
    """One text for a grid's value."""
    found = fingerprint({"": value})
    if len(found.entries) == 1:
        return found.entries[""]
    # Defaults are left out, as a later release may add some. So is source, as lambdas may share a line.
    kept = {p: t.rpartition(" ")[0] if t.startswith("code ") else t for p, t in found.entries.items()}
    return short_hash(repr(sorted((p, t) for p, t in kept.items() if p not in found.defaults)))


def array_hash(*arrays: np.ndarray | None) -> str:
    """A hash of values to 32 bits, about ten digits, since their last bits differ between processors."""
    digest = sha256()
    for array in arrays:
        if array is None:
            continue
        digest.update(repr(array.shape).encode())
        flat = array.reshape(-1)
        for start in range(0, flat.size, 1 << 20):
            piece = flat[start : start + (1 << 20)]
            if piece.dtype.kind == "f":
                bits = np.where(np.isnan(piece), np.nan, piece + 0.0).astype("<f8").view("<u8")
                digest.update(((bits + np.uint64(1 << 19)) >> np.uint64(20)).tobytes())
            elif piece.dtype.kind in "biu":
                digest.update(piece.astype("<i8").tobytes())
            else:
                digest.update(repr(piece.tolist()).encode())
    return digest.hexdigest()[:16]


def _below(path: str, name: object) -> str:
    return f"{path}.{name}" if path else str(name)


def _library_name(thing: Any) -> str:
    # Only the package, because libraries move things between their private modules.
    package = (getattr(thing, "__module__", None) or "").partition(".")[0]
    return f"{package}.{getattr(thing, '__name__', type(thing).__name__)}"


class _Walk:
    def __init__(self, skip: Collection[str], movable: bool) -> None:
        self.found = Fingerprint()
        self._skip = skip
        self._movable = movable
        self._open: list[int] = []
        self._code: dict[Any, str] = {}

    def visit(self, path: str, value: Any) -> None:
        if path in self._skip:
            return
        if id(value) in self._open or len(self._open) > _DEEPEST:
            self.found.entries[path] = "(again)"
            return
        self._open.append(id(value))
        # Reserving the place keeps each object's entry ahead of those below it.
        self.found.entries[path] = ""
        text = self._plain(value) or self._describe(path, value)
        self.found.entries[path] = text if len(text) <= _LONGEST_TEXT else f"hash {short_hash(text)}"
        self._open.pop()

    def _plain(self, value: Any, depth: int = 0) -> str | None:
        """The text of a value that has no parts worth naming."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if isinstance(value, str) and self._movable and os.path.isabs(value):
            return repr(os.path.basename(value))
        if isinstance(value, enum.Enum):
            return f"{value.name} ({value.value!r})"
        if value is None or isinstance(value, bool | int | float | complex | str | bytes | range | slice):
            return repr(value)
        if type(value) in (list, tuple, set, frozenset) and depth < _DEEPEST:
            texts = []
            for item in value:
                if (text := self._plain(item, depth + 1)) is None:
                    return None
                texts.append(text)
            return f"[{', '.join(texts if isinstance(value, list | tuple) else sorted(texts))}]"
        return None

    def _describe(self, path: str, value: Any) -> str:
        if isinstance(value, np.ndarray):
            return f"hash {array_hash(value)}"
        if isinstance(value, pd.DataFrame | pd.Series):
            frame = pd.DataFrame(value)
            columns = [frame.columns, frame.index, *(column for _, column in frame.items())]
            return f"hash {array_hash(*(column.to_numpy() for column in columns))}"
        if isinstance(value, ModuleType):
            return f"module {value.__name__}"
        if isinstance(value, FunctionType | type) and value in self._code:
            return f"as {self._code[value]}"
        if isinstance(value, FunctionType):
            return self._function(path, value)
        if isinstance(value, type):
            return self._class(path, value)
        if isinstance(value, BuiltinFunctionType | np.ufunc):
            return _library_name(value)
        if isinstance(value, Mapping):
            return self._items(path, {self._plain(k) or type(k).__name__: v for k, v in value.items()})
        if type(value) in (list, tuple):
            return self._items(path, {str(i): item for i, item in enumerate(value)})
        if type(value) in (set, frozenset):
            return f"hash {short_hash(repr(sorted(map(identity, value))))}"
        if hasattr(type(value), "get_params"):
            return self._estimator(path, value)
        return self._instance(path, value)

    def _items(self, path: str, items: Mapping[str, Any]) -> str:
        if len(items) > _MOST_ITEMS:
            apart = _Walk((), self._movable)
            apart._open = self._open
            for key, item in items.items():
                apart.visit(key, item)
            return f"hash {short_hash(repr(apart.found.entries))}"
        for key, item in items.items():
            self.visit(f"{path}[{key}]", item)
        return f"{{{', '.join(sorted(items))}}}"

    def _function(self, path: str, function: FunctionType) -> str:
        own = is_users_function(function)
        if own:
            self._code[function] = path
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # A variable that was never set.
                # A library's decorator may hold the user's function.
                if own or callable(cell.cell_contents):
                    self.visit(_below(path, name), cell.cell_contents)
        if not own:
            return _library_name(function)
        for name, parameter in inspect.signature(function, follow_wrapped=False).parameters.items():
            if parameter.default is not parameter.empty:
                self.visit(_below(path, name), parameter.default)
        for name, value in globals_used(function):
            self.visit(_below(path, name), value)
        return code_text(function)

    def _class(self, path: str, cls: type) -> str:
        if not is_users_module(cls.__module__):
            return _library_name(cls)
        self._code[cls] = path
        members = {name: member for name, member in vars(cls).items() if _is_written(name, member)}
        for name, member in sorted(members.items()):
            self.visit(_below(path, name), member)
        for number, base in enumerate(cls.__bases__):
            self.visit(_below(path, f"base{number}"), base)
        return f"class of {len(cls.__bases__)} bases with {', '.join(sorted(members))}"

    def _estimator(self, path: str, estimator: Any) -> str:
        for name, value in estimator.get_params(deep=False).items():
            if name == "param_grid" and isinstance(value, Mapping):
                value = {key: _in_order(values) for key, values in value.items()}
            self.visit(_below(path, name), value)
            listed = self.found.defaults if _is_default(estimator, name, value) else self.found.chosen
            listed.add(_below(path, name))
        # Only a frozen estimator, or one that the user's code refers to, is used as fitted.
        for name, value in vars(estimator).items():
            if name.endswith("_") and not name.startswith("_"):
                self.visit(_below(path, name), value)
        return self._type(path, estimator)

    def _instance(self, path: str, value: Any) -> str:
        for name, part in _parts(value).items():
            self.visit(_below(path, name), part)
        return self._type(path, value)

    def _type(self, path: str, value: Any) -> str:
        cls = type(value)
        if is_users_module(cls.__module__):
            self.visit(_below(path, "class"), cls)
            return "the user's class"
        # Private names may change. How this package's data sets are built shows in their samples.
        private = cls.__module__.startswith("sweeps.") or cls.__name__.startswith("_")
        return "built in" if private else _library_name(cls)


def _parts(value: Any) -> dict[str, Any]:
    if isinstance(value, partial):
        return {"function": value.func, "arguments": value.args, "keywords": value.keywords}
    if isinstance(value, MethodType):
        return {"function": value.__func__, "self": value.__self__}
    if isinstance(value, property):
        return {"get": value.fget, "set": value.fset}
    if isinstance(value, cached_property):
        return {"get": value.func}
    if isinstance(value, np.vectorize):
        return {"function": value.pyfunc}
    # Static and class methods, cached functions and those that Numba compiles.
    if (wrapped := inspect.getattr_static(value, "__wrapped__", None)) is not None:
        return {"function": getattr(value, "__wrapped__", wrapped)}
    try:
        reduced = value.__reduce_ex__(2)
    except Exception:  # A lock or an open file has no state to speak of.
        return {}
    if isinstance(reduced, str):
        return {"name": reduced}
    arguments = reduced[1]
    state, items, pairs = (*reduced[2:], None, None, None)[:3]
    named = state if isinstance(state, dict) else {"state": state}
    if type(value).__module__.startswith("scipy.stats."):
        # A distribution holds NumPy's global generator, which every process seeds anew, and its own manual.
        named = {name: part for name, part in named.items() if name not in ("_random_state", "__doc__")}
    rest = [[a for a in arguments if a is not type(value)], list(items or ()), list(pairs or ())]
    return {**named, **({"contents": rest} if any(rest) else {})}


def _is_written(name: str, member: Any) -> bool:
    """Whether a member of a class is its author's, and was not put there by Python or a library."""
    if name.startswith("__") and name.endswith("__"):
        own = isinstance(member, FunctionType) and member.__code__.co_filename != "<string>"
        return own and is_users_function(member) and not name.startswith("__annotate")
    generated = name.startswith(("_abc_", "_sklearn_")) or type(member).__module__.startswith("sklearn.utils")
    return not generated and not inspect.ismemberdescriptor(member)


def _is_default(estimator: Any, name: str, value: Any) -> bool:
    parameter = inspect.signature(type(estimator).__init__).parameters.get(name)
    return parameter is not None and repr(parameter.default) == repr(value)


def _in_order(values: Any) -> Any:
    """A nested search's values, whose order and spelling (1 or 1.0) do not matter."""
    with suppress(TypeError):
        if all(isinstance(value, int | float | np.number) for value in values):
            return sorted(map(float, values))
        return sorted(values)
    return values
