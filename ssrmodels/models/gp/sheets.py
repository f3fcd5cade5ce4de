"""Find the curve or the sheet that rows trace, and unroll it: Isomap with landmarks (de Silva and Tenenbaum, 2003)."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from ssrmodels.core.arrays import Floats
from ssrmodels.core.kernels import squared_distances
from ssrmodels.models.gp.coordinates import Form, Unrolled

# Few neighbours may tear a sheet, and many may join its layers, so the labels choose.
NEIGHBOURS = (7, 14)
# Rows trace a shape if neighbours are near, if paths through them are longer than straight lines and are not merely
# in proportion to them, and if two dimensions hold most of those paths.
NEAR, DETOUR, ALIKE, FLAT = 0.3, 1.6, 0.82, 0.85
_LEAST_ROWS, _LANDMARKS, _DIMENSIONS = 60, 40, 4


def unrollings(X: Floats, whole: Form) -> Iterator[Unrolled]:
    """None, for most tables."""
    U = np.unique(whole(X)[0], axis=0)
    if len(U) < _LEAST_ROWS or U.shape[1] < 2:
        return
    stretches = [np.ones(U.shape[1])]
    if whole.scale.max() > 2 * whole.scale.min():  # Standardising would blow up columns that hold only blur.
        stretches.append(whole.scale / whole.scale.max())
    for stretch in stretches:
        anchors = U * stretch
        straight = np.sqrt(squared_distances(anchors, anchors))
        ordered = np.partition(straight, NEIGHBOURS, axis=1)
        landmarks = np.linspace(0, len(U) - 1, _LANDMARKS).astype(int)
        for neighbours in NEIGHBOURS:
            reach = ordered[:, neighbours] * (1 + 1e-9)
            if np.median(reach) > NEAR * straight.mean():
                break
            paths = dijkstra(_graph(straight, reach), directed=False, indices=landmarks)
            lines = straight[landmarks]
            if paths.mean() < DETOUR * lines.mean() or np.corrcoef(paths.flat, lines.flat)[0, 1] > ALIKE:
                continue
            squared = paths**2 - np.mean(paths[:, landmarks] ** 2, axis=1, keepdims=True)
            values, axes = np.linalg.eigh((squared.mean(axis=0) - squared)[:, landmarks] / 2)
            if values[-2:].sum() > FLAT * values[values > 0].sum():
                leading = np.flatnonzero(values > 1e-3 * values[-1])[::-1][:_DIMENSIONS]
                places = squared.T @ (axes[:, leading] / np.sqrt(values[leading]))
                places -= places.mean(axis=0)
                yield Unrolled(whole, stretch, anchors, places / places[:, 0].std(), np.median(reach) + 1e-12)


def _graph(straight: Floats, reach: Floats) -> sparse.csr_array:
    """Rows are joined if each is within the other's reach. Each piece is then tied to the nearest other piece."""
    rows, columns = np.nonzero(straight <= np.minimum(reach, reach[:, None]))
    while True:
        graph = sparse.csr_array((straight[rows, columns] + 1e-12, (rows, columns)), shape=straight.shape)
        count, piece = connected_components(graph, directed=False)
        if count == 1:
            return graph
        outer = np.flatnonzero(piece != np.bincount(piece).argmax())
        gaps = np.where(piece[outer, None] == piece, np.inf, straight[outer])
        order = np.argsort(gaps.min(axis=1))
        closest = order[np.unique(piece[outer[order]], return_index=True)[1]]
        rows, columns = np.append(rows, outer[closest]), np.append(columns, gaps[closest].argmin(axis=1))
