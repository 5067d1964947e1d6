"""
Vecchia's approximation: each small group of close rows is conditioned on a few earlier rows near it. O(rows) time
and memory. A *set* lists those earlier rows and then the group; -1 is a spare place.
"""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csr_array

from dimred_cli.gp import batched
from dimred_cli.gp.arrays import Array, Params, batch_size, map_chunks, stack_chunks
from dimred_cli.gp.gaussian import LOG_2PI
from dimred_cli.gp.local import LOCAL_ROWS, Local
from dimred_cli.gp.nearest import compact_groups, earlier_neighbors
from dimred_cli.gp.predictors import noisy_covariance
from dimred_cli.gp.solvers.base import Block, Inputs, Precision, Solver
from dimred_cli.kernels.expression import Kernel

CHUNK = 32  # sets
GROUP, EARLIER = 12, 36


def _set_covariance(kernel: Kernel, params: Params, points: Array, sets: Array) -> Array:
    """A spare place (-1) gets a row of the identity, so that it tells nothing."""
    used = sets >= 0
    identity = jnp.eye(sets.shape[-1], dtype=points.dtype)
    return jnp.where(used[:, :, None] & used[:, None], noisy_covariance(kernel, params, points), identity)


def _innovation(matrix: Array, group: int) -> tuple[Array, Array]:
    """L, and U, the last ``group`` columns of L⁻ᵀ: Uᵀy is the group's prediction errors, whitened."""
    factor = batched.cholesky(matrix)
    last = jnp.broadcast_to(jnp.eye(matrix.shape[-1], dtype=matrix.dtype), matrix.shape)[..., -group:]
    return factor, batched.solve_lower(factor, last, transposed=True)


def _conditionals(matrix: Array, gram: Array, columns: int, group: int) -> tuple[Array, Array, Array]:
    """
    The log densities of the groups given their earlier rows, less the constant, and the derivatives in K and
    G = YYᵀ. With Q = UᵀGU, a term is D Σ log U_jj − ½ tr Q. Its derivatives are −½UUᵀ in G, and the symmetric
    part of UWᵀ in K, where W = K⁻¹GU − ½U(Q + DI).
    """
    factor, u = _innovation(matrix, group)
    gram_u = gram @ u
    q = u.mT @ gram_u
    w = batched.solve_factored(factor, gram_u) - (u @ q + columns * u) / 2
    terms = (
        columns * jnp.log(jnp.diagonal(u[:, -group:], axis1=1, axis2=2))
        - jnp.diagonal(q, axis1=1, axis2=2) / 2
    )
    return terms.sum(dtype=float), u @ w.mT, -u @ u.mT / 2


def chain_log_density(
    kernel: Kernel, params: Params, inputs: Array, sets: Array, grams: Array, columns: int, group: int = 1
) -> Array:
    """The sum of the conditionals. ``sets`` is (chunks, sets, m), and ``grams`` (chunks, sets, m, m)."""

    def forward(params: Params, points: Array, grams: Array, sets: Array) -> tuple[Array, tuple]:
        # Each chunk's gradient is taken while the chunk is in cache, so nothing of size m² is kept.
        def chunk(arrays: tuple[Array, Array, Array]) -> tuple:
            set_points, members, set_gram = arrays
            matrix, pull = jax.vjp(lambda p, x: _set_covariance(kernel, p, x, members), params, set_points)
            value, slope, gram_slope = _conditionals(matrix, set_gram, columns, group)
            return value, *pull(slope), gram_slope

        value, by_params, *others = jax.lax.map(chunk, (points, sets, grams))
        return value.sum(), (jax.tree.map(lambda a: a.sum(0), by_params), *others)

    def backward(saved: tuple, cotangent: Array) -> tuple:
        return *jax.tree.map(lambda a: cotangent.astype(a.dtype) * a, saved), None

    density = jax.custom_vjp(lambda *arguments: forward(*arguments)[0])
    density.defvjp(forward, backward)
    constant = columns * (sets[..., -group:] >= 0).sum() * LOG_2PI / 2
    return density(params, inputs.astype(grams.dtype)[sets], grams, sets) - constant


@jax.jit
def set_grams(values: Array, cell_variance: Array, sets: Array) -> Array:
    """E[Y_S Y_Sᵀ] for each set S of (chunks, rows, m)."""

    def gram(members: Array) -> Array:
        cells = jnp.where(members[:, None] >= 0, values[members], 0)
        return cells @ cells.T + jnp.diag(
            jnp.where(members >= 0, cell_variance[members], 0).astype(values.dtype)
        )

    flat = jax.lax.map(
        gram, sets.reshape(-1, sets.shape[-1]), batch_size=batch_size(4 if values.shape[1] > 64 else CHUNK)
    )
    return flat.reshape(*sets.shape, -1)


@partial(jax.jit, static_argnums=(0, 1))
def _innovations(kernel: Kernel, group: int, params: Params, points: Array, sets: Array) -> Array:
    return _innovation(_set_covariance(kernel, params, points, sets), group)[1].mT


@dataclass(frozen=True)
class Neighbors(Solver):
    earlier: int = EARLIER
    group: int = GROUP

    def likelihood_kind(self, has_gaps: bool) -> str:
        return "neighbors"

    @property
    def is_random(self) -> bool:
        return True

    def can_factor(self, params: Params, rows: int) -> bool:
        return super().can_factor(params, 4 * LOCAL_ROWS)

    def step_size(self, name: str, params: Params, rows: int, first: float) -> np.ndarray | float:
        # Rounds are short, and a lengthscale that outruns the positions fits the noise.
        return super().step_size(name, params, rows, first * 0.3)

    def _sets(self, params: Params, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        scaled = points / self.units(params, points.shape[1])
        groups = compact_groups(scaled, self.group, rng)
        return np.hstack([earlier_neighbors(scaled, groups, min(self.earlier, len(points))), groups])

    def prepare(self, params: Params, inputs: Inputs, block: Block, rng: np.random.Generator) -> Params:
        sets = stack_chunks(self._sets(params, inputs.mean, rng), batch_size(CHUNK), fill=-1).astype(np.int32)
        values = block.on_device(self.working_dtype(params), factored=True)
        return {"sets": sets, "grams": set_grams(values, block.cell_variance, sets)}

    def log_likelihood(self, params: Params, inputs: Inputs, arrays: Params) -> Array:
        return chain_log_density(
            self.kernel, params, inputs.mean, arrays["sets"], arrays["grams"], self.columns, self.group
        )

    def precision(self, params: Params, inputs: Inputs, block: Block, rng: np.random.Generator) -> Precision:
        sets = self._sets(params, inputs.mean, rng)
        entries = map_chunks(
            partial(_innovations, self.kernel, self.group, params), batch_size(CHUNK), inputs.mean[sets], sets
        )
        real = sets[:, -self.group :] >= 0
        entries = entries[real].astype(block.values.dtype)
        places = np.repeat(sets, real.sum(1), 0).clip(0)
        starts = np.arange(len(places) + 1) * places.shape[1]
        root = csr_array((entries.ravel(), places.ravel(), starts), (len(places),) * 2)
        return Precision(lambda values: root.T @ (root @ values), (root * root).sum(0))

    def predictor(self, params: Params, inputs: Inputs, block: Block) -> Local:
        return self.local_predictor(params, inputs, block)
