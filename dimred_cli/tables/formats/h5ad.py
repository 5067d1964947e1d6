"""AnnData files and objects: one matrix is modeled, and ``obs`` is carried."""

import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dimred_cli.errors import DimredError
from dimred_cli.options.reading import ReadOptions
from dimred_cli.tables.formats.arrays import ArraySource, spelled_numbers
from dimred_cli.tables.formats.damage import library_reading
from dimred_cli.tables.formats.hdf5 import anndata_modules
from dimred_cli.tables.source import OBS_PREFIX, Schema, Source
from dimred_cli.wording import listed, suggest

_FIRST_ROWS = 200


@dataclass
class AnnDataSource(ArraySource):
    """One of AnnData's matrices. ``load`` gives any of the ``others``, by a path such as ``layers/counts``."""

    load: Callable[[str], Any] = field(kw_only=True)
    others: list[str] = field(kw_only=True)

    def other_matrices(self) -> Iterator[tuple[str, Any]]:
        for path in self.others:
            if not path.startswith("obsm/"):
                with suppress(DimredError):  # a damaged one is not worth suggesting
                    with library_reading("an AnnData file"):
                        rows = self.load(path)[:_FIRST_ROWS]
                    yield path, rows


def read_h5ad(file: Path | io.BytesIO, options: ReadOptions, files: ExitStack) -> Source:
    """An AnnData file's ``obs`` and one matrix, which stays on disk until a slab is wanted."""
    anndata, h5py = anndata_modules()
    read = anndata.io.read_elem

    def load(path: str) -> Any:
        if isinstance(matrix := store[path], h5py.Dataset):
            return matrix
        by_rows = matrix.attrs["encoding-type"] == "csr_matrix"
        return anndata.io.sparse_dataset(matrix) if by_rows else read(matrix)

    with library_reading("an AnnData file"), warnings.catch_warnings(action="ignore"):
        store = files.enter_context(h5py.File(file, "r"))
        if isinstance(store["obs"], h5py.Dataset):  # the layout before anndata 0.7, which is only read whole
            return anndata_source(anndata.read_h5ad(file), options)
        paths = _paths("X" in store, "raw/X" in store, store.get("layers", ()), store.get("obsm", ()))
        path = _choose(paths, options)
        var = read(store["raw/var" if path == "raw/X" else "var"])
        return _source(read(store["obs"]), var, load, path, paths)


def anndata_source(data: Any, options: ReadOptions) -> Source:
    """An AnnData object's ``obs`` and one matrix."""

    def load(path: str) -> Any:
        group, _, key = path.partition("/")
        return data.X if path == "X" else data.raw.X if group == "raw" else getattr(data, group)[key]

    paths = _paths(data.X is not None, data.raw is not None, data.layers, data.obsm)
    path = _choose(paths, options)
    return _source(data.obs, data.raw.var if path == "raw/X" else data.var, load, path, paths)


def _paths(has_x: bool, has_raw: bool, layers: Iterable[str], obsm: Iterable[str]) -> dict[str, str]:
    """Each matrix's path, with its short name. A model that saved a short name means the first that has it."""
    paths = {path: name for path, name, there in (("X", "X", has_x), ("raw/X", "raw", has_raw)) if there}
    for group, names in (("layers", layers), ("obsm", obsm)):
        paths |= {f"{group}/{name}": name for name in names if name}
    return paths


def _choose(paths: dict[str, str], options: ReadOptions) -> str:
    """The path of the matrix to read. ``--matrix`` takes a path, or a short name that only one matrix has."""
    asked = options.matrix or options.fitted_matrix or "X"
    found = [path for path, name in paths.items() if asked in (name, path, f"/{path}")]
    if not options.matrix and asked == "X":
        found = [path for path in found if path == "X"]
    if not found:
        names = list(paths.values())
        choices = [name if names.count(name) == 1 else path for path, name in paths.items()]
        raise DimredError(f"there is no matrix {asked!r} for --matrix; {suggest(asked, choices)}")
    if len(found) > 1 and options.matrix:
        full = " or ".join("/X" if path == "X" else path for path in found)
        raise DimredError(f"--matrix {asked} could mean {len(found)} matrices; write {full}")
    return found[0]


def _source(obs: Any, var: Any, load: Callable[[str], Any], path: str, paths: dict[str, str]) -> Source:
    """The cells' names, the ``obs`` columns and the matrix at ``path``, as one table."""
    matrix, columns = load(path), var.index
    if path.startswith("obsm/"):
        columns = getattr(matrix, "columns", [f"{paths[path]}_{i + 1}" for i in range(matrix.shape[1])])
    if matrix.shape != (len(obs), len(columns)):
        raise DimredError(
            f"{path} has the shape {matrix.shape}, for {len(obs)} cells and {len(columns)} variables"
        )
    if hasattr(matrix, "tocsr"):
        matrix = matrix.tocsr()
    elif hasattr(matrix, "to_numpy"):
        matrix = matrix.to_numpy(float)
    variables = list(map(str, columns))
    shared = set(map(str, obs.columns)).intersection(variables)
    annotations = [OBS_PREFIX * (name in shared) + name for name in map(str, obs.columns)]
    note = f"obs columns with a variable's name are called {listed(OBS_PREFIX + name for name in sorted(shared))}"
    texts = [_spelled(column) for column in (obs.index.to_series(), *(obs[name] for name in obs))]
    schema = Schema(
        ("", *annotations, *variables),
        carried=frozenset(range(len(texts))),
        notes=(note,) if shared else (),
        repeats_allowed=True,
    )
    others = [other for other in paths if other != path]
    name = None if path == "X" else path
    return AnnDataSource(schema, matrix, texts, matrix_name=name, load=load, others=others)


def _spelled(column: Any) -> np.ndarray:
    """A pandas column as text. The gaps are set aside first, since they would turn integers into floats."""
    cells, filled = np.full(len(column), "", object), column.notna().to_numpy()
    values = column[filled].to_numpy()
    cells[filled] = spelled_numbers(values) if values.dtype.kind == "f" else list(map(str, values))
    return cells
