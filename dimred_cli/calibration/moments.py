"""Whether two sets of rows differ in the means of some features, when the rows of a unit may be alike."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

ROUNDING = 1e-6  # a variance too small to mean anything, in features of about unit size


def centered_columns(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cells less their column's mean, with 0 for a gap, and each column's mean and deviation."""
    gaps = np.isnan(values)
    has_gaps = gaps.any()
    counts = (len(values) - gaps.sum(0)).clip(1) if has_gaps else max(len(values), 1)
    sums = (np.where(gaps, 0, values) if has_gaps else values).sum(0, dtype=float)
    means = (sums / counts).astype(values.dtype)
    centered = values - means
    centered[gaps] = 0
    return centered, means, np.sqrt(np.einsum("nd,nd->d", centered, centered) / counts).astype(values.dtype)


@dataclass(frozen=True)
class Moments:
    """The means and variances of some rows' features, and their covariances within units. Each is (features,)."""

    counts: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    unit_sizes: np.ndarray  # of the unit that an average row is in
    covariances: np.ndarray  # between two rows of one unit

    @classmethod
    def of(cls, features: np.ndarray, units: np.ndarray) -> Self:
        """The moments of (rows, features), in which NaN is a gap. ``units`` must be sorted."""
        seen = ~np.isnan(features)
        counts = np.full(seen.shape[1], len(seen)) if seen.all() else seen.sum(0)
        centered, means, deviations = centered_columns(features.astype(np.float32, copy=False))
        variances = deviations**2 * counts / (counts - 1).clip(1)
        unit_sizes, covariances = np.ones(len(counts)), np.zeros(len(counts))
        if len(starts := np.unique(units, return_index=True)[1]) < len(units):
            sizes, sums = (np.add.reduceat(terms, starts, dtype=float) for terms in (seen, centered))
            unit_sizes = ((sizes**2).sum(0) / counts.clip(1)).clip(1)
            # A large unit draws the mean toward itself, which Bell and McCaffrey's divisor makes up for.
            between = (sums**2 / (counts - sizes).clip(1)).sum(0)
            covariances = (between - variances) / (unit_sizes - 1).clip(1e-3)
        return cls(*np.array([counts, means, variances, unit_sizes, covariances], np.float32))

    def mixed(self, other: Moments, share: np.ndarray | float) -> Moments:
        """The moments of a mix of rows in which those of the ``other`` have this ``share``."""
        share = np.where(self.counts > 0, share * (other.counts > 0), 1)
        first, second = (np.array([*vars(one).values()]) for one in (self, other))
        mix = first + share * (second - first)
        mix[0] = (mix[0] > 0) / ((1 - share) ** 2 / self.counts.clip(1) + share**2 / other.counts.clip(1))
        mix[[2, 4]] += share * (1 - share) * (other.means - self.means) ** 2
        return Moments(*mix.astype(np.float32))


class Difference(NamedTuple):
    """Each feature's effect size and p-value. A size is signed, in deviations of an even mix of both sets: up to 2."""

    sizes: np.ndarray
    p_values: np.ndarray  # NaN for a feature that cannot be tested, or is the same in every row


@np.errstate(divide="ignore", invalid="ignore")
def difference(
    old: Moments, new: Moments, least_unit: float = 1, side: int = 0, least_deviation: float = 0
) -> Difference:
    """
    A t-test in which each set counts as the independent rows that it is worth. The ``new`` rows' units are taken to
    have ``least_unit`` rows or more. With a ``side`` of 1 or -1, only a rise or a fall counts.
    """
    from scipy.special import stdtr

    counts, means, variances, unit_sizes, covariances = (
        np.array(pair, float) for pair in zip(vars(old).values(), vars(new).values(), strict=True)
    )
    change, freedoms = means[1] - means[0], (counts / unit_sizes - 1).clip(0)
    weights = freedoms * (1 - 1 / unit_sizes)  # how much each set tells of the likeness within a unit
    shared, total = (weights * covariances).sum(0), (weights * variances).sum(0)
    likeness = np.where(total > 0, shared / total, 0).clip(0, 1)
    freedom = weights.sum(0) ** 2 / np.nansum(weights**2 / freedoms, 0)
    freedom = np.where(total > 0, freedom, counts.sum(0) - 2).clip(1)

    unit_sizes[1] = np.maximum(unit_sizes[1], least_unit)
    worth = np.maximum(counts / (1 + (unit_sizes - 1) * likeness), 1)
    pooled = np.average(variances, 0, counts.clip(1)) + ROUNDING
    # A few rows may all agree by chance, so each set's variance gets one more row, at the other's mean.
    own = variances + change**2 / worth
    # Skew makes the pooled test err one way, and Welch's twice as far the other way.
    t = change / np.sqrt(((2 * pooled + own) / 3 / worth).sum(0))
    p_values = stdtr(freedom, -side * t) if side else 2 * stdtr(freedom, -np.abs(t))

    mixed = variances.mean(0) + change**2 / 4
    is_tested = (counts > 0).all(0) & (mixed > 0)
    sizes = change / np.sqrt(mixed.clip(least_deviation**2) + ROUNDING)
    return Difference(sizes, np.where(is_tested, p_values, np.nan))
