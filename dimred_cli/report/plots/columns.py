"""The ``columns`` plot: a small map for each column, colored by what the model decodes there."""

import math
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from dimred_cli.errors import DimredError, UsageError
from dimred_cli.models.model import Model
from dimred_cli.options.declare import LINEAR_METHODS
from dimred_cli.report.map.coloring import NEUTRAL, PALETTE, plain
from dimred_cli.report.map.images import value_range
from dimred_cli.report.map.plane import (
    Plane,
    grid_side,
    plane_of,
    relative_deviation,
    remoteness,
    sampled_points,
    shown_axes,
)
from dimred_cli.report.map.style import INK, MUTED, SCALE, Named, describe, mark, panels, set_heading
from dimred_cli.report.map.surface import Survey, decode_at
from dimred_cli.report.request import PlotOptions

SHOWN, SHOWN_SIDE_BY_SIDE, MOST_PANELS = 12, 4, 60
MOST_DOTS = 1500
FAINTEST = 0.04  # the opacity where the model knows nothing


@dataclass(frozen=True)
class ColumnMap:
    """``mean`` is (lines, side, 1) on the plane's grid, or has a layer for each of a category's ``classes``."""

    mean: np.ndarray
    std: np.ndarray
    opacity: np.ndarray  # (lines, side)
    at_rows: np.ndarray  # the values where the rows are, which set the color scale
    classes: tuple[str, ...]
    is_share: bool


def columns(models: Named, data: None, options: PlotOptions) -> Figure:
    """One model's panels fill a grid. Several models get a line each, with the same columns on the same scales."""
    planes = [plane_of(model, model.record.positions, shown_axes(model, options.axes)) for _, model in models]
    surveys = [Survey.of(model, plane.axes) for (_, model), plane in zip(models, planes, strict=True)]
    names = _chosen(models, surveys, options)
    lines = [
        _column_maps(model, plane, survey, names)
        for (_, model), plane, survey in zip(models, planes, surveys, strict=True)
    ]
    across = len(names) if len(models) > 1 else max(3, math.ceil(math.sqrt(len(names) * 4 / 3)))
    width = 6.0 if len(names) == 1 else 3.7
    figure, frames = panels(len(models) * len(names), (width, 0.85 * width), across)
    for index, frame in enumerate(frames):
        line, place = divmod(index, len(names))
        limits = value_range(np.concatenate([maps[place].at_rows for maps in lines]))
        plane = planes[line]
        draw = _draw_panel if len(plane.axes) == 2 else _draw_curves
        draw(frame, plane, lines[line][place], limits)
        set_heading(frame, plain(names[place], 28), plain(models[line][0], 32) if len(models) > 1 else "")
        grid = frame.get_subplotspec()
        if grid and grid.is_first_col() and len(plane.axes) == 2:
            frame.set_ylabel(plane.names[1], color=MUTED, fontsize=9)
        if grid and (len(models) > 1 or index + grid.get_gridspec().ncols >= len(frames)):
            frame.set_xlabel(plane.names[0], color=MUTED, fontsize=9)
    figure.supxlabel(_caption(models, options), color=MUTED, fontsize=9)
    figure.set_figheight(figure.get_figheight() + 0.5)
    return figure


def _chosen(models: Named, surveys: list[Survey], options: PlotOptions) -> list[str]:
    """The names that ``--columns`` gives, else those that vary most over the first model's map."""
    first = surveys[0]
    if options.columns:
        names = first.named_by(options.columns, models[0][1].record.header)
    else:
        common = set.intersection(*(set(survey.sources) for survey in surveys))
        count = options.count or (SHOWN if len(models) == 1 else SHOWN_SIDE_BY_SIDE)
        names = first.leading(count, common)
    if not names or not all(len(survey.places(name)) for survey in surveys for name in names):
        cause = "the models do not have these columns in common; plot them one at a time"
        raise DimredError(cause if len(models) > 1 else "no column varies over this map")
    if len(names) * len(models) > MOST_PANELS:
        raise UsageError(
            f"one plot holds at most {MOST_PANELS} small maps, not {len(names) * len(models):,}; ask for fewer columns"
        )
    return names


def _column_maps(model: Model, plane: Plane, survey: Survey, names: list[str]) -> list[ColumnMap]:
    side = grid_side(model, plane, 96)
    points = plane.grid(side)
    places = [survey.places(name) for name in names]
    moments = decode_at(model, plane.axes, points, np.concatenate(places))
    parts = np.split(moments, np.cumsum([len(some) for some in places])[:-1], axis=2)
    opacity = _sureness(model, plane.axes, points).clip(FAINTEST).reshape(-1, side)
    maps = []
    for name, some, part in zip(names, places, parts, strict=True):
        is_share = survey.sources[some[0]] in model.record.categories
        at_rows = np.array([0.0, 1.0]) if is_share else np.quantile(survey.mean[:, some], [0.002, 0.998])
        classes = model.record.categories.get(name, ())
        mean, std = part.reshape(2, *opacity.shape, -1)
        maps.append(ColumnMap(mean, std, opacity, at_rows, classes, is_share))
    return maps


