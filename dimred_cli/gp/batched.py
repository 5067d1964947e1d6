"""
Cholesky factors and triangular solves of many small matrices, in calls that are quick and cannot deadlock.

On a CPU, jaxlib (as of 0.10) hands a large batch to XLA's thread pool and waits for it, from a thread of that same pool
(``ParallelBatchMap`` in ``jaxlib/cpu/lapack_kernels.cc``). When every thread waits so, none is left to do the work.
One matrix, or a batch of little work, runs on the calling thread, so a batch goes in pieces of that size.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp

from dimred_cli.gp.arrays import Array, on_cpu

# jaxlib's kMinWorkPerTask, in the operations that it counts.
INLINE_WORK = 200_000


def cholesky(matrices: Array) -> Array:
    """
    The lower factors of symmetric (batch, n, n) matrices. jaxlib's routine for a CPU recurses down to single entries,
    and at these sizes takes about three times as long as finding Lᵀ row by row.
    """
    if not on_cpu():
        return jax.lax.linalg.cholesky(matrices, symmetrize_input=False)
    at = partial(jax.lax.dynamic_index_in_dim, allow_negative_indices=False)
    places = jnp.arange(matrices.shape[-1], dtype=jnp.int32)

    def with_row(number: Array, upper: Array) -> Array:
        row = at(matrices, number, 1) - at(upper, number, 2).mT @ upper
        row = jnp.where(places >= number, row * jax.lax.rsqrt(at(row, number, 2)), 0)
        return jax.lax.dynamic_update_slice_in_dim(upper, row, number, 1, allow_negative_indices=False)

    return jax.lax.fori_loop(jnp.int32(0), jnp.int32(len(places)), with_row, jnp.zeros_like(matrices)).mT


def solve_lower(factors: Array, values: Array, transposed: bool = False) -> Array:
    """L⁻¹ values, or L⁻ᵀ values if ``transposed``, for (batch, n, n) factors L and (batch, n, any) values."""
    solve = partial(jax.lax.linalg.triangular_solve, left_side=True, lower=True, transpose_a=transposed)
    size = math.ceil(INLINE_WORK / max(factors.shape[-1] ** 2 * values.shape[-1], 1))
    if len(factors) <= size or not on_cpu():
        return solve(factors, values)
    firsts = range(0, len(factors), size)  # XLA runs the pieces side by side
    return jnp.concatenate([solve(factors[i : i + size], values[i : i + size]) for i in firsts])


def solve_factored(factors: Array, values: Array) -> Array:
    """(LLᵀ)⁻¹ values."""
    return solve_lower(factors, solve_lower(factors, values), transposed=True)
