"""Seeded splits into rows to fit and rows to score. A unit of rows that belong together stays on one side."""

import math

import numpy as np

from dimred_cli.calibration.dependence import Units
from dimred_cli.errors import DimredError

FOLDS = 5  # so a fifth of the rows are held out at a time
MOST_HELD = 400  # rows at a time, for a calibration: more would tell little more
# A calibration takes further folds until it has held out so many rows and units.
LEAST_HELD, LEAST_HELD_UNITS = 120, 60
LEAST_ROWS = 10


def _masks(units: Units, parts: int, least: int, seed: int) -> list[np.ndarray]:
    """Masks that share out the units in a random order, each with about as many rows, and never none."""
    sizes = np.bincount(units.numbers)
    if len(sizes) < least:
        raise DimredError(
            f"holding rows out needs at least {least} {units.name}, and there are {len(sizes)}; or give --test"
        )
    places = np.random.default_rng(seed).permutation(len(sizes))
    ends, parts = np.cumsum(sizes[places.argsort()]), min(parts, len(sizes))
    count, middles, edges = min(parts, max(least, FOLDS)), (ends[:-1] + ends[1:]) / 2, [0]
    for part in range(1, min(count + 1, parts)):
        nearest = int(np.searchsorted(middles, part * ends[-1] / parts)) + 1
        edges.append(min(max(nearest, edges[-1] + 1), len(sizes) - (parts - part)))
    part_of = np.searchsorted(edges, places[units.numbers], "right") - 1
    return [part_of == part for part in range(count)]


def held_out(units: Units, seed: int) -> np.ndarray:
    """A mask of as near a fifth of the rows as whole units allow, and never all or none."""
    return _masks(units, FOLDS, 2, seed)[0]


def folds(units: Units, count: int, seed: int) -> list[np.ndarray]:
    """``count`` masks that hold out every row exactly once."""
    return _masks(units, count, count, seed)


def calibration_masks(units: Units, seed: int, is_cheap: bool = False) -> list[np.ndarray]:
    """
    The rows that each fold of a calibration holds out. A table that is too small has no folds, and a model that
    ``is_cheap`` to fit gets more.
    """
    rows, count = len(units.numbers), units.numbers.max() + 1
    if rows < LEAST_ROWS or count < 2:
        return []
    parts = max(FOLDS, min(math.ceil(rows / MOST_HELD), count // LEAST_HELD_UNITS, 10 * MOST_HELD))
    masks: list[np.ndarray] = []
    least = 0.8 * MOST_HELD if is_cheap else LEAST_HELD
    for mask in _masks(units, parts, 2, seed):
        masks.append(mask)
        held = np.any(masks, axis=0)
        if held.sum() >= least and len(np.unique(units.numbers[held])) >= 0.8 * LEAST_HELD_UNITS:
            break
    return masks
