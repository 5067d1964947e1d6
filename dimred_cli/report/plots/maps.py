"""Rows on the latent plane: the ``latent`` and ``init`` plots."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize, to_rgba
from matplotlib.figure import Figure

from dimred_cli.models.model import Model
from dimred_cli.report.map.coloring import MARKERS, PALETTE, plain
from dimred_cli.report.map.images import value_range
from dimred_cli.report.map.plane import RANDOM_HEIGHT, all_paths, plane_of, shown_axes, uncertainty
from dimred_cli.report.map.regions import map_coloring, region_points
from dimred_cli.report.map.style import INK, ODD, SHADE, Named, describe, describe_map, panels, set_heading
from dimred_cli.report.plots.key import Panel, add_keys, class_tags, mark_notes, row_colors, row_shapes
from dimred_cli.report.plots.labels import Label, Labels
from dimred_cli.report.request import PlotOptions
from dimred_cli.tables.rows import Rows

RING: dict[str, Any] = {"s": 170, "facecolors": "none", "edgecolors": ODD, "linewidths": 1.4}
MOST_BESIDE = 20  # names that are kept off the dots
MOST_VECTOR_DOTS = 5000  # more are drawn as a picture inside an SVG or PDF, which would otherwise open slowly


def map_panels(models: Named) -> tuple[Figure, list[Axes]]:
    width = 8.2 if len(models) == 1 else 5.8
    flat = all(model.dims == 1 for _, model in models)
    return panels(len(models), (width, width * (0.6 if flat else 0.85 if len(models) == 1 else 0.95)))


def latent(models: Named, new: Rows | None, options: PlotOptions) -> Figure:
    figure, frames = map_panels(models)
    shown, shades, rings = [], [], []
    for frame, (name, model) in zip(frames, models, strict=True):
        coloring = map_coloring(model, new, options.color, options.color_scale)
        axes = shown_axes(model, options.axes)
        embedding = None if new is None else model.embed(new, judge=True)
        found = embedding.oddness if embedding else None
        positions = [model.record.positions, *([embedding.positions] if embedding else [])]
        plane = plane_of(model, np.vstack(positions), axes, square=len(models) > 1)
        shown.append(Panel(frame, plane, coloring))
        shades.append(None if options.shading is False else uncertainty(model, plane))
        rings.append(plane.points[len(positions[0]) :][found.is_unlike] if found else np.empty((0, 2)))
        detail = describe_map(model, plane)
        if len(rings[-1]) and len(models) > 1:
            detail += f" · {len(rings[-1]):,} ringed"
        set_heading(frame, name, detail)

    grounds = [shade.ravel() for shade in shades if shade is not None]
    shade_limits = value_range(np.concatenate(grounds)) if grounds else None
    count = f"{len(rings[0]):,} " if len(models) == 1 else ""
    odd_note = f"{count}unlike the training data" if any(map(len, rings)) else ""
    shown = add_keys(shown, mark_notes(new is not None, odd_note, shade_limits))
    for panel, (_, model), shade, odd in zip(shown, models, shades, rings, strict=True):
        if shade is not None and shade_limits:
            extent, scale = tuple(panel.plane.limits.ravel()), Normalize(*shade_limits)
            panel.frame.imshow(shade, SHADE, scale, extent=extent, origin="lower", interpolation="bicubic")
        draw_rows(panel, model, new, names=options.names is not False)
        if len(odd):
            panel.frame.scatter(odd[:, 0], odd[:, 1], **RING)
    return figure


def init(models: Named, data: None, options: PlotOptions) -> Figure:
    figure, frames = panels(2 * len(models), (6, 5.4), across=2)
    starts, results = [], []
    for before, after, (name, model) in zip(frames[::2], frames[1::2], models, strict=True):
        record = model.record
        assert record.start is not None
        coloring = map_coloring(model, None, options.color, options.color_scale)
        axes = shown_axes(model, options.axes)
        starts.append(Panel(before, plane_of(model, record.start, axes, square=True), coloring))
        results.append(Panel(after, plane_of(model, record.positions, axes, square=True), coloring))
        set_heading(before, "Start", f"--init {plain(str(record.settings.init))}")
        set_heading(after, f"Fitted: {name}", describe(model))
    for start, result, (_, model) in zip(starts, add_keys(results), models, strict=True):
        for panel in (replace(start, coloring=result.coloring), result):
            draw_rows(panel, model, names=options.names is not False)
    return figure


def draw_rows(
    panel: Panel,
    model: Model,
    new: Rows | None = None,
    names: bool = False,
    opacity: float = 0.9,
    zorder: float = 1,
) -> None:
    """Draw the training rows as dots, and ``new`` rows with the same markers, larger and outlined."""
    frame, plane, coloring = panel.frame, panel.plane, panel.coloring
    trained = len(model.record.positions)
    points, colors = plane.points, row_colors(coloring)
    paths = all_paths(model, new)
    if paths:
        steps = np.concatenate([np.column_stack([path[:-1], path[1:]]) for path in paths])
        lines = LineCollection(points[steps], colors=colors[steps[:, 0]], linewidths=0.9, alpha=0.6, zorder=1)
        lines.set_rasterized(len(steps) > MOST_VECTOR_DOTS)
        frame.add_collection(lines)

    # Shuffled, so that no class hides the others by coming last; rows without a color go underneath.
    order = np.random.default_rng(0).permutation(trained)
    order = order[np.argsort(np.isfinite(coloring.values[order]), kind="stable")]
    shapes = row_shapes(coloring)

    def scatter(rows: np.ndarray, **style: Any) -> None:
        style |= {"rasterized": len(rows) > MOST_VECTOR_DOTS, "zorder": zorder}
        for shape in np.unique(shapes[rows]):
            alike = rows[shapes[rows] == shape]
            frame.scatter(points[alike, 0], points[alike, 1], c=colors[alike], marker=MARKERS[shape], **style)

    area = float(np.clip(1700 / trained**0.63, 1.2, 55)) * (0.4 if paths else 1)
    alpha = opacity if new is None else 0.55
    scatter(order, s=area, alpha=alpha, edgecolors="white", linewidths=0.4 if area > 15 else 0)
    new_area = 0.0
    if new is not None:
        new_area = float(np.clip(260 / len(new) ** 0.42, 4, 60))
        if not coloring.title:
            colors[trained:] = to_rgba(PALETTE[1])
        scatter(trained + np.arange(len(new)), s=new_area, edgecolors=INK, linewidths=math.sqrt(new_area) / 6)

    frame.set(xlim=plane.limits[0], ylim=plane.limits[1], xlabel=plane.names[0], ylabel=plain(plane.names[1]))
    frame.set_aspect("equal" if plane.true_to_scale else "auto")
    frame.spines[:].set_visible(True)
    if plane.names[1] == RANDOM_HEIGHT:
        frame.set_yticks([])
    elif len(coloring.classes) > 1 and names and not paths:
        clearance = 0.65 * math.sqrt(max(area, new_area)) + 0.5  # a marker's radius, to a triangle's tip
        tags, regions = class_tags(coloring), region_points(plane, coloring)
        labels = [Label(tags[code], PALETTE[code % len(PALETTE)], at) for code, at in regions.items()]
        # Lines from many names to their regions would tangle, so those stand on the dots if they must.
        crowded = len(labels) > MOST_BESIDE
        Labels(frame, labels, points[plane.drawn], clearance, 0.15, crowded)
