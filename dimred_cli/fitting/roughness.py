"""How rough a view's cells are at close range, which says how much of them a map should call noise."""

from typing import NamedTuple

import numpy as np

from dimred_cli.gp.nearest import Index
from dimred_cli.gp.solvers.base import Block

SAMPLE = 1000


class Roughness(NamedTuple):
    """The variances are per cell, as shares of the view's."""

    nearest_variance: float  # half the squared distance between nearest rows
    off_surface: float  # the share of a neighborhood's variance that the map's dimensions cannot hold
    rounding_variance: float  # what the steps between a column's values amount to


def roughness(block: Block, dims: int) -> Roughness:
    sample = block.values[np.random.default_rng(0).permutation(len(block.values))[:SAMPLE]]
    near = Index(sample).others(min(max(10, 3 * dims), len(sample) - 1))[:200]
    gram = (sample @ sample.T).astype(float)[near[:, :, None], near[:, None]]
    gram -= gram.mean(1, keepdims=True)
    gram -= gram.mean(2, keepdims=True)
    variances = np.linalg.eigvalsh(gram)[:, ::-1].clip(0).sum(0)
    # A column whose values never repeat has steps of its range over the rows, which come to nothing.
    distinct = 1 + (np.diff(np.sort(sample, axis=0), axis=0) > 0).sum(0)
    steps = np.ptp(sample, axis=0) / np.maximum(distinct - 1, 1)
    off_surface = variances[dims:].sum() / (variances.sum() + 1e-300)
    return Roughness(block.nearest_variance, float(off_surface), float(np.mean(steps**2) / 12))
