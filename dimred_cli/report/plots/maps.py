"""Rows on the latent plane: the ``latent`` and ``init`` plots."""

import math

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.transforms import ScaledTranslation

from dimred_cli.models.base import Model
from dimred_cli.report.plots.coloring import (
    MARKERS,
    NEUTRAL,
    PALETTE,
    Coloring,
    choose_coloring,
    plain,
    training_text,
)
from dimred_cli.report.plots.images import value_range
from dimred_cli.report.plots.plane import Plane, project, sequence_paths, shown_axes, uncertainty
from dimred_cli.report.plots.request import PlotOptions
from dimred_cli.report.plots.samples import as_input
from dimred_cli.report.plots.style import INK, MUTED, SCALE, SHADE, Named, describe, panels, set_heading
from dimred_cli.tables.rows import Rows

MOST_VECTOR_DOTS = 5000  # more are drawn as a picture inside an SVG or PDF, which would otherwise open slowly
LONGEST_TAG, LEGEND_LINES = 14, 22


def latent(models: Named, new: Rows | None, options: PlotOptions) -> Figure:
    width, flat = 8.2 if len(models) == 1 else 6.2, all(model.dims == 1 for _, model in models)
    figure, frames = panels(len(models), (width, width * (0.6 if flat else 0.85)))
    for frame, (name, model) in zip(frames, models, strict=True):
        coloring = choose_coloring(model, new, options.color, options.color_scale)
        axes = shown_axes(model, options.axes)
        placed = [] if new is None else [model.embed(as_input(model, new)).position]
        plane = project(np.vstack([model.record.positions, *placed]), axes, coloring, square=len(models) > 1)
        shade = None if options.shading is False else uncertainty(model, plane)
        if shade is not None:
            extent = tuple(plane.limits.ravel())
            frame.imshow(shade, SHADE, extent=extent, origin="lower", interpolation="bicubic")
        _draw_rows(frame, model, plane, coloring, new)
        _add_key(frame, plane, coloring, new is not None, shade)
        detail = describe(model) + (f" · 2 of {model.dims} dimensions" if model.dims > 2 else "")
        if unplaced := int(np.isnan(plane.points).any(axis=1).sum()):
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
        _add_key(after, plane, coloring, False, None)
        set_heading(after, f"Fitted: {name}", describe(model))
    return figure


def color_scale(coloring: Coloring) -> ScalarMappable:
    return ScalarMappable(Normalize(*value_range(coloring.values)), SCALE)


def row_colors(coloring: Coloring) -> np.ndarray:
    """(rows, 4), RGBA."""
    known = np.isfinite(coloring.values)
    colors = np.tile(to_rgba_array(NEUTRAL), (len(known), 1))
    if coloring.continuous:
        colors[known] = color_scale(coloring).to_rgba(coloring.values[known])
    else:
        colors[known] = to_rgba_array(PALETTE)[coloring.values[known].astype(int) % len(PALETTE)]
    return colors


def row_shapes(coloring: Coloring) -> np.ndarray:
    """Indices into ``MARKERS``."""
    codes = np.zeros(len(coloring.values)) if coloring.continuous else np.nan_to_num(coloring.values)
    return codes.astype(int) // len(PALETTE)


def _draw_rows(frame: Axes, model: Model, plane: Plane, coloring: Coloring, new: Rows | None) -> None:
    trained = len(model.record.positions)
    points, colors = plane.points, row_colors(coloring)
    paths = sequence_paths(model, training_text(model))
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


def _tags(coloring: Coloring) -> list[str]:
    """Each class on the map itself: its name or, if the names would cover the map, a number."""
    short = max(map(len, coloring.classes)) <= LONGEST_TAG
    return [plain(name) if short else f"[{code + 1}]" for code, name in enumerate(coloring.classes)]


