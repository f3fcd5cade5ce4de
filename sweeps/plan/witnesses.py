"""Witnesses: the few cells that are computed twice, and whether both times agree.

A witness is compared within what its predictions' own noise, from solvers and rounding, could move each figure.
That noise is in the column `NOISE`, and its effect on a test metric in `NOISE + name`.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from ssrmodels.core.grid import Grid
from ssrmodels.core.identity import plain
from sweeps.plan.blocks import Part, priced
from sweeps.plan.changes import Change
from sweeps.plan.definition import Definition
from sweeps.plan.layout import Layout
from sweeps.plan.survey import OK, Survey
from sweeps.store.manifest import Kind, MetricEntry
from sweeps.store.schema import KEYS, LOSSES

NOISE = "±"
FAILS = "now fails with"
# The share of a method's time that its first run may spend on witnesses, if that is more than a moment.
_SHARE, _MOMENT = 0.02, 0.2


def of_stored(definition: Definition, found: Survey, method: int) -> list[Part]:
    """Stored cells that take in every value of each axis, and each data set's best cell of one replication."""
    layout, parts = definition.layout, []
    covered: list[set[int]] = [set() for _ in layout.grids[method].axes]
    for dataset in np.argsort(found.clock.estimates[:, method], kind="stable").tolist():
        state = layout.view(found.state, dataset, method)
        counts = np.count_nonzero(state == OK, axis=1)
        if counts.any():
            fullest = np.flatnonzero(counts == counts.max())
            replication = fullest[-1 - (dataset + method) % len(fullest)]
            best = found.contenders[
                found.contenders["unit"] == layout.first_unit[dataset, method] + replication
            ]
            good = np.flatnonzero(state[replication] == OK)
            cells = _cover(layout.grids[method], good, best["cell"][:1] if len(best) else good[:1], covered)
            parts.append(priced(definition, dataset, method, [replication], cells))
    return parts


def of_new(definition: Definition, missing: list[Part]) -> Part:
    """Among one method's missing cells. They show which code runs, and whether it repeats its own results."""
    first = min(missing, key=lambda part: part.seconds / len(part.cells))
    grid, cells = definition.methods[first.method].grid, np.asarray(first.cells)
    cover = _cover(grid, cells, cells[:1], [set() for _ in grid.axes])
    part = priced(definition, first.dataset, first.method, first.replications[:1], cover)
    affordable = part.seconds <= max(_MOMENT, _SHARE * sum(each.all_seconds for each in missing))
    return (
        part if affordable else priced(definition, first.dataset, first.method, part.replications, cells[:1])
    )


def _cover(grid: Grid, cells: np.ndarray, chosen: np.ndarray, covered: list[set[int]]) -> np.ndarray:
    """Add to `chosen` from `cells`, until it has every value that they have and `covered` lacks."""
    shuffled = np.random.default_rng(0).permutation(cells)
    positions = grid.positions(shuffled)
    for axis in sorted(range(len(covered)), key=lambda axis: -len(grid.axes[axis].values)):
        covered[axis].update(grid.positions(chosen)[axis].tolist())
        values, first = np.unique(positions[axis], return_index=True)
        chosen = np.union1d(chosen, shuffled[first[~np.isin(values, list(covered[axis]))]])
        covered[axis].update(values.tolist())
    return chosen


def figures(
    layout: Layout, cells: pa.Table, predictions: pa.Table, numbers: np.ndarray | None
) -> pd.DataFrame:
    """The rows of some cells, by number. A model's bounds, where they are stored, count by their means."""
    places = layout.locate(cells)
    wanted = places.active & (numbers is None or np.isin(places.number, numbers))
    frame = cells.filter(wanted).to_pandas().set_axis(places.number[wanted])
    bounded = predictions.filter(predictions["lower"].is_valid()).select([*KEYS, "lower", "upper"])
    places = layout.locate(bounded)
    own = places.active & np.isin(places.number, frame.index)
    for side in ("lower", "upper"):
        means = [row.mean() for row in bounded[side].filter(own).to_numpy()]
        frame[f"{side} bound"] = pd.Series(means, places.number[own], dtype=float)
    return frame


def disagreements(
    layout: Layout, old: pd.DataFrame, new: pd.DataFrame, metrics: Mapping[str, MetricEntry]
) -> dict[tuple[Kind, str], Change]:
    """The first way in which each method, and each of the user's `metrics`, does not give its old figures."""
    found: dict[tuple[Kind, str], Change] = {}
    for method, now in new[new.index.isin(old.index[old["status"] == "ok"])].groupby("method", sort=False):
        then = old.loc[now.index]
        for column, differs in _compared(then, now, metrics):
            if differs.any():
                before, after = then[differs].iloc[0], now[differs].iloc[0]
                how = f"had {column} {before[column]:.9g}, and now has {after.get(column, np.nan):.9g}"
                how = how if after["status"] == "ok" else f"{FAILS} {' '.join(after['error'].split())}"
                kind: Kind = "metrics" if column in metrics else "methods"
                name = column if column in metrics else str(method)
                found.setdefault((kind, name), Change(kind, name, f"{_cell(layout, after)} {how}"))
                if kind == "methods":
                    break
    return found


def _compared(
    old: pd.DataFrame, new: pd.DataFrame, metrics: Mapping[str, MetricEntry]
) -> Iterator[tuple[str, pd.Series]]:
    yield "cv_mse", new["status"] != "ok"
    noise = new[NOISE]
    share = (4 * noise / np.sqrt(np.maximum(old["cv_mse"], new["cv_mse"]))).fillna(0)
    late = [name for name, entry in metrics.items() if entry.get("added_later")]
    learned = [name for name in old if name.startswith("fit_") and name != "fit_seconds"]
    for column in (
        *(names[0] for names in LOSSES.values()),
        "mse",
        "mae",
        "lower bound",
        "upper bound",
        *learned,
        *metrics,
    ):
        if column in old and column in new:
            before, after = old[column], new[column]
            size = np.nan_to_num(np.maximum(before.abs(), after.abs()), posinf=0)
            slack = share * size if column.startswith("cv_") else 100 * (noise + share * size)
            if NOISE + column in new:
                slack = new[NOISE + column].fillna(0) + 1e-10 * size
            differs = (before - after).abs() > slack
            # Elsewhere a gap says nothing: only finalists have bounds, and a cell may be older than its column.
            if column in (*metrics, "mse", "mae"):
                filled = before.isna() & after.notna() & (column not in late)
                differs |= (filled | (before.notna() & after.isna())) & np.isfinite(slack)
            yield column, differs


def _cell(layout: Layout, row: pd.Series) -> str:
    grid = layout.grids[layout.methods.index(row["method"])]
    values = grid.values_at(int(grid.cells(np.array([row["point"]]))[0]))
    at = " at " + ", ".join(f"{name}={plain(value)}" for name, value in values.items()) if values else ""
    return f"{row['method']}{at}, in replication {row['replication']} of {row['dataset']},"
