"""The rows' own cells for the explorer: exact if they fit in the page, and otherwise rounded."""

from typing import Any

import numpy as np

from dimred_cli.report.pages.page import packed, size_of

MOST_CELLS = 64_000_000  # a browser holds a byte or two for each
TRIED_CELLS = 1_000_000  # the size of all the cells is estimated from so many
LEVELS = (None, 255, 16, 8, 4)  # values to a column, from exact to the coarsest that is still worth having


def packed_cells(values: np.ndarray, room: int) -> dict[str, Any] | None:
    """(rows, columns) in the most levels that take at most ``room`` bytes, or ``None`` if none do."""
    sample = values[:: values.size // TRIED_CELLS + 1]
    for levels in LEVELS:
        found = _coded(sample, levels)
        # More rows may bring more exact values, so the estimate is checked.
        if size_of(found["codes"]) * len(values) / len(sample) <= room:
            found = found if len(sample) == len(values) else _coded(values, levels)
            if size_of(found) <= room:
                return found
    return None


def _coded(values: np.ndarray, levels: int | None) -> dict[str, Any]:
    """Each cell as a place in its column's table of values. Place 0 is a gap."""
    codes, tables = np.zeros(values.shape[::-1], np.min_scalar_type(levels or len(values))), []
    for column, coded in zip(values.T, codes, strict=True):
        distinct, counts, places = _tally(np.ascontiguousarray(column))
        bins, table = _binned(distinct, counts, levels)
        np.append(bins + 1, 0).astype(coded.dtype).take(places, out=coded)
        tables.append(np.concatenate([[np.nan], table]))
    sizes = [len(table) for table in tables]
    return {
        "levels": levels,
        "codes": packed(codes.T.astype(np.min_scalar_type(max(sizes) - 1), order="C")),
        "values": packed(np.concatenate(tables)),
        "starts": packed(np.cumsum([0, *sizes]).astype(np.uint32)),
    }


def _tally(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct values, how often each occurs, and where each cell is among them. A gap comes after them all."""
    if cells.dtype == np.uint8:  # pixels, which need no sorting
        counts = np.bincount(cells)
        return np.flatnonzero(counts), counts[counts > 0], (np.cumsum(counts > 0) - 1).take(cells)
    distinct, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    return distinct, counts, np.searchsorted(distinct, cells)


def _binned(distinct: np.ndarray, counts: np.ndarray, levels: int | None) -> tuple[np.ndarray, np.ndarray]:
    """
    The bin of each of a column's ``distinct`` values, and the bins' means. Bins are even on a scale that is half rank
    and half value, so a skewed column keeps its detail and a wild cell has a bin to itself.
    """
    if levels is None or len(distinct) <= levels:
        return np.arange(len(distinct)), _as_written(distinct)
    shares = (np.linspace(0, 1, len(distinct)) + (distinct - distinct[0]) / np.ptp(distinct)) / 2
    bins = np.unique(np.minimum(shares * levels, levels - 1).astype(int), return_inverse=True)[1]
    return bins, np.bincount(bins, counts * distinct.astype(float)) / np.bincount(bins, counts)


def _as_written(values: np.ndarray) -> np.ndarray:
    """In double precision, by way of their shortest digits: a single-precision 0.1 gives 0.1."""
    return (values.astype(str) if values.dtype == np.float32 else values).astype(float)
