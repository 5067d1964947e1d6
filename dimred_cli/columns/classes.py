"""Carried columns as classes."""

import numpy as np

from dimred_cli.tables.rows import Rows

MOST_CODES = 20  # different numbers that still pass for classes, such as doses


def tidy(cells: np.ndarray) -> np.ndarray:
    """The cells as class names: without spaces around them."""
    return np.array([cell.strip() for cell in cells], object)


def holds_classes(rows: Rows, name: str, is_label: bool) -> bool:
    """
    Whether a carried column is classes, not a measurement. Text is. Numbers are when they are whole, few, and each
    there twice on average. A label was meant as classes, so for it any two of those three will do.
    """
    values = rows.notation.numbers(rows.carried[name])
    values = values[~np.isnan(values)]
    if not np.isfinite(values).all():
        return True
    distinct = np.unique(values)
    signs = [not (distinct % 1).any(), len(distinct) <= MOST_CODES, 2 * len(distinct) <= len(values)]
    return sum(signs) >= (2 if is_label else 3)
