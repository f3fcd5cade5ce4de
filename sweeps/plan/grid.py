"""A grid's values as the store's columns hold them."""

from collections.abc import Iterable
from math import isfinite
from typing import Any

import pyarrow as pa

from ssrmodels.core.identity import plain
from sweeps.store.manifest import Value


def column_type(values: Iterable[Any], stored: str | None = None) -> str:
    """The narrowest type that holds these values, and those of a column already stored."""
    aliases = {bool: "bool", int: "int64", float: "double"}
    kinds = {aliases.get(type(v), "string") for v in map(plain, values) if v is not None}
    kinds |= {stored} if stored else set()
    if kinds == {"int64", "double"}:
        return "double"
    return kinds.pop() if len(kinds) == 1 else "string"


def typed(values: Iterable[Any], alias: str) -> pa.Array:
    """Values as a column. Each is cast by Arrow, just as a stored column is when its type widens."""
    kind = pa.type_for_alias(alias)
    return pa.array([pa.scalar(plain(value)).cast(kind, safe=False) for value in values], kind)


def for_json(values: pa.Array) -> list[Value]:
    """JSON has no infinity, so that is written as text."""
    return [str(v) if isinstance(v, float) and not isfinite(v) else v for v in values.to_pylist()]
