"""
The E-step for missing cells. Each gap has an independent Gaussian posterior. Given the precision P of a column,
the best means solve (PY) = 0 on the gaps, which makes them the exact conditional means, and the best variance is
1/Pₙₙ. The solvers then see a complete table and a diagonal term, so they lose none of their speed.
"""

from dataclasses import replace

import numpy as np

from dimred_cli.gp.arrays import Params
from dimred_cli.gp.objective import Data, Structure
from dimred_cli.gp.solvers.base import Block, Precision


def _refill(block: Block, precision: Precision, steps: int) -> Block:
    """The block with its gaps at their conditional means, by conjugate gradients on every column at once."""
    values = block.values.copy()
    scaling = (block.gaps / precision.diagonal[:, None]).astype(values.dtype)
    residual = -precision.times(values)
    direction = np.zeros_like(residual)
    previous = np.ones(values.shape[1], residual.dtype)
    first = None
    for _ in range(steps):
        scaled = scaling * residual
        size = np.einsum("nd,nd->d", scaled, residual)
        first = size.sum() if first is None else first
        if size.sum() <= 1e-8 * first:
            break
        direction = scaled + direction * (size / (previous + 1e-30))
        change = precision.times(direction)
        length = size / (np.einsum("nd,nd->d", direction, change) + 1e-30)
        values += length * direction
        residual -= length * change
        previous = size
    return Block(values, block.gaps, 1 / precision.diagonal.astype(float))


def refill(structure: Structure, params: Params, data: Data, rng: np.random.Generator) -> Data:
    inputs, blocks = structure.inputs(params, data.side), []
    for view, view_params, block in zip(structure.views, params["views"], data.blocks, strict=True):
        if block.gaps is not None and view.fills_gaps:
            # Large blocks are noisy enough to converge in a few steps, and resume next round in any case.
            steps = int(np.clip(1e7 / block.values.size, 2, 40))
            block = _refill(block, view.precision(view_params, inputs, block, rng), steps)
        blocks.append(block)
    return replace(data, blocks=tuple(blocks))
