"""JSON Lines: one object for each row."""

import io
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from dimred_cli.errors import DimredError
from dimred_cli.tables.formats.polars_frames import PolarsSource, polars_reading
from dimred_cli.tables.source import Source


def read_json_lines(text: str) -> Source:
    """The objects as rows, with a gap for an absent key. Strings may hold numbers and gaps, as a CSV's cells do."""
    with polars_reading(kind := "a JSON Lines file") as pl:
        frame = pl.from_dicts(list(_objects(text)), infer_schema_length=None, strict=False)
        source = PolarsSource(frame.lazy(), kind)
    untyped = frozenset(place for place, dtype in enumerate(frame.dtypes) if dtype in (pl.String, pl.Null))
    source.shown = replace(source.shown, carried=source.shown.carried - untyped, text=untyped)
    return source


def _objects(text: str) -> Iterator[dict[str, Any]]:
    """Each line's object. polars' own parser names no line, and refuses the NaN that Python writes."""
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            try:
                row = json.loads(line)
            except json.JSONDecodeError as error:
                raise DimredError(f"line {number} is not a JSON object ({error.msg})") from None
            if not isinstance(row, dict):
                raise DimredError(f"line {number} is not a JSON object")
            yield row
