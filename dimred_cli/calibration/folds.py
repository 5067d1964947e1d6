"""A fold: some held-out rows, and the model that was fitted without them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dimred_cli.calibration.asked import Asked
from dimred_cli.calibration.neighbors import Near, RowNeighbors
from dimred_cli.calibration.profiles import Profiles
from dimred_cli.calibration.stored import ColumnSummary
from dimred_cli.columns.classes import with_columns
from dimred_cli.columns.counts import CountCoding
from dimred_cli.columns.hiding import HIDDEN_SHARE, hidden_cells
from dimred_cli.columns.preparation import Preparation
from dimred_cli.mappers.base import Mapper, Placement, Prediction
from dimred_cli.tables.rows import Rows

COLUMN_DRAWS = 4  # counts can lack a column only in all rows at once, so they are tried in so many parts


@dataclass(frozen=True, eq=False)
class Fold:
    """``rows`` are as they were read. ``known`` is a sample of the prepared rows that the ``mapper`` was fitted to."""

    mapper: Mapper
    preparation: Preparation
    known: Rows
    known_positions: np.ndarray
    units: np.ndarray | None  # of the mapper's rows
    profiles: Profiles | None
    rows: Rows
    positions: np.ndarray | None = None  # of the rows, if they have been placed already

    @cached_property
    def asked(self) -> Asked:
        return Asked.of(self.mapper, self.preparation, self.rows)

    @cached_property
    def columns(self) -> ColumnSummary:
        return ColumnSummary.of(self.mapper, self.known)

    @cached_property
    def trip(self) -> tuple[Placement, Prediction]:
        return self.mapper.round_trip(self.asked.ready, std=True, known=self.positions)

    @property
    def placement(self) -> Placement:
        return self.trip[0]

    @property
    def prediction(self) -> Prediction:
        return self.trip[1]

    @cached_property
    def neighbors(self) -> RowNeighbors:
        return RowNeighbors(self.mapper, self.units)

    @cached_property
    def near(self) -> Near:
        return self.neighbors.near(self.mapper.points(self.asked.ready))

    def in_columns(self, values: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
        """``values``, whose last axis is this fold's columns, in those with these ``names``. It may lack some."""
        if names == self.mapper.record.columns:
            return values
        places = {name: place for place, name in enumerate(self.mapper.record.columns)}
        padded = np.concatenate([values, np.full((*values.shape[:-1], 1), np.nan)], -1)
        return padded[..., [places.get(name, -1) for name in names]]


def own_cells(mapper: Mapper, preparation: Preparation, rows: Rows) -> np.ndarray:
    """The rows' own cells in the columns that the mapper's predictions are restored to."""
    names = preparation.restored_columns(mapper.record.columns)
    return with_columns(preparation.own_cells(rows), names).values


def hidden_trials(mapper: Mapper, preparation: Preparation, rows: Rows) -> Iterator[tuple[Asked, np.ndarray]]:
    """The rows with some of their own cells hidden, in parts, each with those cells, and NaN for the others."""
    for part, gappy in without_columns(rows, HIDDEN_SHARE, preparation.counts):
        shown, whole = (own_cells(mapper, preparation, one) for one in (gappy, rows.take(part)))
        yield Asked.of(mapper, preparation, gappy), np.where(np.isnan(shown), whole, np.nan)


def without_columns(
    rows: Rows, share: float, coding: CountCoding | None
) -> Iterator[tuple[np.ndarray, Rows]]:
    """The rows with a ``share`` of their cells hidden, in parts, each with its rows' numbers."""
    rng, numbers = np.random.default_rng(0), np.arange(len(rows))
    if coding is None:
        yield numbers, replace(rows, values=np.where(hidden_cells(rows, share, rng), np.nan, rows.values))
        return
    modeled = np.flatnonzero(np.isin(coding.places_of(rows.columns), coding.chosen))
    for part in np.array_split(numbers, min(COLUMN_DRAWS, len(rows))):
        kept = np.union1d(np.flatnonzero(rng.random(len(rows.columns)) >= share), rng.choice(modeled, 1))
        some = rows.take(part)
        yield (
            part,
            replace(some, values=some.values[:, kept], columns=tuple(np.array(rows.columns, object)[kept])),
        )
