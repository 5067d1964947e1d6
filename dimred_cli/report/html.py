"""``compare --report``: one page that needs no network and no other file."""

import io
import os
from collections.abc import Sequence
from html import escape

import numpy as np
from PIL import Image

from dimred_cli.evaluation.ranking import Result
from dimred_cli.models.model import Model
from dimred_cli.report.map.images import image_shape
from dimred_cli.report.map.plane import plane_of, shown_axes
from dimred_cli.report.map.shown_rows import held_rows, pick_rows, round_trip
from dimred_cli.report.map.style import describe, describe_map, render, styled
from dimred_cli.report.pages.comparison_maps import MapData
from dimred_cli.report.pages.maps import theme
from dimred_cli.report.pages.page import picture_uri, write_page
from dimred_cli.report.pages.verdict import MEANINGS, meaning, verdict
from dimred_cli.report.plots.decoded import IMAGES, side_by_side
from dimred_cli.report.summary import RankedTable, comparison_cells
from dimred_cli.tables.rows import Rows

MOST_SCORED = 500  # rows drawn outlined on each map
_MAP = (
    '<div class="map" tabindex="0" role="application" '
    'aria-label="The map. Arrow keys move a cursor, which shows the nearest row."></div><p class="key"></p>'
)


def write_report(
    path: str | os.PathLike[str],
    results: Sequence[Result],
    models: Sequence[Model | None],
    rows: Rows,
    command: str,
    rank_by: str,
    shape: tuple[int, ...] | None = None,
) -> None:
    """Write the page. ``results`` are best first, and so are ``models``, with ``None`` for one that failed."""
    fitted = [model for model in models if model is not None]
    shape = image_shape(fitted[0].columns, shape)
    maps, cells = MapData(), comparison_cells(results, rank_by)
    cards = [
        _card(rank, result, model, rows, fitted, maps, shape)
        for rank, (result, model) in enumerate(zip(results, models, strict=True), 1)
        if model is not None
    ]
    notes = list(cells.notes)
    if any(model.record.settings.counts for model in fitted):
        notes.append(
            "Counts are scored by their components, so a picture's MSE, which is of all columns, differs."
        )
    if any(map(any, cells.best)):
        notes.append("The best of each column is highlighted.")
    meanings = {key: meaning(key) for key in cells.headings if key in MEANINGS}
    if "±" in cells.headings:
        meanings["±"] = f"The standard error of {rank_by}. A smaller difference may be chance."
    write_page(
        path,
        "comparison",
        "dimred: model comparison",
        {"theme": theme(), "rowSets": maps.row_sets, "sheets": maps.sheets, "maps": maps.maps},
        command=escape(command),
        verdict=escape(verdict(results, rank_by)),
        ranking=escape(f"{rank_by}: {meaning(rank_by)}"),
        meanings="".join(f"<dt>{key}</dt><dd>{escape(text)}</dd>" for key, text in meanings.items()),
        table=_table(cells),
        notes="".join(map(_note, notes)),
        models="".join(cards),
    )


def _note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'


def _table(cells: RankedTable) -> str:
    breakable = (escape(heading).replace("_", "_<wbr>") for heading in cells.headings)
    head = "".join(f'<th scope="col">{heading}</th>' for heading in breakable)
    lines = [
        "".join(
            f'<td class="best">{escape(text)}</td>' if best else f"<td>{escape(text)}</td>"
            for text, best in zip(row, marks, strict=True)
        )
        for row, marks in zip(cells.rows, cells.best, strict=True)
    ]
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _card(
    rank: int,
    result: Result,
    model: Model,
    rows: Rows,
    fitted: list[Model],
    maps: MapData,
    shape: tuple[int, ...] | None,
) -> str:
    chosen = pick_rows(rows, MOST_SCORED)
    scored = model.cells_of(rows.take(chosen))
    if seen := model.was_fitted_to(rows):  # after cross-validation, the model is a fit to all the rows
        positions = np.empty((0, model.dims))
        mean = model.decode(model.record.carried_rows.take(chosen)).mean
    else:
        positions, mean = round_trip(model, rows, chosen, model.columns)
    parts = [f'<h3><span class="rank">{rank}</span>{escape(result["name"])}</h3>']
    if model.dims:
        plane = plane_of(
            model, np.vstack([model.record.positions, positions]), shown_axes(model), square=True
        )
        held = None
        if shape:
            held = model.cells_of(rows) if seen else held_rows(model, fitted)
        marks = maps.add(model, plane, held, scored.take(slice(len(positions))), len(rows), shape)
        parts += [_note(describe_map(model, plane)), _MAP, _note(marks)]
    else:
        parts.append(_note(describe(model)))
    shown = pick_rows(scored, IMAGES) if shape else np.arange(len(scored))
    parts.append(_reconstructions(scored.take(shown), mean[shown], shape, seen))
    return f'<section class="card">{"".join(parts)}</section>'


def _reconstructions(rows: Rows, mean: np.ndarray, shape: tuple[int, ...] | None, training: bool) -> str:
    file = io.BytesIO()
    with styled():
        render(side_by_side(rows, {"reconstructed": mean}, shape, training), file, "png", 130)
    caption = "Below: rows as they are, and as the model rebuilds them from their places."
    if not shape and len(rows.columns) != 3:
        caption += " Each dot is a cell, and the nearer the diagonal, the better."
    source = picture_uri(Image.open(file))
    return f'{_note(caption)}<img class="reconstruction" alt="Rows and their reconstructions" src="{source}">'
