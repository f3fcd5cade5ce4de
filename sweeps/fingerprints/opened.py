"""Noticing which data files a generator reads."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from sweeps.fingerprints.code import is_library_file

_WATCHED: ContextVar[set[str] | None] = ContextVar("watched", default=None)
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/zoneinfo/")
_CODE = (".py", ".pyc", ".nbi", ".nbc")


@contextmanager
def files_read() -> Iterator[set[str]]:
    """The set, filled when the context ends, of files that Python opened in it for reading alone."""
    _install_hook()
    opened: set[str] = set()
    files: set[str] = set()
    token = _WATCHED.set(opened)
    try:
        yield files
    finally:
        _WATCHED.reset(token)
    files.update(filter(_is_data, opened))


def _is_data(path: str) -> bool:
    return os.path.isfile(path) and not (
        path.startswith(_SYSTEM) or path.endswith(_CODE) or is_library_file(path)
    )


@cache
def _install_hook() -> None:
    sys.addaudithook(_notice)


def _notice(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and (opened := _WATCHED.get()) is not None:
        path, _, flags = arguments
        if not isinstance(path, int) and not flags & (os.O_WRONLY | os.O_RDWR):
            opened.add(os.path.abspath(os.fsdecode(path)))
