"""Starts from a graph of each row's nearest neighbors: Isomap, and the spectral embedding."""

import warnings

import numpy as np
from scipy.sparse import csgraph, csr_array

from dimred_cli.gp.nearest import Index

LANDMARKS = 400


def neighbor_graph(points: np.ndarray, neighbors: int) -> csr_array:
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
        for number in range(count):
            inside = np.flatnonzero(piece == number)
            outside = np.flatnonzero(piece != number)
            across = outside[Index(points[outside]).nearest(points[inside], 1)[:, 0]]
            best = np.linalg.norm(points[inside] - points[across], axis=1).argmin()
            first = np.append(first, inside[best])
            second = np.append(second, across[best])


def isomap(graph: csr_array, dims: int, rng: np.random.Generator) -> np.ndarray:
    """Classical scaling of the graph's path lengths from landmarks (de Silva and Tenenbaum 2003)."""
    landmarks = np.sort(rng.permutation(graph.shape[0])[:LANDMARKS])
    squared = csgraph.dijkstra(graph, indices=landmarks) ** 2
    squared -= squared[:, landmarks].mean(1, keepdims=True)
    squared -= squared.mean(0)
    variances, axes = (array[..., ::-1][..., :dims] for array in np.linalg.eigh(-squared[:, landmarks] / 2))
    return -squared.T @ axes / (2 * np.sqrt(variances.clip(1e-12 * variances[0] + 1e-300)))


def cut_loops(graph: csr_array, points: np.ndarray, dims: int, rng: np.random.Generator) -> csr_array:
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


def spectral(graph: csr_array, dims: int, rng: np.random.Generator) -> np.ndarray:
    from sklearn.manifold import spectral_embedding

    with warnings.catch_warnings(action="ignore"):  # of a change of eigensolver on tiny graphs
        links = (graph > 0).astype(float)
        return spectral_embedding(
            links.toarray() if graph.shape[0] <= dims + 1 else links,
            n_components=dims,
            random_state=rng.integers(2**31),
        )
