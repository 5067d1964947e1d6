"""The two latent dimensions on show, and what the model says across them. NumPy alone."""

from dataclasses import dataclass, replace

import numpy as np

from dimred_cli.errors import UsageError
from dimred_cli.evaluation.results import relevance_shares
from dimred_cli.models.answers import decoded
from dimred_cli.models.base import Model
from dimred_cli.options.declare import LINEAR_METHODS
from dimred_cli.report.plots.coloring import Coloring, series_columns
from dimred_cli.tables.rows import Rows

CELLS_PER_CALL = 8_000_000  # of decoded rows, so that a wide table's grid is never in memory at once


@dataclass(frozen=True)
class Plane:
    """``points`` is (rows, 2), NaN for an empty row. ``limits`` is [[left, right], [bottom, top]]."""

    axes: tuple[int, ...]
    points: np.ndarray
    limits: np.ndarray
    names: tuple[str, str]
    true_to_scale: bool

    @property
    def drawn(self) -> np.ndarray:
        """Which rows have a place."""
        return np.isfinite(self.points).all(axis=1)

    def sample(self, most: int) -> np.ndarray:
        """A seeded choice of those rows, in random order."""
        return np.random.default_rng(0).permutation(np.flatnonzero(self.drawn))[:most]


def shown_axes(model: Model, chosen: tuple[int, ...] | None = None) -> tuple[int, ...]:
    """The dimensions to show, from 0: those ``chosen``, else the two that matter most over all views."""
    if chosen:
        if max(chosen) > model.dims:
            raise UsageError(f"--axes asks for z{max(chosen)}, but the model ends at z{model.dims}")
        return tuple(axis - 1 for axis in chosen)
    weight = relevance_shares(model.relevance()).sum(axis=0)
    return tuple(sorted(np.argsort(-weight, kind="stable")[:2].tolist()))


def _height(coloring: Coloring) -> tuple[np.ndarray, str]:
    """What stands in for a second latent dimension: the class, the colored quantity or the row."""
    values = coloring.values
    if len(coloring.classes) > 1:
        jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(values))
        return np.nan_to_num(values, nan=-1) + jitter, coloring.title
    if coloring.continuous and not coloring.dates and np.isfinite(values).all():
        return values, coloring.title
    return np.arange(1.0, len(values) + 1), "row"


def project(positions: np.ndarray, axes: tuple[int, ...], coloring: Coloring, square: bool = False) -> Plane:
    points = positions[:, axes]
    names = [f"z{axis + 1}" for axis in axes]
    if len(axes) == 1:
        height, name = _height(coloring)
        points = np.column_stack([points, height])
        names = [*names, name]
    low = np.nanmin(points, axis=0)
    high = np.nanmax(points, axis=0)
    span = np.where(high > low, high - low, 1.0)
    true_to_scale = len(axes) == 2 and span.max() <= 4 * span.min()
    if true_to_scale:  # a long, thin map gets more margin at its sides, so that the frame is never a sliver
        span = np.maximum(span, (1 if square else 0.7) * span.max())
    middle, half = (low + high) / 2, 0.55 * span
    limits = np.column_stack([middle - half, middle + half])
    return Plane(axes, points, limits, (names[0], names[1]), bool(true_to_scale))


def placed_rows(model: Model) -> Rows:
    """The training rows that have a position."""
    rows = model.record.carried_rows
    return rows.take(np.flatnonzero(np.isfinite(rows.values).all(axis=1)))


def lift(model: Model, axes: tuple[int, ...], points: np.ndarray) -> Rows:
    """
    Whole latent rows at ``points`` of the shown dimensions. What is not shown (other dimensions,
    inputs) comes from the training rows nearby: a flat slice through the middle would miss the data.
    """
    placed = placed_rows(model)
    if model.dims == len(axes) and not model.side_columns:
        return Rows(points[:, np.argsort(axes)], placed.columns)
    from scipy.spatial import KDTree

    ranks = list(range(1, min(8, len(placed)) + 1))
    distance, nearest = KDTree(placed.values[:, axes]).query(points, ranks)
    # The weights reach zero at the last neighbor, so the surface has no steps where the neighbors change.
    weights = (1 - distance / np.maximum(distance[:, -1:], 1e-300)) ** 2 + 1e-9
    values = np.einsum("pk,pkq->pq", weights / weights.sum(axis=1, keepdims=True), placed.values[nearest])
    values[:, axes] = points
    return replace(placed.take(nearest[:, 0]), values=values)


def grid_points(limits: np.ndarray, side: int) -> np.ndarray:
    """The cell centers of a grid over each (first, last) in ``limits``, the first axis running fastest."""
    ticks = [np.linspace(first, last, 2 * side + 1)[1::2] for first, last in limits]
    return np.column_stack([grid.ravel() for grid in np.meshgrid(*ticks)])


def uncertainty(model: Model, plane: Plane) -> np.ndarray | None:
    """
    The predictive deviation (root mean square over the columns) at the cell centers of a grid that fills the
    plane's limits, bottom row first. ``None`` for the linear methods, where it is the same everywhere.
    """
    if model.record.settings.method in LINEAR_METHODS:
        return None
    # The exact solver pays rows² for each point.
    side = 32 if model.dense_rows > 2000 else 64
    grid = lift(model, plane.axes, grid_points(plane.limits[: len(plane.axes)], side))
    step = max(1, CELLS_PER_CALL // len(model.record.columns))
    parts = []
    for start in range(0, len(grid), step):
        std = decoded(model, grid.take(slice(start, start + step)), std=True).std
        assert std is not None
        parts.append(np.sqrt(np.nanmean(std**2, axis=1)))
    return np.concatenate(parts).reshape(-1, side)


def sequence_paths(model: Model, rows: Rows) -> list[np.ndarray]:
    """For a time-series model, the indices of each sequence in ``rows`` in time order."""
    sequence, time = series_columns(model)
    if not (model.record.settings.dynamics or time):
        return []
    order = np.argsort(rows.numbers(time), kind="stable") if time in rows.carried else np.arange(len(rows))
    if sequence not in rows.carried:
        return [order]
    codes = np.unique(rows.carried[sequence], return_inverse=True)[1]
    order = order[np.argsort(codes[order], kind="stable")]
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
