"""Formats whose columns already have types: NumPy, AnnData and Parquet."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from dimred_cli.errors import DimredError
from dimred_cli.options.reading import ReadOptions
from dimred_cli.tables.notation import Notation
from dimred_cli.tables.source import Batch, Schema, Source


@dataclass
class ArraySource(Source):
    """The first ``len(texts)`` columns are text, and ``matrix`` is the rest. It may be sparse, or on disk."""

    shown: Schema
    matrix: Any
    texts: list[np.ndarray] = field(default_factory=list)

    def schema(self, known: Sequence[str] = ()) -> Schema:
        return self.shown

    def batches(self, schema: Schema, size: int) -> Iterator[Batch]:
        count = self.matrix.shape[0]
        step = max(1, size // (4 * len(schema.names)))
        for start in range(0, count, step):
            yield ArrayBatch(self, np.arange(start, min(start + step, count)) + 1)

    def fetch(self, rows: np.ndarray, numeric: Sequence[int], text: Sequence[int]) -> tuple[np.ndarray, list]:
        """The ``numeric`` and ``text`` columns of the given rows, which are in order."""
        part = self.matrix[rows[0] : rows[-1] + 1][rows - rows[0]]
        part = part.toarray() if hasattr(part, "toarray") else np.asarray(part)
        offset = len(self.texts)
        values = part[:, np.maximum(np.array(numeric, int) - offset, 0)].astype(float)
        for column, place in enumerate(numeric):
            if place < offset:
                values[:, column] = self.notation.numbers(self.texts[place][rows])
        return values, [self.texts[i][rows] if i < offset else _spelled(part[:, i - offset]) for i in text]


@dataclass
class ArrayBatch(Batch):
    source: ArraySource
    lines: np.ndarray

    def take(self, index: np.ndarray) -> Self:
        return replace(self, lines=self.lines[index])

    def parse(self, numeric: Sequence[int], text: Sequence[int]) -> tuple[np.ndarray, list[np.ndarray]]:
        values, texts = self.source.fetch(self.lines - 1, numeric, text)
        return self.source.notation.with_gaps(values), texts


class ParquetSource(ArraySource):
    """Scans the file a slice at a time; ``matrix`` only gives the number of rows."""

    def __init__(self, frame: Any, notation: Notation) -> None:
        import polars as pl

        self.frame = frame
        self.types = list(frame.collect_schema().items())
        numeric = [kind.is_numeric() or kind == pl.Boolean for _, kind in self.types]
        carried = frozenset(place for place, is_numeric in enumerate(numeric) if not is_numeric)
        rows = np.empty((frame.select(pl.len()).collect().item(), 0))
        super().__init__(
            Schema(tuple(name for name, _ in self.types), carried=carried), rows, notation=notation
        )

    def fetch(self, rows: np.ndarray, numeric: Sequence[int], text: Sequence[int]) -> tuple[np.ndarray, list]:
        import polars as pl

        with _damaged("Parquet"):
            part = self.frame.slice(rows[0], rows[-1] - rows[0] + 1).collect()[rows - rows[0]]

        def series(place: int) -> Any:
            return part.to_series(place).alias("cells")  # polars takes a name such as ^x$ for a pattern

        def spelled(place: int) -> np.ndarray:
            column = series(place)
            if column.dtype.is_nested() or column.dtype in (pl.Duration, pl.Binary):
                return np.array(["" if cell is None else str(cell) for cell in column.to_list()], object)
            return column.cast(pl.String).fill_null("").to_numpy()

        values = np.empty((len(rows), len(numeric)), order="F")
        for column, place in enumerate(numeric):
            if place in self.shown.carried:
                values[:, column] = self.notation.numbers(spelled(place))
            else:
                values[:, column] = series(place).cast(pl.Float64)
        return values, [spelled(place) for place in text]


def _spelled(numbers: np.ndarray) -> np.ndarray:
    return np.array(["" if cell == "nan" else cell.removesuffix(".0") for cell in map(str, numbers)], object)


@contextmanager
def _damaged(kind: str) -> Iterator[None]:
    """These libraries have no one exception for a damaged file."""
    try:
        yield
    except (DimredError, MemoryError):
        raise
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise DimredError(f"not a {kind} file that can be read ({reason})") from None


def read_npy(file: Path | io.BytesIO, options: ReadOptions, files: ExitStack) -> Source:
    with _damaged("NumPy"):
        matrix = np.load(file, mmap_mode="r" if isinstance(file, Path) else None, allow_pickle=False)
    if matrix.dtype.kind not in "biuf" or matrix.ndim not in (1, 2) or not matrix.size:
        raise DimredError(
            f"expected a table of real numbers, and found {matrix.dtype} of shape {matrix.shape}"
        )
    matrix = matrix.reshape(len(matrix), -1)
    matrix = matrix.T if options.transpose else matrix
    schema = Schema(("",) * matrix.shape[1], named=False)
    return ArraySource(schema, matrix, notation=Notation(na=options.na), transposed=options.transpose)


def read_parquet(file: Path | io.BytesIO, options: ReadOptions, files: ExitStack) -> Source:
    import polars as pl

    with _damaged("Parquet"):
        return ParquetSource(pl.scan_parquet(file, glob=False), Notation(na=options.na))


def read_h5ad(file: Path | io.BytesIO, options: ReadOptions, files: ExitStack) -> Source:
    """An AnnData file's ``obs``, ``var`` and ``X``, which stays on disk until a batch is wanted."""
    try:
        import h5py
        from anndata.io import read_elem, sparse_dataset
    except ImportError:
        raise DimredError(
            "reading .h5ad needs an extra: run pip install '.[anndata]' in the dimred checkout"
        ) from None

    with _damaged("AnnData"), warnings.catch_warnings(action="ignore"):
        store = files.enter_context(h5py.File(file, "r"))
        if missing := [part for part in ("X", "obs", "var") if part not in store]:
            raise DimredError(f"this HDF5 file is not AnnData with a matrix: it has no {missing[0]}")
        obs = read_elem(store["obs"])
        variables = read_elem(store["var"]).index
        matrix = store["X"]
        if isinstance(matrix, h5py.Group):
            by_rows = matrix.attrs["encoding-type"] == "csr_matrix"
            matrix = sparse_dataset(matrix) if by_rows else read_elem(matrix).tocsr()
    columns = [obs.index.to_series(), *(obs[name] for name in obs)]
    texts = [np.where(column.isna(), "", column.astype(str).to_numpy(object)) for column in columns]
    names = ("", *map(str, obs.columns), *map(str, variables))
    schema = Schema(names, carried=frozenset(range(len(texts))), repeats_allowed=True)
    return ArraySource(schema, matrix, texts, notation=Notation(na=options.na))
