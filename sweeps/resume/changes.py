"""Which names no longer stand for what their stored cells were computed with."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from sweeps.fingerprints.code import same_text
from sweeps.fingerprints.objects import Fingerprint
from sweeps.plan.definition import Definition
from sweeps.spec.sweep import check_known
from sweeps.store.manifest import KINDS, Kind, Manifest

_NOUNS = {"datasets": "data set", "methods": "method", "metrics": "metric"}
_MOST_SHOWN = 3


@dataclass(frozen=True)
class Change:
    kind: Kind
    name: str
    difference: str

    def __str__(self) -> str:
        return f"the {_NOUNS[self.kind]} {self.name!r} ({self.difference})"


def changes(definition: Definition, stored: Manifest | None) -> list[Change]:
    found = []
    for kind in KINDS:
        for name, new in definition.fingerprints[kind].items():
            old = stored["fingerprints"][kind].get(name) if stored else None
            if old is not None and (difference := first_difference(old, new)):
                found.append(Change(kind, name, difference))
    return found


def first_difference(old: Mapping[str, str], new: Fingerprint) -> str | None:
    for path, text in new.entries.items():
        if path not in old:
            if path in new.chosen:
                return f"{path} is new"
        elif not same_text(old[path], text):
            if text.startswith(("code ", "class ")):
                return f"the code of {path.removeprefix('class.').removesuffix('.class') or 'it'} has changed"
            if text.startswith("hash ") or len(text) + len(old[path]) > 120:
                return f"{path or 'it'} has changed"
            return f"{path or 'it'} was {old[path]}, and is now {text}"
    return None


def named(redo: Iterable[str], definition: Definition, stored: Manifest | None) -> dict[Kind, set[str]]:
    """What `--redo` names. "all" is every data set, method and metric, unless it is the name of one."""
    known = {k: [*definition.fingerprints[k], *(stored["fingerprints"][k] if stored else ())] for k in KINDS}
    everything = list(dict.fromkeys(name for names in known.values() for name in names))
    wanted = set(redo)
    if "all" in wanted and "all" not in everything:
        wanted = wanted - {"all"} | set(everything)
    for name in sorted(wanted):
        check_known("--redo", name, everything)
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
