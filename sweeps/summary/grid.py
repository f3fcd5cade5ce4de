"""Where stored cells lie in their grids, and the one-standard-error rule, which walks them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ssrmodels.core.names import listing
from ssrmodels.core.selection import TIE
from sweeps.errors import SweepError
from sweeps.store.manifest import AxisEntry, Value
from sweeps.summary.sql import connect, identifier, own_loss
from sweeps.summary.view import UNIT, ResultsView, in_order

ONE_STANDARD_ERROR = "one-standard-error rule"


def is_numeric(axis: AxisEntry) -> bool:
    return all(isinstance(value, int | float) and not isinstance(value, bool) for value in axis["values"])


def ascending(axis: AxisEntry) -> list[Value]:
    """The values in the order in which they are shown."""
    return sorted(axis["values"], key=float) if is_numeric(axis) else axis["values"]  # type: ignore[arg-type]


def positions(stored: pd.Series, values: list[Value]) -> np.ndarray:
    """Each stored value's index in `values`, or -1 if the cell lacks it. sweep.json holds infinity as text."""
    index = {value: i for i, value in enumerate(values)}
    found = stored.to_numpy(dtype=object, na_value=None)
    return np.array([index.get(value, index.get(str(value), -1)) for value in found], int)


def grid_of(view: ResultsView, method: str) -> pd.DataFrame:
    """By point, in the grid's own order, the position of each of a method's cells on each of its axes."""
    axes = view.axes(method)
    with connect(view.subset(None, [method])) as connection:
        columns = ", ".join(f"any_value({identifier(a['column'])}) AS axis{i}" for i, a in enumerate(axes))
        cells = connection.sql(f"SELECT point, {columns} FROM cells GROUP BY point").df()
    found = {axis["name"]: positions(cells[f"axis{i}"], axis["values"]) for i, axis in enumerate(axes)}
    return pd.DataFrame(found, index=cells["point"]).sort_values(list(found))


def alike(keys: pd.DataFrame) -> np.ndarray:
    """A number for each row, which equal rows share."""
    return np.unique(keys.to_numpy(int), axis=0, return_inverse=True)[1].ravel()


def own_column(view: ResultsView, rows: pd.DataFrame, key: str) -> np.ndarray:
    """For each row, its method's "loss" or "loss_se"."""
    names = rows["method"].map({name: dict(entry)[key] for name, entry in view.manifest["methods"].items()})
    return np.select([names == name for name in set(names)], [rows[name] for name in set(names)], np.nan)


def one_standard_error(view: ResultsView) -> ResultsView:
    """Select the most regularised cell whose loss is within one standard error of the least.

    Parameters keep their tuned values unless the model says which way they regularise.
    """
    view = replace(view, selected=view.tuned, rule=ONE_STANDARD_ERROR)
    best = view.good
    tuned = [method for method in best["method"].unique() if view.axes(method)]
    if not tuned:
        return view
    loss = own_column(view, best, "loss")
    bound = loss + TIE * abs(loss) + own_column(view, best, "loss_se")
    limits = best[[*UNIT, "point"]].assign(bound=bound).dropna()
    ruled = [m for m in tuned if any(a["direction"] for a in view.axes(m)) and m in set(limits["method"])]
    if not ruled:
        raise SweepError(
            f"The {ONE_STANDARD_ERROR} needs a loss with a standard error, and a model that declares which way "
            "a swept parameter regularises, as those of ssrmodels do. No method here has both."
        )
    places = pd.concat(_places(view, method) for method in ruled)
    with connect(view) as connection:
        # Left to choose, DuckDB first pairs every replication with every point.
        connection.execute("SET disabled_optimizers = 'join_order, build_side_probe_side'")
        connection.register("places", places)
        connection.register("limits", limits.merge(places)[[*UNIT, "bound", "kin"]])
        chosen = connection.sql(
            f"""
            FROM cells SEMI JOIN (
                SELECT dataset, method, replication, arg_min(point, place) AS point
                FROM (SELECT dataset, method, replication, point, {own_loss(view)} AS loss FROM cells)
                JOIN limits USING (dataset, method, replication) JOIN places USING (method, point, kin)
                WHERE loss <= bound GROUP BY ALL
            ) USING (dataset, method, replication, point)
            """
        ).to_arrow_table()
    selected = pd.concat([chosen.to_pandas(), view.tuned]).drop_duplicates(UNIT)[view.tuned.columns]
    spared = [view.labels(method) for method in tuned if method not in ruled]
    rule = ONE_STANDARD_ERROR + (f", but not for {listing(spared)}" if spared else "")
    return replace(view, selected=in_order(selected, view.manifest), rule=rule)


def _places(view: ResultsView, method: str) -> pd.DataFrame:
    """Each point's `place`, 0 being the most regularised. The rule moves only among points of one `kin`."""
    grid = grid_of(view, method)
    # Cells that stand in one place differ in something that the columns do not show.
    held = grid.assign(**{"": np.where(grid.duplicated(keep=False), range(len(grid)), -1)})
    for axis in view.axes(method):
        if axis["direction"]:
            # A value that is left out, or None, has no place in the order.
            unset = [-1, *(i for i, value in enumerate(axis["values"]) if value is None)]
            held[axis["name"]] = grid[axis["name"]].isin(unset)
    return pd.DataFrame(
        {"method": method, "point": grid.index, "place": range(len(grid)), "kin": alike(held)}
    )
