"""Whether a row is one of a table's, told without holding that table."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dimred_cli.numerics.threads import over_blocks

SUMS = 2
# Prints this close, in ranges of a column, differ only by the rounding of a parser or of a matrix product.
TOLERANCE = 1e-9
# A range counts as at least this share of its column's size, below which it would magnify that rounding.
LEAST_RANGE = 1e-5
GAP = 0.618  # what a gap counts as, in ranges from the center: any number that cells are unlikely to have
SAMPLE = 2000  # rows from which the centers and ranges are taken


@dataclass(frozen=True)
class Fingerprints:
    """A row's print is ``(cells - center) / unit @ weights``. ``prints`` has those of the table's rows."""

    center: np.ndarray
    unit: np.ndarray
    weights: np.ndarray  # (columns, sums)
    prints: np.ndarray  # (rows, sums), NaN for an empty row

    @classmethod
    def of(cls, values: Any) -> Self:
        """The prints of an array's rows, in which NaN is a gap, or of sparse counts."""
        width = values.shape[1]
        center, unit = np.zeros(width), np.ones(width)
        if isinstance(values, np.ndarray):
            ordered = np.sort(values[:: len(values) // SAMPLE + 1].astype(float), axis=0)
            last = ((~np.isnan(ordered)).sum(0) - 1).clip(0)
            ranks = np.outer([0.05, 0.5, 0.95], last).round().astype(int)
            low, center, high = np.nan_to_num(np.take_along_axis(ordered, ranks, 0))
            whole_range = np.nan_to_num(ordered[last, np.arange(width)] - ordered[0])
            unit = np.maximum(np.where(high > low, high - low, whole_range), LEAST_RANGE * np.abs(center))
            unit[unit == 0] = 1
        weights = np.random.default_rng(0).standard_normal((width, SUMS))
        return cls(center, unit, weights, _prints(values, center, unit, weights))

    def with_rows(self, values: np.ndarray) -> Self:
        """The prints of the table with these rows after its own."""
        return replace(
            self, prints=np.vstack([self.prints, _prints(values, self.center, self.unit, self.weights)])
        )

    def find(self, values: Any) -> np.ndarray:
        """For each row, the number of the first of the table's rows that it equals, or -1."""
        return _find(self.prints, _prints(values, self.center, self.unit, self.weights))

    def places_in(self, values: Any) -> np.ndarray:
        """Where each of the table's rows is among these, or -1. Twins and empty rows pair in turn."""
        mine, theirs = (
            np.where(np.isnan(prints[:, 0]), -2, _find(self.prints, prints))
            for prints in (self.prints, _prints(values, self.center, self.unit, self.weights))
        )
        order, own_order = np.argsort(theirs, kind="stable"), np.argsort(mine, kind="stable")
        turn = np.argsort(own_order) - np.searchsorted(mine[own_order], mine)
        first, end = (np.searchsorted(theirs[order], mine, side) for side in ("left", "right"))
        return np.where(end > first, order[np.minimum(first + turn, end - 1)], -1)

    def repeats(self, values: Any) -> np.ndarray:
        """For each row, how many of the table's rows it equals."""
        found = self.find(values)
        if (found < 0).all():
            return np.zeros(len(found), int)
        matched = self.prints[found[found >= 0]]
        near = np.flatnonzero(_are_near(self.prints[:, 0], matched[:, 0], 2 * _slack(matched).max()))
        firsts = _find(self.prints[near], self.prints[near])
        return np.where(found < 0, 0, np.bincount(firsts)[firsts[np.searchsorted(near, found)]])

    def equals(self, other: Fingerprints) -> bool:
        return np.array_equal(self.prints, other.prints, equal_nan=True)

    def are_of(self, values: Any) -> bool:
        """Whether these are the table's rows, in its order."""
        prints = _prints(values, self.center, self.unit, self.weights)
        same = (np.abs(prints - self.prints) <= _slack(prints)[:, None]) | (
            np.isnan(prints) & np.isnan(self.prints)
        )
        return bool(same.all())


def _find(known: np.ndarray, prints: np.ndarray) -> np.ndarray:
    found, slack = np.full(len(prints), -1), _slack(prints)
    usable = np.flatnonzero(np.isfinite(known).all(1))
    # Few rows match in their first sum by chance, so only those that do are looked up in full.
    close = _are_near(prints[:, 0], known[usable, 0], slack)
    if (close := np.flatnonzero(close & np.isfinite(slack))).size:
        from scipy.spatial import KDTree

        usable = usable[_are_near(known[usable, 0], prints[close, 0], 2 * slack[close].max())]
        distinct, numbers = np.unique(known[usable], axis=0, return_index=True)
        apart, nearest = KDTree(distinct).query(prints[close], p=np.inf)
        found[close] = np.where(apart <= slack[close], usable[numbers[nearest]], -1)
    return found


def _are_near(values: np.ndarray, others: np.ndarray, slack: np.ndarray) -> np.ndarray:
    others = np.sort(others)
    return np.searchsorted(others, values + slack, "right") > np.searchsorted(others, values - slack)


def _slack(prints: np.ndarray) -> np.ndarray:
    """For each row, how far rounding may have moved its prints. A very large cell is rounded more coarsely."""
    return TOLERANCE * (1 + 1e-3 * np.abs(prints).max(1, initial=0))


def _prints(values: Any, center: np.ndarray, unit: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if not isinstance(values, np.ndarray):
        return np.where(values.sum(1)[:, None] > 0, values @ weights, np.nan)
    prints, per_cell = np.empty((len(values), weights.shape[1])), weights / unit[:, None]

    def print_rows(block: slice) -> None:
        centered = values[block] - center
        found = centered @ per_cell
        if (gappy := np.isnan(found).any(1)).any():
            gaps = np.isnan(centered[gappy])
            found[gappy] = np.where(gaps, GAP * unit, centered[gappy]) @ per_cell
            found[np.flatnonzero(gappy)[gaps.all(1)]] = np.nan
        prints[block] = found

    over_blocks(print_rows, *values.shape)
    return prints
