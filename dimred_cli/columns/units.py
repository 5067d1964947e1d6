"""Whether a table's columns share a unit, and how much each should then count."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from dimred_cli.columns.vectors import vector_among
from dimred_cli.numerics.scaling import Scaling
from dimred_cli.tables.rows import Rows

SAMPLE_ROWS = 2000
# Among fewer columns than these, a sign could be chance.
LEAST_RANGED, LEAST_SPECTRAL, LEAST_SPARSE, LEAST_COMPONENTS = 8, 20, 100, 3
# The share of a column's differing cells, at either end, that has no say in its usual range
TRIMMED = 0.02


def sample_of(values: np.ndarray) -> np.ndarray:
    if len(values) > SAMPLE_ROWS:
        values = values[np.sort(np.random.default_rng(0).choice(len(values), SAMPLE_ROWS, replace=False))]
    return values.astype(float, copy=False)


class UsualRanges(NamedTuple):
    """
    Each column's range without its outermost cells, so that no one cell can change it much. ``differing`` counts the
    cells that are not the column's median: a column of zeros with five amounts has five.
    """

    low: np.ndarray
    high: np.ndarray
    differing: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        ordered, columns = np.sort(values, axis=0), np.arange(values.shape[1])
        last = ((~np.isnan(values)).sum(0) - 1).clip(0)
        median = ordered[last // 2, columns]
        differing = np.count_nonzero((values < median) | (values > median), 0)
        trimmed = np.minimum(1 + (TRIMMED * differing).astype(int), last // 3)
        low, high = np.nan_to_num(ordered[[trimmed, last - trimmed], columns].astype(float))
        return cls(low, high, differing)

    @property
    def common_span(self) -> float | None:
        """
        The width of one range that the columns fill, if they do: nine in ten span a quarter of it, and nearly all an
        eighth. Less will do among many columns, whose agreement is less likely to be chance. A column counts by its
        differing cells, so an image's blank corners hardly count.
        """
        varies = self.high > self.low
        if varies.sum() < LEAST_RANGED:
            return None
        span = self.high[varies].max() - self.low[varies].min()
        shares, weights = (self.high - self.low)[varies] / span, self.differing[varies]
        limit = (LEAST_RANGED / varies.sum()) ** 0.2 / 4
        narrow, very_narrow = (np.average(shares < one, weights=weights) for one in (limit, limit / 2))
        return float(span) if narrow <= 0.1 and very_narrow <= 0.02 else None


def shared_unit(values: np.ndarray) -> str | None:
    """What shows that the columns share a unit, in words, or ``None`` if nothing does. NaN is a gap."""
    values = sample_of(values)
    ranges = UsualRanges.of(values)
    if ranges.common_span:
        return "they span one range, as pixels do"
    if _are_counts(values[:, ranges.differing > 0]):
        return "they are mostly zeros, as counts are"
    usual = values.clip(ranges.low, ranges.high)[:, ranges.high > ranges.low]
    if usual.shape[1] < LEAST_COMPONENTS:
        return None
    mean, deviation = np.nanmean(usual, 0), np.nanstd(usual, 0)
    if not deviation.all():  # too small to square
        return None
    standard = np.nan_to_num((usual - mean) / deviation)
    if _are_components(standard, mean, deviation):
        return "they are centered, unrelated and graded in size, as principal components are"
    if _is_spectrum(standard, deviation):
        return "each follows the one before it, as in a spectrum"
    return None


def _are_counts(values: np.ndarray) -> bool:
    """Whether most cells are zero, and the least value above zero is about the same in every column."""
    if values.shape[1] < LEAST_SPARSE or np.nanmin(values) != 0 or (values == 0).mean() <= 0.5:
        return False
    least = np.where(values > 0, values, np.inf).min(0)
    return bool(least.max() <= 10 * least.min())


def _are_components(standard: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> bool:
    """Whether the columns are centered and uncorrelated, with no wide step between their sizes, in any order."""
    rows, columns = standard.shape
    is_centered = np.mean((mean / deviation) ** 2) < 0.1 + 2 / rows
    if not is_centered or np.diff(np.log(np.sort(deviation))).max() > np.log(6):
        return False
    products = (standard.T @ standard if columns < rows else standard @ standard.T) / rows
    squared_correlation = ((products**2).sum() - columns) / (columns * (columns - 1))
    return bool(squared_correlation < 0.03 + 2 / rows)


def _is_spectrum(standard: np.ndarray, deviation: np.ndarray) -> bool:
    """Whether a row is a curve: it changes little from column to column, and no unrelated column juts out of it."""
    if len(deviation) < LEAST_SPECTRAL:
        return False
    beside = (standard[:, 1:] * standard[:, :-1]).mean(0)
    sizes = deviation / deviation.max()
    follows = (beside * sizes[1:] * sizes[:-1]).sum() / (sizes**2).sum()
    jumps = (np.abs(np.diff(np.log(deviation))) > np.log(3)) & (np.abs(beside) < 0.9)
    return bool(follows > 0.6 and not jumps.any())


def choose_scale(rows: Rows, views: Iterable[np.ndarray | slice] = (slice(None),)) -> tuple[bool, str]:
    """Whether to scale the columns, and a note that says why. Views need no unit in common."""
    if vector_among(rows.columns, rows.header):
        return False, "chose --no-scale, since the columns are one vector"
    reasons = [
        None if rows.categories else shared_unit(sample_of(rows.values)[:, columns]) for columns in views
    ]
    if all(reasons):
        return False, f"chose --no-scale, since the columns seem to share a unit: {reasons[0]}"
    return True, "chose --scale, since nothing shows that the columns share a unit"


def column_weights(rows: Rows, scale: bool | None = None, spread: Scaling | None = None) -> np.ndarray:
    """
    What to multiply each column's squared error by, so that guessing the means scores 1. The columns count alike
    under ``scale``, which is by default what ``choose_scale`` says. ``spread`` has their deviations, if known.
    """
    spread = spread or Scaling.measure(rows.values, scale=True)
    weights = np.ones(len(spread.scale))
    if choose_scale(rows)[0] if scale is None else scale:
        weights = spread.varies / spread.only(indicators=rows.is_indicator).scale ** 2
    return weights / ((weights * spread.variances).mean() or 1.0)
