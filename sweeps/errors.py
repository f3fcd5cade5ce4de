"""The error that stands for a user's mistake."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from traceback import extract_tb

from ssrmodels.core.names import no_such
from sweeps.ownership import is_library_file


class SweepError(ValueError):
    """A mistake the user can mend. The message names the cause and the cure, in a line or two."""


def choose(name: str, known: Collection[str], kind: str) -> str:
    """The known name that `name` stands for, in any letter case if that leaves no doubt."""
    alike = [name] if name in known else [each for each in known if each.casefold() == str(name).casefold()]
    if len(alike) != 1:
        raise SweepError(no_such(kind, name, known))
    return alike[0]


@contextmanager
def blame(culprit: str) -> Iterator[None]:
    """Turn any error into one line that names the culprit, and the place in the user's own code."""
    try:
        yield
    except Exception as error:
        frames = [
            frame for frame in extract_tb(error.__traceback__) if not frame.filename.startswith("<frozen")
        ]
        own = [frame for frame in frames if not is_library_file(frame.filename)]
        text = " ".join(str(error).split())
        if not (isinstance(error, SweepError) or (type(error) is ValueError and not own)):
            text = f"{type(error).__name__}: {text}"
        place = f" ({os.path.basename(own[-1].filename)}, line {own[-1].lineno})" if own else ""
        raise SweepError(f"{culprit}: {text}{place}") from error
