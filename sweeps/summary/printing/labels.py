"""What methods, data sets and columns are called in print."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

_COLUMNS = {
    **{name: name.upper() for name in ("mse", "rmse", "mae", "r")},
    "r2": "R²",
    "sse_sst": "SSE/SST",
    "ssr_sst": "SSR/SST",
    "cv_mse": "CV MSE",
    "cv_mae": "CV MAE",
    "cv_loss": "CV loss",
    "n_support": "Support vectors",
    "seconds": "Seconds to tune and fit",
    "cpu_seconds": "CPU seconds to tune and fit",
    "fit_seconds": "Seconds of one fit",
}
_SMALL = "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho varsigma sigma"
_OTHERS = "tau upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_NAMES = f"{_SMALL} {_OTHERS} times pm le ge approx infty cdot ell".split()
SYMBOLS = dict(zip(_NAMES, "αβγδεζηθικλμνξπρςστυφχψωΓΔΘΛΞΠΣΦΨΩ×±≤≥≈∞·ℓ", strict=True))
_SPELLINGS = SYMBOLS | {"epsilon": "ε", "phi": "φ"}


@dataclass(frozen=True)
class Labels:
    """Display names, by stored name. With `math`, what they have between dollar signs is a formula."""

    names: Mapping[str, str] = field(default_factory=dict)
    math: bool = False

    def __call__(self, name: str) -> str:
        return self.names.get(name, name)

    def parameter(self, name: str) -> str:
        usual = re.sub(r"^(epsilon|nu)(?=\d?$)", lambda found: _SPELLINGS[found[0]], name)
        return self.names.get(name) or ("σ²" if name == "sigma2" else usual)

    def column(self, column: str) -> str:
        return self.names.get(column) or _COLUMNS.get(column) or self.parameter(column.removeprefix("fit_"))

    def typeset(self, text: str, escape: Callable[[str], str], formula: Callable[[str], str] = str) -> str:
        """Only the display names' own formulas pass unescaped, so a dollar sign in any other name is text."""
        parts = re.split(f"({self._formulas})", text) if self._formulas else [text]
        return "".join(formula(part) if index % 2 else escape(part) for index, part in enumerate(parts))

    def spelled(self, text: str) -> str:
        """For a medium without mathematics: ν in place of $\\nu$."""

        def spell(formula: str) -> str:
            return re.sub(r"\\([a-zA-Z]+)|[${}]", lambda found: _SPELLINGS.get(found[1], ""), formula)

        return self.typeset(text, str, spell)

    @cached_property
    def _formulas(self) -> str:
        found = (re.findall(r"\$[^$]+\$", name) for name in self.names.values() if self.math)
        return "|".join(re.escape(formula) for formulas in found for formula in formulas)
