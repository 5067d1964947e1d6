"""A density of rows that integrates to one: an even mixture of Gaussians, one at each of many points of the map."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

EM_STEPS = 4
LEAST_SHARE = (
    0.03  # of the mean column's variance, so that a rare value in a calm column is not taken as impossible
)


class Mixture(NamedTuple):
    """Both are (components, columns), or (rows, components, columns) where each row has its own."""

    means: np.ndarray
    variances: np.ndarray

    def _log_terms(self, values: np.ndarray) -> np.ndarray:
        """(rows, components): the log density of each row's observed cells."""
        seen, cells = ~np.isnan(values), np.nan_to_num(values)
        precisions = 1 / self.variances
        weights = np.concatenate(
            [
                precisions,
                -2 * self.means * precisions,
                self.means**2 * precisions + np.log(2 * np.pi * self.variances),
            ],
            -1,
        )
        features = np.hstack([cells**2, cells, seen])
        return (
            -(features @ weights.T if weights.ndim == 2 else np.einsum("nf,nmf->nm", features, weights)) / 2
        )

    def posterior(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's log density, and the share that each component has in it."""
        terms = self._log_terms(values)
        top = terms.max(1, keepdims=True)
        shares = np.exp(terms - top)
        return top[:, 0] + np.log(shares.mean(1)), shares / shares.sum(1, keepdims=True)

    def widened(self, factors: np.ndarray) -> "Mixture":
        return Mixture(self.means, self.variances * factors)

    def likeliest_errors(self, values: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """(rows, columns): each squared error over its variance, averaged over the row's likeliest components."""
        shares = self.widened(factors).posterior(values)[1]
        best = np.argsort(-shares, axis=1)[:, :4]
        rows = np.arange(len(values))[:, None]
        means, variances = (part[best] if part.ndim == 2 else part[rows, best] for part in self)
        weights = shares[rows, best] / shares[rows, best].sum(1, keepdims=True)
        return np.einsum("nk,nkd->nd", weights, (values[:, None] - means) ** 2 / variances)


def variance_factors(held_out: Sequence[tuple[Mixture, np.ndarray]]) -> np.ndarray:
    """For each column, the factor on the variances under which rows that the mixtures have not seen are likeliest."""
    typical = np.mean(
        [mixture.variances.reshape(-1, values.shape[1]).mean(0) for mixture, values in held_out], 0
    )
    factors = np.ones(len(typical))
    for _ in range(EM_STEPS):
        errors = np.vstack([mixture.likeliest_errors(values, factors) for mixture, values in held_out])
        # Three rows' worth of the common factor steadies a column that few rows have.
        factors = (np.nansum(errors, 0) + 3 * np.nanmean(errors)) / ((~np.isnan(errors)).sum(0) + 3)
        factors = np.maximum(factors, LEAST_SHARE * np.mean(factors * typical) / typical + 1e-12)
    return factors
