"""Finding identifiers: columns of whole numbers that name rows or people, and are no measurements."""

import re
from collections.abc import Iterable
from typing import Literal

import numpy as np

from dimred_cli.tables.notation import GAP_WORDS
from dimred_cli.tables.rows import Rows

# A sure column is carried. A possible one is modeled, with a note.
Verdict = Literal["sure", "possible"]

HEAD_ROWS = 200
# A column with no ties is a counter if a measurement would have had this many. By chance, 1 in 3000 has none.
LEAST_EXPECTED_TIES = 8
# Directions and times of day are padded with zeros too, but are shorter than this.
LONG_CODE = 5
SHORTEST_PHONE = 7

_PEOPLE = (
    "subj|subject|participant|patient|person|individual|respondent|donor|animal|mouse|user|customer|client|member"
    "|student|employee|speaker"
)
_THINGS = (
    "sample|specimen|record|case|account|order|invoice|item|product|serial|session|device|row|zip|post|postal"
)
_KEY_WORDS = "id|no|nr|num|number|code|key"
_PERSON = re.compile(rf"(.* )?({_PEOPLE}) ?({_KEY_WORDS}|name)|{_PEOPLE}")
_KEY = re.compile(rf"(.* )?(id|uuid|ssn|zip|({_THINGS}) ?({_KEY_WORDS}))|.* id \d+|id [a-z ]+|postal")
_POSSIBLE_KEY = re.compile(r".*id|.* (no|nr|num|number|code|key)")
_PHONE = re.compile(r"(.* )?(tele)?phone( (number|no))?")
_ORDER = re.compile(r"(.* )?(n|no|nr|number|i|idx|index|row|obs|t|time|step|frame|day|week|month|year)")
_WHOLE = re.compile(r"([0-9]+)(\.0)?")


def _words(name: str) -> str:
    """``PassengerId`` as ``passenger id``, and the gene ``Id3`` as ``id 3``."""
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+", name)).lower()


def names_people(name: str) -> bool:
    """Whether a column is called like ``subject`` or ``patient_no``."""
    return bool(_PERSON.fullmatch(_words(name)))


def names_key(name: str) -> bool:
    """Whether a column is called like an identifier of people or things."""
    return names_people(name) or bool(_KEY.fullmatch(_words(name)))


def may_name_key(name: str) -> bool:
    """Whether a column's name alone could make it an identifier, if its cells are whole numbers."""
    words = _words(name)
    return any(pattern.fullmatch(words) for pattern in (_PERSON, _KEY, _PHONE, _POSSIBLE_KEY))


def by_name_and_spelling(name: str, cells: Iterable[str]) -> Verdict | None:
    """Whether a column with these first ``cells`` is an identifier, by what it is called or by padding zeros."""
    digits = []
    for cell in map(str.strip, cells):
        if whole := _WHOLE.fullmatch(cell):
            digits.append(whole[1])
        elif cell not in GAP_WORDS:
            return None
    if not digits:
        return None
    words, length = _words(name), max(map(len, digits))
    is_yes_or_no = set(digits) == {"0", "1"} and not words.endswith("id")
    if (names_key(name) and not is_yes_or_no) or (_PHONE.fullmatch(words) and length >= SHORTEST_PHONE):
        return "sure"
    if any(len(cell) > 2 and cell[0] == "0" for cell in digits):
        return "sure" if length >= LONG_CODE or len(set(digits)) == len(digits) else "possible"
    return "possible" if _POSSIBLE_KEY.fullmatch(words) and length >= LONG_CODE else None


def counters(rows: Rows) -> dict[str, Verdict]:
    """
    The columns that count rows: whole numbers with far fewer ties than measurements so close together would have.
    One is sure if it starts at 0 or 1, or is named like an index. Any other may as well be a sweep of settings.
    """
    head = np.sort(rows.values[:HEAD_ROWS], axis=0)
    few_ties = (np.diff(head, axis=0) == 0).sum(0) <= len(head) / LEAST_EXPECTED_TIES
    found: dict[str, Verdict] = {}
    for column in np.flatnonzero((head % 1 == 0).all(0) & few_ties):
        cells, name = rows.values[:, column], rows.columns[column]
        steps = np.sort(np.diff(np.sort(cells)))[:-1]  # one stray number has no say
        if not len(steps) or (cells % 1 != 0).any():
            continue
        # Values a mean step apart tie by chance about once in twice that many rows.
        if len(rows) / (2 * max(steps.mean(), 1)) >= LEAST_EXPECTED_TIES * (1 + (steps == 0).sum()):
            found[name] = "sure" if cells.min() in (0, 1) or _ORDER.fullmatch(_words(name)) else "possible"
    return found
