"""A mixture as named arrays of numbers and text, which NumPy saves without pickling."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from ssrmodels.models.gp.coordinates import Components, Coordinates, Form, Treatment, Unrolled
from ssrmodels.models.gp.covariance import Sampled
from ssrmodels.models.gp.mixture import Mixture, Processes
from ssrmodels.models.gp.target import Warps

# Stored fits name these classes and their fields, and must predict as they did. A new meaning needs a new name.
_CLASSES: dict[str, Any] = {
    each.__name__: each
    for each in (Mixture, Warps, Processes, Sampled, Coordinates, Form, Treatment, Components, Unrolled)
}


def flatten(value: Any, path: str) -> dict[str, np.ndarray]:
    if is_dataclass(value):
        kind, items = type(value).__name__, [(each.name, getattr(value, each.name)) for each in fields(value)]
    elif isinstance(value, list):
        kind, items = str(len(value)), [(str(number), item) for number, item in enumerate(value)]
    else:
        return {path: np.array(value)}
    arrays = {f"{path}.kind_of": np.array(kind)}
    for name, item in items:
        arrays |= flatten(item, f"{path}.{name}")
    return arrays


def restore(arrays: Mapping[str, np.ndarray], path: str) -> Any:
    if path in arrays:
        value = np.array(arrays[path])
        return value if value.ndim else value.item()
    kind = str(arrays[f"{path}.kind_of"])
    if kind.isdigit():
        return [restore(arrays, f"{path}.{number}") for number in range(int(kind))]
    return _CLASSES[kind](*(restore(arrays, f"{path}.{each.name}") for each in fields(_CLASSES[kind])))
