"""Texts for a parameter's value that are the same in every process.

Stored cells are found by `identity`, so its texts for plain values and for estimators must never change.
"""

import enum
import inspect
import os
import re
from collections.abc import Iterator, Mapping
from functools import partial
from hashlib import sha256
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from ssrmodels.core.parameters import signature_of

# Only these packages are named, since a user's module is called `__main__` or not by how it was started.
_PACKAGES = ("sklearn", "ssrmodels", "numpy", "scipy", "builtins", "math")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_LONGEST_TEXT = 200
_DEEPEST = 40


def identity(value: Any) -> str:
    """A text that tells values apart. A function counts by its name and closure, an object by its state."""
    entries = list(_walk(value, "", {}, 0))
    if len(entries) == 1:
        return entries[0][1]
    return _hash(repr(sorted((path, text) for path, text in entries if text)))


def plain(value: Any) -> bool | int | float | str | None:
    """A value as a column can hold it."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    text = getattr(value, "__name__", None) or " ".join(repr(value).split())
    if _ADDRESS.search(text) or "<" in getattr(value, "__qualname__", ""):
        return f"{getattr(value, '__name__', type(value).__name__)} {_hash(identity(value))[:6]}"
    return text


def literal(value: Any) -> str | None:
    """The text of a number, a string or a collection of them. None for anything else."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, enum.Enum):
        return f"{value.name} ({value.value!r})"
    if value is None or isinstance(value, bool | int | float | complex | str | bytes | range | slice):
        return repr(value)
    if type(value) not in (list, tuple, set, frozenset):
        return None
    texts = [text for item in value if (text := literal(item)) is not None]
    ordered = texts if isinstance(value, list | tuple) else sorted(texts)
    return f"[{', '.join(ordered)}]" if len(texts) == len(value) else None


def is_default(estimator: Any, name: str, value: Any) -> bool:
    parameter = signature_of(type(estimator).__init__).parameters.get(name)
    return parameter is not None and repr(parameter.default) == repr(value)


def _walk(value: Any, path: str, seen: dict[int, Any], depth: int) -> Iterator[tuple[str, str]]:
    """The text of a value and of each of its parts, by path."""
    if id(value) in seen or depth > _DEEPEST:
        yield path, "(again)"
        return
    text, parts = (found, {}) if (found := literal(value)) else _opened(value)
    yield path, text if len(text) <= _LONGEST_TEXT else f"hash {_hash(text)}"
    if "state" in parts:  # Objects may link to each other in any number of ways.
        seen[id(value)] = value
    for name, part in parts.items():
        below = f"{path}{name}" if name.startswith("[") or not path else f"{path}.{name}"
        if hasattr(type(value), "get_params") and is_default(value, name, part):
            yield below, ""  # Defaults are left out, as a later release may add some.
        else:
            yield from _walk(part, below, seen, depth + 1)


def _opened(value: Any) -> tuple[str, dict[str, Any]]:
    """A text for the value itself, and its parts by name."""
    if isinstance(value, np.ndarray):
        return "array", {"items": value.tolist()}
    if isinstance(value, Mapping) or type(value) in (list, tuple):
        pairs = value.items() if isinstance(value, Mapping) else enumerate(value)
        items = {identity(key): item for key, item in pairs}
        return f"{{{', '.join(sorted(items))}}}", {f"[{key}]": item for key, item in items.items()}
    if type(value) in (set, frozenset):
        return repr(sorted(map(identity, value))), {}
    if isinstance(value, CodeType):
        return value.co_code.hex(), {"constants": value.co_consts, "names": value.co_names}
    if isinstance(value, FunctionType):
        return _name(value), _function_parts(value)
    if isinstance(value, MethodType):
        return value.__name__, {"self": value.__self__}
    if isinstance(value, partial):
        return "partial", {"function": value.func, "arguments": value.args, "keywords": value.keywords}
    if hasattr(type(value), "get_params"):
        # Only a frozen estimator's is used as fitted.
        fitted = {name: part for name, part in vars(value).items() if name.endswith("_") and name[0] != "_"}
        return _name(type(value)), value.get_params(deep=False) | fitted
    if isinstance(getattr(value, "__name__", None), str) and (callable(value) or inspect.ismodule(value)):
        return _name(value), {}
    return _name(type(value)), _state(value)


def _function_parts(function: FunctionType) -> dict[str, Any]:
    parts = dict(inspect.getclosurevars(function).nonlocals)
    if _package(function) and "<" not in function.__qualname__:
        # A library's decorator holds the function that it wraps.
        return {name: part for name, part in parts.items() if callable(part)}
    parts |= {"defaults": (function.__defaults__, function.__kwdefaults__)}
    return parts | ({"code": function.__code__} if function.__name__ == "<lambda>" else {})


def _state(value: Any) -> dict[str, Any]:
    """What pickling would save."""
    try:
        _, arguments, state, items, pairs = (*value.__reduce_ex__(2), None, None, None)[:5]
    except TypeError, ValueError, RuntimeError:  # A lock or an open file has no state to speak of.
        return {}
    if isinstance(state, dict):
        # A SciPy distribution holds NumPy's global generator, which every process seeds anew.
        state = {name: part for name, part in state.items() if name not in ("_random_state", "__doc__")}
    return {"arguments": arguments, "state": state, "items": list(items or ()), "pairs": list(pairs or ())}


def _package(thing: Any) -> str:
    # Only the package, because libraries move things between their private modules.
    package = (getattr(thing, "__module__", None) or "").partition(".")[0]
    return package if package in _PACKAGES else ""


def _name(thing: Any) -> str:
    return f"{_package(thing)}.{thing.__name__}"


def _hash(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:16]
