"""Nearest-neighbor searches, on the map and in the data."""

import math

import numpy as np
from scipy.spatial import KDTree

from dimred_cli.gp.threads import threads_for

TREE_DIMS = 8  # past this a k-d tree visits most points, and a matrix product is faster
BLOCK_CELLS = 2**22


def smallest(scores: np.ndarray, count: int) -> np.ndarray:
    """For each row, the columns of its ``count`` smallest scores, in order. ``scores`` is overwritten."""
    if count > 12:
        columns = np.argpartition(scores, count - 1, axis=1)[:, :count]
        return np.take_along_axis(columns, np.take_along_axis(scores, columns, 1).argsort(1), 1)
    # A few passes of the vectorized argmin beat one partition.
    columns = np.empty((len(scores), count), np.intp)
    for rank in range(count):
        columns[:, rank] = scores.argmin(1)
        scores[np.arange(len(scores)), columns[:, rank]] = np.inf
    return columns


class Index:
    """The exact nearest of ``points`` to any query."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        self._tree = KDTree(points, balanced_tree=False) if points.shape[1] <= TREE_DIMS else None
        self._half_norms = np.einsum("nd,nd->n", points, points) / 2

    def nearest(self, queries: np.ndarray, count: int, observed: np.ndarray | None = None) -> np.ndarray:
        """(queries, count) row numbers, nearest first. Only each query's ``observed`` cells count."""
        count = min(count, len(self.points))
        if self._tree is not None and observed is None:
            workers = -1 if len(queries) * count > 20_000 else 1
            return self._tree.query(queries, count, workers=workers)[1].reshape(len(queries), count)
        size = max(256, BLOCK_CELLS // len(self.points))
        squares = self._half_norms if observed is None else self.points.T**2 / 2
        found = []
        with threads_for(len(queries) * self.points.size):
            for first in range(0, len(queries), size):
                block = -queries[first : first + size].astype(self.points.dtype)
                mask = None if observed is None else observed[first : first + size].astype(block.dtype)
                scores = (block if mask is None else block * mask) @ self.points.T
                scores += squares if mask is None else mask @ squares
                found.append(smallest(scores, count))
        return np.concatenate(found)

    def others(self, count: int) -> np.ndarray:
        """For each point, its nearest ``count`` besides itself."""
        found = self.nearest(self.points, count + 1)
        itself = found == np.arange(len(found))[:, None]
        return np.take_along_axis(found, itself.argsort(1, kind="stable"), 1)[:, :-1]


def earlier_neighbors(points: np.ndarray, order: np.ndarray, size: int) -> np.ndarray:
    """
    (rows, size): for each row, its nearest ``size - 1`` rows that come earlier in ``order``, then itself.
    A row with fewer has -1 in the spare places.
    """
    ordered = points[order]
    sets = np.full((len(points), size), -1)
    first = 0
    while first < len(points):
        # At least 4 in 5 of a block's candidates are earlier, so a few more than `size` nearly always suffice.
        last = min(len(points), max(2 * size, math.ceil(first * 1.25)))
        found = Index(ordered[:last]).nearest(ordered[first:last], size + size // 4 + 2 if first else last)
        later = found >= np.arange(first, last)[:, None]
        kept = np.take_along_axis(np.where(later, -1, order[found]), later.argsort(1, kind="stable"), 1)
        kept = kept[:, : size - 1]
        sets[order[first:last], : kept.shape[1]] = kept
        first = last
    sets[:, -1] = np.arange(len(points))
    return sets
