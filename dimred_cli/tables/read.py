"""Reading a table's rows: in slabs, without totals, sampled on request, and parsed into arrays."""

import re
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from dimred_cli.errors import DimredError
from dimred_cli.memory import require_memory
from dimred_cli.numerics.threads import over_blocks
from dimred_cli.options.reading import ReadOptions
from dimred_cli.tables.formats.opening import errors_naming
from dimred_cli.tables.lists import NOT_A_LIST
from dimred_cli.tables.reservoir import sample_slabs
from dimred_cli.tables.rows import NamedArrays, Rows, element_names
from dimred_cli.tables.source import Schema, Skipped, Slab, Source
from dimred_cli.tables.text.totals import Ending
from dimred_cli.wording import count_of, listed, shorten

# Bytes parsed at once when the whole table is kept, and when it streams.
WHOLE_SLAB = 2**23
STREAM_SLAB = 2**21
# The size in bytes from which a matrix is checked against the free memory.
CHECKED_FROM = 2**26


class NotCountsError(DimredError):
    """Numbers that should be raw counts are not."""


def _texts(slabs: Sequence[Slab], places: Mapping[str, int]) -> NamedArrays:
    """The text of the columns at these ``places``."""
    parts = zip(*(slab.texts(places.values()) for slab in slabs), strict=True)
    return {name: np.concatenate(cells) for name, cells in zip(places, parts, strict=True)}


def _empty_matrix(count: int, width: int) -> np.ndarray:
    """Room for so many rows and columns, if there is memory for them."""
    if (size := 8 * count * width) >= CHECKED_FROM:
        require_memory(size, f"reading {count:,} rows × {width:,} columns", "use --sample or --columns")
    return np.empty((count, width))


def _has_infinity(numbers: np.ndarray) -> bool:
    return any(over_blocks(lambda block: np.isinf(numbers[block]).any(), *numbers.shape))


