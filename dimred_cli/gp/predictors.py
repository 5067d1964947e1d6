"""Predictors: the mean and variance of the data at latent points. Everything after fitting uses only these."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np

from dimred_cli.gp.arrays import BUCKET, Array, Params, batch_size, map_chunks, on_cpu, pad
from dimred_cli.gp.compiling import compiled
from dimred_cli.gp.covariance import covariance, diagonal
from dimred_cli.gp.gaussian import LOG_2PI
from dimred_cli.kernels.expression import Kernel

CHUNK = 256
COLUMN_BUCKET = 32
STATIC_FIELD = {"static": True}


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
        """The scorer of the rows ``values`` (NaN is a gap) near their ``points``, (rows, dims)."""


def normal_log_density(squared_error: Array, count: Array, variance: Array) -> Array:
    return -(count * (LOG_2PI + jnp.log(variance)) + squared_error / variance) / 2


def noisy_covariance(kernel: Kernel, params: Params, points: Array) -> Array:
    identity = jnp.eye(points.shape[-2], dtype=points.dtype)
    return covariance(kernel, params["kernel"], points) + params["noise"].astype(points.dtype) * identity


class GlobalPredictor(ABC):
    """A predictor that is one compiled function of the points, and holds everywhere."""

    is_local = False

    @property
    @abstractmethod
    def noise(self) -> Array: ...

    @abstractmethod
    def moments(self, points: Array) -> tuple[Array, Array]: ...

    def predict(self, points: np.ndarray, given: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        return map_chunks(self.moments, batch_size(CHUNK), points)

    def scorer(self, points: np.ndarray, values: np.ndarray) -> Scorer:
        return GlobalScorer(self, np.nan_to_num(values), ~np.isnan(values))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Basis(GlobalPredictor):
    """mean = k(z, points) weights, and the explained variance is |k(z, points) whitener|²."""

    kernel: Kernel = field(metadata=STATIC_FIELD)
    params: Params
    points: Array
    whitener: Array
    weights: Array

    @property
    def noise(self) -> Array:
        return self.params["noise"]

    @compiled()
    def moments(self, points: Array) -> tuple[Array, Array]:
        cross = covariance(self.kernel, self.params["kernel"], points, self.points)
        explained = ((cross @ self.whitener) ** 2).sum(-1)
        variance = (
            jnp.maximum(diagonal(self.kernel, self.params["kernel"], points) - explained, 0) + self.noise
        )
        return cross @ self.weights, variance[:, None]


@dataclass(frozen=True)
class Padded:
    """A basis with spare points and columns that count for nothing, so that tables of about one shape share code."""

    basis: Basis
    columns: int

    is_local = False

    @classmethod
    def of(cls, basis: Basis) -> Self:
        (rows, columns), xp = basis.weights.shape, np if on_cpu() else jnp
        whitener = xp.pad(basis.whitener, (0, -rows % BUCKET))
        weights = xp.pad(basis.weights, [(0, -rows % BUCKET), (0, -columns % COLUMN_BUCKET)])
        padded = Basis(basis.kernel, basis.params, pad(basis.points, BUCKET), whitener, weights)
        return cls(jax.device_put(padded), columns)

    def predict(self, points: np.ndarray, given: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = self.basis.predict(points)
        return mean[:, : self.columns], variance

    def scorer(self, points: np.ndarray, values: np.ndarray) -> Scorer:
        return self.basis.scorer(points, pad(values.T, COLUMN_BUCKET, np.nan).T)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GlobalScorer:
    predictor: GlobalPredictor
    values: Array
    observed: Array

    def score(self, points: Array) -> tuple[Array, Array]:
        mean, variance = self.predictor.moments(points)
        squared = self.observed * (self.values - mean) ** 2
        observed = self.observed
        if variance.shape[-1] == 1:
            squared = squared.sum(-1, keepdims=True)
            observed = observed.sum(-1, keepdims=True)
        return normal_log_density(squared, observed, variance).sum(-1), squared.sum(-1) / self.predictor.noise


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Stacked(GlobalPredictor):
    """One GP on top of another. The hidden layer's variance reaches the data through a pair of sigma points."""

    upper: GlobalPredictor
    lower: GlobalPredictor

    @property
    def noise(self) -> Array:
        return self.lower.noise

    @compiled()
    def moments(self, points: Array) -> tuple[Array, Array]:
        hidden, hidden_variance = self.upper.moments(points)
        steps = jnp.sqrt(hidden_variance) * jnp.eye(hidden.shape[1])[:, None]
        probes = jnp.concatenate([hidden[None], hidden + steps, hidden - steps])
        mean, variance = (
            a.reshape(*probes.shape[:2], -1) for a in self.lower.moments(jnp.concatenate(probes))
        )
        above, below = jnp.split(mean[1:], 2)
        return mean[0], variance[0] + (((above - below) / 2) ** 2).sum(0)
