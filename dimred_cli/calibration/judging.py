"""The signals of a row's oddness, and its oddest cell."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dimred_cli.calibration.asked import Asked
from dimred_cli.calibration.neighbors import Near, RowNeighbors, mean_squares
from dimred_cli.calibration.oddness import Oddness
from dimred_cli.calibration.profiles import Profiles
from dimred_cli.calibration.stored import Calibration, ColumnSummary
from dimred_cli.columns.classes import source_columns, unseen_cells
from dimred_cli.columns.preparation import Preparation
from dimred_cli.mappers.base import Mapper
from dimred_cli.numerics.nearest import close_rows
from dimred_cli.numerics.threads import in_threads, one_thread
from dimred_cli.tables.rows import NamedArrays, Rows

# A block of training rows has about so many cells, to stay in the processor's cache, and at least so many rows.
BLOCK_CELLS, LEAST_BLOCK = 1 << 17, 256


def map_signals(
    mapper: Mapper, rows: Rows, positions: np.ndarray, back: np.ndarray, misfit_gains: np.ndarray
) -> NamedArrays:
    """Each row's ``misfit``, which is the error of its reconstruction ``back``, and a linear model's ``distance``."""
    misfit = mean_squares((rows.values - back) * misfit_gains)
    if mapper.holds_rows:
        return {"misfit": misfit}
    # The squared Mahalanobis distance, along the map and off it
    deviations = np.nanstd(mapper.record.positions[:: len(mapper.record.positions) // 5000 + 1], axis=0)
    along = ((positions / np.where(deviations > 0, deviations, np.inf)) ** 2).sum(1)
    return {"misfit": misfit, "distance": along + misfit * max((misfit_gains > 0).sum() - mapper.dims, 0)}


def neighbor_signals(mapper: Mapper, near: Near) -> NamedArrays:
    return {"ratio": near.ratio**2} | ({"distance": near.distance**2} if mapper.holds_rows else {})


def count_signals(preparation: Preparation, profiles: Profiles | None, asked: Asked) -> NamedArrays:
    if profiles is None or preparation.counts is None:
        return {}
    found = profiles.signals(preparation.counts, asked.own, asked.ready.values)
    # The pools know nothing of what a new batch does to single columns.
    return found | {"deviance": np.where(preparation.is_new_batch(asked.own), np.nan, found["deviance"])}


def joined_signals(parts: Sequence[NamedArrays]) -> NamedArrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def oddest_cells(
    columns: ColumnSummary, misfit_gains: np.ndarray, values: np.ndarray, back: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The place of each row's oddest cell, and whether that is a change in a column that was constant."""
    # A row may move to where its odd cell fits and the others do not. So a cell's distance from its column's mean
    # counts in full, and what the map misses of it for at most four deviations.
    centered = np.abs(values - columns.means)
    # Beside a common unit, a column that hardly varies is taken to vary by a third of it.
    gains = columns.gains / np.sqrt((columns.variances * columns.gains**2).clip(0.1))
    missed = np.abs(values - back) * misfit_gains
    blame, constant = centered * gains + 4 * missed / (missed + 6), ~columns.varies
    changed = centered[:, constant] > 1e-9 * np.abs(columns.means[constant]) + 1e-12
    blame[:, constant] = np.where(changed, np.inf, 0)
    return np.fmax(blame, -1).argmax(1), changed.any(1)


