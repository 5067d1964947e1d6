"""Placing new rows: each maximizes the predictive density of its observed cells, alone and with no randomness."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from dimred_cli.fitting.starts.compute import median_spacing
from dimred_cli.gp.arrays import Array, chunk_size, map_chunks, map_close_chunks
from dimred_cli.gp.compiling import compiled
from dimred_cli.gp.objective import with_observed
from dimred_cli.gp.predictors import Predictor, Scorer
from dimred_cli.gp.solvers.base import Inputs
from dimred_cli.placing.bfgs import climb

CHUNK = 128
MOST_STEPS = 100
# The step of a finite difference, as a share of the reach.
DIFFERENCE = 1e-3
# The steps for each dimension that tell a row's peaks apart, and bring most rows to theirs.
FEW_STEPS = 3
# In more dimensions than this, a peak is about as far from its start as the start's neighbors are.
CROWDED_DIMS = 3
# Starts this close, in units of the reach, lead to the same peak.
SAME_PEAK = 0.25
# A row that has moved further than this goes on with the training rows around where it then stands.
OFF_CENTER = 0.5

Views = Sequence[tuple[Predictor, np.ndarray | slice]]  # each with its columns of the cells


class Peaks(NamedTuple):
    """Where rows have climbed to, and how they score there."""

    points: Array
    unfinished: Array
    density: Array
    error: Array
    gradient: Array


class RowObjective(NamedTuple):
    """What is maximized, for a chunk of rows."""

    scorers: list[Scorer]
    inputs: Array | None  # (rows, observed inputs)
    prior_precision: float  # of a zero-mean Gaussian prior; 0 for none

    def score(self, points: Array) -> tuple[Array, Array]:
        full = with_observed(Inputs(points), self.inputs).mean
        densities, errors = zip(*(scorer.score(full) for scorer in self.scorers), strict=True)
        return sum(densities), sum(errors)

    @compiled()
    def evaluate(self, points: Array) -> tuple[Array, Array, tuple[Array, Array, Array]]:
        """Each row's log posterior and its gradient, and then ``score`` and the gradient again, as extras."""
        density, vjp, error = jax.vjp(self.score, points, has_aux=True)
        value = density - self.prior_precision * (points**2).sum(1) / 2
        gradient = vjp(jnp.ones_like(value))[0] - self.prior_precision * points
        return value, gradient, (density, error, gradient)

    @compiled()
    def climb(self, starts: Array, reach: Array, box: Array, steps: int) -> Peaks:
        points, unfinished, extras = climb(self.evaluate, starts, reach, box, steps)
        return Peaks(points, unfinished, *extras)


score_rows = compiled()(RowObjective.score)  # for callers that need no gradient


