"""
Filling gaps. A GP's mean at a row's position is sharp on a smooth surface, but it takes the columns' errors for
independent, and free positions make it too sure of itself. So it is blended with a regression among the row's
neighbors on the map. The blend and the width of the error bars are set on training rows held out of the model.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from dimred_cli.fitting.growth import subset
from dimred_cli.fitting.local_regression import regress
from dimred_cli.fitting.run import Run
from dimred_cli.fitting.schedule import Plan, refine
from dimred_cli.gp.nearest import Index

if TYPE_CHECKING:
    from dimred_cli.models.gp_model import GPModel

LEAST_ROWS = 50
HELD_OUT = 200
HIDDEN = 0.2
RELAXED_ROWS, RELAXING_STEPS = 2000, 72
RIDGES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)

Moments = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Blend:
    """For one view: ``share`` of the regression, and a factor on the variance."""

    ridge: float = 1.0
    share: float = 0.0
    widening: float = 1.0

    def mix(self, own: Moments, local: Moments) -> Moments:
        mean, variance = (a + self.share * (b - a) for a, b in zip(own, local, strict=True))
        return mean, variance * self.widening


def _neighbors(model: "GPModel", points: np.ndarray) -> np.ndarray:
    count = int(np.clip(min(model.raw.shape[1], len(model.raw) // 8), 40, 100))
    return Index(model.positions.mean / model.units).nearest(points / model.units, count)


def _best_blend(truth: np.ndarray, own: Moments, locals_: dict[float, Moments]) -> Blend:
    def blend(ridge: float) -> Blend:
        apart = locals_[ridge][0] - own[0]
        return Blend(ridge, float(np.clip((truth - own[0]) @ apart / (apart @ apart + 1e-300), 0, 1)))

    def error(blend: Blend) -> np.ndarray:
        return (blend.mix(own, locals_[blend.ridge])[0] - truth) ** 2

    best = min(map(blend, locals_), key=lambda blend: error(blend).sum())
    ratios = error(best) / best.mix(own, locals_[best.ridge])[1]
    return replace(best, widening=max(float(np.quantile(ratios, 0.95)) / 1.96**2, 1e-6))


def calibrate(model: "GPModel") -> list[Blend]:
    """Hide cells of some training rows, and predict them with the model of the others."""
    blends = [Blend()] * len(model.layout.views)
    if len(model.raw) < LEAST_ROWS or not model.dims or not model.fit.structure.views[0].fills_gaps:
        return blends
    rng = np.random.default_rng(0)
    held, rest = np.split(rng.permutation(len(model.raw)), [min(HELD_OUT, len(model.raw) // 5)])
    fit = subset(model.fit, rest)
    if len(rest) <= RELAXED_ROWS and model.fit.structure.views[0].kind != "bound":
        # The others have shaped themselves around the held rows, and would still give them away.
        fit = refine(fit, Run(), rng, Plan(held=lambda path: path[0] != "latent", steps=RELAXING_STEPS))
    reduced = replace(model, raw=model.raw[rest], fit=fit)
    truth = model.layout.scaling.apply(model.raw[held])
    # Small tables go round several times, with other cells hidden, so that a 95% quantile means something.
    rounds = np.resize(np.arange(len(held)), max(len(held), min(2 * HELD_OUT, 5000 // truth.shape[1])))
    truth, side = truth[rounds], model.fit.data.side.take(held[rounds])
    cells = np.where(rng.random(truth.shape) < HIDDEN, np.nan, truth)
    cells[:, len(model.record.columns) :] = np.nan
    points = reduced.placer.alone(cells, side.inputs)[0]
    placed = ~np.isnan(points[:, 0])
    truth, cells, points, inputs = truth[placed], cells[placed], points[placed], side.take(placed).inputs
    mean, variance = reduced.moments(points, inputs, roots=reduced.placer.roots(points, cells, inputs))
    sets = _neighbors(reduced, points)
    for number, (view, block) in enumerate(zip(model.layout.views, reduced.fit.data.blocks, strict=True)):
        own = cells[:, view.index]
        scored = np.isnan(own) & ~np.isnan(truth[:, view.index]) & ~np.isnan(own).all(1, keepdims=True)
        scored &= model.layout.scaling.varies[view.index]
        if scored.sum() >= 40:
            by_ridge = {ridge: regress(block.values, sets, own, ridge) for ridge in RIDGES}
            blends[number] = _best_blend(
                truth[:, view.index][scored],
                (mean[:, view.index][scored], variance[:, view.index][scored]),
                {ridge: (local[scored], spread[scored]) for ridge, (local, spread) in by_ridge.items()},
            )
    return blends


def refine_gaps(model: "GPModel", points: np.ndarray, cells: np.ndarray, moments: Moments) -> None:
    """Change ``moments`` in each view of which a row has some cells but not all."""
    for number, (view, block) in enumerate(zip(model.layout.views, model.fit.data.blocks, strict=True)):
        gaps = np.isnan(cells[:, view.index])
        rows = np.flatnonzero(gaps.any(1) & ~gaps.all(1))
        if len(rows) and (blend := model.blends[number]) != Blend():
            local = regress(
                block.values, _neighbors(model, points[rows]), cells[rows][:, view.index], blend.ridge
            )
            where = np.ix_(rows, view.columns)
            moments[0][where], moments[1][where] = blend.mix((moments[0][where], moments[1][where]), local)
