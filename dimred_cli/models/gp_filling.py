"""
Filling gaps. A GP's mean at a row's best position is sharp on a smooth surface. But it takes the columns' errors
for independent, knows nothing of the other places where the row might be, and with free positions is too sure of
itself. So it is blended with a regression among the training rows at the row's likely positions. The blend and
the width of the error bars are set on training rows that are held out of the model.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from dimred_cli.fitting.growth import subset
from dimred_cli.fitting.local_regression import regress
from dimred_cli.fitting.run import Run
from dimred_cli.fitting.schedule import Plan, refine
from dimred_cli.gp.nearest import Index
from dimred_cli.models.gp_layout import TARGETS

if TYPE_CHECKING:
    from dimred_cli.models.gp_model import GPModel

LEAST_ROWS = 50
LEAST_CELLS = 40
HELD_OUT = 200
HIDDEN = 0.2
RELAXED_ROWS, RELAXING_STEPS = 2000, 72
RIDGES = (0.01, 0.1, 0.3, 1.0, 3.0, 30.0)

Moments = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Blend:
    """``share`` of the regression with this ``ridge``, and factors on the variance, for each column."""

    ridge: float
    share: float
    widening: np.ndarray | float = 1.0

    def mix(self, own: Moments, local: Moments) -> Moments:
        mean, variance = (a + self.share * (b - a) for a, b in zip(own, local, strict=True))
        return mean, variance * self.widening


def _best_blend(truth: np.ndarray, own: Moments, by_ridge: dict[float, Moments]) -> Blend:
    """On the cells of ``truth`` that are not NaN."""

    def blend(ridge: float) -> Blend:
        apart = (by_ridge[ridge][0] - own[0]) * ~np.isnan(truth)
        return Blend(
            ridge, float(np.clip(np.nansum((truth - own[0]) * apart) / (np.sum(apart**2) + 1e-300), 0, 1))
        )

    def error(blend: Blend) -> np.ndarray:
        return (blend.mix(own, by_ridge[blend.ridge])[0] - truth) ** 2

    best = min(map(blend, by_ridge), key=lambda blend: np.nansum(error(blend)))
    ratios = error(best) / best.mix(own, by_ridge[best.ridge])[1] + 1e-12
    # Columns may differ by orders of magnitude, so each is drawn toward the common factor in logarithms.
    common, counts = np.nanmean(ratios), (~np.isnan(ratios)).sum(0)
    relative = (np.nansum(ratios, 0) / np.maximum(counts, 1) / common).clip(1e-6) ** (counts / (counts + 5))
    return replace(best, widening=relative * np.nanquantile(ratios / relative, 0.95) / 1.96**2)


class Filler:
    """Works on standardized cells. Each view has one blend for scattered gaps and one for its absence."""

    def __init__(self, model: "GPModel") -> None:
        self.model = model
        self._blends: dict[tuple[int, bool], Blend | None] = {}

    @cached_property
    def _by_reconstruction(self) -> Index:
        model = self.model
        mean = model.moments(model.positions.mean, model.fit.data.side.inputs)[0]
        return Index((mean * model.placer.weights).astype(model.training_cells.dtype))

    def _sets(self, points: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Half are beside the best position; half are wherever the map explains the observed cells best."""
        model = self.model
        half = int(np.clip(min(model.raw.shape[1], len(model.raw) // 8), 40, 100)) // 2
        beside = Index(model.positions.mean / model.units).nearest(points / model.units, half)
        anywhere = self._by_reconstruction.nearest(
            np.nan_to_num(cells) * model.placer.weights, half, ~np.isnan(cells)
        )
        return np.hstack([beside, anywhere])

    @cached_property
    def _reduced(self) -> tuple["Filler", np.ndarray]:
        """The filler of a model without some of the training rows, and those rows."""
        model, rng = self.model, np.random.default_rng(0)
        held, rest = np.split(rng.permutation(len(model.raw)), [min(HELD_OUT, len(model.raw) // 5)])
        fit = subset(model.fit, rest)
        if len(rest) <= RELAXED_ROWS and fit.structure.views[0].kind != "bound":
            # The others have shaped themselves around the held rows, and would still give them away.
            fit = refine(fit, Run(), rng, Plan(held=lambda path: path[0] != "latent", steps=RELAXING_STEPS))
        # Narrow tables go round twice or more, with other cells hidden, so that a 95% quantile means something.
        trials = np.resize(held, max(len(held), min(2 * HELD_OUT, 5000 // model.raw.shape[1])))
        return Filler(replace(model, raw=model.raw[rest], fit=fit, atlas=None)), trials

    def _calibrate(self, number: int, absent: bool) -> Blend | None:
        model, (reduced, trials) = self.model, self._reduced
        truth = model.layout.scaling.apply(model.raw[trials])
        scored = np.zeros(model.raw.shape[1], bool)
        scored[model.layout.views[number].index] = True
        hidden = scored & (absent | (np.random.default_rng(0).random(truth.shape) < HIDDEN))
        cells = np.where(hidden, np.nan, truth)
        cells[:, len(model.record.columns) :] = np.nan
        usable = ~np.isnan(cells).all(1)
        truth = truth[usable]
        cells = cells[usable]
        inputs = model.fit.data.side.take(trials[usable]).inputs
        scored = hidden[usable] & ~np.isnan(truth) & model.layout.scaling.varies
        if scored.sum() < LEAST_CELLS:
            return None
        points = reduced.model.placer.alone(cells, inputs)[0]
        mean, variance = reduced.model.moments(
            points, inputs, roots=reduced.model.placer.roots(points, cells, inputs)
        )
        sets = reduced._sets(points, cells)
        own = model.layout.views[number].index
        locals_ = {ridge: regress(reduced.model.training_cells, sets, cells, ridge) for ridge in RIDGES}
        by_ridge = {ridge: (local[:, own], spread[:, own]) for ridge, (local, spread) in locals_.items()}
        return _best_blend(
            np.where(scored, truth, np.nan)[:, own], (mean[:, own], variance[:, own]), by_ridge
        )

    def _improve_view(
        self, number: int, absent: bool, points: np.ndarray, cells: np.ndarray, moments: Moments
    ) -> None:
        """In the rows that lack the whole view if ``absent``, and else in those that lack part of it."""
        model, view = self.model, self.model.layout.views[number]
        gaps = np.isnan(cells[:, view.index]) & ~np.isnan(points).any(1, keepdims=True)
        rows = np.flatnonzero(gaps.any(1) & (gaps.all(1) == absent))
        if not len(rows):
            return
        if (number, absent) not in self._blends:
            self._blends[number, absent] = self._calibrate(number, absent)
        if blend := self._blends[number, absent]:
            sets = self._sets(points[rows], cells[rows])
            mean, variance = regress(model.training_cells, sets, cells[rows], blend.ridge)
            where = np.ix_(rows, view.columns)
            own = moments[0][where], moments[1][where]
            moments[0][where], moments[1][where] = blend.mix(
                own, (mean[:, view.index], variance[:, view.index])
            )

    def improve(self, points: np.ndarray, cells: np.ndarray, moments: Moments) -> None:
        """
        Change ``moments`` in the views that have gaps. Correlated outputs need no help, and held-out frames of
        a time series would be given away by the frames beside them, so those models are left as they are.
        """
        model = self.model
        if not (model.dims and model.fit.structure.views[0].fills_gaps and model.places_rows_alone):
            return
        for number, view in enumerate(model.layout.views):
            if view.name != TARGETS and len(model.raw) >= LEAST_ROWS:
                for absent in (False, True):
                    self._improve_view(number, absent, points, cells, moments)
        # With fewer cells than dimensions a row could be almost anywhere, which no held-out row was.
        unknown = 1 - (~np.isnan(cells)).sum(1, keepdims=True) / model.dims
        if (unknown > 0).any():
            np.maximum(moments[1], unknown * model.training_cells.var(0), out=moments[1])
