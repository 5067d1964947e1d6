"""
Damped Newton steps for nearly noise-free data, where the likelihood is so ill-conditioned that L-BFGS needs tens
of thousands. The curvature is the average information, ½ Σ_d (∂ᵢK α_d)ᵀ K⁻¹ (∂ⱼK α_d) with α = K⁻¹Y.
"""

from contextlib import suppress
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from dimred_cli.fitting.preconditioner import coordinates_of
from dimred_cli.fitting.recipe import Stage
from dimred_cli.fitting.run import Run
from dimred_cli.gp.arrays import Array, Params
from dimred_cli.gp.compiling import compiled
from dimred_cli.gp.covariance import covariance
from dimred_cli.gp.posterior import Fit
from dimred_cli.gp.predictors import noisy_covariance
from dimred_cli.kernels.expression import Kernel

MOST_DAMPING = 1e12
WINDOW = 20


@compiled(static=1)
def _information(kernel: Kernel, points: Array, view: Params, values: Array) -> Array:
    """The average information matrix, over the positions and then the view's parameters, as they flatten."""
    rows, dims = points.shape
    factor = jnp.linalg.cholesky(noisy_covariance(kernel, view, points))
    root = solve_triangular(factor, jnp.eye(rows), lower=True)
    weights = root.T @ (root @ values)

    def against_points(moved: Array) -> Array:
        return covariance(kernel, view["kernel"], moved, points)

    def kernel_derivative(direction: Array) -> Array:
        return jax.jvp(against_points, (points,), (jnp.broadcast_to(direction, points.shape),))[1]

    # Moving row i changes row i and column i of K: ∂K α = gᵢ αᵢ + eᵢ (gᵢ · α).
    derivatives = jax.vmap(kernel_derivative)(jnp.eye(dims))
    by_point = jnp.einsum("iqn,id->iqdn", jnp.einsum("qij,nj->iqn", derivatives, root), weights)
    by_point += jnp.einsum("ni,iqd->iqdn", root, jnp.einsum("qij,jd->iqd", derivatives, weights))

    def whitened_product(params: Params) -> Array:
        return (root @ (noisy_covariance(kernel, params, points) @ weights)).T.ravel()

    by_view = jax.jacfwd(whitened_product)(view)
    others = [leaf.reshape(len(leaf), -1).T for leaf in jax.tree.leaves(by_view)]
    whitened = jnp.concatenate([by_point.reshape(rows * dims, -1), *others])
    return whitened @ whitened.T / 2


def _damped_step(
    fit: Fit, arrays: Params, value: float, gradient: Params, damping: float
) -> tuple[Fit, float, Params, float] | None:
    """The first step that climbs as the damping grows: the fit, its value and gradient, and the next damping."""
    coordinates = coordinates_of(fit)
    jacobian = coordinates.at(np.zeros(len(coordinates)))[1]
    kernel = fit.structure.views[0].kernel
    values = fit.data.blocks[0].narrowed.values.astype(float)
    information = _information(kernel, fit.params["latent"]["mean"], fit.params["views"][0], values)
    curvature = np.asarray(information) * jacobian * jacobian[:, None]
    ascent = coordinates.flatten(gradient) * jacobian
    while damping < MOST_DAMPING:
        with suppress(LinAlgError):
            factor = cho_factor(curvature + damping * np.eye(len(jacobian)), check_finite=False)
            trial = coordinates.at(cho_solve(factor, ascent, check_finite=False))[0]
            (trial_value, _), trial_gradient = fit.structure.value_and_gradient(trial, arrays)
            if trial_value > value and fit.can_factor(trial):
                return replace(fit, params=trial), trial_value, trial_gradient, damping / 3
        damping *= 4
    return None


def polish(fit: Fit, run: Run, rng: np.random.Generator, stage: Stage) -> Fit:
    """The fit after Newton steps, until the last few gained less than the tolerance or none climbs."""
    arrays = fit.structure.prepare(fit.params, fit.data, rng)
    (value, _), gradient = fit.structure.value_and_gradient(fit.params, arrays)
    damping, least_gain = 1.0, WINDOW * stage.tolerance * fit.cells
    history: list[float] = []
    run.ending = "converged"
    while len(history) < stage.newton_steps and not run.stopped and run.step(float(value) / fit.cells):
        history.append(float(value))
        run.newton_steps += 1
        if len(history) > WINDOW and history[-1] - history[-1 - WINDOW] < least_gain:
            return fit
        if (step := _damped_step(fit, arrays, value, gradient, damping)) is None:
            return fit
        fit, value, gradient, damping = step
    run.ending = stage.ending
    return fit
