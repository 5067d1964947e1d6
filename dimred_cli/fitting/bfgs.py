"""BFGS on many small, independent problems at once."""

from collections.abc import Callable

import numpy as np

TOLERANCE = 1e-3  # of the value


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("nq,nq->n", first, second)


def _times(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    return np.einsum("nqr,nr->nq", matrix, vector)


def _updated(inverse: np.ndarray, move: np.ndarray, change: np.ndarray) -> np.ndarray:
    curvature = _dot(move, change)[:, None]
    bent = _times(inverse, change) / curvature
    half = (move * (1 + _dot(change, bent)[:, None]) / (2 * curvature) - bent)[:, :, None] * move[:, None]
    return inverse + half + half.mT


def climb(
    function: Callable[[np.ndarray], tuple],
    starts: np.ndarray,
    reach: np.ndarray,
    box: np.ndarray,
    steps: int,
) -> np.ndarray:
    """
    ``function`` takes (problems, dims) points to their values and gradients. A step is one call, inside a trust
    radius counted in ``reach`` and inside ``box``, (2, dims). A finished problem stands still, so its result does
    not depend on the others.
    """
    points, identity = starts.copy(), np.eye(starts.shape[1])
    value, slope = (np.array(array) for array in function(points))
    slope *= reach
    inverse, radius = np.tile(identity, (len(points), 1, 1)), np.full(len(points), 0.5)
    fresh, active = np.ones((2, len(points)), bool)
    for _ in range(steps):
        newton = _times(inverse, slope)
        active &= np.minimum(_dot(slope, newton), radius * np.sqrt(_dot(slope, slope))) > TOLERANCE
        if not active.any():
            break
        move = newton * np.minimum(1, radius / np.sqrt(_dot(newton, newton) + 1e-300))[:, None]
        trial = np.where(active[:, None], np.clip(points + move * reach, *box), points)
        new_value, new_slope = (np.asarray(array) for array in function(trial))
        move, change = (trial - points) / reach, slope - new_slope * reach
        better, learn = active & (new_value > value), active & (_dot(move, change) > 1e-12)
        first = learn & fresh
        inverse[first] = identity * (_dot(move, change)[first] / _dot(change, change)[first])[:, None, None]
        inverse[learn] = _updated(inverse[learn], move[learn], change[learn])
        inverse[better & ~learn] *= 2
        length = np.sqrt(_dot(move, move))
        radius, fresh = np.where(better, np.clip(2 * length, radius, 4), length / 3), fresh & ~learn
        points[better], value[better], slope[better] = (
            trial[better],
            new_value[better],
            new_slope[better] * reach,
        )
    return points