def _name_regions(frame: Axes, plane: Plane, coloring: Coloring) -> None:
    """So that color is not the only clue, name each class where it has a dense region to itself."""
    rows = np.flatnonzero(np.isfinite(plane.points).all(axis=1))
    rows = np.random.default_rng(0).permutation(rows)[:2000]
    unit, codes = plane.points[rows] / np.ptp(plane.limits, axis=1), coloring.values[rows]
    taken: list[np.ndarray] = []
    for code, name in enumerate(_tags(coloring)):
        members = np.flatnonzero(codes == code)
        if len(members) < 20:  # the name would hide too much of so small a class
            continue
        nearness = np.exp(-((unit[members, None] - unit) ** 2).sum(axis=-1) / (2 * 0.04**2))
        own = nearness[:, members].sum(axis=1)
        best = np.argmax(2 * own - nearness.sum(axis=1))
        spot = unit[members[best]]
        crowded = any((abs(spot - other) < (0.03 + 0.015 * len(name), 0.04)).all() for other in taken)
        if own[best] > 0.6 * nearness[best].sum() and not crowded:
            taken.append(spot)
            badge = {"boxstyle": "round,pad=0.25", "fc": "#FFFFFFE6", "ec": PALETTE[code % len(PALETTE)]}
            x, y = plane.points[rows[members[best]]]
            text = frame.text(x, y, name, ha="center", va="center", weight="bold", bbox=badge)
            text.set_in_layout(False)


def _make_room(frame: Axes, key: Legend) -> None:
    """Widen the figure by a legend on its top line of panels, so that long names do not squeeze the map."""
    figure, place = frame.get_figure(root=True), frame.get_subplotspec()
    if figure and place and place.is_first_row():
        figure.set_figwidth(figure.get_figwidth() + max(0, key.get_window_extent().width / figure.dpi - 0.7))


def _add_key(frame: Axes, plane: Plane, coloring: Coloring, crosses: bool, shade: np.ndarray | None) -> None:
    """The colors at the right of the frame; what the other marks mean, below it."""

    def mark(color: str, marker: str = "o") -> Line2D:
        return Line2D([], [], color=color, marker=marker, markersize=7, linestyle="")

    notes: list[tuple[Artist, str]] = []
    if crosses:
        notes += [(mark(MUTED), "training"), (mark(INK, "X"), "new rows")]
    if shade is not None:
        meaning = f"darker is less certain (deviation {shade.min():.3g} to {shade.max():.3g})"
        notes.append((Patch(facecolor=SHADE(1.0)), meaning))
    rest = [(mark(NEUTRAL), coloring.rest)] if np.isnan(coloring.values).any() else []
    if coloring.continuous:
        notes += rest
        bar_frame = frame.inset_axes((1.03, 0.15, 0.03, 0.7))
        bar = frame.figure.colorbar(color_scale(coloring), bar_frame, label=plain(coloring.title))
        bar.outline.set_visible(False)
        if coloring.dates:
            bar.locator = AutoDateLocator()
            bar.formatter = ConciseDateFormatter(bar.locator)
    elif coloring.title and len(plane.axes) == 2:  # with one, the height already names the classes
        entries = [
            (
                mark(PALETTE[code % len(PALETTE)], MARKERS[code // len(PALETTE)]),
                tag if tag == plain(name) else f"{tag} {plain(name, 36)}",
            )
            for code, (tag, name) in enumerate(zip(_tags(coloring), coloring.classes, strict=True))
            if name
        ] + rest
        key = frame.legend(
            *zip(*entries, strict=True),
            title=plain(coloring.title, 24),
            title_fontproperties={"weight": "bold", "size": 9},
            ncols=math.ceil(len(entries) / LEGEND_LINES),
            loc="upper left",
            bbox_to_anchor=(1.01, 1),
            borderaxespad=0,
            handletextpad=0.2,
            columnspacing=0.8,
            alignment="left",
        )
        _make_room(frame, key)
        if notes:  # a second legend would replace this one
            frame.add_artist(key).set_clip_on(False)
    if notes:
        below = frame.transAxes + ScaledTranslation(0, -0.45, frame.figure.dpi_scale_trans)
        frame.legend(
            *zip(*notes, strict=True),
            ncols=len(notes),
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            bbox_transform=below,
            handletextpad=0.4,
            columnspacing=1.2,
        )
