"""The one way in to fitting, for the commands and the estimators alike."""

import platform
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version

import numpy as np

from dimred_cli.errors import DimredError, UsageError
from dimred_cli.fitting.device import use_device
from dimred_cli.models.base import Model, kept_rows, with_empty_rows
from dimred_cli.models.rules import check, check_start
from dimred_cli.models.scaling import row_blocks
from dimred_cli.models.settings import LINEAR_METHODS, Settings
from dimred_cli.monitor import Monitor
from dimred_cli.tables.rows import Rows

__all__ = ["fit_model", "prepare_starts", "use_device"]

Starts = dict[tuple, np.ndarray]
LIBRARIES = {"numpy": "numpy", "scipy": "scipy", "sklearn": "scikit-learn", "jax": "jax", "GPy": "GPy"}


def _listed(names: Iterable[object]) -> str:
    shown = [str(name) for name in names]
    return ", ".join(shown[:5]) + (", …" if len(shown) > 5 else "")


def _usable(rows: Rows, settings: Settings) -> tuple[Rows, np.ndarray, list[str]]:
    """Without the columns that have nothing observed; which rows have something; and what to tell the user."""
    kept = np.zeros(len(rows), bool)
    seen = np.zeros(len(rows.columns), bool)
    for block in row_blocks(*rows.values.shape):
        observed = ~np.isnan(rows.values[block])
        kept[block] = observed.any(1)
        seen |= observed.any(0)
    notes = []
    if kept.sum() < 2:
        raise DimredError(
            f"fitting needs at least 2 rows with numbers in them, and the table has {kept.sum()}"
        )
    if not seen.all():
        notes.append(f"left out the empty columns {_listed(np.array(rows.columns)[~seen])}")
        columns = tuple(name for name, used in zip(rows.columns, seen, strict=True) if used)
        rows = replace(rows, values=rows.values[:, seen], columns=columns)
    if not kept.all():
        place = "rows" if rows.lines is None else "lines"
        where = np.flatnonzero(~kept) + 1 if rows.lines is None else rows.lines[~kept]
        notes.append(
            f"left out {len(where)} of {len(rows)} rows, with nothing observed ({place} {_listed(where)})"
        )
    dims = settings.layers[-1] if settings.layers else settings.dims
    if dims is None and settings.variance is None:
        dims = 2
    if dims not in (None, "auto") and int(dims) > len(rows.columns):
        count = len(rows.columns)
        raise DimredError(f"{dims} dimensions are more than the {count} modeled columns; use --dims {count}")
    return rows, kept, notes


def fit_model(
    rows: Rows,
    settings: Settings,
    monitor: Monitor | None = None,
    resume: Model | None = None,
    starts: Starts | None = None,
) -> Model:
    """``starts`` is a cache for these rows, filled and reused. After an interrupt, the best model so far."""
    started = time.time()
    check(settings)
    usable, kept, notes = _usable(rows, settings)
    model: Model
    if settings.method in LINEAR_METHODS:
        if resume is not None:
            raise UsageError(
                f"--resume does not apply to --method {settings.method}, which is fitted in one go"
            )
        from dimred_cli.models.linear import fit_linear

        model = fit_linear(kept_rows(usable, kept), settings)
    else:
        if resume is None:
            check_start(settings)
        from dimred_cli.models.gp_fit import fit_gp

        model = fit_gp(usable, kept, settings, monitor or Monitor(), resume, {} if starts is None else starts)

    record = model.record
    record.notes[:0] = notes
    record.carried, record.header, record.notation = rows.carried, rows.header, rows.notation
    record.positions = with_empty_rows(record.positions, kept)
    record.start = None if record.start is None else with_empty_rows(record.start, kept)
    used = {
        package: sys.modules[module].__version__
        for module, package in LIBRARIES.items()
        if module in sys.modules
    }
    record.versions = {"dimred": version("dimred"), "python": platform.python_version(), **used}
    record.fit_seconds += time.time() - started
    return model


def prepare_starts(rows: Rows, candidates: Iterable[Settings]) -> Starts:
    """Every start that fitting ``candidates`` to ``rows`` will ask for. A failure is left to its fit."""
    starts: Starts = {}
    for settings in candidates:
        if settings.method not in LINEAR_METHODS and settings.dims != "auto":
            from dimred_cli.models.gp_fit import prepare_start

            with suppress(DimredError):
                check(settings)
                prepare_start(*_usable(rows, settings)[:2], settings, starts)
    return starts
