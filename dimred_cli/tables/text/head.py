"""Where a text table starts: which of its first records are titles, a header and rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dimred_cli.tables.lists import Lists
from dimred_cli.tables.notation import Notation, split_sign
from dimred_cli.tables.source import CARRIED_NAMES, Schema
from dimred_cli.tables.text.axis_lines import count_axis_lines
from dimred_cli.tables.text.dialect import LOOKED_AT, SPACES, Dialect, body_of
from dimred_cli.tables.text.signs import holds_signs
from dimred_cli.wording import count_of, listed, shorten


def _filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells[:LOOKED_AT] if cell.strip())


def _has_vector(cells: Sequence[str]) -> bool:
    return bool((Lists.of(cells[:LOOKED_AT]).lengths > 1).any())


class Head:
    """The layout of a table, from its first records: line numbers with their cells."""

    def __init__(
        self, records: Sequence[tuple[int, list[str]]], dialect: Dialect, notation: Notation
    ) -> None:
        self.dialect, self.notation = dialect, notation
        self.lines = [line for line, _ in records]
        self.rows = [cells for _, cells in records]
        body = body_of([cells for cells in self.rows if "".join(cells).strip()] or self.rows)
        plain = [cells for cells in body if not cells[0].startswith("#")] or body
        later = Counter(map(len, plain))
        overall = Counter(map(len, self.rows))
        self.width = max(later, key=lambda width: (later[width], overall[width]))
        columns = list(zip(*(cells[:LOOKED_AT] for cells in body if len(cells) == self.width), strict=True))
        self.numeric = [
            position
            for position, cells in enumerate(columns)
            if sum(map(notation.is_number, cells)) >= max(1, sum(map(notation.is_text, cells)))
        ]
        self.signed = {position for position in self.numeric if holds_signs("".join(columns[position]))}

    def schema(self, header: bool | None, known: Sequence[str] = ()) -> Schema:
        """The table's schema. ``header`` is ``--header``, and a line with the ``known`` names is the header."""
        holding = (i for i, cells in enumerate(self.rows) if set(known) <= set(map(str.strip, cells)))
        top = next(holding, None) if known and header is not False else None
        if top is None:
            top = self._first_record(header)
        else:
            header = True
        line = self.lines[top]
        first = [cell.strip() for cell in self.rows[top]]
        if self.dialect.delimiter == SPACES and first[0] == "#" and len(first) > self.width:
            first = first[1:]  # as NumPy writes a header
        below = self._regular(top + 1)
        short = len(first) == self.width - 1 and any(cells[-1].strip() for cells in below)
        names = ["", *first] if short else first  # R gives its row names no heading
        named = self._is_header(names, below) if header is None else header
        if named is False:
            return self._without_header(top, asked=header is False)

        notes, doubt = self._skipped(top), None
        if named is None:
            doubt = self._axis_doubt(top, named=False, fewest=2) or (
                f"line {line} may hold column names or data; use --header or --no-header"
            )
        elif header is None and any(map(self.notation.is_number, first[:LOOKED_AT])):
            notes.append(f"line {line} is read as column names (--no-header reads it as data)")
        if short and not all(self.notation.is_text(cells[0]) for cells in below):
            notes.append(f"line {line} is one name short, so the first column is read as row names")
            if self.width == 2 and (header is None or known):
                doubt = (
                    f"line {line} has one cell and the next have two; use --decimal , if a comma marks "
                    "decimals, --header if row names come first, or --no-header if that line is a title"
                )
        doubt = doubt or self._axis_doubt(top + 1, named=True, fewest=1)
        count = len(names)  # spreadsheets pad lines with delimiters
        while count > 1 and not names[count - 1] and not any("".join(r[count - 1 :]).strip() for r in below):
            count -= 1
        if header is None and top and self._completes(self.rows[top - 1], names[:count]):
            doubt = (
                f"lines {self.lines[top - 1]} and {line} both hold column names; join them in one line, "
                "or use --header if the first is a title"
            )
        schema = Schema(tuple(names[:count]), notes=tuple(notes), doubt=doubt)
        return self._with_start(replace(schema, has_spare_cells=count < len(names)), top + 1)

    def _completes(self, above: Sequence[str], names: Sequence[str]) -> bool:
        """Whether the line ``above`` the header has names where the header's are missing or repeated."""
        if len(above) != self.width or _filled(above) < 2 or above[0].startswith("#"):
            return False
        uses = Counter(names)
        pairs = zip(above[1:], names[1:], strict=False)
        return any(cell.strip() and (not name or uses[name] > 1) for cell, name in pairs)

    def _gives_size(self, cells: Sequence[str]) -> bool:
        """Whether the line is a count of the rows and of their numbers, as word2vec and fastText begin with."""
        is_pair = self.dialect.delimiter == SPACES and len(cells) == 2 and self.width > 3
        return is_pair and cells[0].isdecimal() and cells[1] in (str(self.width - 1), str(self.width))

    def _without_header(self, top: int, asked: bool) -> Schema:
        """The schema of a table whose rows start at ``top``. ``asked`` is whether ``--no-header`` said so."""
        while top and len(self.rows[top - 1]) == self.width > 1 and not _filled(self.rows[top - 1]):
            top -= 1
        notes, doubt = self._skipped(top), None
        if not asked:
            notes.append(f"no header: line {self.lines[top]} is read as data (--header reads it as names)")
            doubt = self._axis_doubt(top, named=False, fewest=1)
            above = self.rows[top - 1] if top else []
            if _filled(above) > max(1, self.width // 2) and not above[0].startswith("#"):
                doubt = (
                    f"line {self.lines[top - 1]} has {len(above)} cells where the rows have {self.width}; "
                    "mend it if it is the header, or skip it with --no-header"
                )
        return self._with_start(Schema(("",) * self.width, named=False, notes=tuple(notes), doubt=doubt), top)

    def _axis_doubt(self, start: int, named: bool, fewest: int) -> str | None:
        """The reason to refuse the table, if the rows from ``start`` begin with ``fewest`` or more axis lines."""
        places = [i for i in range(start, len(self.rows)) if len(self.rows[i]) == self.width]
        values = self.notation.numbers(self.rows[i][column] for i in places for column in self.numeric)
        values = np.where(np.isinf(values), np.nan, values).reshape(len(places), len(self.numeric))
        count = count_axis_lines(values)
        if count < fewest:
            return None
        lines = listed(self.lines[i] for i in places[:count])
        seen = f"line {lines} looks" if count == 1 else f"lines {lines} look"
        if named:
            remedy = "keep only one line above the rows, or move a true row further down"
        else:
            remedy = "keep only one line above the rows and use --header, or --no-header if all are rows"
        return f"{seen} like wavelengths or another scale, unlike the rows below; {remedy}"

    def _regular(self, start: int) -> list[list[str]]:
        return [cells for cells in self.rows[start:] if len(cells) == self.width]

    def _skipped(self, top: int) -> list[str]:
        """A note on the titles above ``top``, if there are any."""
        titles = [index for index in range(top) if _filled(self.rows[index])]
        if not titles:
            return []
        line = self.lines[titles[0]]
        text = shorten(" ".join(self.rows[titles[0]]).strip())
        return [f"skipped {count_of(len(titles), 'line')} above the table, from line {line}: {text}"]

    def _with_start(self, schema: Schema, start: int) -> Schema:
        """The schema with where the rows start, and which columns begin with text or with gaps."""
        width = len(schema.names)
        rows = [cells for cells in self.rows[start:] if len(cells) >= width and "".join(cells).strip()]
        cells = (cell for cells in rows[: max(3, 20_000 // width)] for cell in cells[:width])
        values = self.notation.numbers(cells).reshape(-1, width)
        text = np.flatnonzero(np.isinf(values).any(0))
        blank = np.flatnonzero(np.isnan(values).all(0))
        percentages = (cells[i].strip() for cells in rows for i in sorted(self.signed) if i < width)
        example = next(
            (c for c in percentages if split_sign(c)[1] == "%" and self.notation.is_number(c)), None
        )
        if example:
            note = f"percentages are read as fractions: {shorten(example)} is {self.notation.value(example)}"
            schema = replace(schema, notes=(*schema.notes, note))
        return replace(schema, start=start, text=frozenset(text.tolist()), blank=frozenset(blank.tolist()))

    def _words(self, cells: Sequence[str]) -> int:
        """How many of the numeric columns hold text in this record. Above bare numbers, ``95%`` is a name."""
        return sum(
            self.notation.is_text(cells[i]) or (i not in self.signed and cells[i].rstrip().endswith("%"))
            for i in self.numeric
            if i < len(cells)
        )

    def _first_record(self, header: bool | None) -> int:
        """The index of the header, or else of the first row. Whatever is above it is a title."""
        merits: dict[int, tuple[int, ...]] = {}
        breaks = end = 0
        for index, cells in enumerate(self.rows):
            if index == 0 and self._gives_size(cells):
                continue
            filled = _filled(cells)
            numbers = sum(map(self.notation.is_number, cells[:LOOKED_AT]))
            comment = cells[0].startswith("#")
            # NumPy starts a header with a cell of its own, "#", and R's header is one name short.
            beyond = _filled(cells[self.width :]) - (1 if cells[0] == "#" else 0)
            fits = beyond <= 0 and len(cells) >= (self.width if header is False else self.width - 1)
            enough = 2 * numbers >= len(self.numeric) if fits else 1 < numbers == filled
            is_row = enough and numbers > self._words(cells) and not (comment and self._words(cells))
            if is_row or (not self.numeric and _has_vector(cells)):
                end = index
                break
            if not filled:
                breaks += 1
            lone = filled == 1 and len(cells) > 1 and self.notation.is_text(cells[0])  # a padded title
            if fits and filled and not lone and not (comment and header is False):
                names = sum(map(self.notation.is_text, cells[:LOOKED_AT]))
                # The most names win. Then a line that is no comment, then the one after a blank line.
                merits[index] = (names, not comment, breaks, index if comment or self.width == 1 else -index)
        best = max(merits, key=merits.__getitem__, default=end)
        return best if self._words(self.rows[best]) or not self.numeric else min(merits, default=end)

    def _is_header(self, first: Sequence[str], below: Sequence[list[str]]) -> bool | None:
        """Whether the line holds names, or ``None`` where it could as well be data."""
        words = self._words(first)
        at = [i for i in self.numeric if i < len(first) and self.notation.is_number(first[i])]
        if words >= max(1, len(at)) or any(cell.lower() in CARRIED_NAMES for cell in first):
            return True
        if not at:  # with no numbers below, any text but a vector makes a header
            return not self.numeric and any(map(self.notation.is_text, first)) and not _has_vector(first)
        return self._numbers_are_names(first, below, at)

    @np.errstate(all="ignore")  # the numbers may be of any size
    def _numbers_are_names(
        self, first: Sequence[str], below: Sequence[list[str]], at: list[int]
    ) -> bool | None:
        """Whether the numbers ``at`` these places form a series, as years and wavelengths do and rows do not."""
        words = self._words(first)
        top = self.notation.numbers(first[i] for i in at)
        rest = self.notation.numbers(cells[i] for cells in below for i in at).reshape(-1, len(at))
        top, rest = (np.where(np.isinf(part), np.nan, part) for part in (top, rest))
        steps, whole = np.diff(top), bool((top % 1 == 0).all())
        ordered = len(at) > 1 and bool((steps > 0).all() or (steps < 0).all())
        even = ordered and bool(np.ptp(steps) == 0)
        if words:
            after_the_words = self.numeric[words:] == at
            return True if ordered and after_the_words and (whole or len(at) >= 5) else None
        if not len(rest):
            return False
        counts_up = bool((top == np.arange(len(at))).all())
        if not first[0] and (
            counts_up or (even and whole and all(self.notation.is_text(r[0]) for r in below))
        ):
            return True  # an empty corner above row names
        if not ordered or np.mean((np.diff(rest) * steps > 0).all(1)) >= 0.5:
            return False
        fractions_below = whole and np.mean(rest % 1 > 0) > 0.5
        if counts_up and (fractions_below or len(at) >= 5):
            return True if len(at) > 2 else None
        apart = len(rest) >= 3 and ((top > rest).all(0) | (top < rest).all(0)).all()
        series = len(at) >= 8 or (even and len(at) >= 3)
        return None if series and (fractions_below or apart or (even and len(at) >= 8)) else False
