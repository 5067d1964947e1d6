"""Tables whose columns already have types."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from dimred_cli.errors import DimredError
from dimred_cli.options.reading import ReadOptions
from dimred_cli.tables.formats.damage import library_reading
from dimred_cli.tables.lists import Lists
from dimred_cli.tables.source import Schema, Slab, Source

_HEAD_ROWS = 40


@dataclass
class ArraySource(Source):
    """A table of ``texts`` columns followed by those of ``matrix``, which may be sparse or on disk."""

    shown: Schema
    matrix: Any
    texts: list[np.ndarray] = field(default_factory=list)

    def schema(self, known: Sequence[str] = ()) -> Schema:
        return self.shown

    def head(self, schema: Schema) -> Slab:
        return ArraySlab(self, np.arange(min(self.matrix.shape[0], _HEAD_ROWS)) + 1)

    def lists(self, rows: np.ndarray, place: int) -> Lists:
        """The lists of numbers in a column of these rows, which are in order."""
        return Lists.of(self.fetch(rows, [], [place])[1][0])

    def slabs(self, schema: Schema, size: int) -> Iterator[Slab]:
        count = self.matrix.shape[0]
        step = max(1, size // (4 * len(schema.names)))
        for start in range(0, count, step):
            yield ArraySlab(self, np.arange(start, min(start + step, count)) + 1)

    def joined_for_counts(self, slabs: list[Slab], numeric: Sequence[int]) -> list[Slab]:
        lines = np.concatenate([slab.lines for slab in slabs])
        is_one_run = lines[-1] - lines[0] + 1 == len(lines)  # a slab reads every row between its ends
        return [ArraySlab(self, lines)] if is_one_run and self.stays_sparse(numeric) else slabs

    def stays_sparse(self, numeric: Sequence[int]) -> bool:
        """Whether all these columns lie in a sparse matrix."""
        return self.is_sparse and min(numeric) >= len(self.texts)

    def part(self, rows: np.ndarray) -> Any:
        """These rows of the matrix, which are in order, and sparse if it is."""
        with library_reading("a file"):
            part = self.matrix[rows[0] : rows[-1] + 1]
            if hasattr(part, "toarray"):
                part.check_format()  # a damaged index would point outside the arrays
                if not part.has_canonical_format:  # a cell may be stored in several entries
                    part = part.astype(float, copy=True)
                    part.sum_duplicates()
        return part if part.shape[0] == len(rows) else part[rows - rows[0]]

    @cached_property
    def is_sparse(self) -> bool:
        return hasattr(self.matrix, "format") and self.matrix.format == "csr"

    def fetch(self, rows: np.ndarray, numeric: Sequence[int], text: Sequence[int]) -> tuple[np.ndarray, list]:
        """The ``numeric`` and ``text`` columns of the given rows, which are in order."""
        offset = len(self.texts)
        needed = any(place >= offset for place in (*numeric, *text))
        part = self.part(rows) if needed else np.empty((len(rows), 0))
        part = part.toarray() if hasattr(part, "toarray") else part
        places = np.array(numeric, int) - offset
        if (places >= 0).all():
            values = np.asarray(part[:, places], float)
        else:
            values = np.empty((len(rows), len(places)))
            values[:, places >= 0] = part[:, places[places >= 0]]
            for column in np.flatnonzero(places < 0).tolist():
                values[:, column] = self.notation.numbers(self.texts[numeric[column]][rows])
        return values, [
            self.texts[i][rows] if i < offset else spelled_numbers(part[:, i - offset]) for i in text
        ]


@dataclass
class ArraySlab(Slab):
    source: ArraySource
    lines: np.ndarray

    def take(self, index: np.ndarray | slice) -> Self:
        return replace(self, lines=self.lines[index])

    def counts(self, numeric: Sequence[int]) -> Any:
        from scipy.sparse import csr_array

        if not self.source.stays_sparse(numeric):
            return super().counts(numeric)
        places = np.array(numeric) - len(self.source.texts)
        part = csr_array(self.source.part(self.lines - 1), dtype=np.float32)
        return part if np.array_equal(places, np.arange(part.shape[1])) else part[:, places]

    def lists(self, place: int) -> Lists:
        return self.source.lists(self.lines - 1, place)

    def parse(self, numeric: Sequence[int], text: Sequence[int]) -> tuple[np.ndarray, list[np.ndarray]]:
        values, texts = self.source.fetch(self.lines - 1, numeric, text)
        return self.source.notation.with_gaps(values), texts


def spelled_numbers(numbers: np.ndarray) -> np.ndarray:
    """The numbers as text, with whole ones as integers and an empty cell for NaN."""
    return np.array(["" if cell == "nan" else cell.removesuffix(".0") for cell in map(str, numbers)], object)


def matrix_source(matrix: Any, options: ReadOptions) -> ArraySource:
    """A dense or sparse matrix, whose columns have no names."""
    if matrix.dtype.kind not in "biuf" or matrix.ndim not in (1, 2) or 0 in matrix.shape:
        raise DimredError(
            f"expected a table of real numbers, and found {matrix.dtype} of shape {matrix.shape}"
        )
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    matrix = matrix.T if options.transpose else matrix
    matrix = matrix.tocsr() if hasattr(matrix, "tocsr") else matrix
    schema = Schema(("",) * matrix.shape[1], named=False)
    return ArraySource(schema, matrix, transposed=options.transpose)
