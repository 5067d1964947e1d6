"""A GP model's training cells, from the form in which its file holds them."""

from functools import cached_property

import numpy as np

from dimred_cli.columns.layout import Layout
from dimred_cli.gp.objective import Data
from dimred_cli.gp.priors import SideInfo
from dimred_cli.gp.solvers.base import Block
from dimred_cli.mappers.gplvm.parts import FixedParts, cell_dtype, standardize


class RawBlock(Block):
    """Complete cells that stay as the table has them. A local predictor reads few, so the rest are not standardized."""

    def __init__(self, layout: Layout, raw: np.ndarray) -> None:
        self._layout, self._raw = layout, raw

    @property
    def shape(self) -> tuple[int, ...]:
        return self._raw.shape

    @cached_property
    def values(self) -> np.ndarray:  # type: ignore[override]
        return standardize(self._layout, self._raw)

    def rows(self, dtype: np.dtype, numbers: np.ndarray | slice) -> np.ndarray:
        raw = self._raw[numbers]
        cells = raw.reshape(-1, raw.shape[-1])
        return self._layout.scaling.apply(cells, np.empty(cells.shape, dtype)).reshape(raw.shape)

    def take(self, rows: np.ndarray | slice) -> Block:
        return Block(self.rows(np.dtype(cell_dtype(self._raw)), rows))


def gap_state(block: Block) -> dict[str, np.ndarray | None] | None:
    return None if block.gaps is None else {"means": block.values[block.gaps], "variance": block.gap_variance}


def _block(values: np.ndarray, gaps: dict[str, np.ndarray] | None) -> Block:
    if gaps is None:
        return Block(np.ascontiguousarray(values))
    filled, missing = values.copy(), np.isnan(values)
    filled[missing] = gaps["means"]
    return Block(filled, missing, gaps["variance"])


def restored_data(fixed: FixedParts, raw: np.ndarray, gaps: list, side: SideInfo) -> Data:
    """The training data of a saved model. ``gaps`` has each view's ``gap_state``."""
    layout, encoder = fixed.layout, fixed.encoder
    if raw.itemsize == 1 and len(layout.views) == 1 and not encoder:
        return Data((RawBlock(layout, raw),), side)
    cells = standardize(layout, raw)
    if encoder:
        side = side._replace(features=encoder.features(fixed.projection.apply(cells)))
    views = zip(layout.views, gaps, strict=True)
    return Data(tuple(_block(cells[:, view.index], state) for view, state in views), side)
