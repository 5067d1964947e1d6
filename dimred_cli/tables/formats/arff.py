"""Weka's ARFF files."""

import io
import re
from contextlib import suppress
from datetime import datetime

import numpy as np

from dimred_cli.errors import DimredError
from dimred_cli.tables.formats.arrays import ArraySource, spelled_numbers
from dimred_cli.tables.formats.damage import library_reading
from dimred_cli.tables.source import Schema, Source

_ATTRIBUTE = re.compile(r"""\s*@attribute\s+("[^"]*"|'(?:\\.|[^'])*'|[^\s{]+)\s*(.*?)\s*""", re.IGNORECASE)
# Java's date fields, which ARFF uses, as strptime's.
_DATE_FIELDS = {"yyyy": "%Y", "yy": "%y", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S", "'": ""}


def read_arff(text: str) -> Source:
    """Numeric attributes are modeled. Nominal ones, strings and dates are carried."""
    import arff

    lines, date_patterns = _with_plain_declarations(text)
    with library_reading("an ARFF file"):
        try:
            content = arff.load(lines)
        except arff.ArffException as error:  # its own message fails if the line has a percent sign
            raise ValueError(f"{type(error).__name__} on line {error.line}") from None
    names, kinds = zip(*content["attributes"], strict=True)
    if not content["data"]:
        raise DimredError("the table has a header but no rows")
    carried = frozenset(place for place, kind in enumerate(kinds) if kind not in ("NUMERIC", "REAL"))
    texts = [
        np.array([_carried_cell(cell or "", date_patterns.get(place)) for cell in cells], object)
        if place in carried
        else spelled_numbers(np.array(cells, float))
        for place, cells in enumerate(zip(*content["data"], strict=True))
    ]
    # Every column is text here, beside an empty matrix, so that the file's order is kept.
    matrix = np.empty((len(content["data"]), 0))
    return ArraySource(Schema(names, carried=carried), matrix, texts)


def _with_plain_declarations(text: str) -> tuple[list[str], dict[int, str]]:
    """
    The file's lines as liac-arff needs them, and each date attribute's pattern by its position.
    The library has no date type, cuts the fraction off an integer, and wants a space after a keyword.
    """
    lines, patterns, place = io.StringIO(text, newline=None).readlines(), {}, 0
    for index, line in enumerate(lines):
        if line.lstrip().lower().startswith("@data"):
            lines[index] = "@data"
            break
        if line.lstrip().lower().startswith("@relation"):
            lines[index] = "@relation table"
        elif declared := _ATTRIBUTE.fullmatch(line):
            name, kind = declared.groups()
            if kind.lower().startswith("date"):
                kind, patterns[place] = "string", kind[len("date") :].strip(' \t"')
            elif kind.lower().startswith(("integer", "real", "numeric")):  # a range may follow
                kind = "real"
            lines[index], place = f"@attribute {name} {kind}", place + 1
    return lines, patterns


def _carried_cell(cell: str, date_pattern: str | None) -> str:
    """The cell as written, but for a date in a pattern of its own, which becomes an ISO date."""
    if date_pattern and not date_pattern.lstrip("'").startswith("yyyy-MM-dd"):
        pattern = re.sub("|".join(_DATE_FIELDS), lambda field: _DATE_FIELDS[field[0]], date_pattern)
        with suppress(ValueError, re.error):
            return datetime.strptime(cell, pattern).isoformat().removesuffix("T00:00:00")
    return cell
