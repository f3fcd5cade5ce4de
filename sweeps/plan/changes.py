"""Names that no longer stand for what their stored cells were computed with, and what to say of them."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from sweeps.spec.settings import check_known
from sweeps.store.manifest import KINDS, Kind, Manifest

Declared = Mapping[Kind, Mapping[str, Mapping[str, str]]]
NOUNS = {"datasets": "data set", "methods": "method", "metrics": "metric"}
BY_DEFAULT = " by default"
_MOST_SHOWN = 3


@dataclass(frozen=True)
class Change:
    kind: Kind
    name: str
    difference: str

    def __str__(self) -> str:
        return f"the {NOUNS[self.kind]} {self.name!r} ({self.difference})"


def declared_changes(declared: Declared, stored: Manifest | None) -> list[Change]:
    """An upgrade may add or drop a parameter, or change a default. What that does, the witnesses judge."""
    found = []
    for kind in KINDS:
        for name, new in declared[kind].items():
            old = (
                stored["checks"][kind][name]["declared"] if stored and name in stored["checks"][kind] else {}
            )
            for key in (key for key in new if key in old):
                then, now = (texts[key].removesuffix(BY_DEFAULT) for texts in (old, new))
                if then != now and (then == old[key] or now == new[key]):
                    how = f"was {then}, and is now {now}" if len(then + now) <= 160 else "has changed"
                    found.append(Change(kind, name, f"{key} {how}"))
                    break
    return found


def named(redo: Iterable[str], declared: Declared, stored: Manifest | None) -> dict[Kind, set[str]]:
    """What `--redo` names. "all" is every data set, method and metric, unless it is the name of one."""
    known = {kind: [*declared[kind], *(stored["checks"][kind] if stored else ())] for kind in KINDS}
    everything = [name for names in known.values() for name in names]
    wanted = set(redo)
    if "all" in wanted and "all" not in everything:
        wanted = wanted - {"all"} | set(everything)
    for name in sorted(wanted):
        check_known("name to --redo", name, everything)
    return {kind: wanted.intersection(names) for kind, names in known.items()}


def refusal(refused: Sequence[Change], location: str) -> str:
    shown = "; ".join(map(str, refused[:_MOST_SHOWN]))
    more = f"; and {len(refused) - _MOST_SHOWN} more" * (len(refused) > _MOST_SHOWN)
    names = list(dict.fromkeys(change.name for change in refused))
    flags = " ".join(f"--redo {shlex.quote(name)}" for name in (names if len(names) <= 8 else ["all"]))
    return (
        f"The results in {location} were computed with another definition of {shown}{more}.\n"
        f"To archive those results and compute them again, add {flags} (in Python, redo=[...]). "
        "Or run into another folder."
    )
