"""
A row's gaps from its observed cells, under the mean and covariance of its neighbors on the map. A GP's mean takes the
columns' errors for independent, and knows nothing of the other places where the row might be; this makes up for both.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dimred_cli.numerics.blocks import row_blocks
from dimred_cli.numerics.nearest import Index
from dimred_cli.numerics.threads import in_threads


@dataclass(frozen=True)
class Neighborhoods:
    """The training rows' positions and weighted reconstructions, to find a row's neighbors by."""

    weights: np.ndarray
    units: np.ndarray
    by_position: Index
    by_reconstruction: Index
    reconstructed: np.ndarray  # the rows in that index: a sample of a large table

    def sets(self, points: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Each row's neighbors: half beside its position, and half wherever the map explains its cells best."""
        half = int(np.clip(min(len(self.weights), len(self.by_position.points) // 8), 40, 100)) // 2
        anywhere = self.by_reconstruction.nearest(np.nan_to_num(cells) * self.weights, half, ~np.isnan(cells))
        return np.hstack([self.by_position.nearest(points / self.units, half), self.reconstructed[anywhere]])


def regress(
    read: Callable[[np.ndarray], np.ndarray], sets: np.ndarray, values: np.ndarray, ridges: Sequence[float]
) -> np.ndarray:
    """
    Conditional means and variances, (2, ridges, rows, columns), of ``values`` (NaN is a gap). Row n is Gaussian with
    the mean of ``read(sets[n])`` and their covariance AᵀA, plus a ridge times its average variance. That is
    y = mean + Aᵀw + noise with w standard normal, so the work is in the neighbors and not in the columns.
    """
    found = np.empty((2, len(ridges), *values.shape))

    def block(rows: slice) -> None:
        near, cells = read(sets[rows]).astype(float), values[rows, None]
        observed = ~np.isnan(cells)
        # A row that is itself a training row is left out of its own neighbors.
        other = (np.abs(near - np.nan_to_num(cells)) * observed).max(2, keepdims=True) > 1e-5
        members = np.maximum(other.sum(1, keepdims=True), 1)
        center = (near * other).sum(1, keepdims=True) / members
        factor = (near - center) * (other / np.sqrt(members))
        seen = factor * observed
        # In the eigenvectors of the neighbors' overlap, every ridge is a division.
        sizes, directions = np.linalg.eigh(seen @ seen.mT)
        turned, projected = directions.mT @ factor, np.nan_to_num(cells - center) @ seen.mT @ directions
        noise = np.outer((factor**2).sum(1).mean(1), ridges)[..., None] + 1e-12
        gain = 1 / (sizes[:, None].clip(0) + noise)
        found[:, :, rows] = np.swapaxes(
            [center + (projected * gain) @ turned, noise * (1 + gain @ turned**2)], 1, 2
        )

    in_threads(block, row_blocks(len(values), sets.shape[1] * values.shape[1], 1 << 18))
    return found
