"""Recognizing the rows of totals or averages that end many spreadsheets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dimred_cli.errors import DimredError
from dimred_cli.tables.source import Batch

_SUMS = {"total", "totals", "grand total", "sum"}
_SUMMARIES = _SUMS | {"mean", "average", "avg", "median", "min", "max", "sd", "std", "stdev", "count"}
_NAME_COLUMNS = 8  # a row's name is looked for this far from the left
_TAIL_CELLS = 50_000
# Sheets round what they show. A name is evidence of its own, so a named row may miss by more.
_NAMED_TOLERANCE, _UNNAMED_TOLERANCE = 1e-2, 1e-3


@dataclass(frozen=True)
class Totals:
    """Where the rows are. With a ``doubt``, they could as well be data."""

    lines: np.ndarray
    doubt: str | None = None


def find_totals(batches: Sequence[Batch], numeric: Sequence[int], width: int) -> Totals | None:
    """The table's rows of totals, if any. ``numeric`` are the columns to add up, among its ``width``."""
    try:
        return _find(batches, numeric, width)
    except DimredError:  # a ragged line, which is reported in its turn when the rows are read
        return None


def _find(batches: Sequence[Batch], numeric: Sequence[int], width: int) -> Totals | None:
    """Only the table's last rows are parsed, unless they give cause to add up the rest."""
    tail = _tail(batches, min(1000, max(10, _TAIL_CELLS // width)))
    values = np.vstack([_numbers(batch, numeric) for batch in tail])
    filled = ~np.isnan(values).all(axis=1)  # empty rows and footnotes may follow the totals
    leftmost = range(min(width, _NAME_COLUMNS))
    cells = np.vstack([np.column_stack(batch.parse([], leftmost)[1]) for batch in tail])[filled]
    lines = np.concatenate([batch.lines for batch in tail])[filled]
    values = values[filled]

    names = _summary_names(cells)
    count = len(names) or 1
    if len(lines) < count + 2:
        return None
    lines, last, above = lines[-count:], values[-count:], values[:-count]
    long = sum(map(len, batches)) > sum(map(len, tail))
    if long and not names and not _stands_out(last[0], above):
        return None
    sums = _Sums(len(numeric))
    for batch in batches:
        if len(earlier := batch.take(np.flatnonzero(batch.lines < lines[0]))):
            sums.add(_numbers(earlier, numeric))
    return _named(lines, names, last, sums) if names else _unnamed(lines, last[0], sums)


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
    """One row that adds up vouches for the others, such as a median. Ratios are averaged among sums."""
    mean = sums.total / np.maximum(sums.filled, 1)
    for row in rows:
        agrees = np.isclose(row, sums.total, _NAMED_TOLERANCE, 0) | np.isclose(row, mean, _NAMED_TOLERANCE, 0)
        if 2 * agrees.sum() >= (~np.isnan(row)).sum():
            return Totals(lines)
    if called := [name for name in names if name in _SUMS]:
        return Totals(lines, f"is called {called[0]!r} but is not the sum of the rows above")
    return None  # "average" and "max" are also grades and names


@np.errstate(over="ignore", invalid="ignore")
def _unnamed(lines: np.ndarray, row: np.ndarray, sums: _Sums) -> Totals | None:
    """A mean proves nothing here, since the center of a design is one. Nor does a sum of few terms."""
    telling = ~np.isnan(row) & ((row != 0) | (sums.total != 0))
    agrees = telling & (sums.nonzero >= 4) & np.isclose(row, sums.total, _UNNAMED_TOLERANCE, 0)
    if 2 * agrees.sum() <= telling.sum():
        return None
    return Totals(lines, None if agrees.sum() > 1 else "holds the sum of the numbers above it")


def _tail(batches: Sequence[Batch], count: int) -> list[Batch]:
    tail: list[Batch] = []
    for batch in reversed(batches):
        if count > 0:
            tail.insert(0, batch.take(np.arange(len(batch))[-count:]))
            count -= len(batch)
    return tail


def _numbers(batch: Batch, numeric: Sequence[int]) -> np.ndarray:
    """The batch's numbers, with text as a gap."""
    values = batch.parse(numeric, [])[0]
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


def _stands_out(row: np.ndarray, above: np.ndarray) -> bool:
    """Whether half of the row's numbers dwarf their column, as the sums of many rows do."""
    largest = np.nan_to_num(np.abs(above)).max(axis=0)
    sizes = np.abs(row)
    dwarfing = (sizes / 1.5 > largest).sum()
    return bool(dwarfing and 2 * dwarfing >= (sizes > 0).sum())
