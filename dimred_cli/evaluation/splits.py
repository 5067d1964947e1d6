"""Seeded splits into rows to fit and rows to score. A sequence is never divided."""

import numpy as np

from dimred_cli.errors import DimredError
from dimred_cli.tables.rows import Rows

HELD_OUT_SHARE = 0.2


def _groups(rows: Rows, sequence: str | None, least: int, seed: int) -> np.ndarray:
    """For each row, the place of its sequence (or of itself) in a random order."""
    names = np.arange(len(rows)) if sequence is None else rows.carried[sequence]
    groups = np.unique(names, return_inverse=True)[1]
    count = groups.max(initial=-1) + 1
    if count < least:
        what = "rows" if sequence is None else f"sequences in column {sequence!r}"
        raise DimredError(
            f"holding rows out needs at least {least} {what}, and there are {count}; or give --test"
        )
    return np.random.default_rng(seed).permutation(count)[groups]


def held_out(rows: Rows, sequence: str | None, seed: int) -> np.ndarray:
    """A mask of as near a fifth of the rows as whole sequences allow, and never all or none."""
    groups = _groups(rows, sequence, 2, seed)
    taken = np.cumsum(np.bincount(groups))[:-1]
    return groups <= np.abs(taken - HELD_OUT_SHARE * len(rows)).argmin()


def folds(rows: Rows, sequence: str | None, count: int, seed: int) -> list[np.ndarray]:
    """``count`` masks that hold out every row exactly once."""
    groups = _groups(rows, sequence, count, seed)
    return [groups % count == fold for fold in range(count)]
