"""The one optimisation problem that every support vector model here reduces to."""

from dataclasses import dataclass

import numpy as np

from ssrmodels.core.arrays import Floats
from ssrmodels.core.kernels import Gram


@dataclass(frozen=True, eq=False)
class Dual:
    """minimise ½ β'Qβ - z'β + epsilon Σ|β_i|   subject to   lower ≤ β ≤ upper,  Σβ = total,  Σ|β_i| ≤ budget

    Q is positive semi-definite, and the bounds are finite with lower ≤ 0 ≤ upper. `total=None` drops the
    equality. The equality's multiplier is the intercept b; the budget's is a tube width that adds to epsilon.

    One `Dual` can state a table of problems. The vectors broadcast to shape (lines, cells, n), and `epsilon`
    and `budget` to (lines, cells, 1). Q has shape (n, n), or (lines, n, n) to give each line its own.
    """

    Q: Floats | Gram
    z: Floats
    lower: Floats | float
    upper: Floats | float
    epsilon: Floats | float = 0.0
    budget: Floats | float = np.inf
    total: float | None = 0.0
