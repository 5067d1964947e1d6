"""The tables that polars reads, with the index and the column types that pandas and Arrow add to them."""

import json
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any
from uuid import UUID

import numpy as np

from dimred_cli.memory import require_room_to_load
from dimred_cli.tables.formats.arrays import ArraySource, spelled_numbers
from dimred_cli.tables.formats.damage import hiding_panics, library_reading
from dimred_cli.tables.formats.periods import spelled_periods
from dimred_cli.tables.lists import Lists
from dimred_cli.tables.source import Schema, Slab

# A slab has at most this many rows where a cell may hold hundreds of numbers.
_LIST_ROWS = 2**15
_BRACKETS = {"left": ("[", ")"), "right": ("(", "]"), "both": ("[", "]"), "neither": ("(", ")")}
# Unless this variable is set, polars panics at a time zone that is a fraction of an hour, such as +05:30.
_ANY_TIME_ZONE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"


@contextmanager
def polars_reading(kind: str) -> Iterator[Any]:
    """polars, for a block whose failures say that the file is not ``kind``."""
    require_room_to_load("polars")
    import polars

    was_set = _ANY_TIME_ZONE in os.environ
    os.environ.setdefault(_ANY_TIME_ZONE, "1")
    try:
        with library_reading(kind), hiding_panics():
            yield polars
    finally:
        if not was_set:
            os.environ.pop(_ANY_TIME_ZONE, None)


class PolarsSource(ArraySource):
    """
    A lazy ``frame`` from a file of some ``kind``, read a slice at a time; ``matrix`` only gives the number of rows.
    ``pandas`` is the metadata that pandas saves: its index and its categoricals are carried, even if they are
    numbers. So are the ``partitions``, the columns that a folder is split by.
    """

    def __init__(
        self, frame: Any, kind: str, pandas: dict[str, Any] | None = None, partitions: Collection[str] = ()
    ) -> None:
        import polars as pl

        self.frame, self._kind = frame, kind
        index, described = ((pandas or {}).get(part, []) for part in ("index_columns", "columns"))
        types = frame.collect_schema()
        count = frame.select(pl.len()).collect().item()
        names = list(types)
        # An index that is a range is not stored as a column.
        self.ranges: dict[int, range] = {}
        for level in index:
            if isinstance(level, dict) and level["name"] is not None and str(level["name"]) not in names:
                values = range(level["start"], level["stop"], level["step"])
                if len(values) == count:  # a stale range has another length
                    self.ranges[len(names)] = values
                    names.append(str(level["name"]))
        classes = {column.get("field_name") for column in described if column["pandas_type"] == "categorical"}
        classes.update(partitions)
        numeric = {name for name, dtype in types.items() if dtype.is_numeric() or dtype == pl.Boolean}
        carried = [
            i for i, name in enumerate(names) if name not in numeric or name in classes or name in index
        ]
        declared = [i for i, name in enumerate(names) if name in classes]
        schema = Schema(tuple(names), carried=frozenset(carried), classes=frozenset(declared))
        super().__init__(schema, np.empty((count, 0)))

    def slabs(self, schema: Schema, size: int) -> Iterator[Slab]:
        has_lists = any(kind.is_nested() for kind in self.frame.collect_schema().dtypes())
        return super().slabs(schema, min(size, 4 * len(schema.names) * _LIST_ROWS) if has_lists else size)

    def _collected(self, rows: np.ndarray, places: Collection[int]) -> dict[int, Any]:
        """These rows of the columns at these places. No other column is decoded."""
        import polars as pl

        stored = sorted(set(places).difference(self.ranges))
        columns = {place: pl.Series(span.start + span.step * rows) for place, span in self.ranges.items()}
        if stored:
            part = self.frame.slice(rows[0], rows[-1] - rows[0] + 1).select(pl.nth(stored)).collect()
            part = part if len(part) == len(rows) else part[rows - rows[0]]
            # polars takes a name such as ^x$ for a pattern.
            columns |= {place: one.alias("cells") for place, one in zip(stored, part, strict=True)}
        return columns

    def lists(self, rows: np.ndarray, place: int) -> Lists:
        import polars as pl

        with polars_reading(self._kind):
            column = self._collected(rows, [place])[place]
            if not (isinstance(column.dtype, pl.List | pl.Array) and column.dtype.inner.is_numeric()):
                return Lists.of(_spelled(column))
            column = column.cast(pl.List(column.dtype.inner))
            lengths = column.list.len().fill_null(0)
            return Lists(lengths.to_numpy(), column.filter(lengths > 0).explode().to_numpy())

    def fetch(self, rows: np.ndarray, numeric: Sequence[int], text: Sequence[int]) -> tuple[np.ndarray, list]:
        import polars as pl

        with polars_reading(self._kind):
            columns = self._collected(rows, [*numeric, *text])
            values = np.empty((len(rows), len(numeric)), order="F")
            for column, place in enumerate(numeric):
                if place in self.shown.carried or place in self.shown.text:
                    values[:, column] = self.notation.numbers(_spelled(columns[place]))
                else:
                    values[:, column] = columns[place].cast(pl.Float64)
            return values, [_spelled(columns[place]) for place in text]


def _spelled(column: Any) -> np.ndarray:
    """A polars column as readable text, with an empty cell for a null."""
    import polars as pl

    kind = column.dtype
    if kind.is_extension():
        return _spelled_extension(kind, column.ext.storage())
    if kind.is_float():
        return spelled_numbers(column.to_numpy())
    if kind == pl.Datetime and (kind.time_zone or "").startswith(("+", "-")):
        offset = datetime.strptime(kind.time_zone, "%z").utcoffset()
        local = column.to_physical().cast(pl.Datetime(kind.time_unit)) + offset
        return (local.cast(pl.String) + kind.time_zone).fill_null("").to_numpy()
    if kind.is_nested() or kind in (pl.Duration, pl.Binary):
        return np.array([_spelled_cell(cell) for cell in column.to_list()], object)
    return column.cast(pl.String).fill_null("").to_numpy()


def _spelled_extension(kind: Any, stored: Any) -> np.ndarray:
    """A column of a type that polars does not know, from the plain values that it is ``stored`` as."""
    if kind.ext_name() == "pandas.period":
        cells = spelled_periods(stored.fill_null(0).to_numpy(), json.loads(kind.ext_metadata())["freq"])
    elif kind.ext_name() == "pandas.interval":
        opening, closing = _BRACKETS[json.loads(kind.ext_metadata())["closed"]]
        left, right = (_spelled(stored.struct.field(side)) for side in ("left", "right"))
        cells = opening + left + ", " + right + closing
    else:
        return _spelled(stored)
    return np.where(stored.is_null().to_numpy(), "", cells.astype(object))


def _spelled_cell(cell: Any) -> str:
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=_spelled_cell)
    if isinstance(cell, bytes):  # polars gives UUIDs and JSON as bare bytes
        with suppress(UnicodeDecodeError):
            if "".join(cell.decode().split()).isprintable():
                return cell.decode()
        return str(UUID(bytes=cell)) if len(cell) == 16 else cell.hex()
    return "" if cell is None else str(cell)
