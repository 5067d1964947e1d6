"""NumPy's .npy files and .npz archives, and the sparse matrices that SciPy saves as an archive."""

import io
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from dimred_cli.errors import DimredError
from dimred_cli.options.reading import ReadOptions
from dimred_cli.tables.formats.arrays import matrix_source
from dimred_cli.tables.formats.chunks import Chunk, Write, is_text
from dimred_cli.tables.formats.damage import library_reading
from dimred_cli.tables.source import Source
from dimred_cli.wording import listed, suggest

_SPARSE_PARTS = {"format", "shape", "data"}


def read_npy(file: Path | io.BytesIO, options: ReadOptions) -> Source:
    with library_reading("a NumPy file"):
        matrix = np.load(file, mmap_mode="r" if isinstance(file, Path) else None, allow_pickle=False)
    return matrix_source(matrix, options)


def read_npz(file: Path | io.BytesIO, options: ReadOptions) -> Source:
    """The archive's only array or sparse matrix, or the array that ``--matrix`` names."""
    from scipy.sparse import load_npz

    stream = file.open("rb") if isinstance(file, Path) else file
    with stream, library_reading("an .npz file"), np.load(stream, allow_pickle=False) as archive:
        names = archive.files
        if set(names) >= _SPARSE_PARTS and options.matrix is None:
            stream.seek(0)
            return matrix_source(load_npz(stream), options)
        name = options.matrix or (names[0] if len(names) == 1 else options.fitted_matrix)
        if name is None:
            raise DimredError(f"it holds several arrays; pick one with --matrix: {listed(names, 12)}")
        if name not in names:
            raise DimredError(f"there is no array {name!r} for --matrix; {suggest(name, names)}")
        return replace(matrix_source(archive[name], options), matrix_name=name if len(names) > 1 else None)


@contextmanager
def npy_writer(file: BinaryIO, say: Callable[[str], None]) -> Iterator[Write]:
    """A writer of the numeric columns. The header states the number of rows, so they wait on disk until it is known."""
    shape = (0, 0)

    def write(chunk: Chunk) -> None:
        nonlocal shape
        if (text := [name for name, column in chunk.items() if is_text(column)]) and not shape[0]:
            say(f"a .npy file holds numbers only, so it leaves out {listed(text)}")
        values = np.column_stack([column for column in chunk.values() if not is_text(column)])
        body.write(values.astype("<f8").tobytes())
        shape = (shape[0] + len(values), values.shape[1])

    with tempfile.TemporaryFile() as body:
        yield write
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": shape})
        body.seek(0)
        shutil.copyfileobj(body, file)
