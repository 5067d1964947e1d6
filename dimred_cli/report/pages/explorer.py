"""``dimred explore``: one model's map as a page that answers at every point."""

from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from dimred_cli.calibration.oddness import UNLIKE
from dimred_cli.clustering.profiles import MOST_PLAIN_COLUMNS
from dimred_cli.models.model import Model
from dimred_cli.monitor import Monitor
from dimred_cli.report.map.coloring import CLUSTER, choose_coloring, plain, require_color
from dimred_cli.report.map.images import image_shape
from dimred_cli.report.map.plane import Plane, all_paths, plane_of, shown_axes, uncertainty
from dimred_cli.report.map.regions import asks_for_clusters, cluster_coloring
from dimred_cli.report.map.style import describe_map
from dimred_cli.report.map.surface import Survey
from dimred_cli.report.pages.cells import MOST_CELLS, packed_cells
from dimred_cli.report.pages.curve import Curve
from dimred_cli.report.pages.decoded_grid import decoded_grid
from dimred_cli.report.pages.explored_rows import ExploredRows
from dimred_cli.report.pages.maps import coloring_data, map_data, numbering, theme
from dimred_cli.report.pages.page import packed, size_of, write_page
from dimred_cli.report.request import ExploreOptions
from dimred_cli.tables.rows import Rows
from dimred_cli.wording import listed

MOST_BYTES = 14_800_000  # of data, so that the page stays under 15 MB with its scripts
# More rows take seconds to cluster, so beside a label their page has clusters only under --color cluster.
MOST_CLUSTERED_UNASKED = 20_000
MOST_COLUMNS = 2000  # unless the rows are images or curves


@dataclass(frozen=True)
class WrittenPage:
    size: int  # in bytes
    contents: list[str]  # the user's data in it, as phrases


def write_explorer(
    path: Path, name: str, rows: ExploredRows, options: ExploreOptions, monitor: Monitor
) -> WrittenPage:
    """Write the page for the model called ``name``."""
    model = rows.model
    monitor.report("finding the clusters")
    color = options.color or choose_coloring(model, rows.new).title or CLUSTER
    means_clusters = asks_for_clusters(model, rows.new, CLUSTER)
    has_clusters = means_clusters and (color == CLUSTER or rows.trained <= MOST_CLUSTERED_UNASKED)
    clusters = cluster_coloring(model, rows.new) if has_clusters else None
    why_none = "no distinct groups" if has_clusters else "only with --color cluster"
    monitor.report("decoding the map")
    plane = plane_of(model, rows.positions, shown_axes(model, options.axes), square=True)
    shape = image_shape(model.columns, options.image_shape)
    survey = Survey.of(model, plane.axes)
    view, columns, curve = _view(rows, survey, shape, options.color)
    shade, paths = uncertainty(model, plane), all_paths(model, rows.new)
    carried = rows.carried()
    data: dict[str, Any] = {
        "theme": theme(),
        "map": map_data(plane, np.arange(len(rows.positions)), rows.trained, shade, paths),
        "latent": [f"z{axis + 1}" for axis in plane.axes],
        "columns": _column_data(survey, columns)
        | {"shape": shape, "curve": curve and curve.data(), "view": view},
        "tables": [
            {"kind": kind, **numbering(table)}
            for kind, table in zip(("Training", "New"), rows.tables, strict=False)
        ],
        "reach": _reach(plane, rows.trained),
        "grid": decoded_grid(model, plane, survey, columns) if len(columns) else None,
        "carried": [_carried_data(rows, plane, column, cells) for column, cells in carried.items()],
        "clusters": clusters and coloring_data(clusters, plane),
        "whyNoClusters": why_none if means_clusters else None,
        "textColumn": rows.text_column() or rows.naming_column() if view == "texts" else None,
        "isVector": model.vector is not None,
        "color": color,
        "odd": _odd_data(rows),
        "firstWithCells": rows.first_with_cells,
        "areSmoothed": model.units is not None,
    }
    monitor.report("packing the rows")
    known = (len(rows.positions) - rows.first_with_cells) * len(columns)
    cells = packed_cells(rows.cells(columns), MOST_BYTES - size_of(data)) if 0 < known <= MOST_CELLS else None
    data |= {"cells": cells, "savesCells": bool(cells and not cells["levels"] and not model.cell_changes)}
    contents = _contents(rows, list(carried), len(columns), cells)
    title = plain(options.title or name, 120)
    size = write_page(
        path,
        "explorer",
        f"dimred: {title}",
        data,
        heading=escape(title),
        detail=escape(_detail(model, plane)),
        contents="".join(f"<li>{escape(phrase)}</li>" for phrase in contents),
    )
    return WrittenPage(size, contents)


def check_options(model: Model, data: Rows | None, options: ExploreOptions) -> None:
    """Refuse options that do not suit the model, before any long work."""
    shown_axes(model, options.axes)
    image_shape(model.columns, options.image_shape)
    if options.color is not None:
        require_color(options.color, model, data)


