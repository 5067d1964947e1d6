"""The rows that a fit uses, and the record that it leaves of them."""

import platform
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from typing import Any, Self

import numpy as np

from dimred_cli.columns.preparation import Preparation
from dimred_cli.columns.repeats import first_twins, fitted_mask, for_every_row
from dimred_cli.columns.units import column_weights
from dimred_cli.errors import DimredError
from dimred_cli.mappers.base import Record
from dimred_cli.numerics.scaling import Scaling
from dimred_cli.numerics.threads import over_blocks
from dimred_cli.tables.rows import Rows
from dimred_cli.wording import listed

LARGE_CELLS = 2_000_000  # from here a fit keeps its copies of the cells in single precision
LIBRARIES = {"numpy": "numpy", "scipy": "scipy", "sklearn": "scikit-learn", "jax": "jax", "GPy": "GPy"}


def compact_rows(values: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """A copy of some rows. A large one is in single precision, if that holds every cell exactly."""
    if values.size < LARGE_CELLS:
        return values[numbers]
    copy = np.empty((len(numbers), values.shape[1]), np.float32)

    def is_copied_exactly(block: slice) -> bool:
        with np.errstate(over="ignore"):
            copy[block] = cells = values[numbers[block]]
        return (copy[block] == cells).all() or np.array_equal(copy[block], cells, equal_nan=True)

    fits = is_copied_exactly(slice(1)) and all(over_blocks(is_copied_exactly, *copy.shape))
    return copy if fits else values[numbers]


def stacked_cells(earlier: np.ndarray, added: np.ndarray) -> np.ndarray:
    """Both sets of rows, in the type of the ``earlier`` ones if that holds every cell exactly."""
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = added.astype(earlier.dtype)
    return np.vstack([earlier, narrow if np.array_equal(narrow, added, equal_nan=True) else added])


@dataclass(frozen=True)
class TrainingSet:
    """``table`` has no empty column. ``sources`` gives the fitted row that stands for each of its rows, or -1."""

    table: Rows
    sources: np.ndarray
    notes: tuple[str, ...] = ()
    started: float = field(default_factory=time.time)
    preparation: Preparation = field(default_factory=Preparation)  # which ``table`` has been through
    known_weights: np.ndarray | None = None  # those of a model that is being updated

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """The rows and columns that have anything observed."""
        kept = np.zeros(len(rows), bool)

        def columns_seen(block: slice) -> np.ndarray:
            observed = ~np.isnan(rows.values[block])
            kept[block] = observed.any(1)
            return observed.any(0)

        seen = np.any(over_blocks(columns_seen, *rows.values.shape), 0)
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
        return cls(rows, np.where(kept, kept.cumsum() - 1, -1), tuple(notes))

    def noted(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def without(self, held: np.ndarray) -> Self:
        """The same with the rows of a mask left out of the fit, as empty ones are."""
        sources = np.where(held, -1, self.sources)
        fitted, firsts, codes = np.unique(sources, return_index=True, return_inverse=True)
        # The fitted rows are numbered as they first appear.
        numbers = np.where(fitted < 0, len(sources), firsts).argsort().argsort()
        return replace(self, sources=np.where(sources < 0, -1, numbers[codes]))

    def without_repeats(self, side: Sequence[str]) -> Self:
        """The same with one row standing for all that equal it in their cells and in these carried columns."""
        rows = self.rows
        twins = first_twins(rows.values, [rows.carried[name] for name in side])
        firsts, numbers = np.unique(twins, return_inverse=True)
        if len(firsts) == len(rows) or len(firsts) < 2:
            return self
        note = f"fitted the {len(firsts):,} distinct rows of {len(rows):,}; repeats share their places"
        sources = np.where(self.sources < 0, -1, numbers[self.sources])
        return replace(self, sources=sources, notes=(*self.notes, note))

    @cached_property
    def kept(self) -> np.ndarray:
        return fitted_mask(self.sources)

    @cached_property
    def rows(self) -> Rows:
        """The kept rows, with no copy if that is all of them."""
        if self.kept.all():
            return self.table
        described = replace(self.table, values=self.table.values[:, :0]).take(self.kept)
        return replace(described, values=compact_rows(self.table.values, np.flatnonzero(self.kept)))

    @cached_property
    def spread(self) -> Scaling:
        """The kept rows' means and deviations."""
        return Scaling.measure(self.rows.values, scale=True)

    @cached_property
    def weights(self) -> np.ndarray:
        """Of each column's squared error in relative scores. Components share a unit."""
        if self.known_weights is not None:
            return self.known_weights
        shares_unit = self.preparation.counts or self.preparation.cosine
        return column_weights(self.rows, False if shares_unit else None, self.spread)

    def record(
        self,
        positions: np.ndarray,
        errors: np.ndarray,
        notes: list[str],
        start: np.ndarray | None = None,
        earlier_seconds: float = 0,
        **results: Any,
    ) -> Record:
        """
        The record of a fit that ends now. ``positions`` and ``start`` are those of the kept rows, and ``errors`` is
        each column's squared error, summed over them.
        """
        table, weights = self.table, self.weights
        values = self.rows.values
        cells = values.size - sum(
            over_blocks(lambda block: np.count_nonzero(np.isnan(values[block])), *values.shape)
        )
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
            categories=table.categories,
            matrix=table.matrix,
            lines=table.lines,
            weights=weights,
            mse=float(errors.sum() / cells),
            relative_mse=float(errors @ weights / cells),
            positions=for_every_row(positions, self.sources),
            start=None if start is None else for_every_row(start, self.sources),
            notes=[*self.notes, *notes],
            versions={"dimred": version("dimred"), "python": platform.python_version(), **loaded},
            fit_seconds=earlier_seconds + time.time() - self.started,
            **results,
        )
