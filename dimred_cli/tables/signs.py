"""Currency and percent signs beside numbers."""

import re
import unicodedata
from collections.abc import Sequence

_AMOUNT = r"(?P<amount>[0-9.,](?:[0-9.,'’\u00a0\u202f ]*[0-9])?)"
_SYMBOL = r"(?P<sign>[A-Z]{0,3}[^\w\s.,()+−-])"  # with any letters that tell dollars apart, as in US$
_SIGN_FIRST = re.compile(rf"(?P<before>[-+−(]?)\s*{_SYMBOL}\s*(?P<between>[-+−(]?){_AMOUNT}(?P<after>\)?)")
_SIGN_LAST = re.compile(rf"(?P<before>[-+−(]?)(?P<between>){_AMOUNT}\s*{_SYMBOL}(?P<after>\)?)")


def split_sign(cell: str) -> tuple[str, str]:
    """
    The number in a cell and its sign: ``-$5`` and the accountant's ``($5)`` give ``-5`` and ``$``. Any other cell
    comes back whole, with no sign. Unicode says what is a currency sign. Price parsers are too lenient for data:
    price-parser reads both ``-$5`` and ``$5M`` as 5.
    """
    match = _SIGN_FIRST.fullmatch(cell) or _SIGN_LAST.fullmatch(cell)
    if match is None or not (match["sign"] == "%" or unicodedata.category(match["sign"][-1]) == "Sc"):
        return cell, ""
    marks = match["before"] + match["between"] + match["after"]
    return ("-" if marks == "()" else marks) + match["amount"], match["sign"]


def holds_signs(text: str) -> bool:
    if text.isascii():
        return "$" in text or "%" in text
    return any(char == "%" or unicodedata.category(char) == "Sc" for char in set(text))


def unlike_units(cells: Sequence[str]) -> tuple[int, int] | None:
    """
    The places of two numbers in a column that are in different units, if any are. Beside ``5%``, a bare ``7`` could
    be 7% or 700%. Beside ``$5`` it is no puzzle, since ledgers put the sign on the first row alone.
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
