"""From positions to the means and variances of standardized cells."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from dimred_cli.placing.embedding import Views

Moments = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Decoder:
    views: Views
    columns: int

    def _predict(self, points: np.ndarray, inputs: np.ndarray, given: np.ndarray | None) -> np.ndarray:
        moments = np.empty((2, len(points), self.columns))
        for predictor, columns in self.views:
            found = predictor.predict(
                np.hstack([points, inputs]), None if given is None else given[:, columns]
            )
            moments[0][:, columns], moments[1][:, columns] = found
        return moments

    def moments(
        self,
        points: np.ndarray,
        inputs: np.ndarray,
        given: np.ndarray | None = None,
        roots: np.ndarray | None = None,
    ) -> Moments:
        """
        The cells' means and variances at ``points``, NaN where those are. ``given`` are cells to condition correlated
        outputs on. ``roots``, (rows, dims, dims), are square roots of the positions' covariances.
        """
        placed = ~np.isnan(points).any(1)
        mean, variance = np.full((2, len(points), self.columns), np.nan)
        if placed.any():
            points, known = points[placed], (inputs[placed], None if given is None else given[placed])
            mean[placed], variance[placed] = self._predict(points, *known)
            for step in [] if roots is None else np.moveaxis(roots[placed], -1, 0):
                above, below = (self._predict(points + sign * step, *known)[0] for sign in (1, -1))
                variance[placed] += ((above - below) / 2) ** 2
        return mean, variance

    def means(self, full: np.ndarray, dtype: DTypeLike) -> np.ndarray:
        """The means alone. ``full`` are positions followed by their observed inputs."""
        cells = np.empty((len(full), self.columns), dtype)
        for predictor, columns in self.views:
            cells[:, columns] = predictor.predict(full)[0]
        return cells
