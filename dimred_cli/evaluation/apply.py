"""A model applied to a chunk of rows, as the columns to write."""

import re
from dataclasses import dataclass, replace

import numpy as np

from dimred_cli.errors import DimredError
from dimred_cli.models.base import Model, Prediction, as_categories, blind, filled, latent_names
from dimred_cli.tables.rows import Rows

NamedArrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Applied:
    """A model with the options that it is applied under: all that a worker needs besides the rows."""

    model: Model
    std: bool = False
    fill: bool = False


@dataclass(frozen=True)
class OutputChunk:
    """``replaced`` names carried columns that gave way to computed ones; ``empty`` counts blank rows."""

    columns: NamedArrays
    replaced: list[str]
    rows: int
    empty: int


def in_order_of(model: Model, rows: Rows) -> Rows:
    """``rows`` with the columns that ``model`` has, in its order."""
    columns = model.record.columns
    if columns == rows.columns:
        return rows
    place = {name: index for index, name in enumerate(rows.columns)}
    return replace(rows, values=rows.values[:, [place[name] for name in columns]], columns=columns)


def require_finite(rows: Rows, *results: np.ndarray | None) -> None:
    """Only a row with nothing observed may come back as NaN."""
    observed = ~np.isnan(rows.values).all(axis=1)
    for result in results:
        if result is not None and (bad := observed & ~np.isfinite(result).all(axis=1)).any():
            raise DimredError(
                f"the model gives no finite result for {rows.places(bad)}; check its values and their units"
            )


def positions_table(carried: NamedArrays, positions: np.ndarray, std: np.ndarray | None) -> OutputChunk:
    names = latent_names(positions.shape[1])
    return _output(carried, _named(names, positions) | _named(names, std, "_std"), positions)


def embed_rows(applied: Applied, rows: Rows) -> OutputChunk:
    model = applied.model
    placed = model.embed(blind(model, rows), std=applied.std)
    require_finite(rows, placed.position, placed.std)
    return positions_table(rows.carried, placed.position, placed.std)


def decode_rows(applied: Applied, rows: Rows) -> OutputChunk:
    gaps = np.isnan(rows.values)
    if (partial := gaps.any(axis=1) & ~gaps.all(axis=1)).any():
        raise DimredError(f"{rows.places(partial)}: only some of the coordinates are there")
    carried = {name: cells for name, cells in rows.carried.items() if not re.fullmatch(r"z\d+_std", name)}
    prediction = applied.model.reconstruct(rows, std=applied.std)
    return _data_table(applied.model, replace(rows, carried=carried), prediction)


def round_trip_rows(applied: Applied, rows: Rows) -> OutputChunk:
    model = applied.model
    if not applied.fill:
        return _data_table(model, rows, model.round_trip(blind(model, rows), std=applied.std)[1])
    output = _data_table(model, rows, filled(model, rows, applied.std))
    for name in (
        model.record.categories.keys() & rows.carried.keys()
    ):  # as written, even if the model never saw it
        output.columns[name] = np.where(rows.gaps(name), output.columns[name], rows.carried[name])
    return replace(output, replaced=[])


def _data_table(model: Model, rows: Rows, prediction: Prediction) -> OutputChunk:
    require_finite(rows, prediction.mean, prediction.std)
    numbers, classes = as_categories(model.record, prediction.mean)
    names = model.record.columns[: numbers.shape[1]]
    values = prediction.targets | _named(names, numbers) | classes
    deviations = _named(names, prediction.std, "_std")
    if prediction.std is not None:
        deviations = {f"{name}_std": std for name, std in prediction.targets_std.items()} | deviations
    if clash := values.keys() & deviations.keys():
        raise DimredError(f"--std would write {min(clash)!r}, which is already one of the model's columns")
    carried = {name: cells for name, cells in rows.carried.items() if name not in classes}
    return _output(carried, values | deviations, prediction.mean)


def _named(names: tuple[str, ...], values: np.ndarray | None, suffix: str = "") -> NamedArrays:
    return {} if values is None else {name + suffix: values[:, i] for i, name in enumerate(names)}


def _output(carried: NamedArrays, computed: NamedArrays, values: np.ndarray) -> OutputChunk:
    replaced = [name for name in carried if name in computed]
    kept = {name: cells for name, cells in carried.items() if name not in computed}
    return OutputChunk(kept | computed, replaced, len(values), int(np.isnan(values).any(axis=1).sum()))
