"""Placing new rows: each maximizes the predictive density of its observed cells, alone and with no randomness."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dimred_cli.fitting.bfgs import climb
from dimred_cli.gp.arrays import Array, batch, jitted, map_chunks
from dimred_cli.gp.objective import with_observed
from dimred_cli.gp.predictors import Predictor, Scorer
from dimred_cli.gp.solvers.base import Inputs

MOST_STEPS = 100
SCOUTING_STEPS = 4  # for each dimension: enough to tell the peaks apart
CROWDED_DIMS = 3  # in more, a peak is about as far from its start as the start's neighbors are


class Target(NamedTuple):
    """What is maximized, for a chunk of rows."""

    scorers: list[Scorer]
    inputs: Array | None  # (rows, observed inputs)
    prior_precision: float  # of a zero-mean Gaussian prior; 0 for none

    def score(self, points: Array) -> tuple[Array, Array]:
        full = with_observed(Inputs(points), self.inputs).mean
        densities, errors = zip(*(scorer.score(full) for scorer in self.scorers), strict=True)
        return sum(densities), sum(errors)

    @jitted
    def evaluate(self, points: Array) -> tuple[Array, Array, tuple[Array, Array]]:
        """Each row's log posterior and its gradient, and then ``score``."""
        density, pull, error = jax.vjp(self.score, points, has_aux=True)
        value = density - self.prior_precision * (points**2).sum(1) / 2
        return value, pull(jnp.ones_like(value))[0] - self.prior_precision * points, (density, error)

    @jitted
    def climb(self, starts: Array, reach: Array, box: Array, steps: int) -> tuple[Array, Array, Array]:
        peaks, (density, error) = climb(self.evaluate, starts, reach, box, steps)
        return peaks, density, error

    @jitted
    def curvature(self, points: Array) -> Array:
        def column(direction: Array) -> Array:
            return jax.jvp(self.evaluate, (points,), (jnp.broadcast_to(direction, points.shape),))[1][1]

        return -jnp.moveaxis(jax.lax.map(column, jnp.eye(points.shape[1])), 0, -1)


score_rows = jax.jit(Target.score)  # for callers that need no gradient


@dataclass(frozen=True)
class Embedder:
    """
    ``views`` are (predictor, columns of the values), and ``scouts`` the same or cheaper ones that choose among the
    starts. ``reach`` is a safe step along each dimension. Rows stay in ``box``, (2, dims): off the map the
    prediction fades to the mean, which would attract every faint row.
    """

    views: Sequence[tuple[Predictor, np.ndarray | slice]]
    scouts: Sequence[tuple[Predictor, np.ndarray | slice]]
    reach: np.ndarray
    box: np.ndarray
    prior_precision: float

    def target(self, points: np.ndarray, values: np.ndarray, inputs: np.ndarray) -> Target:
        observed = inputs if inputs.shape[1] else None
        full = with_observed(Inputs(points), observed).mean
        scorers = [predictor.scorer(full, values[:, columns]) for predictor, columns in self.views]
        return Target(scorers, observed, self.prior_precision)

    def _best(
        self, starts: np.ndarray, values: np.ndarray, inputs: np.ndarray, steps: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of the peaks above each row's ``starts``, the one with the least error, and its log density."""

        def chunk(own: np.ndarray, rows: np.ndarray) -> tuple:
            return self.target(own, values[rows], inputs[rows]).climb(own, self.reach, self.box, steps)

        rows = np.repeat(np.arange(len(starts)), starts.shape[1])
        peaks, densities, errors = map_chunks(chunk, _chunk_size(values), starts.reshape(len(rows), -1), rows)
        errors = np.nan_to_num(errors, nan=np.inf).reshape(starts.shape[:2])
        best = np.ravel_multi_index((np.arange(len(starts)), errors.argmin(1)), errors.shape)
        return peaks[best], densities[best]

    def place(
        self, starts: np.ndarray, values: np.ndarray, inputs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """
        Each row's position and its log density there. Each of its ``starts``, (rows, starts, dims), climbs to a
        peak of the density, and the peak that reconstructs the row best wins: ranking by height would favor the
        empty parts of the map, whose variance excuses an unusual row.
        """
        tries, dims = starts.shape[1:]
        local = any(predictor.is_local for predictor, _ in self.scouts)
        if local and (tries > 1 or dims > CROWDED_DIMS):
            # The winner goes on with the neighbors of where it then stands.
            winners, _ = replace(self, views=self.scouts)._best(starts, values, inputs, SCOUTING_STEPS * dims)
            starts = winners[:, None]
        return self._best(starts, values, inputs, MOST_STEPS)

    def log_density(self, points: np.ndarray, values: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        return map_chunks(
            lambda *own: score_rows(self.target(*own), own[0])[0], _chunk_size(values), points, values, inputs
        )

    def precisions(self, points: np.ndarray, values: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """Laplace's approximation, (rows, dims, dims): the curvature of each row's density at its point."""
        return map_chunks(
            lambda *own: self.target(*own).curvature(own[0]), _chunk_size(values), points, values, inputs
        )


def _chunk_size(values: np.ndarray) -> int:
    """One of two sizes, so that a model compiles each function at most twice."""
    return 8 if len(values) <= 8 else batch(128)
