"""Predicting from the nearest training rows alone, at a cost that does not grow with the table."""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dimred_cli.gp import batched
from dimred_cli.gp.arrays import Array, Params, batch_size, map_chunks
from dimred_cli.gp.covariance import covariance
from dimred_cli.gp.nearest import Index
from dimred_cli.gp.predictors import CHUNK, STATIC_FIELD, Scorer, noisy_covariance, normal_log_density
from dimred_cli.kernels.expression import Kernel

LOCAL_ROWS = 32
PLANAR_ROWS = 24  # as good as more, on a map of one or two dimensions


class StoredRows(NamedTuple):
    """Training rows as they are stored. Those that are read become (stored − offset) × gain."""

    stored: Array
    offset: Array
    gain: Array

    def take(self, rows: Array) -> Array:
        return (self.stored[rows].astype(self.gain.dtype) - self.offset) * self.gain


def _factor(kernel: Kernel, params: Params, nearby: Array) -> Array:
    return batched.cholesky(noisy_covariance(kernel, params, nearby))


def _variance(params: Params, deviation: Array, whitened: Array) -> Array:
    """A decaying kernel has one prior ``deviation`` everywhere, noise included: the first entry of any factor."""
    return jnp.maximum(deviation**2 - (whitened**2).sum(-1), params["noise"])


@partial(jax.jit, static_argnums=0)
def _local_moments(
    kernel: Kernel, params: Params, inputs: Array, training: StoredRows, points: Array, sets: Array
) -> tuple[Array, Array]:
    nearby = inputs[sets]
    factor = _factor(kernel, params, nearby)
    cross = covariance(kernel, params["kernel"], nearby, points[:, None])
    whitened = batched.solve_lower(factor, cross)
    weights = batched.solve_lower(factor, whitened, transposed=True)
    weights = weights.astype(training.gain.dtype)
    # Written as a sum, this is one pass; as a product, XLA would first copy out every set's rows.
    mean = sum(weights[:, i] * training.take(sets[:, i]) for i in range(sets.shape[1]))
    return mean, _variance(params, factor[:, 0, 0], whitened[..., 0])[:, None]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LocalScorer:
    """
    With weights w on the nearby rows Y, the error y − wᵀY is (1 − Σw) y − wᵀ(Y − y), so its square needs only
    the inner products of those differences and y. A step is then independent of the number of columns, and
    nothing large cancels when the fit is close.

    Near the edge of its set a point would see a gap in the map that is not there, and an odd row would
    gain from the variance of that gap. So the density is made to fall away outside a ball around ``center``.
    """

    kernel: Kernel = field(metadata=STATIC_FIELD)
    params: Params
    nearby: Array  # (rows, m, dims)
    whitener: Array  # (rows, m, m)
    gram: Array  # (rows, m, m): (Y − y)(Y − y)ᵀ
    overlap: Array  # (rows, m): (Y − y) y
    length: Array  # (rows,): yᵀy
    count: Array  # (rows,)
    center: Array  # (rows, dims)
    radius: Array  # (rows, dims)

    def score(self, points: Array) -> tuple[Array, Array]:
        cross = covariance(self.kernel, self.params["kernel"], points[:, None], self.nearby)
        whitened = (cross @ self.whitener.mT)[:, 0]
        weights = (whitened[:, None] @ self.whitener)[:, 0]
        rest = 1 - weights.sum(-1)
        product = (weights[:, None] @ self.gram)[:, 0] - 2 * rest[:, None] * self.overlap
        squared = (weights * product).sum(-1) + rest**2 * self.length
        variance = _variance(self.params, 1 / self.whitener[:, 0, 0], whitened)
        outside = jnp.maximum((((points - self.center) / self.radius) ** 2).sum(-1) - 1, 0)
        density = normal_log_density(squared, self.count, variance) - self.count * outside**2
        return density, squared / self.params["noise"]


@partial(jax.jit, static_argnums=0)
def _local_scorer(
    kernel: Kernel,
    params: Params,
    inputs: Array,
    training: StoredRows,
    units: Array,
    points: Array,
    sets: Array,
    values: Array,
) -> LocalScorer:
    def products(row: tuple[Array, Array]) -> tuple[Array, Array, Array]:
        members, cells = row
        apart = jnp.where(jnp.isnan(cells), 0, training.take(members) - cells)
        seen = jnp.nan_to_num(cells)
        return apart @ apart.T, apart @ seen, seen @ seen

    nearby = inputs[sets]
    factor = _factor(kernel, params, nearby)
    identity = jnp.broadcast_to(jnp.eye(sets.shape[-1]), factor.shape)
    whitener = batched.solve_lower(factor, identity)
    found = jax.lax.map(products, (sets, values.astype(training.gain.dtype)), batch_size=batch_size(8))
    gram, overlap, length = (array.astype(float) for array in found)
    count = (~jnp.isnan(values)).sum(1)
    radius = (jnp.linalg.norm((nearby[:, -1] - points) / units, axis=-1, keepdims=True) / 2 + 1e-9) * units
    return LocalScorer(kernel, params, nearby, whitener, gram, overlap, length, count, points, radius)


class Local:
    is_local = True

    def __init__(
        self, kernel: Kernel, params: Params, inputs: np.ndarray, cells: StoredRows, units: np.ndarray
    ):
        self.units, self.index = units, Index(inputs / units)
        self.size = PLANAR_ROWS if inputs.shape[1] <= 2 else LOCAL_ROWS  # of a set
        self._model = (kernel, *jax.device_put((params, inputs, cells)))

    def nearby(self, points: np.ndarray) -> np.ndarray:
        return self.index.nearest(points / self.units, self.size)

    def predict_from(self, points: np.ndarray, sets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point from its own set of training rows."""
        return map_chunks(partial(_local_moments, *self._model), batch_size(CHUNK), points, sets)

    def predict(self, points: np.ndarray, given: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        return map_chunks(
            lambda chunk: _local_moments(*self._model, chunk, self.nearby(chunk)), batch_size(CHUNK), points
        )

    def scorer(self, points: np.ndarray, values: np.ndarray) -> Scorer:
        return _local_scorer(*self._model, self.units, points, self.nearby(points), values)
