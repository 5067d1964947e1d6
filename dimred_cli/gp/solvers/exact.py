"""The exact likelihood: O(rows³) time and O(rows²) memory."""

from dataclasses import dataclass

import jax
import numpy as np
from scipy.linalg import blas, lapack

from dimred_cli.errors import DimredError
from dimred_cli.gp.arrays import Array, Params
from dimred_cli.gp.gaussian import log_density
from dimred_cli.gp.predictors import Basis, noisy_covariance
from dimred_cli.gp.solvers.base import Block, Inputs, Precision, Solver, working_dtype
from dimred_cli.gp.threads import threads_for

_covariance = jax.jit(noisy_covariance, static_argnums=0)


def inverse_root(matrix: Array) -> np.ndarray:
    """L⁻¹, where LLᵀ is the matrix."""
    with threads_for(len(matrix) ** 3):
        factor, failed = lapack.dpotrf(np.asarray(matrix).T, lower=True)
        if failed:
            raise DimredError("the covariance is singular at these parameters; try a rougher --kernel")
        return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]


@dataclass(frozen=True)
class Exact(Solver):
    kind = "exact"

    def dense_work(self, arrays: Params) -> float:
        rows, columns = arrays["values"].shape
        return rows**2 * (rows + 3 * columns)

    def prepare(self, params: Params, inputs: Inputs, block: Block, rng: np.random.Generator) -> Params:
        return {"values": block.factor.astype(working_dtype(params)), "spread": block.spread}

    def log_likelihood(self, params: Params, inputs: Inputs, arrays: Params) -> Array:
        matrix = noisy_covariance(self.kernel, params, inputs.mean.astype(arrays["values"].dtype))
        return log_density(matrix, arrays["values"], arrays["spread"], self.columns)

    def precision(self, params: Params, inputs: Inputs, block: Block, rng: np.random.Generator) -> Precision:
        root = inverse_root(_covariance(self.kernel, params, inputs.mean))
        inverse = root.T @ root
        return Precision(lambda values: inverse @ values, inverse.diagonal())

    def predictor(self, params: Params, inputs: Inputs, block: Block) -> Basis:
        root = inverse_root(_covariance(self.kernel, params, inputs.mean))
        with threads_for(len(root) * block.values.size):
            whitened = blas.dtrmm(1.0, root, block.values, lower=True)
            weights = blas.dtrmm(1.0, root, whitened, lower=True, trans_a=True)
        return jax.device_put(Basis(self.kernel, params, inputs.mean, root.T, weights))
