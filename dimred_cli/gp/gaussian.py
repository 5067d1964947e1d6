"""The dense Gaussian log-density, with its derivative written out."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import blas, lapack

from dimred_cli.gp.arrays import Array, on_cpu

LOG_2PI = math.log(2 * math.pi)
LEAST_SPLIT = 2000  # rows


def _with_lapack(
    matrix: Array, values: Array, cell_variance: Array, columns: int
) -> tuple[Array, Array, Array]:
    """The log density and its slopes. potri inverts in a third of the work of two triangular solves."""
    potrf, potri = lapack.get_lapack_funcs(("potrf", "potri"), (matrix,))
    symm, syrk = blas.get_blas_funcs(("symm", "syrk"), (matrix,))
    factor, failed = potrf(matrix.T, lower=True)
    if failed:
        return np.full((), np.nan), np.zeros_like(matrix), np.zeros_like(values)
    value = -columns * np.log(factor.diagonal(), dtype=float).sum()
    inverse, _ = potri(factor, lower=True, overwrite_c=True)
    weights = symm(1.0, inverse, values.T, side=1, lower=True).T
    value -= (
        np.einsum("nd,nd->n", weights, values).sum(dtype=float) + cell_variance @ inverse.diagonal()
    ) / 2
    wide = weights
    if cell_variance.any():
        gaps = np.flatnonzero(cell_variance)
        whole = inverse[:, gaps] + inverse[gaps].T
        whole[gaps, np.arange(len(gaps))] /= 2
        wide = np.hstack([weights, whole * np.sqrt(cell_variance[gaps])])
    # The derivative is symmetric, and so is every change to the matrix: one triangle, doubled, serves.
    slope = syrk(1.0, wide.T, beta=-columns, c=inverse, trans=1, lower=True, overwrite_c=True)
    slope[np.diag_indices_from(slope)] /= 2
    return np.asarray(value, float), slope.T, weights


def _through_host(
    matrix: Array, values: Array, cell_variance: Array, columns: int
) -> tuple[Array, Array, Array]:
    """A callback runs on a thread outside the float64 scope, where JAX would round it, so raw bits cross."""
    dtype = matrix.dtype

    def bits(array: Array) -> Array:
        return jax.lax.bitcast_convert_type(array, jnp.uint32)

    def host(*arrays: Array) -> list[np.ndarray]:
        given = (np.asarray(a).view(dtype).reshape(b.shape) for a, b in zip(arrays, arguments, strict=True))
        found = _with_lapack(next(given), next(given), next(given), columns)
        return [np.ravel(a).view(np.uint32).reshape(b.shape) for a, b in zip(found, shapes, strict=True)]

    arguments = [jax.ShapeDtypeStruct(array.shape, dtype) for array in (matrix, values, cell_variance)]
    results = [jax.ShapeDtypeStruct((), jnp.float64), *arguments[:2]]
    shapes = [jax.eval_shape(bits, result) for result in results]
    found = jax.pure_callback(host, shapes, bits(matrix), bits(values), bits(cell_variance))
    value, slope, weights = (
        jax.lax.bitcast_convert_type(a, b.dtype) for a, b in zip(found, results, strict=True)
    )
    return value, slope, weights


def lower_inverse(factor: Array, splits: int = 2) -> tuple[Array, Array]:
    """
    L⁻¹ and (LLᵀ)⁻¹. JAX has no routine that skips a triangle's zeros; by halves, [[A, 0], [B, C]], most are skipped.
    """
    if not splits or len(factor) < LEAST_SPLIT:
        root = jax.scipy.linalg.solve_triangular(factor, jnp.eye(len(factor), dtype=factor.dtype), lower=True)
        return root, root.T @ root
    half = len(factor) // 2
    a, a_squared = lower_inverse(factor[:half, :half], splits - 1)
    c, c_squared = lower_inverse(factor[half:, half:], splits - 1)
    b = -c @ (factor[half:, :half] @ a)
    corner = c.T @ b
    root = jnp.block([[a, jnp.zeros_like(b.T)], [b, c]])
    return root, jnp.block([[a_squared + b.T @ b, corner.T], [corner, c_squared]])


def _with_jax(matrix: Array, values: Array, cell_variance: Array, columns: int) -> tuple[Array, Array, Array]:
    factor = jax.lax.linalg.cholesky(matrix, symmetrize_input=False)
    inverse = lower_inverse(factor)[1]
    weights = inverse @ values
    value = -columns * jnp.log(factor.diagonal()).sum(dtype=float)
    value -= ((weights * values).sum(dtype=float) + cell_variance @ inverse.diagonal()) / 2
    gaps = jax.lax.cond(
        cell_variance.any(), lambda: (inverse * cell_variance) @ inverse, lambda: jnp.zeros_like(inverse)
    )
    return value, (weights @ weights.T + gaps - columns * inverse) / 2, weights


def log_density(matrix: Array, values: Array, cell_variance: Array, columns: int) -> Array:
    """
    E log N(Y; 0, K) over ``columns`` columns, where E[YYᵀ] = values valuesᵀ + diag(cell_variance).

    With α = K⁻¹ values, the derivatives are ½(ααᵀ + K⁻¹ diag(cell_variance) K⁻¹ − columns K⁻¹) in K and −α in
    ``values``. ``cell_variance`` is held constant. A matrix that is not positive definite gives NaN.
    """

    def forward(matrix: Array, values: Array, cell_variance: Array) -> tuple[Array, tuple[Array, Array]]:
        value, slope, weights = (_through_host if on_cpu() else _with_jax)(
            matrix, values, cell_variance, columns
        )
        return value - len(matrix) * columns * LOG_2PI / 2, (slope, weights)

    def backward(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array, None]:
        cotangent = cotangent.astype(saved[0].dtype)
        return cotangent * saved[0], -cotangent * saved[1], None

    density = jax.custom_vjp(lambda *arrays: forward(*arrays)[0])
    density.defvjp(forward, backward)
    return density(matrix, values.astype(matrix.dtype), cell_variance.astype(matrix.dtype))
