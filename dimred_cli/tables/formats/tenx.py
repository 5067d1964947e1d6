"""10x Genomics' count matrices, as Cell Ranger writes them: a folder of three files, or one .h5 file."""

import csv
import gzip
import io
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from dimred_cli.errors import DimredError
from dimred_cli.tables.formats.arrays import ArraySource
from dimred_cli.tables.formats.damage import library_reading
from dimred_cli.tables.formats.hdf5 import anndata_modules, cell_ranger_groups
from dimred_cli.tables.formats.matrix_market import load_matrix
from dimred_cli.tables.source import Schema, Source, unique_names
from dimred_cli.wording import count_of, listed

_GENES = "Gene Expression"
# The columns of features.tsv. Only the output of an assay with ATAC has the last three.
_FEATURE_COLUMNS = ("id", "name", "feature_type", "chromosome", "start", "end")
# What scanpy calls Cell Ranger's annotations.
_IN_SCANPY = {"id": "gene_ids", "feature_type": "feature_types"}


@dataclass(frozen=True)
class FeatureCounts:
    """A sparse ``matrix`` of (cells, features), with the features' ``names`` and their other ``annotations``."""

    matrix: Any
    barcodes: list[str]
    names: list[str]
    annotations: dict[str, list[str]]

    def __post_init__(self) -> None:
        if self.matrix.shape != (len(self.barcodes), len(self.names)):
            raise DimredError(
                f"the matrix is {self.matrix.shape[::-1]}, "
                f"for {len(self.names)} features and {len(self.barcodes)} barcodes"
            )

    def source(self) -> Source:
        """The genes as a table, or all the features if none is a gene."""
        kinds = self.annotations.get("feature_type", [])
        genes = [place for place, kind in enumerate(kinds) if kind == _GENES] or list(range(len(self.names)))
        matrix, notes = self.matrix, []
        if others := len(self.names) - len(genes):
            matrix = matrix[:, genes]
            notes.append(f"left out {count_of(others, 'feature')} of {listed(sorted(set(kinds) - {_GENES}))}")
        # Repeats are numbered among all the features, so that an .h5ad output calls each gene the same.
        names = unique_names(self.names, as_anndata=True)
        if repeats := [names[place] for place in genes if names[place] != self.names[place]]:
            notes.append(f"numbered the repeated names: {listed(repeats)}")
        header = ("", *(names[place] for place in genes))
        schema = Schema(header, carried=frozenset({0}), notes=tuple(notes), repeats_allowed=True)
        return ArraySource(schema, matrix, [np.array(self.barcodes, object)])

    def as_anndata(self) -> Any:
        """Every feature with its annotations, named as scanpy names them."""
        from scipy.sparse import csr_matrix

        var = {_IN_SCANPY.get(name, name): cells for name, cells in self.annotations.items()}
        var["var_names"] = unique_names(self.names, as_anndata=True)
        matrix = csr_matrix(self.matrix)
        if (matrix.data.astype(np.float32) == matrix.data).all():
            matrix = matrix.astype(np.float32)
        return anndata_modules()[0].AnnData(matrix, {"obs_names": self.barcodes}, var)


def _find(folder: Path, *names: str) -> Path | None:
    paths = (folder / f"{name}{ending}" for name in names for ending in ("", ".gz"))
    return next((path for path in paths if path.is_file()), None)


def _open(folder: Path, *names: str) -> Any:
    if (path := _find(folder, *names)) is None:
        raise DimredError(f"this 10x folder has no {names[0]} or {names[0]}.gz")
    return gzip.open(path) if path.suffix == ".gz" else path.open("rb")


def _columns(folder: Path, *names: str) -> list[list[str]]:
    with io.TextIOWrapper(_open(folder, *names), "utf-8-sig", newline="") as file:
        rows = filter(None, csv.reader(file, delimiter="\t"))
        return [list(cells) for cells in zip_longest(*rows, fillvalue="")] or [[]]


def is_tenx_folder(folder: Path) -> bool:
    return _find(folder, "matrix.mtx") is not None


def load_folder(folder: Path) -> FeatureCounts:
    from scipy.sparse import csr_array

    barcodes = _columns(folder, "barcodes.tsv")[0]
    features = dict(zip(_FEATURE_COLUMNS, _columns(folder, "features.tsv", "genes.tsv"), strict=False))
    with _open(folder, "matrix.mtx") as file:
        matrix = csr_array(load_matrix(file).T)
    return FeatureCounts(matrix, barcodes, features.pop("name", features["id"]), features)


def load_h5(file: Path | io.BytesIO) -> FeatureCounts:
    from scipy.sparse import csr_array

    h5py = anndata_modules()[1]

    def text(dataset: Any) -> list[str]:
        return [cell.decode() if isinstance(cell, bytes) else str(cell) for cell in dataset[()]]

    with library_reading("a Cell Ranger file"), h5py.File(file, "r") as store:
        group, *others = cell_ranger_groups(store)
        if others:
            raise DimredError(
                "it has a matrix for each of several genomes; name one genome's 10x folder instead"
            )
        stored = (
            group["features"] if "features" in group else {"id": group["genes"], "name": group["gene_names"]}
        )
        width, count = map(int, group["shape"])
        features = {
            name: text(cells)
            for name, cells in stored.items()
            if getattr(cells, "shape", None) == (width,) and not name.startswith("_")
        }
        # The features × cells are stored by columns, which is the cells × features stored by rows.
        matrix = csr_array(tuple(group[part][()] for part in ("data", "indices", "indptr")), (count, width))
        matrix.check_format()
        return FeatureCounts(matrix, text(group["barcodes"]), features.pop("name"), features)
