"""A GP model as the plain data of its file, and back."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from dimred_cli.fitting.atlas import Atlas
from dimred_cli.fitting.device import scope
from dimred_cli.fitting.encoder import Encoder
from dimred_cli.fitting.run import Fit
from dimred_cli.gp.arrays import to_host
from dimred_cli.gp.local import Cells
from dimred_cli.gp.objective import Data
from dimred_cli.gp.priors import Side
from dimred_cli.gp.solvers.base import Block
from dimred_cli.gp.solvers.inducing import JITTER, Inducing
from dimred_cli.models.gp_layout import Layout
from dimred_cli.models.gp_parts import Sketch, build_structure, standardize
from dimred_cli.models.settings import Settings

if TYPE_CHECKING:
    from dimred_cli.models.gp_model import GPModel


def to_state(model: "GPModel") -> dict[str, Any]:
    solver, data = model.fit.structure.views[0], model.fit.data
    bases, jitter = None, JITTER
    if isinstance(solver, Inducing):  # its predictors are small, and cost a pass over the training rows
        with scope():
            bases = [to_host({"whitener": basis.whitener, "weights": basis.weights}) for basis in model.maps]
        jitter = solver.jitter
    gaps = [
        None if b.gaps is None else {"means": b.values[b.gaps], "variance": b.gap_variance}
        for b in data.blocks
    ]
    return {
        "layout": model.layout.state(),
        "training_values": model.raw,
        "fitted": model.fitted,
        "gaps": gaps,
        "side": data.side._replace(features=None)._asdict(),
        "params": to_host(model.fit.params),
        "jitter": jitter,
        "sketch": model.sketch.state(),
        "encoder": model.encoder and vars(model.encoder),
        "bases": bases,
    } | ({"atlas": model.atlas.state()} if model.atlas else {})


class _Bytes(Block):
    """Cells stored in a byte each, as pixels are. A local predictor reads few, so the rest are not widened."""

    def __init__(self, layout: Layout, raw: np.ndarray) -> None:
        self._layout, self._raw = layout, raw

    @property
    def shape(self) -> tuple[int, ...]:
        return self._raw.shape

    @cached_property
    def values(self) -> np.ndarray:  # type: ignore[override]
        return standardize(self._layout, self._raw)

    def cells(self, dtype: np.dtype) -> Cells:
        scaling = self._layout.scaling
        return Cells(self._raw, scaling.offset.astype(dtype), (1 / scaling.scale).astype(dtype))


def _block(values: np.ndarray, gaps: dict[str, np.ndarray] | None) -> Block:
    if gaps is None:
        return Block(np.ascontiguousarray(values))
    filled, missing = values.copy(), np.isnan(values)
    filled[missing] = gaps["means"]
    return Block(filled, missing, gaps["variance"])


def fields_from(settings: Settings, state: dict[str, Any]) -> dict[str, Any]:
    """The model's fields, besides its record."""
    layout = Layout.from_state(state["layout"])
    sketch = Sketch.from_state(state["sketch"])
    raw, side = state["training_values"], Side(**state["side"])
    encoder = state["encoder"] and Encoder(**state["encoder"])
    blocks: tuple[Block, ...]
    if raw.itemsize == 1 and len(layout.views) == 1 and not encoder:
        blocks = (_Bytes(layout, raw),)
    else:
        cells = standardize(layout, raw)
        views = zip(layout.views, state["gaps"], strict=True)
        blocks = tuple(_block(cells[:, view.index], gaps) for view, gaps in views)
        if encoder:
            side = side._replace(features=encoder.features(sketch.apply(cells)))
    return {
        "layout": layout,
        "raw": raw,
        "fitted": state["fitted"],
        "fit": Fit(build_structure(settings, blocks, state["jitter"]), state["params"], Data(blocks, side)),
        "sketch": sketch,
        "encoder": encoder,
        "saved_bases": state["bases"],
        "atlas": Atlas.from_state(state["atlas"]) if "atlas" in state else None,
    }
