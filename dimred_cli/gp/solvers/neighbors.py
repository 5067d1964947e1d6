"""
Vecchia's approximation: each small group of close rows is conditioned on a few earlier rows near it. O(rows) time
and memory. A *set* lists those earlier rows and then the group; -1 is a spare place.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from dimred_cli.gp import batched
from dimred_cli.gp.arrays import (
    Array,
    Params,
    aligned_empty,
    batch_size,
    map_chunks,
    on_cpu,
    pad,
    shaped_like,
    stack_chunks,
)
from dimred_cli.gp.compiling import compiled
from dimred_cli.gp.device import lanes, map_on_devices
from dimred_cli.gp.gaussian import LOG_2PI
from dimred_cli.gp.local import LOCAL_ROWS, Local
from dimred_cli.gp.predictors import noisy_covariance
from dimred_cli.gp.solvers.base import Block, Gradients, Inputs, Precision, Solver
from dimred_cli.kernels.expression import Kernel
from dimred_cli.numerics.nearest import compact_groups, earlier_neighbors
from dimred_cli.numerics.sparse import sparse_rows
from dimred_cli.options.settings import Settings

# The sets in a chunk: as many as stay in cache.
CHUNK = 12
# The chunks in a piece: enough to dwarf the cost of a call.
PIECE, GPU_PIECE = 32, 4
# The rows in a group.
GROUP = 12
# The earlier rows that a group is conditioned on. A table of over MANY_ROWS uses FEWER_EARLIER, which halves the cost
# of a step and adds a few parts in a thousand to a new row's error.
EARLIER, FEWER_EARLIER = 36, 20
MANY_ROWS = 15_000


def _innovation(matrix: Array, sets: Array, group: int) -> tuple[Array, Array]:
    """
    The factor L of each set's covariance, and U, the last ``group`` rows of L⁻¹: Uy is the group's prediction errors,
    whitened. A spare place gets a row of the identity in L, so that it tells nothing, and zeros in U.
    """
    used, identity = (sets >= 0).astype(matrix.dtype)[..., None], jnp.eye(sets.shape[-1], dtype=matrix.dtype)
    factor = batched.cholesky(matrix * (used * used.mT) + identity * (1 - used))
    return factor, batched.solve_lower(factor, used * identity[:, -group:], transposed=True).mT


def _conditionals(
    matrix: Array, sets: Array, gram: Array, columns: int, group: int
) -> tuple[Array, Array, Array]:
    """
    The log densities of the groups given their earlier rows, less the constant, and the derivatives in K and
    G = YYᵀ. With Q = UGUᵀ, a term is −D Σ log L_jj − ½ tr Q. Its derivatives are −½UᵀU in G, and the symmetric
    part of UᵀW in K, where W = UGK⁻¹ − ½(Q + DI)U.
    """
    factor, u = _innovation(matrix, sets, group)
    u_gram = u @ gram
    q = u_gram @ u.mT
    w = batched.solve_factored(factor, u_gram.mT).mT - (q @ u + columns * u) / 2
    deviations, squares = (jnp.diagonal(part, axis1=1, axis2=2)[:, -group:] for part in (factor, q))
    return -(columns * jnp.log(deviations) + squares / 2).sum(dtype=float), u.mT @ w, -u.mT @ u / 2


def _chunk_gradients(
    kernel: Kernel, group: int, columns: int, params: Params, points: Array, sets: Array, grams: Array
) -> tuple[Array, Params, Array, Array]:
    """
    A few sets' conditionals, and their gradients in the parameters, the points and the Gram blocks. These are taken
    while the chunk is in cache, so nothing of size m² is kept.
    """
    matrix, vjp = jax.vjp(partial(noisy_covariance, kernel), params, points)
    value, by_matrix, by_grams = _conditionals(matrix, sets, grams, columns, group)
    by_params, by_points = vjp(by_matrix)
    return value - columns * (sets[:, -group:] >= 0).sum() * LOG_2PI / 2, by_params, by_points, by_grams


def chain_log_density(
    kernel: Kernel, params: Params, inputs: Array, sets: Array, grams: Array, columns: int, group: int = 1
) -> Array:
    """The sum of the conditionals, to differentiate. ``sets`` is (chunks, sets, m), and ``grams`` has one more m."""

    def forward(params: Params, points: Array, grams: Array, sets: Array) -> tuple[Array, tuple]:
        def chunk(arrays: tuple[Array, Array, Array]) -> tuple:
            return _chunk_gradients(kernel, group, columns, params, *arrays)

        value, by_params, *others = jax.lax.map(chunk, (points, sets, grams))
        return value.sum(), (jax.tree.map(lambda a: a.sum(0), by_params), *others)

    def backward(saved: tuple, cotangent: Array) -> tuple:
        return *jax.tree.map(lambda a: cotangent.astype(a.dtype) * a, saved), None

    density = jax.custom_vjp(lambda *arguments: forward(*arguments)[0])
    density.defvjp(forward, backward)
    return density(params, inputs.astype(grams.dtype)[sets], grams, sets)


class Piece(NamedTuple):
    """Some chunks of sets, for one call on one device. All have one shape, so every table uses the same code."""

    used: int  # chunks; the others are spare
    sets: np.ndarray  # (chunks, sets, m)
    grams: Array  # (chunks, sets, m, m): E[Y_S Y_Sᵀ] for each set S


def _piece(block: Block, cell_variance: np.ndarray, dtype: np.dtype, size: int, sets: np.ndarray) -> Piece:
    padded = pad(sets, size, -1)
    grams, diagonal = aligned_empty((*padded.shape, sets.shape[-1]), dtype), np.arange(sets.shape[-1])
    for gram, members in zip(grams, sets, strict=False):
        cells = block.rows(dtype, members)
        cells[members < 0] = 0
        np.matmul(cells, cells.mT, out=gram)
    grams[: len(sets), :, diagonal, diagonal] += np.where(sets >= 0, cell_variance[sets], 0)
    return Piece(len(sets), padded, jax.device_put(grams))


@compiled(static=2)
def _piece_gradients(
    kernel: Kernel, group: int, columns: int, params: Params, points: Array, piece: Piece
) -> tuple:
    """For each chunk, its value and its gradients in the parameters as one vector, and its gradients in the points."""

    def chunk(number: Array, found: tuple[Array, Array]) -> tuple[Array, Array]:
        given = points[number], piece.sets[number], piece.grams[number]
        value, by_params, by_points, _ = _chunk_gradients(kernel, group, columns, params, *given)
        sums = found[0].at[number].set(ravel_pytree((value, by_params))[0])
        return sums, found[1].at[number].set(by_points)

    blank = jnp.zeros((len(points), 1 + ravel_pytree(params)[0].size)), jnp.zeros_like(points)
    return jax.lax.fori_loop(0, piece.used, chunk, blank)


@compiled(static=2)
def _innovations(kernel: Kernel, group: int, params: Params, points: Array, sets: Array) -> Array:
    return _innovation(noisy_covariance(kernel, params, points), sets, group)[1]


@dataclass(frozen=True)
class Neighbors(Solver):
    earlier: int = EARLIER
    group: int = GROUP

    @classmethod
    def build(cls, kernel: Kernel, block: Block, settings: Settings, jitter: float | None = None) -> Self:
        return cls(kernel, block.shape[1], FEWER_EARLIER if block.shape[0] > MANY_ROWS else EARLIER)

    def likelihood_kind(self, has_gaps: bool) -> str:
        return "neighbors"

    @property
    def is_random(self) -> bool:
        return True

    def can_factor(self, params: Params, rows: int) -> bool:
        return super().can_factor(params, 4 * LOCAL_ROWS)

    def step_size(self, name: str, params: Params, rows: int, first: float) -> np.ndarray | float:
        # Rounds are short, and a lengthscale that outruns the positions fits the noise.
        return super().step_size(name, params, rows, first * 0.6)

    def _sets(self, params: Params, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        scaled = points / self.units(params, points.shape[1])
        groups = compact_groups(scaled, self.group, rng)
        return np.hstack([earlier_neighbors(scaled, groups, self.earlier), groups])

    def prepare(self, params: Params, inputs: Inputs, block: Block, rng: np.random.Generator) -> Params:
        sets = stack_chunks(self._sets(params, inputs.mean, rng), batch_size(CHUNK), fill=-1).astype(np.int32)
        devices, size = lanes(), PIECE if on_cpu() else GPU_PIECE
        count = len(devices) * math.ceil(len(sets) / (len(devices) * size))
        shares = np.array_split(sets, min(count, len(sets)))
        make = partial(_piece, block.narrowed, block.cell_variance, self.working_dtype(params), size)
        return {
            "rows": sets.ravel().clip(0),
            "pieces": map_on_devices(make, shares, devices),
            "devices": devices,
        }

    def gradients(self, params: Params, inputs: Inputs, arrays: Params) -> Gradients:
        points = inputs.mean.astype(arrays["pieces"][0].grams.dtype)

        def evaluate(piece: Piece) -> list[np.ndarray]:
            found = _piece_gradients(
                self.kernel, self.group, self.columns, params, points.take(piece.sets, 0), piece
            )
            return [np.asarray(array)[: piece.used] for array in found]

        found = map_on_devices(evaluate, arrays["pieces"], arrays["devices"])
        sums, by_places = map(np.concatenate, zip(*found, strict=True))
        total = sums.sum(0)  # chunk by chunk, so that it does not depend on how the chunks were shared out
        by_points = [
            np.bincount(arrays["rows"], axis, len(points))
            for axis in by_places.reshape(-1, points.shape[1]).T
        ]
        return Gradients(total[0], shaped_like(params, total[1:]), Inputs(np.stack(by_points, 1)))

    def precision(self, params: Params, inputs: Inputs, block: Block, rng: np.random.Generator) -> Precision:
        sets = self._sets(params, inputs.mean, rng)
        entries = map_chunks(
            partial(_innovations, self.kernel, self.group, params), batch_size(CHUNK), inputs.mean[sets], sets
        )
        real = sets[:, -self.group :] >= 0
        entries = entries[real].astype(block.values.dtype)
        places = np.repeat(sets, real.sum(1), 0).clip(0)
        root = sparse_rows(entries, places, len(places))
        return Precision(lambda values: root.T @ (root @ values), (root * root).sum(0))

    def predictor(self, params: Params, inputs: Inputs, block: Block) -> Local:
        return self.local_predictor(params, inputs, block)
