"""Titsias's collapsed bound and its gradients, from the kernel's statistics."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from scipy.linalg import lapack

from dimred_cli.gp.arrays import Array
from dimred_cli.gp.expectations import Statistics
from dimred_cli.gp.gaussian import LOG_2PI


def whitener(matrix: Array) -> Array:
    """L⁻¹, where LLᵀ is the matrix, or NaN if that is not positive definite."""
    if not isinstance(matrix, np.ndarray):
        return solve_triangular(jnp.linalg.cholesky(matrix), jnp.eye(len(matrix)), lower=True)
    factor, failed = lapack.dpotrf(matrix, lower=True)
    return np.full_like(matrix, np.nan) if failed else lapack.dtrtri(factor, lower=True)[0]


class BoundGradients(NamedTuple):
    statistics: Statistics
    noise: Array
    values: Array  # ``None`` unless it was asked for
    cell_variance: Array  # ``None`` where the cells have none


class Collapsed:
    """
    With K_uu = LLᵀ, β = 1/noise, A = L⁻¹Ψ₂L⁻ᵀ and B = I + βA = RRᵀ, the bound on cells Y in D columns is

        ½ND log(β/2π) − D log|R| − ½β|Y|² + ½β²|R⁻¹L⁻¹Ψ₁ᵀY|² − ½βD(ψ₀ − tr A).

    It takes NumPy's arrays, which need no compiling for each table's shape. ``value`` takes JAX's too.
    """

    def __init__(self, statistics: Statistics, noise: Array) -> None:
        self._xp: Any = np if isinstance(statistics.first, np.ndarray) else jnp
        self._statistics, self._beta = statistics, 1 / noise
        self.root = whitener(statistics.prior)  # L⁻¹
        if statistics.second is None:
            # Whitening before squaring keeps the digits that an ill-conditioned K_uu would cancel.
            self._whitened = statistics.first @ self.root.T
            self.moment = self._whitened.T @ self._whitened  # A
        else:
            self.moment = self.root @ statistics.second @ self.root.T
        self._unexplained = statistics.zeroth - self.moment.trace()
        self._shrinker = whitener(np.eye(len(self.root)) + self._beta * self.moment)  # R⁻¹
        self.whitener = self._shrinker @ self.root

    @property
    def features(self) -> Array:
        """Ψ₁L⁻ᵀR⁻ᵀ"""
        return self._statistics.first @ self.whitener.T

    def _value(self, columns: int, total: Array, explained: Array) -> Array:
        log, beta, rows = self._xp.log, self._beta, len(self._statistics.first)
        volume = rows * (LOG_2PI - log(beta)) - 2 * log(self._shrinker.diagonal()).sum()
        return -(columns * (volume + beta * self._unexplained) + beta * (total - beta * explained)) / 2

    def value(self, values: Array) -> Array:
        explained = ((self.whitener @ (self._statistics.first.T @ values)) ** 2).sum()
        return self._value(values.shape[1], (values**2).sum(), explained)

    def value_and_gradients(
        self, values: np.ndarray, cell_variance: np.ndarray | None, columns: int, of_values: bool
    ) -> tuple[float, BoundGradients]:
        """The bound on so many ``columns``, of which E[YYᵀ] = values valuesᵀ + diag(cell_variance)."""
        beta, root, first, moment = self._beta, self.root, self._statistics.first, self.moment
        projected = self.whitener @ (first.T @ values)
        weights, scatter = self.whitener.T @ projected, projected @ projected.T
        total, by_cell_variance, by_second = np.vdot(values, values), None, None
        by_first = values @ (beta**2 * weights.T)
        if cell_variance is not None:
            features = self.features
            weighed = features * cell_variance[:, None]
            total += cell_variance.sum()
            scatter += features.T @ weighed
            by_first += weighed @ (beta**2 * self.whitener)
            by_cell_variance = beta * (beta * np.vecdot(features, features) - 1) / 2
        explained, inverse = scatter.trace(), self._shrinker.T @ self._shrinker
        scatter = self._shrinker.T @ scatter @ self._shrinker
        by_moment = beta * (columns * (np.eye(len(root)) - inverse) - beta**2 * scatter) / 2
        if self._statistics.second is None:
            by_first += self._whitened @ (2 * by_moment @ root)
        else:
            by_second = root.T @ by_moment @ root
        by_prior = root.T @ (by_moment / beta - columns * beta * moment / 2) @ root
        by_beta = columns * (len(first) / beta - np.vdot(inverse, moment) - self._unexplained)
        by_beta += beta * (2 * explained - beta * np.vdot(scatter, moment)) - total
        return self._value(columns, total, explained), BoundGradients(
            Statistics(by_prior, np.array(-columns * beta / 2), by_first, by_second),
            np.array(-(beta**2) * by_beta / 2),
            beta * (first @ (beta * weights) - values) if of_values else None,
            by_cell_variance,
        )
