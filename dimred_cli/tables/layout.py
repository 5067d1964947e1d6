"""Where a text table starts: which of its first records are titles, a header and rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dimred_cli.tables.dialect import LOOKED_AT, Dialect
from dimred_cli.tables.notation import Notation
from dimred_cli.tables.roles import CARRIED_NAMES
from dimred_cli.tables.source import Layout, count_of, shorten

Record = tuple[int, list[str]]  # a line number and its cells


def find_layout(
    head: Sequence[Record], dialect: Dialect, notation: Notation, header: bool | None, known: Sequence[str]
) -> Layout:
    """``head`` is the first records. ``header`` is the user's word on it, and ``known`` a model's columns."""
    rows = [cells for _, cells in head]
    later = [cells for cells in body_of(rows) if _filled(cells)] or rows
    width = Counter(len(cells) for cells in reversed(later)).most_common(1)[0][0]
    body = [cells for cells in later if len(cells) == width]
    numeric = [i for i in range(min(width, LOOKED_AT)) if _mostly_numbers([r[i] for r in body], notation)]
    top = _first_record(rows, width, numeric, notation, known)
    line, first = head[top]
    first = [cell.strip() for cell in first]
    if dialect.delimiter == " " and first[0] == "#":  # as NumPy writes a header
        first = first[1:]
    below = [cells for cells in rows[top + 1 :] if len(cells) == width]

    notes, doubt = [], None
    if titles := [(number, cells) for number, cells in head[:top] if _filled(cells)]:
        text = shorten(" ".join(titles[0][1]).strip())
        notes.append(
            f"skipped {count_of(len(titles), 'line')} above the table, from line {titles[0][0]}: {text}"
        )
    short = len(first) == width - 1 and any(cells[-1].strip() for cells in below)  # as R writes row names
    names = [""] * short + first
    named = header
    if named is None:
        named = _holds(first, known) or _is_header(names, below, numeric, notation)
        if named is None:
            doubt = f"line {line} may hold column names or data; use --header or --no-header"
        elif not named:
            notes.append(f"no header: line {line} is read as data (--header reads it as names)")
        elif any(map(notation.is_number, first[:LOOKED_AT])) and not _holds(first, known):
            notes.append(f"line {line} is read as column names (--no-header reads it as data)")
    if named is False:
        names, below = [""] * width, [cells for cells in rows[top:] if len(cells) == width]
    elif short and not all(notation.is_text(cells[0]) for cells in below):
        notes.append(f"line {line} is one name short, so the first column is read as row names")
        if width == 2 and dialect.delimiter == "," and header is None:
            doubt = (
                f"line {line} has one cell and the next have two; use --decimal , if that comma "
                "marks decimals, --header if row names come first, or --no-header if it is a title"
            )
    # Spreadsheets pad lines with delimiters. A column with no name and no cell is not there.
    while len(names) > 1 and not names[-1] and not any("".join(r[len(names) - 1 :]).strip() for r in below):
        if named is False and (known or len(below) < 3):  # too little to tell padding from a gap
            break
        names.pop()
    layout = Layout(tuple(names), named is not False, notes=tuple(notes), doubt=doubt)
    return _with_kinds(replace(layout, start=top + layout.named), below, notation)


def body_of(records: Sequence) -> Sequence:
    """The later half of the first records, which titles and headers are unlikely to reach."""
    return records[len(records) // 2 :]


def _filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells[:LOOKED_AT] if cell.strip())


def _holds(cells: Sequence[str], known: Sequence[str]) -> bool:
    return bool(known) and set(known) <= {cell.strip() for cell in cells}


def _mostly_numbers(cells: Sequence[str], notation: Notation) -> bool:
    numbers = sum(map(notation.is_number, cells))
    return numbers > 0 and numbers >= sum(map(notation.is_text, cells))


def _first_record(
    rows: Sequence[list[str]], width: int, numeric: Sequence[int], notation: Notation, known: Sequence[str]
) -> int:
    """The header, else the first row: whatever is above it is a title."""
    candidates = []
    for index, cells in enumerate(rows):
        if _holds(cells, known):
            return index
        seen = cells[:LOOKED_AT]
        filled, numbers = _filled(seen), sum(map(notation.is_number, seen))
        words = sum(notation.is_text(seen[i]) for i in numeric if i < len(seen))
        fits = len(cells) >= width - 1 and _filled(cells[width:]) <= (cells[0] == "#")
        if numbers > words and (2 * numbers >= len(numeric) if fits else numbers == filled > 1):
            # The numbers have begun. A lone piece of text above them is a title, unless one name is all it takes.
            needed = 1 if len(numeric) == 1 else 2
            candidates = [i for i in candidates if _filled(rows[i]) >= needed or not _is_title(rows[i])]
            return _fullest(rows, candidates, notation, index)
        if fits and filled:
            candidates.append(index)
    return _fullest(rows, candidates, notation, 0)


def _is_title(cells: Sequence[str]) -> bool:
    return bool(cells[0].strip()) and Notation().is_text(cells[0])


def _fullest(rows: Sequence[list[str]], candidates: list[int], notation: Notation, otherwise: int) -> int:
    """Of the lines that might be the header, the one with most names. Comments lose a tie."""

    def merit(index: int) -> tuple[int, int]:
        names = sum(map(notation.is_text, rows[index][:LOOKED_AT]))
        return names, index - len(rows) if rows[index][0].startswith("#") else 0

    best = max(candidates, key=merit, default=otherwise)
    return min(candidates) if candidates and not merit(best)[0] else best


def _is_header(
    first: Sequence[str], below: Sequence[list[str]], numeric: Sequence[int], notation: Notation
) -> bool | None:
    """``None`` where the line could as well be names as data."""
    numeric = [i for i in numeric if i < len(first)]
    words = sum(notation.is_text(first[i]) for i in numeric)
    at = [i for i in numeric if notation.is_number(first[i])]
    if not at:
        # Text over text with gaps over the numbers is a row.
        named_by_text = any(map(notation.is_text, first)) and (not numeric or words > 0)
        return named_by_text or any(cell.lower() in CARRIED_NAMES for cell in first)
    if words >= len(at) or any(cell.lower() in CARRIED_NAMES for cell in first):
        return True
    # Years, wavelengths and a data frame's 0, 1, 2 are names that look like numbers.
    top = notation.numbers(first[i] for i in at)
    rest = notation.numbers(cells[i] for cells in below for i in at).reshape(-1, len(at))
    if not np.isfinite(top).all():
        return None if words else False
    rest = np.where(np.isfinite(rest), rest, np.nan)
    steps = np.diff(top)
    ordered = len(at) > 1 and bool((steps > 0).all() or (steps < 0).all())
    if words:
        return ordered or None
    if not ordered or not len(rest):
        return False
    if not first[0] and all(cells[0].strip() for cells in below) and np.ptp(steps) == 0:
        return True  # an empty corner above row names
    fractions_below = top.round().tolist() == top.tolist() and np.mean(rest % 1 > 0) > 0.5
    if top[0] == 0 and (steps == 1).all() and fractions_below and len(at) == len(numeric):
        return True
    series = len(at) >= 8 or (len(at) >= 3 and np.ptp(steps) == 0)
    apart = ((top > rest).all(0) | (top < rest).all(0)).all() and len(rest) >= 3
    alone = np.mean((np.diff(rest) * steps > 0).all(1)) < 0.5
    return None if series and alone and (fractions_below or apart) else False


def _with_kinds(layout: Layout, rows: Sequence[list[str]], notation: Notation) -> Layout:
    width = len(layout.names)
    rows = [cells for cells in rows if len(cells) >= width][: max(2, 20_000 // width)]
    values = notation.numbers(cell for cells in rows for cell in cells[:width]).reshape(-1, width)
    text, blank = np.isinf(values).any(0), np.isnan(values).all(0)
    return replace(
        layout, text=frozenset(np.flatnonzero(text).tolist()), blank=frozenset(np.flatnonzero(blank).tolist())
    )
