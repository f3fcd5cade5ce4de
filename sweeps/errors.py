"""The error that stands for a user's mistake."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import extract_tb


class SweepError(ValueError):
    """A mistake the user can mend. The message names the cause and the cure, in a line or two."""


@contextmanager
def blame(culprit: str) -> Iterator[None]:
    """Turn any error into one line that names the culprit, and the place in the user's own code."""
    try:
        yield
    except Exception as error:
        from sweeps.fingerprints.code import is_library_file

        frames = [
            frame for frame in extract_tb(error.__traceback__) if not frame.filename.startswith("<frozen")
        ]
        own = [frame for frame in frames if not is_library_file(frame.filename)]
        text = " ".join(str(error).split())
        if not (isinstance(error, SweepError) or (type(error) is ValueError and not own)):
            text = f"{type(error).__name__}: {text}"
        place = f" ({os.path.basename(own[-1].filename)}, line {own[-1].lineno})" if own else ""
        raise SweepError(f"{culprit}: {text}{place}") from error
