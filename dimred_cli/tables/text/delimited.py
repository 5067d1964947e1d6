"""Delimited text, read a slab of lines at a time."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Self, TextIO

import numpy as np

from dimred_cli.errors import DimredError
from dimred_cli.memory import address_limit
from dimred_cli.options.reading import ReadOptions
from dimred_cli.tables.notation import Notation
from dimred_cli.tables.source import Schema, Skipped, Slab, Source
from dimred_cli.tables.text.dialect import LOOKED_AT, SPACES, Dialect, find_dialect, find_notation
from dimred_cli.tables.text.head import Head
from dimred_cli.tables.text.signs import holds_signs, unlike_units
from dimred_cli.tables.text.transposing import columns_as_lines, split_exclusions
from dimred_cli.wording import count_of, listed, shorten

_LONGEST_CELL = 2**24
# The layout is worked out from this many rows, or from fewer once they pass so many characters.
_HEAD_ROWS = 120
_FEWEST_HEAD_ROWS = 8
_HEAD_CHARACTERS = 300_000
_MOST_COMMENTS = 10_000
# From this many cells into a table, polars saves more time than it takes to import.
POLARS_FROM = 300_000


def first_lines(stream: TextIO) -> list[str]:
    """Enough lines to work out the format and the schema from: fewer if they are long. Comments do not count."""
    lines: list[str] = []
    size = rows = 0
    while line := stream.readline():
        lines.append(line)
        size += len(line)
        if not (line.isspace() or line.lstrip().startswith(("#", "%"))) or len(lines) > _MOST_COMMENTS:
            rows += 1
        if rows >= _HEAD_ROWS or (size >= _HEAD_CHARACTERS and rows >= _FEWEST_HEAD_ROWS):
            break
    return lines


def _set_aside(cells: list[str], cell: str) -> int:
    """A ``loadtxt`` converter that collects a column's text in ``cells``, and gives 0 for the matrix."""
    cells.append(cell)
    return 0


