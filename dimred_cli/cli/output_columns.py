"""A model applied to a chunk of rows, as the columns to write."""

import math
import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from dimred_cli.columns.classes import as_categories, class_names
from dimred_cli.errors import DimredError
from dimred_cli.mappers.base import Prediction, latent_names
from dimred_cli.models.model import Embedding, Model
from dimred_cli.tables.formats.h5ad_output import COMPONENTS
from dimred_cli.tables.notation import Notation
from dimred_cli.tables.rows import NamedArrays, Rows

if TYPE_CHECKING:
    from dimred_cli.clustering.clusters import Clusters

# Judging a row costs as much as placing it, so past a table's first rows the note on odd ones goes by a sample.
# That takes so many of the rows read so far, and at least this share.
FULLY_JUDGED_ROWS, SAMPLED_ROWS, LEAST_SAMPLED_SHARE = 2000, 500, 0.01
_OTHER_MARKS = str.maketrans(",.", ".,")


@dataclass(frozen=True)
class Applied:
    """A model with the options that it is applied under: all that a worker needs besides the rows."""

    model: Model
    std: bool = False
    fill: bool = False
    novelty: bool = False
    classify: bool = False
    counts_odd_rows: bool = False  # for a note
    clusters: Clusters | None = None
    into_h5ad: bool = False
    earlier_rows: int = 0  # of the table, before the chunk at hand


@dataclass(frozen=True)
class OutputChunk:
    """The input's ``carried`` columns and the model's ``computed`` ones, for some rows."""

    carried: NamedArrays
    computed: NamedArrays
    is_empty: np.ndarray  # for each row
    unlike: float = 0  # how many rows are unlike the training data
    is_estimate: bool = False  # whether `unlike` is from a sample

    @property
    def replaced(self) -> list[str]:
        """The carried columns that give way to computed ones."""
        return [name for name in self.carried if name in self.computed]

    @property
    def columns(self) -> NamedArrays:
        kept = {name: cells for name, cells in self.carried.items() if name not in self.computed}
        return kept | self.computed


def _positions_table(
    applied: Applied, carried: NamedArrays, embedding: Embedding, clusters: np.ndarray | None
) -> OutputChunk:
    names, found = latent_names(applied.model.dims), embedding.oddness
    more = applied.model.novelty_columns(found) if applied.novelty and found else {}
    more |= embedding.classes or {}
    if clusters is not None:  # as text, which an .h5ad holds as categories
        more["cluster"] = np.where(clusters < 0, "", clusters.astype(str)).astype(object)
    computed = _named(names, embedding.positions) | _named(names, embedding.std, "_std")
    return OutputChunk(
        carried, computed | _beside(carried, more, "_new"), np.isnan(embedding.positions).any(1)
    )


def _beside(carried: NamedArrays, computed: NamedArrays, suffix: str) -> NamedArrays:
    """The computed columns, with ``suffix`` on the name of any that the input has too."""
    return {name + suffix * (name in carried): cells for name, cells in computed.items()}


def embed_rows(applied: Applied, rows: Rows) -> OutputChunk:
    """The rows' positions, with whatever else was asked of them."""
    model, read = applied.model, applied.earlier_rows + len(rows)
    is_sampled = read > FULLY_JUDGED_ROWS and not model.needs_whole_table
    judge = applied.novelty or (applied.counts_odd_rows and not is_sampled)
    clusters = model.assign_clusters(applied.clusters, rows) if applied.clusters else None
    embedding = model.embed(rows, applied.std, judge, applied.classify)
    chunk, found = _positions_table(applied, rows.carried, embedding, clusters), embedding.oddness
    if applied.counts_odd_rows and is_sampled and not found:
        count = math.ceil(max(len(rows) * SAMPLED_ROWS / read, len(rows) * LEAST_SAMPLED_SHARE))
        some = np.random.default_rng(0).choice(len(rows), count, replace=False)
        found = model.embed(rows.take(some), judge=True).oddness
    if found:
        chunk = replace(chunk, unlike=len(rows) * found.is_unlike.mean(), is_estimate=not embedding.oddness)
    return with_components(chunk, model, rows) if applied.into_h5ad else chunk


def with_components(chunk: OutputChunk, model: Model, rows: Rows) -> OutputChunk:
    """The chunk with the rows' principal components, which an ``.h5ad`` gets from a model of counts."""
    components = model.components(rows)
    return chunk if components is None else replace(chunk, computed=chunk.computed | {COMPONENTS: components})


