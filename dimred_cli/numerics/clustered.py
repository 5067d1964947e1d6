"""An approximate search for nearest points, which reads only a few clusters of them."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dimred_cli.numerics.nearest import Index, smallest
from dimred_cli.numerics.threads import in_threads

MOST_COUNTS = np.iinfo(np.int16).max


def _sorted_by(clusters: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The order that brings each cluster's members together, and where in it each begins and ends."""
    order = clusters.astype(np.min_scalar_type(count)).argsort(kind="stable")  # by radix, in a short type
    return order, np.searchsorted(clusters[order], np.arange(count + 1))


@dataclass(frozen=True)
class ClusteredIndex:
    """Points in about ½√points clusters."""

    centers: np.ndarray  # (clusters, dims)
    edges: np.ndarray  # (clusters + 1,), into `rows` and `offsets`
    rows: np.ndarray  # the points' numbers
    offsets: np.ndarray  # (points, dims): from the cluster's center, as int16 counts of `unit`
    unit: float

    @classmethod
    def of(cls, points: np.ndarray, **more: Any) -> Self:
        """The index of ``points``, with the further fields of a subclass."""
        points = points.astype(np.float32, copy=False)
        centers = points[
            np.random.default_rng(0).permutation(len(points))[: math.isqrt(len(points)) // 2 + 1]
        ]
        for _ in range(2):  # Lloyd's rounds, which even out the sizes
            used, clusters = np.unique(Index(centers).nearest(points, 1)[:, 0], return_inverse=True)
            rows, edges = _sorted_by(clusters, len(used))
            centers = np.stack([part.mean(0) for part in np.split(points[rows], edges[1:-1])])
        offsets = (points - centers[clusters])[rows]
        unit = float(np.abs(offsets).max() / MOST_COUNTS) or 1.0
        return cls(centers, edges, rows, (offsets / unit).round().astype(np.int16), unit, **more)

    def with_points(self, numbers: np.ndarray, points: np.ndarray) -> Self:
        clusters = Index(self.centers).nearest(points, 1)[:, 0]
        offsets = ((points - self.centers[clusters]) / self.unit).round().clip(-MOST_COUNTS, MOST_COUNTS)
        ends = self.edges[clusters + 1]
        return replace(
            self,
            edges=self.edges + _sorted_by(clusters, len(self.centers))[1],
            rows=np.insert(self.rows, ends, numbers),
            offsets=np.insert(self.offsets, ends, offsets, 0),
        )

    def search(self, queries: np.ndarray, count: int, clusters: int) -> np.ndarray:
        """For each query, the numbers of its ``count`` nearest points in so many of the nearest ``clusters``."""
        queries = queries.astype(np.float32, copy=False)
        searched = Index(self.centers).nearest(queries, clusters)
        order, edges = _sorted_by(searched.ravel(), len(self.centers))
        found = np.zeros((searched.size, count), int)
        squared = np.full((searched.size, count), np.inf)

        def search(cluster: int) -> None:
            visits, members = order[slice(*edges[cluster:][:2])], slice(*self.edges[cluster:][:2])
            shifted = (queries[visits // searched.shape[1]] - self.centers[cluster]) / self.unit
            offsets = self.offsets[members].astype(np.float32)
            best = Index(offsets).nearest(shifted, count)
            apart = offsets[best] - shifted[:, None]
            found[visits, : best.shape[1]] = self.rows[members][best]
            squared[visits, : best.shape[1]] = np.vecdot(apart, apart)

        in_threads(search, np.flatnonzero(np.diff(edges)))
        best = smallest(squared.reshape(len(queries), -1), count)
        return np.take_along_axis(found.reshape(len(queries), -1), best, 1)
