"""Starts from a graph of close rows: Isomap, and the spectral embedding."""

import warnings

import numpy as np
from scipy.sparse import csgraph, csr_array

from dimred_cli.errors import DimredError
from dimred_cli.numerics.nearest import BLOCK_CELLS, Index, squared_distances

LANDMARKS = 400
MOST_LINKS = 10_000_000
SCREE_DIMS = 10

Links = tuple[np.ndarray, np.ndarray]  # pairs of row numbers


def nearest_links(points: np.ndarray, neighbors: int) -> Links:
    return np.repeat(np.arange(len(points)), neighbors), Index(points).others(neighbors).ravel()


def links_within(points: np.ndarray, radius: float) -> Links:
    """The pairs of rows at most ``radius`` apart. A radius that links too few to matter, or too many, is refused."""
    rows, size = len(points), max(1, BLOCK_CELLS // len(points))
    points = points - points.mean(0, dtype=float)
    found, nearest = [], []
    for first in range(0, rows, size):
        distances = np.sqrt(squared_distances(points[first : first + size], points).clip(0))
        np.fill_diagonal(distances[:, first:], np.inf)
        nearest.append(distances.min(1))
        # Rounding must not decide the ties on a grid.
        found.append(np.argwhere(distances <= radius * (1 + 1e-6)) + np.array([first, 0]))
        if sum(map(len, found)) > MOST_LINKS:
            raise DimredError(f"--radius {radius:g} links over {MOST_LINKS:,} pairs of rows; lower it")
    pairs = np.concatenate(found)
    if len(np.unique(pairs[:, 0])) < rows / 2:
        raise DimredError(
            f"--radius {radius:g} leaves most rows with no neighbor; in the data as modeled, "
            f"a row's nearest is typically {np.median(np.concatenate(nearest)):.3g} away"
        )
    return pairs[:, 0], pairs[:, 1]


def linked_graph(points: np.ndarray, links: Links) -> csr_array:
    """The lengths of the ``links``, and of the shortest further ones that join the graph into one piece."""
    rows, (first, second) = len(points), links
    while True:
        blocks = np.array_split(np.arange(len(first)), 1 + len(first) * points.shape[1] // BLOCK_CELLS)
        parts = [np.linalg.norm(points[first[some]] - points[second[some]], axis=1) for some in blocks]
        # A zero length would read as no link.
        lengths = 1e-12 + np.concatenate(parts)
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


def _residual_variances(paths: np.ndarray, points: np.ndarray) -> np.ndarray:
    """
    For the first 1, 2, … columns of ``points``, 1 − R² between their distances and the ``paths`` between them
    (Tenenbaum, de Silva and Langford 2000).
    """
    first, second = np.triu_indices(len(points), 1)
    distances = np.sqrt(np.cumsum((points[first] - points[second]) ** 2, axis=1))
    distances -= distances.mean(0)
    along = paths[first, second] - paths[first, second].mean()
    return (1 - (along @ distances) ** 2 / ((along @ along) * (distances**2).sum(0) + 1e-300)).clip(0)


def isomap(graph: csr_array, dims: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """
    Classical scaling of the graph's path lengths from landmarks (de Silva and Tenenbaum 2003), and the residual
    variance among the landmarks in 1, 2, … dimensions.
    """
    landmarks = np.sort(rng.permutation(graph.shape[0])[:LANDMARKS])
    paths = csgraph.dijkstra(graph, indices=landmarks)
    squared = paths**2
    squared -= squared[:, landmarks].mean(1, keepdims=True)
    squared -= squared.mean(0)
    variances, axes = (array[..., ::-1] for array in np.linalg.eigh(-squared[:, landmarks] / 2))
    deviations = np.sqrt(variances.clip(1e-12 * variances[0] + 1e-300))
    residual = _residual_variances(paths[:, landmarks], (axes * deviations)[:, : max(dims, SCREE_DIMS)])
    return -squared.T @ axes[:, :dims] / (2 * deviations[:dims]), residual


def cut_loops(graph: csr_array, points: np.ndarray, dims: int, rng: np.random.Generator) -> csr_array:
    """
    The graph with the loops cut that Isomap would fold flat, such as a cylinder's.

    A tangent frame carried from one row along the shortest paths lays the surface out. Two paths that meet around
    a loop then land far apart, and the links between them are the cut.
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
        links = links.toarray() if graph.shape[0] <= dims + 1 else links
        return spectral_embedding(links, n_components=dims, random_state=rng.integers(2**31))