@dataclass
class TextSlab(Slab):
    records: list[str]
    lines: np.ndarray
    width: int
    dialect: Dialect
    notation: Notation

    def empty(self) -> np.ndarray:
        filler = f'{self.dialect.delimiter}" \t\r\n'
        return np.array([not record.lstrip(filler) for record in self.records], bool)

    def take(self, index: np.ndarray | slice) -> Self:
        records = [self.records[i] for i in np.arange(len(self))[index].tolist()]
        return replace(self, records=records, lines=self.lines[index])

    def parse(self, numeric: Sequence[int], text: Sequence[int]) -> tuple[np.ndarray, list[np.ndarray]]:
        # The quickest way comes first: NumPy for integers, and polars for gaps and for fractions in plain lines.
        with suppress(ValueError):
            return self._by_numpy(numeric, text, np.int32)
        # Under ulimit -v polars may abort.
        use_polars = self.lines.max(initial=0) * self.width >= POLARS_FROM and address_limit() is None
        if not (use_polars and self._is_plain()):
            with suppress(ValueError):
                return self._by_numpy(numeric, text, float)
        if use_polars:
            with suppress(ValueError):
                return self._by_polars(numeric, text)
        cells = self.cells()
        if any(map(holds_signs, self.records)):
            for place in numeric:
                self._check_units(cells[:, place], place)
        # Measurements seldom repeat, so reading each distinct cell once, as ``numbers`` does, would be slower.
        values = np.fromiter(map(self.notation.value, cells.take(numeric, 1).flat), float)
        texts = [cells[:, place].copy() for place in text]
        return self.notation.with_gaps(values.reshape(len(self), len(numeric))), texts

    def _is_plain(self) -> bool:
        """Whether each line has the table's cells with bare delimiters between them: no quotes, and no padding."""
        delimiter, count = self.dialect.delimiter, self.width - 1
        regular = ('"' not in record and record.count(delimiter) == count for record in self.records)
        return not self.dialect.padded and all(regular)

    def _check_units(self, cells: np.ndarray, place: int) -> None:
        """Refuse a column of numbers in two currencies, or with only some of them as percentages."""
        if not holds_signs("".join(cells)):
            return
        rows = [row for row, cell in enumerate(cells) if self.notation.is_number(cell)]
        if pair := unlike_units(cells[rows].tolist()):
            one, other = (f"{shorten(cells[rows[i]].strip())!r} on line {self.lines[rows[i]]}" for i in pair)
            raise DimredError(
                f"column {place + 1} has {one} and {other}; "
                f"write it in one unit, or carry it with --keep {place + 1}"
            )

    def _by_numpy(
        self, numeric: Sequence[int], text: Sequence[int], kind: type
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """What ``parse`` gives, or a ``ValueError`` unless every number is a plain one of this ``kind``."""
        dialect = self.dialect
        if numeric and self.notation.decimal != ".":
            raise ValueError("NumPy knows only decimal points")
        if any(record.isspace() or (dialect.padded and '"' in record) for record in self.records):
            raise ValueError("NumPy skips a blank line, and misses a quote that follows a space")
        width = max(self.width, len(dialect.split(self.records[0])))
        others: dict[int, list[str]] = {i: [] for i in set(range(width)).difference(numeric)}
        values: np.ndarray = np.loadtxt(
            self.records,
            kind,
            comments=None,
            delimiter=None if dialect.delimiter == SPACES else dialect.delimiter,
            converters={i: partial(_set_aside, cells) for i, cells in others.items()},
            ndmin=2,
            quotechar='"',
            max_rows=len(self),  # so that the array need not grow
        )
        spare = (cell.strip() for i in range(self.width, width) for cell in others[i])
        if values.shape != (len(self), width) or any(spare):
            raise ValueError("not the table's shape")
        texts = [np.array(dialect.trimmed(others[i]), object) for i in text]
        return self.notation.with_gaps(values.take(numeric, axis=1)), texts

    def _by_polars(self, numeric: Sequence[int], text: Sequence[int]) -> tuple[np.ndarray, list[np.ndarray]]:
        """What ``parse`` gives, or a ``ValueError`` if a number has a unit."""
        import polars as pl

        # The cells go in one long column, since each column has a fixed cost in polars.
        if self._is_plain():
            lines = pl.Series(self.records).str.strip_chars_end("\r\n")
            cells = lines.str.split(self.dialect.delimiter).explode()
        else:
            cells = pl.Series(self.cells().ravel().tolist())
        pointed = cells if self.notation.decimal == "." else cells.str.replace_many([",", "."], [".", ","])
        values = pointed.cast(pl.Float64, strict=False).to_numpy().reshape(-1, self.width).take(numeric, 1)
        # The notation reads whatever polars does not: gaps, thousands separators and bad cells.
        row, column = np.nonzero(np.isnan(values))
        unread = cells.gather(row * self.width + np.array(numeric, int)[column]).to_list()
        if holds_signs("".join(unread)):
            raise ValueError("the units have to be checked")
        values[row, column] = self.notation.numbers(unread)
        texts = [cells.gather_every(self.width, place).to_numpy() for place in text]
        return self.notation.with_gaps(values), texts

    def cells(self) -> np.ndarray:
        """The cells as a matrix of text. A line that has too few or too many is an error."""
        rows = list(map(self.dialect.split, self.records))
        for index, row in enumerate(rows):
            if len(row) == self.width:
                continue
            # Spare cells may be empty, and so may a short line.
            must_be_empty = row[self.width :] if len(row) > self.width else row
            if "".join(must_be_empty).strip():
                raise DimredError(
                    f"line {self.lines[index]} has {count_of(len(row), 'cell')} where the table has "
                    f"{self.width} ({shorten(self.records[index].strip())}); mend it, or check --delimiter"
                )
            rows[index] = (row + [""] * self.width)[: self.width]
        return np.array(rows, object).reshape(len(rows), self.width)


class TextSource(Source):
    """A delimited table. ``lines`` are the stream's first lines, if they have been read already."""

    is_typed = False
    unit = "line"

    def __init__(
        self,
        stream: TextIO,
        options: ReadOptions,
        dialect: Dialect | None = None,
        notes: Sequence[str] = (),
        lines: list[str] | None = None,
    ) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        self._stream = stream
        self._options = options
        self._notes = list(notes)
        self._lines_read, self._blank_lines = 0, Skipped()
        lines = lines or first_lines(stream)
        content = [line for line in lines if line.strip()]
        if not content:
            raise DimredError("the table is empty")
        if "\0" in content[0]:
            raise DimredError("this is not a text table; for UTF-16 text, use --encoding utf-16")
        self.dialect = dialect or find_dialect(content, options)
        self._first = self._records(lines)
        rows = [(int(n), self.dialect.split(text)) for text, n in zip(*self._first, strict=True)]
        self.notation = find_notation(rows, options)
        self._head = Head(rows, self.dialect, self.notation)

    def schema(self, known: Sequence[str] = ()) -> Schema:
        schema = self._head.schema(self._options.header, known)
        return replace(schema, repeats_allowed=self.transposed, notes=(*self._notes, *schema.notes))

    def head(self, schema: Schema) -> TextSlab:
        records, lines = self._first[0][schema.start :], self._first[1][schema.start :]
        return TextSlab(records, lines, len(schema.names), self.dialect, self.notation)

    def slabs(self, schema: Schema, size: int) -> Iterator[TextSlab]:
        records, lines = (part[schema.start :] for part in self._first)
        size = max(size, 1000 * len(schema.names))  # each column has a fixed cost in each slab
        held = np.empty(0, int)  # blank lines wait for a later row, since those at the end mean nothing
        while True:
            more, more_lines = self._records(self._stream.readlines(size))
            records = ["\n"] * len(held) + records + more
            lines = np.concatenate([held, lines, more_lines])
            blank = np.array([record.isspace() and self._is_blank(record) for record in records], bool)
            end = np.flatnonzero(~blank).max(initial=-1) + 1
            if len(schema.names) == 1:  # there, a blank line is a row with a gap
                blank[:] = False
            self._blank_lines.add(lines[:end][blank[:end]])
            slab = TextSlab(records, lines, len(schema.names), self.dialect, self.notation)
            if end:
                yield slab.take(np.flatnonzero(~blank[:end]))
            if not more:
                return
            held, records, lines = lines[end:], [], lines[:0]

    def remarks(self) -> list[str]:
        return self._blank_lines.notes("blank line", "line")

    def transpose(self) -> TextSource:
        """The same table with rows and columns swapped."""
        schema = self._head.schema(None)
        slabs = (slab.take(~slab.empty()) for slab in self.slabs(schema, 2**21))
        names = [np.array([schema.names], object)] if schema.named else []
        lines = columns_as_lines(chain(names, (b.cells() for b in slabs if len(b))), len(schema.names))
        # The first filled column holds the names.
        first = next((place for place in range(len(lines)) if place not in schema.blank), 0)
        new_names = Dialect("\t").split(lines[first])
        dropped, exclude = split_exclusions(self._options.exclude, schema.names, new_names)
        kept = [place for place, name in enumerate(schema.names) if name not in dropped]
        if schema.named:
            self._refuse_annotations(schema, [place for place in kept if place > first])
        stream = io.StringIO("".join(lines[place] for place in kept), newline="")
        titles = [note for note in schema.notes if note.startswith("skipped")]
        options = replace(self._options, decimal=self.notation.decimal, exclude=exclude)
        source = TransposedSource(stream, options, Dialect("\t"), [*self._notes, *titles, *self.remarks()])
        source.transposed, source.notation, source.columns = True, self.notation, np.array(kept) + 1
        return source

    def _refuse_annotations(self, schema: Schema, places: list[int]) -> None:
        """Refuse columns of text among those that are to become rows."""
        numeric = set(self._head.numeric)
        names = [schema.names[i] for i in places]
        text = [schema.names[i] for i in places if i < LOOKED_AT and i in schema.text and i not in numeric]
        if text and numeric:
            raise DimredError(
                f"--transpose makes a row of each column, and there is text in {listed(text)}; "
                f"name every column that is not a sample in --exclude, from {listed(names, 12)}"
            )

    def _is_blank(self, record: str) -> bool:
        return self.dialect.delimiter == SPACES or self.dialect.delimiter not in record

    def _records(self, lines: list[str]) -> tuple[list[str], np.ndarray]:
        """Join the lines that a quoted cell spans, and give each record the number of its first line."""
        first = self._lines_read + 1
        if not any('"' in line and line.count('"') % 2 for line in lines):
            self._lines_read += len(lines)
            return lines, np.arange(first, first + len(lines))
        records, numbers, remaining = [], [], iter(lines)
        for line in remaining:
            parts = self._quoted_lines(line, remaining) if line.count('"') % 2 else [line]
            records.append("".join(parts))
            numbers.append(self._lines_read + 1)
            self._lines_read += len(parts)
        return records, np.array(numbers)

    def _quoted_lines(self, line: str, remaining: Iterator[str]) -> list[str]:
        parts = []

        def feed() -> Iterator[str]:
            for part in chain([line], remaining, iter(self._stream.readline, "")):
                parts.append(part)
                yield part

        try:
            next(self.dialect.reader(feed(), strict=True))
        except csv.Error:
            raise DimredError(f"line {self._lines_read + 1} opens a quote that no cell closes") from None
        return parts


class TransposedSource(TextSource):
    """A transposed table. ``columns`` has the position in the file of the column that each line came from."""

    columns: np.ndarray

    def slabs(self, schema: Schema, size: int) -> Iterator[TextSlab]:
        for slab in super().slabs(schema, size):
            # Each line moves on by the number of columns that were left out before it.
            left_out = self.columns - np.arange(1, len(self.columns) + 1)
            yield replace(slab, lines=slab.lines + left_out.take(slab.lines - 1, mode="clip"))

    def remaining(self, options: ReadOptions) -> ReadOptions:
        return replace(options, exclude=self._options.exclude)
