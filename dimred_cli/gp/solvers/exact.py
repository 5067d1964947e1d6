"""The exact likelihood: O(rows³) time and O(rows²) memory."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import blas, lapack

from dimred_cli.errors import DimredError
from dimred_cli.gp.arrays import Array, Params, on_cpu
from dimred_cli.gp.gaussian import log_density, lower_inverse
from dimred_cli.gp.local import Local
from dimred_cli.gp.predictors import Basis, noisy_covariance
from dimred_cli.gp.solvers.base import Block, Inputs, Precision, Solver
from dimred_cli.gp.threads import threads_for
from dimred_cli.kernels.expression import is_local

SCREENED_ROWS = 400  # past this a predicted variance, which costs rows², is too dear to try every start with

_covariance = jax.jit(noisy_covariance, static_argnums=0)


@jax.jit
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
        wanted = is_local(self.kernel) and len(inputs.mean) > SCREENED_ROWS
        return self.local_predictor(params, inputs, block) if wanted else None

    def dense_work(self, arrays: Params) -> float:
        rows, columns = arrays["values"].shape
        return rows**2 * (rows + 3 * columns)

    def prepare(self, params: Params, inputs: Inputs, block: Block, rng: np.random.Generator) -> Params:
        return {
            "values": block.factor.astype(self.working_dtype(params)),
            "cell_variance": block.cell_variance,
        }

    def log_likelihood(self, params: Params, inputs: Inputs, arrays: Params) -> Array:
        matrix = noisy_covariance(self.kernel, params, inputs.mean.astype(arrays["values"].dtype))
        return log_density(matrix, arrays["values"], arrays["cell_variance"], self.columns)

    def precision(self, params: Params, inputs: Inputs, block: Block, rng: np.random.Generator) -> Precision:
        root = inverse_root(_covariance(self.kernel, params, inputs.mean))
        inverse = np.asarray(root.T @ root)
        return Precision(lambda values: inverse @ values, inverse.diagonal())

    def predictor(self, params: Params, inputs: Inputs, block: Block) -> Basis:
        root = inverse_root(_covariance(self.kernel, params, inputs.mean))
        return jax.device_put(Basis(self.kernel, params, inputs.mean, root.T, _solved(root, block.values)))
