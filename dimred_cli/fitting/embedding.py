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


class Target(NamedTuple):
    """What is maximized, for a chunk of rows."""

    scorers: list[Scorer]
    inputs: Array | None  # (rows, observed inputs)
    prior_precision: Array  # of a zero-mean Gaussian prior; 0 for none

    def score(self, points: Array) -> tuple[Array, Array]:
        full = with_observed(Inputs(points), self.inputs).mean
        densities, errors = zip(*(scorer.score(full) for scorer in self.scorers), strict=True)
        return sum(densities), sum(errors)

    @jitted
    def evaluate(self, points: Array) -> tuple[Array, Array, Array, Array]:
        """Each row's log posterior and its gradient, and then ``score``."""
        density, pull, error = jax.vjp(self.score, points, has_aux=True)
        value = density - self.prior_precision * (points**2).sum(1) / 2
        return value, pull(jnp.ones_like(value))[0] - self.prior_precision * points, density, error

    @jitted
    def curvature(self, points: Array) -> Array:
        def column(direction: Array) -> Array:
            return jax.jvp(self.evaluate, (points,), (jnp.broadcast_to(direction, points.shape),))[1][1]

        return -jnp.moveaxis(jax.lax.map(column, jnp.eye(points.shape[1])), 0, -1)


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
        return jax.device_put(Target(scorers, observed, np.float64(self.prior_precision)))

    def _climb(
        self, starts: np.ndarray, values: np.ndarray, inputs: np.ndarray, steps: int
    ) -> list[np.ndarray]:
        """The peaks above ``starts``, (rows, starts, dims), with their log densities and errors."""

        def chunk(own: np.ndarray, rows: np.ndarray) -> tuple:
            target = self.target(own, values[rows], inputs[rows])
            peaks = climb(lambda points: target.evaluate(points)[:2], own, self.reach, self.box, steps)
            return peaks, *target.evaluate(peaks)[2:]

        rows = np.repeat(np.arange(len(starts)), starts.shape[1])
        found = map_chunks(chunk, _chunk_size(values), starts.reshape(len(rows), -1), rows)
        return [array.reshape(*starts.shape[:2], *array.shape[1:]) for array in found]

    def place(
        self, starts: np.ndarray, values: np.ndarray, inputs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """
        Each row's position and its log density there. Each of its ``starts`` climbs to a peak of the density, and
        the peak that reconstructs the row best wins: ranking by height would favor the empty parts of the map,
        whose variance excuses an unusual row.
        """
        scouting = any(predictor.is_local for predictor, _ in self.scouts)
        steps = SCOUTING_STEPS * starts.shape[2] if scouting else MOST_STEPS
        peaks, densities, errors = replace(self, views=self.scouts)._climb(starts, values, inputs, steps)
        best = np.arange(len(peaks)), np.nan_to_num(errors, nan=np.inf).argmin(1)
        if not scouting:
            return peaks[best], densities[best]
        # The winner goes on with the neighbors of where it now stands.
        peaks, densities, _ = self._climb(peaks[best][:, None], values, inputs, MOST_STEPS)
        return peaks[:, 0], densities[:, 0]

    def log_density(self, points: np.ndarray, values: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        return map_chunks(
            lambda *own: self.target(*own).evaluate(own[0])[2], _chunk_size(values), points, values, inputs
        )

    def precisions(self, points: np.ndarray, values: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """Laplace's approximation, (rows, dims, dims): the curvature of each row's density at its point."""
        return map_chunks(
            lambda *own: self.target(*own).curvature(own[0]), _chunk_size(values), points, values, inputs
        )


def _chunk_size(values: np.ndarray) -> int:
    """One of two sizes, so that a model compiles each function at most twice."""
    return 8 if len(values) <= 8 else batch(128)
