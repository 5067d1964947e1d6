"""AnnData files: ``X`` is modeled, and ``obs`` is carried."""

import io
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from dimred_cli.errors import DimredError
from dimred_cli.memory import require_room_to_load
from dimred_cli.options.reading import ReadOptions
from dimred_cli.tables.arrays import ArraySource, spelled_numbers
from dimred_cli.tables.damage import library_reading
from dimred_cli.tables.notation import Notation
from dimred_cli.tables.source import Schema, Source


def read_h5ad(file: Path | io.BytesIO, options: ReadOptions, files: ExitStack) -> Source:
    """An AnnData file's ``obs``, ``var`` and ``X``, which stays on disk until a batch is wanted."""
    require_room_to_load("anndata")
    try:
        import anndata
        import h5py
    except ModuleNotFoundError:
        raise DimredError(
            "reading .h5ad needs an extra: run pip install '.[anndata]' in the dimred checkout"
        ) from None

    with library_reading("an AnnData file"), warnings.catch_warnings(action="ignore"):
        store = files.enter_context(h5py.File(file, "r"))
        if missing := [part for part in ("X", "obs", "var") if part not in store]:
            raise DimredError(f"this HDF5 file is not AnnData with a matrix: it has no {missing[0]}")
        if isinstance(store["obs"], h5py.Dataset):  # the layout before anndata 0.7, which is only read whole
            whole = anndata.read_h5ad(file)
            obs, var, matrix = whole.obs, whole.var, whole.X
        else:
            obs, var, matrix = (
                anndata.io.read_elem(store["obs"]),
                anndata.io.read_elem(store["var"]),
                store["X"],
            )
            if isinstance(matrix, h5py.Group):
                by_rows = matrix.attrs["encoding-type"] == "csr_matrix"
                matrix = anndata.io.sparse_dataset(matrix) if by_rows else anndata.io.read_elem(matrix)
        if matrix.shape != (len(obs), len(var)):
            raise ValueError(f"X has the shape {matrix.shape}, for {len(obs)} cells and {len(var)} variables")
    matrix = matrix.tocsr() if hasattr(matrix, "tocsr") else matrix
    texts = [_spelled(column) for column in (obs.index.to_series(), *(obs[name] for name in obs))]
    names = ("", *map(str, obs.columns), *map(str, var.index))
    schema = Schema(names, carried=frozenset(range(len(texts))), repeats_allowed=True)
    return ArraySource(schema, matrix, texts, notation=Notation(na=options.na))


def _spelled(column: Any) -> np.ndarray:
    """A pandas column as text. The gaps are set aside first, since they would turn integers into floats."""
    cells, filled = np.full(len(column), "", object), column.notna().to_numpy()
    values = column[filled].to_numpy()
    cells[filled] = spelled_numbers(values) if values.dtype.kind == "f" else list(map(str, values))
    return cells
