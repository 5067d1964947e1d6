"""A map and its colors, as the pages' scripts take them."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Normalize, to_hex
from PIL import Image

from dimred_cli.report.map.coloring import NEUTRAL, PALETTE, Coloring, plain
from dimred_cli.report.map.plane import Plane, shade_meaning
from dimred_cli.report.map.regions import LONGEST_NAME, region_points
from dimred_cli.report.map.style import INK, ODD, SCALE
from dimred_cli.report.pages.page import packed, picture_uri
from dimred_cli.tables.rows import Rows

# The colors that a dark ground would swallow, and what takes their place there.
ON_DARK = {"#0072B2": "#2B8CDB", "#332288": "#9B8CFF", "#882255": "#C23B6E", "#222222": "#F2F2F2"}


def theme() -> dict[str, Any]:
    """The plots' colors, and those for a dark page. ``shade`` is the opacity of the ground's darkest shading."""
    scale, lighter = (list(map(to_hex, colormaps[SCALE](np.linspace(low, 1, 64)))) for low in (0, 0.27))
    light = {"neutral": NEUTRAL, "ink": INK, "paper": "#FFFFFF", "odd": ODD, "shade": 0.17}
    dark = {"neutral": "#78818D", "ink": "#E8EBEF", "paper": "#14181D", "odd": "#FF6B6B", "shade": 0.7}
    return {
        "light": light | {"palette": PALETTE, "scale": scale},
        "dark": dark | {"palette": [ON_DARK.get(color, color) for color in PALETTE], "scale": lighter},
    }


def numbering(rows: Rows, shown: np.ndarray | slice = slice(None)) -> dict[str, Any]:
    """How a page tells which row is which: by its place in its file or, where that is not known, by counting."""
    counted = np.arange(1, len(rows) + 1)
    numbers = counted if rows.lines is None else rows.lines
    # A model does not record whether its table had lines, and places that run from 1 are rows in any format.
    return {
        "unit": "row" if np.array_equal(numbers, counted) else rows.unit,
        "inFile": rows.lines is not None,
        "numbers": packed(numbers[shown].astype(np.uint32)),
    }


def coloring_data(coloring: Coloring, plane: Plane, rows: np.ndarray | slice = slice(None)) -> dict[str, Any]:
    """The colors of these ``rows`` of the plane, and the names to put on its regions."""
    tags = coloring.tags or [plain(name, LONGEST_NAME) for name in coloring.classes]
    regions = region_points(plane, coloring) if len(coloring.classes) > 1 else {}
    return {
        "title": plain(coloring.title),
        "values": packed(coloring.values[rows]),
        "classes": packed([plain(name) for name in coloring.classes]),
        "rest": coloring.rest,
        "dates": coloring.dates,
        "regions": [
            {"code": code, "text": tags[code], "place": _places(plane, points[0]).tolist()}
            for code, points in regions.items()
        ],
    }


def _places(plane: Plane, points: np.ndarray) -> np.ndarray:
    return ((points - plane.limits[:, 0]) / np.ptp(plane.limits, axis=1)).astype(np.float32)


def _shade_uri(shade: np.ndarray) -> str:
    """The ground as a picture in one dark color, from clear where the model is surest to opaque."""
    pixels = np.full((*shade.shape, 4), (5, 14, 34, 0), np.uint8)
    pixels[..., 3] = 255 * Normalize()(shade[::-1])
    return picture_uri(Image.fromarray(pixels))


def map_data(
    plane: Plane, rows: np.ndarray, trained: int, shade: np.ndarray | None, paths: list[np.ndarray]
) -> dict[str, Any]:
    """
    The map of these ``rows`` of the plane, of which the training rows, those below ``trained``, come first.
    ``paths`` index the plane too. Places run from 0 to 1 across the frame, from its bottom left.
    """
    places = _places(plane, plane.points)
    # A gap after each path lifts the pen.
    strokes = [part for path in paths for part in (places[path[plane.drawn[path]]], places[:1] * np.nan)]
    return {
        "axes": [plain(name) for name in plane.names],
        "limits": plane.limits.tolist(),
        "x": packed(places[rows, 0]),
        "y": packed(places[rows, 1]),
        "firstNew": int((rows < trained).sum()),
        "paths": packed(np.vstack([places[:0], *strokes])),
        "shade": None if shade is None else _shade_uri(shade),
        "shadeMeaning": "" if shade is None else shade_meaning(shade.min(), shade.max()),
    }
