"""Guessing what a column holds where no option says: text, or classes."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np

from dimred_cli.columns.classes import MOST_CLASSES, MOST_CODES, class_names
from dimred_cli.errors import DimredError
from dimred_cli.tables.notation import Notation
from dimred_cli.tables.rows import Categories, Rows, is_date

# Text with more distinct values than a country has states is taken for names, not classes.
MOST_UNASKED_CLASSES = 60
# The share of numbers that a column of names may hold.
STRAY_NUMBERS = 0.1
_CODE = re.compile(r"[A-Z]{2,5}")


def _classes(rows: Rows, name: str) -> tuple[tuple[str, ...], int]:
    """The classes of a column that may become a category, and how many cells have one."""
    cells = class_names(rows, name)
    cells = class_names(rows, name, {"NA"}) if has_code_na(rows, name, set(cells) - {""}) else cells
    return tuple(sorted(set(cells) - {""})), int((cells != "").sum())


def has_code_na(rows: Rows, name: str, classes: Collection[str]) -> bool:
    """Whether a column has the cell ``NA`` among ``classes`` that are spelled like it, as ``EU`` and ``APAC`` are."""
    are_codes = all(map(_CODE.fullmatch, classes)) and any(len(one) == 2 for one in classes)
    return are_codes and "NA" not in rows.notation.na and "NA" in set(map(str.strip, rows.carried[name]))


def text_classes(rows: Rows, names: Iterable[str], most: int, declared: Collection[str] = ()) -> Categories:
    """
    The classes of each carried column whose text has 2 to ``most`` values, each there twice on average.
    Numbers count as text in a column that the file has ``declared`` to be classes.
    """
    found = {}
    for name in names:
        if len(set(rows.carried[name][: 50 * most])) > 2 * most:  # the first cells show that these are names
            continue
        classes, filled = _classes(rows, name)
        is_text = np.isinf(rows.notation.numbers(classes)).any() and not is_date(classes[0])
        if (is_text or name in declared) and 2 <= len(classes) <= min(most, filled // 2):
            found[name] = classes
    return found


def asked_classes(rows: Rows, name: str) -> tuple[str, ...]:
    """The classes of a column that ``--categorical`` names."""
    classes = _classes(rows, name)[0]
    if not 1 <= len(classes) <= MOST_CLASSES:
        raise DimredError(
            f"--categorical takes 1 to {MOST_CLASSES} classes, and column {name!r} has {len(classes)}"
        )
    return classes


def count_words_and_numbers(cells: np.ndarray, notation: Notation) -> tuple[Counter[str], Counter[str]]:
    """How often each word occurs in a column, and each number."""
    counts = Counter(cells.tolist())
    words = Counter({cell: count for cell, count in counts.items() if notation.is_text(cell)})
    return words, Counter({cell: count for cell, count in counts.items() if notation.is_number(cell)})


def is_text_column(words: Counter[str], numbers: Counter[str]) -> bool:
    """
    Whether a column is names or codes, not a measurement with some bad cells. Its numbers must be rare, as the film
    "1917" is among titles, or be a few codes among at least as many recurring words, as in S, M and 2.
    """
    recurring = sum(count > 1 for count in words.values())
    is_coded = recurring >= max(2, len(numbers)) and len(numbers) <= MOST_CODES
    return bool(words) and (is_coded or numbers.total() <= STRAY_NUMBERS * (words + numbers).total())
