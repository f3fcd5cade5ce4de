"""Rows that must not test each other: repeat scans of a sample, and batches. Groups are codes from 0."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform
from scipy.stats import mannwhitneyu
from sklearn.metrics import pairwise_distances, pairwise_distances_argmin_min, silhouette_score

LEAST_SAMPLES = 6
_MOST_SCANS = 30
# The distances between all rows are held at once.
MOST_COMPARED = 5000


def joined(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """The finest groups that split none of those given."""
    rows = np.arange(len(first))
    leaders = []
    for codes in (first, *others):
        _, leader, member = np.unique(codes, return_index=True, return_inverse=True)
        leaders.append(leader[member])
    return _linked(np.tile(rows, len(leaders)), np.concatenate(leaders), len(rows))


def _linked(one: np.ndarray, other: np.ndarray, rows: int) -> np.ndarray:
    links = coo_array((np.ones(len(one)), (one, other)), shape=(rows, rows))
    return connected_components(links, directed=False)[1]


def means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The mean row of each group, in the order of their codes."""
    _, member, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    shares = coo_array((1 / sizes[member], (member, np.arange(len(member)))))
    return shares.tocsr() @ values


def copies(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(X).assign(y=y), index=False))[0]


def repeats(views: Sequence[np.ndarray], y: np.ndarray) -> np.ndarray:
    """Scans of one sample: rows with one lab value, nearer to each other than to any row with another."""
    level = np.unique(y, return_inverse=True)[1]
    found = [np.arange(len(y))]
    if not LEAST_SAMPLES <= level.max() + 1 < len(y):
        return found[0]
    # Where many samples have each value, sharing one says less, and scans must be nearer.
    same, margin = level[:, None] == level, 1 if len(y) < 10 * level.max() else 0.4
    for view in views:
        distances = _distances(view)
        step = np.abs(level[distances.argmin(axis=1)] - level)
        # Where a coarse target just follows the features, the next values up and down are as often the nearest.
        if np.sum(step == 0) > 2 * np.sum(step == 1) + 3:
            stranger = np.where(same, np.inf, distances).min(axis=1) * margin
            one, other = np.nonzero(same & (distances < stranger[:, None]))
            groups = _linked(one, other, len(y))
            # A crowd with one value, such as a detection limit, is no sample.
            sizes = np.bincount(groups)
            crowd = sizes[groups] > min(_MOST_SCANS, 4 * np.median(sizes[sizes > 1]))
            found.append(np.where(crowd, len(y) + found[0], groups))
    return joined(*found)


def batch_column(columns: Iterable[tuple[str, pd.Series]], known: np.ndarray, new: np.ndarray) -> str | None:
    """The column whose values recur among the labelled rows `known`, but are mostly unseen on the rows `new`."""
    levels = {}
    for name, values in columns:
        labelled, others = values.iloc[known], values.iloc[new].dropna()
        counts = labelled.value_counts()
        if labelled.notna().all() and len(others) and 3 <= len(counts) <= len(known) / 2:
            # The share of values seen once is the share of new ones that a random sample would bring.
            surprise = 1 - others.isin(counts.index).mean() - (counts == 1).sum() / len(known)
            if surprise > 0.4 + 0.6 / len(others):
                levels[name] = len(counts)
    enough = [name for name, count in levels.items() if count >= LEAST_SAMPLES - 1]
    if enough:
        return min(enough, key=levels.__getitem__)
    return max(levels, key=levels.__getitem__, default=None)


def clusters(known: np.ndarray, new: np.ndarray) -> np.ndarray | None:
    """Clusters of the labelled samples, if the rows to predict lie farther from them than they do from each other.

    They are the best separated of those that put a held-out sample about as far from the rest as a new row is
    (after Linnenbrink, Milà, Ludwig and Meyer's kNNDM).
    """
    if len(new) < 5:
        return None
    distances = _distances(known)
    usual, wanted = distances.min(axis=1), nearest(new, known)
    if not are_farther(wanted, usual):
        return None
    tree = linkage(squareform(distances, checks=False), "ward")
    counts = np.geomspace(max(len(known) / 1.5, 5), 5, 25).astype(int)
    cuts = [fcluster(tree, count, "maxclust") - 1 for count in np.unique(counts)[::-1]]
    # The lower quartile, because a cut through a few batches leaves those rows a near neighbour.
    apart = [np.quantile(np.where(cut[:, None] == cut, np.inf, distances).min(axis=1), 0.25) for cut in cuts]
    goal = np.quantile(wanted, 0.25)
    if max(apart) < min(0.85 * goal, 1.7 * np.quantile(usual, 0.25)):
        return None  # The new rows lie elsewhere, and no folds can stand for that.
    far = next(k for k, distance in enumerate(apart) if distance >= 0.9 * min(goal, max(apart)))
    np.fill_diagonal(distances, 0)
    cuts = [cut for cut in cuts[far:] if cut.max() >= 2]
    return max(cuts, key=lambda cut: silhouette_score(distances, cut, metric="precomputed"), default=None)


def are_farther(distances: np.ndarray, usual: np.ndarray) -> bool:
    """Whether distances exceed the usual ones beyond chance, and by enough to matter."""
    test = mannwhitneyu(distances, usual, alternative="greater")
    return bool(test.pvalue < 1e-3 and test.statistic > 0.65 * len(distances) * len(usual))


def separated(known: np.ndarray, new: np.ndarray) -> np.ndarray | None:
    """Clusters of the labelled samples that a clear gap separates, unless the rows to predict fall within them."""
    distances, rows = _distances(known), len(known)
    if known.shape[1] < 2 or (len(new) >= 5 and not are_farther(nearest(new, known), distances.min(axis=1))):
        return None
    tree = linkage(squareform(distances, checks=False), "single")
    heights = tree[:, 2] + 1e-6 * tree[-1, 2] + 1e-300
    # Merge i leaves rows - 1 - i clusters: at least five, and two rows in three at most.
    merges = np.arange(rows // 3, rows - 5)
    jumps = heights[merges + 1] / heights[merges]
    cut = fcluster(tree, rows - 1 - merges[jumps.argmax()], "maxclust") - 1
    return cut if jumps.max() > 1.6 and np.bincount(cut).max() <= rows / 3 else None


def nearest(rows: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The distance from each row to the nearest known one."""
    return pairwise_distances_argmin_min(rows, known)[1]


def _distances(rows: np.ndarray) -> np.ndarray:
    distances = pairwise_distances(rows)
    np.fill_diagonal(distances, np.inf)
    return distances
