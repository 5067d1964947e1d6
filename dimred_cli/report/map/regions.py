"""The model's clusters as a map's colors, and where on a map each class lies."""

import numpy as np
from scipy.spatial.distance import cdist

from dimred_cli.errors import UsageError
from dimred_cli.models.model import Model
from dimred_cli.report.map.coloring import CLUSTER, PALETTE, Coloring, choose_coloring, color_columns, plain
from dimred_cli.report.map.plane import Plane
from dimred_cli.tables.rows import Rows

# The rows that are looked at, and the fewest of them that make a region.
SAMPLE, LEAST_MEMBERS = 2000, 8
MOST_REGIONS, LONGEST_NAME = 500, 24
# The width of a neighborhood, as a share of the map's side.
NEAR = 0.04
ONE_CLUSTER = "has no distinct groups, so its rows get one color"


def asks_for_clusters(model: Model, new: Rows | None, column: str | None) -> bool:
    """Whether ``--color`` means the clusters, and no column of the table's."""
    return column == CLUSTER and CLUSTER not in color_columns(model, new)


def cluster_coloring(model: Model, new: Rows | None) -> Coloring | None:
    """The rows by cluster, numbered and named as ``dimred clusters`` has them. ``None`` if there is only one."""
    clusters = model.clusters()
    if len(clusters) == 1:
        return None
    labels = np.concatenate([clusters.labels, model.assign_clusters(clusters, new) if new else []])
    # Without telling words or columns that a reader knows, a cluster has only its number.
    names = tuple(
        f"{number}: {profile.name.removesuffix(f' ({number})')}"
        if profile.words or (profile.traits and not model.vector)
        else str(number)
        for number, profile in enumerate(model.cluster_profiles(clusters))
    )
    # Many or long names would cover the map, so there each keeps its first word or column.
    are_few = len(names) <= len(PALETTE) and max(map(len, names)) <= LONGEST_NAME
    tags = names if are_few else (name.partition(", ")[0] for name in names)
    return Coloring(np.where(labels >= 0, labels, np.nan), CLUSTER, names, tags=tuple(map(plain, tags)))


def map_coloring(
    model: Model, new: Rows | None = None, column: str | None = None, scale: str | None = None
) -> Coloring:
    """``choose_coloring``, or the clusters if they are asked for or if nothing else colors the map."""
    if asks_for_clusters(model, new, column):
        if scale == "continuous":
            raise UsageError("--color-scale continuous needs numbers, and clusters have no order")
        return cluster_coloring(model, new) or Coloring.blank(model, new)
    coloring = choose_coloring(model, new, column, scale)
    return coloring if coloring.title else cluster_coloring(model, new) or coloring


def region_points(plane: Plane, coloring: Coloring) -> dict[int, np.ndarray]:
    """
    For each class that has a dense region to itself, the points of its rows there, the densest first. The largest
    class comes first. Where the marks repeat, or the classes are clusters, any other class gets its densest point.
    """
    every = coloring.marks_repeat or bool(coloring.tags)
    rows = plane.sample(len(plane.points))
    classes, firsts, sizes = np.unique(coloring.values[rows], return_index=True, return_counts=True)
    largest = np.argsort(-sizes, kind="stable")[:MOST_REGIONS]
    rows = np.union1d(rows[:SAMPLE], rows[firsts[largest]])
    unit, codes = plane.points[rows] / np.ptp(plane.limits, axis=1), coloring.values[rows]
    regions = {}
    for code in classes[largest]:
        members = np.flatnonzero(codes == code)
        if len(members) < (1 if every else LEAST_MEMBERS):
            continue
        nearness = np.exp(-cdist(unit[members], unit, "sqeuclidean") / (2 * NEAR**2))
        own = nearness[:, members].sum(axis=1)
        # The commonest class leads even where the classes are mixed, so it must lead by more.
        least_share = max(0.6, (1 + len(members) / len(rows)) / 2)
        inside = np.flatnonzero((own > least_share * nearness.sum(axis=1)) & (own > max(2, 0.25 * own.max())))
        inside = own.argmax(keepdims=True) if every and not len(inside) else inside
        if len(inside):
            regions[int(code)] = plane.points[rows[members[inside[np.argsort(-own[inside])]]]]
    return regions
