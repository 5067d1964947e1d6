"""The exact likelihood: O(rows³) time and O(rows²) memory."""

import math
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import blas, lapack

from dimred_cli.errors import DimredError
from dimred_cli.gp.arrays import BUCKET, Array, Params, on_cpu, pad, to_host
from dimred_cli.gp.compiling import compiled
from dimred_cli.gp.gaussian import log_density_and_gradient, lower_inverse
from dimred_cli.gp.local import Local
from dimred_cli.gp.predictors import Basis, Padded, noisy_covariance
from dimred_cli.gp.solvers.base import Block, Gradients, Inputs, Precision, Solver
from dimred_cli.kernels.expression import Kernel, is_local
from dimred_cli.numerics.threads import threads_for

# Past this many rows, a new row's starts are compared by a local predictor, since an exact variance costs rows².
SCREENED_ROWS = 400
# The same past this many cells, all of which an exact mean reads.
SCREENED_CELLS = 500_000

_covariance = compiled(static=1)(noisy_covariance)


@compiled(static=1)
def _covariance_vjp(kernel: Kernel, params: Params, points: Array, by_matrix: Array) -> tuple[Params, Array]:
    """The gradients in ``params`` and ``points``, from the gradient in their covariance."""
    return jax.vjp(partial(noisy_covariance, kernel), params, points)[1](by_matrix)


@compiled()
def _root_on_device(matrix: Array) -> tuple[Array, Array]:
    root = lower_inverse(jax.lax.linalg.cholesky(matrix, symmetrize_input=False))[0]
    return root, jnp.isnan(root[-1, -1])


def _root_with_lapack(matrix: Array) -> tuple[Array, Array]:
    with threads_for(len(matrix) ** 3):
        factor, failed = lapack.dpotrf(np.asarray(matrix).T, lower=True)
        return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0], failed


def inverse_root(matrix: Array) -> Array:
    """L⁻¹, where LLᵀ is the matrix."""
    root, failed = (_root_with_lapack if on_cpu() else _root_on_device)(matrix)
    if failed:
        raise DimredError("the covariance is singular at these parameters; try a rougher --kernel")
    return root


def _solved(root: Array, values: np.ndarray) -> Array:
    """L⁻ᵀL⁻¹ values."""
    if not on_cpu():
        return root.T @ (root @ values)
    with threads_for(len(root) * values.size):
        return blas.dtrmm(1.0, root, blas.dtrmm(1.0, root, values, lower=True), lower=True, trans_a=True)


@dataclass(frozen=True)
class Exact(Solver):
    def likelihood_kind(self, has_gaps: bool) -> str:
        return "bound" if has_gaps else "exact"

    def screening_predictor(self, params: Params, inputs: Inputs, block: Block) -> Local | None:
        is_large = len(inputs.mean) > SCREENED_ROWS or math.prod(block.shape) > SCREENED_CELLS
        wanted = is_local(self.kernel) and is_large
        return self.local_predictor(params, inputs, block) if wanted else None

    def prepare(self, params: Params, inputs: Inputs, block: Block, rng: np.random.Generator) -> Params:
        return {
            "values": block.narrowed.values.astype(self.working_dtype(params)),
            "cell_variance": block.cell_variance,
        }

    def gradients(self, params: Params, inputs: Inputs, arrays: Params) -> Gradients:
        points = pad(inputs.mean.astype(arrays["values"].dtype), BUCKET)
        matrix = _covariance(self.kernel, params, points)
        value, by_matrix = log_density_and_gradient(
            matrix, arrays["values"], arrays["cell_variance"], self.columns
        )
        by_params, by_points = to_host(_covariance_vjp(self.kernel, params, points, by_matrix))
        return Gradients(value, by_params, Inputs(by_points[: len(inputs.mean)]))

    def _inverse_root(self, params: Params, inputs: Inputs) -> Array:
        matrix, rows = _covariance(self.kernel, params, pad(inputs.mean, BUCKET)), len(inputs.mean)
        return inverse_root((np.asarray(matrix) if on_cpu() else matrix)[:rows, :rows])

    def precision(self, params: Params, inputs: Inputs, block: Block, rng: np.random.Generator) -> Precision:
        root = self._inverse_root(params, inputs)
        inverse = np.asarray(root.T @ root)
        return Precision(lambda values: inverse @ values, inverse.diagonal())

    def predictor(self, params: Params, inputs: Inputs, block: Block) -> Padded:
        root = self._inverse_root(params, inputs)
        return Padded.of(Basis(self.kernel, params, inputs.mean, root.T, _solved(root, block.values)))
