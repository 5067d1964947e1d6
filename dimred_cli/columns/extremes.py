"""Wild cells: the few that lie so far from the rest of their column that they alone would decide a map."""

from dataclasses import replace

import numpy as np

from dimred_cli.columns.units import is_busy, sample_of
from dimred_cli.tables.rows import Rows
from dimred_cli.wording import count_of

WILD = 5  # ranges of the column's other cells, beyond the nearest of them
MOST_WILD = 0.01  # of a column's cells at either end; more are a second group of values
LEAST_CELLS = 20  # among fewer, a wide gap is no surprise


def _fences(column: np.ndarray, least_range: float) -> tuple[float, float]:
    """The lowest and highest cells that are not wild."""
    ordered = np.sort(column[~np.isnan(column)])
    most = max(1, int(MOST_WILD * len(ordered)))
    low, high = most, len(ordered) - 1 - most

    def is_near(gap: float) -> bool:
        return gap <= WILD * max(ordered[high] - ordered[low], least_range)

    while low and is_near(ordered[low] - ordered[low - 1]):
        low -= 1
    while high + 1 < len(ordered) and is_near(ordered[high + 1] - ordered[high]):
        high += 1
    while low and is_near(ordered[low] - ordered[low - 1]):
        low -= 1
    return ordered[low], ordered[high]


def tamed(rows: Rows, as_gaps: bool = False) -> tuple[Rows, list[str]]:
    """The rows with each wild cell at its column's nearest ordinary value, or as a gap, and notes that say where."""
    sample = sample_of(rows.values)
    ordered, counts = np.sort(sample, axis=0), (~np.isnan(sample)).sum(0)
    trimmed = np.minimum(counts // 50 + 1, len(sample) - 1)
    low, high = (ordered[rank, np.arange(len(counts))] for rank in (trimmed, counts - 1 - trimmed))
    # A column that is nearly constant has no range to judge by, so it borrows the widest.
    least_range = np.where(is_busy(sample), 0, np.fmax.reduce(high - low, initial=0) or np.inf)
    reach = WILD * np.maximum(high - low, least_range)
    suspect = (np.fmax.reduce(rows.values) - high > reach) | (low - np.fmin.reduce(rows.values) > reach)
    values, notes = rows.values, []
    for column in np.flatnonzero(suspect & (counts >= LEAST_CELLS) & ~rows.is_indicator):
        cells = rows.values[:, column]
        clipped = cells.clip(*_fences(cells, least_range[column]))
        if (wild := np.abs(clipped - cells) > 0).any():
            values = values.copy() if values is rows.values else values
            values[wild, column] = np.nan if as_gaps else clipped[wild]
            action = "was left out" if as_gaps else f"counts as {clipped[wild][0]:g}"
            notes.append(
                f"{rows.places(wild)}, column {rows.columns[column]!r}: {cells[wild][0]:g} is far beyond "
                f"the column's other values, and {action}"
            )
    more = [f"and so on in {count_of(len(notes) - 3, 'more column')}"] if len(notes) > 3 else []
    return replace(rows, values=values), notes[:3] + more
