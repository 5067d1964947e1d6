"""The starts by name. Each is computed from the rows' principal components."""

from typing import NamedTuple

import numpy as np

from dimred_cli.fitting.starts.graphs import cut_loops, isomap, neighbor_graph, spectral
from dimred_cli.fitting.starts.tsne import tsne

JITTER, SHAKE = 3e-3, 0.1


class Start(NamedTuple):
    name: str  # as `--init` takes it
    cuts_loops: bool = False  # whether the neighbor graph's loops are cut first

    def __str__(self) -> str:
        return f"{self.name} with its loops cut" if self.cuts_loops else self.name

    @property
    def is_random(self) -> bool:
        return self.cuts_loops or self.name in ("tsne", "random")


def _widen(points: np.ndarray, dims: int) -> np.ndarray:
    return np.pad(points[:, :dims], [(0, 0), (0, max(0, dims - points.shape[1]))])


def compute_start(
    start: Start, points: np.ndarray, dims: int, neighbors: int, rng: np.random.Generator
) -> np.ndarray:
    """The start's positions, (rows, dims), at any scale."""
    name = start.name
    if name == "random":
        return rng.standard_normal((len(points), dims))
    if name == "pca":
        return _widen(points, dims)
    if name == "tsne":
        return tsne(points, jittered(_widen(points, dims), rng), rng)
    graph = neighbor_graph(points, neighbors)
    count = min(dims, len(points) - 1)
    if start.cuts_loops and dims < points.shape[1]:
        graph = cut_loops(graph, points[:, : dims + 8], dims, rng)
    return _widen((spectral if name == "spectral" else isomap)(graph, count, rng), dims)


def jittered(start: np.ndarray, rng: np.random.Generator, shaken: bool = False) -> np.ndarray:
    """The start with deviation 1 on its widest axis, and a little noise: coincident rows are a saddle point."""
    centered = start - start.mean(0)
    noise = (SHAKE if shaken else JITTER) * rng.standard_normal(start.shape)
    return centered / (centered.std(0).max() or 1.0) + noise
