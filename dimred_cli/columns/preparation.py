"""The steps between a table's rows and those that a model is given, learned from the training rows."""

from dataclasses import dataclass, replace

import numpy as np

from dimred_cli.columns.batches import JOINT, BatchShifts
from dimred_cli.columns.classes import with_columns
from dimred_cli.columns.counts import CountCoding
from dimred_cli.columns.vectors import at_unit_length, zero_row_notes
from dimred_cli.numerics.scaling import Scaling
from dimred_cli.options.settings import Settings
from dimred_cli.tables.column_lists import resolve_columns
from dimred_cli.tables.rows import Rows
from dimred_cli.wording import listed, shorten


@dataclass(frozen=True)
class Preparation:
    """
    The coding of counts, the scaling of rows to unit length and the removal of batches, and their inverses.
    Where a method takes the names of ``columns``, they are the mapper's: under ``counts``, those are components.
    """

    counts: CountCoding | None = None
    batches: BatchShifts | None = None
    cosine: bool = False  # rows are brought to unit length

    def apply(self, rows: Rows, columns: tuple[str, ...]) -> tuple[Rows, np.ndarray | float]:
        """The rows as the mapper takes them, and what their batches had added to those cells."""
        rows = self.counts.apply(rows) if self.counts else with_columns(rows, columns)
        rows = at_unit_length(rows) if self.cosine else rows
        if self.batches is None:
            return rows, 0.0
        moves = self.batches.moves(rows)
        return replace(rows, values=rows.values - moves), moves

    def with_batches(self, rows: Rows, columns: tuple[str, ...]) -> Preparation:
        """The same steps, with the shifts of the new batches among these rows."""
        if self.batches is None:
            return self
        ready = replace(self, batches=None).apply(rows, columns)[0]
        return replace(self, batches=self.batches.with_batches(ready))

    def restore(
        self, mean: np.ndarray, std: np.ndarray | None, moves: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """A mapper's prediction with the batches' ``moves`` put back, in the ``restored_columns``."""
        mean = mean if self.batches is None else mean + moves
        return self.counts.restore(mean, std) if self.counts else (mean, std)

    def restored_cells(self, values: np.ndarray, columns: np.ndarray | slice) -> np.ndarray:
        """Some of the ``restored_columns`` of prepared cells."""
        return self.counts.smoothed(values, columns) if self.counts else values[:, columns]

    def own_cells(self, rows: Rows) -> Rows:
        """The rows with their own cells in the ``units`` of a prediction."""
        if self.cosine:
            return at_unit_length(rows)
        if self.counts:
            return replace(rows, values=self.counts.logs(rows), columns=self.counts.names)
        return rows

    def read_columns(self, columns: tuple[str, ...]) -> tuple[str, ...]:
        return self.counts.columns if self.counts else columns

    def restored_columns(self, columns: tuple[str, ...]) -> tuple[str, ...]:
        return self.counts.names if self.counts else columns

    def restored_scaling(self, scaling: Scaling) -> Scaling:
        if self.counts is None:
            return scaling
        offset = self.counts.projection.center + self.counts.projection.axes @ scaling.offset
        return Scaling(offset, np.ones(len(offset)), np.full(len(offset), np.nan))

    def restored_steps(self, steps: np.ndarray) -> np.ndarray:
        """Differences between prepared rows, in the ``restored_columns``."""
        return steps @ self.counts.projection.axes.T if self.counts else steps

    def has_units_of(self, other: Preparation) -> bool:
        """Whether both give a mapper cells of the same meaning."""
        if self.counts is None or other.counts is None:
            return self.counts is other.counts and self.cosine == other.cosine
        mine, theirs = self.counts.projection.axes, other.counts.projection.axes
        return (
            self.counts.names == other.counts.names
            and mine.shape == theirs.shape
            and np.allclose(mine, theirs)
        )

    @property
    def variance_share(self) -> float:
        """How much of the restored columns' variance a mapper is given."""
        return self.counts.variance_share if self.counts else 1.0

    @property
    def needs_whole_table(self) -> bool:
        """Whether new rows cannot come in chunks: a new batch's shift is found from all its rows together."""
        return self.batches is not None

    @property
    def units(self) -> str | None:
        return self.counts.units if self.counts else None

    @property
    def changes(self) -> list[str]:
        """What ``apply`` and then ``restored_cells`` do to a row, in words."""
        steps = {
            "smoothed": self.counts,
            "at unit length": self.cosine,
            "with the batches taken out": self.batches,
        }
        return [words for words, step in steps.items() if step]

    def observed_share(self, own: Rows, ready: Rows, shares: np.ndarray) -> np.ndarray:
        """How much of the variance each row has cells for. ``shares`` are those of the mapper's columns."""
        if self.counts:
            return np.where(ready.is_empty, 0.0, self.counts.observed_share(own.columns))
        return ~np.isnan(ready.values) @ shares

    def is_new_batch(self, rows: Rows) -> np.ndarray:
        if self.batches is None:
            return np.zeros(len(rows), bool)
        return ~np.isin(self.batches.names_of(rows), self.batches.names)

    def remarks(self, rows: Rows) -> list[str]:
        zeros = zero_row_notes(rows) if self.cosine else []
        if self.batches is None:
            return zeros
        unnamed = f"the rows with no {listed(map(repr, self.batches.columns))}"
        new = (
            f"batch {shorten(name)!r}" if name.strip(JOINT) else unnamed
            for name in self.batches.new_batches(rows)
        )
        return zeros + [
            f"found the shift of {whose}, which the model has not seen, from all its rows together"
            for whose in new
        ]


def batch_columns(rows: Rows, settings: Settings) -> tuple[str, ...]:
    return tuple(resolve_columns(settings.batch, rows.header)) if settings.batch else ()
