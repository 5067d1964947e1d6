"""Adding rows to a fitted model, for the command and the estimators alike. The rows that it has stay where they are."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dimred_cli.calibration import pooling
from dimred_cli.calibration.asked import Asked
from dimred_cli.calibration.baseline import grown_baseline
from dimred_cli.calibration.dependence import Units
from dimred_cli.calibration.folds import Fold
from dimred_cli.calibration.later_units import later_units
from dimred_cli.calibration.splits import calibration_masks
from dimred_cli.calibration.stored import SUMMARY_ROWS, Calibration
from dimred_cli.columns.classes import with_columns
from dimred_cli.columns.extremes import tamed
from dimred_cli.columns.joining import aligned, are_new, carried_after, under_ids
from dimred_cli.columns.units import SAMPLE_ROWS
from dimred_cli.errors import DimredError
from dimred_cli.mappers.base import Mapper, blind
from dimred_cli.mappers.linear.adding import with_projected_rows
from dimred_cli.mappers.training import TrainingSet, stacked_cells
from dimred_cli.models.calibrating import late_calibration
from dimred_cli.models.holding_out import LEAST_KNOWN, scored_rows
from dimred_cli.models.model import Model, OwnCells, Updates
from dimred_cli.models.preparing import distinct_rows
from dimred_cli.models.updates.new_kinds import kinds_among
from dimred_cli.monitor import Monitor
from dimred_cli.numerics.threads import one_thread
from dimred_cli.options.defaults import choose_solver
from dimred_cli.options.settings import Settings
from dimred_cli.tables.rows import Rows
from dimred_cli.wording import count_of, listed

# Shares of the rows that the calibration has not seen: at the first it is adjusted, and at the second made anew.
UNCALIBRATED, MOSTLY_UNCALIBRATED = 0.04, 0.6
# The user is told to fit again when a table has grown so many times, or linear axes err so much more on added rows.
OUTGROWN, WORSE = 5, 1.5


def require_updatable(model: Model) -> None:
    if not model.mapper.places_rows_alone:
        raise DimredError(
            "a model with dynamics cannot be updated, since its frames move together; fit it again"
        )


def _with_record(mapper: Mapper, **changes: Any) -> Mapper:
    return replace(mapper, record=replace(mapper.record, **changes))


def _examples(mapper: Mapper, most: int) -> tuple[np.ndarray, Rows]:
    """The numbers of some training rows, and those rows prepared, or stand-ins for them."""
    record = mapper.record
    numbers, values = mapper.examples(record.shuffled_rows, most)
    rows = record.carried_rows.take(numbers)
    return numbers, replace(rows, values=values, columns=record.columns, categories=record.categories)


def _tamed(mapper: Mapper, rows: Rows) -> tuple[Rows, list[str]]:
    """Prepared rows, with the cells pulled in that are wild beside the mapper's and each other's."""
    settings = mapper.record.settings
    if not settings.clip or settings.counts:
        return rows, []
    known = mapper.examples(mapper.record.shuffled_rows, SAMPLE_ROWS // 2)[1]
    lines = None if rows.lines is None else np.pad(rows.lines, (0, len(known)))
    both, notes = tamed(replace(rows, values=np.vstack([rows.values, known]), lines=lines))
    if np.array_equal(values := both.values[: len(rows)], rows.values, equal_nan=True):
        return rows, []
    return replace(rows, values=values), [note.partition(" in the fit")[0] for note in notes]


def _outgrown(settings: Settings, before: int, after: int) -> Settings:
    """The settings with the neighbors solver, if the table has grown past the size for which a fit chooses exact."""
    solvers = [choose_solver(replace(settings, solver=None), rows) for rows in (before, after)]
    is_due = settings.solver == "exact" and solvers == ["exact", "neighbors"]
    return replace(settings, solver="neighbors") if is_due else settings


@dataclass(frozen=True)
class _Addition:
    """
    Rows for a ``model`` whose preparation knows their batches: as they were read (``own``), and prepared and tamed
    (``cells``), with their ``units`` and ``kinds``.
    """

    model: Model
    own: Rows
    cells: Rows
    units: Units
    kinds: np.ndarray
    started: float

    def mapper(self, monitor: Monitor, held: np.ndarray | None = None) -> Mapper:
        """The mapper with the rows, or that of a fold without the ``held`` ones."""
        old: Any = self.model.mapper
        cells, kinds = self.cells, self.kinds
        if held is not None:
            cells, kinds = cells.take(~held), kinds[~held]
        record, carried = old.record, carried_after(old.record.carried_rows, cells)
        described: dict[str, Any] = {"carried": carried, "label": cells.label, "lines": None}
        if not old.holds_rows:
            return _with_record(with_projected_rows(old, cells), **described)
        from dimred_cli.mappers.gplvm.adding import with_rows

        table = replace(cells, values=stacked_cells(old.training_values, cells.values), **described)
        sources = self._sources(old, cells)
        training = TrainingSet(table, sources, (), self.started, self.model.preparation, record.weights)
        settings = _outgrown(record.settings, len(old.raw), sources.max() + 1)
        old = _with_record(old, settings=replace(settings, device=old.device))
        kinds = np.concatenate([self.model.history.kinds, kinds])
        mapper = with_rows(old, training, [], monitor, kinds, is_fold=held is not None)
        return _with_record(mapper, settings=settings, notes=record.notes).on(old.device)

    def _sources(self, old: Any, cells: Rows) -> np.ndarray:
        """For each row of the ``old`` GP mapper and then of ``cells``, the number of the distinct row that it is."""
        # A row that the model has may have come again under a new id.
        twins = self.model.fingerprints.find(cells.values)
        is_new = twins < 0
        later = distinct_rows(
            TrainingSet(cells, np.where(is_new, is_new.cumsum() - 1, -1)), old.record.settings
        )
        return np.concatenate(
            [old.sources, np.where(is_new, len(old.raw) + later.sources, old.sources[twins])]
        )

    def fold(self, units: np.ndarray | None, monitor: Monitor) -> Fold | None:
        """A fold that holds out some of the rows, if there are enough. ``units`` are those of all the training rows."""
        model, numbers = self.model, np.unique(self.units.numbers, return_inverse=True)[1]
        # This is the first fold of a fit's plan, whose `is_cheap` only adds further ones.
        masks = calibration_masks(self.units._replace(numbers=numbers), model.record.settings.seed)
        if not masks or not (scored := self.units.scorable(held := masks[0])).any():
            return None
        mapper, rows = self.mapper(monitor.relayed("calibrating"), held), self.own
        if not rows.is_sparse:  # a wild cell would decide every score
            untamed = model.preparation.apply(rows, self.cells.columns)[0].values
            is_wild = np.abs(untamed - self.cells.values) > 0
            rows = replace(rows, values=np.where(is_wild, np.nan, rows.values))
        profiles = model.calibration.profiles if model.calibration else None
        if profiles and (counts := model.preparation.counts):
            profiles = profiles.with_rows(counts, rows.take(~held), self.cells.values[~held])[0]
        numbers, known = _examples(mapper, 2 * LEAST_KNOWN)
        units = None if units is None else np.delete(units, len(units) - len(held) + np.flatnonzero(held))
        positions = mapper.record.positions[numbers]
        return Fold(
            mapper, model.preparation, known, positions, units, profiles, scored_rows(rows, scored, False)
        )

    def calibration(self, mapper: Mapper, added: Asked, monitor: Monitor) -> tuple[Calibration | None, int]:
        """The calibration of the ``mapper`` with the rows, and how many of the rows that has seen."""
        model, count = self.model, len(mapper.record.positions)
        old, seen = model.calibration, model.history.calibrated_rows
        share = 1 - seen / count
        if mapper.holds_rows and (old is None or (share > MOSTLY_UNCALIBRATED and not old.profiles)):
            return late_calibration(mapper), count
        if old is None:
            return None, count
        units = np.concatenate([_units_of(model), self.units.numbers])
        new = pooling.with_training_rows(old, model.mapper, mapper, model.preparation, added)
        shared = units if units.max() + 1 < count else None
        baseline = old.baseline and grown_baseline(old.baseline, model.preparation, added, shared, count)
        new = replace(new, units=shared, baseline=baseline)
        if share >= UNCALIBRATED or (mapper.scaling_of_columns.varies != old.columns.varies).any():
            most = SUMMARY_ROWS if share >= UNCALIBRATED else LEAST_KNOWN
            new = pooling.with_summary(new, mapper, _examples(mapper, most)[1])
        if share < UNCALIBRATED or (fold := self.fold(new.units, monitor)) is None:
            return new, seen
        return pooling.pooled(new, model.mapper, fold, share), count


def _units_of(model: Model) -> np.ndarray:
    units = model.calibration.units if model.calibration else None
    return np.arange(len(model.record.positions)) if units is None else units


def _remarks(old: Model, new: Model) -> list[str]:
    """What the user should know of the map that the added rows got."""
    history, count, before = new.history, len(new.record.positions), len(old.record.positions)
    notes, kinds = [], history.kinds[history.kinds > old.history.kinds.max()]
    if len(kinds):
        found = count_of(len(np.unique(kinds)), "new kind")
        notes.append(f"found {found} of row, in {len(kinds):,} of the added rows")
        if not new.mapper.makes_room:
            notes.append("this model cannot give a new kind a region of its own, as a new fit would")
    earlier, total = ((model.record.relative_mse or 0) * len(model.record.positions) for model in (old, new))
    ratio = (total / earlier - 1) * before / (count - before) if earlier else 0
    if not new.holds_rows and ratio > WORSE:
        notes.append(
            f"the axes stay, and err {ratio:.1f} times as much on the added rows; a new fit would turn them"
        )
    if count > OUTGROWN * history.sizes[0]:
        notes.append(
            f"the map was laid out for {history.sizes[0]:,} of its {count:,} rows; a new fit may be better"
        )
    return notes


def update_model(model: Model, rows: Rows, monitor: Monitor | None = None) -> tuple[Model, list[str]]:
    """The model with those ``rows`` that it lacks after its own, and notes for the user."""
    require_updatable(model)
    started, monitor, record = time.time(), monitor or Monitor(), model.record
    earlier, notes = record.carried_rows, model.remarks(rows)
    if unused := [name for name in rows.carried if name not in record.carried and name != rows.label]:
        notes.append(f"left out columns that the model does not have: {listed(unused)}")
    rows = aligned(rows if rows.is_sparse else with_columns(rows, record.columns), earlier)
    rows = replace(rows, header=record.header, named=record.named, matrix=record.matrix)
    preparation = model.preparation.with_batches(rows, record.columns)
    ready = preparation.apply(rows, record.columns)[0]
    is_new = are_new(ready, earlier, model.fingerprints)
    if (empty := ready.is_empty).any():
        notes.append(f"left out {count_of(empty.sum(), 'row')} with nothing observed ({rows.places(empty)})")
    if not is_new.all():
        notes.append(f"left out {count_of((~is_new).sum(), 'row')} that the model has already")
    if not (is_new := is_new & ~empty).any():
        return model, notes
    if (reused := is_new & under_ids(rows, earlier)[0]).any():
        notes.append(
            f"added {count_of(reused.sum(), 'row')} with a known id and other cells ({rows.places(reused)})"
        )

    monitor.report("adding rows")
    rows, ready, model = rows.take(is_new), ready.take(is_new), replace(model, preparation=preparation)
    mapper, history = model.mapper, model.history
    with one_thread():
        cells, wild = _tamed(mapper, ready)
        units = later_units(earlier, _units_of(model), rows, record.settings)
        every_unit = np.concatenate([_units_of(model), units.numbers])
        kinds = kinds_among(mapper, cells, every_unit, history.kinds, (*history.sizes, len(earlier))[0])
        addition = _Addition(model, rows, cells, units, kinds, started - record.fit_seconds)
        mapper = addition.mapper(monitor)
        monitor.report("calibrating")
        asked = Asked(rows, blind(mapper, ready))
        calibration, calibrated_rows = addition.calibration(mapper, asked, monitor)
    own_cells = OwnCells.of(ready.values, cells.values if model.holds_rows else ready.values)
    updated = Model(
        _with_record(mapper, fit_seconds=time.time() - addition.started),
        preparation,
        model.fingerprints.with_rows(ready.values),
        model.own_cells.joined(own_cells, len(earlier)),
        calibration,
        Updates((*history.sizes, len(earlier)), np.concatenate([history.kinds, kinds]), calibrated_rows),
    )
    return updated, [*notes, *wild, *_remarks(model, updated)]
