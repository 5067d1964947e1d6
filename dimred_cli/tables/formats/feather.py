"""Feather files, which are Arrow's IPC files."""

import io
import json
from pathlib import Path
from typing import Any

from dimred_cli.tables.formats.polars_frames import PolarsSource, polars_reading
from dimred_cli.tables.source import Source


def read_feather(file: Path | io.BytesIO) -> Source:
    with polars_reading(kind := "a Feather file") as pl:
        return PolarsSource(pl.scan_ipc(file, glob=False), kind, _pandas_metadata(file))


def _pandas_metadata(file: Path | io.BytesIO) -> dict[str, Any]:
    """What pandas recorded of its index and types. polars does not give it, but it is plain JSON in the footer."""
    with file.open("rb") if isinstance(file, Path) else io.BytesIO(file.getvalue()) as stream:
        # The file ends in its footer, the footer's length as four bytes, and "ARROW1".
        end = stream.seek(-10, io.SEEK_END)
        length = int.from_bytes(stream.read(4), "little")
        stream.seek(end - length)
        footer = stream.read(length)
    start = footer.find(b'{"index_columns"')
    return {} if start < 0 else json.JSONDecoder().raw_decode(footer[start:].decode(errors="replace"))[0]
