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
DETOUR, FLAT = 1.6, 0.85
_LEAST_ROWS, _LANDMARKS, _DIMENSIONS = 60, 40, 4


def unrollings(X: Floats, whole: Form) -> Iterator[Unrolled]:
    """Unrollings in which paths through the rows are much longer than straight lines, and need few dimensions."""
    U = np.unique(whole(X)[0], axis=0)
    if len(U) < _LEAST_ROWS or U.shape[1] < 2:
        return
    stretches = [np.ones(U.shape[1])]
    if whole.scale.max() > 2 * whole.scale.min():  # Standardising would blow up columns that hold only blur.
        stretches.append(whole.scale / whole.scale.max())
    for stretch in stretches:
        anchors = U * stretch
        straight = np.sqrt(squared_distances(anchors, anchors))
        ordered = np.sort(straight, axis=1)
        landmarks = np.linspace(0, len(U) - 1, _LANDMARKS).astype(int)
        for neighbours in NEIGHBOURS:
            reach = ordered[:, neighbours] * (1 + 1e-9)
            paths = dijkstra(_graph(straight, reach), directed=False, indices=landmarks)
            if paths.mean() < DETOUR * straight[landmarks].mean():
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
