"""The rows that a picture shows, and what a model makes of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dimred_cli.columns.classes import class_names, with_columns
from dimred_cli.errors import DimredError
from dimred_cli.models.model import Model
from dimred_cli.tables.rows import Rows

FEW = 60  # up to so many rows are taken from each class in turn; more are a plain sample


def pick_rows(rows: Rows, count: int) -> np.ndarray:
    """A seeded choice of rows that have something observed."""
    order = np.random.default_rng(0).permutation(np.flatnonzero(~rows.is_empty))
    if not len(order):
        raise DimredError("every row is empty, so there is nothing to reconstruct")
    if rows.labels is None or count > FEW:
        return np.sort(order[:count])
    classes = np.unique(class_names(rows, str(rows.label))[order], return_inverse=True)[1]
    order = order[np.argsort(classes, kind="stable")]
    classes = np.sort(classes)
    turn = np.arange(len(order)) - np.searchsorted(classes, classes)  # each row's number within its class
    return order[np.sort(np.argsort(turn, kind="stable")[:count])]


def round_trip(
    model: Model, rows: Rows, chosen: np.ndarray, columns: tuple[str, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the ``chosen`` rows, and their reconstructions in these ``columns``."""
    given, kept = (rows, chosen) if model.needs_whole_table else (rows.take(chosen), slice(None))
    positions, prediction = model.reconstruct(given)
    return positions[kept], with_columns(Rows(prediction.mean[kept], model.columns), columns).values


def held_rows(model: Model, others: Sequence[Model]) -> Rows | None:
    """The model's training rows. A linear model holds none, but one of the ``others`` may."""
    for holder in (model, *others):
        if holder.holds_rows and holder.has_rows_of(model) and (cells := holder.training_cells()) is not None:
            return replace(model.record.carried_rows, values=cells, columns=model.columns)
    return None
