"""How often the summary's 95% intervals cover the true difference. It prints the table in docs/summary.md.

Targets are sin(πx₁) + sin(πx₂) plus noise, and the learners are kernel ridge regressions. In the "equal" pair,
one sees x₁ and the other x₂, so by symmetry the true difference in MSE is zero. In the "unequal" pair both see
both features, through a narrow and a wide kernel, and the truth is the mean over all the simulated studies.
"""

from dataclasses import dataclass

import numpy as np

from sweeps.summary.scores import overlap
from sweeps.summary.statistics import paired

STUDIES = 1000
# Each learner's features and kernel width.
PAIRS = {"equal": (([0], 0.5), ([1], 0.5)), "unequal": (([0, 1], 0.05), ([0, 1], 1.0))}


@dataclass(frozen=True)
class Design:
    """`rows` is the size of the one data set that is split again and again; None draws fresh rows."""

    name: str
    rows: int | None
    labels: int
    test: int
    replications: int


DESIGNS = [
    Design("fresh samples", None, 20, 50, 10),
    Design("fresh samples", None, 20, 50, 100),
    Design("splits of 100 rows", 100, 70, 30, 20),
    Design("splits of 30 rows", 30, 24, 6, 25),
    Design("splits of 200 rows", 200, 20, 60, 20),
    Design("splits of 200 rows", 200, 20, 60, 100),
    Design("splits of 200 rows", 200, 20, 180, 20),
]


def study(design: Design, pair: str, rng: np.random.Generator) -> list[np.ndarray]:
    """Each learner's test MSE in each replication."""
    n, used = design.labels, design.labels + design.test
    X = rng.uniform(size=(design.rows or used * design.replications, 2))
    y = np.sin(np.pi * X).sum(axis=1) + rng.normal(0, 0.3, len(X))
    if design.rows:
        drawn = np.array([rng.permutation(len(X))[:used] for _ in range(design.replications)])
    else:
        drawn = np.arange(len(X)).reshape(design.replications, used)
    centred = y[drawn] - y[drawn[:, :n]].mean(axis=1, keepdims=True)
    errors = []
    for features, width in PAIRS[pair]:
        distances = sum((x[:, :, None] - x[:, None, :n]) ** 2 for x in X.T[features][:, drawn])
        K = np.exp(-distances / width)
        weights = np.linalg.solve(K[:, :n] + 0.01 * np.eye(n), centred[:, :n, None])
        errors.append((((K[:, n:] @ weights)[..., 0] - centred[:, n:]) ** 2).mean(axis=1))
    return errors


def coverage(design: Design, pair: str, studies: int = STUDIES) -> tuple[float, float]:
    """The share of studies whose interval covers the truth: uncorrected, and by the summary's default."""
    rng = np.random.default_rng(0)
    errors = np.array([study(design, pair, rng) for _ in range(studies)])
    truth = 0.0 if pair == "equal" else (errors[:, 0] - errors[:, 1]).mean()
    hidden = design.rows and design.rows - design.labels - design.test
    default = 0.0 if hidden is None else overlap(design.test, design.labels, hidden)

    def share(ratio: float) -> float:
        results = (paired(a, b, ratio) for a, b in errors)
        return float(np.mean([result.lower <= truth <= result.upper for result in results]))

    return share(0.0), share(default)


if __name__ == "__main__":
    print("| design | labels | test rows | replications | default test | uncorrected |")
    print("|---|--:|--:|--:|--:|--:|")
    for design in DESIGNS:
        plain, default = (
            " / ".join(f"{x:.1%}" for x in shares)
            for shares in zip(*(coverage(design, pair) for pair in PAIRS), strict=True)
        )
        sizes = f"{design.labels} | {design.test} | {design.replications}"
        print(f"| {design.name} | {sizes} | {default} | {plain if design.rows else 'the same'} |", flush=True)
