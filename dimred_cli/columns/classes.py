"""Carried columns as classes."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from dimred_cli.errors import DimredError
from dimred_cli.tables.notation import Notation
from dimred_cli.tables.rows import Categories, Rows

MOST_CLASSES = 200
MOST_CODES = 20  # different numbers that still pass for classes, such as doses
_WHOLE_WITH_ZEROS = re.compile(r"(-?[0-9]+)[.,]0{1,2}")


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


def class_names(rows: Rows, name: str, known: Collection[str] = ()) -> np.ndarray:
    """
    The class of each cell of a carried column, with ``""`` for a gap, or for every row if the column is absent.

    A class is called as it is written, so ``3.1`` and ``3.10`` are two. But programs add ``.0`` to whole numbers, so
    ``1`` and ``1.0`` are one, under the first spelling. A number that is not among the ``known`` classes stands for
    the one of them that has its value, if just one does.
    """
    if name not in rows.carried:
        return np.full(len(rows), "", object)
    cells, known = rows.carried[name].tolist(), set(known)
    known_values = {one: _exact_value(Notation().value(one.replace(",", "."))) for one in known}
    counts = Counter(known_values.values())
    by_value = {value: one for one, value in known_values.items() if value is not None and counts[value] == 1}
    by_spelling = {_without_zeros(one): one for one in sorted(known)}
    names, distinct = {}, list(dict.fromkeys(cells))
    for cell, value in zip(distinct, rows.notation.numbers(distinct).tolist(), strict=True):
        text = cell.strip()
        if text in known:
            names[cell] = text
        elif math.isnan(value):
            names[cell] = ""
        else:
            names[cell] = by_value.get(value) or by_spelling.setdefault(_without_zeros(text), text)
    return np.array([names[cell] for cell in cells], object)


def classes_in(rows: Rows, name: str) -> tuple[str, ...]:
    """The different classes of a carried column, in order."""
    return tuple(sorted(set(class_names(rows, name)) - {""}))


def _without_zeros(text: str) -> str:
    return whole[1] if (whole := _WHOLE_WITH_ZEROS.fullmatch(text)) else text


def _exact_value(value: float) -> float | None:
    """The value, unless it is text or has more digits than a float keeps."""
    return value if abs(value) < 2**53 else None


def indicator_names(name: str, classes: Sequence[str]) -> list[str]:
    return [f"{name}={one}" for one in classes]


def indicators(cells: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """(rows, classes): 1 for each cell's class and 0 for the others. A cell of no known class is a gap."""
    member = cells[:, None] == np.array(classes, object)
    return np.where(member.any(1, keepdims=True), member, np.nan)


def with_categories(rows: Rows, categories: Categories) -> Rows:
    """The rows with an indicator column, after the numbers, for each class of these carried columns."""
    if not categories:
        return rows
    values, columns = [rows.values], list(rows.columns)
    for name, classes in categories.items():
        values.append(indicators(class_names(rows, name, classes), classes))
        columns += indicator_names(name, classes)
    if len(set(columns)) < len(columns):
        raise DimredError(
            f"a category is spelled like column {Counter(columns).most_common(1)[0][0]!r}; rename that"
        )
    return replace(rows, values=np.hstack(values), columns=tuple(columns), categories=categories)


def unseen_cells(rows: Rows, name: str) -> np.ndarray:
    """Which rows have a cell in a category that is filled, but of no known class."""
    indicator = rows.columns.index(indicator_names(name, rows.categories[name])[0])
    unseen = np.isnan(rows.values[:, indicator])
    unseen[unseen] = class_names(rows.take(unseen), name) != ""
    return unseen


def unseen_classes(rows: Rows) -> dict[str, str]:
    """For each category that has one, its first cell that is of no known class."""
    cells = {
        name: rows.carried[name][unseen_cells(rows, name)] for name in rows.categories if name in rows.carried
    }
    return {name: unseen[0].strip() for name, unseen in cells.items() if len(unseen)}


def as_categories(values: np.ndarray, categories: Categories) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Predicted ``values`` split into the numbers and each category's likeliest class (``""`` in an empty row)."""
    sizes = [len(classes) for classes in categories.values()]
    numbers, *parts = np.split(values, values.shape[1] - sum(sizes) + np.cumsum([0, *sizes])[:-1], axis=1)
    return numbers, {
        name: np.where(np.isnan(shares[:, 0]), "", np.array(classes, object)[shares.argmax(1)])
        for (name, classes), shares in zip(categories.items(), parts, strict=True)
    }


def with_columns(rows: Rows, columns: tuple[str, ...]) -> Rows:
    """``rows`` with just these modeled columns, in this order."""
    if columns == rows.columns:
        return rows
    place = {name: index for index, name in enumerate(rows.columns)}
    return replace(rows, values=rows.values[:, [place[name] for name in columns]], columns=columns)


def source_columns(columns: Sequence[str], categories: Categories) -> list[str]:
    """For each modeled column, the table's column that it comes from: itself, or the category that it indicates."""
    owners = {
        indicator: name
        for name, classes in categories.items()
        for indicator in indicator_names(name, classes)
    }
    return [owners.get(column, column) for column in columns]
