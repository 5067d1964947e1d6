"""The one way in to fitting, for the commands and the estimators alike."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from dimred_cli.errors import DimredError, UsageError
from dimred_cli.models.base import Model
from dimred_cli.models.training import TrainingSet
from dimred_cli.monitor import Monitor
from dimred_cli.options.declare import LINEAR_METHODS
from dimred_cli.options.rules import check, check_start
from dimred_cli.options.settings import Settings
from dimred_cli.tables.rows import Rows

StartCache = dict[tuple, np.ndarray]  # the starts computed for one table, which fits of it can share


def _checked(rows: Rows, settings: Settings) -> TrainingSet:
    check(settings)
    training = TrainingSet.of(rows)
    dims = settings.layers[-1] if settings.layers else settings.dims
    if dims is None and settings.variance is None:
        dims = 2
    if isinstance(dims, int) and dims > (count := len(training.table.columns)):
        raise DimredError(f"{dims} dimensions are more than the {count} modeled columns; use --dims {count}")
    return training


def fit_model(
    rows: Rows,
    settings: Settings,
    monitor: Monitor | None = None,
    resume: Model | None = None,
    starts: StartCache | None = None,
) -> Model:
    """A model of ``rows``; after an interrupt, the best so far. ``starts`` is filled and reused."""
    training, monitor = _checked(rows, settings), monitor or Monitor()
    if settings.method in LINEAR_METHODS:
        if resume is not None:
            raise UsageError(
                f"--resume does not apply to --method {settings.method}, which is fitted in one go"
            )
        from dimred_cli.models.linear.fit import fit_linear

        return fit_linear(training, settings)
    if resume is None:
        check_start(settings)
    from dimred_cli.models.gplvm.dims import choose_dims
    from dimred_cli.models.gplvm.fit import fit_gp

    dims = choose_dims(training.rows, settings, monitor) if settings.dims == "auto" else None
    return fit_gp(training, settings, monitor, resume, starts, dims)


def prepare_starts(rows: Rows, candidates: Iterable[Settings]) -> StartCache:
    """Every start that fitting ``candidates`` to ``rows`` will ask for. A failure is left to its fit."""
    starts: StartCache = {}
    for settings in candidates:
        if settings.method not in LINEAR_METHODS and settings.dims != "auto":
            from dimred_cli.models.gplvm.problem import pose

            with suppress(DimredError):
                pose(_checked(rows, settings), settings, starts).compute_starts()
    return starts
