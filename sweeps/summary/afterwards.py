"""Another selection rule, or another metric, applied to stored results with no refit."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sweeps.errors import SweepError
from sweeps.spec.metrics import Metric
from sweeps.store.manifest import MetricEntry
from sweeps.store.schema import TIMES, conform
from sweeps.summary.grid import positions
from sweeps.summary.source import UNIT, Source, in_order
from sweeps.summary.sql import connect, identifier
from sweeps.summary.statistics import TIE

ONE_STANDARD_ERROR = "one-standard-error rule"


def one_standard_error(source: Source) -> Source:
    """Select the most regularised cell whose CV error is within one standard error of the least."""
    good = source.tuned["status"] == "ok"
    best = source.tuned[good]
    if best.empty:
        return replace(source, rule=ONE_STANDARD_ERROR)
    limits = best[UNIT].assign(bound=best["cv_mse"] * (1 + TIE) + best["cv_se"].fillna(0))
    with connect(source) as connection:
        columns = dict.fromkeys(axis["column"] for method in source.methods for axis in source.axes(method))
        wanted = ", ".join(["method", "point", *map(identifier, columns)])
        points = connection.sql(f"SELECT DISTINCT ON (method, point) {wanted} FROM cells").df()
        connection.register("places", _in_grid_order(source, points))
        connection.register("limits", limits)
        chosen = connection.sql(
            """
            FROM cells SEMI JOIN (
                SELECT dataset, method, replication, arg_min(point, place) AS point
                FROM (SELECT dataset, method, replication, point, cv_mse FROM cells WHERE status = 'ok')
                JOIN limits USING (dataset, method, replication) JOIN places USING (method, point)
                WHERE cv_mse <= bound GROUP BY ALL
            ) USING (dataset, method, replication, point)
            """
        ).to_arrow_table()
    rows = conform(chosen, source.store.schema("selected")).to_pandas()
    selected = in_order(pd.concat([rows, source.tuned[~good]], ignore_index=True), source.manifest)
    return replace(source, selected=selected, rule=ONE_STANDARD_ERROR)


def _in_grid_order(source: Source, points: pd.DataFrame) -> pd.DataFrame:
    """Each point's `place` in its method's grid, 0 being the most regularised."""
    parts = []
    for method, rows in points.groupby("method"):
        place = np.zeros(len(rows), int)
        for axis in source.axes(method):
            place = place * len(axis["values"]) + positions(rows[axis["column"]], axis["values"])
        parts.append(rows[["method", "point"]].assign(place=place))
    return pd.concat(parts)


def with_metric(source: Source, name: str, metric: Metric) -> Source:
    """Score the selected cells' stored predictions."""
    if source.rule:
        raise SweepError(
            f"The {source.rule} picks cells whose predictions are not stored, so {name!r} cannot be added "
            "afterwards. Put it in the sweep's own metrics, which every cell stores."
        )
    if not name or name.casefold() in {column.casefold() for column in (*source.selected, *TIMES)}:
        raise SweepError(f"The name {name!r} is taken or empty. Give the new metric another.")
    values = np.full(len(source.selected), np.nan)
    keys = source.selected[[*UNIT, "point"]].reset_index(names="position")[source.selected["status"] == "ok"]
    if len(keys):
        with connect(source, ("predictions",)) as connection:
            connection.register("keys", keys)
            sql = "SELECT position, y_test, prediction FROM predictions JOIN keys"
            for batch in connection.sql(f"{sql} USING (dataset, method, replication, point)").to_arrow_reader(
                256
            ):
                for row, truth, prediction in zip(*(c.to_numpy(False) for c in batch.columns), strict=True):
                    try:
                        values[row] = metric.score(truth, prediction[None])[0]
                    except Exception as error:
                        where = "{1} on {0}, replication {2}".format(*source.selected.loc[row, UNIT])
                        raise SweepError(f"The metric {name!r} failed for {where}: {error}") from error
    manifest = source.manifest.copy()
    entry: MetricEntry = {"lower_is_better": metric.lower_is_better, "added_later": True}
    manifest["metrics"] = {**manifest["metrics"], name: entry}
    selected = source.selected.copy()
    selected[name] = values
    return replace(source, manifest=manifest, tuned=selected, selected=selected)
