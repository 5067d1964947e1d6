"""The data behind the report's maps: where each dot is, its color, and what pointing at it shows."""

import base64
import io
import math
from dataclasses import dataclass, field
from html import escape
from typing import Any

import numpy as np
from matplotlib.colors import Normalize, to_hex
from PIL import Image

from dimred_cli.models.base import Model
from dimred_cli.report.plots.coloring import NEUTRAL, PALETTE, Coloring, choose_coloring, plain
from dimred_cli.report.plots.images import mosaic, value_range
from dimred_cli.report.plots.key import color_scale, row_colors, row_shapes
from dimred_cli.report.plots.plane import project, sequence_paths, shown_axes, uncertainty
from dimred_cli.report.plots.style import SHADE
from dimred_cli.tables.rows import Rows

# These bound the page at a few megabytes, whatever the size of the data.
MOST_DOTS, MOST_CARRIED, MOST_LETTERS, THUMBNAIL_SIDE = 5000, 20, 80, 40
FRAME = 4000  # positions are whole numbers across a frame of this width and height
SHEET_ACROSS = 64


def data_uri(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _picture_uri(pixels: np.ndarray) -> str:
    gray = (pixels == pixels[..., :1]).all()
    file = io.BytesIO()
    Image.fromarray(pixels[..., 0] if gray else pixels).save(file, "png")
    return data_uri(file.getvalue())


@dataclass
class MapData:
    """What the page's script draws. Maps of the same rows share one entry of ``row_sets``, images and all."""

    row_sets: list[dict[str, Any]] = field(default_factory=list)
    maps: list[dict[str, Any]] = field(default_factory=list)

    def add(
        self,
        model: Model,
        held: np.ndarray | None,
        scored: Rows,
        positions: np.ndarray,
        shape: tuple[int, ...] | None,
    ) -> str:
        """Map the training rows (``held`` is their values) and ``scored``. Returns the key, as HTML."""
        training = model.record.carried_rows
        coloring = choose_coloring(model, scored)
        plane = project(np.vstack([training.values, positions]), shown_axes(model), coloring, square=True)
        spots = (plane.points - plane.limits[:, 0]) / np.ptp(plane.limits, axis=1) * FRAME
        placed = plane.drawn
        dots = np.random.default_rng(0).permutation(np.flatnonzero(placed[: len(training)]))[:MOST_DOTS]
        crosses = np.flatnonzero(placed[len(training) :])
        images = None
        if shape and held is not None:
            images = held[dots]
        elif shape:  # a linear model overshoots the data's range, which washes images out
            images = np.clip(model.reconstruct(training.take(dots)).mean, *value_range(scored.values))
        lines = None if scored.lines is None else scored.lines[crosses]
        sets = [
            _row_set("training row", dots + 1, training.take(dots), images, shape, decoded=held is None),
            _row_set(
                "scored row" if lines is None else "scored row on line",
                crosses + 1 if lines is None else lines,
                scored.take(crosses),
                scored.values[crosses],
                shape,
            ),
        ]
        self.row_sets += [rows for rows in sets if rows not in self.row_sets]
        colors, codes = np.unique(row_colors(coloring), axis=0, return_inverse=True)
        shade, shapes = uncertainty(model, plane), row_shapes(coloring)
        paths = sequence_paths(model, training) if len(training) <= MOST_DOTS else []
        self.maps.append(
            {
                "frame": FRAME,
                "axes": [plain(name) for name in plane.names],
                "shade": None if shade is None else _picture_uri(SHADE(Normalize()(shade[::-1]), bytes=True)),
                "colors": [to_hex(color) for color in colors],
                "paths": [spots[path[placed[path]]].astype(int).tolist() for path in paths],
                "layers": [
                    {
                        "rows": self.row_sets.index(rows),
                        "spots": spots[index].astype(int).tolist(),
                        "colors": codes.ravel()[index].tolist(),
                        "shapes": shapes[index].tolist(),
                    }
                    for rows, index in zip(sets, (dots, len(training) + crosses), strict=True)
                ],
            }
        )
        sample = f"{len(dots):,} of " if len(dots) < len(training) else ""
        marks = f"● {sample}{len(training):,} training rows"
        marks += f" &ensp; ✕ {len(crosses):,} scored rows" if len(crosses) else ""
        marks += "" if shade is None else " &ensp; darker ground: less certain"
        return f'<p class="key">{_color_key(coloring, placed)}</p><p class="note">{marks}</p>'


def _row_set(
    kind: str,
    numbers: np.ndarray,
    rows: Rows,
    images: np.ndarray | None,
    shape: tuple[int, ...] | None,
    decoded: bool = False,
) -> dict[str, Any]:
    carried = [
        [plain(name), [plain(cell, MOST_LETTERS) for cell in cells]]
        for name, cells in list(rows.carried.items())[:MOST_CARRIED]
    ]
    sheet = None
    if shape and images is not None and len(images):
        step = math.ceil(max(shape) / THUMBNAIL_SIDE)
        small = images.reshape(-1, *shape)[:, ::step, ::step]
        # Sixteen levels are plenty for a thumbnail, and halve the page.
        pixels = mosaic(small, small.shape[1:], SHEET_ACROSS, value_range(images)) // 16 * 17
        sheet = {
            "uri": _picture_uri(pixels),
            "tile": small.shape[1:],
            "across": SHEET_ACROSS,
            "decoded": decoded,
        }
    return {"kind": kind, "numbers": numbers.tolist(), "carried": carried, "sheet": sheet}


def _color_key(coloring: Coloring, drawn: np.ndarray) -> str:
    def entry(color: str, mark: str, name: str) -> str:
        return f'<i style="color:{color}">{mark}</i> {escape(name)}'

    if not coloring.title:
        return ""
    if coloring.continuous:
        scale = color_scale(coloring)
        low, high = scale.get_clim()
        stops = ",".join(to_hex(color) for color in scale.to_rgba(np.linspace(low, high, 9)))
        ramp = f'<i class="ramp" style="background:linear-gradient(to right,{stops})"></i>'
        entries = [f"{coloring.spell(low)} {ramp} {coloring.spell(high)}"]
    else:
        entries = [
            entry(PALETTE[code % len(PALETTE)], "●▲■"[code // len(PALETTE)], plain(name))
            for code, name in enumerate(coloring.classes)
            if name
        ]
    if np.isnan(coloring.values[drawn]).any():
        entries.append(entry(NEUTRAL, "●", coloring.rest))
    return f"<b>{escape(plain(coloring.title))}</b>" + "".join(f"<span>{item}</span>" for item in entries)
