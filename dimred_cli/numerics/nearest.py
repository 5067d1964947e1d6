"""Nearest-neighbor searches, on the map and in the data."""

import math
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from dimred_cli.numerics.threads import allowed_threads, in_threads

# In more dimensions than this a k-d tree visits most points, and a matrix product is faster.
TREE_DIMS = 8
# Up to this many pairs are compared directly, which spares a one-row job the tree's import.
TREE_PAIRS = 200_000
# How many scores, and how many squared cells of the points, are held at a time.
BLOCK_CELLS, SQUARED_CELLS = 2**20, 2**18
# The points that are scored at a time, in a search of very many.
PART = 2**15
# The columns in a group, when a long row of scores is narrowed down by groups.
FOLDS = 8


def smallest(scores: np.ndarray, count: int) -> np.ndarray:
    """For each row, the columns of its ``count`` smallest scores, in order. ``scores`` is overwritten."""
    if count > 12 and scores.shape[1] >= 4 * FOLDS * count:
        return _smallest_by_groups(scores, count)
    if count > 12:
        columns = np.argpartition(scores, count - 1, axis=1)[:, :count]
        return np.take_along_axis(columns, np.take_along_axis(scores, columns, 1).argsort(1), 1)
    # A few passes of the vectorized argmin beat one partition.
    columns = np.empty((len(scores), count), np.intp)
    for rank in range(count):
        columns[:, rank] = scores.argmin(1)
        scores[np.arange(len(scores)), columns[:, rank]] = np.inf
    return columns


def _smallest_by_groups(scores: np.ndarray, count: int) -> np.ndarray:
    """``smallest`` for long rows. The answers lie in the ``count`` groups of columns with the smallest minima."""
    rows, groups = len(scores), scores.shape[1] // FOLDS
    least = scores[:, : FOLDS * groups].reshape(rows, FOLDS, groups).min(1)
    chosen = np.argpartition(least, count - 1, axis=1)[:, :count]
    left_over = np.tile(np.arange(FOLDS * groups, scores.shape[1]), (rows, 1))
    columns = np.hstack([*(chosen + fold * groups for fold in range(FOLDS)), left_over])
    return np.take_along_axis(columns, smallest(np.take_along_axis(scores, columns, 1), count), 1)


def squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """All (n, m) squared distances, by one product. They lose digits for close points far from the origin."""
    squared = (-2 * first) @ second.T
    squared += np.einsum("md,md->m", second, second)
    squared += np.einsum("nd,nd->n", first, first)[:, None]
    return squared


