"""
Filling gaps. A GP's mean at a row's best position is sharp on a smooth surface. But it takes the columns' errors
for independent, knows nothing of the other places where the row might be, and with free positions is too sure of
itself. So it is blended with a regression among the training rows at the row's likely positions. The blend and
the width of the error bars are set on training rows that are held out of the model.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from dimred_cli.gp.nearest import Index
from dimred_cli.placing.decoding import Moments
from dimred_cli.placing.local_regression import regress

LEAST_ROWS = 50
LEAST_CELLS = 40
HELD_OUT = 200
HIDDEN = 0.2
RIDGES = (0.01, 0.1, 0.3, 1.0, 3.0, 30.0)


@dataclass(frozen=True)
class Blend:
    """``share`` of the regression with this ``ridge``, and factors on the variance, for each column."""

    ridge: float
    share: float
    widening: np.ndarray | float = 1.0

    def mix(self, decoded: Moments, local: Moments) -> Moments:
        mean, variance = (a + self.share * (b - a) for a, b in zip(decoded, local, strict=True))
        return mean, variance * self.widening


def _best_blend(truth: np.ndarray, decoded: Moments, by_ridge: dict[float, Moments]) -> Blend:
    """The blend with the least error on the cells of ``truth`` that are not NaN, widened to cover 95% of them."""

    def blend(ridge: float) -> Blend:
        apart = (by_ridge[ridge][0] - decoded[0]) * ~np.isnan(truth)
        return Blend(
            ridge, float(np.clip(np.nansum((truth - decoded[0]) * apart) / (np.sum(apart**2) + 1e-300), 0, 1))
        )

    def error(blend: Blend) -> np.ndarray:
        return (blend.mix(decoded, by_ridge[blend.ridge])[0] - truth) ** 2

    best = min(map(blend, by_ridge), key=lambda blend: np.nansum(error(blend)))
    ratios = error(best) / best.mix(decoded, by_ridge[best.ridge])[1] + 1e-12
    # Columns may differ by orders of magnitude, so each is drawn toward the common factor in logarithms.
    common, counts = np.nanmean(ratios), (~np.isnan(ratios)).sum(0)
    relative = (np.nansum(ratios, 0) / np.maximum(counts, 1) / common).clip(1e-6) ** (counts / (counts + 5))
    return replace(best, widening=relative * np.nanquantile(ratios / relative, 0.95) / 1.96**2)


@dataclass(frozen=True)
class Neighborhoods:
    """The training ``cells``, with their positions and weighted reconstructions to find a row's neighbors by."""

    cells: np.ndarray
    weights: np.ndarray
    units: np.ndarray
    by_position: Index
    by_reconstruction: Index

    def sets(self, points: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Each row's neighbors: half beside its position, and half wherever the map explains its cells best."""
        half = int(np.clip(min(self.cells.shape[1], len(self.cells) // 8), 40, 100)) // 2
        anywhere = self.by_reconstruction.nearest(np.nan_to_num(cells) * self.weights, half, ~np.isnan(cells))
        return np.hstack([self.by_position.nearest(points / self.units, half), anywhere])


class HeldOut(NamedTuple):
    """Some training rows, and what a model without them makes of any cells: positions and moments."""

    cells: np.ndarray
    inputs: np.ndarray
    predict: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, Moments]]
    neighborhoods: Neighborhoods


@dataclass(frozen=True)
class Filler:
    """Each view has one blend for scattered gaps and one for its absence. Columns past ``width`` are targets."""

    neighborhoods: Neighborhoods
    held_out: HeldOut
    varies: np.ndarray
    width: int
    _blends: dict[tuple[int, bool], Blend | None] = field(default_factory=dict)

    def _calibrate(self, columns: np.ndarray, absent: bool) -> Blend | None:
        held = self.held_out
        in_view = np.isin(np.arange(held.cells.shape[1]), columns)
        hidden = in_view & (absent | (np.random.default_rng(0).random(held.cells.shape) < HIDDEN))
        cells = np.where(hidden, np.nan, held.cells)
        cells[:, self.width :] = np.nan
        usable = ~np.isnan(cells).all(1)
        truth, cells = np.where(hidden & self.varies, held.cells, np.nan)[usable], cells[usable]
        if (~np.isnan(truth)).sum() < LEAST_CELLS:
            return None
        points, (mean, variance) = held.predict(cells, held.inputs[usable])
        sets = held.neighborhoods.sets(points, cells)
        local = {ridge: regress(held.neighborhoods.cells, sets, cells, ridge) for ridge in RIDGES}
        by_ridge = {ridge: (found[0][:, columns], found[1][:, columns]) for ridge, found in local.items()}
        return _best_blend(truth[:, columns], (mean[:, columns], variance[:, columns]), by_ridge)

    def improve(self, columns: np.ndarray, points: np.ndarray, cells: np.ndarray, moments: Moments) -> None:
        """Change ``moments`` in one view's ``columns``, for the rows that have gaps there."""
        gaps = np.isnan(cells[:, columns]) & ~np.isnan(points).any(1, keepdims=True)
        for absent in (False, True):
            rows, key = np.flatnonzero(gaps.any(1) & (gaps.all(1) == absent)), (columns[0], absent)
            if len(rows) and key not in self._blends:
                self._blends[key] = self._calibrate(columns, absent)
            if len(rows) and (blend := self._blends[key]):
                sets = self.neighborhoods.sets(points[rows], cells[rows])
                mean, variance = regress(self.neighborhoods.cells, sets, cells[rows], blend.ridge)
                where = np.ix_(rows, columns)
                decoded = moments[0][where], moments[1][where]
                moments[0][where], moments[1][where] = blend.mix(
                    decoded, (mean[:, columns], variance[:, columns])
                )
