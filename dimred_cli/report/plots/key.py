"""The color and shape of each row's mark, and the key that explains them."""

import math

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.transforms import ScaledTranslation

from dimred_cli.report.plots.coloring import MARKERS, NEUTRAL, PALETTE, Coloring, plain
from dimred_cli.report.plots.images import value_range
from dimred_cli.report.plots.plane import Plane
from dimred_cli.report.plots.style import INK, MUTED, ODD, SCALE, SHADE, mark

LONGEST_TAG, LEGEND_LINES = 14, 22

Entries = list[tuple[Artist, str]]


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
    """Each row's marker, as an index into ``MARKERS``."""
    codes = np.zeros(len(coloring.values)) if coloring.continuous else np.nan_to_num(coloring.values)
    return codes.astype(int) // len(PALETTE)


def class_tags(coloring: Coloring) -> list[str]:
    """Each class on the map itself: its name or, if the names would cover the map, a number."""
    short = max(map(len, coloring.classes)) <= LONGEST_TAG
    return [plain(name) if short else f"[{code + 1}]" for code, name in enumerate(coloring.classes)]


def add_key(
    frame: Axes, plane: Plane, coloring: Coloring, crosses: bool, shade: np.ndarray | None, odd: int = 0
) -> None:
    """The colors at the right of the frame; what the other marks mean, below it."""
    notes: Entries = []
    if crosses:
        notes += [(mark(MUTED), "training"), (mark(INK, "X"), "new rows")]
    if odd:
        ring = Line2D([], [], color=ODD, marker="o", markersize=10, markerfacecolor="none", linestyle="")
        notes.append((ring, f"{odd:,} unlike the training data"))
    if shade is not None:
        meaning = f"darker is less certain (deviation {shade.min():.3g} to {shade.max():.3g})"
        notes.append((Patch(facecolor=SHADE(1.0)), meaning))
    rest: Entries = [(mark(NEUTRAL), coloring.rest)] if np.isnan(coloring.values[plane.drawn]).any() else []
    if coloring.continuous:
        notes += rest
        _add_color_bar(frame, coloring)
    elif coloring.title and len(plane.axes) == 2:  # with one, the height already names the classes
        key = _add_classes(frame, coloring, rest)
        if notes:  # a second legend would replace this one
            frame.add_artist(key).set_clip_on(False)
    if notes:
        below = frame.transAxes + ScaledTranslation(0, -0.45, frame.figure.dpi_scale_trans)
        frame.legend(
            *zip(*notes, strict=True),
            ncols=len(notes) if len(notes) < 4 else 2,
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            bbox_transform=below,
            handletextpad=0.4,
            columnspacing=1.2,
        )


def _add_color_bar(frame: Axes, coloring: Coloring) -> None:
    bar_frame = frame.inset_axes((1.03, 0.15, 0.03, 0.7))
    bar = frame.figure.colorbar(color_scale(coloring), bar_frame, label=plain(coloring.title))
    bar.outline.set_visible(False)
    if coloring.dates:
        bar.locator = AutoDateLocator()
        bar.formatter = ConciseDateFormatter(bar.locator)
        bar_frame.yaxis.set_offset_position("left")  # or the year and month reach into the map


def _add_classes(frame: Axes, coloring: Coloring, rest: Entries) -> Legend:
    entries: Entries = []
    for code, (tag, name) in enumerate(zip(class_tags(coloring), coloring.classes, strict=True)):
        if name:
            shape, color = divmod(code, len(PALETTE))
            text = tag if tag == plain(name) else f"{tag} {plain(name, 36)}"
            entries.append((mark(PALETTE[color], MARKERS[shape]), text))
    entries += rest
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
    return key


def _make_room(frame: Axes, key: Legend) -> None:
    """Widen the figure by a legend on its top line of panels, so that long names do not squeeze the map."""
    figure = frame.get_figure(root=True)
    place = frame.get_subplotspec()
    if figure and place and place.is_first_row():
        figure.set_figwidth(figure.get_figwidth() + max(0, key.get_window_extent().width / figure.dpi - 0.7))
