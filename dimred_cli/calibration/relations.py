"""A regression of each column on the others, and the features by which drift in those relations is tested."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from dimred_cli.calibration.moments import Moments, centered_columns
from dimred_cli.pca.spectrum import leading_axes

MOST_FACTORS, FACTOR_CELLS = 60, 50_000
RIDGE = 0.05  # of a column's variance, in the regression on the others
LEAST_CELLS = 10  # for a correlation


def _gains(deviations: np.ndarray) -> np.ndarray:
    return 1 / np.where(deviations > 1e-4, deviations, np.inf)


class Predicted(NamedTuple):
    """Cells and their predictions, as ``centered_columns`` gives each."""

    centered: tuple[np.ndarray, np.ndarray]
    means: np.ndarray
    deviations: np.ndarray
    seen: np.ndarray

    @property
    def fit(self) -> np.ndarray:
        """(3, columns): one over the cells' deviation, one over the predictions', and their correlation."""
        gains = _gains(self.deviations)
        products = np.einsum("nd,nd->d", *self.centered) / self.seen.sum(0, dtype=np.float32).clip(1)
        return np.vstack([gains, products * gains.prod(0)])

    def features(self, fit: np.ndarray) -> list[np.ndarray]:
        """Under a ``fit``, each cell's part in the correlation, to first order, and what its prediction misses."""
        gains, correlations = fit[:2], fit[2]
        own, guess = (cells * gain for cells, gain in zip(self.centered, gains, strict=True))
        usable = self.seen & (self.seen.sum(0) >= LEAST_CELLS) & gains.all(0)
        own[~usable] = np.nan
        missed = (
            own - correlations * guess + self.means[0] * gains[0] - correlations * self.means[1] * gains[1]
        )
        return [own * guess + correlations * (1 - (own**2 + guess**2) / 2), missed]


def recentered(
    parts: Moments, correlations: np.ndarray, shifts: np.ndarray, fit: np.ndarray
) -> tuple[Moments, np.ndarray]:
    """
    The moments of some rows' ``parts`` in a correlation, and their own ``correlations``, about a center from which
    their cells and predictions have these ``shifts``. Both are taken to have the deviations of the ``fit``.
    """
    (own, guess), fitted = shifts, fit[2]
    first, second = guess - fitted * own, own - fitted * guess
    means = parts.means + own * guess - fitted * (own**2 + guess**2) / 2
    variances = parts.variances + first**2 + second**2 + 2 * fitted * first * second
    correlations = (correlations + own * guess) / np.sqrt((1 + shifts**2).prod(0))
    return replace(parts, means=means, variances=variances), correlations


@dataclass(frozen=True)
class Relations:
    """
    A ridge regression of each column on the others. Less their ``means`` and times their ``gains``, the columns have
    a precision of the identity less the square of the ``factors``.
    """

    means: np.ndarray
    gains: np.ndarray
    factors: np.ndarray  # (factors, columns)

    @classmethod
    def measure(cls, levels: np.ndarray) -> Self:
        centered, means, deviations = centered_columns(levels)
        (count, width), gains = levels.shape, _gains(deviations)
        if count < LEAST_CELLS:
            return cls(means, gains, centered[:0])
        # With as many factors as rows, they would span the rows themselves.
        dims = min(MOST_FACTORS, max(FACTOR_CELLS // width, 2), count // 4, width)
        spectrum, ridge = leading_axes(centered * gains, dims), RIDGE + min(width / count, 1)
        noise = spectrum.rest / max(width - dims, 1) + ridge
        shares = (1 - noise / (spectrum.variances + ridge)).clip(0)
        return cls(means, gains, (spectrum.axes * np.sqrt(shares)[:, None]).astype(np.float32))

    def pairs(self, levels: np.ndarray, blocks: list[slice]) -> Predicted:
        """The cells with their predictions. No column has a part in that of another in its block."""
        seen, factors = ~np.isnan(levels), self.factors
        standard = np.where(seen, (levels - self.means) * self.gains, 0)
        from_itself = standard * (factors**2).sum(0)
        for block in blocks:
            from_itself[:, block] = standard[:, block] @ factors[:, block].T @ factors[:, block]
        guess = np.where(seen, (standard @ factors.T) @ factors - from_itself, np.nan)
        centered, means, deviations = zip(centered_columns(levels), centered_columns(guess), strict=True)
        return Predicted(centered, np.array(means), np.array(deviations), seen)

    def reliance(self, columns: np.ndarray) -> np.ndarray:
        """Each column's squared partial correlations with those of a mask, summed."""
        factors = self.factors / np.sqrt(1 - (self.factors**2).sum(0))
        products = factors[:, columns] @ factors[:, columns].T
        return (factors * (products @ factors)).sum(0)
