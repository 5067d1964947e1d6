"""Rows on the latent plane: the ``latent`` and ``init`` plots."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from dimred_cli.models.answers import placed
from dimred_cli.models.base import Model
from dimred_cli.report.plots.coloring import MARKERS, PALETTE, Coloring, choose_coloring, plain
from dimred_cli.report.plots.key import add_key, class_tags, row_colors, row_shapes
from dimred_cli.report.plots.plane import Plane, project, sequence_paths, shown_axes, uncertainty
from dimred_cli.report.plots.request import PlotOptions
from dimred_cli.report.plots.samples import as_input
from dimred_cli.report.plots.style import INK, ODD, SHADE, Named, describe, panels, set_heading
from dimred_cli.tables.rows import Rows

MOST_VECTOR_DOTS = 5000  # more are drawn as a picture inside an SVG or PDF, which would otherwise open slowly


def latent(models: Named, new: Rows | None, options: PlotOptions) -> Figure:
    width = 8.2 if len(models) == 1 else 6.2
    flat = all(model.dims == 1 for _, model in models)
    figure, frames = panels(len(models), (width, width * (0.6 if flat else 0.85)))
    for frame, (name, model) in zip(frames, models, strict=True):
        coloring = choose_coloring(model, new, options.color, options.color_scale)
        axes = shown_axes(model, options.axes)
        placement, found = (None, None) if new is None else placed(model, as_input(model, new))
        positions = [model.record.positions, *([placement.position] if placement else [])]
        plane = project(np.vstack(positions), axes, coloring, square=len(models) > 1)
        shade = None if options.shading is False else uncertainty(model, plane)
        if shade is not None:
            extent = tuple(plane.limits.ravel())
            frame.imshow(shade, SHADE, extent=extent, origin="lower", interpolation="bicubic")
        _draw_rows(frame, model, plane, coloring, new)
        odd = plane.points[len(positions[0]) :][found.is_unlike] if found else np.empty((0, 2))
        if len(odd):
            frame.scatter(odd[:, 0], odd[:, 1], s=170, facecolors="none", edgecolors=ODD, linewidths=1.4)
        add_key(frame, plane, coloring, new is not None, shade, len(odd))
        detail = describe(model) + (f" · 2 of {model.dims} dimensions" if model.dims > 2 else "")
        if unplaced := np.count_nonzero(~plane.drawn):
            detail += f" · {unplaced:,} empty, not drawn"
        set_heading(frame, name, detail)
    return figure


def init(models: Named, data: None, options: PlotOptions) -> Figure:
    figure, frames = panels(2 * len(models), (6, 5.4), across=2)
    for before, after, (name, model) in zip(frames[::2], frames[1::2], models, strict=True):
        record = model.record
        assert record.start is not None
        coloring = choose_coloring(model, None, options.color, options.color_scale)
        axes = shown_axes(model, options.axes)
        _draw_rows(before, model, project(record.start, axes, coloring, square=True), coloring, None)
        set_heading(before, "Start", f"--init {plain(str(record.settings.init))}")
        plane = project(record.positions, axes, coloring, square=True)
        _draw_rows(after, model, plane, coloring, None)
        add_key(after, plane, coloring, False, None)
        set_heading(after, f"Fitted: {name}", describe(model))
    return figure


def _draw_rows(frame: Axes, model: Model, plane: Plane, coloring: Coloring, new: Rows | None) -> None:
    trained = len(model.record.positions)
    points, colors = plane.points, row_colors(coloring)
    paths = sequence_paths(model, model.record.carried_rows)
    paths += [] if new is None else [trained + path for path in sequence_paths(model, new)]
    if paths:
        steps = np.concatenate([np.column_stack([path[:-1], path[1:]]) for path in paths])
        lines = LineCollection(points[steps], colors=colors[steps[:, 0]], linewidths=0.9, alpha=0.6, zorder=1)
        lines.set_rasterized(len(steps) > MOST_VECTOR_DOTS)
        frame.add_collection(lines)

    # Shuffled, so that no class hides the others by coming last; rows without a color go underneath.
    order = np.random.default_rng(0).permutation(trained)
    order = order[np.argsort(np.isfinite(coloring.values[order]), kind="stable")]
    shapes = row_shapes(coloring)
    area = float(np.clip(1700 / trained**0.63, 1.2, 55)) * (0.4 if paths else 1)
    for shape in np.unique(shapes[order]):
        rows = order[shapes[order] == shape]
        frame.scatter(
            points[rows, 0],
            points[rows, 1],
            s=area,
            c=colors[rows],
            marker=MARKERS[shape],
            alpha=0.9 if new is None else 0.65,
            edgecolors="white",
            linewidths=0.4 if area > 15 else 0,
            rasterized=trained > MOST_VECTOR_DOTS,
        )
    if new is not None:
        size = float(np.clip(330 / len(new) ** 0.42, 4, 70))
        frame.scatter(
            points[trained:, 0],
            points[trained:, 1],
            s=size,
            c=colors[trained:] if coloring.title else PALETTE[1],
            marker="X",
            edgecolors=INK,
            linewidths=math.sqrt(size) / 12,
            rasterized=len(new) > MOST_VECTOR_DOTS,
        )

    frame.set(xlim=plane.limits[0], ylim=plane.limits[1], xlabel=plane.names[0], ylabel=plain(plane.names[1]))
    frame.set_aspect("equal" if plane.true_to_scale else "auto")
    frame.spines[:].set_visible(True)
    if len(coloring.classes) > 1 and len(plane.axes) == 1:
        frame.set_yticks(range(len(coloring.classes)), [plain(name, 20) for name in coloring.classes])
    elif len(coloring.classes) > 1 and not paths:
        _name_regions(frame, plane, coloring)


def _name_regions(frame: Axes, plane: Plane, coloring: Coloring) -> None:
    """Name each class where it has a dense region to itself, so that color is not the only clue."""
    rows = plane.sample(2000)
    unit = plane.points[rows] / np.ptp(plane.limits, axis=1)
    codes = coloring.values[rows]
    taken: list[np.ndarray] = []
    for code, name in enumerate(class_tags(coloring)):
        members = np.flatnonzero(codes == code)
        if len(members) < 20:  # the name would hide too much of so small a class
            continue
        nearness = np.exp(-((unit[members, None] - unit) ** 2).sum(axis=-1) / (2 * 0.04**2))
        members_near = nearness[:, members].sum(axis=1)
        best = np.argmax(2 * members_near - nearness.sum(axis=1))
        spot = unit[members[best]]
        crowded = any((abs(spot - other) < (0.03 + 0.015 * len(name), 0.04)).all() for other in taken)
        if members_near[best] > 0.6 * nearness[best].sum() and not crowded:
            taken.append(spot)
            badge = {"boxstyle": "round,pad=0.25", "fc": "#FFFFFFE6", "ec": PALETTE[code % len(PALETTE)]}
            x, y = plane.points[rows[members[best]]]
            text = frame.text(x, y, name, ha="center", va="center", weight="bold", bbox=badge)
            text.set_in_layout(False)
