"""
A column of vectors as modeled columns, and rows as directions.

The numbers of a column ``embedding`` are the modeled columns ``embedding[0]``, ``embedding[1]`` and so on, while the
table's header keeps the one name.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dimred_cli.tables.rows import Rows, element_names


class Vector(NamedTuple):
    name: str
    length: int


def vector_among(columns: Sequence[str], header: Sequence[str]) -> Vector | None:
    """The column of ``header`` whose vectors the modeled ``columns`` begin with, if there is one."""
    name = columns[0].removesuffix("[0]") if columns else None
    if name is None or columns[0] in header or name not in header:
        return None
    return Vector(
        name, sum(one == other for one, other in zip(columns, element_names(name, len(columns)), strict=True))
    )


def as_one_column(columns: Sequence[str], vector: Vector | None) -> tuple[str, ...]:
    """The modeled ``columns``, with the vector's own name in place of its numbers'."""
    return (vector.name, *columns[vector.length :]) if vector else tuple(columns)


def row_lengths(rows: Rows) -> np.ndarray:
    """Each row's Euclidean norm as a column, or NaN for 0. A gap counts as the row's mean square."""
    numbers = rows.values[:, : (~rows.is_indicator).sum()]
    squares = np.einsum("nd,nd->n", numbers, numbers, dtype=float)
    if (gappy := np.isnan(squares)).any():
        some = numbers[gappy].astype(float)
        squares[gappy] = np.nansum(some**2, 1) * some.shape[1] / (~np.isnan(some)).sum(1).clip(1)
    return np.sqrt(np.where(squares > 0, squares, np.nan))[:, None]


def at_unit_length(rows: Rows) -> Rows:
    """The rows scaled to unit norm, so that distances follow the cosine. A row of zeros becomes all gaps."""
    values = rows.values / row_lengths(rows)
    values[:, rows.is_indicator] = rows.values[:, rows.is_indicator]
    return replace(rows, values=values)


def zero_row_notes(rows: Rows) -> list[str]:
    zero = np.isnan(row_lengths(rows)[:, 0]) & (rows.values[:, 0] == 0)
    return (
        [f"a row of zeros has no direction, and counts as empty ({rows.places(zero)})"] if zero.any() else []
    )
