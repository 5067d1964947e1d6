"""Predicting from the nearest training rows alone, at a cost that does not grow with the table."""

from collections.abc import Callable
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np

from dimred_cli.gp import batched
from dimred_cli.gp.arrays import Array, Params, batch_size, chunk_size, map_close_chunks, pad, to_host
from dimred_cli.gp.compiling import compiled
from dimred_cli.gp.covariance import covariance
from dimred_cli.gp.predictors import CHUNK, STATIC_FIELD, Scorer, noisy_covariance, normal_log_density
from dimred_cli.kernels.expression import Kernel
from dimred_cli.numerics.blocks import row_blocks
from dimred_cli.numerics.nearest import Index, compact_groups
from dimred_cli.numerics.sparse import sparse_rows

CACHED_CELLS = 2**17
# The training rows that a point is predicted from. On a map of one or two dimensions, fewer do as well.
LOCAL_ROWS, PLANAR_ROWS = 32, 24
# The training positions that share a set, where their means need only be rough
TOGETHER = 8


def _factor(kernel: Kernel, params: Params, nearby: Array) -> Array:
    return batched.cholesky(noisy_covariance(kernel, params, nearby))


def _variance(params: Params, deviation: Array, whitened: Array) -> Array:
    """The predictive variance. The prior ``deviation``, noise included, is the first entry of any factor."""
    return jnp.maximum(deviation**2 - (whitened**2).sum(-1), params["noise"])


@compiled(static=1)
def _local_weights(kernel: Kernel, params: Params, nearby: Array, points: Array) -> tuple[Array, Array]:
    """The weights of a set's ``nearby`` rows in the means of its ``points``, (sets, any, dims), and their variances."""
    factor = _factor(kernel, params, nearby)
    whitened = batched.solve_lower(factor, covariance(kernel, params["kernel"], nearby, points))
    weights = batched.solve_lower(factor, whitened, transposed=True)
    return weights.mT, _variance(params, factor[:, :1, 0], whitened.mT)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LocalScorer:
    """
    Scores each row under the GP of the training rows near its start.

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


@compiled(static=1)
def _whiteners(kernel: Kernel, params: Params, nearby: Array) -> Array:
    factor = _factor(kernel, params, nearby)
    return batched.solve_lower(factor, jnp.broadcast_to(jnp.eye(factor.shape[-1]), factor.shape))


class Local:
    """
    The predictor that conditions each point on its nearest training rows.

    ``read`` takes row numbers to a copy of those rows. They are read outside the compiled code, which
    then serves every table.
    """

    is_local = True

    def __init__(
        self,
        kernel: Kernel,
        params: Params,
        inputs: np.ndarray,
        read: Callable[[Array], np.ndarray],
        units: np.ndarray,
    ):
        self.units, self.index = units, Index(inputs / units)
        self.size = PLANAR_ROWS if inputs.shape[1] <= 2 else LOCAL_ROWS  # of a set
        self._kernel, self._params, self._inputs, self._read = kernel, jax.device_put(params), inputs, read
        self._first = read(np.array(0))

    def nearby(self, points: np.ndarray) -> np.ndarray:
        return self.index.nearest(points / self.units, self.size)

    def _rows_of(self, sets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cells of the rows in ``sets``, each once since close points share most, and the sets as places there."""
        rows, places = np.unique(sets.ravel(), return_inverse=True)
        return self._read(rows), places.reshape(sets.shape)

    def _moments(self, points: np.ndarray, sets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = _local_weights(self._kernel, self._params, self._inputs[sets], points[:, None])
        (cells, places), (weights, variance) = self._rows_of(sets), to_host(found)
        return sparse_rows(weights.astype(cells.dtype), places, len(cells)) @ cells, variance

    def rough_means(self, rows: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """
        The means, along some ``axes``, at the positions of a chunk of close training ``rows``. Every few share one set,
        of the rows nearest to their center.
        """
        points = self._inputs[rows]
        groups = compact_groups(points / self.units, TOGETHER, np.random.default_rng(0))
        members = pad(points[np.where(groups < 0, groups[:, :1], groups)], batch_size(CHUNK) // TOGETHER)
        sets = self.index.nearest(members.mean(1) / self.units, self.size + TOGETHER)
        weights = np.asarray(_local_weights(self._kernel, self._params, self._inputs[sets], members)[0])
        cells, places = self._rows_of(sets)
        means = (weights @ (cells @ axes)[places])[: len(groups)]
        return means[groups >= 0][groups[groups >= 0].argsort()]

    def predict_from(self, points: np.ndarray, sets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point from its own set of training rows."""
        size = chunk_size(len(points), len(self._first), CHUNK)
        return map_close_chunks(self._moments, size, points / self.units, points, sets)

    def predict(self, points: np.ndarray, given: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        return self.predict_from(points, self.nearby(points))

    def scorer(self, points: np.ndarray, values: np.ndarray) -> Scorer:
        sets, gaps = self.nearby(points), np.isnan(values)
        nearby, seen = self._inputs[sets], np.where(gaps, 0, values).astype(self._first.dtype)
        whitener = _whiteners(self._kernel, self._params, nearby)
        gram, overlap = np.empty(whitener.shape), np.empty(sets.shape)
        cells, places = self._rows_of(sets)
        for rows in row_blocks(len(sets), sets.shape[1] * len(self._first), CACHED_CELLS):
            apart = cells[places[rows]]
            apart -= seen[rows, None]
            if gaps[rows].any():
                apart *= ~gaps[rows, None]
            gram[rows], overlap[rows] = apart @ apart.mT, np.matvec(apart, seen[rows])
        length, count = np.vecdot(seen, seen).astype(float), (~gaps).sum(1)
        farthest = np.linalg.norm((nearby[:, -1] - points) / self.units, axis=-1, keepdims=True)
        radius = (farthest / 2 + 1e-9) * self.units
        return LocalScorer(
            self._kernel, self._params, nearby, whitener, gram, overlap, length, count, points, radius
        )
