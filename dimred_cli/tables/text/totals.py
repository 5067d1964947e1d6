"""Recognizing the rows of totals or averages that end many spreadsheets."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dimred_cli.errors import DimredError
from dimred_cli.tables.source import Slab

_SUMS = {"total", "totals", "grand total", "sum"}
_MEANS = {"mean", "average", "avg"}
_SUMMARIES = _SUMS | _MEANS | {"median", "min", "max", "sd", "std", "stdev", "count"}
_NAME_COLUMNS = 8  # a row's name is looked for this far from the left
_TAIL_CELLS = 50_000
# Sheets round what they show. A name is evidence of its own, so a named row may miss by more.
_NAMED_TOLERANCE, _UNNAMED_TOLERANCE = 1e-2, 1e-3


@dataclass(frozen=True)
class Totals:
    """The lines that hold totals. ``doubt`` says why they could as well be data, if they could."""

    lines: np.ndarray
    doubt: str | None = None


class Ending:
    """
    The last slabs of a table, which are ``held`` back until it is known whether they end in totals.

    ``numeric`` are the columns to add up, among the table's ``width``. The rows that have passed are added up only
    if the last ones give cause, from the slabs that ``again`` gives. Without it, they are added up as they pass.
    """

    def __init__(
        self, numeric: Sequence[int], width: int, again: Callable[[], Iterable[Slab]] | None = None
    ) -> None:
        self.held: deque[Slab] = deque()
        self._numeric, self._width, self._again = numeric, width, again
        self._tail_rows = min(1000, max(10, _TAIL_CELLS // width))
        self._sums = _Sums(len(numeric))
        self._has_passed = self._is_ragged = False

    def passing(self, slabs: Iterable[Slab]) -> Iterator[Slab]:
        """The slabs that lie too far from the end to hold totals. The rest stay ``held``."""
        for slab in slabs:
            self.held.append(slab)
            while sum(map(len, self.held)) - len(self.held[0]) >= self._tail_rows:
                self._has_passed = True
                if self._again is None:
                    self._add_up(self.held[0])
                yield self.held.popleft()

    def totals(self) -> Totals | None:
        """The table's rows of totals, if any. Ask once, after the last slab."""
        try:
            return self._find()
        except DimredError:  # a ragged line, which is reported in its turn when the rows are read
            return None

    def _add_up(self, slab: Slab) -> None:
        try:
            self._sums.add(_numbers(slab, self._numeric))
        except DimredError:
            self._is_ragged = True

    def _find(self) -> Totals | None:
        """The totals, if any. The earlier rows are summed only if the last ones are named like totals or stand out."""
        tail = _tail(self.held, self._tail_rows)
        values = np.vstack([_numbers(slab, self._numeric) for slab in tail])
        filled = ~np.isnan(values).all(axis=1)  # empty rows and footnotes may follow the totals
        leftmost = range(min(self._width, _NAME_COLUMNS))
        cells = np.vstack([np.column_stack(slab.texts(leftmost)) for slab in tail])[filled]
        lines = np.concatenate([slab.lines for slab in tail])[filled]
        values = values[filled]

        names = _summary_names(cells)
        while names and _belies_name(names[0], values[-len(names)], values[: -len(names)]):
            del names[0]
        count = len(names) or 1
        if len(lines) < count + 2:
            return None
        lines, last, above = lines[-count:], values[-count:], values[:-count]
        long = self._has_passed or sum(map(len, self.held)) > sum(map(len, tail))
        if long and not names and not _stands_out(last[0], above):
            return None
        for slab in self._again() if self._again and self._has_passed else self.held:
            if len(earlier := slab.take(slab.lines < lines[0])):
                self._add_up(earlier)
        if self._is_ragged:
            return None
        return _named(lines, names, last, self._sums) if names else _unnamed(lines, last[0], self._sums)


