"""Placing the rows of new sequences together, under the model's dynamics."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from dimred_cli.fitting.embedding import Embedder, Target, score_rows
from dimred_cli.fitting.optimizers import Coordinates, maximize
from dimred_cli.gp.arrays import Array, Params
from dimred_cli.gp.dynamics import Dynamics
from dimred_cli.gp.solvers.base import Inputs

ROUNDS, STEPS = 3, 150


@partial(jax.jit, static_argnums=0)
@partial(jax.value_and_grad, argnums=1)
def _objective(
    prior: Dynamics,
    free: Params,
    anchors: Array,
    target: Target,
    trust: Array,
    params: Params,
    arrays: Params,
) -> Array:
    whole = Inputs(jnp.concatenate([free["mean"], anchors]))
    return trust @ target.score(free["mean"])[0] + prior.log_density(params, whole, arrays)


def smooth(
    embedder: Embedder,
    prior: Dynamics,
    params: Params,
    arrays: Params,
    positions: np.ndarray,
    values: np.ndarray,
    inputs: np.ndarray,
    sequences: np.ndarray,
) -> np.ndarray:
    """``positions`` has a row for each row of ``values``, which move, and then the anchors, which do not."""
    free = {"mean": positions[: len(values)]}
    anchors = positions[len(values) :]
    for _ in range(ROUNDS):
        target = jax.device_put(embedder.target(free["mean"], values, inputs))
        # A new recording differs from the training rows by more than their noise. Its cells count for that much
        # less, or they would overrule the dynamics.
        misfit = np.asarray(score_rows(target, free["mean"])[1])
        totals = [np.bincount(sequences, weights) for weights in ((~np.isnan(values)).sum(1), misfit)]
        trust = np.minimum(1, totals[0] / (totals[1] + 1e-300))[sequences]
        objective = partial(
            _objective, prior, anchors=anchors, target=target, trust=trust, params=params, arrays=arrays
        )
        free = maximize(objective, Coordinates(free, lambda path: embedder.reach), "lbfgsb", STEPS).params
    return free["mean"]
