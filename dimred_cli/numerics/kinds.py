"""
Finding new kinds among added rows. Of a known kind, added and earlier rows have the same share of added neighbors,
however many are added. Rows of a new kind have more than the earlier rows nearest to them.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from dimred_cli.numerics.blocks import row_blocks
from dimred_cli.numerics.nearest import Index, smallest, squared_distances

NO_KIND = -1
NEIGHBORS = 10
# A row may be of a new kind if this share of the earlier rows that it should have as neighbors is lacking.
LEAST_LACK = 0.25
# A kind has so many rows, and its excess of added neighbors is so many standard errors.
LEAST_ROWS, LEAST_EVIDENCE = 12, 4.5
# In few dimensions the rim of a cloud that has spread would pass too, so at most this share of a kind's links leave it.
FEW_DIMENSIONS, MOST_LEAVING = 5.0, 0.02


def _neighbors(points: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Each point's nearest in other units."""
    found = []
    for block in row_blocks(len(points), len(points), 1 << 20):
        squared = squared_distances(points[block], points)
        squared[units[block, None] == units] = np.inf
        found.append(smallest(squared, NEIGHBORS))
    return np.concatenate(found)


def _dimension(points: np.ndarray, near: np.ndarray) -> float:
    """The points' intrinsic dimension: the number within a distance r of one grows as r to that power."""
    half, whole = (
        np.linalg.norm(points - points[near[:, rank - 1]], axis=1) for rank in (NEIGHBORS // 2, NEIGHBORS)
    )
    return float(np.log(2) / (np.median(np.log((whole + 1e-30) / (half + 1e-30))) + 1e-9))


def new_kinds(points: np.ndarray, units: np.ndarray, earlier: int) -> np.ndarray:
    """For each of the ``points`` after the ``earlier`` ones, the number of its new kind, or ``NO_KIND``."""
    kinds = np.full(len(points) - earlier, NO_KIND)
    if min(earlier, len(kinds)) < LEAST_ROWS:
        return kinds
    near, added = _neighbors(points, units) - earlier, points[earlier:]
    is_flat = _dimension(points, near + earlier) < FEW_DIMENSIONS
    shares = (near >= 0).mean(1)
    expected = shares[Index(points[:earlier]).nearest(added, NEIGHBORS)].mean(1)
    excess, near = shares[earlier:] - expected, near[earlier:]
    around = Index(added).nearest(added, NEIGHBORS)
    lack = excess[around].mean(1) / (1.001 - expected[around].mean(1))
    suspect = (lack >= LEAST_LACK) & (excess > 0)
    links = np.nonzero(suspect[:, None] & (near >= 0) & suspect[near.clip(0)])
    graph = csr_array((np.ones(len(links[0])), (links[0], near[links])), (len(kinds),) * 2)
    groups = connected_components(graph, directed=False)[1]
    for group in np.flatnonzero(np.bincount(groups) >= LEAST_ROWS):
        members = (groups == group) & (lack >= np.median(lack[groups == group]) / 2)  # without its fringe
        chance = np.clip(expected[members].mean(), 1 / NEIGHBORS, 1 - 1 / NEIGHBORS)
        error = np.sqrt(chance * (1 - chance) / len(np.unique(units[earlier:][members])))
        if is_flat and np.isin(near[members], np.flatnonzero(members)).mean() < 1 - MOST_LEAVING:
            continue
        if members.sum() >= LEAST_ROWS and excess[members].mean() >= LEAST_EVIDENCE * error:
            kinds[members] = kinds.max() + 1
    return kinds
