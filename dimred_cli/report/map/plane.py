"""The two latent dimensions on show, and what the model says across them. NumPy alone."""

from dataclasses import dataclass, replace

import numpy as np

from dimred_cli.columns.classes import class_names
from dimred_cli.errors import UsageError
from dimred_cli.evaluation.results import relevance_shares
from dimred_cli.models.model import Model
from dimred_cli.numerics.blocks import row_blocks
from dimred_cli.options.declare import LINEAR_METHODS
from dimred_cli.report.map.coloring import series_columns
from dimred_cli.tables.rows import Rows

CELLS_PER_CALL = 8_000_000  # of decoded rows, so that a wide table's grid is never in memory at once
RANDOM_HEIGHT = "the height is random"


@dataclass(frozen=True)
class Plane:
    """``points`` is (rows, 2), NaN for an empty row. ``limits`` is [[left, right], [bottom, top]]."""

    axes: tuple[int, ...]
    points: np.ndarray
    limits: np.ndarray
    names: list[str]
    true_to_scale: bool

    @property
    def drawn(self) -> np.ndarray:
        """Which rows have a place."""
        return np.isfinite(self.points).all(axis=1)

    def grid(self, side: int) -> np.ndarray:
        """The cell centers of a grid over the latent axes, from the bottom left."""
        return grid_points(self.limits[: len(self.axes)], side)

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


def plane_of(model: Model, positions: np.ndarray, axes: tuple[int, ...], square: bool = False) -> Plane:
    """
    The ``positions`` on these axes. With one axis the height is random, so that it shows no groups that the model
    did not find. The rows of a time series rise one by one instead.
    """
    points, count = positions[:, axes], len(positions)
    names = axis_names(model, axes)
    if len(axes) == 1:
        is_series = bool(all_paths(model))
        height = np.arange(1.0, count + 1) if is_series else np.random.default_rng(0).random(count)
        points = np.column_stack([points, height])
        names.append("row" if is_series else RANDOM_HEIGHT)
    span = value_spans(points)
    true_to_scale = len(axes) == 2 and span.max() <= 4 * span.min()
    if true_to_scale:  # a long, thin map gets more margin at its sides, so that the frame is never a sliver
        span = np.maximum(span, (1 if square else 0.7) * span.max())
    middle, half = (np.nanmin(points, axis=0) + np.nanmax(points, axis=0)) / 2, 0.55 * span
    limits = np.column_stack([middle - half, middle + half])
    return Plane(axes, points, limits, names, bool(true_to_scale))


def axis_names(model: Model, axes: tuple[int, ...]) -> list[str]:
    """z1, z2 and so on, each with its share of the variance if it is a principal component."""
    shares = model.explained_variance_ratio()
    return [
        f"z{axis + 1}" + ("" if shares is None else f" ({shares[axis]:.1%} of the variance)") for axis in axes
    ]


def placed_rows(model: Model) -> Rows:
    """The training rows that have a position."""
    rows = model.record.carried_rows
    return rows.take(np.flatnonzero(np.isfinite(rows.values).all(axis=1)))


def sampled_points(model: Model, axes: tuple[int, ...], most: int) -> np.ndarray:
    """A seeded choice of the training rows' places on these axes."""
    return np.random.default_rng(0).permutation(placed_rows(model).values[:, axes])[:most]


def remoteness(model: Model, axes: tuple[int, ...], points: np.ndarray, least: float = 0.01) -> np.ndarray:
    """
    Each point's distance to its third nearest training row, over the 90th percentile of that distance among the rows
    themselves. So above 1 is remote. The divisor is at ``least`` this share of the map's width and height.
    """
    from scipy.spatial import KDTree

    rows = sampled_points(model, axes, 3000)
    span = value_spans(rows)
    tree, rank = KDTree(rows / span), min(3, len(rows) - 1)
    usual = np.quantile(tree.query(rows / span, [rank + 1])[0], 0.9)
    return tree.query(points / span, [rank])[0][:, 0] / max(usual, least)


def value_spans(points: np.ndarray) -> np.ndarray:
    """The points' extent along each axis, or 1 where they have none."""
    span = np.nanmax(points, axis=0) - np.nanmin(points, axis=0)
    return np.where(span > 0, span, 1.0)


def lift(model: Model, axes: tuple[int, ...], points: np.ndarray, skip: int = 0) -> Rows:
    """
    Whole latent rows at ``points`` of the shown dimensions. What is not shown (other dimensions,
    inputs) comes from the training rows nearby: a flat slice through the middle would miss the data.
    The ``skip`` nearest rows have no say.
    """
    placed = placed_rows(model)
    if model.dims == len(axes) and not model.side_columns:
        return Rows(points[:, np.argsort(axes)], placed.columns)
    from scipy.spatial import KDTree

    ranks = list(range(1, len(placed) + 1)[skip : skip + 8])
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


def grid_side(model: Model, plane: Plane, wanted: int) -> int:
    """How many cells across a grid can be decoded in a few seconds. The exact solver pays rows² for each."""
    side = min(wanted, max(32, 200_000 // max(model.dense_rows, 1)))
    return side if len(plane.axes) == 2 else min(side**2, 1000)


def relative_deviation(model: Model, axes: tuple[int, ...], points: np.ndarray) -> np.ndarray:
    """The predictive deviation at each point, over all the columns, as a share of the data's own deviation."""
    latent = lift(model, axes, points)
    blocks = row_blocks(len(latent), len(model.columns), CELLS_PER_CALL)
    return np.concatenate([model.relative_deviation(latent.take(block)) for block in blocks])


def uncertainty(model: Model, plane: Plane) -> np.ndarray | None:
    """
    The ``relative_deviation`` at the cell centers of a grid that fills the plane's limits, bottom row first.
    ``None`` for the linear methods, where it is the same everywhere.
    """
    if model.record.settings.method in LINEAR_METHODS:
        return None
    side = grid_side(model, plane, 64)
    return relative_deviation(model, plane.axes, plane.grid(side)).reshape(-1, side)


def shade_meaning(low: float, high: float) -> str:
    """The key to a ground that is shaded between these values of ``uncertainty``."""
    low_text, high_text = (f"{float(f'{100 * share:.2g}'):g}%" for share in (low, high))
    return f"darker is less certain: a deviation of {low_text} to {high_text} of the data's"


def all_paths(model: Model, new: Rows | None = None) -> list[np.ndarray]:
    """The ``sequence_paths`` of the training rows and of ``new`` rows, which are numbered after them."""
    paths, trained = sequence_paths(model, model.record.carried_rows), len(model.record.positions)
    return paths + ([] if new is None else [trained + path for path in sequence_paths(model, new)])


def sequence_paths(model: Model, rows: Rows) -> list[np.ndarray]:
    """For a time-series model, the indices of each sequence in ``rows`` in time order."""
    sequence, time = series_columns(model)
    if not (model.record.settings.dynamics or time):
        return []
    order = np.argsort(rows.numbers(time), kind="stable") if time in rows.carried else np.arange(len(rows))
    if sequence not in rows.carried:
        return [order]
    codes = np.unique(class_names(rows, sequence), return_inverse=True)[1]
    order = order[np.argsort(codes[order], kind="stable")]
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
