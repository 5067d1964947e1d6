"""Whether rows as a whole look like a model's training rows, told from a bounded sample of them."""

from dataclasses import replace
from typing import Self

import numpy as np

from dimred_cli.calibration.asked import Asked
from dimred_cli.calibration.baseline import (
    MOST_ROWS,
    Baseline,
    drift_cells,
    most_rows,
    sample_by_unit,
    training_baseline,
    units_for_drift,
)
from dimred_cli.calibration.dependence import find_units
from dimred_cli.calibration.later_units import are_stretches, group_column
from dimred_cli.calibration.moments import Moments
from dimred_cli.calibration.splits import LEAST_ROWS
from dimred_cli.columns.preparation import Preparation
from dimred_cli.errors import DimredError
from dimred_cli.models.calibrating import held_rows
from dimred_cli.models.model import Model
from dimred_cli.options.settings import Settings
from dimred_cli.scoring.drift import Drift, find_drift
from dimred_cli.tables.rows import Rows, stacked

CANNOT_TELL = f"this model is too old or too small to tell drift; fit it again, on {LEAST_ROWS} rows or more"


def can_tell_drift(model: Model) -> bool:
    has_rows = model.holds_rows and len(model.record.positions) >= LEAST_ROWS
    return has_rows or bool(model.calibration and model.calibration.baseline)


def _baseline_and_units(model: Model) -> tuple[Baseline, np.ndarray]:
    """The model's baseline, from its rows if it keeps none, and their units."""
    calibration = model.calibration
    baseline, units = (calibration.baseline, calibration.units) if calibration else (None, None)
    if baseline is None:
        rows = held_rows(model.mapper)
        rows = replace(rows, values=model.own_cells.put_into(rows.values))
        units = units if calibration else find_units(rows, model.record.settings).numbers
        baseline = training_baseline(Preparation(), Asked(rows, rows), units)
    return baseline, units_for_drift(len(model.record.positions), units, baseline.stretch)


def _memberships(labels: np.ndarray, count: int, units: np.ndarray) -> Moments:
    members = (labels[:, None] == np.arange(count)).astype(np.float32)
    members[labels < 0] = np.nan
    return Moments.of(members, units)


class DriftWatch:
    """Keeps an even sample of the rows that are added, and compares it with the training rows."""

    def __init__(self, model: Model) -> None:
        self._model, self._rng, self._count = model, np.random.default_rng(0), 0
        self._parts: list[Rows] = []  # the sample, once there is one
        self._keys, self._numbers = np.empty(0), np.empty(0, int)

    def add(self, rows: Rows) -> Self:
        """Each row draws a key, and those with the lowest keys stay, in their own order."""
        keys = np.concatenate([self._keys, self._rng.random(len(rows))])
        numbers = np.concatenate([self._numbers, self._count + np.arange(len(rows))])
        kept, earlier = np.sort(keys.argsort()[: most_rows(len(self._model.columns))]), len(self._keys)
        parts = [part.take(kept[kept < earlier]) for part in self._parts]
        self._parts = [stacked([*parts, rows.take(kept[kept >= earlier] - earlier)])]
        self._keys, self._numbers, self._count = keys[kept], numbers[kept], self._count + len(rows)
        return self

    def _units(self, rows: Rows, training: np.ndarray) -> tuple[np.ndarray, float]:
        """The sample's units, and their least size: that of the ``training`` ones, unless a column names them."""
        if (name := group_column(self._model.record.carried_rows, training)) in rows.carried:
            return find_units(rows, Settings(group=name)).numbers, 1.0
        sizes = np.bincount(training)
        size = float(sizes @ sizes / len(training))
        least = 1 + (size - 1) * len(rows) / self._count
        if are_stretches(training):
            return self._numbers * max(round(self._count / size), 1) // self._count, least
        return find_units(rows, Settings()).numbers, least

    def drift(self) -> Drift:
        model, (rows,) = self._model, self._parts
        if not can_tell_drift(model):
            raise DimredError(CANNOT_TELL)
        baseline, training = _baseline_and_units(model)
        units, least_unit = self._units(rows, training)
        rows, units = rows.take(order := units.argsort(kind="stable")), units[order]
        asked = Asked.of(model.mapper, model.preparation, rows)
        cells = drift_cells(model.preparation, asked, baseline.of_counts)
        # Components of counts overfit the training rows, so any new rows would differ in these.
        untested = ("spread", "relation", "offset") if rows.is_sparse and not baseline.of_counts else ()
        clusters, chosen = model.clusters(), sample_by_unit(training, MOST_ROWS)
        memberships = (
            _memberships(clusters.labels[chosen], len(clusters), training[chosen]),
            _memberships(model.assign_clusters(clusters, rows), len(clusters), units),
        )
        tally, cells = baseline.tally(cells, units), replace(cells, header=model.record.header)
        return find_drift(baseline, tally, cells, memberships, least_unit, untested)