@dataclass(frozen=True)
class Embedder:
    """
    Finds the positions of new rows, and their uncertainty.

    ``screening`` are the same predictors as ``views``, or cheaper ones, that choose among the
    starts. ``reach`` is a safe step along each dimension. Rows stay in ``box``, (2, dims): off the map the
    prediction fades to the mean, which would attract every faint row.
    """

    views: Views
    screening: Views
    reach: np.ndarray
    box: np.ndarray
    deviation: np.ndarray  # (dims,): the training rows' deviation
    prior_precision: float

    @classmethod
    def build(
        cls, views: Views, screening: Views, training: Inputs, units: np.ndarray, prior_precision: float
    ) -> Self:
        """The embedder of a map with these ``training`` positions, and lengthscales of ``units``."""
        points, reach = training.mean, np.empty(0)
        if points.size:  # the typical distance from a training row to the seventh nearest other
            spacing = median_spacing(points / units, rank=7, sample=32)
            reach = np.minimum(max(spacing, 1e-6) * units, points.std(0) + 1e-6)
        box = np.stack([points.min(0) - reach, points.max(0) + reach])
        variance = points.var(0) + (0 if training.variance is None else training.variance.mean(0))
        return cls(views, screening, reach, box, np.sqrt(variance) + 1e-12, prior_precision)

    def objective(self, points: np.ndarray, values: np.ndarray, inputs: np.ndarray) -> RowObjective:
        observed = inputs if inputs.shape[1] else None
        full = with_observed(Inputs(points), observed).mean
        scorers = [predictor.scorer(full, values[:, columns]) for predictor, columns in self.views]
        return RowObjective(scorers, observed, self.prior_precision)

    def _climb(
        self,
        starts: np.ndarray,
        rows: np.ndarray,
        values: np.ndarray,
        inputs: np.ndarray,
        steps: int,
        size: int,
    ) -> Peaks:
        """The peaks above ``starts``, each of which is for one of these ``rows``."""

        def chunk(points: np.ndarray, rows: np.ndarray) -> Peaks:
            objective = self.objective(points, values[rows], inputs[rows])
            return objective.climb(points, self.reach, self.box, steps)

        return map_close_chunks(chunk, size, starts / self.reach, starts, rows)

    def _distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.linalg.norm((first - second) / self.reach, axis=-1)

    def place(
        self, starts: np.ndarray, values: np.ndarray, inputs: np.ndarray, total_rows: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """
        Each row's position and its log density there. Each of its ``starts``, (rows, starts, dims), climbs to a
        peak of the density, and the peak that reconstructs the row best wins: ranking by height would favor the
        empty parts of the map, whose variance excuses an unusual row. If these rows are part of ``total_rows``, they
        go in chunks of the size that suits that many, so that every part uses the same compiled code.
        """
        size = chunk_size(max(len(values), total_rows), values.shape[1], CHUNK)
        # The index of a format 1 file gives one start. There is then nothing to choose, and the peak is near.
        if starts.shape[1] == 1 and starts.shape[2] <= CROWDED_DIMS:
            found = self._climb(starts[:, 0], np.arange(len(starts)), values, inputs, MOST_STEPS, size)
            return found.points, found.density
        few, screener = FEW_STEPS * starts.shape[-1], replace(self, views=self.screening)
        tried = ~np.tril(self._distances(starts[:, :, None], starts[:, None]) < SAME_PEAK, -1).any(-1)
        rows, starts = tried.nonzero()[0], starts[tried]
        peaks = screener._climb(starts, rows, values, inputs, few, size)

        def go_on(going: np.ndarray, steps: int) -> None:
            if going.any():
                found = self._climb(peaks.points[going], rows[going], values, inputs, steps, size)
                for old, new in zip(peaks, found, strict=True):
                    old[going] = new

        def winners() -> np.ndarray:
            order = np.lexsort((peaks.error, rows))
            return order[np.diff(rows[order], prepend=-1) > 0]

        if any(predictor.is_local for predictor, _ in self.screening):  # then only the winners go on
            best = winners()
            rows, peaks = rows[best], Peaks(*(part[best] for part in peaks))
            has_moved = self._distances(peaks.points, starts[best]) > OFF_CENTER
            is_stand_in = any(
                one[0] is not other[0] for one, other in zip(self.views, self.screening, strict=True)
            )
            go_on(peaks.unfinished | has_moved | is_stand_in, few)
        # A chunk takes as long as its slowest row, so the slow ones are gathered for the long climb.
        go_on(peaks.unfinished.copy(), MOST_STEPS)
        best = winners()
        return peaks.points[best], peaks.density[best]

    def log_density(self, points: np.ndarray, values: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        def chunk(*rows: np.ndarray) -> Array:
            return score_rows(self.objective(*rows), rows[0])[0]

        return map_chunks(chunk, chunk_size(len(values), values.shape[1], CHUNK), points, values, inputs)

    def covariance_roots(self, points: np.ndarray, values: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """
        Square roots, (rows, dims, dims), of the positions' covariances by Laplace's approximation.
        No row is less certain than the map is wide.
        """
        if not points.size:
            return np.empty((*points.shape, points.shape[1]))

        def chunk(*rows: np.ndarray) -> Array:
            # By differences of the gradient, which a climb of no steps gives with nothing more to compile.
            objective, columns = self.objective(*rows), []
            for step in np.diag(DIFFERENCE * self.reach):
                below, above = (
                    objective.climb(rows[0] + move, self.reach, self.box, 0).gradient
                    for move in (-step, step)
                )
                columns.append((np.asarray(below) - np.asarray(above)) / (2 * step.sum()))
            return np.stack(columns, -1)

        size = chunk_size(len(values), values.shape[1], CHUNK)
        precision = map_chunks(chunk, size, points, values, inputs) * np.outer(self.deviation, self.deviation)
        sizes, directions = np.linalg.eigh(np.nan_to_num(precision + precision.mT) / 2)
        return self.deviation[:, None] * directions / np.sqrt(sizes.clip(1))[:, None]
