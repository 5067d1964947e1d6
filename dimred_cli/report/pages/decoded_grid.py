"""
The decoded rows on a grid across the map, between whose points the explorer interpolates. A large map needs a fine
grid, so each point keeps a few principal components of its row in place of every column.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dimred_cli.models.model import Model
from dimred_cli.options.declare import LINEAR_METHODS
from dimred_cli.pca.projection import Projection
from dimred_cli.report.map.plane import Plane, grid_side, lift, placed_rows
from dimred_cli.report.map.surface import Survey, decode_at, each_decoded
from dimred_cli.report.pages.page import packed, size_of

COARSEST, USUAL, FINEST = 24, 160, 400  # points across
OPEN_LINES = 80  # across the parts of the map that have no rows
MOST_DECODED, MOST_KEPT = 100_000_000, 14_000_000  # points times columns, and times components
FEW_COLUMNS, MOST_COMPONENTS = 32, 128  # few columns lose no component
MOST_AXIS_CELLS = 400_000  # components times columns, which large images would pass
MOST_BYTES = 6_000_000  # for the means
MEAN_ERROR = 0.1  # of the usual deviation
LOG_STD_ERROR = 0.02


@dataclass(frozen=True)
class GridCoding:
    """Rows as whole multiples of a few patterns: ``center + codes @ (axes * step * units)``."""

    center: np.ndarray
    units: np.ndarray
    axes: np.ndarray  # (components, columns), orthonormal
    step: float

    @classmethod
    def measure(cls, sample: np.ndarray, units: np.ndarray, error: float) -> Self:
        """The coding that misses ``sample`` by about ``error``, as a root mean square in ``units``."""
        scaled = (sample - sample[0]) / units
        most = int(np.clip(MOST_AXIS_CELLS // len(units), 4, MOST_COMPONENTS))
        found = Projection.fit(scaled, most + 1)
        count = len(found.variances)
        if len(units) > FEW_COLUMNS:
            left = scaled.var(axis=0).sum() - np.cumsum(found.variances)  # after each component
            count = min(1 + int((left / len(units) > error**2).sum()), count, most)
        steps = (
            0.5 * error * math.sqrt(len(units) / count),  # rounding then adds little to the error
            math.sqrt(found.variances[count:].max(initial=0)),  # finer than a dropped component is no use
            np.linalg.norm(scaled, axis=1).max() / 8000,  # no code may pass 16 bits
        )
        axes = found.axes.T[:count].astype(np.float32)
        return cls(sample[0] + found.center * units, units, axes, max(steps) or 1.0)

    def codes(self, values: np.ndarray) -> np.ndarray:
        scores = ((values - self.center) / self.units).astype(np.float32) @ self.axes.T
        return (scores / self.step).round().clip(-32767, 32767).astype(np.int16)

    def values(self, codes: np.ndarray) -> np.ndarray:
        return self.center + codes @ self.axes * self.step * self.units

    def data(self, codes: np.ndarray) -> dict[str, Any]:
        """The coding and its ``codes``, (points, components), in larger steps if they would take too much room."""
        # Each point keeps only its change from the one before, which is small and compresses well.
        changes = packed(np.diff(codes, axis=0, prepend=codes[:1] * 0).T)
        if (excess := size_of(changes) / MOST_BYTES) > 1:
            factor = 1.2 * excess**2
            coarser = (codes / np.float32(factor)).round().astype(np.int16)
            return replace(self, step=factor * self.step).data(coarser)
        return {
            "center": packed(self.center),
            "steps": packed(self.step * self.units),
            "axes": packed(self.axes.T),
            "changes": changes,
        }


def decoded_grid(model: Model, plane: Plane, survey: Survey, columns: np.ndarray) -> dict[str, Any]:
    """The means and deviations of these ``columns`` at the cell centers of as fine a grid as a page can hold."""
    units, some = survey.units[columns], slice(2_000_000 // len(columns) + 50)
    at_rows = np.stack([survey.mean[some, columns], survey.std[some, columns]])
    mean, std = np.hstack([at_rows, decode_at(model, plane.axes, plane.grid(12), columns)])
    usual = np.sqrt(np.mean((at_rows[1] / units) ** 2))
    of_mean = GridCoding.measure(mean, units, MEAN_ERROR * usual / (4 if len(units) <= FEW_COLUMNS else 1))
    of_std = GridCoding.measure(_logs(std), np.ones(len(units)), LOG_STD_ERROR)

    wanted = np.clip(2 * math.isqrt(len(model.record.positions)), USUAL, FINEST)
    if model.record.settings.method in LINEAR_METHODS and model.dims == len(plane.axes):
        wanted = COARSEST  # a flat surface is interpolated exactly
    most = min(MOST_DECODED // len(survey.names), MOST_KEPT // (len(of_mean.axes) + len(of_std.axes)))
    side = grid_side(model, plane, max(COARSEST, min(int(wanted), math.isqrt(most))))

    def coded(mean: np.ndarray, std: np.ndarray) -> np.ndarray:
        return np.hstack([of_mean.codes(mean), of_std.codes(_logs(std))])

    def codes_at(points: np.ndarray) -> np.ndarray:
        return np.vstack(each_decoded(coded, model, plane.axes, points, columns))

    mean_codes, std_codes = np.hsplit(_on_grid(codes_at, plane, side), [len(of_mean.axes)])
    return {
        "across": side,
        "down": len(mean_codes) // side,
        "mean": of_mean.data(mean_codes),
        "logStd": of_std.data(std_codes),
        "addedStd": packed(_added_std(model, plane, columns, of_mean, mean_codes, side)),
    }


def _on_grid(codes_at: Callable[[np.ndarray], np.ndarray], plane: Plane, side: int) -> np.ndarray:
    """
    The codes at every point of the plane's grid. Most of a map is empty, and what is decoded there changes slowly,
    so away from the rows only every few lines are decoded, and the rest interpolated.
    """
    from scipy.ndimage import maximum_filter

    points, dims = plane.grid(side), len(plane.axes)
    if dims == 1 or side <= OPEN_LINES:
        return codes_at(points)
    lines = np.linspace(0, side - 1, OPEN_LINES).round().astype(int)
    rows = np.histogram2d(*plane.points[plane.drawn].T, side, plane.limits)[0].T
    is_decoded = maximum_filter(rows > 0, 3)
    is_decoded[np.ix_(lines, lines)] = True
    found = codes_at(points[is_decoded.ravel()])
    lattice = found[(is_decoded.cumsum() - 1).reshape(side, side)[np.ix_(lines, lines)]]
    weights = np.array([np.interp(range(side), lines, line) for line in np.eye(OPEN_LINES)], np.float32).T
    between = np.tensordot(weights, weights @ lattice, 1)
    codes = np.rint(between, out=between).astype(found.dtype)
    codes[is_decoded] = found
    return codes.reshape(side**2, -1)


def _added_std(
    model: Model, plane: Plane, columns: np.ndarray, coding: GridCoding, codes: np.ndarray, side: int
) -> np.ndarray:
    """
    For each column, how far the page's mean at a row's place is from the model's for that row, which the page's bars
    must cover too. The grid is coarse, and the dimensions that are not shown come from other rows.
    """
    from scipy.ndimage import map_coordinates

    axes, placed = list(plane.axes), placed_rows(model)
    count = np.clip(MOST_DECODED // 25 // len(model.columns), 100, 1000)
    rows = placed.take(np.random.default_rng(0).permutation(len(placed))[:count])
    points, limits = rows.values[:, axes], plane.limits[: len(axes)]
    cells = ((points - limits[:, 0]) / np.ptp(limits, axis=1) * side - 0.5).T[::-1]
    layers = codes.T.reshape(-1, *[side] * len(axes))
    shown = coding.values(np.column_stack([map_coordinates(one, cells, float, order=1) for one in layers]))
    own, lifted, from_others = (
        model.decode(latent).mean[:, columns]
        for latent in (rows, lift(model, plane.axes, points), lift(model, plane.axes, points, skip=1))
    )
    return np.sqrt(np.mean((shown - lifted) ** 2 + (from_others - own) ** 2, axis=0))


def _logs(std: np.ndarray) -> np.ndarray:
    return np.log(std.clip(1e-150))  # a constant column has no deviation
