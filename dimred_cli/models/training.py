"""The rows that a fit uses, and the record that it leaves of them."""

import platform
import sys
import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from typing import Any, Self

import numpy as np

from dimred_cli.columns.scaling import row_blocks
from dimred_cli.errors import DimredError
from dimred_cli.models.base import Record, with_empty_rows
from dimred_cli.tables.rows import Rows
from dimred_cli.wording import listed

LIBRARIES = {"numpy": "numpy", "scipy": "scipy", "sklearn": "scikit-learn", "jax": "jax", "GPy": "GPy"}


@dataclass(frozen=True)
class TrainingSet:
    """``table`` has no empty column, ``kept`` marks its rows to fit, and ``notes`` say what was left out."""

    table: Rows
    kept: np.ndarray
    notes: tuple[str, ...] = ()
    started: float = field(default_factory=time.time)

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """The rows and columns that have anything observed."""
        kept = np.zeros(len(rows), bool)
        seen = np.zeros(len(rows.columns), bool)
        for block in row_blocks(*rows.values.shape):
            observed = ~np.isnan(rows.values[block])
            kept[block] = observed.any(1)
            seen |= observed.any(0)
        if kept.sum() < 2:
            raise DimredError(
                f"fitting needs at least 2 rows with numbers in them, and the table has {kept.sum()}"
            )
        notes = []
        if not seen.all():
            notes.append(f"left out the empty columns {listed(np.array(rows.columns)[~seen])}")
            columns = tuple(name for name, used in zip(rows.columns, seen, strict=True) if used)
            rows = replace(rows, values=rows.values[:, seen], columns=columns)
        if not kept.all():
            notes.append(
                f"left out {(~kept).sum()} of {len(rows)} rows, with nothing observed ({rows.places(~kept)})"
            )
        return cls(rows, kept, tuple(notes))

    @cached_property
    def rows(self) -> Rows:
        """The kept rows, with no copy if that is all of them."""
        return self.table if self.kept.all() else self.table.take(self.kept)

    def record(
        self,
        positions: np.ndarray,
        notes: list[str],
        start: np.ndarray | None = None,
        earlier_seconds: float = 0,
        **results: Any,
    ) -> Record:
        """The record of a fit that ends now. ``positions`` and ``start`` are those of the kept rows."""
        table = self.table
        loaded = {
            name: sys.modules[module].__version__
            for module, name in LIBRARIES.items()
            if module in sys.modules
        }
        return Record(
            columns=table.columns,
            named=table.named,
            label=table.label,
            carried=table.carried,
            header=table.header,
            notation=table.notation,
            positions=with_empty_rows(positions, self.kept),
            start=None if start is None else with_empty_rows(start, self.kept),
            notes=[*self.notes, *notes],
            versions={"dimred": version("dimred"), "python": platform.python_version(), **loaded},
            fit_seconds=earlier_seconds + time.time() - self.started,
            **results,
        )
