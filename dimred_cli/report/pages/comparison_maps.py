"""The data behind the report's maps: where each dot is, its color, and what pointing at it shows."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from PIL import Image

from dimred_cli.models.model import Model
from dimred_cli.report.map.coloring import plain
from dimred_cli.report.map.images import mosaic, shade_range
from dimred_cli.report.map.plane import Plane, all_paths, uncertainty
from dimred_cli.report.map.regions import map_coloring
from dimred_cli.report.pages.maps import coloring_data, map_data, numbering
from dimred_cli.report.pages.page import picture_uri
from dimred_cli.tables.rows import Rows

# These bound the page at a few megabytes, whatever the size of the data.
MOST_DOTS, MOST_CARRIED, MOST_LETTERS, THUMBNAIL_SIDE = 5000, 20, 80, 40
SHEET_ACROSS = 64


@dataclass
class MapData:
    """What the page's script draws. Maps of the same rows share their ``row_sets``, and any equal ``sheets``."""

    row_sets: list[dict[str, Any]] = field(default_factory=list)
    sheets: list[dict[str, Any] | None] = field(default_factory=list)
    maps: list[dict[str, Any]] = field(default_factory=list)

    def add(
        self,
        model: Model,
        plane: Plane,
        held: Rows | None,
        scored: Rows,
        among: int,
        shape: tuple[int, ...] | None,
    ) -> str:
        """
        Map the training rows, whose values may be ``held``, and the ``scored`` rows, which were chosen ``among`` so
        many. Returns what the marks mean.
        """
        training = model.record.carried_rows
        if _are_of_one_table(training, scored):
            training = replace(training, unit=scored.unit)
        placed = plane.drawn
        dots = np.random.default_rng(0).permutation(np.flatnonzero(placed[: len(training)]))[:MOST_DOTS]
        added = np.flatnonzero(placed[len(training) :])
        images = None
        if shape and held is not None:
            images = held.values[dots]
        elif shape:  # a linear model overshoots the data's range, which washes images out
            images = np.clip(model.decode(training.take(dots)).mean, *shade_range(scored.values))
        sets = [_row_set("Training", training, dots), _row_set("Scored", scored, added)]
        sheets = [_sheet(images, shape, decoded=held is None), _sheet(scored.values[added], shape)]
        shown = np.concatenate([dots, len(training) + added])
        paths = all_paths(model) if len(training) <= MOST_DOTS else []
        drawn = map_data(plane, shown, len(training), uncertainty(model, plane), paths)
        drawn |= {"rowSets": _places(sets, self.row_sets), "sheets": _places(sheets, self.sheets)}
        self.maps.append(drawn | {"coloring": coloring_data(map_coloring(model, scored), plane, shown)})
        marks = [f"● {_some_of(len(dots), len(training))} training rows"]
        marks += [f"○ {_some_of(len(added), among)} scored rows, outlined"] if len(added) else []
        return " · ".join(filter(None, [*marks, drawn["shadeMeaning"]]))


def _are_of_one_table(training: Rows, scored: Rows) -> bool:
    """Whether the ``scored`` rows were held out of the training table, as they were if they share no place."""
    if training.lines is None or scored.lines is None:
        return False
    return not np.isin(scored.lines, training.lines).any()


def _some_of(some: int, total: int) -> str:
    return f"{some:,} of {total:,}" if some < total else f"{total:,}"


def _places(items: list[Any], store: list[Any]) -> list[int]:
    """Where the items are in the ``store``, to which those that it lacks are added."""
    store += [item for item in items if item not in store]
    return [store.index(item) for item in items]


def _row_set(kind: str, rows: Rows, shown: np.ndarray) -> dict[str, Any]:
    names = sorted(rows.carried, key=lambda name: name != rows.label)[:MOST_CARRIED]
    carried = [
        [plain(name), [plain(cell, MOST_LETTERS) for cell in rows.carried[name][shown]]] for name in names
    ]
    return {"kind": kind, **numbering(rows, shown), "carried": carried}


def _sheet(
    images: np.ndarray | None, shape: tuple[int, ...] | None, decoded: bool = False
) -> dict[str, Any] | None:
    """The rows' thumbnails as one picture, if they are images."""
    if not shape or images is None or not len(images):
        return None
    step = math.ceil(max(shape) / THUMBNAIL_SIDE)
    small = images.reshape(-1, *shape)[:, ::step, ::step]
    # Sixteen levels are plenty for a thumbnail, and halve the page.
    pixels = mosaic(small, small.shape[1:], SHEET_ACROSS, shade_range(images)) // 16 * 17
    uri = picture_uri(Image.fromarray(pixels))
    return {"uri": uri, "tile": small.shape[1:], "across": SHEET_ACROSS, "decoded": decoded}
