"""Telling the user's own code and data files from what is installed."""

import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

_PACKAGES = ("sweeps", "ssrmodels")
_WATCHED: ContextVar[set[str] | None] = ContextVar("watched", default=None)
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/zoneinfo/")
_CODE = (".py", ".pyc", ".nbi", ".nbc")


@cache
def is_library_file(path: str) -> bool:
    roots = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    roots += [str(Path(__file__).parents[1] / package) for package in _PACKAGES]
    file = Path(path).resolve()
    installed = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return installed or any(file.is_relative_to(Path(root).resolve()) for root in roots)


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
