"""
A short t-SNE, for a start. Each step takes the repulsion from a different few hundred rows, which makes it
linear in the rows and lets it work in any number of dimensions; scikit-learn's takes longer than a whole fit.
"""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csr_array

from dimred_cli.gp.arrays import Array
from dimred_cli.gp.covariance import squared_distance
from dimred_cli.gp.nearest import Index

PERPLEXITY = 15
REPELLERS = 256
EARLY_STEPS, LATE_STEPS = 200, 300
EARLY_EXAGGERATION, LATE_EXAGGERATION = 12.0, 2.5  # some exaggeration to the end keeps each cluster whole


def _affinities(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's strongest symmetric affinities, (rows, width): whom to, and weights that sum to 1 in all."""
    rows = len(points)
    count = min(3 * PERPLEXITY, rows - 1)
    others = Index(points).others(count)
    squared = np.stack([((points - points[column]) ** 2).sum(1) for column in others.T], 1)
    squared -= squared[:, :1]
    squared /= squared.mean(1, keepdims=True) + 1e-30
    log_precision = np.zeros((rows, 1), points.dtype)
    target = np.log(max(count / 3, 1))
    for step in 8 * 0.5 ** np.arange(12):  # bisection for the perplexity
        energy = squared * np.exp(log_precision)
        weights = np.exp(-energy)
        total = weights.sum(1, keepdims=True)
        entropy = np.log(total) + (weights * energy).sum(1, keepdims=True) / total
        log_precision += np.where(entropy > target, step, -step)
    graph = csr_array(((weights / total).ravel(), others.ravel(), np.arange(rows + 1) * count), (rows, rows))
    graph = (graph + graph.T).tocoo()
    order = np.lexsort((-graph.data, graph.row))
    row, column, weight = graph.row[order], graph.col[order], graph.data[order]
    rank = np.arange(len(row)) - np.searchsorted(row, row)
    kept = rank < 32
    links = np.zeros((rows, 32), np.int32)
    strengths = np.zeros((rows, 32), np.float32)
    links[row[kept], rank[kept]], strengths[row[kept], rank[kept]] = column[kept], weight[kept]
    return links, strengths / strengths.sum()


@jax.jit
def _descend(start: Array, links: Array, strengths: Array, repellers: Array, exaggerations: Array) -> Array:
    rows = len(start)

    def step(state: tuple[Array, Array], given: tuple[Array, Array]) -> tuple[tuple[Array, Array], None]:
        (points, velocity), (sample, exaggeration) = state, given
        apart = [axis - axis[links.T] for axis in points.T]
        pull = strengths.T / (1 + sum(a**2 for a in apart))
        attraction = jnp.stack([(pull * a).sum(0) for a in apart], 1)
        closeness = (1 / (1 + squared_distance(points, points[sample]))) ** 2
        # Σq = Σq²(1 + |x − z|²), so one product with q² gives the force and the normalizer.
        others = points[sample]
        sums = closeness @ jnp.concatenate(
            [others, jnp.ones_like(others[:, :1]), (others**2).sum(1, keepdims=True)], 1
        )
        weighted, total, squares = sums[:, :-2], sums[:, -2], sums[:, -1]
        normalizer = (
            total * (1 + (points**2).sum(1)) - 2 * (points * weighted).sum(1) + squares
        ).sum() - len(sample)
        repulsion = (total[:, None] * points - weighted) / jnp.maximum(normalizer, 1e-6)
        velocity = 0.8 * velocity - rows * (attraction - repulsion / exaggeration)
        return (points + velocity, velocity), None

    return jax.lax.scan(step, (start, jnp.zeros_like(start)), (repellers, exaggerations))[0][0]


def tsne(points: np.ndarray, start: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    links, strengths = _affinities(points.astype(np.float32))
    exaggerations = np.repeat(
        np.array([EARLY_EXAGGERATION, LATE_EXAGGERATION], np.float32), [EARLY_STEPS, LATE_STEPS]
    )
    repellers = np.resize(rng.permutation(len(points)), (len(exaggerations), min(REPELLERS, len(points))))
    small = (1e-2 * start / start[:, 0].std()).astype(np.float32)
    return np.asarray(_descend(small, links, strengths, repellers.astype(np.int32), exaggerations), float)
