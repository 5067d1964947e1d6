"""
Giving close rows less room on a map. t-SNE gives every row the same, and a GP would then draw a region of close
rows together into islands, since its steps move rows and not regions.
"""

import numpy as np
from scipy.sparse import eye_array
from scipy.sparse.linalg import cg

from dimred_cli.numerics.nearest import Index
from dimred_cli.numerics.sparse import sparse_rows

NEIGHBORS = 8
# A region's scale is this power of its squared spacing: with one noise for all rows, a GP shrinks it so.
POWER = 1.5
LEAST_SCALE = 0.15
# The weight of a row's staying where it is, beside that of a link's length: enough to hold a cluster in place.
ANCHOR = 1e-4
# Each step of conjugate gradients carries a change one link further.
STEPS = 60


def with_densities(positions: np.ndarray, spacing: np.ndarray, strength: float) -> np.ndarray:
    """
    The map with each region shrunk as far as its rows' squared ``spacing`` in the data is under the median. With a
    ``strength`` of 0 nothing changes, and 1 is the full effect.
    """
    rows = len(positions)
    near = Index(positions).others(min(NEIGHBORS, rows - 1))
    around = spacing[near].mean(1) + 1e-30
    scale = np.clip(around / np.median(around), 0, 1) ** (POWER * strength)
    # Least squares: each link between neighbors on the map keeps its direction, and takes its ends' scale.
    ends = np.column_stack([np.arange(rows).repeat(near.shape[1]), near.ravel()])
    links = sparse_rows(np.tile([1.0, -1.0], len(ends)), ends, rows)
    changes = (scale.clip(LEAST_SCALE)[ends].mean(1, keepdims=True) - 1) * (links @ positions)
    stiffness = (links.T @ links + ANCHOR * eye_array(rows)).tocsr()
    moves = [cg(stiffness, force, maxiter=STEPS)[0] for force in (links.T @ changes).T]
    return positions + np.stack(moves, 1)
