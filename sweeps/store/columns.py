"""Naming a sweep's own columns. Once given, a name never changes."""

from collections.abc import Mapping

from sweeps.store.manifest import ColumnEntry, Role
from sweeps.store.schema import FIXED_COLUMNS, TIMES

_PREFIXES = {"parameter": "param_", "factor": "factor_"}


def column_of(columns: Mapping[str, ColumnEntry], role: Role, source: str) -> str:
    """The column that a parameter or factor has, or would be given."""
    for name, column in columns.items():
        if (column["role"], column["source"]) == (role, source):
            return name
    # SQL ignores the case of a column's name.
    taken = {name.casefold() for name in (*FIXED_COLUMNS, *columns, *TIMES)}
    name = source
    while name.casefold() in taken or name.casefold().startswith("fit_"):
        name = _PREFIXES[role] + name
    return name
