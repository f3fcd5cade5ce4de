"""Gathering trials' results into commits, on a thread of its own.

There, writing does not hold up the trials, Ctrl-C cannot land in the middle of it, and a result never waits
for the next one to arrive.
"""

import threading
import time
from collections.abc import Callable
from typing import Self

_LEAST_PAUSE, _MOST_PAUSE = 1.0, 60.0
# A kill loses at most this share of the time spent, and a long run makes few commits.
_PAUSE_SHARE = 0.02
_MOST_BYTES = 96 << 20


class Committer[T]:
    """A context. By its end, however that comes, all that was added has been given to `commit`."""

    def __init__(self, commit: Callable[[list[T]], None]) -> None:
        self._commit = commit
        self._changed = threading.Condition()
        self._waiting: list[T] = []
        self._bytes = 0
        self._closed = False
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._serve, name="sweeps-committer")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def add(self, result: T, size: int) -> None:
        """Waits while the disk is behind, which bounds the driver's memory. Raises if a commit has failed."""
        with self._changed:
            self._changed.wait_for(lambda: self._bytes < _MOST_BYTES or self._error)
            if self._error:
                raise self._error
            self._waiting.append(result)
            self._bytes += size
            self._changed.notify_all()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join()
        if self._error and kind is None:
            raise self._error

    def _serve(self) -> None:
        started, pause = time.monotonic(), 0.0
        try:
            while results := self._take(pause):
                self._commit(results)
                pause = min(max(_LEAST_PAUSE, _PAUSE_SHARE * (time.monotonic() - started)), _MOST_PAUSE)
        except BaseException as error:
            with self._changed:
                self._error = error
                self._changed.notify_all()

    def _take(self, pause: float) -> list[T]:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._bytes >= _MOST_BYTES, pause)
            self._changed.wait_for(lambda: self._closed or self._waiting)
            results, self._waiting, self._bytes = self._waiting, [], 0
            self._changed.notify_all()
        return results
