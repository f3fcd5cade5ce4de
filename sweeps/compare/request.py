"""What the user asks of a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Request:
    """The options of `sweeps compare`, under the same names.

    `features`, `drop`, `keep` and `text` each hold names, ranges ("1100:2498") or patterns ("abs_*").
    """

    target: str
    models: Sequence[str] = ()
    features: Sequence[str] = ()
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    text: Sequence[str] = ()
    id: str | None = None
    group: str | None = None
    preprocess: Sequence[str] = ()
    window: int = 11
    labelled: int = 2000
    unlabelled: int = 1000
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("models", "features", "drop", "keep", "text", "preprocess"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, (value,))
