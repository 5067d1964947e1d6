"""A fitted PCA, probabilistic PCA or dual probabilistic PCA. Applying one needs NumPy alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from dimred_cli.models.base import Model, Placement, Prediction, Record
from dimred_cli.models.linear_gaps import NOISE_FLOOR, infer, pair_products
from dimred_cli.models.scaling import Scaling, row_blocks
from dimred_cli.tables.rows import Rows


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
    spread: np.ndarray  # (dims,): the map's units per prior deviation of probabilistic PCA's latent variable
    cell_noise: float  # the variance of a cell, given a position at the origin
    leverage: np.ndarray  # (dims,): how that grows with the squared position; dual PPCA doubts its axes
    density_noise: float | None  # the noise in the likelihood, or None where that is undefined

    def gaussian(self, noise: float) -> tuple[np.ndarray, float]:
        """Loadings W and a positive noise such that W Wᵀ + noise I has ``variances`` along the axes."""
        noise = noise or NOISE_FLOOR * float(self.variances[self.variances > 0].min())
        return self.axes.T * np.sqrt(np.maximum(self.variances - noise, 0.0)), noise

    def cell_variance(self, position: np.ndarray) -> np.ndarray:
        return self.cell_noise * (1 + position**2 @ self.leverage)[:, None]


def _batches(values: np.ndarray, dims: int) -> Iterator[slice | np.ndarray]:
    """Complete rows share a dims × dims matrix. Rows with gaps each need one, so go in small groups."""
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


@dataclass
class LinearModel(Model):
    record: Record
    scaling: Scaling
    subspace: Subspace
    position_std: np.ndarray  # of the training rows; a single row when they had no gaps

    @cached_property
    def _decoder(self) -> np.ndarray:
        return self.subspace.decode[:, None] * self.subspace.axes

    def embed(self, rows: Rows, std: bool = False) -> Placement:
        return self._apply(rows.values, std, decode=False)[0]

    def reconstruct(self, latent: Rows, std: bool = False) -> Prediction:
        return self._predict(latent.values, 0.0 if std else None)

    def round_trip(self, rows: Rows, std: bool = False) -> tuple[Placement, Prediction]:
        placement, doubt = self._apply(rows.values, std, decode=std)
        return placement, self._predict(placement.position, doubt)

    def _predict(self, position: np.ndarray, doubt: np.ndarray | float | None) -> Prediction:
        """``doubt`` is the variance that the positions add to each cell; ``None`` asks for no error bars."""
        mean = self.scaling.restore(position @ self._decoder)
        if doubt is None:
            return Prediction(mean)
        variance = self.subspace.cell_variance(position) + doubt
        return Prediction(mean, self.scaling.restore_std(np.sqrt(variance)))

    def _apply(self, values: np.ndarray, std: bool, decode: bool) -> tuple[Placement, np.ndarray | None]:
        """Also, with ``decode``, the variance that each position's uncertainty adds to each cell."""
        space, rows = self.subspace, len(values)
        position = np.empty((rows, self.dims))
        deviation = np.empty((rows, self.dims))
        density = np.full(rows, np.nan)
        doubt = np.empty(values.shape) if decode else None
        loadings, noise = space.gaussian(space.noise)
        for block in _batches(values, self.dims):
            scaled = self.scaling.apply(values[block])
            gaps = np.isnan(scaled)
            posterior = infer(scaled, loadings, noise)
            # The expected projection, given the observed cells.
            filled = np.where(gaps, posterior.mean @ loadings.T, scaled) if gaps.any() else scaled
            placed = filled @ space.axes.T * space.encode
            placed[gaps.all(axis=1)] = np.nan
            position[block] = placed
            covariance = posterior.covariance * np.outer(space.spread, space.spread)
            deviation[block] = np.sqrt(np.maximum(np.einsum("nqq->nq", covariance), 0.0))
            if doubt is not None:
                doubt[block] = self._cell_doubt(covariance)
            if space.density_noise is not None:
                density[block] = self._log_density(scaled, placed, posterior.log_density)

        empty = np.isnan(position[:, 0])
        deviation[empty], density[empty] = np.nan, np.nan
        defined = space.density_noise is not None
        return Placement(position, density if defined else None, deviation if std else None), doubt

    def _cell_doubt(self, covariance: np.ndarray) -> np.ndarray:
        if len(covariance) == 1:
            variance = np.sum(covariance[0] @ self._decoder * self._decoder, axis=0)
        else:
            variance = covariance.reshape(len(covariance), -1) @ pair_products(self._decoder.T).T
        return np.maximum(variance, 0.0)

    def _log_density(self, scaled: np.ndarray, position: np.ndarray, marginal: np.ndarray) -> np.ndarray:
        space = self.subspace
        if self.record.settings.method == "dual-ppca":  # as for any GPLVM, the density at the position
            variance = space.cell_variance(position)
            terms = (scaled - position @ self._decoder) ** 2 / variance + np.log(2 * np.pi * variance)
            marginal = -np.nansum(terms, axis=1) / 2
        elif space.density_noise and space.density_noise != space.noise:
            marginal = infer(scaled, *space.gaussian(space.density_noise)).log_density
        if self.record.settings.scale:
            return marginal + self.scaling.log_jacobian(~np.isnan(scaled))
        return marginal

    def training_std(self) -> np.ndarray:
        positions = self.record.positions
        placed = ~np.isnan(positions[:, 0])
        deviation = np.full(positions.shape, np.nan)
        deviation[placed] = self.position_std
        return deviation

    def explained_variance_ratio(self) -> np.ndarray:
        space = self.subspace
        return space.variances / (space.variances.sum() + space.noise * (space.axes.shape[1] - self.dims))

    def parameters(self) -> dict[str, Any]:
        ratio = self.explained_variance_ratio()
        return {
            "explained_variance": self.subspace.variances.tolist(),
            "explained_variance_ratio": ratio.tolist(),
            "total_explained_variance_ratio": min(float(ratio.sum()), 1.0),
            "noise_variance": self.subspace.cell_noise * float(np.mean(self.scaling.scale**2)),
        }

    def exact_log_likelihood(self) -> float | None:
        return self.record.log_likelihood if self.record.log_likelihood_kind == "exact" else None

    def state(self) -> dict[str, Any]:
        return {
            "scaling": self.scaling.state(),
            "subspace": vars(self.subspace),
            "position_std": self.position_std,
        }

    @classmethod
    def from_state(cls, record: Record, state: dict[str, Any]) -> Self:
        scaling = Scaling.from_state(state["scaling"])
        subspace = Subspace(**state["subspace"])
        if subspace.axes.shape != (record.positions.shape[1], len(record.columns)):
            raise ValueError("its axes do not match its columns")
        return cls(record, scaling, subspace, state["position_std"])
