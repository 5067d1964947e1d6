"""A density of rows that integrates to one: an even mixture of Gaussians, one at each of many points of the map."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

EM_STEPS = 6
# Of the mean column's variance, so that a rare value in a calm column is not taken as impossible
LEAST_SHARE = 0.03


@dataclass(frozen=True)
class Mixture:
    """
    Both arrays are (components, columns), or (rows, components, columns) where each row has its own. The methods
    take ``factors`` that multiply each column's variances.
    """

    means: np.ndarray
    variances: np.ndarray

    @cached_property
    def _weights(self) -> tuple[np.ndarray, ...]:
        """The coefficients of y², y and 1 in (y − mean)² / variance, and then the log normalizers."""
        scaled = self.means / self.variances
        return 1 / self.variances, -2 * scaled, self.means * scaled, np.log(2 * np.pi * self.variances)

    def _log_terms(self, values: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """(rows, components): the log density of each row's observed cells."""
        seen, cells = 1.0 - np.isnan(values), np.nan_to_num(values)
        seen = seen[:1] if seen.all() and self.means.ndim == 2 else seen  # complete rows share these terms
        total = (seen @ np.log(factors))[:, None]
        for feature, weights in zip(
            (cells**2 / factors, cells / factors, seen / factors, seen), self._weights, strict=True
        ):
            total = total + (
                feature @ weights.T if weights.ndim == 2 else np.einsum("nd,nmd->nm", feature, weights)
            )
        return -total / 2

    def posterior(self, values: np.ndarray, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's log density, and the share that each component has in it."""
        terms = self._log_terms(values, factors)
        top = terms.max(1, keepdims=True)
        shares = np.exp((terms - top).clip(-100))  # products of subnormal numbers are slow
        return top[:, 0] + np.log(shares.mean(1)), shares / shares.sum(1, keepdims=True)

    def expected_errors(self, values: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """(rows, columns): each squared error over its variance, averaged over the row's likely components."""
        shares = self.posterior(values, factors)[1]
        square, linear, constant = (
            shares @ part if part.ndim == 2 else np.einsum("nm,nmd->nd", shares, part)
            for part in self._weights[:3]
        )
        return (values**2 * square + values * linear + constant).clip(0)


def variance_factors(held_out: Sequence[tuple[Mixture, np.ndarray]]) -> np.ndarray:
    """For each column, the factor on the variances under which rows that the mixtures have not seen are likeliest."""
    typical = np.mean(
        [mixture.variances.reshape(-1, values.shape[1]).mean(0) for mixture, values in held_out], 0
    )
    factors = np.ones(len(typical))
    for _ in range(EM_STEPS):
        errors = np.vstack([mixture.expected_errors(values, factors) for mixture, values in held_out])
        # Three rows' worth of the common factor steadies a column that few rows have.
        factors = (np.nansum(errors, 0) + 3 * np.nanmean(errors)) / ((~np.isnan(errors)).sum(0) + 3)
        factors = np.maximum(factors, LEAST_SHARE * np.mean(factors * typical) / typical + 1e-12)
    return factors
