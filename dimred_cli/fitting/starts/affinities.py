"""t-SNE's affinities: how strongly each row is tied to its nearest in the data."""

from typing import NamedTuple

import numpy as np

from dimred_cli.numerics.nearest import Index
from dimred_cli.numerics.sparse import sparse_rows

PERPLEXITY = 10
# The links that each row keeps. Those beyond carry almost no weight.
LINKS = 20


class Affinities(NamedTuple):
    links: np.ndarray  # (rows, LINKS): the rows that each is tied to most strongly
    strengths: np.ndarray  # (rows, LINKS), which sum to 1 in all, and are 0 in spare places
    spacing: np.ndarray  # (rows,): the mean squared distance from the nearest rows

    def averaged(self, points: np.ndarray) -> np.ndarray:
        """For each row, the weighted mean of ``points`` over its links."""
        shares = self.strengths / self.strengths.sum(1, keepdims=True)
        return sparse_rows(shares, self.links, len(points)) @ points


def _conditionals(squared: np.ndarray) -> np.ndarray:
    """Gaussian weights of each row's ``squared`` distances, whose perplexity is a third of their number."""
    squared = squared - squared[:, :1]
    squared /= squared.mean(1, keepdims=True) + 1e-30
    log_precision = np.zeros((len(squared), 1), squared.dtype)
    target = np.log(max(squared.shape[1] / 3, 1))
    for step in 8 * 0.5 ** np.arange(12):  # bisection
        energy = squared.clip(0) * np.exp(log_precision)
        weights = np.exp(-energy.clip(max=50))
        total = weights.sum(1, keepdims=True)
        entropy = np.log(total) + np.vecdot(weights, energy)[:, None] / total
        log_precision += np.where(entropy > target, step, -step)
    return weights / total


def affinities(points: np.ndarray) -> Affinities:
    """The symmetric affinities of ``points``, cut to each row's strongest."""
    rows = len(points)
    count = min(3 * PERPLEXITY, rows - 1)
    others = Index(points).others(count)
    apart = (points - points.take(column, 0) for column in others.T)
    squared = np.stack([np.einsum("nd,nd->n", part, part) for part in apart], 1)
    graph = sparse_rows(_conditionals(squared), others, rows)
    graph = (graph + graph.T).tocoo()
    order = (graph.row - graph.data.astype(float) / 4).argsort()  # by row, and the strongest first
    row, column, weight = graph.row[order], graph.col[order], graph.data[order]
    rank = np.arange(len(row)) - np.searchsorted(row, row)
    kept = rank < LINKS
    links, strengths = np.zeros((rows, LINKS), np.int32), np.zeros((rows, LINKS), np.float32)
    links[row[kept], rank[kept]], strengths[row[kept], rank[kept]] = column[kept], weight[kept]
    return Affinities(links, strengths / strengths.sum(), squared[:, :PERPLEXITY].mean(1))
