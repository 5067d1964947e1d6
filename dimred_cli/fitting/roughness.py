"""How rough a view's cells are at close range, which says how much of them a map should call noise."""

from typing import NamedTuple

import numpy as np

from dimred_cli.gp.solvers.base import Block
from dimred_cli.numerics.nearest import smallest

SAMPLE, NEIGHBORHOODS = 1000, 200
MOST_BENT_DIMS = 3


class Roughness(NamedTuple):
    """Three measures of a view's noise. The variances are per cell, as shares of the view's."""

    nearest_variance: float  # half the squared distance between nearest rows
    off_surface: float  # the share of a neighborhood's variance off a bent surface of the map's dimensions
    rounding_variance: float  # what the steps between a column's values amount to


def _off_surface(sample: np.ndarray, dims: int) -> float:
    """The share of each neighborhood that a quadratic surface through it leaves, or a flat one in many dimensions."""
    pairs = np.triu_indices(dims if dims <= MOST_BENT_DIMS else 0)
    terms = 1 + dims + len(pairs[0])
    if len(sample) <= 2 * terms:
        return 0.0
    products = sample @ sample.T
    scores = products.diagonal() / 2 - products[:NEIGHBORHOODS]
    np.fill_diagonal(scores, np.inf)
    near = smallest(scores, 2 * terms)
    gram = products[near[:, :, None], near[:, None]].astype(float)
    gram -= gram.mean(1, keepdims=True)
    gram -= gram.mean(2, keepdims=True)
    tangent = np.linalg.eigh(gram)[1][..., ::-1][..., :dims]
    design = np.concatenate(
        [np.ones_like(gram[..., :1]), tangent, tangent[..., pairs[0]] * tangent[..., pairs[1]]], -1
    )
    left = np.einsum("nij,nji->", np.eye(2 * terms) - design @ np.linalg.pinv(design), gram)
    # The bends take their share of any noise too.
    return float(left * (2 * terms - 1 - dims) / terms / (np.einsum("nii->", gram) + 1e-300))


def roughness(block: Block, dims: int) -> Roughness:
    sample = block.values[np.random.default_rng(0).permutation(len(block.values))[:SAMPLE]]
    # A column whose values never repeat has steps of its range over the rows, which come to nothing.
    distinct = 1 + (np.diff(np.sort(sample, axis=0), axis=0) > 0).sum(0)
    steps = np.ptp(sample, axis=0) / np.maximum(distinct - 1, 1)
    return Roughness(block.nearest_variance, _off_surface(sample, dims), float(np.mean(steps**2) / 12))
