"""The rows' neighbor graph, and its communities by the Louvain method (Blondel et al. 2008)."""

import numpy as np
from scipy.sparse import csr_array

from dimred_cli.numerics.nearest import Index
from dimred_cli.numerics.sparse import sparse_rows

LEAST_NEIGHBORS = 8
SWEEPS = 20
# If all the nodes that would gain moved at once, pairs would swap places forever.
MOVING_SHARE = 0.7


def nearest_rows(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(rows, neighbors): each row's nearest others, and their distances. A larger table gets more of them."""
    count = min(max(LEAST_NEIGHBORS, round(len(points) ** (1 / 3))), len(points) - 1)
    others = Index(points).others(count)
    return others, np.stack([np.linalg.norm(points - points[column], axis=1) for column in others.T], 1)


def neighbor_graph(others: np.ndarray, lengths: np.ndarray) -> csr_array:
    """
    Symmetric links between each row and the ``others``, which sum to 1 for an average row. A link fades with its
    length beyond the row's shortest, as in UMAP (McInnes et al. 2018).
    """
    rows, count = others.shape
    beyond = lengths - lengths.min(1, keepdims=True)
    beyond /= beyond.mean(1, keepdims=True) + 1e-30
    rate = np.ones((rows, 1))
    for step in 4 * 0.5 ** np.arange(10):  # bisection, until a row's weights sum to log₂(count)
        rate *= np.exp(np.where(np.exp(-rate * beyond).sum(1, keepdims=True) > np.log2(count), step, -step))
    weights = np.exp(-rate * beyond)
    links = sparse_rows(weights, others, rows)
    graph = csr_array(links + links.T - links * links.T)
    return graph * (rows / graph.sum())


def renumbered(labels: np.ndarray) -> np.ndarray:
    """The same partition, numbered from 0 with no number left out."""
    return np.unique(labels, return_inverse=True)[1]


def membership(labels: np.ndarray) -> csr_array:
    """(rows, groups): 1 for each row's group."""
    return csr_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)))


def group_means(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(groups, columns): the mean of each group's rows."""
    return membership(labels).T @ values / np.bincount(labels)[:, None]


def between(graph: csr_array, labels: np.ndarray) -> csr_array:
    """The graph with a node for each group. The diagonal has the links within groups."""
    members = membership(labels)
    return csr_array(members.T @ (graph @ members))


def _moved(graph: csr_array, labels: np.ndarray, resolution: float, rng: np.random.Generator) -> np.ndarray:
    """The labels after nodes have moved to the neighboring community where they add most to the modularity."""
    labels, degrees, loops = labels.copy(), graph.sum(1), graph.diagonal()
    price, active = resolution / degrees.sum(), np.arange(len(labels))
    for _ in range(SWEEPS):
        volumes, links = np.bincount(labels, degrees), graph[active] @ membership(labels)
        place = np.repeat(np.arange(len(active)), np.diff(links.indptr))
        node, target = active[place], links.indices
        is_own = target == labels[node]
        gains = links.data - is_own * loops[node]
        gains -= price * degrees[node] * (volumes[target] - is_own * degrees[node])
        best = -price * degrees[active] * (volumes[labels[active]] - degrees[active])
        best[place[is_own]] = gains[is_own]
        better = np.flatnonzero(gains > best[place] + 1e-12)
        if not len(better):
            break
        np.maximum.at(best, place[better], gains[better])
        moves = better[(gains[better] == best[place[better]]) & (rng.random(len(better)) < MOVING_SHARE)]
        labels[node[moves]] = target[moves]
        unsettled = np.zeros(len(labels), bool)
        unsettled[node[better]] = unsettled[graph[node[moves]].indices] = True
        active = np.flatnonzero(unsettled)
    return renumbered(labels)


def communities(
    graph: csr_array, resolution: float, rng: np.random.Generator, start: np.ndarray | None = None
) -> np.ndarray:
    """Each row's community, grown from those of ``start`` or from single rows. A higher ``resolution`` gives more."""
    labels = np.arange(graph.shape[0]) if start is None else start
    coarse = between(graph, labels)
    while (joined := _moved(coarse, np.arange(coarse.shape[0]), resolution, rng)).max() + 1 < len(joined):
        labels, coarse = joined[labels], between(coarse, joined)
    return labels if labels is start else _moved(graph, labels, resolution, rng)
