"""Error bars that cover 95% of the cells of rows that the model has not seen."""

from dataclasses import dataclass
from typing import Self

import numpy as np

Z = 1.96
COVERAGE = 0.955  # of held-out cells: widths that are set on a few rows cover a little less of new ones
FEW_GAPS = 0.2  # the share of missing cells at which the widths are set
MANY_GAPS = (0.5, 0.8)  # and those at which more variance is added


def upper_quantile(values: np.ndarray) -> np.ndarray:
    """For each column, the value that a further draw stays under as often as ``COVERAGE``. NaN is left out."""
    counts = (~np.isnan(values)).sum(0)
    ordered, columns = np.sort(values, axis=0), np.arange(values.shape[1])
    rank = np.clip(COVERAGE * (counts + 1) - 1, 0, np.maximum(counts - 1, 0))
    below, above = ordered[np.floor(rank).astype(int), columns], ordered[np.ceil(rank).astype(int), columns]
    return below + (above - below) * (rank % 1)


def column_widths(errors: np.ndarray, std: np.ndarray, expected: np.ndarray | float = 1.0) -> np.ndarray:
    """
    What to multiply each column's ``std`` by, for ±1.96 of them to cover its ``errors``, in which NaN is left out.
    A column with many errors gets its own quantile. One with few borrows the others' tail, and one with hardly any
    keeps its ``expected`` width beside theirs.
    """
    ratios = np.abs(errors) / np.where(std > 0, std * expected, np.nan) + 1e-9
    counts = (~np.isnan(ratios)).sum(0)
    if not counts.any():
        return np.ones(errors.shape[1]) * expected
    log_sizes = np.log(np.nansum(ratios**2, 0) / counts.clip(1) + 1e-18) / 2
    common = np.average(log_sizes, weights=counts)
    sizes = np.exp(common + (log_sizes - common) * counts / (counts + 3))
    pooled = sizes * upper_quantile((ratios / sizes).reshape(-1, 1))
    trust = counts / (counts + 60)
    return expected * pooled ** (1 - trust) * np.nan_to_num(upper_quantile(ratios), nan=1.0) ** trust / Z


@dataclass(frozen=True)
class GapBars:
    """The bars of gaps. A row with many may be far from where it is placed, which adds to each column's variance."""

    widths: np.ndarray
    extra: np.ndarray  # at each of MANY_GAPS

    @classmethod
    def measure(
        cls,
        errors: np.ndarray,
        std: np.ndarray,
        shares: np.ndarray,
        variances: np.ndarray,
        expected: np.ndarray,
    ) -> Self:
        """The bars that cover ``errors``. ``shares`` has each row's share of gaps: FEW_GAPS or one of MANY_GAPS."""
        few = shares == FEW_GAPS
        widths = column_widths(errors[few], std[few], expected)
        needed = ((errors / Z) ** 2 - (widths * std) ** 2) / np.where(variances > 0, variances, np.nan)
        extra = [upper_quantile(np.append(needed[shares == share], 0.0)[:, None])[0] for share in MANY_GAPS]
        return cls(widths, np.maximum.accumulate(np.clip(extra, 0, None)))

    def apply(self, std: np.ndarray, missing: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """The calibrated deviations of rows that have this share of their cells ``missing``."""
        extra = np.interp(missing, (FEW_GAPS, *MANY_GAPS, 1.0), (0, *self.extra, max(1.0, self.extra[-1])))
        return np.sqrt((self.widths * std) ** 2 + extra[:, None] * variances)