def _sureness(model: Model, axes: tuple[int, ...], points: np.ndarray) -> np.ndarray:
    """
    1 where the model is as sure as at most rows, falling to 0 where its deviation is the data's own. A linear model
    is as sure everywhere, so it goes by the distance from the rows.
    """
    if model.record.settings.method in LINEAR_METHODS:
        doubt = (remoteness(model, axes, points, least=0.04) - 1) / 3
    else:
        usual = np.quantile(relative_deviation(model, axes, sampled_points(model, axes, 500)), 0.75) ** 2
        doubt = (relative_deviation(model, axes, points) ** 2 - usual) / max(1 - usual, 0.1)
    return (1 - doubt.clip(0, 1)) ** 2


def _draw_panel(frame: Axes, plane: Plane, column: ColumnMap, limits: tuple[float, float]) -> None:
    pixels = _class_pixels(frame, column) if column.classes else _scale_pixels(frame, column, limits)
    pixels[..., 3] = column.opacity
    frame.imshow(pixels, extent=tuple(plane.limits.ravel()), origin="lower", interpolation="bilinear")
    dots = plane.points[plane.sample(MOST_DOTS)]
    size = float(np.clip(60 / len(dots) ** 0.55, 1, 6))
    frame.scatter(dots[:, 0], dots[:, 1], s=size, c=INK, alpha=0.45, linewidths=0, rasterized=True)
    frame.set(xticks=[], yticks=[], xlim=plane.limits[0], ylim=plane.limits[1])
    frame.set_aspect("equal" if plane.true_to_scale else "auto")
    frame.spines[:].set_visible(True)


def _draw_curves(frame: Axes, plane: Plane, column: ColumnMap, limits: tuple[float, float]) -> None:
    """A map of one dimension leaves the height for the value: a curve in its 95% band, or one for each class."""
    places, (mean,), (std,) = plane.grid(len(column.mean[0]))[:, 0], column.mean, column.std
    drawn = np.argsort(-mean.mean(axis=0))[: len(PALETTE)]
    for color, layer in zip(PALETTE, drawn, strict=False):
        ends = np.column_stack([places, mean[:, layer]])
        steps = np.stack([ends[:-1], ends[1:]], axis=1)
        frame.add_collection(
            LineCollection(list(steps), colors=color, alpha=column.opacity[0, 1:], linewidths=1.6)
        )
    if column.classes:
        _add_legend(frame, [column.classes[layer] for layer in drawn], has_others=False)
    if column.is_share:
        frame.yaxis.set_major_formatter(PercentFormatter(1))
    else:
        frame.fill_between(
            places, *(mean + np.array([-1.96, 1.96]) * std).T, color=PALETTE[0], alpha=0.12, lw=0
        )
    rug = plane.points[plane.sample(MOST_DOTS), 0]
    frame.plot(rug, 0 * rug + 0.02, ".", color=INK, alpha=0.3, ms=2, transform=frame.get_xaxis_transform())
    margin = 0.2 * (limits[1] - limits[0])
    frame.set(xticks=[], xlim=plane.limits[0], ylim=(limits[0] - margin, limits[1] + margin))


def _scale_pixels(frame: Axes, column: ColumnMap, limits: tuple[float, float]) -> np.ndarray:
    """The colors of a number, whose color bar this adds."""
    scale = ScalarMappable(Normalize(*limits), SCALE)
    bar = frame.figure.colorbar(scale, frame.inset_axes((1.03, 0.05, 0.04, 0.9)), ticks=MaxNLocator(4))
    bar.outline.set_visible(False)
    if column.is_share:
        bar.formatter = PercentFormatter(1)
    return scale.to_rgba(column.mean[..., 0])


def _class_pixels(frame: Axes, column: ColumnMap) -> np.ndarray:
    """The colors of a category's likeliest class, whose legend this adds. Those with the least ground are gray."""
    likeliest = column.mean.argmax(axis=-1)
    ground = np.bincount(likeliest.ravel(), column.opacity.ravel(), len(column.classes))
    named = sorted(code for code in np.argsort(-ground)[: len(PALETTE)] if ground[code])
    colors = np.tile(to_rgba_array(NEUTRAL), (len(ground), 1))
    colors[named] = to_rgba_array(PALETTE)[: len(named)]
    _add_legend(frame, [column.classes[code] for code in named], bool(np.count_nonzero(ground) > len(named)))
    return colors[likeliest]


def _add_legend(frame: Axes, names: list[str], has_others: bool) -> None:
    entries = [(mark(color, "s"), plain(name, 14)) for color, name in zip(PALETTE, names, strict=False)]
    entries += [(mark(NEUTRAL, "s"), "others")] * has_others
    frame.legend(
        *zip(*entries, strict=True), loc="upper left", bbox_to_anchor=(1, 1), borderaxespad=0, handletextpad=0
    )


def _caption(models: Named, options: PlotOptions) -> str:
    name, model = models[0]
    linear = {other.record.settings.method in LINEAR_METHODS for _, other in models}
    faded = " or ".join(
        "far from the rows" if kind else "where the model is unsure" for kind in sorted(linear)
    )
    parts = [f"{plain(name)} · {describe(model)}"] if len(models) == 1 else []
    parts += [] if options.columns else ["the columns that vary most"]
    parts += [model.units] if model.units else []
    return f"Decoded values, faded {faded}. Dots are training rows.\n{' · '.join(parts)}"
