"""
What a large map shows at each training position. Those positions lie so close together that the one whose
reconstruction is most like a new row is already beside the row's best peak, and one start is as good as five.
"""

import math
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np

from dimred_cli.fitting.projection import Projection
from dimred_cli.gp.arrays import Params
from dimred_cli.gp.nearest import Index, squared_distances

COMPONENTS = 96
SEARCHED = 8  # clusters, for each row


def _sorted_by(clusters: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The order that brings each cluster's members together, and where in it each begins and ends."""
    order = clusters.argsort(kind="stable")
    return order, np.searchsorted(clusters[order], np.arange(count + 1))


@dataclass(frozen=True)
class Atlas:
    """The reconstructions' principal components, in about √rows clusters, so that a search reads few of them."""

    projection: Projection
    centers: np.ndarray  # (clusters, components)
    edges: np.ndarray  # (clusters + 1,), into `rows` and `offsets`
    rows: np.ndarray
    offsets: np.ndarray  # (rows, components): from the cluster's center, as int16 counts of `unit`
    unit: float

    @classmethod
    def build(cls, reconstructions: np.ndarray) -> Self:
        projection = Projection.fit(reconstructions, COMPONENTS)
        points = projection.apply(reconstructions).astype(np.float32)
        centers = points[np.random.default_rng(0).permutation(len(points))[: math.isqrt(len(points))]]
        for _ in range(2):  # Lloyd's rounds, which even out the sizes
            used, clusters = np.unique(Index(centers).nearest(points, 1)[:, 0], return_inverse=True)
            rows, edges = _sorted_by(clusters, len(used))
            centers = np.stack([part.mean(0) for part in np.split(points[rows], edges[1:-1])])
        offsets = (points - centers[clusters])[rows]
        unit = float(np.abs(offsets).max() / np.iinfo(np.int16).max) or 1.0
        return cls(projection, centers, edges, rows, (offsets / unit).round().astype(np.int16), unit)

    def nearest(self, cells: np.ndarray) -> np.ndarray:
        """For each complete row, the training row whose reconstruction is nearest in the clusters around it."""
        queries = self.projection.apply(cells).astype(np.float32)
        searched = Index(self.centers).nearest(queries, SEARCHED)
        order, edges = _sorted_by(searched.ravel(), len(self.centers))
        found = np.empty(searched.size, int)
        squared = np.empty(searched.size)
        for cluster in np.flatnonzero(np.diff(edges)):
            visits = order[slice(*edges[cluster:][:2])]
            members = slice(*self.edges[cluster:][:2])
            own = (queries[visits // searched.shape[1]] - self.centers[cluster]) / self.unit
            distances = squared_distances(own, self.offsets[members].astype(np.float32))
            found[visits] = self.rows[members][distances.argmin(1)]
            squared[visits] = distances.min(1)
        best = squared.reshape(searched.shape).argmin(1)
        return found.reshape(searched.shape)[np.arange(len(best)), best]

    def state(self) -> Params:
        return asdict(self)

    @classmethod
    def from_state(cls, state: Params) -> Self:
        arrays = {name: value for name, value in state.items() if name != "projection"}
        return cls(Projection(**state["projection"]), **arrays)
