"""How columns are called in print, and how a name that the user typed is looked up."""

import re
from collections.abc import Collection, Sequence

from sweeps.errors import SweepError

_LABELS = {
    "mse": "MSE",
    "mae": "MAE",
    "r": "R",
    "sse_sst": "SSE/SST",
    "ssr_sst": "SSR/SST",
    "cv_mse": "CV MSE",
    "n_support": "Support vectors",
    "seconds": "Seconds to tune and fit",
    "cpu_seconds": "CPU seconds to tune and fit",
    "sigma2": "σ²",
}
_GREEK = {"epsilon": "ε", "nu": "ν"}


def label(column: str) -> str:
    name = column.removeprefix("fit_")
    return _LABELS.get(column) or re.sub(r"^(epsilon|nu)(?=\d?$)", lambda found: _GREEK[found[0]], name)


def choose(name: str, known: Collection[str], kind: str) -> str:
    """The known name that `name` stands for, in any letter case if that leaves no doubt."""
    alike = [other for other in known if other == name] or [
        other for other in known if other.casefold() == str(name).casefold()
    ]
    if len(alike) != 1:
        cure = (
            f"Choose from {listing([repr(other) for other in known], 25, 'or')}." if known else "It has none."
        )
        raise SweepError(f"This sweep has no {kind} {name!r}. {cure}")
    return alike[0]


def listing(items: Sequence[str], most: int = 5, conjunction: str = "and") -> str:
    shown = [*items[: most - 1], f"{len(items) - most + 1} more"] if len(items) > most else list(items)
    return f"{', '.join(shown[:-1])} {conjunction} {shown[-1]}" if len(shown) > 1 else "".join(shown)