def _view(
    rows: ExploredRows, survey: Survey, shape: tuple[int, ...] | None, color: str | None
) -> tuple[str, np.ndarray, Curve | None]:
    """How the page first shows a row, the places of the modeled columns that it holds, and any curve among them."""
    model, columns = rows.model, np.arange(len(rows.model.columns))
    if shape:
        return "image", columns, None
    if model.vector:
        return "texts", columns[(columns >= model.vector.length) | (np.array(model.columns) == color)], None
    numeric = {place: name for place, name in enumerate(model.columns) if name == survey.sources[place]}
    curve = None if model.units else Curve.of(numeric)
    if curve and curve.is_smooth(survey.mean):
        return "curve", columns, curve
    view = "texts" if len(columns) > MOST_PLAIN_COLUMNS and rows.text_column() else "list"
    if len(columns) > MOST_COLUMNS:  # a curve through only some would hide what lies between
        return view, _kept_columns(survey, len(columns), {color, *rows.odd_columns()}), None
    return view, columns, curve


def _kept_columns(survey: Survey, modeled: int, needed: set[str | None]) -> np.ndarray:
    """Of very many ``modeled`` columns, the places of those that are ``needed`` and those that vary most."""
    ranked = sorted(
        survey.ranked(), key=lambda place: needed.isdisjoint([survey.names[place], survey.sources[place]])
    )
    return np.sort([place for place in ranked if place < modeled][:MOST_COLUMNS])


def _reach(plane: Plane, trained: int) -> float:
    """
    The share of the map's side past which a place is far from the rows: twice the 90th percentile of their
    distances to a nearest neighbor.
    """
    from scipy.spatial import KDTree

    places = (plane.points / np.ptp(plane.limits, axis=1))[:trained][plane.drawn[:trained], : len(plane.axes)]
    return float(np.clip(2 * np.quantile(KDTree(places).query(places, [2])[0], 0.9), 0.02, 0.08))


def _column_data(survey: Survey, columns: np.ndarray) -> dict[str, Any]:
    names, sources = ([texts[place] for place in columns] for texts in (survey.names, survey.sources))
    mean, std = survey.mean[:, columns], survey.std[:, columns]
    return {
        "names": names,
        "categories": [
            source if source != name else None for name, source in zip(names, sources, strict=True)
        ],
        "units": packed(survey.units[columns]),
        "average": packed(mean.mean(axis=0)),
        "low": packed(np.quantile(mean - 1.96 * std, 0.005, axis=0)),
        "high": packed(np.quantile(mean + 1.96 * std, 0.995, axis=0)),
        "shades": np.quantile(mean, [0.02, 0.999]).tolist() if len(columns) else None,  # black and white
    }


def _carried_data(rows: ExploredRows, plane: Plane, name: str, cells: list[str]) -> dict[str, Any]:
    coloring = choose_coloring(rows.model, rows.new, name)
    return {"name": name, "cells": packed(cells), "coloring": coloring_data(coloring, plane)}


def _odd_data(rows: ExploredRows) -> dict[str, Any] | None:
    if rows.oddness is None:
        return None
    return {
        "rows": packed(np.flatnonzero(rows.oddness.is_unlike).astype(np.uint32)),
        "novelty": packed(rows.oddness.novelty.astype(np.float32)),
        "columns": packed(rows.odd_columns().tolist()),
        "share": UNLIKE,
    }


def _detail(model: Model, plane: Plane) -> str:
    parts = [describe_map(model, plane)]
    if model.dims > 2:
        parts.append("the other dimensions follow the nearest rows")
    if model.units and not model.vector:
        parts.append(f"values are {model.units}")
    return " · ".join(parts)


def _contents(
    rows: ExploredRows, carried: list[str], columns: int, cells: dict[str, Any] | None
) -> list[str]:
    """What the page holds of the user's data."""
    modeled = len(rows.model.columns)
    new = "" if rows.new is None else f" and {len(rows.new):,} new rows"
    phrases = [f"the places of {rows.trained:,} training rows{new}"]
    if carried:
        phrases.append(f"their cells in {listed(carried, len(carried))}, as written")
    if not columns:
        return phrases
    which = f"the {columns:,} modeled columns"
    if columns < modeled and rows.model.vector:
        which = f"{columns:,} of the {modeled:,} modeled columns"
    elif columns < modeled:
        which += f" that vary most of {modeled:,}"
    if cells:
        changes = rows.model.cell_changes
        changes += [f"rounded to {cells['levels']} levels"] if cells["levels"] else []
        whose = "the new rows'" if rows.first_with_cells else "their"
        phrases.append(f"{whose} values in {which}, {', '.join(changes) or 'exactly'}")
    return [*phrases, f"the decoded values of {'those columns' if cells else which} across the map"]
