"""Regions of a map for new kinds of row, beside those that it has. Positions are in lengthscales."""

from functools import partial

import numpy as np

from dimred_cli.fitting.recipe import LEAST_TSNE_ROWS
from dimred_cli.fitting.starts.compute import Start, compute_start, jittered, median_spacing
from dimred_cli.fitting.starts.graphs import nearest_links
from dimred_cli.numerics.nearest import Index
from dimred_cli.options.defaults import GRAPH_NEIGHBORS
from dimred_cli.pca.projection import Projection

# The gap around a region, in lengthscales or in the spacings of rows if those are wider
MARGIN = 3.0
# A small kind may be the first of many rows, so it gets this share of the map, up to so many times what it needs.
SHARE, MOST_ROOM = 0.1, 6
SPOTS = 4000  # that are tried


def _spacing(positions: np.ndarray) -> float:
    return median_spacing(positions, rank=5, sample=1000)


def new_region(
    taken: np.ndarray, cells: np.ndarray, wanted: np.ndarray, start: str, rng: np.random.Generator
) -> np.ndarray:
    """
    Positions for rows with these ``cells``: a map of their own, about as dense as the ``taken`` positions, in the
    free spot that is nearest to the one ``wanted``.
    """
    points, dims, spacing = Projection.fit(cells).apply(cells, rng), taken.shape[1], _spacing(taken)
    method = Start(start if len(points) >= LEAST_TSNE_ROWS else "pca")
    links = partial(nearest_links, points, GRAPH_NEIGHBORS)
    layout = jittered(compute_start(method, points, dims, links, rng).positions, rng)
    growth = np.clip(SHARE * len(taken) / len(cells), 1, MOST_ROOM) ** (1 / max(dims, 2))
    layout *= spacing / _spacing(layout) * growth
    room = np.linalg.norm(layout, axis=1).max() + MARGIN * max(1, spacing)
    # The last spot lies beyond the whole map.
    distances = np.linspace(0, np.linalg.norm(taken - wanted, axis=1).max() + 1.01 * room, SPOTS)
    directions = rng.standard_normal((SPOTS, dims))
    spots = wanted + directions * (distances / np.linalg.norm(directions, axis=1))[:, None]
    is_free = np.linalg.norm(spots - taken[Index(taken).nearest(spots, 1)[:, 0]], axis=1) >= room
    return layout + spots[is_free.argmax()]