def training_table(applied: Applied) -> OutputChunk:
    """The fitted rows' positions, with whatever else was asked of them."""
    embedding = applied.model.training_embedding(applied.std, applied.novelty, applied.classify)
    clusters = applied.clusters.labels if applied.clusters else None
    return _positions_table(applied, applied.model.record.carried, embedding, clusters)


def decode_rows(applied: Applied, rows: Rows) -> OutputChunk:
    """The data at the map points in ``rows``."""
    gaps = np.isnan(rows.values)
    if (partial := gaps.any(axis=1) & ~gaps.all(axis=1)).any():
        raise DimredError(f"{rows.places(partial)}: only some of the coordinates are there")
    carried = {name: cells for name, cells in rows.carried.items() if not re.fullmatch(r"z\d+_std", name)}
    prediction = applied.model.decode(rows, applied.std)
    return _data_table(applied, replace(rows, carried=carried), prediction)


def round_trip_rows(applied: Applied, rows: Rows) -> OutputChunk:
    return _data_table(applied, rows, applied.model.reconstruct(rows, applied.std, applied.fill)[1])


def _data_table(applied: Applied, rows: Rows, prediction: Prediction) -> OutputChunk:
    """The carried columns, the targets, the model's columns, and then how sure it is of those."""
    model = applied.model
    numbers, classes = as_categories(prediction.mean, model.record.categories)
    names, targets = model.columns[: numbers.shape[1]], prediction.targets
    replaced = {*classes, *(targets if applied.fill else ())}
    carried = {name: cells for name, cells in rows.carried.items() if name not in replaced}
    if applied.fill:
        for name in classes.keys() & rows.carried.keys():  # as written, even if the model never saw it
            gaps = class_names(rows, name, model.record.categories[name]) == ""
            classes[name] = np.where(gaps, classes[name], rows.carried[name])
    values = _beside(carried, targets, "_predicted") | _numbers_by_name(model, names, numbers) | classes
    values |= _as_written(rows, values, targets)
    uncertainty = {f"{name}_probability": chance for name, chance in prediction.targets_probability.items()}
    uncertainty |= {f"{name}_std": std for name, std in prediction.targets_std.items()}
    uncertainty |= _numbers_by_name(model, names, prediction.std, "_std")
    if clash := values.keys() & uncertainty.keys():
        raise DimredError(
            f"{min(clash)!r} would be written twice, since it is also one of the model's columns"
        )
    return OutputChunk(carried, values | uncertainty, np.isnan(prediction.mean).any(1))


def _as_written(rows: Rows, values: NamedArrays, targets: NamedArrays) -> NamedArrays:
    """The filled columns of numbers as text, if the rows have kept theirs."""
    if not rows.written:
        return {}
    gaps = dict(zip(rows.columns, np.isnan(rows.values).T, strict=True))
    numeric = [name for name in targets if name in rows.carried and targets[name].dtype != object]
    gaps |= {name: rows.gaps(name) for name in numeric}
    written = rows.written | {name: rows.carried[name] for name in numeric}
    return {
        name: _filled_text(cells, gaps[name], values[name], rows.notation) for name, cells in written.items()
    }


def _filled_text(written: np.ndarray, gaps: np.ndarray, values: np.ndarray, notation: Notation) -> np.ndarray:
    """
    The ``written`` cells, with ``values`` in their ``gaps``. So that the output can be read again, decimal commas
    become points, and a column of percentages is filled with percentages.
    """
    cells = written.copy()
    if notation.decimal == ",":
        cells[:] = [cell.translate(_OTHER_MARKS) for cell in cells]
    in_percent = gaps.any() and any("%" in cell for cell in cells[~gaps])
    cells[gaps] = [
        "" if np.isnan(value) else f"{100 * value!r}%" if in_percent else repr(value)
        for value in values[gaps].tolist()
    ]
    return cells


def _named(names: tuple[str, ...], values: np.ndarray | None, suffix: str = "") -> NamedArrays:
    return {} if values is None else {name + suffix: values[:, i] for i, name in enumerate(names)}


def _numbers_by_name(
    model: Model, names: tuple[str, ...], values: np.ndarray | None, suffix: str = ""
) -> NamedArrays:
    """The model's columns of numbers, or its one column of vectors."""
    if model.vector and values is not None:
        return {model.vector.name + suffix: values[:, : model.vector.length]}
    return _named(names, values, suffix)
