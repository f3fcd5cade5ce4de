"""Refuse, before any work is done, a fit that could not be held in memory."""

from functools import cache

import psutil


def require(model: str, rows: int, most_rows: int, memory: int) -> None:
    """Raise if `rows` is past the model's stated limit, or if `memory` bytes are more than the machine has."""
    if rows > most_rows:
        raise ValueError(
            f"{model} takes at most {most_rows:,} rows. These {rows:,} would need {memory / 1e9:,.1f} GB. "
            "Use fewer rows, or SVR, NuSVR or S3VR, which hold no n × n matrix."
        )
    if memory > _installed():
        raise ValueError(
            f"{model} needs {memory / 1e9:,.1f} GB for {rows:,} rows, and this machine has "
            f"{_installed() / 1e9:,.1f} GB. Use fewer rows."
        )


@cache
def _installed() -> int:
    return psutil.virtual_memory().total