@dataclass(frozen=True)
class Judge:
    """Tells how odd rows are to a calibrated model."""

    mapper: Mapper
    preparation: Preparation
    calibration: Calibration

    @cached_property
    def neighbors(self) -> RowNeighbors:
        return RowNeighbors(self.mapper, self.calibration.units)

    def new_rows(self, asked: Asked, positions: np.ndarray, back: np.ndarray, near: Near) -> Oddness:
        """The rows' oddness, by their trip to ``positions`` and ``back`` and by the training rows ``near`` them."""
        calibration, record = self.calibration, self.mapper.record
        found = map_signals(self.mapper, asked.ready, positions, back, calibration.misfit_gains)
        found |= neighbor_signals(self.mapper, near)
        found |= count_signals(self.preparation, calibration.profiles, asked)
        novelty = calibration.oddness.novelty(found)
        if calibration.profiles and self.preparation.counts:  # components of a few columns are mostly a guess
            novelty *= self.preparation.counts.observed_share(asked.own.columns)
        columns = calibration.columns
        column, changed = oddest_cells(columns, calibration.misfit_gains, asked.ready.values, back)
        novelty = np.where(changed, np.maximum(novelty, -np.log10(columns.change_rate)), novelty)
        novelty = np.where(asked.ready.is_empty, np.nan, novelty)
        sources = source_columns(record.columns, record.categories)
        for name, rate in columns.new_class_rates.items():
            unseen = unseen_cells(asked.own, name)
            column = np.where(unseen, sources.index(name), column)
            novelty = np.where(unseen, np.fmax(novelty, -np.log10(rate)), novelty)
        return Oddness(novelty, column)

    def _by_blocks(self, function: Callable[[np.ndarray], Sequence[np.ndarray]]) -> list[np.ndarray]:
        """
        The arrays that ``function`` gives for training rows' numbers, for all of them. The rows of a block lie close on
        the map, so they are decoded from the same few others.
        """
        positions = np.nan_to_num(self.mapper.record.positions)
        size = max(LEAST_BLOCK, BLOCK_CELLS // len(self.mapper.record.columns))
        blocks = close_rows(positions, size)
        with one_thread():
            found = [function(blocks[0]), *in_threads(function, blocks[1:])]  # the first fills the caches
        order = np.concatenate(blocks).argsort()
        return [np.concatenate(parts)[order] for parts in zip(*found, strict=True)]

    def by_training_cells(self, values: np.ndarray, more: NamedArrays) -> Oddness:
        """The oddness of the training rows, by their prepared ``values`` and any ``more`` signals."""
        latent, gains = self.mapper.record.carried_rows, self.calibration.misfit_gains

        def judged(numbers: np.ndarray) -> list[np.ndarray]:
            rows, some = Rows(values[numbers].astype(float, copy=False), ()), latent.take(numbers)
            back = self.mapper.reconstruct(some).mean
            column = oddest_cells(self.calibration.columns, gains, rows.values, back)[0]
            return [column, *map_signals(self.mapper, rows, some.values, back, gains).values()]

        column, *found = self._by_blocks(judged)
        signals = dict(zip(("misfit", "distance"), found, strict=False)) | self.calibration.training_signals
        return Oddness(self._training_novelty(signals | more), column)

    def _training_novelty(self, signals: NamedArrays) -> np.ndarray:
        placed = np.isfinite(self.mapper.record.positions).all(1)
        novelty = np.full(len(placed), np.nan)
        signals = {name: values[placed] for name, values in signals.items()}
        novelty[placed] = self.calibration.oddness.among(signals).novelty(signals)
        return novelty

    def training_rows(self, values: np.ndarray | None) -> tuple[Oddness, Near]:
        """
        The training rows' oddness, each judged without the rows of its unit, and their neighbors. ``values`` are their
        prepared cells, if the model holds them. If not, the calibration has what was made of those.
        """
        rows = self.mapper.record.carried_rows

        def near_to(numbers: np.ndarray) -> Near:
            if values is None:
                return self.neighbors.near(self.mapper.training_points(numbers), numbers)
            points = self.mapper.points(replace(rows.take(numbers), values=values[numbers]))
            return self.neighbors.near(points, numbers)

        near = Near(*self._by_blocks(near_to))
        more, kept = neighbor_signals(self.mapper, near), self.calibration.training_oddness
        if values is not None:
            return self.by_training_cells(values, more), near
        assert kept is not None
        novelty = np.maximum(self._training_novelty(more), kept[:, 0])
        return Oddness(novelty, np.nan_to_num(kept[:, 1]).astype(int)), near
