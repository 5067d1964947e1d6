"""A small scatter of the map in Braille dots, for the end of a fit on a terminal."""

import shutil
from collections import Counter

import numpy as np
import plotille

from dimred_cli.models.model import Model
from dimred_cli.report.map.coloring import Coloring, choose_coloring, plain
from dimred_cli.report.map.plane import plane_of, shown_axes

# Of the 256 terminal colors: the plots' palette and scale, the darkest lifted to show on black.
CLASS_COLORS = (32, 214, 36, 166, 175, 117, 99, 125, 184, 244)
SCALE_COLORS = (91, 61, 31, 36, 77, 184)
NEUTRAL_COLOR = 240
WIDTH, HEIGHT = 52, 18  # in characters
MOST_DOTS = 2500  # more would fill every cell


def draw_map(model: Model) -> str:
    """The map as lines of text, colored on a terminal. Empty for a model with no latent dimensions."""
    if model.dims == 0:
        return ""
    coloring = choose_coloring(model, most=len(CLASS_COLORS))
    plane = plane_of(model, model.record.positions, shown_axes(model))
    colors, key = _colors(coloring)
    room = shutil.get_terminal_size().columns - 2
    title = plain(coloring.title, 22)
    key_width = max([len(title) + 2, *(len(name) + 4 for _, name in key)])
    width = max(8, min(WIDTH, room - key_width))

    rows = plane.sample(MOST_DOTS)
    points = plane.points[rows]
    span = np.ptp(points, axis=0)
    unit = np.where(span > 0, (points - points.min(axis=0)) / np.where(span > 0, span, 1), 0.5)
    dots = (unit * (2 * width - 1, 4 * HEIGHT - 1)).round().astype(int).tolist()
    # A character holds 2 × 4 dots but one color, so its commonest goes in last.
    cells = [(x // 2, y // 4, color) for (x, y), color in zip(dots, colors[rows].tolist(), strict=True)]
    votes = Counter(cells)
    canvas = plotille.Canvas(width, HEIGHT, xmax=2 * width, ymax=4 * HEIGHT, mode="byte")
    for (x, y), cell in sorted(zip(dots, cells, strict=True), key=lambda dot: votes[dot[1]]):
        canvas.point(x, y, color=cell[2])

    beside = [f"  {plotille.color('●', color, mode='byte')} {name}" for color, name in key]
    beside = [f"  {title}", *beside] if key else []
    lines = canvas.plot("\n").split("\n")
    body = [f"│{line}│{note}" for line, note in zip(lines, beside + [""] * HEIGHT, strict=False)]
    top = plain(f" ↑ {plane.names[1]} ", width)
    bottom = plain(f" {plane.names[0]} → ", width)
    return "\n".join([f"┌{top:─<{width}}┐", *body, f"└{bottom:─>{width}}┘"])


def _colors(coloring: Coloring) -> tuple[np.ndarray, list[tuple[int, str]]]:
    """Each row's color, and the key to them."""
    known = np.isfinite(coloring.values)
    palette = SCALE_COLORS if coloring.continuous else CLASS_COLORS
    if coloring.continuous:
        edges = coloring.steps(len(palette) + 1)
        codes = np.digitize(coloring.values[known], list(edges)[1:-1])
        names = [f"from {text}" for text in edges.values()]
    else:
        codes = coloring.values[known].astype(int)
        names = [plain(name, 20) for name in coloring.classes if name]
    colors = np.full(len(known), NEUTRAL_COLOR)
    colors[known] = np.array(palette)[codes]
    key = list(zip(palette, names, strict=False))
    return colors, key if known.all() else [*key, (NEUTRAL_COLOR, coloring.rest)]