class Index:
    """The exact nearest of ``points`` to any query."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points

    @cached_property
    def _half_norms(self) -> np.ndarray:
        return np.einsum("nd,nd->n", self.points, self.points) / 2

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.points, leafsize=32, balanced_tree=False, compact_nodes=False)

    def _scores(self, queries: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        """(queries, points): half the squared distances over the cells of ``masks``, less a constant for each query."""
        queries = -queries.astype(self.points.dtype)
        if masks is None:
            scores = queries @ self.points.T
            scores += self._half_norms
            return scores
        seen, halves = queries * masks, masks.astype(queries.dtype) / 2
        parts = np.array_split(self.points, self.points.size // SQUARED_CELLS + 1)
        return np.hstack(in_threads(lambda part: seen @ part.T + halves @ (part**2).T, parts))

    def nearest(self, queries: np.ndarray, count: int, observed: np.ndarray | None = None) -> np.ndarray:
        """(queries, count) row numbers, nearest first. Only each query's ``observed`` cells count."""
        count = min(count, len(self.points))
        if observed is not None and observed.all():
            observed = None
        suits_tree = self.points.shape[1] <= TREE_DIMS and observed is None
        if suits_tree and len(queries) * len(self.points) > TREE_PAIRS:
            workers = allowed_threads() if len(queries) * count > 20_000 else 1
            return self._tree.query(queries, count, workers=workers)[1].reshape(len(queries), count)
        size = max(128, BLOCK_CELLS // len(self.points))

        def search(first: int) -> np.ndarray:
            block = slice(first, first + size)
            return self._compared(queries[block], None if observed is None else observed[block], count)

        return np.concatenate(in_threads(search, range(0, len(queries), size)))

    def _compared(self, queries: np.ndarray, masks: np.ndarray | None, count: int) -> np.ndarray:
        """``nearest`` for a few queries, by their scores with every point. Very many points go in parts."""
        if len(self.points) <= 2 * PART:
            return smallest(self._scores(queries, masks), count)
        found = np.hstack([first + part._compared(queries, masks, count) for first, part in self._parts])
        apart = (self.points[found] - queries[:, None]) * (1 if masks is None else masks[:, None])
        return np.take_along_axis(found, smallest(np.vecdot(apart, apart), count), 1)

    @cached_property
    def _parts(self) -> list[tuple[int, Index]]:
        """Runs of at least ``PART`` points, each after the number of its first."""
        edges = np.linspace(0, len(self.points), len(self.points) // PART + 1).astype(int)
        return [(first, Index(self.points[first:last])) for first, last in pairwise(edges)]

    def others(self, count: int) -> np.ndarray:
        """For each point, its nearest ``count`` besides itself."""
        found = self.nearest(self.points, count + 1)
        itself = found == np.arange(len(found))[:, None]
        return np.take_along_axis(found, itself.argsort(1, kind="stable"), 1)[:, :-1]


def compact_groups(points: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """
    (groups, size) row numbers, -1 in spare places: the leaves of a k-d tree, in random order. The points are
    turned at random first, so that the cuts fall elsewhere each time.
    """
    rows, order = len(points), np.arange(len(points))
    placed = np.linalg.qr(rng.standard_normal((points.shape[1],) * 2))[0].T @ points.T
    edges = np.array([0, -(-rows // size)])  # of the nodes, counted in groups
    while size > 1 and np.diff(edges).max() > 1:
        starts, counts = edges[:-1] * size, np.diff(np.minimum(edges * size, rows))
        low = np.minimum.reduceat(placed, starts, 1)
        widths = np.maximum.reduceat(placed, starts, 1) - low
        nodes, axis = np.arange(len(starts)), widths.argmax(0)
        # Each row's key is its node's number, plus under a half for its place along the node's widest axis.
        along = placed.take((axis * rows).repeat(counts) + np.arange(rows)) - low[axis, nodes].repeat(counts)
        moves = (nodes.repeat(counts) + along / (2 * widths[axis, nodes] + 1e-300).repeat(counts)).argsort()
        order, placed = order[moves], placed.take(moves, 1)
        edges = np.union1d(edges, (edges[:-1] + edges[1:]) // 2)
    return rng.permutation(np.pad(order, (0, -rows % size), constant_values=-1).reshape(-1, size))


def close_rows(points: np.ndarray, size: int) -> list[np.ndarray]:
    """The rows' numbers in groups of ``size`` that lie close together. Only the last group may be smaller."""
    if len(points) <= size or not points.shape[1]:
        return np.split(np.arange(len(points)), range(size, len(points), size))
    groups = compact_groups(points, size, np.random.default_rng(0))
    return sorted((rows[rows >= 0] for rows in groups), key=len, reverse=True)


def earlier_neighbors(points: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """(groups, count): the rows of earlier groups that are nearest to each group's center, then -1."""
    used = groups >= 0
    centers = (points[groups] * used[..., None]).sum(1) / used.sum(1, keepdims=True)
    order, ends = groups[used], np.cumsum(used.sum(1))
    starts = ends - used.sum(1)
    placed, sets = points[order], np.full((len(groups), count), -1)
    # One search serves a run of groups, so that at least 4 in 5 of its candidates are earlier.
    edges = [0]
    while edges[-1] < len(groups):
        edges.append(min(len(groups), max(2 * count // groups.shape[1] + 1, math.ceil(edges[-1] * 1.25))))

    def search(run: tuple[int, int]) -> None:
        first, last = run
        # Later rows come in clumps, so it asks for a few groups more than it needs.
        asked = count + count // 4 + 2 * groups.shape[1] if first else ends[last - 1]
        found = Index(placed[: ends[last - 1]]).nearest(centers[first:last], asked)
        later = found >= starts[first:last, None]
        earlier_first = later.argsort(1, kind="stable")[:, :count]
        kept = np.take_along_axis(np.where(later, -1, order[found]), earlier_first, 1)
        sets[first:last, : kept.shape[1]] = kept

    in_threads(search, list(pairwise(edges))[::-1])  # the longest first
    return sets
