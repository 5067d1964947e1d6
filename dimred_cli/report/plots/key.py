"""The color and shape of each row's mark, and the key that explains them."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import FuncNorm, Normalize, to_rgba_array
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.transforms import ScaledTranslation

from dimred_cli.report.map.coloring import (
    MARKERS,
    MOST_LISTED,
    NEUTRAL,
    PALETTE,
    Coloring,
    plain,
    scale_stops,
)
from dimred_cli.report.map.plane import Plane, shade_meaning
from dimred_cli.report.map.style import INK, MUTED, ODD, SCALE, SHADE, mark

LONGEST_TAG, LEGEND_LINES = 14, 30

Entries = list[tuple[Artist, str]]


@dataclass(frozen=True)
class Panel:
    frame: Axes
    plane: Plane
    coloring: Coloring

    @property
    def has_gaps(self) -> bool:
        """Whether any row that is drawn has no color."""
        return bool(np.isnan(self.coloring.values[self.plane.drawn]).any())


def color_scale(stops: np.ndarray) -> ScalarMappable:
    """The colors of a scale that has these values at even steps."""
    if len(stops) <= 2:
        return ScalarMappable(Normalize(stops[0], stops[-1]), SCALE)
    steps = np.linspace(0, 1, len(stops))
    both_ways = (partial(np.interp, xp=stops, fp=steps), partial(np.interp, xp=steps, fp=stops))
    return ScalarMappable(FuncNorm(both_ways, stops[0], stops[-1]), SCALE)


def row_colors(coloring: Coloring) -> np.ndarray:
    """(rows, 4), RGBA."""
    known = np.isfinite(coloring.values)
    colors = np.tile(to_rgba_array(NEUTRAL), (len(known), 1))
    if coloring.continuous:
        colors[known] = color_scale(coloring.stops).to_rgba(coloring.values[known])
    else:
        colors[known] = to_rgba_array(PALETTE)[coloring.values[known].astype(int) % len(PALETTE)]
    return colors


def row_shapes(coloring: Coloring) -> np.ndarray:
    """Each row's marker, as an index into ``MARKERS``."""
    codes = np.zeros(len(coloring.values)) if coloring.continuous else np.nan_to_num(coloring.values)
    return codes.astype(int) // len(PALETTE) % len(MARKERS)


def class_tags(coloring: Coloring) -> list[str]:
    """Each class on the map itself: its name or, if the names would cover the map, its number in the key."""
    if coloring.tags:
        return list(coloring.tags)
    if len(coloring.classes) > MOST_LISTED:
        return [plain(name, LONGEST_TAG) for name in coloring.classes]
    short = max(map(len, coloring.classes)) <= LONGEST_TAG and not coloring.marks_repeat
    return [plain(name) if short else f"[{code + 1}]" for code, name in enumerate(coloring.classes)]


def mark_notes(new_rows: bool, odd: str, shade: tuple[float, float] | None) -> Entries:
    """What the marks besides colors mean. ``odd`` is the rings' text, and ``shade`` the ends of the ground's scale."""
    notes: Entries = []
    if new_rows:
        outlined = mark("#FFFFFF")
        outlined.set(markeredgecolor=INK, markeredgewidth=1.3)
        notes += [(mark(MUTED), "training"), (outlined, "new rows")]
    if odd:
        ring = Line2D([], [], color=ODD, marker="o", markersize=10, markerfacecolor="none", linestyle="")
        notes.append((ring, odd))
    if shade:
        notes.append((Patch(facecolor=SHADE(1.0)), shade_meaning(*shade)))
    return notes


def add_keys(panels: list[Panel], notes: Entries | None = None) -> list[Panel]:
    """
    Add the colors' key at the right and the ``notes`` below. Panels that are colored alike share one key, and are
    returned on its scale.
    """
    notes = list(notes or [])
    if len({panel.coloring.title for panel in panels}) == 1:
        stops = scale_stops(np.concatenate([panel.coloring.values for panel in panels]))
        panels = [replace(panel, coloring=replace(panel.coloring, shared_stops=stops)) for panel in panels]
    if len({(p.coloring.heading, p.coloring.classes, p.coloring.rest) for p in panels}) == 1:
        top_line = [panel for panel in panels if _on_top_line(panel.frame)]
        groups = [(top_line[-1], panels)]
    else:
        groups = [(panel, [panel]) for panel in panels]
    for holder, members in groups:
        coloring = holder.coloring
        rest: Entries = [(mark(NEUTRAL), coloring.rest)] if any(panel.has_gaps for panel in members) else []
        if coloring.continuous:
            notes += rest
            _add_color_bar(holder.frame, coloring)
        elif len(coloring.classes) > MOST_LISTED:
            many = f"{len(coloring.classes):,} classes of {plain(coloring.title, 24)}"
            notes += [(mark(PALETTE[0]), f"{many}; dimred explore names all"), *rest]
        elif coloring.title:
            key = _add_classes(holder.frame, coloring, rest)
            if notes and len(panels) == 1:  # a second legend would replace this one
                holder.frame.add_artist(key).set_clip_on(False)
    if notes:
        _add_notes(panels, notes)
    return panels


def _add_notes(panels: list[Panel], notes: Entries) -> None:
    frame, distinct = panels[0].frame, {text: artist for artist, text in notes}
    marks, texts = list(distinct.values()), list(distinct)
    spacing = {"handletextpad": 0.4, "columnspacing": 1.2}
    if len(panels) > 1:
        frame.figure.legend(marks, texts, ncols=len(texts), loc="outside lower center", **spacing)
        return
    below = frame.transAxes + ScaledTranslation(0, -0.45, frame.figure.dpi_scale_trans)
    across = len(texts) if len(texts) < 4 else 2
    frame.legend(
        marks,
        texts,
        ncols=across,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below,
        **spacing,
    )


def _on_top_line(frame: Axes) -> bool:
    place = frame.get_subplotspec()
    return place is None or place.is_first_row()


def _add_color_bar(frame: Axes, coloring: Coloring) -> None:
    bar_frame, stops = frame.inset_axes((1.03, 0.15, 0.03, 0.7)), coloring.stops
    bar = frame.figure.colorbar(color_scale(stops), bar_frame, label=coloring.heading)
    bar.outline.set_visible(False)
    if coloring.dates or len(stops) > 2:
        ticks = coloring.steps(len(stops) if len(stops) > 2 else 5)
        bar.set_ticks(list(ticks), labels=list(ticks.values()))


def _add_classes(frame: Axes, coloring: Coloring, rest: Entries) -> Legend:
    entries: Entries = []
    for code, (tag, name) in enumerate(zip(class_tags(coloring), coloring.classes, strict=True)):
        if name:
            shape, color = divmod(code, len(PALETTE))
            text = plain(name) if plain(name).startswith(tag) else f"{tag} {plain(name, 36)}"
            entries.append((mark(PALETTE[color], MARKERS[shape % len(MARKERS)]), text))
    entries += rest
    key = frame.legend(
        *zip(*entries, strict=True),
        title="\n".join(filter(None, (plain(coloring.title, 24), coloring.caveat))),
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
    if figure and _on_top_line(frame):
        figure.set_figwidth(figure.get_figwidth() + max(0, key.get_window_extent().width / figure.dpi - 0.7))
