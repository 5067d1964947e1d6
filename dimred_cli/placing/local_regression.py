"""A row's gaps from its observed cells, under the mean and covariance of its neighbors on the map."""

import numpy as np

from dimred_cli.gp.nearest import BLOCK_CELLS


def regress(
    training: np.ndarray, sets: np.ndarray, values: np.ndarray, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """
    Conditional means and variances, (rows, columns), of ``values`` (NaN is a gap). Row n is Gaussian with the
    mean of ``training[sets[n]]`` and their covariance AᵀA, plus ``ridge`` times its average variance. That is
    y = mean + Aᵀw + noise with w standard normal, so the work is in the neighbors and not in the columns.
    """
    size = max(1, BLOCK_CELLS // (sets.shape[1] * values.shape[1]))
    count = sets.shape[1]
    found = []
    for first in range(0, len(values), size):
        near = training[sets[first : first + size]].astype(float)
        cells = values[first : first + size, None]
        observed = ~np.isnan(cells)
        # A training row that comes back must not vouch for itself.
        other = (np.abs(near - np.nan_to_num(cells)) * observed).max(2, keepdims=True) > 1e-5
        members = np.maximum(other.sum(1, keepdims=True), 1)
        center = (near * other).sum(1, keepdims=True) / members
        factor = (near - center) * other / np.sqrt(members)
        noise = ridge * (factor**2).sum(1, keepdims=True).mean(2, keepdims=True) + 1e-12
        seen = factor * observed
        residual = np.nan_to_num(cells - center)
        gain = np.linalg.solve(seen @ seen.mT + noise * np.eye(count), factor)
        shift = residual @ seen.mT @ gain
        found.append(((center + shift)[:, 0], noise[:, 0] * (1 + (factor * gain).sum(1))))
    return np.concatenate([mean for mean, _ in found]), np.concatenate([variance for _, variance in found])
