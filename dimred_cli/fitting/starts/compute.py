"""The starts by name. Each is computed from the rows' principal components."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dimred_cli.fitting.starts.graphs import Links, cut_loops, isomap, linked_graph, spectral
from dimred_cli.fitting.starts.tsne import tsne
from dimred_cli.numerics.nearest import Index

# The noise that is added to a start, as a share of its deviation. A restart's is SHAKE.
LEAST_JITTER, JITTER, SHAKE = 1e-4, 3e-3, 0.1
# Within those bounds it is this share of the distance between nearest rows, so that it does not reorder them.
JITTER_SHARE = 0.1


class Start(NamedTuple):
    name: str  # as `--init` takes it
    cuts_loops: bool = False  # whether the neighbor graph's loops are cut first

    def __str__(self) -> str:
        return f"{self.name} with its loops cut" if self.cuts_loops else self.name

    @property
    def is_random(self) -> bool:
        return self.cuts_loops or self.name in ("tsne", "random")


class Placed(NamedTuple):
    positions: np.ndarray
    residual_variance: list[float] | None = None  # Isomap's, in 1, 2, … dimensions


def leading(points: np.ndarray, dims: int) -> np.ndarray:
    """The first ``dims`` columns, with zeros for any that are lacking."""
    return np.pad(points[:, :dims], [(0, 0), (0, max(0, dims - points.shape[1]))])


def compute_start(
    start: Start, points: np.ndarray, dims: int, links: Callable[[], Links], rng: np.random.Generator
) -> Placed:
    """The start's positions, (rows, dims), at any scale. ``links`` gives the graph, to a start that needs one."""
    name = start.name
    if name == "random":
        return Placed(rng.standard_normal((len(points), dims)))
    if name == "pca":
        return Placed(leading(points, dims))
    if name == "tsne":
        return Placed(tsne(points, jittered(leading(points, dims), rng), rng))
    graph = linked_graph(points, links())
    count = min(dims, len(points) - 1)
    if start.cuts_loops and dims < points.shape[1]:
        graph = cut_loops(graph, points[:, : dims + 8], dims, rng)
    if name == "spectral":
        return Placed(leading(spectral(graph, count, rng), dims))
    positions, residual_variance = isomap(graph, count, rng)
    return Placed(leading(positions, dims), residual_variance.tolist())


def median_spacing(positions: np.ndarray, rank: int = 1, sample: int = 200) -> float:
    """The median distance from a row to its nearest of this ``rank``, over a ``sample`` of the rows."""
    some = positions[:: len(positions) // sample + 1]
    neighbors = positions[Index(positions).nearest(some, rank + 1)[:, -1]]
    return float(np.median(np.linalg.norm(some - neighbors, axis=1)))


def jittered(start: np.ndarray, rng: np.random.Generator, shaken: bool = False) -> np.ndarray:
    """The start with deviation 1 on its widest axis, and a little noise: coincident rows are a saddle point."""
    centered = start - start.mean(0)
    scaled = centered / (centered.std(0).max() or 1.0)
    size = SHAKE if shaken else np.clip(JITTER_SHARE * median_spacing(scaled), LEAST_JITTER, JITTER)
    return scaled + size * rng.standard_normal(start.shape)
