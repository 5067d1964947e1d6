"""Each column's distribution by itself: its range, its repeated values and the step that it is written in."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Self

import numpy as np

from dimred_cli.numerics.blocks import row_blocks
from dimred_cli.numerics.threads import in_threads

MOST_DECIMALS = 9
MOST_STRAYS = 0.02  # of a column's different values may have more decimals, as 9.899999 has among tenths
EXACT = 2.0**52  # past this, every float is a whole number


def covering_sample(values: np.ndarray, order: np.ndarray, count: int) -> np.ndarray:
    """The first ``count`` of the row numbers in ``order``, and for each column that those lack, a row that has it."""
    chosen = order[:count]
    lacking = np.isnan(values[chosen]).all(0)
    return np.union1d(chosen, np.isnan(values[:, lacking]).argmin(0))


def _by_columns(function: Callable[[slice], np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """An array made a few columns at a time, which stay in the processor's cache."""
    found = np.empty(shape)
    in_threads(
        lambda columns: np.copyto(found[:, columns], function(columns)),
        row_blocks(shape[1], shape[0], 1 << 15),
    )
    return found


def _interpolated(values: np.ndarray, knots: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Each column of ``values`` through its own broken line, of which ``knots`` and ``heights`` have a row."""

    def block(columns: slice) -> np.ndarray:
        lines = zip(values[:, columns].T.copy(), knots[columns], heights[columns], strict=True)
        return np.transpose([np.interp(*line) for line in lines])

    return _by_columns(block, values.shape)


def _whole(cells: np.ndarray, power: float) -> np.ndarray:
    """The cells times a ``power`` of ten, where that gives a whole number, and NaN elsewhere."""
    whole = np.round(cells * power)
    return np.where((whole / power == cells) & (np.abs(whole) < EXACT), whole, np.nan)


def shares_below(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """For each cell, the share of its column's draws that lie below it. ``ordered`` is (columns, draws), sorted."""
    levels = (np.arange(ordered.shape[1]) + 0.5) / ordered.shape[1]
    return _interpolated(values, ordered, np.tile(levels, (len(ordered), 1)))


@dataclass(frozen=True)
class Marginals:
    """Each column's distribution, as (levels, columns) evenly spaced ``quantiles`` from its least cell to its most."""

    quantiles: np.ndarray

    @classmethod
    def measure(cls, values: np.ndarray, most_levels: int) -> Self:
        """The marginals of ``values``, in which NaN is a gap and every column has an observed cell."""
        counts = (~np.isnan(values)).sum(0)
        levels = min(most_levels, len(values))
        ranks = ((np.arange(levels)[:, None] + 0.5) / levels * counts).astype(int)
        ranks[0], ranks[-1] = 0, counts - 1
        return cls(np.take_along_axis(np.sort(values, axis=0), ranks, 0).astype(float))

    @cached_property
    def _grid(self) -> np.ndarray:
        """
        For each column, ten to the power of its decimals and, in those units, one of its values and its step. All
        are NaN for a column that is written in full.
        """
        grid = np.full((3, self.quantiles.shape[1]), np.nan)
        is_distinct = np.diff(self.quantiles, axis=0, prepend=-np.inf) > 0
        most_strays = MOST_STRAYS * is_distinct.sum(0)

        def fitting(columns: np.ndarray, power: float, rows: slice) -> np.ndarray:
            strays = is_distinct[rows, columns] & np.isnan(_whole(self.quantiles[rows, columns], power))
            return columns[strays.sum(0) <= most_strays[columns]]

        few = slice(int(2 * most_strays.max(initial=0)) + 2)  # which rule most columns out
        for power in 10.0 ** np.arange(MOST_DECIMALS + 1):
            columns = fitting(fitting(np.flatnonzero(np.isnan(grid[0])), power, few), power, slice(None))
            whole = _whole(self.quantiles[:, columns], power)
            origins = np.fmin.reduce(whole)
            offsets = np.nan_to_num(whole - origins).astype(np.int64)
            grid[:, columns] = np.full(len(origins), power), origins, np.gcd.reduce(offsets).clip(1)
        return grid

    @cached_property
    def _is_repeated(self) -> np.ndarray:
        same = np.pad(np.diff(self.quantiles, axis=0) == 0, [(1, 1), (0, 0)])
        return same[:-1] | same[1:]

    @cached_property
    def is_whole(self) -> np.ndarray:
        """For each column, whether it holds whole numbers."""
        return ((self.quantiles == self.quantiles.round()) & (np.abs(self.quantiles) < EXACT)).all(0)

    def normal_scores(self, values: np.ndarray) -> np.ndarray:
        """Each cell as the standard normal value of the same rank. Equal cells share their middle rank."""
        levels = len(self.quantiles)
        normal = NormalDist()
        by_twice_rank = np.array([normal.inv_cdf(twice / (2 * levels)) for twice in range(1, 2 * levels)])
        ordered, ranks = self.quantiles.T.copy(), np.arange(levels, dtype=np.int32)
        begins = np.pad(ordered[:, 1:] > ordered[:, :-1], [(0, 0), (1, 1)], constant_values=True)
        first = np.maximum.accumulate(ranks * begins[:, :-1], 1)
        from_end = np.maximum.accumulate(ranks * begins[:, :0:-1], 1)[:, ::-1]
        return _interpolated(values, ordered, by_twice_rank[first + levels - 1 - from_end])

    def at(self, shares: np.ndarray) -> np.ndarray:
        """
        The cells that these ``shares`` of their columns lie below, in the columns' own steps. Beside a value that
        repeats, such as a zero or a code, nothing is made up between it and the next.
        """
        grid, is_repeated = self._grid, self._is_repeated
        return _by_columns(
            lambda c: _cells_at(shares[:, c], self.quantiles[:, c], is_repeated[:, c], grid[:, c]),
            shares.shape,
        )


def _cells_at(
    shares: np.ndarray, quantiles: np.ndarray, is_repeated: np.ndarray, grid: np.ndarray
) -> np.ndarray:
    (levels, count), (powers, origins, steps) = quantiles.shape, grid
    place = (shares * levels - 0.5).clip(0, levels - 1)
    ranks = place.astype(int)
    beside = np.stack([ranks, np.minimum(ranks + 1, levels - 1)]) * count + np.arange(count)
    (low, high), part = quantiles.take(beside), place - ranks
    between = low + part * (high - low)
    if not np.isnan(powers).all():
        rounded = (origins + steps * np.round((between * powers - origins) / steps)) / powers
        between = np.where(np.isnan(powers), between, rounded)
    return np.where(is_repeated.take(beside).any(0), np.where(part < 0.5, low, high), between.clip(low, high))
