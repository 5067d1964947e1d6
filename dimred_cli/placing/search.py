"""Finding the training rows at whose positions a new row starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from dimred_cli.fitting.recipe import LARGE
from dimred_cli.gp.solvers.base import Block, joined
from dimred_cli.numerics.clustered import ClusteredIndex
from dimred_cli.numerics.nearest import Index, smallest
from dimred_cli.numerics.threads import over_blocks
from dimred_cli.pca.projection import COMPONENTS, Projection, ViewProjection
from dimred_cli.placing.embedding import Embedder

# The components of an index, and the rows that their axes are taken from.
INDEX_COMPONENTS, INDEX_SAMPLE = 96, 2500
STARTS_PER_ROW, INDEXED_STARTS = 5, 2
# The clusters that are searched for each row.
SEARCHED = 8
# In a large, wide table, a row with gaps is compared cell by cell with only so many, which its components choose.
SHORTLIST = 32


@dataclass(frozen=True)
class ReconstructionIndex(ClusteredIndex):
    """
    What a large map shows at each training position, as principal components. The positions lie so close that the one
    most like a new row is already beside its best peak, and two starts are nearly as good as five.
    """

    projection: Projection
    starts: int = INDEXED_STARTS  # for each new row

    def with_rows(self, numbers: np.ndarray, means: np.ndarray) -> Self:
        """The index with more training rows, whose reconstructions are ``means``."""
        return self.with_points(numbers, self.projection.apply(means))

    def nearest(self, cells: np.ndarray) -> np.ndarray:
        """For each complete row, the few training rows whose reconstructions are nearest."""
        return self.search(self.projection.apply(cells), self.starts, SEARCHED)


@dataclass(frozen=True)
class StartSearch:
    """Finds the training rows nearest to new ones. ``blocks``, ``columns`` and ``noises`` go view by view."""

    blocks: Sequence[Block]
    columns: Sequence[np.ndarray]
    noises: Sequence[float]
    inputs: np.ndarray
    projection: ViewProjection
    index: ReconstructionIndex | None

    def cells(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The standardized cells of some training rows."""
        return joined([block.take(rows) for block in self.blocks], self.columns)

    @cached_property
    def weights(self) -> np.ndarray:
        """Each column's weight, such that its view counts as it does in the likelihood."""
        weights = np.empty(sum(map(len, self.columns)))
        for columns, noise in zip(self.columns, self.noises, strict=True):
            weights[columns] = noise**-0.5
        return weights / weights.max()

    @property
    def _is_plain(self) -> bool:
        return len(self.blocks) == 1 and not self.inputs.size

    @cached_property
    def _by_cells(self) -> Index:
        cells = self.cells()
        return Index(
            cells if self._is_plain else np.hstack([cells * self.weights, self.inputs], dtype=cells.dtype)
        )

    @cached_property
    def _by_components(self) -> Index:
        parts = over_blocks(lambda rows: self.projection.apply(self.cells(rows)), *self.blocks[0].shape)
        return Index(np.concatenate(parts, dtype=np.float32))

    def nearest(self, cells: np.ndarray, inputs: np.ndarray, complete: bool) -> np.ndarray:
        """(rows, starts) training rows, for rows that are all ``complete`` or else may have gaps."""
        if complete and self.index:
            return self.index.nearest(cells)
        is_wide = self._is_plain and cells.shape[1] > 2 * COMPONENTS
        if is_wide and complete:
            return self._by_components.nearest(self.projection.apply(cells), STARTS_PER_ROW)
        if is_wide and len(self.inputs) > LARGE:
            near = self._by_components.nearest(self.projection.apply(cells), SHORTLIST)
            apart = [
                np.nansum((self.cells(rows) - row) ** 2, 1) for rows, row in zip(near, cells, strict=True)
            ]
            return np.take_along_axis(near, smallest(np.array(apart), STARTS_PER_ROW), 1)
        queries = np.hstack([cells * self.weights, inputs])
        return self._by_cells.nearest(
            np.nan_to_num(queries), STARTS_PER_ROW, None if complete else ~np.isnan(queries)
        )


def place_rows(
    embedder: Embedder, search: StartSearch, training: np.ndarray, cells: np.ndarray, inputs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's position, climbed from the ``training`` positions of rows like it, and its log density; or NaN."""
    points = np.full((len(cells), training.shape[1]), np.nan)
    log_density = np.full(len(cells), np.nan)
    gaps = np.isnan(cells).sum(1)
    for rows, complete in ((gaps == 0, True), ((gaps > 0) & (gaps < cells.shape[1]), False)):
        if rows.any():
            given = (cells, inputs) if rows.all() else (cells[rows], inputs[rows])
            starts = training[search.nearest(*given, complete)]
            points[rows], log_density[rows] = embedder.place(starts, *given, len(cells))
    return points, log_density
