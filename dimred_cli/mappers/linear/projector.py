"""The arithmetic of the linear methods, between rows in the data's units and positions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dimred_cli.mappers.base import Placement, Prediction
from dimred_cli.numerics.blocks import row_blocks
from dimred_cli.numerics.scaling import Scaling
from dimred_cli.pca.gaps import RIDGE, infer, pair_products


@dataclass(frozen=True)
class Subspace:
    """
    The three methods share their axes and differ in the units along them: a row's position is its
    projection times ``encode``, and a position times ``decode`` is a projection again. All in scaled units.
    """

    axes: np.ndarray  # (dims, columns), orthonormal
    variances: np.ndarray  # (dims,), of the projections
    noise: float  # the variance in each direction off the axes
    encode: np.ndarray
    decode: np.ndarray
    # (dims,): the map's units per prior deviation of probabilistic PCA's latent variable
    prior_deviation: np.ndarray
    cell_noise: float  # the variance of a cell, given a position at the origin
    leverage: np.ndarray  # (dims,): how that grows with the squared position; dual PPCA's axes are uncertain
    density_noise: float | None  # the noise in the likelihood, or None where that is undefined

    def gaussian(self, noise: float) -> tuple[np.ndarray, float]:
        """Loadings W and a positive noise such that W Wᵀ + noise I has ``variances`` along the axes."""
        # Where there is no noise, a little stands in: far above the ridge of `infer`, and far below every component.
        weakest = self.variances[self.variances > 0].min()
        noise = noise or float(min(1e3 * RIDGE * self.variances.max(), 1e-3 * weakest))
        return self.axes.T * np.sqrt(np.maximum(self.variances - noise, 0.0)), noise

    def cell_variance(self, position: np.ndarray) -> np.ndarray:
        return self.cell_noise * (1 + position**2 @ self.leverage)[:, None]


def _batches(values: np.ndarray, dims: int) -> Iterator[slice | np.ndarray]:
    """Groups of rows to place together. Rows with gaps each need a dims × dims matrix, so theirs are small."""
    rows, columns = values.shape
    for block in row_blocks(rows, columns, max(1 << 18, 8 * dims * columns)):
        gappy = np.isnan(values[block].sum(axis=1))
        if not gappy.any():
            yield block
            continue
        if not gappy.all():
            yield block.start + np.flatnonzero(~gappy)
        index = block.start + np.flatnonzero(gappy)
        yield from (index[part] for part in row_blocks(len(index), dims**2, 1 << 22))


@dataclass(frozen=True)
class Projector:
    scaling: Scaling
    subspace: Subspace
    is_dual: bool

    @cached_property
    def _decoder(self) -> np.ndarray:
        return self.subspace.decode[:, None] * self.subspace.axes

    def predict(self, position: np.ndarray, extra_variance: np.ndarray | float | None = None) -> Prediction:
        """The rows at ``position``, with error bars if given the ``extra_variance`` that its uncertainty adds."""
        mean = self.scaling.restore(position @ self._decoder)
        if extra_variance is None:
            return Prediction(mean)
        variance = self.subspace.cell_variance(position) + extra_variance
        return Prediction(mean, self.scaling.restore_std(np.sqrt(variance)))

    def place(
        self, values: np.ndarray, std: bool = False, decode: bool = False
    ) -> tuple[Placement, np.ndarray | None]:
        """The rows on the map and, with ``decode``, the variance that each position's uncertainty adds to each cell."""
        space, rows = self.subspace, len(values)
        position = np.empty((rows, len(space.axes)))
        deviation = np.empty_like(position)
        density = np.full(rows, np.nan)
        extra_variance = np.empty(values.shape) if decode else None
        loadings, noise = space.gaussian(space.noise)
        for block in _batches(values, len(space.axes)):
            scaled = self.scaling.apply(values[block])
            gaps = np.isnan(scaled)
            posterior = infer(scaled, loadings, noise)
            # The expected projection, given the observed cells.
            filled = np.where(gaps, posterior.mean @ loadings.T, scaled) if gaps.any() else scaled
            placed = filled @ space.axes.T * space.encode
            placed[gaps.all(axis=1)] = np.nan
            position[block] = placed
            covariance = posterior.covariance * np.outer(space.prior_deviation, space.prior_deviation)
            deviation[block] = np.sqrt(np.maximum(np.einsum("nqq->nq", covariance), 0.0))
            if extra_variance is not None:
                extra_variance[block] = self._decoded_variance(covariance)
            if space.density_noise is not None:
                density[block] = self._log_density(scaled, placed, posterior.log_density)

        empty = np.isnan(position[:, 0])
        deviation[empty], density[empty] = np.nan, np.nan
        defined = space.density_noise is not None
        return Placement(position, density if defined else None, deviation if std else None), extra_variance

    def round_trip(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows' positions, and the rows there."""
        if np.isnan(values.sum()):
            positions = self.place(values)[0].position
        else:
            positions = self.scaling.apply(values) @ self.subspace.axes.T * self.subspace.encode
        return positions, self.predict(positions).mean

    def residual_lengths(self, errors: np.ndarray) -> np.ndarray:
        """The length of each row's ``errors`` in scaled units, with a gap taken to err as its other cells do."""
        squares = errors**2 @ self.scaling.scale**-2
        if (gappy := np.isnan(squares)).any():
            scaled = (errors[gappy] / self.scaling.scale) ** 2
            squares[gappy] = np.nansum(scaled, 1) / (~np.isnan(scaled)).mean(1).clip(1e-300)
        return np.sqrt(squares)

    def marginal_density(self, values: np.ndarray) -> np.ndarray | None:
        """Each row's log density under probabilistic PCA of the columns that vary; ``None`` if that has no width."""
        space, varies = self.subspace, self.scaling.varies
        dims, columns = space.axes.shape
        total, left = space.noise * (columns - dims), varies.sum() - dims
        if not (total > 0 < left or (space.variances > 0).sum() == varies.sum()):
            return None
        # With few rows, scikit-learn counts fewer directions.
        if space.density_noise and space.noise and not self.is_dual:
            left = min(left, round(total / space.density_noise))
        loadings, noise = space.gaussian(total / left if left > 0 else 0.0)
        density = np.empty(len(values))
        for block in _batches(values, dims):
            scaled = self.scaling.apply(values[block])[:, varies]
            density[block] = infer(scaled, loadings[varies], noise).log_density
        seen = ~np.isnan(values) & varies
        return np.where(seen.any(1), density + self.scaling.log_jacobian(seen), np.nan)

    def _decoded_variance(self, covariance: np.ndarray) -> np.ndarray:
        """The variance of each cell that follows from the positions' ``covariance``."""
        if len(covariance) == 1:
            variance = np.sum(covariance[0] @ self._decoder * self._decoder, axis=0)
        else:
            variance = covariance.reshape(len(covariance), -1) @ pair_products(self._decoder.T).T
        return np.maximum(variance, 0.0)

    def _log_density(self, scaled: np.ndarray, position: np.ndarray, marginal: np.ndarray) -> np.ndarray:
        space = self.subspace
        if self.is_dual:  # as for any GPLVM, the density at the position
            variance = space.cell_variance(position)
            terms = (scaled - position @ self._decoder) ** 2 / variance + np.log(2 * np.pi * variance)
            marginal = -np.nansum(terms, axis=1) / 2
        elif space.density_noise and space.density_noise != space.noise:
            marginal = infer(scaled, *space.gaussian(space.density_noise)).log_density
        if (self.scaling.scale == 1).all():
            return marginal
        return marginal + self.scaling.log_jacobian(~np.isnan(scaled))
