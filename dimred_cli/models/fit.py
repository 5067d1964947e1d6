"""The one way in to fitting, for the commands and the estimators alike."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from dimred_cli.calibration.asked import Asked
from dimred_cli.calibration.folds import Fold
from dimred_cli.columns.extremes import tamed
from dimred_cli.columns.fingerprints import Fingerprints
from dimred_cli.columns.layout import view_columns
from dimred_cli.columns.roles.table import Table
from dimred_cli.columns.units import choose_scale
from dimred_cli.errors import DimredError
from dimred_cli.interrupts import interruptible
from dimred_cli.mappers.base import Mapper, Record
from dimred_cli.mappers.training import TrainingSet, compact_rows
from dimred_cli.memory import release_freed, require_room_to_load
from dimred_cli.models.calibrating import Plan
from dimred_cli.models.holding_out import can_add, fold_of, scored_rows
from dimred_cli.models.mapping import StartCache, fit_mapper
from dimred_cli.models.model import Model, OwnCells
from dimred_cli.models.preparing import training_set, with_metric
from dimred_cli.monitor import Monitor
from dimred_cli.options.declare import LINEAR_METHODS
from dimred_cli.options.rules import check
from dimred_cli.options.settings import Settings
from dimred_cli.tables.rows import Rows


def training_rows(table: Table, settings: Settings) -> Rows:
    """The table's rows as a fit with these settings takes them."""
    return table.counts() if settings.counts else table.rows(find_gap_codes=settings.clip)


def as_kept(rows: Rows, settings: Settings) -> Rows:
    """The rows for a fit that may keep them. It gets a compact copy, since the caller may go on to change the cells."""
    if settings.method in LINEAR_METHODS or rows.is_sparse:
        return rows
    return replace(rows, values=compact_rows(rows.values, np.arange(len(rows))))


def shared_scale(rows: Rows, candidates: Sequence[Settings]) -> tuple[bool, str] | None:
    """One choice of ``--scale`` for all the candidates that leave it open, with its note, if there is one to make."""
    undecided = [
        settings
        for settings in candidates
        if with_metric(settings, rows).scale is None and not settings.counts
    ]
    return (
        choose_scale(tamed(rows)[0], view_columns(rows, undecided[-1].view).values()) if undecided else None
    )


def _model(mapper: Mapper, training: TrainingSet, asked: Asked) -> Model:
    own = OwnCells.of(asked.ready.values, training.table.values if mapper.holds_rows else asked.ready.values)
    return Model(mapper, training.preparation, Fingerprints.of(asked.ready.values), own)


def imported_model(gpy_model: Any, rows: Rows, offset: Any) -> Model:
    """The model that GPy has fitted to ``rows``, less ``offset``."""
    from dimred_cli.mappers.gplvm.gpy_exchange import from_gpy

    return _model(from_gpy(gpy_model, rows, offset), TrainingSet.of(rows), Asked(rows, rows)).calibrated


def fit_uncalibrated(
    rows: Rows, settings: Settings, monitor: Monitor | None = None, resume: Model | None = None
) -> Model:
    check(settings)
    training, settings = training_set(rows, settings, known=resume.preparation if resume else None)
    mapper = fit_mapper(training, settings, monitor or Monitor(), resume.mapper if resume else None)
    return _model(mapper, training, Asked.of(mapper, training.preparation, rows))


class Fitted:
    """
    A fit whose calibration waits until it is asked for, since positions do not depend on it. Until then the ``plain``
    model lacks it, and this holds the table. A model that grew from a fold also lacks its training scores.
    """

    def __init__(self, plain: Model, calibrate: Callable[[Monitor], Model] | None = None) -> None:
        self.plain, self._calibrate = plain, calibrate

    def __reduce__(self) -> tuple:
        return Fitted, (self.finished(),)

    @property
    def record(self) -> Record:
        """The model's record, with its training scores."""
        return (self.finished() if np.isnan(self.plain.record.mse) else self.plain).record

    def finished(self, monitor: Monitor | None = None) -> Model:
        """The calibrated model."""
        if calibrate := self._calibrate:
            with nullcontext(monitor) if monitor else interruptible() as watching:
                model = calibrate(watching)
            self.plain, self._calibrate = model, None
        return self.plain


