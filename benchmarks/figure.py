"""One measured figure, and the stopwatch that topics share."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from statistics import geometric_mean


@dataclass(frozen=True)
class Figure:
    """A row of the benchmarks page. `detail` holds the raw times, and names the peer."""

    work: str
    value: float
    unit: str = "×"
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""

    @property
    def met(self) -> bool:
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )


def seconds(work: Callable[[], object], patience: float = 0.5) -> float:
    """Least wall time of `work`, repeated until `patience` seconds have been spent."""
    times: list[float] = []
    while sum(times) < patience:
        times.append(once(work)[0])
    return min(times)


def once[T](work: Callable[[], T]) -> tuple[float, T]:
    """The wall time of one call, and what it returned."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def over_sets(
    work: str, times: Mapping[str, tuple[float, float]], mean: float, least: float
) -> Iterator[Figure]:
    """The geometric mean and the worst of some cases, each with our seconds and the peer's, and their goals."""
    ratios = {name: theirs / ours for name, (ours, theirs) in times.items()}
    detail = ", ".join(f"{name} {ratio:.3g}" for name, ratio in ratios.items())
    yield Figure(f"{work}, geometric mean", geometric_mean(ratios.values()), at_least=mean, detail=detail)
    worst = min(ratios, key=ratios.__getitem__)
    detail = "{}: {:.3g} s against {:.3g} s".format(worst, *times[worst])
    yield Figure(f"{work}, worst case", ratios[worst], at_least=least, detail=detail)
