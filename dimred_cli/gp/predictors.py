"""Predictors: the mean and variance of the data at latent points. Everything after fitting uses only these."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from dimred_cli.gp.arrays import Array, Params, batch, jitted, map_chunks
from dimred_cli.gp.expression import Kernel
from dimred_cli.gp.gaussian import LOG_2PI
from dimred_cli.gp.kernels import covariance, diagonal
from dimred_cli.gp.nearest import Index

CHUNK = 256
LOCAL_ROWS = 32
PLANAR_ROWS = 24  # as good as more, on a map of one or two dimensions
STATIC = {"static": True}


class Scorer(Protocol):
    """A tree of arrays tied to some rows, which compiled code can take as an argument."""

    def score(self, points: Array) -> tuple[Array, Array]:
        """
        The log density of each row's observed cells at its own point, and their squared error over
        the noise variance: (rows, dims) to two of (rows,).
        """


class Predictor(Protocol):
    @property
    def is_local(self) -> bool:
        """Whether a scorer holds only near the points that it was made for."""

    def predict(self, points: np.ndarray, given: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """
        Mean (points, columns) and variance (points, 1 or columns), noise included.
        Where columns are correlated, the gaps of ``given`` are conditioned on its observed cells.
        """

    def scorer(self, points: np.ndarray, values: np.ndarray) -> Scorer:
        """For the rows ``values`` (NaN is a gap), near their ``points``, (rows, dims)."""


class Cells(NamedTuple):
    """Training rows as they are stored. Those that are read become (stored − offset) × gain."""

    stored: Array
    offset: Array
    gain: Array

    def take(self, rows: Array) -> Array:
        return (self.stored[rows].astype(self.gain.dtype) - self.offset) * self.gain


def normal_log_density(squared_error: Array, count: Array, variance: Array) -> Array:
    return -(count * (LOG_2PI + jnp.log(variance)) + squared_error / variance) / 2


def noisy_covariance(kernel: Kernel, params: Params, points: Array) -> Array:
    identity = jnp.eye(points.shape[-2], dtype=points.dtype)
    return covariance(kernel, params["kernel"], points) + params["noise"].astype(points.dtype) * identity


def _variance(kernel: Kernel, params: Params, points: Array, whitened: Array) -> Array:
    unexplained = diagonal(kernel, params["kernel"], points) - (whitened**2).sum(-1)
    return jnp.maximum(unexplained, 0) + params["noise"]


class Direct(ABC):
    """A predictor that is one compiled function of the points, and holds everywhere."""

    is_local = False

    @property
    @abstractmethod
    def noise(self) -> Array: ...

    @abstractmethod
    def moments(self, points: Array) -> tuple[Array, Array]: ...

    def predict(self, points: np.ndarray, given: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        return map_chunks(self.moments, batch(CHUNK), points)

    def scorer(self, points: np.ndarray, values: np.ndarray) -> Scorer:
        return DirectScorer(self, np.nan_to_num(values), ~np.isnan(values))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Basis(Direct):
    """mean = k(z, points) weights, and the explained variance is |k(z, points) whitener|²."""

    kernel: Kernel = field(metadata=STATIC)
    params: Params
    points: Array
    whitener: Array
    weights: Array

    @property
    def noise(self) -> Array:
        return self.params["noise"]

    @jitted
    def moments(self, points: Array) -> tuple[Array, Array]:
        cross = covariance(self.kernel, self.params["kernel"], points, self.points)
        return cross @ self.weights, _variance(self.kernel, self.params, points, cross @ self.whitener)[
            :, None
        ]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DirectScorer:
    predictor: Direct
    values: Array
    observed: Array

    def score(self, points: Array) -> tuple[Array, Array]:
        mean, variance = self.predictor.moments(points)
        squared, observed = self.observed * (self.values - mean) ** 2, self.observed
        if variance.shape[-1] == 1:
            squared, observed = squared.sum(-1, keepdims=True), observed.sum(-1, keepdims=True)
        return normal_log_density(squared, observed, variance).sum(-1), squared.sum(-1) / self.predictor.noise


@partial(jax.jit, static_argnums=0)
def _local_moments(
    kernel: Kernel, params: Params, inputs: Array, training: Cells, points: Array, sets: Array
) -> tuple[Array, Array]:
    nearby = inputs[sets]
    factor = jax.lax.linalg.cholesky(noisy_covariance(kernel, params, nearby), symmetrize_input=False)
    cross = covariance(kernel, params["kernel"], nearby, points[:, None])
    whitened = jax.scipy.linalg.solve_triangular(factor, cross, lower=True)
    weights = jax.scipy.linalg.solve_triangular(factor, whitened, lower=True, trans=1).astype(training.gain.dtype)
    # Written as a sum, this is one pass; as a product, XLA would first copy out every set's rows.
    mean = sum(weights[:, i] * training.take(sets[:, i]) for i in range(sets.shape[1]))
    return mean, _variance(kernel, params, points, whitened[..., 0])[:, None]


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

    kernel: Kernel = field(metadata=STATIC)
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
        variance = _variance(self.kernel, self.params, points, whitened)
        outside = jnp.maximum((((points - self.center) / self.radius) ** 2).sum(-1) - 1, 0)
        density = normal_log_density(squared, self.count, variance) - self.count * outside**2
        return density, squared / self.params["noise"]


@partial(jax.jit, static_argnums=0)
def _local_scorer(
    kernel: Kernel,
    params: Params,
    inputs: Array,
    training: Cells,
    units: Array,
    points: Array,
    sets: Array,
    values: Array,
) -> LocalScorer:
    def products(row: tuple[Array, Array]) -> tuple[Array, Array, Array]:
        own_set, cells = row
        apart, seen = jnp.where(jnp.isnan(cells), 0, training.take(own_set) - cells), jnp.nan_to_num(cells)
        return apart @ apart.T, apart @ seen, seen @ seen

    nearby = inputs[sets]
    factor = jax.lax.linalg.cholesky(noisy_covariance(kernel, params, nearby), symmetrize_input=False)
    identity = jnp.broadcast_to(jnp.eye(sets.shape[-1]), factor.shape)
    whitener = jax.scipy.linalg.solve_triangular(factor, identity, lower=True)
    found = jax.lax.map(products, (sets, values.astype(training.gain.dtype)), batch_size=batch(8))
    gram, overlap, length = (array.astype(float) for array in found)
    count = (~jnp.isnan(values)).sum(1)
    radius = (jnp.linalg.norm((nearby[:, -1] - points) / units, axis=-1, keepdims=True) / 2 + 1e-9) * units
    return LocalScorer(kernel, params, nearby, whitener, gram, overlap, length, count, points, radius)


class Local:
    """Predicts from the nearest training rows alone."""

    is_local = True

    def __init__(self, kernel: Kernel, params: Params, inputs: np.ndarray, cells: Cells, units: np.ndarray):
        self.units, self.index = units, Index(inputs / units)
        self.size = PLANAR_ROWS if inputs.shape[1] <= 2 else LOCAL_ROWS  # of a set
        self._model = (kernel, *jax.device_put((params, inputs, cells)))

    def nearby(self, points: np.ndarray) -> np.ndarray:
        return self.index.nearest(points / self.units, self.size)

    def predict_from(self, points: np.ndarray, sets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point from its own set of training rows."""
        return map_chunks(partial(_local_moments, *self._model), batch(CHUNK), points, sets)

    def predict(self, points: np.ndarray, given: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        return map_chunks(
            lambda own: _local_moments(*self._model, own, self.nearby(own)), batch(CHUNK), points
        )

    def scorer(self, points: np.ndarray, values: np.ndarray) -> Scorer:
        return _local_scorer(*self._model, self.units, points, self.nearby(points), values)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Stacked(Direct):
    """One GP on top of another. The hidden layer's variance reaches the data through a pair of sigma points."""

    upper: Direct
    lower: Direct

    @property
    def noise(self) -> Array:
        return self.lower.noise

    @jitted
    def moments(self, points: Array) -> tuple[Array, Array]:
        hidden, spread = self.upper.moments(points)
        steps = jnp.sqrt(spread) * jnp.eye(hidden.shape[1])[:, None]
        probes = jnp.concatenate([hidden[None], hidden + steps, hidden - steps])
        mean, variance = (
            a.reshape(*probes.shape[:2], -1) for a in self.lower.moments(jnp.concatenate(probes))
        )
        above, below = jnp.split(mean[1:], 2)
        return mean[0], variance[0] + (((above - below) / 2) ** 2).sum(0)
