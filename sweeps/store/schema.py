"""The columns of the stored tables."""

from collections.abc import Mapping

import pyarrow as pa

from sweeps.store.manifest import ColumnEntry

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
TIMES = ("seconds", "cpu_seconds")
FIXED_COLUMNS = [name for name, _ in _UNIT + _CV + _FIT + _BOOKKEEPING]

PREDICTIONS = pa.schema(
    [
        *_UNIT,
        ("point", pa.int64()),
        *[(name, _VECTOR) for name in ("y_test", "prediction", "lower", "upper", "y", "held_out")],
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
    ]
)


def table_schema(table: str, columns: Mapping[str, ColumnEntry]) -> pa.Schema:
    """The schema of one of the four tables, given the sweep's own columns."""
    if table in ("predictions", "timings"):
        return PREDICTIONS if table == "predictions" else TIMINGS

    def own(role: str) -> list[tuple[str, pa.DataType]]:
        return [(name, pa.type_for_alias(c["type"])) for name, c in columns.items() if c["role"] == role]

    return pa.schema(
        _UNIT + own("factor") + own("parameter") + _CV + own("metric") + _FIT + own("fit") + _BOOKKEEPING
    )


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