class _Sums:
    """Each column's sum, and how many of its cells are filled and how many are not zero."""

    def __init__(self, width: int) -> None:
        self.total, self.filled, self.nonzero = np.zeros((3, width))

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, values: np.ndarray) -> None:
        self.total += np.nansum(values, axis=0)
        self.filled += (~np.isnan(values)).sum(axis=0)
        self.nonzero += (np.abs(values) > 0).sum(axis=0)


@np.errstate(over="ignore", invalid="ignore")
def _named(lines: np.ndarray, names: list[str], rows: np.ndarray, sums: _Sums) -> Totals | None:
    """
    The named last rows as totals, if half of one's numbers are their column's sum or mean. Either will do in any
    column, since a row of sums averages its ratios. The other named rows, such as a median, are not checked.
    """
    mean = sums.total / np.maximum(sums.filled, 1)
    for row in rows[[name in _SUMS | _MEANS for name in names]]:
        agrees = np.isclose(row, sums.total, _NAMED_TOLERANCE, 0) | np.isclose(row, mean, _NAMED_TOLERANCE, 0)
        if 2 * agrees.sum() >= (~np.isnan(row)).sum():
            return Totals(lines)
    if called := [name for name in names if name in _SUMS]:
        return Totals(lines, f"is called {called[0]!r} but is not the sum of the rows above")
    return None  # "average" and "max" are also grades and names


@np.errstate(over="ignore", invalid="ignore")
def _unnamed(lines: np.ndarray, row: np.ndarray, sums: _Sums) -> Totals | None:
    """
    A last row without such a name as totals, if most of its numbers are their column's sum of four or more terms.
    Means do not count, since the center point of a designed experiment is the mean of the other rows.
    """
    telling = ~np.isnan(row) & ((row != 0) | (sums.total != 0))
    agrees = telling & (sums.nonzero >= 4) & np.isclose(row, sums.total, _UNNAMED_TOLERANCE, 0)
    if 2 * agrees.sum() <= telling.sum():
        return None
    return Totals(lines, None if agrees.sum() > 1 else "holds the sum of the numbers above it")


def _tail(slabs: Sequence[Slab], count: int) -> list[Slab]:
    """The last ``count`` rows."""
    tail: list[Slab] = []
    for slab in reversed(slabs):
        if count > 0:
            tail.insert(0, slab.take(slice(-count, None)))
            count -= len(slab)
    return tail


def _numbers(slab: Slab, numeric: Sequence[int]) -> np.ndarray:
    """The slab's numbers, with text as a gap."""
    values = slab.parse(numeric, [])[0]
    return np.where(np.isinf(values), np.nan, values)


def _summary_names(cells: np.ndarray) -> list[str]:
    """The names of the last rows that are called "Total" or the like. A name that recurs is a class."""
    names: list[str] = []
    for index in reversed(range(len(cells))):
        words = (cell.strip(" :*").lower() for cell in cells[index])
        found = [
            word
            for column, word in enumerate(words)
            if word in _SUMMARIES and (cells[:, column] == cells[index, column]).sum() == 1
        ]
        if not found:
            break
        names.insert(0, found[0])
    return names


def _belies_name(name: str, row: np.ndarray, above: np.ndarray) -> bool:
    """Whether a row called Max or Min is passed by the rows above in most columns, as a dog called Max is."""
    if name not in ("max", "min"):
        return False
    passed = (above > row if name == "max" else above < row).any(axis=0)
    return bool(2 * passed.sum() > (~np.isnan(row)).sum())


def _stands_out(row: np.ndarray, above: np.ndarray) -> bool:
    """Whether half of the row's numbers dwarf their column, as the sums of many rows do."""
    largest = np.nan_to_num(np.abs(above)).max(axis=0)
    sizes = np.abs(row)
    dwarfing = (sizes / 1.5 > largest).sum()
    return bool(dwarfing and 2 * dwarfing >= (sizes > 0).sum())
