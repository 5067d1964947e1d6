"""Currency and percent signs in a column of text."""

import re
import unicodedata
from collections.abc import Sequence

from dimred_cli.tables.notation import split_sign


def holds_signs(text: str) -> bool:
    """Whether the text has a currency or percent sign."""
    if text.isascii():
        return "$" in text or "%" in text
    return any(char == "%" or unicodedata.category(char) == "Sc" for char in set(text))


def unlike_units(cells: Sequence[str]) -> tuple[int, int] | None:
    """
    The places of two numbers in a column that are in different units, if any are. Beside ``5%``, a bare ``7`` could
    be 7% or 700%. Beside ``$5`` it is dollars, since ledgers put the sign on the first row alone.
    """
    first: dict[str, int] = {}
    for place, cell in enumerate(cells):
        number, sign = split_sign(cell.strip())
        if re.search("[1-9]", number):  # zero is the same in every unit
            first.setdefault(sign, place)
    if "%" not in first:
        first.pop("", None)
    places = list(first.values())
    return (places[0], places[1]) if len(places) > 1 else None
