"""The columns of the stored tables, and how a sweep's own get their names, types and values."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from sweeps.store.manifest import ColumnEntry, Role, Value

_UNIT = [("dataset", pa.string()), ("method", pa.string()), ("replication", pa.int64())]
_CV = [("cv_mse", pa.float64()), ("cv_se", pa.float64())]
_FIT = [
    ("n_support", pa.float64()),
    ("solver", pa.string()),
    ("kkt", pa.float64()),
    ("status", pa.string()),
    ("error", pa.string()),
]
_BOOKKEEPING = [("point", pa.int64()), ("finalist", pa.bool_()), ("active", pa.bool_())]
_VECTOR = pa.list_(pa.float64())

KEYS = ["dataset", "method", "replication", "point"]
FIGURES = ("cv_mse", "cv_se", "n_support", "kkt")
# Each loss that a search can select on has a column, and one for its standard error.
LOSSES = {"mse": ("cv_mse", "cv_se"), "mae": ("cv_mae", "cv_mae_se"), "loss": ("cv_loss", "cv_loss_se")}
TIMES = ("seconds", "cpu_seconds")
TAKEN = {name for name, _ in _UNIT + _FIT + _BOOKKEEPING}.union(TIMES, *LOSSES.values())
_PREFIXES = {"parameter": "param_", "factor": "factor_"}

PREDICTIONS = pa.schema(
    [
        *_UNIT,
        ("point", pa.int64()),
        *[(name, _VECTOR) for name in ("y_test", "prediction", "lower", "upper", "y", "held_out")],
        ("fold", pa.list_(pa.int64())),
        *[(name, pa.list_(_VECTOR)) for name in ("X", "X_test")],
    ]
)

TIMINGS = pa.schema(
    [
        *_UNIT,
        ("cells", pa.int64()),
        ("seconds", pa.float64()),
        ("cpu_seconds", pa.float64()),
        ("host", pa.string()),
        ("pid", pa.int64()),
        ("sample", _VECTOR),
    ]
)


def table_schema(table: str, columns: Mapping[str, ColumnEntry]) -> pa.Schema:
    """The schema of one of the four tables, given the sweep's own columns."""
    if table in ("predictions", "timings"):
        return PREDICTIONS if table == "predictions" else TIMINGS

    def own(role: str) -> list[tuple[str, pa.DataType]]:
        return [(name, pa.type_for_alias(c["type"])) for name, c in columns.items() if c["role"] == role]

    keys = _UNIT + own("factor") + own("parameter")
    return pa.schema(keys + _CV + own("cv") + own("metric") + _FIT + own("fit") + _BOOKKEEPING)


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """`table` with exactly the columns of `schema`: widened where narrower, null where absent."""
    if table.schema.equals(schema):
        return table
    present = set(table.column_names)
    columns = [
        table[field.name].cast(field.type, safe=False)
        if field.name in present
        else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def column_of(columns: Mapping[str, ColumnEntry], role: Role, source: str) -> str:
    """The column that a parameter or factor has, or would be given. Once given, a name never changes."""
    for name, column in columns.items():
        if (column["role"], column["source"]) == (role, source):
            return name
    # SQL ignores the case of a column's name.
    taken = {name.casefold() for name in (*TAKEN, *columns)}
    name = source
    while name.casefold() in taken or name.casefold().startswith("fit_"):
        name = _PREFIXES[role] + name
    return name


def learned_columns(names: Iterable[str]) -> dict[str, ColumnEntry]:
    """The entries of those among a table's columns that hold what a model learns."""
    return {
        name: {"role": "fit", "source": name.removeprefix("fit_"), "type": "double"}
        for name in names
        if name.startswith("fit_")
    }


def column_type(values: Iterable[Value], stored: str | None = None) -> str:
    """The narrowest type that holds these values, and those of a column already stored."""
    aliases = {bool: "bool", int: "int64", float: "double"}
    kinds = {aliases.get(type(value), "string") for value in values if value is not None}
    kinds |= {stored} if stored else set()
    if kinds == {"int64", "double"}:
        return "double"
    return kinds.pop() if len(kinds) == 1 else "string"


def typed(values: Iterable[Value], alias: str) -> pa.Array:
    """Values as a column. Each is cast by Arrow, just as a stored column is when its type widens."""
    kind = pa.type_for_alias(alias)
    return pa.array([pa.scalar(value).cast(kind, safe=False) for value in values], kind)


def with_column(table: pa.Table, name: str, values: Any) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, pa.array(values, table[name].type))


def floats(table: pa.Table, name: str) -> np.ndarray:
    """A column, with NaN where it is null or absent."""
    return table[name].to_numpy() if name in table.column_names else np.full(len(table), np.nan)
