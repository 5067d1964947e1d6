"""Where to cut the rows into groups: at the table's own scale, or into a given number."""

import numpy as np
from scipy.sparse import csr_array, triu

from dimred_cli.clustering.borders import FAR, FEW_DIMENSIONS, LinkedRows
from dimred_cli.clustering.communities import between, communities, group_means, renumbered
from dimred_cli.numerics.nearest import Index, squared_distances

# The share of all links that a partition may cut for each nat of its entropy.
CUT_PER_NAT = 0.07
# The finest resolution is the number of rows over this, and each next one is lower by the step.
FINEST_ROWS, STEP, COARSEST = 150, 1.4, 0.05
# A small community may be a group of its own if this share of its links stay inside it.
RARE_INSIDE = 0.85


def _quality(graph: csr_array, labels: np.ndarray) -> float:
    """A partition's entropy times ``CUT_PER_NAT``, less the share of the links that it cuts. One group gets 0."""
    links = between(graph, labels) / graph.sum()
    shares = links.sum(1)
    return float(-CUT_PER_NAT * (shares @ np.log(shares)) - (1 - links.trace()))


def _hierarchy(graph: csr_array) -> list[np.ndarray]:
    """The graph's communities at falling resolutions, for as long as there are two."""
    rng, resolution = np.random.default_rng(0), max(2, graph.shape[0] / FINEST_ROWS)
    levels: list[np.ndarray] = []
    while resolution > COARSEST:
        labels = communities(graph, resolution, rng, levels[-1] if levels else None)
        if not labels.any():
            break
        levels.append(labels)
        resolution /= STEP
    return levels


def _with_rare_groups(rows: LinkedRows, labels: np.ndarray, finest: np.ndarray) -> np.ndarray:
    """The labels, with those ``finest`` communities set apart that lie far from the group that took them in."""
    links = between(rows.graph, finest)
    for piece in np.flatnonzero(links.diagonal() > RARE_INSIDE * links.sum(1)):
        host, new = int(np.bincount(labels[finest == piece]).argmax()), labels.max() + 1
        split = np.where(finest == piece, new, labels)
        if (split == host).any() and rows.border(split, host, new).separation >= FAR:
            labels = renumbered(split)
    return labels


def _contacts(rows: LinkedRows, labels: np.ndarray) -> list[tuple[int, int]]:
    """The pairs of linked groups, those that meet where the rows are densest first. Then each with its nearest."""
    links = rows.graph.tocoo()
    spacing = np.maximum(rows.spacing[links.row], rows.spacing[links.col])
    weighted = between(csr_array((links.data * spacing, links.coords), links.shape), labels)
    pairs = triu(between(rows.graph, labels), 1, "coo")
    order = np.argsort(weighted.toarray()[pairs.row, pairs.col] / pairs.data, kind="stable")
    by_mean = Index(group_means(rows.points, labels)).others(1)[:, 0]
    return [*zip(pairs.row[order], pairs.col[order], strict=True), *enumerate(by_mean)]


def rejoined(rows: LinkedRows, labels: np.ndarray) -> np.ndarray:
    """The labels once all touching groups that are not distinct have been joined."""
    while labels.any():
        owners, kept_apart = np.arange(labels.max() + 1), set()
        for pair in _contacts(rows, labels):
            one, other = sorted(owners[list(pair)])
            if one == other or (one, other) in kept_apart:
                continue
            if rows.border(owners[labels], one, other).is_distinct:
                kept_apart.add((one, other))
            else:
                owners[owners == other] = one
        if len(set(owners)) == len(owners):
            break
        labels = renumbered(owners)[labels]
    return labels


def natural_groups(rows: LinkedRows) -> np.ndarray:
    """
    Each row's group, in the partition of the highest quality. Where the links are no evidence for that partition, only
    its distinct groups stay apart, so a table with no groups gets one.
    """
    if not (levels := _hierarchy(rows.graph)):
        return np.zeros(len(rows.points), int)
    labels = max(levels, key=lambda level: _quality(rows.graph, level))
    labels = _with_rare_groups(rows, labels, levels[0])
    is_supported = (
        rows.dimension >= FEW_DIMENSIONS
        and _quality(rows.graph, labels) > 0
        and any(border.is_distinct for _, border in rows.nearest_borders(labels))
    )
    return labels if is_supported else rejoined(rows, labels)


def _joined(graph: csr_array, points: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """
    ``count`` groups, by joining the two with the most links for their sizes, again and again. Once none are linked,
    it joins by Ward's criterion.
    """
    links, sizes = between(graph, labels).toarray(), np.bincount(labels).astype(float)
    means, owners = group_means(points, labels), np.arange(len(sizes))
    for _ in range(len(sizes) - count):
        left = np.unique(owners)
        products = np.outer(sizes[left], sizes[left])
        closeness = links[np.ix_(left, left)] / products
        np.fill_diagonal(closeness, 0)
        if not closeness.any():
            distances = squared_distances(means[left], means[left])
            closeness = -distances * products / (sizes[left] + sizes[left, None])
        np.fill_diagonal(closeness, -np.inf)
        one, other = left[list(divmod(closeness.argmax(), len(left)))]
        means[one] = np.average(means[[one, other]], 0, sizes[[one, other]])
        links[one] += links[other]
        links[:, one] += links[:, other]
        sizes[one] += sizes[other]
        owners[owners == other] = one
    return renumbered(owners)[labels]


def exactly(rows: LinkedRows, labels: np.ndarray, count: int) -> np.ndarray:
    """``count`` groups, at most one for each row, that are unions or parts of those in ``labels``."""
    if count <= labels.max() + 1:
        return _joined(rows.graph, rows.points, labels, count)
    links = rows.graph.tocoo()
    inside = labels[links.row] == labels[links.col]
    graph = csr_array((links.data[inside], (links.row[inside], links.col[inside])), links.shape)
    rng, resolution = np.random.default_rng(0), count / 16
    while (parts := communities(graph, resolution, rng)).max() + 1 < count:
        resolution *= STEP
    return _joined(graph, rows.points, parts, count)