class TableReader:
    """
    The rows of a source, which can be read once, since it may be a pipe.
    Columns are asked for by their 0-based positions, and the caller gives their names.
    """

    def __init__(
        self, source: Source, name: str, options: ReadOptions, say: Callable[[str], None], files: ExitStack
    ) -> None:
        source.notation = replace(source.notation, na=options.na)
        self.source, self.name, self.options = source, name, source.remaining(options)
        self._say, self._files = say, files

    @cached_property
    def schema(self) -> Schema:
        return self.source.schema()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """A block whose errors name the table, and after which its files are closed."""
        with self._files, errors_naming(self.name, self.options):
            yield

    def read_as_in_fitting(self, names: Sequence[str], gap_words: Sequence[str]) -> None:
        """Take a line with a model's column ``names`` for the header, and its ``gap_words`` for gaps."""
        notation = self.source.notation
        if inherited := [word for word in gap_words if word not in notation.na]:
            self._say(f"read as gaps, as in fitting: {listed(inherited)}")
            self.source.notation = replace(notation, na=(*notation.na, *inherited))
        self.schema = self.source.schema(names)

    def check_schema(self) -> None:
        """Refuse a table whose layout is in doubt, and say what was assumed of any other."""
        if self.schema.doubt:
            raise DimredError(self.schema.doubt)
        for note in self.schema.notes:
            self._say(note)

    def data_slabs(self, numeric: Sequence[int], streaming: bool = False) -> Iterator[Slab]:
        """The rows to fit or score: all but empty ones and totals. If streamed or sampled, few slabs are held."""
        streaming |= self.options.sample is not None
        slabs = self._slabs(STREAM_SLAB if streaming else WHOLE_SLAB, keep_empty=False)
        if self.options.use_last_row or not numeric:
            yield from slabs
            return
        ending = Ending(numeric, len(self.schema.names), self._reread if self.source.reopen else None)
        if streaming:
            yield from ending.passing(slabs)
        else:
            ending.held.extend(slabs)
        totals = ending.totals()
        if totals is None:
            yield from ending.held
            return
        if totals.doubt:
            raise DimredError(
                f"{self._unit} {totals.lines[0]} {totals.doubt}; "
                "remove it if it holds totals, or read it as data with --use-last-row"
            )
        self._say(
            f"left out {self._unit} {listed(totals.lines.tolist())} as totals of the rows above "
            "(--use-last-row reads it as data)"
        )
        kept = (slab.take(~np.isin(slab.lines, totals.lines)) for slab in ending.held)
        yield from filter(len, kept)

    def _reread(self) -> Iterator[Slab]:
        """The file's slabs, read a second time."""
        assert self.source.reopen
        source = self.source.reopen(self._files)
        source.notation = self.source.notation
        return source.slabs(self.schema, STREAM_SLAB)

    def output_slabs(self, numeric: Sequence[int], size: int) -> Iterator[Slab]:
        """The rows that each get a row of output, so empty ones and totals too, in slabs of ``size`` bytes."""
        for slab in self._slabs(size, keep_empty=True):
            yield slab
        ending = Ending(numeric, len(self.schema.names))
        ending.held.append(slab)
        if numeric and (totals := ending.totals()):
            self._say(f"{self._unit} {totals.lines[0]} looks like totals, and gets its row of output too")

    def _slabs(self, size: int, keep_empty: bool) -> Iterator[Slab]:
        """The rows in slabs of about ``size`` bytes. Empty rows that pad a sheet are never kept."""
        schema, found, skipped = self.schema, False, Skipped()
        for slab in self.source.slabs(schema, size):
            if (schema.has_spare_cells or not keep_empty) and (empty := slab.empty()).any():
                skipped.add(slab.lines[empty])
                slab = slab.take(~empty)
            if len(slab):
                found = True
                yield slab
        if not found:
            raise DimredError(
                "the table has a header but no rows" if schema.named else "the table has no rows"
            )
        for note in self.source.remarks() + skipped.notes("empty row", self._unit):
            self._say(note)

    def gather(
        self,
        coming: Iterable[Slab],
        modeled: Mapping[str, int | None],
        carried: Mapping[str, int],
        vector_length: int = 0,
        counts: bool = False,
        as_written: bool = False,
    ) -> Rows:
        """
        The slabs' rows, or the sample of them that was asked for. A ``modeled`` column at ``None`` is absent:
        it is all gaps, or left out if the numbers are ``counts``, which are kept sparse.
        With a ``vector_length``, each cell of the one modeled column is a list of so many numbers.
        With ``as_written``, columns of plain numbers come as text too.
        """
        slabs = self._sampled(coming)
        lines = np.concatenate([slab.lines for slab in slabs])
        present = {name: place for name, place in modeled.items() if place is not None}
        written = {}
        if vector_length:
            ((name, place),) = modeled.items()
            columns = element_names(name, vector_length)
            values, texts = self._parse_vectors(slabs, name, place, vector_length), _texts(slabs, carried)
        elif counts:
            columns = tuple(present)
            values, texts = self._parse_counts(slabs, present), _texts(slabs, carried)
        else:
            columns, written = tuple(modeled), _texts(slabs, present if as_written else {})
            values, texts = self._parse_dense(slabs, modeled, present, carried)
        return Rows(
            values,
            columns,
            texts,
            named=self.schema.named,
            lines=lines,
            notation=self.source.notation,
            matrix=self.source.matrix_name,
            written=written,
            unit=self._unit,
        )

    def _sampled(self, coming: Iterable[Slab]) -> list[Slab]:
        if self.options.sample is None:
            return list(coming)
        slabs, count = sample_slabs(coming, self.options.sample, self.options.seed)
        self._say(f"sampled {sum(map(len, slabs))} of {count_of(count, 'row')}")
        return slabs

    def _parse_vectors(self, slabs: list[Slab], name: str, place: int | None, length: int) -> np.ndarray:
        """A column of lists as a matrix, with a row of NaN for a gap."""
        values, start = _empty_matrix(sum(map(len, slabs)), length), 0
        values[:] = np.nan
        if place is None:
            return values
        for slab in slabs:
            lengths, numbers = slab.lists(place)
            if (wrong := (lengths != length) & (lengths != 0)).any():
                cell, found = self._cell_at(slab.lines[wrong][0], name), int(lengths[wrong][0])
                what = "is no list of numbers" if found == NOT_A_LIST else f"has {count_of(found, 'number')}"
                raise DimredError(f"{cell}: the cell {what}, and a vector has {length}")
            filled, numbers = np.flatnonzero(lengths), numbers.reshape(-1, length)
            if (infinite := np.isinf(numbers).any(1)).any():
                cell = self._cell_at(slab.lines[filled[infinite][0]], name)
                raise DimredError(f"{cell}: the vector has an infinite number")
            values[start + filled] = numbers
            start += len(slab)
        return values

    def _parse_dense(
        self,
        slabs: list[Slab],
        modeled: Collection[str],
        present: Mapping[str, int],
        carried: Mapping[str, int],
    ) -> tuple[np.ndarray, NamedArrays]:
        """The numbers and the carried text. ``slabs`` is emptied on the way, so no row is held twice."""
        names, numeric, count = list(present), list(present.values()), sum(map(len, slabs))
        values = _empty_matrix(count, len(modeled))
        into: slice | list[bool] = slice(None)
        if len(present) < len(modeled):
            values[:] = np.nan
            into = [name in present for name in modeled]
        columns = {name: np.empty(count, object) for name in carried}
        start = 0
        while slabs:
            slab = slabs.pop(0)
            numbers, texts = slab.parse(numeric, list(carried.values()))
            if _has_infinity(numbers):
                row, column = np.argwhere(np.isinf(numbers))[0]
                raise self.bad_cell(slab.lines[row], names[column], slab.texts([numeric[column]])[0][row])
            rows = slice(start, start + len(slab))
            start = rows.stop
            if numbers.shape == values.shape:  # an array that was handed over whole is not copied
                values = np.ascontiguousarray(numbers, float)
            else:
                values[rows, into] = numbers
            for cells, text in zip(columns.values(), texts, strict=True):
                cells[rows] = text
        return values, columns

    def _parse_counts(self, slabs: list[Slab], present: Mapping[str, int]) -> Any:
        """The counts as a sparse array."""
        from scipy.sparse import vstack

        names, numeric, parts = list(present), list(present.values()), []
        for slab in self.source.joined_for_counts(slabs, numeric):
            parts.append(part := slab.counts(numeric))
            if not (part.data.min(initial=0) >= 0 and part.data.max(initial=0) < np.inf):
                bad = np.flatnonzero(~(part.data >= 0) | np.isinf(part.data))
                row, column = np.searchsorted(part.indptr, bad[:1], "right") - 1, part.indices[bad[0]]
                cell = slab.take(row).texts([numeric[column]])[0][0]
                raise NotCountsError(
                    f"{self._cell_at(slab.lines[row[0]], names[column])}: {shorten(cell)!r} is no count; "
                    "--counts takes raw counts, with no gaps or negative cells"
                )
        return vstack(parts, "csr") if len(parts) > 1 else parts[0]

    def _cell_at(self, line: int, name: str) -> str:
        """Where a cell is in the file, for a message."""
        return f"{self._unit} {line}, {'row' if self.source.transposed else 'column'} {name!r}"

    @property
    def _unit(self) -> str:
        """What the file calls the place of a row: a line, a row or a column."""
        return "column" if self.source.transposed else self.source.unit

    def bad_cell(self, line: int, name: str, cell: str) -> DimredError:
        """The error for a cell that cannot be modeled, with its place and the likely remedy."""
        notation = self.source.notation
        cell = notation.without_flag(cell)
        wanted = "a number" if notation.is_text(cell) else "a finite number"
        problem = f"{self._cell_at(line, name)}: {shorten(cell)!r} is not {wanted}"
        if not self.source.is_file:
            return DimredError(f"{problem}; make it NaN if it marks a gap")
        advice = f"use --na {shlex.quote(shorten(cell))} if it marks a gap"
        if notation.is_text(cell) and re.match(r"[^#]*\d", cell):  # a number, unlike #DIV/0!, is no gap
            advice = "write it as one plain number"
        if notation.is_flagged_number(cell):
            advice = "use --drop-flags if the letters are a flag; otherwise write it as one plain number"
        advice += f", or --keep {shlex.quote(shorten(name))} when fitting to carry the column"
        if self.source.transposed:
            advice += f"; if the file's column {line} is not a sample, name it in --exclude"
        for mark in ".,":
            if notation.is_text(cell) and replace(notation, decimal=mark, grouped=True).is_number(cell):
                advice = f"check --decimal (read with {notation.decimal!r}), {advice}"
                break
        all_text = len(self.schema.text) == len(self.schema.names) > 1
        if all_text and line == self.schema.start + 1 and not notation.is_flagged_number(cell):
            advice = f"remove the {self._unit} if it holds units or more names, {advice}"
        return DimredError(f"{problem}; {advice}")
