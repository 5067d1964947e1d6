"""Rows that a model is asked about, as they were read and as its mapper takes them."""

from typing import NamedTuple, Self

import numpy as np

from dimred_cli.columns.preparation import Preparation
from dimred_cli.mappers.base import Mapper, blind
from dimred_cli.tables.rows import Rows


class Asked(NamedTuple):
    """
    Rows as they were read (``own``), and prepared without label or target (``ready``). ``moves`` are the shifts of
    their batches, which preparing took off.
    """

    own: Rows
    ready: Rows
    moves: np.ndarray | float = 0.0

    @classmethod
    def of(cls, mapper: Mapper, preparation: Preparation, rows: Rows) -> Self:
        ready, moves = preparation.apply(rows, mapper.record.columns)
        return cls(rows, blind(mapper, ready), moves)
