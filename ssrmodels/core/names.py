"""How a message lists names, and how it says that one does not exist."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


def no_such(kind: str, name: object, known: Iterable[str]) -> str:
    names = [str(each) for each in known]
    guess = "".join(f" Did you mean {close!r}?" for close in get_close_matches(str(name), names, n=1))
    choices = (
        f"Choose from {listing([repr(each) for each in names], 25, 'or')}." if names else "There are none."
    )
    return f"There is no {kind} {name!r}.{guess} {choices}"


def listing(items: Sequence[str], most: int = 5, conjunction: str = "and") -> str:
    shown = [*items[: most - 1], f"{len(items) - most + 1} more"] if len(items) > most else list(items)
    return f"{', '.join(shown[:-1])} {conjunction} {shown[-1]}" if len(shown) > 1 else "".join(shown)
