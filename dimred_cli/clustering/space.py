"""The space in which rows are clustered: the leading components of their cells, scaled as for the fit."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dimred_cli.mappers.base import Mapper
from dimred_cli.numerics.blocks import row_blocks
from dimred_cli.pca.projection import COMPONENTS, Projection
from dimred_cli.tables.rows import Rows

# Components with less than this share of the first one's variance hold only rounding.
LEAST_VARIANCE = 1e-10
# Cells are jittered over at most so many deviations, or a rare flag would drown the other columns in noise.
WIDEST_STEP = 2.0


def rebuilt_cells(mapper: Mapper, positions: np.ndarray) -> np.ndarray:
    """The reconstructions at these positions, which stand in for the cells where a model holds no rows."""
    return mapper.reconstruct(Rows(positions, ())).mean


class TrainingCells:
    """A mapper's training rows, or their reconstructions if it holds none."""

    def __init__(self, mapper: Mapper) -> None:
        self._mapper, self._values = mapper, mapper.training_values

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        if self._values is None:
            return rebuilt_cells(self._mapper, self._mapper.record.positions[rows])
        return self._values[rows]


def _scaled(mapper: Mapper, cells: np.ndarray) -> np.ndarray:
    scaling = mapper.scaling_of_columns
    scaled = scaling.apply(cells, np.empty(cells.shape, float if cells.itemsize > 1 else np.float32))
    scaled[:, ~scaling.varies] = 0
    return scaled


def _jittered(cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The cells, jittered over their column's usual step, or every year or rating would be a group of its own."""
    steps = np.zeros(cells.shape[1])
    for place, column in enumerate(cells.T):
        if len(levels := np.unique(seen := column[~np.isnan(column)])) > 1:
            steps[place] = min(np.median(np.diff(levels)), WIDEST_STEP * seen.std())
    return cells + steps * rng.uniform(-0.5, 0.5, cells.shape)


@dataclass(frozen=True)
class ClusterSpace:
    projection: Projection
    width: int  # how many of its components vary

    @classmethod
    def around(cls, mapper: Mapper, cells: np.ndarray) -> tuple[Self, np.ndarray]:
        """The space of these prepared cells, and their points in it."""
        rng, scaled = np.random.default_rng(0), _scaled(mapper, cells)
        if scaled.shape[1] <= COMPONENTS:  # in more columns, their steps blur each other
            scaled = _jittered(scaled, rng)
        projection = Projection.fit(scaled)
        varies = projection.variances > LEAST_VARIANCE * projection.variances[0]
        space = cls(projection, max(1, int(varies.sum())))
        # Gaps are drawn: at their means, rows that lack the same columns would be a group of their own.
        return space, space._standard(projection.apply(scaled, rng))

    def _standard(self, components: np.ndarray) -> np.ndarray:
        return (components[:, : self.width] / (np.sqrt(self.projection.variances[0]) or 1)).astype(np.float32)

    def points(self, mapper: Mapper, cells: np.ndarray | TrainingCells, rows: np.ndarray) -> np.ndarray:
        """(rows, width): the points of some ``rows`` of prepared cells."""
        points = np.empty((len(rows), self.width), np.float32)
        for block in row_blocks(len(rows), len(self.projection.center)):
            points[block] = self._standard(self.projection.apply(_scaled(mapper, cells[rows[block]])))
        return points