def start_model(
    rows: Rows,
    settings: Settings,
    monitor: Monitor,
    resume: Model | None = None,
    starts: StartCache | None = None,
) -> Fitted:
    """The fit of ``rows``; after an interrupt, the best so far. ``starts`` is filled and reused."""
    check(settings)
    started, plan = time.time(), Plan.of(rows, settings)
    held = plan.masks[0] if resume is None and can_add(rows, settings, plan.masks) else None
    training, settings = training_set(rows, settings, held, resume.preparation if resume else None)
    training = replace(training, started=started).noted(*filter(None, [plan.units.note]))
    fold = None
    if held is None:
        mapper = fit_mapper(training, settings, monitor, resume.mapper if resume else None, starts)
    else:
        mapper, fold = _fit_and_add(plan, training, settings, monitor, starts)
    asked = Asked.of(mapper, training.preparation, rows)
    model = _model(mapper, training, asked)
    seconds = (resume.record.fit_seconds if resume else 0) + time.time() - started

    def calibrate(monitor: Monitor) -> Model:
        resumed = time.time()
        whole = _scored(mapper) if fold else mapper
        folds = [] if monitor.interrupted else [fold] if fold else plan.folds(mapper, monitor, starts)
        monitor.report("calibrating")
        release_freed()
        calibration = plan.calibration(mapper, training.preparation, asked, training.table, folds)
        record = replace(whole.record, fit_seconds=seconds + time.time() - resumed)
        return replace(model, mapper=replace(whole, record=record), calibration=calibration)

    return Fitted(model, calibrate)


def fit_model(
    rows: Rows,
    settings: Settings,
    monitor: Monitor | None = None,
    resume: Model | None = None,
    starts: StartCache | None = None,
) -> Model:
    """``start_model``, with its calibration."""
    monitor = monitor or Monitor()
    return start_model(rows, settings, monitor, resume, starts).finished(monitor)


def _scored(mapper: Any) -> Mapper:
    from dimred_cli.mappers.gplvm.assembly import scored

    return scored(mapper)


def _fit_and_add(
    plan: Plan, training: TrainingSet, settings: Settings, monitor: Monitor, starts: StartCache | None
) -> tuple[Mapper, Fold]:
    """The mapper of every row, not yet scored, and the one fold that it grew from."""
    require_room_to_load("JAX")
    from dimred_cli.mappers.gplvm.adding import with_rows

    (held,), rest = plan.masks, training.without(plan.masks[0])
    fitted: Any = fit_mapper(rest, settings, monitor, starts=starts, is_fold=True)
    fitted = fitted.on(fitted.record.settings.device)
    scored = scored_rows(plan.scored, plan.units.scorable(held), not fitted.places_rows_alone)
    fold = fold_of(fitted, rest, plan.rows, plan.shared_units, scored)
    is_same = np.array_equal(
        fold.asked.ready.values, training.table.values[held & training.kept], equal_nan=True
    )
    notes, placement = fitted.record.notes[len(rest.notes) :], None
    if is_same:
        placement = fitted.embed(fold.asked.ready)
        fold = replace(fold, positions=placement.position if fitted.recalls_rows else None)
    return with_rows(fitted, training, notes, monitor, placement=placement), fold


def prepare_starts(rows: Rows, candidates: Iterable[Settings]) -> StartCache:
    """Every start that fitting ``candidates`` to ``rows`` will ask for. A failure is left to its fit."""
    starts: StartCache = {}
    for settings in candidates:
        if settings.method not in LINEAR_METHODS and settings.dims != "auto":
            with suppress(DimredError):
                require_room_to_load("JAX")
                from dimred_cli.mappers.gplvm.problem import pose

                check(settings)
                masks = Plan.of(rows, settings).masks
                held = masks[0] if can_add(rows, settings, masks) else np.zeros(len(rows), bool)
                training, settings = training_set(rows, settings, held)
                pose(training.without(held), settings, starts).compute_starts()
    return starts
