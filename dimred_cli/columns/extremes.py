"""
Wild cells: the few that lie so far from the rest of their column that they alone would decide a map.

A gap between a column's outermost cells counts in full up to a *reach*. A wider one counts as reach² / gap, as in
Hampel's redescending estimators. So nothing jumps as a cell grows, and a slip such as 99999 all but vanishes.
"""

from dataclasses import replace

import numpy as np

from dimred_cli.columns.units import TRIMMED, UsualRanges, sample_of
from dimred_cli.numerics.threads import over_blocks
from dimred_cli.tables.rows import Rows
from dimred_cli.wording import count_of

# The reach, in ranges of the column's other cells
WILD = 5
# Among fewer cells than this, a wide gap is no surprise.
LEAST_CELLS = 20


def _least_reaches(sample: np.ndarray, ranges: UsualRanges) -> np.ndarray:
    """For each column, the gap up to which no cell is wild. It is infinite where there is no range to judge by."""
    if span := ranges.common_span:
        spans = np.full(sample.shape[1], span)
    else:
        doubt = (LEAST_CELLS / ranges.differing.clip(1, LEAST_CELLS)) ** 2
        spans = np.where(ranges.high > ranges.low, (ranges.high - ranges.low) * doubt, np.inf)
    # Where many rows have a cell far out, as among thousands of genes, long tails are the table's nature.
    beyond = np.fmax.reduce(np.maximum(sample - ranges.high, ranges.low - sample) / spans, 1, initial=0)
    reaches = WILD * spans * max(1, 2 * np.quantile(beyond, 0.9))
    return np.where((~np.isnan(sample)).sum(0) >= LEAST_CELLS, reaches, np.inf)


def _upper_end_pulled_in(cells: np.ndarray, low: float, least_reach: float) -> np.ndarray:
    """The cells with the wide gaps among the highest narrowed. The more cells lie past a gap, the wider it may be."""
    order = np.argsort(cells)[: (~np.isnan(cells)).sum()]
    highest = order[-2 - int(TRIMMED * len(order)) :]
    gaps, pulled = np.diff(cells[highest]), cells.copy()
    for place in np.flatnonzero(gaps > least_reach):
        below, past = pulled[highest[place]], highest[place + 1 :]
        reach = max(least_reach, WILD * (below - low)) * len(past)
        if gaps[place] > reach:
            pulled[past] = below + reach * (reach / gaps[place]) + (cells[past] - cells[past[0]])
    return pulled


def _pulled_in(rows: Rows) -> dict[int, np.ndarray]:
    """Each column that has wild cells, by its position, as a fit counts it."""
    sample = sample_of(rows.values)
    low, high, _ = ranges = UsualRanges.of(sample)
    reach = _least_reaches(sample, ranges)

    def reaches_past(block: slice) -> np.ndarray:
        cells = rows.values[block]
        return (np.fmax.reduce(cells) - high > reach) | (low - np.fmin.reduce(cells) > reach)

    suspect = np.any(over_blocks(reaches_past, *rows.values.shape), 0)
    found = {}
    for column in np.flatnonzero(suspect & ~rows.is_indicator).tolist():
        cells = _upper_end_pulled_in(rows.values[:, column].astype(float), low[column], reach[column])
        cells = -_upper_end_pulled_in(-cells, -high[column], reach[column])
        if not np.array_equal(cells, rows.values[:, column], equal_nan=True):
            found[column] = cells
    return found


def _notes(rows: Rows, pulled: dict[int, np.ndarray], action: str) -> list[str]:
    """Where the wild cells are. ``action`` may have a field for what the first of a column counts as."""
    notes = []
    for column, cells in list(pulled.items())[:3]:
        wild = np.abs(cells - rows.values[:, column]) > 0
        notes.append(
            f"{rows.places(wild)}, column {rows.columns[column]!r}: {rows.values[wild, column][0]:g} is far "
            f"beyond the column's other values, and {action.format(cells[wild][0])}"
        )
    return notes + [f"and so on in {count_of(len(pulled) - 3, 'more column')}"] * (len(pulled) > 3)


def tamed(rows: Rows, as_gaps: bool = False) -> tuple[Rows, list[str]]:
    """The rows with their wild cells pulled in, or as gaps, and notes that say where."""
    if not (pulled := _pulled_in(rows)):
        return rows, []
    values = rows.values.astype(float)
    for column, cells in pulled.items():
        values[:, column] = np.where(cells == values[:, column], cells, np.nan) if as_gaps else cells
    action = "was left out" if as_gaps else "counts as {:g} in the fit (--no-clip fits it as it is)"
    return replace(rows, values=values), _notes(rows, pulled, action)


def row_weights(rows: Rows) -> tuple[np.ndarray, list[str]]:
    """
    What to multiply each row's squared errors by, so that they weigh about as if its wild cells were pulled in, and
    notes that say where. An ordinary row has 1.
    """
    weights, pulled = np.ones(len(rows)), _pulled_in(rows)
    for column, cells in pulled.items():
        own = rows.values[:, column]
        wild, center = np.abs(cells - own) > 0, np.nanmedian(own)
        weights[wild] = np.minimum(weights[wild], ((cells[wild] - center) / (own[wild] - center)) ** 2)
    return weights, _notes(
        rows, pulled, "its row weighs less in the relative scores (--na if it marks a gap)"
    )
