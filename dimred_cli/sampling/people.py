"""Keeping made-up rows apart from real people: the columns that identify them, and neighbors among different ones."""

import numpy as np

from dimred_cli.columns.classes import class_names
from dimred_cli.columns.roles.identifiers import names_key, names_people
from dimred_cli.mappers.base import Record
from dimred_cli.numerics.blocks import row_blocks
from dimred_cli.numerics.nearest import squared_distances
from dimred_cli.tables.column_lists import resolve_columns

# A column called "patient" that has only two values means yes and no.
LEAST_IDENTIFIED = 3
LEAST_PEOPLE = 5


def _have_repeats(people: int, rows: int) -> bool:
    """Whether there are several people, and at least a tenth of the rows repeat one."""
    return LEAST_PEOPLE <= people <= 0.9 * rows


def named_columns(record: Record, *specs: str | None) -> list[str]:
    """The training table's columns that these COLS lists name."""
    header = record.header or tuple(record.carried)
    return [name for spec in specs if spec for name in resolve_columns(spec, header)]


def identifying_columns(record: Record, units: np.ndarray | None) -> dict[str, np.ndarray]:
    """
    The carried columns that identify people or things, each with its rows' classes as numbers: that of ``--group``,
    those called like identifiers, and those whose every class lies within one of the ``units``.
    """
    rows, grouping, found = record.carried_rows, named_columns(record, record.settings.group_column), {}
    for name in rows.carried:
        is_named = names_people(name) if name == record.label else names_key(name)
        if not (is_named or name in grouping or units is not None):
            continue
        cells = class_names(rows, name)
        classes, firsts, codes = np.unique(cells.astype(str), return_index=True, return_inverse=True)
        follows_units = units is not None and (units == units[firsts][codes])[cells != ""].all()
        count = (classes != "").sum()
        if (
            name in grouping
            or (is_named and count >= LEAST_IDENTIFIED)
            or (follows_units and _have_repeats(count, (cells != "").sum()) and name != record.label)
        ):
            found[name] = np.where(cells == "", len(classes) + np.arange(len(cells)), codes)
    return found


def people_of(identifying: dict[str, np.ndarray], rows: np.ndarray) -> np.ndarray | None:
    """Whose each of these ``rows`` is, by the coarsest identifying column, if several people have several rows."""
    counted = [(len(np.unique(codes[rows])), codes[rows]) for codes in identifying.values()]
    usable = [pair for pair in counted if _have_repeats(pair[0], len(rows))]
    return min(usable, key=lambda pair: pair[0])[1] if usable else None


def nearest_people(points: np.ndarray, people: np.ndarray, count: int) -> np.ndarray:
    """For each point, the nearest row of each of the ``count`` nearest people, or of all if they are fewer."""
    order = people.argsort(kind="stable")
    _, starts, owners = np.unique(people[order], return_index=True, return_inverse=True)
    found = np.empty((len(points), min(count, len(starts))), int)
    for rows in row_blocks(len(points), len(points)):
        distances = squared_distances(points[rows], points[order])
        least = np.minimum.reduceat(distances, starts, axis=1)
        places = np.maximum.reduceat((distances == least[:, owners]) * np.arange(len(order)), starts, axis=1)
        found[rows] = order[np.take_along_axis(places, least.argsort(1)[:, :count], 1)]
    return found
