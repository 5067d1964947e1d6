"""Rows that repeat others."""

from collections.abc import Sequence

import numpy as np

from dimred_cli.numerics.threads import over_blocks

FEW_COLUMNS = 48


def first_twins(values: np.ndarray, text: Sequence[np.ndarray] = ()) -> np.ndarray:
    """For each row, the first row with the same ``values``, gaps and ``text``: itself, if it repeats none."""
    # Only the rows whose hashes collide need to be compared, and a few columns tell most rows apart.
    suspects = np.flatnonzero(
        _collide(values[:, :: values.shape[1] // FEW_COLUMNS + 1], np.arange(len(values)))
    )
    suspects = suspects[_collide(values, suspects)]
    twins = np.arange(len(values))
    firsts: dict[tuple, int] = {}
    for row in suspects.tolist():
        twins[row] = firsts.setdefault((_bits(values[row]).tobytes(), *(cells[row] for cells in text)), row)
    return twins


def _collide(values: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """For each of the rows with these ``numbers``, whether its bits have the same hash as another's."""
    mix = np.random.default_rng(0).integers(2**63, size=values.shape[1], dtype=np.uint64) | np.uint64(1)
    hashes = np.empty(len(numbers), np.uint64)

    def hash_rows(block: slice) -> None:
        bits = _bits(values[numbers[block]])
        hashes[block] = (bits ^ bits >> np.uint64(32)) @ mix

    over_blocks(hash_rows, len(numbers), values.shape[1])
    _, codes, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return counts[codes] > 1


def _bits(values: np.ndarray) -> np.ndarray:
    """The cells' bit patterns, with only one for zero and one for a gap."""
    return np.fmin(values + 0.0, np.inf, dtype=float).view(np.uint64)


def fitted_mask(sources: np.ndarray) -> np.ndarray:
    """Which of a table's rows are fitted themselves, given the fitted row that stands for each, or -1."""
    return sources > np.maximum.accumulate(np.concatenate([[-1], sources]))[:-1]


def for_every_row(array: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """An array of the fitted rows as one of all the table's, with NaN for a row that none stands for."""
    if len(array) == len(sources):
        return array
    return np.where(sources[:, None] < 0, np.nan, array[sources])
