"""Probabilistic PCA, y = W z + noise with z standard normal, on rows that have gaps."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dimred_cli.memory import require_memory
from dimred_cli.numerics.blocks import row_blocks
from dimred_cli.numerics.scaling import Scaling
from dimred_cli.pca.spectrum import Spectrum

MOST_STEPS = 500
RIDGE = 1e-13  # as a share of each component's variance
LEAST_NOISE = 1e-12  # as a share of the variance of the weakest component


@dataclass(frozen=True)
class LatentPosterior:
    mean: np.ndarray  # (rows, dims)
    covariance: np.ndarray  # (rows, dims, dims), or (1, dims, dims) when no row has a gap
    log_density: np.ndarray  # (rows,), of the observed cells

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        draws = rng.standard_normal((*self.mean.shape, 1))
        return self.mean + (np.linalg.cholesky(self.covariance) @ draws)[..., 0]


def pair_products(loadings: np.ndarray) -> np.ndarray:
    """Each row's outer product with itself, flat, so that sums over observed cells are one matrix product."""
    return (loadings[:, :, None] * loadings[:, None, :]).reshape(len(loadings), -1)


def infer(scaled: np.ndarray, loadings: np.ndarray, noise: float) -> LatentPosterior:
    """The distribution of z given each row's observed cells. ``loadings`` is W, (columns, dims)."""
    dims = loadings.shape[1]
    gaps = np.isnan(scaled)
    complete = not gaps.any()
    products = loadings.T @ loadings
    # The second term keeps the matrix invertible when a row has fewer cells than dimensions and no noise.
    ridge = np.diag(noise + RIDGE * np.diag(products))
    if not complete:
        scaled = np.where(gaps, 0.0, scaled)
        products = (~gaps).astype(float) @ pair_products(loadings)
    precision = (products.reshape(-1, dims, dims) + ridge) / noise
    covariance = np.linalg.inv(precision)
    projected = scaled @ loadings / noise
    mean = projected @ covariance[0] if complete else np.einsum("nij,nj->ni", covariance, projected)

    # yᵀC⁻¹y = |y − Wm|² / noise + |m|², which unlike Woodbury's form has no cancellation.
    residual = mean @ loadings.T
    residual -= scaled
    cells = scaled.shape[1]
    if not complete:
        residual *= ~gaps
        cells -= gaps.sum(axis=1)
    distance = np.einsum("nd,nd->n", residual, residual) / noise + np.einsum("nq,nq->n", mean, mean)
    volume = cells * np.log(2 * np.pi * noise) + np.linalg.slogdet(precision)[1]
    return LatentPosterior(mean, covariance, -(distance + volume) / 2)


@dataclass(frozen=True)
class Factors:
    scaling: Scaling
    loadings: np.ndarray
    noise: float
    log_likelihood: float = -np.inf  # of the step before
    converged: bool = False

    @classmethod
    def first_guess(cls, scaling: Scaling, spectrum: Spectrum, dims: int) -> Self:
        """The factors to start EM from, given the ``spectrum`` of the table with each gap at its column's mean."""
        variances = np.maximum(spectrum.variances[:dims], 1e-12 * spectrum.variances[0])
        noise = max(spectrum.beyond(dims) / max(len(scaling.scale) - dims, 1), 1e-2 * variances[-1])
        return cls(scaling, spectrum.axes[:dims].T * np.sqrt(variances), noise)

    def spectrum(self) -> Spectrum:
        axes, lengths, _ = np.linalg.svd(self.loadings, full_matrices=False)
        return Spectrum(np.pad(lengths**2, (0, len(axes) - len(lengths))) + self.noise, axes.T)


def fit_by_em(
    values: np.ndarray, start: Factors, center: bool, tolerance: float, steps: int = MOST_STEPS
) -> Factors:
    """
    The factors after EM, run until a step gains less than ``tolerance`` nats a cell. Centering learns the means.
    """
    columns, dims = start.loadings.shape
    require_memory(
        48 * columns * (dims + 1) ** 2,
        f"fitting {dims} dimensions to {columns:,} columns with gaps",
        "use fewer --dims",
    )
    old, cells = start, int(np.count_nonzero(~np.isnan(values)))
    floor = LEAST_NOISE * (np.sum(start.loadings**2, axis=0).min() + start.noise)
    for _ in range(steps):
        new = _step(values, old, center, cells)
        if new.noise <= floor:
            return replace(new, noise=0.0, converged=True)
        if new.log_likelihood - old.log_likelihood < tolerance * cells:
            return replace(new, converged=True)
        old = new
    return old


def _step(values: np.ndarray, old: Factors, center: bool, cells: int) -> Factors:
    """One step of EM. A last latent coordinate of 1 carries the means."""
    (rows, columns), dims = values.shape, old.loadings.shape[1]
    size = dims + 1 if center else dims
    moments = np.zeros((columns, size * size))
    overall = np.zeros((size, size))
    cross = np.zeros((columns, size))
    squares = 0.0
    likelihood = 0.0
    current = np.column_stack([old.loadings, np.zeros(columns)])[:, :size]
    for block in row_blocks(rows, max(columns, size * size), 1 << 20):
        scaled = old.scaling.apply(values[block])
        posterior = infer(scaled, old.loadings, old.noise)
        mean = np.column_stack([posterior.mean, np.ones(len(scaled))])[:, :size]
        second = mean[:, :, None] * mean[:, None, :]
        second[:, :dims, :dims] += posterior.covariance
        observed = ~np.isnan(scaled)
        weights = observed.astype(float)
        moments += weights.T @ second.reshape(len(scaled), -1)
        overall += second.sum(axis=0)
        # Regress the residuals, not the cells, so that a small noise is not lost in cancellation.
        residual = np.where(observed, scaled - mean @ current.T, 0.0)
        doubt = np.broadcast_to(posterior.covariance, (len(scaled), dims, dims)).reshape(len(scaled), -1)
        shrunk = np.einsum("dij,dj->di", (weights.T @ doubt).reshape(columns, dims, dims), old.loadings)
        cross += residual.T @ mean
        cross[:, :dims] -= shrunk
        squares += np.vdot(residual, residual) + np.vdot(shrunk, old.loadings)
        likelihood += posterior.log_density.sum()

    systems = moments.reshape(columns, size, size) + 1e-10 * np.eye(size)
    change = np.linalg.solve(systems, cross[:, :, None])[:, :, 0]
    noise = (squares - np.vdot(change, cross)) / cells
    fitted, overall = current + change, overall / rows

    # Parameter expansion (Liu, Rubin and Wu 1998): fit z's mean and covariance too, and fold them into W.
    # Plain EM needs thousands of steps to find the scale of W when the noise is small.
    loadings, scaling, covariance = fitted[:, :dims], old.scaling, overall[:dims, :dims]
    if center:
        middle = overall[dims, :dims]
        scaling = scaling.shifted(fitted[:, dims] + loadings @ middle)
        covariance = covariance - np.outer(middle, middle)
    return Factors(scaling, loadings @ np.linalg.cholesky(covariance), float(noise), float(likelihood))
