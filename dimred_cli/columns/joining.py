"""Putting the rows of a later table after a model's own."""

from dataclasses import replace

import numpy as np

from dimred_cli.columns.classes import class_names
from dimred_cli.columns.fingerprints import Fingerprints
from dimred_cli.columns.repeats import first_twins
from dimred_cli.columns.roles.identifiers import names_key
from dimred_cli.tables.notation import Notation
from dimred_cli.tables.rows import Rows


def under_ids(rows: Rows, earlier: Rows) -> tuple[np.ndarray, np.ndarray]:
    """
    Two masks: the rows whose id the ``earlier`` table has, and those with a new id.
    The ids are in its first column that is named like a key and has no repeats.
    """
    for name in filter(names_key, earlier.carried):
        if len(ids := set(class_names(earlier, name))) == len(earlier):
            own = class_names(rows, name, ids)
            is_known = np.array([one in ids for one in own], bool)
            return is_known, ~is_known & (own != "")
    return np.zeros(len(rows), bool), np.zeros(len(rows), bool)


def are_new(rows: Rows, earlier: Rows, fingerprints: Fingerprints) -> np.ndarray:
    """
    Which prepared rows the ``earlier`` table lacks. Equal cells mean the same row, unless that table has repeats
    itself and a column of ids tells them apart.
    """
    found = fingerprints.find(rows.values) < 0
    prints = fingerprints.prints[np.isfinite(fingerprints.prints[:, 0])]
    if found.all() or (first_twins(prints.astype(np.float32)) == np.arange(len(prints))).all():
        return found
    return found | under_ids(rows, earlier)[1]


def _in_notation(cells: np.ndarray, own: Notation, wanted: Notation) -> np.ndarray:
    """The cells, with each number or gap that the ``wanted`` notation would misread written in it."""
    spellings = {}
    for cell in set(cells.tolist()) if own != wanted else ():
        value = own.read(cell)
        if value is not None and str(value) != str(wanted.read(cell)):
            spellings[cell] = (
                "" if np.isnan(value) else str(value).removesuffix(".0").replace(".", wanted.decimal)
            )
    return np.array([spellings.get(cell, cell) for cell in cells.tolist()], object)


def aligned(rows: Rows, earlier: Rows) -> Rows:
    """The rows with the carried columns and the label of the ``earlier`` ones, or their own if those have none."""
    label, blank = earlier.label or rows.label, np.full(len(rows), "", object)
    given = rows.carried | ({label: rows.carried[rows.label]} if label and rows.label else {})
    carried = {
        name: _in_notation(given.get(name, blank), rows.notation, earlier.notation)
        for name in [*earlier.carried, *filter(None, [label])]
    }
    return replace(rows, carried=carried, label=label, notation=earlier.notation)


def carried_after(earlier: Rows, added: Rows) -> dict[str, np.ndarray]:
    """The carried columns of both, given ``added`` rows that are ``aligned``."""
    blank = np.full(len(earlier), "", object)
    return {
        name: np.concatenate([earlier.carried.get(name, blank), cells])
        for name, cells in added.carried.items()
    }
