"""Where the rows start. Every function takes the rows' principal components."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph, csr_array

from dimred_cli.fitting.tsne import tsne
from dimred_cli.gp.nearest import Index

LANDMARKS = 400
JITTER, SHAKE = 3e-3, 0.1


class Start(NamedTuple):
    name: str  # as `--init` takes it
    torn: bool = False  # whether the neighbor graph's loops are cut first

    @property
    def is_random(self) -> bool:
        return self.torn or self.name in ("tsne", "random")


def _neighbor_graph(points: np.ndarray, neighbors: int) -> csr_array:
    """Distances to each row's nearest others, with the shortest links that join the graph into one piece."""
    rows = len(points)
    first = np.repeat(np.arange(rows), neighbors)
    second = Index(points).others(neighbors).ravel()
    while True:
        # A zero length would read as no link.
        lengths = np.linalg.norm(points[first] - points[second], axis=1) + 1e-12
        graph = csr_array((lengths, (first.astype(np.int32), second.astype(np.int32))), (rows, rows))
        graph = graph.maximum(graph.T)
        count, piece = csgraph.connected_components(graph, directed=False)
        if count == 1:
            return graph
        # Each piece links to its nearest other piece, which at least halves their number.
        for own in range(count):
            inside = np.flatnonzero(piece == own)
            outside = np.flatnonzero(piece != own)
            across = outside[Index(points[outside]).nearest(points[inside], 1)[:, 0]]
            best = np.linalg.norm(points[inside] - points[across], axis=1).argmin()
            first = np.append(first, inside[best])
            second = np.append(second, across[best])


def unfold(graph: csr_array, dims: int, rng: np.random.Generator) -> np.ndarray:
    """Classical scaling of the graph's path lengths from landmarks (de Silva and Tenenbaum 2003)."""
    landmarks = np.sort(rng.permutation(graph.shape[0])[:LANDMARKS])
    squared = csgraph.dijkstra(graph, indices=landmarks) ** 2
    squared -= squared[:, landmarks].mean(1, keepdims=True)
    squared -= squared.mean(0)
    variances, axes = (array[..., ::-1][..., :dims] for array in np.linalg.eigh(-squared[:, landmarks] / 2))
    return -squared.T @ axes / (2 * np.sqrt(variances.clip(1e-12 * variances[0] + 1e-300)))


def _tear(graph: csr_array, points: np.ndarray, dims: int, rng: np.random.Generator) -> csr_array:
    """
    Cut the loops that Isomap would fold flat, such as a cylinder's. A tangent frame carried from one row along
    the shortest paths lays the surface out; two paths that meet around a loop then land far apart, and the links
    between them are the cut.
    """
    rows, root = len(points), int(rng.integers(len(points)))
    around = [points[graph.indices[graph.indptr[row] : graph.indptr[row + 1]]] for row in range(rows)]
    frames = [np.linalg.eigh(np.cov(near.T, bias=True))[1][:, -dims:] for near in around]
    parents = csgraph.dijkstra(graph.power(2), indices=root, return_predecessors=True)[1]
    children = np.flatnonzero(parents >= 0)
    tree = csr_array((np.ones(len(children)), (parents[children], children.astype(np.int32))), graph.shape)
    chart = np.zeros((rows, dims))
    for row in csgraph.breadth_first_order(tree, root)[0][1:]:
        parent = parents[row]
        left, _, right = np.linalg.svd(frames[row].T @ frames[parent])
        frames[row] = frames[row] @ left @ right
        chart[row] = chart[parent] + (points[row] - points[parent]) @ (frames[row] + frames[parent]) / 2
    links = graph.tocoo()
    apart = np.linalg.norm(chart[links.row] - chart[links.col], axis=1)
    kept = apart < 2 * links.data + np.median(links.data) / 2
    kept |= (parents[links.row] == links.col) | (parents[links.col] == links.row)
    return csr_array((links.data[kept], (links.row[kept], links.col[kept])), graph.shape)


def _spectral(graph: csr_array, dims: int, rng: np.random.Generator) -> np.ndarray:
    from sklearn.manifold import spectral_embedding

    with warnings.catch_warnings(action="ignore"):  # of a change of eigensolver on tiny graphs
        links = (graph > 0).astype(float)
        return spectral_embedding(
            links.toarray() if graph.shape[0] <= dims + 1 else links,
            n_components=dims,
            random_state=rng.integers(2**31),
        )


def _widen(points: np.ndarray, dims: int) -> np.ndarray:
    return np.pad(points[:, :dims], [(0, 0), (0, max(0, dims - points.shape[1]))])


def compute_start(
    start: Start, points: np.ndarray, dims: int, neighbors: int, rng: np.random.Generator
) -> np.ndarray:
    """(rows, dims), at any scale."""
    name = start.name
    if name == "random":
        return rng.standard_normal((len(points), dims))
    if name == "pca":
        return _widen(points, dims)
    if name == "tsne":
        return tsne(points, jittered(_widen(points, dims), rng), rng)
    graph = _neighbor_graph(points, neighbors)
    count = min(dims, len(points) - 1)
    if start.torn and dims < points.shape[1]:
        graph = _tear(graph, points[:, : dims + 8], dims, rng)
    return _widen((_spectral if name == "spectral" else unfold)(graph, count, rng), dims)


def jittered(start: np.ndarray, rng: np.random.Generator, shaken: bool = False) -> np.ndarray:
    """Centered, with deviation 1 on the widest axis, and a little noise: coincident rows are a saddle point."""
    centered = start - start.mean(0)
    noise = (SHAKE if shaken else JITTER) * rng.standard_normal(start.shape)
    return centered / (centered.std(0).max() or 1.0) + noise
