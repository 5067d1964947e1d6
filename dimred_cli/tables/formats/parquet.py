"""Parquet files, and folders of their parts."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from dimred_cli.files import scratch_folder
from dimred_cli.memory import require_room_to_load
from dimred_cli.tables.formats.chunks import Chunk, Write, as_polars
from dimred_cli.tables.formats.polars_frames import PolarsSource, polars_reading
from dimred_cli.tables.source import Source


def read_parquet(file: Path | io.BytesIO) -> Source:
    with polars_reading(kind := "a Parquet file") as pl:
        pandas = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}"))
        return PolarsSource(pl.scan_parquet(file, glob=False), kind, pandas)


def parquet_parts(folder: Path) -> list[Path]:
    """A folder's Parquet files, with part 2 before part 10. Names that start with ``.`` or ``_`` are not data."""

    def in_order(path: Path) -> list[int | str]:
        return [int(piece) if i % 2 else piece for i, piece in enumerate(re.split("([0-9]+)", str(path)))]

    parts = (
        path
        for path in folder.rglob("*")
        if path.suffix in (".parquet", ".parq", ".pq")
        and path.is_file()
        and not any(name.startswith((".", "_")) for name in path.relative_to(folder).parts)
    )
    return sorted(parts, key=in_order)


def read_parquet_folder(folder: Path) -> Source:
    """The parts as one table. Subfolders such as ``year=2024`` give a column of classes."""
    parts = parquet_parts(folder)
    # polars takes partitions from the whole path, so those above the folder are read and then dropped.
    keys, above = _partition_keys(parts[0].parent.relative_to(folder)), _partition_keys(folder)
    with polars_reading(kind := "a folder of Parquet parts") as pl:
        pandas = json.loads(pl.read_parquet_metadata(parts[0]).get("pandas", "{}"))
        types = dict.fromkeys([*above, *keys], pl.String) if keys else None
        frame = pl.scan_parquet(parts, glob=False, hive_partitioning=bool(keys), hive_schema=types)
        return PolarsSource(frame.drop(set(types or ()) - set(keys)), kind, pandas, keys)


def _partition_keys(folder: Path) -> list[str]:
    return [name.partition("=")[0] for name in folder.parts if "=" in name]


@contextmanager
def parquet_writer(file: BinaryIO) -> Iterator[Write]:
    """A writer of Parquet. It cannot be appended to, so the chunks wait on disk and are streamed into one file."""
    require_room_to_load("polars")
    import polars as pl

    parts: list[Path] = []
    names: dict[str, str] = {}

    def write(chunk: Chunk) -> None:
        names.update({str(i): name for i, name in enumerate(chunk)})
        parts.append(Path(folder, f"{len(parts)}.arrow"))
        as_polars(chunk).write_ipc(parts[-1])

    with scratch_folder() as folder:
        try:
            yield write
            (pl.scan_ipc(parts, glob=False).rename(names) if parts else pl.LazyFrame()).sink_parquet(file)
        except pl.exceptions.PolarsError as error:
            raise OSError(str(error).partition("\n")[0]) from error
