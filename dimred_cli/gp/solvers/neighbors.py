"""Vecchia's approximation: each row is conditioned on a few earlier rows near it. O(rows) time and memory."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve, solve_triangular
from scipy.sparse import csr_array

from dimred_cli.gp.arrays import Array, Params, map_chunks, stack_chunks
from dimred_cli.gp.expression import Kernel
from dimred_cli.gp.gaussian import LOG_2PI
from dimred_cli.gp.nearest import earlier_neighbors
from dimred_cli.gp.predictors import LOCAL_ROWS, Local, noisy_covariance
from dimred_cli.gp.solvers.base import Block, Inputs, Precision, Solver, working_dtype

CHUNK = 250
SET_SIZE = 24


def _set_covariance(kernel: Kernel, params: Params, points: Array, sets: Array) -> Array:
    """A spare place (-1) gets a row of the identity, so that it tells nothing."""
    used = sets >= 0
    identity = jnp.eye(sets.shape[-1], dtype=points.dtype)
    return jnp.where(used[:, :, None] & used[:, None], noisy_covariance(kernel, params, points), identity)


def _innovation(matrix: Array) -> tuple[Array, Array]:
    """L, and u = L⁻ᵀe_m: uᵀy is the last row's prediction error over its standard deviation, 1/u_m."""
    factor = jax.lax.linalg.cholesky(matrix, symmetrize_input=False)
    last = jnp.zeros_like(matrix[..., :1]).at[:, -1].set(1)
    return factor, solve_triangular(factor, last, lower=True, trans=1)


def conditionals(matrix: Array, gram: Array, columns: int) -> tuple[Array, Array, Array]:
    """
    For each set, the log density of its last row given the others, and the derivatives in K and G = YYᵀ.

    With q = uᵀGu, the term is D log u_m − q/2 − (D/2) log 2π. Its derivatives are −uuᵀ/2 in G, and the
    symmetric part of uwᵀ in K, where w = K⁻¹Gu − (q + D)u/2.
    """
    factor, u = _innovation(matrix)
    gram_u = gram @ u
    q = (u * gram_u).sum(1, keepdims=True)
    w = cho_solve((factor, True), gram_u) - (q + columns) * u / 2
    return columns * (jnp.log(u[:, -1, 0]) - LOG_2PI / 2) - q[:, 0, 0] / 2, u * w.mT, -u * u.mT / 2


def chain_log_density(
    kernel: Kernel, params: Params, inputs: Array, sets: Array, grams: Array, columns: int
) -> Array:
    """The sum of the conditionals. ``sets`` is (chunks, rows, m), and ``grams`` (chunks, rows, m, m)."""

    def forward(params: Params, points: Array, grams: Array, sets: Array) -> tuple[Array, tuple]:
        # Each chunk's gradient is taken while the chunk is in cache, so nothing of size m² is kept.
        def chunk(arrays: tuple[Array, Array, Array]) -> tuple:
            own_points, own_sets, own_grams = arrays
            matrix, pull = jax.vjp(lambda p, x: _set_covariance(kernel, p, x, own_sets), params, own_points)
            terms, slope, gram_slope = conditionals(matrix, own_grams, columns)
            real = own_sets[:, -1] >= 0
            gram_slope = gram_slope * real[:, None, None]
            return (terms * real).sum(dtype=float), *pull(slope * real[:, None, None]), gram_slope

        value, by_params, *others = jax.lax.map(chunk, (points, sets, grams))
        return value.sum(), (jax.tree.map(lambda a: a.sum(0), by_params), *others)

    def backward(saved: tuple, cotangent: Array) -> tuple:
        return *jax.tree.map(lambda a: cotangent.astype(a.dtype) * a, saved), None

    density = jax.custom_vjp(lambda *arguments: forward(*arguments)[0])
    density.defvjp(forward, backward)
    return density(params, inputs.astype(grams.dtype)[sets], grams, sets)


@jax.jit
def set_grams(values: Array, spread: Array, sets: Array) -> Array:
    """E[Y_S Y_Sᵀ] for each set S of (chunks, rows, m)."""

    def gram(own: Array) -> Array:
        cells = jnp.where(own[:, None] >= 0, values[own], 0)
        return cells @ cells.T + jnp.diag(jnp.where(own >= 0, spread[own], 0).astype(values.dtype))

    flat = jax.lax.map(
        gram, sets.reshape(-1, sets.shape[-1]), batch_size=10 if values.shape[1] > 64 else CHUNK
    )
    return flat.reshape(*sets.shape, -1)


@partial(jax.jit, static_argnums=0)
def _innovations(kernel: Kernel, params: Params, points: Array, sets: Array) -> Array:
    return _innovation(_set_covariance(kernel, params, points, sets))[1][..., 0]


@dataclass(frozen=True)
class Neighbors(Solver):
    size: int = SET_SIZE

    kind = "neighbors"

    @property
    def is_random(self) -> bool:
        return True

    def can_factor(self, params: Params, rows: int) -> bool:
        return super().can_factor(params, 4 * LOCAL_ROWS)

    def shared_step(self, name: str) -> float:
        """Rounds are short, and a lengthscale that outruns the positions fits the noise."""
        return 0.2

    def _sets(self, params: Params, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        scaled = points / self.units(params, points.shape[1])
        return earlier_neighbors(scaled, rng.permutation(len(points)), min(self.size, len(points)))

    def prepare(self, params: Params, inputs: Inputs, block: Block, rng: np.random.Generator) -> Params:
        sets = stack_chunks(self._sets(params, inputs.mean, rng), CHUNK, fill=-1).astype(np.int32)
        values = block.factor.astype(working_dtype(params), copy=False)
        return {"sets": sets, "grams": set_grams(values, block.spread, sets)}

    def log_likelihood(self, params: Params, inputs: Inputs, arrays: Params) -> Array:
        return chain_log_density(
            self.kernel, params, inputs.mean, arrays["sets"], arrays["grams"], self.columns
        )

    def precision(self, params: Params, inputs: Inputs, block: Block, rng: np.random.Generator) -> Precision:
        sets = self._sets(params, inputs.mean, rng)
        entries = map_chunks(partial(_innovations, self.kernel, params), CHUNK, inputs.mean[sets], sets)
        starts = np.arange(len(sets) + 1) * sets.shape[1]
        root = csr_array(
            (entries.ravel().astype(block.values.dtype), sets.ravel().clip(0), starts), (len(sets),) * 2
        )
        return Precision(lambda values: root.T @ (root @ values), (root * root).sum(0))

    def predictor(self, params: Params, inputs: Inputs, block: Block) -> Local:
        values = block.values.astype(working_dtype(params), copy=False)
        return Local(self.kernel, params, inputs.mean, values, self.units(params, inputs.mean.shape[1]))
