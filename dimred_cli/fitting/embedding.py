"""Placing new rows: each maximizes the predictive density of its observed cells, alone and with no randomness."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dimred_cli.gp.arrays import Array, map_chunks
from dimred_cli.gp.objective import with_observed
from dimred_cli.gp.predictors import Predictor, Scorer
from dimred_cli.gp.solvers.base import Inputs

MOST_STEPS = 100
TOLERANCE = 1e-3  # nats


class Target(NamedTuple):
    """What is maximized, for a chunk of rows."""

    scorers: list[Scorer]
    inputs: Array | None  # (rows, starts, observed inputs)
    prior_precision: Array  # of a zero-mean Gaussian prior; 0 for none

    def score(self, points: Array) -> tuple[Array, Array]:
        full = with_observed(Inputs(points), self.inputs).mean
        densities, errors = zip(*(scorer.score(full) for scorer in self.scorers), strict=True)
        return sum(densities), sum(errors)

    def with_gradient(self, points: Array) -> tuple[Array, Array]:
        value, pull = jax.vjp(lambda z: self.score(z)[0] - self.prior_precision * (z**2).sum(-1) / 2, points)
        return value, pull(jnp.ones_like(value))[0]


@jax.jit
def _polish(target: Target, starts: Array, reach: Array, box: Array) -> tuple[Array, Array, Array]:
    """
    BFGS from every start at once, one evaluation a step, inside a trust radius counted in ``reach`` (per
    dimension). A finished start stands still, so its result does not depend on the others.
    """
    identity, shape = jnp.eye(starts.shape[-1]), starts.shape[:-1]

    def dot(a: Array, b: Array) -> Array:
        return (a * b).sum(-1)

    def times(matrix: Array, vector: Array) -> Array:
        return dot(matrix, vector[..., None, :])

    def step(state: tuple) -> tuple:
        count, points, value, slope, inverse, radius, fresh, active = state
        newton = times(inverse, slope)
        move = newton * jnp.minimum(1, radius / jnp.sqrt(dot(newton, newton) + 1e-300))[..., None]
        trial = jnp.clip(points + move * reach, *box)
        move = (trial - points) / reach
        new_value, new_slope = target.with_gradient(trial)
        new_slope *= reach
        change = slope - new_slope
        curvature = dot(move, change)
        learn = active & (curvature > 1e-12)
        curvature = jnp.where(learn, curvature, 1)
        scaled = identity * (curvature / (dot(change, change) + 1e-300))[..., None, None]
        old = jnp.where(fresh[..., None, None], scaled, inverse)
        bent = times(old, change) / curvature[..., None]
        half = move * ((1 + dot(change, bent)) / (2 * curvature))[..., None] - bent
        update = old + half[..., None] * move[..., None, :] + move[..., None] * half[..., None, :]
        better, length = active & (new_value > value), jnp.sqrt(dot(move, move))
        inverse = jnp.where(
            learn[..., None, None], update, inverse * jnp.where(better, 2, 1)[..., None, None]
        )
        radius = jnp.where(count == 0, radius, jnp.where(better, jnp.clip(2 * length, radius, 4), length / 3))
        points, slope = (jnp.where(better[..., None], a, b) for a, b in ((trial, points), (new_slope, slope)))
        promised = jnp.minimum(dot(slope, times(inverse, slope)), radius * jnp.sqrt(dot(slope, slope)))
        active &= promised > TOLERANCE
        return (
            count + 1,
            points,
            jnp.where(better, new_value, value),
            slope,
            inverse,
            radius,
            fresh & ~learn,
            active,
        )

    # The first step has no slope to follow, and only evaluates the start.
    yes, inverse = jnp.ones(shape, bool), jnp.broadcast_to(identity, shape + identity.shape)
    state = (
        0,
        starts,
        jnp.full(shape, -jnp.inf),
        jnp.zeros_like(starts),
        inverse,
        jnp.full(shape, 0.5),
        yes,
        yes,
    )
    points = jax.lax.while_loop(lambda s: (s[0] <= MOST_STEPS) & s[-1].any(), step, state)[1]
    return points, *target.score(points)


score = jax.jit(Target.score)


@jax.jit
def _curvature(target: Target, points: Array) -> Array:
    def column(direction: Array) -> Array:
        return jax.jvp(
            lambda z: target.with_gradient(z)[1], (points,), (jnp.broadcast_to(direction, points.shape),)
        )[1]

    return -jnp.moveaxis(jax.lax.map(column, jnp.eye(points.shape[-1])), 0, -1)[:, 0]


@dataclass(frozen=True)
class Embedder:
    """
    ``views`` are (predictor, columns of the values), and ``scouts`` the same or cheaper ones that choose
    among the starts. ``reach`` is a safe step along each dimension. Rows stay in
    ``box``, (2, dims): off the map the prediction fades to the mean, which would attract every faint row.
    """

    views: Sequence[tuple[Predictor, np.ndarray | slice]]
    scouts: Sequence[tuple[Predictor, np.ndarray | slice]]
    reach: np.ndarray
    box: np.ndarray
    prior_precision: float

    def target(self, points: np.ndarray, values: np.ndarray, inputs: np.ndarray) -> Target:
        observed = np.repeat(inputs[:, None], points.shape[1], 1) if inputs.shape[1] else None
        full = with_observed(Inputs(points), observed).mean
        scorers = [predictor.scorer(full, values[:, columns]) for predictor, columns in self.views]
        return Target(scorers, observed, np.float64(self.prior_precision))

    def _best(self, starts: np.ndarray, values: np.ndarray, inputs: np.ndarray) -> tuple:
        """
        Each start climbs to a peak of the density. The peak that reconstructs the row best wins: ranking by
        height would favor the empty parts of the map, whose variance excuses an unusual row.
        """
        target = self.target(starts, values, inputs)
        points, densities, errors = map(np.asarray, _polish(target, starts, self.reach, self.box))
        best = np.arange(len(points)), np.nan_to_num(errors, nan=np.inf).argmin(1)
        return points[best], densities[best]

    def place(
        self, starts: np.ndarray, values: np.ndarray, inputs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's position, from its ``starts``, (rows, starts, dims), and its log density there."""
        size = _chunk_size(values)
        found = map_chunks(replace(self, views=self.scouts)._best, size, starts, values, inputs)
        if any(predictor.is_local for predictor, _ in self.scouts):
            # The winner goes on with the neighbors of where it now stands.
            found = map_chunks(self._best, size, found[0][:, None], values, inputs)
        return found

    def log_density(self, points: np.ndarray, values: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        def chunk(own: np.ndarray, cells: np.ndarray, observed: np.ndarray) -> Array:
            return score(self.target(own, cells, observed), own)[0][:, 0]

        return map_chunks(chunk, _chunk_size(values), points[:, None], values, inputs)

    def precisions(self, points: np.ndarray, values: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """Laplace's approximation, (rows, dims, dims): the curvature of each row's density at its point."""

        def chunk(own: np.ndarray, cells: np.ndarray, observed: np.ndarray) -> Array:
            return _curvature(self.target(own, cells, observed), own)

        return map_chunks(chunk, _chunk_size(values), points[:, None], values, inputs)


def _chunk_size(values: np.ndarray) -> int:
    return 4 if len(values) <= 8 else 64
