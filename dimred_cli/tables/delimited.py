"""Delimited text, read a block of lines at a time."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self, TextIO

import numpy as np

from dimred_cli.errors import DimredError
from dimred_cli.tables.dialect import SPACES, Dialect, find_dialect, find_notation
from dimred_cli.tables.layout import Head
from dimred_cli.tables.notation import Notation
from dimred_cli.tables.options import ReadOptions
from dimred_cli.tables.source import Block, Layout, Skipped, Source, count_of, shorten

POLARS_FROM = 500_000  # characters: a smaller block is parsed sooner than polars is imported
_LONGEST_CELL = 2**24


@dataclass
class TextBlock(Block):
    records: list[str]
    lines: np.ndarray
    width: int
    dialect: Dialect
    notation: Notation

    def empty(self) -> np.ndarray:
        filler = f'{self.dialect.delimiter}" \t\r\n'
        return np.array([not record.lstrip(filler) for record in self.records], bool)

    def take(self, index: np.ndarray) -> Self:
        return replace(self, records=[self.records[i] for i in index.tolist()], lines=self.lines[index])

    def parse(self, numeric: Sequence[int], text: Sequence[int]) -> tuple[np.ndarray, list[np.ndarray]]:
        if sum(map(len, self.records)) >= POLARS_FROM and (parsed := self.parse_with_polars(numeric, text)):
            return parsed
        cells = self.cells()
        values = self.notation.numbers(cells[:, numeric].ravel().tolist())
        return values.reshape(len(self), len(numeric)), [cells[:, i].copy() for i in text]

    def cells(self) -> np.ndarray:
        rows = list(map(self.dialect.split, self.records))
        for index, row in enumerate(rows):
            if len(row) == self.width:
                continue
            if "".join(row[self.width if len(row) > self.width else 0 :]).strip():
                raise DimredError(
                    f"line {self.lines[index]} has {count_of(len(row), 'cell')} where the table has "
                    f"{self.width} ({shorten(self.records[index].strip())}); mend it, or check --delimiter"
                )
            rows[index] = (row + [""] * self.width)[: self.width]
        return np.array(rows, object).reshape(len(rows), self.width)

    def parse_with_polars(
        self, numeric: Sequence[int], text: Sequence[int]
    ) -> tuple[np.ndarray, list[np.ndarray]] | None:
        """``None`` unless the block is regular; ``cells`` then reads it, or finds the line to blame."""
        import polars as pl

        delimiter, notation = self.dialect.delimiter, self.notation
        joined = "".join(self.records)
        if self.dialect.padded:
            if '"' in joined:
                return None
            joined = "\n".join(delimiter.join(self.dialect.split(record)) for record in self.records)
        if not delimiter.isascii() or delimiter == notation.decimal or joined.startswith("\ufeff"):
            return None
        data = joined.encode()
        names = [str(i) for i in range(max(self.width, len(self.dialect.split(self.records[0]))))]
        wanted = [names[i] for i in numeric]
        others = list(set(names).difference(wanted))
        words = [word for word in notation.gap_words if word and word[0] in joined and word in joined]

        def read(kind: Any, gaps: list[str]) -> Any:
            with suppress(pl.exceptions.PolarsError):
                return pl.read_csv(
                    data,
                    has_header=False,
                    separator=delimiter,
                    schema=dict.fromkeys(names, pl.String()) | dict.fromkeys(wanted, kind),
                    null_values=gaps or None,
                    decimal_comma=notation.decimal == ",",
                )

        # Pixels and counts are read sooner, and in half the memory, as integers.
        frame = None if notation.decimal in joined else read(pl.Int32(), words)
        if frame is None and (frame := read(pl.Float64(), words)) is None:
            return None
        lost = words and any(frame[name].has_nulls() for name in others)  # text keeps its gap words
        strings = read(pl.String(), []) if lost else frame
        cells = {name: strings[name].fill_null("") for name in others}

        def outside_text(mark: str) -> int:
            inside = sum(column.str.count_matches(mark, literal=True).sum() for column in cells.values())
            return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(mark))) - inside

        # Polars refuses a long line but fills a short one with nulls, and takes a point for a decimal comma.
        if len(frame) != len(self) or outside_text(delimiter) != len(self) * (len(names) - 1):
            return None
        if notation.decimal == "," and outside_text("."):
            return None
        if any((cells[name] != "").any() for name in names[self.width :]):
            return None
        if list(numeric) != sorted(numeric):
            frame = frame[wanted]
        else:  # selecting has a cost for each column, which wide tables would feel
            for name in others:
                frame.drop_in_place(name)
        values = frame.to_numpy(writable=True) if wanted else np.empty((len(self), 0))
        return notation.with_gaps(values), [cells[names[i]].to_numpy() for i in text]


class TextSource(Source):
    unit = "line"

    def __init__(
        self, stream: TextIO, options: ReadOptions, dialect: Dialect | None = None, notes: Sequence[str] = ()
    ) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        self._stream, self._options, self._notes = stream, options, list(notes)
        self._lines_read, self._blank_lines = 0, Skipped()
        lines = self._first_lines()
        content = [line for line in lines if line.strip()]
        if not content:
            raise DimredError("the table is empty")
        if "\0" in content[0]:
            raise DimredError("this is not a text table; for UTF-16 text, use --encoding utf-16")
        self.dialect = dialect or find_dialect(content, options)
        self._first = self._records(lines)
        rows = [(int(n), self.dialect.split(text) or [""]) for text, n in zip(*self._first, strict=True)]
        self.notation = find_notation(rows, options)
        self._head = Head(rows, self.dialect, self.notation)

    def layout(self, known: Sequence[str] = ()) -> Layout:
        layout = self._head.layout(self._options.header, known)
        layout = replace(layout, repeats_allowed=self.transposed)
        return replace(layout, notes=(*self._notes, *layout.notes))

    def blocks(self, layout: Layout, size: int) -> Iterator[TextBlock]:
        records, lines = (part[layout.start :] for part in self._first)
        size = max(size, 1000 * len(layout.names))  # each column has a fixed cost in each block
        held = np.empty(0, int)  # blank lines wait for a later row, since those at the end mean nothing
        while True:
            more, more_lines = self._records(self._stream.readlines(size))
            records = ["\n"] * len(held) + records + more
            lines = np.concatenate([held, lines, more_lines])
            blank = np.array([record.isspace() and self._is_blank(record) for record in records], bool)
            end = np.flatnonzero(~blank).max(initial=-1) + 1
            if len(layout.names) == 1:  # there, a blank line is a row with a gap
                blank[:] = False
            self._blank_lines.add(lines[:end][blank[:end]])
            block = TextBlock(records, lines, len(layout.names), self.dialect, self.notation)
            if end:
                yield block.take(np.flatnonzero(~blank[:end]))
            if not more:
                return
            held, records, lines = lines[end:], [], lines[:0]

    def remarks(self) -> list[str]:
        return self._blank_lines.notes("blank line", "line")

    def turned(self) -> "TextSource":
        """The same table with rows and columns swapped."""
        layout = self._head.layout(None)
        pieces = [io.StringIO(newline="") for _ in layout.names]
        blocks = (block.take(np.flatnonzero(~block.empty())) for block in self.blocks(layout, 2**21))
        names = [np.array([layout.names], object)] if layout.named else []
        for cells in chain(names, (block.cells() for block in blocks if len(block))):
            for piece, column in zip(pieces, cells.T.tolist(), strict=True):
                piece.write("\t" * bool(piece.tell()))
                csv.writer(piece, delimiter="\t").writerow(column)
                piece.seek(piece.tell() - len("\r\n"))
        stream = io.StringIO("".join(piece.getvalue() for piece in pieces), newline="")
        titles = [note for note in layout.notes if note.startswith("skipped")]
        options = replace(self._options, decimal=self.notation.decimal)
        source = TextSource(stream, options, Dialect("\t"), [*self._notes, *titles, *self.remarks()])
        source.transposed, source.notation = True, self.notation
        return source

    def _is_blank(self, record: str) -> bool:
        return self.dialect.delimiter == SPACES or self.dialect.delimiter not in record

    def _first_lines(self) -> list[str]:
        lines, size, count = [], 0, 0
        while count < 120 and (size < 300_000 or count < 8) and (line := self._stream.readline()):
            lines.append(line)
            size += len(line)
            count += not (line.isspace() or line.startswith("#")) or len(lines) > 10_000
        return lines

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
