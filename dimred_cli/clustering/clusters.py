"""The clusters of a model's training rows, and which of them other rows belong to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from dimred_cli.clustering.borders import LinkedRows
from dimred_cli.clustering.partition import exactly, natural_groups, rejoined
from dimred_cli.clustering.space import ClusterSpace, TrainingCells, rebuilt_cells
from dimred_cli.columns.fingerprints import Fingerprints
from dimred_cli.columns.repeats import first_twins
from dimred_cli.errors import UsageError
from dimred_cli.mappers.base import Mapper
from dimred_cli.numerics.nearest import Index
from dimred_cli.tables.rows import Rows

Count = int | str | None  # a number of clusters, "more", "fewer", or None for the table's own

NO_CLUSTER = -1
MOST_ANCHORS = 8000
MOST_COUNT = 500
# "more" and "fewer" change the number of clusters by this factor.
COUNT_FACTOR = 1.5
# Equal rows' fingerprints agree to more decimals than this.
PRINT_DIGITS = 9
VOTERS = 5
# A large table's other rows first ask one in so many anchors, and all of them only if the nearest few disagree.
THINNING, FIRST_VOTERS, LEAST_KEPT = 10, 3, 10


@dataclass(frozen=True, eq=False)
class Clusters:
    """
    Clusters are numbered from 0, the largest first but for those that updates added. They are found among the
    ``anchors``, which are the distinct training rows or a sample of them. Any other row joins the cluster of its
    nearest anchors.
    """

    labels: np.ndarray  # (training rows,), NO_CLUSTER for an empty row
    nearest: np.ndarray  # (clusters,): the cluster that each is least distinct from, or NO_CLUSTER
    separation: np.ndarray  # (clusters,): from that one, in deviations within the two, or NaN
    is_distinct: np.ndarray  # (clusters,): whether the rows thin out between the two
    natural_count: int  # how many clusters there are when no count is asked for
    anchors: np.ndarray  # the numbers of those training rows
    points: np.ndarray  # (anchors, components), in the ``space``
    space: ClusterSpace

    def __len__(self) -> int:
        return len(self.nearest)

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.labels[self.labels != NO_CLUSTER], minlength=len(self))

    def assign(self, mapper: Mapper, rows: Rows, training_numbers: np.ndarray) -> np.ndarray:
        """The cluster of each prepared row. One that has a number among the training rows gets that row's."""
        labels = np.where(training_numbers >= 0, self.labels[training_numbers], NO_CLUSTER)
        if len(new := np.flatnonzero((training_numbers < 0) & ~rows.is_empty)):
            cells = rows.values if mapper.holds_rows else rebuilt_cells(mapper, mapper.embed(rows).position)
            labels[new] = _vote(self.points, self.labels[self.anchors], self.space.points(mapper, cells, new))
        return labels


def _vote(anchors: np.ndarray, labels: np.ndarray, points: np.ndarray) -> np.ndarray:
    """For each point, the label that most of its nearest anchors have. Nearer ones count for more."""
    votes = labels[Index(anchors).nearest(points, VOTERS)]
    support = (votes[:, :, None] == votes[:, None, :]) @ (1 / np.arange(2, votes.shape[1] + 2))
    return votes[np.arange(len(votes)), support.argmax(1)]


def _quick_vote(anchors: np.ndarray, labels: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Nearly the same as ``_vote``, and several times faster where most points lie well inside a cluster."""
    members = (np.flatnonzero(labels == label) for label in range(labels.max() + 1))
    few = np.concatenate([rows[: max(len(rows) // THINNING, LEAST_KEPT)] for rows in members])
    votes = labels[few][Index(anchors[few]).nearest(points, FIRST_VOTERS)]
    if (unsure := (votes != votes[:, :1]).any(1)).any():
        votes[unsure, 0] = _vote(anchors, labels, points[unsure])
    return votes[:, 0]


def _distinct_parts(points: np.ndarray) -> np.ndarray:
    """The groups among the rows of a new kind, since kinds that come together may have been taken for one."""
    if len(points) < VOTERS:
        return np.zeros(len(points), int)
    rows = LinkedRows.of(points[:MOST_ANCHORS])
    return _vote(rows.points, rejoined(rows, natural_groups(rows)), points)


def check_count(count: Count) -> None:
    is_number = isinstance(count, Integral) and not isinstance(count, bool)
    if not (1 <= int(count or 0) <= MOST_COUNT if is_number else count in (None, "more", "fewer")):
        raise UsageError(f"--count takes more, fewer or a whole number from 1 to {MOST_COUNT}, not {count!r}")


def _wanted(count: Count, natural: int, rows: int) -> int:
    """The number of clusters that ``count`` asks for, where the table has a ``natural`` number."""
    if count == "more":
        return min(math.ceil(natural * COUNT_FACTOR), rows)
    if count == "fewer":
        return max(int(natural / COUNT_FACTOR), 1)
    if (number := int(count or natural)) > rows:
        raise UsageError(f"--count {number} is more than the model's {rows} distinct rows")
    return number


def find_clusters(
    mapper: Mapper, fingerprints: Fingerprints, count: Count, sizes: Sequence[int], kinds: np.ndarray
) -> Clusters:
    """
    The clusters of the training rows. Rows with the same cells count once, and share a cluster. A table that had these
    ``sizes`` before its updates keeps the clusters of the first. Each update's rows join those in turn, but for its
    new ``kinds``, which are further clusters unless a number of them is asked for.
    """
    twins = first_twins(fingerprints.prints.round(PRINT_DIGITS))
    is_filled = np.isfinite(np.hstack([fingerprints.prints, mapper.record.positions[twins]])).all(1)
    rng, fitted = np.random.default_rng(0), (*sizes, len(twins))[0]
    every = np.unique(twins[is_filled])
    distinct, *updates = map(rng.permutation, np.split(every, every.searchsorted(sizes)))
    anchors, rest = np.split(distinct, [MOST_ANCHORS])
    cells = TrainingCells(mapper)
    space, points = ClusterSpace.around(mapper, cells[anchors])
    rows = LinkedRows.of(points)
    groups = natural_groups(rows)
    natural_count = int(groups.max()) + 1
    groups = exactly(rows, groups, _wanted(count, natural_count, len(anchors)))

    labels = np.full(len(twins), NO_CLUSTER)
    labels[anchors] = groups
    if len(rest := np.sort(rest)):
        labels[rest] = _quick_vote(points, groups, space.points(mapper, cells, rest))
    found = labels[twins[:fitted][is_filled[:fitted]]]
    labels[distinct] = np.argsort(-np.bincount(found), kind="stable").argsort()[labels[distinct]]

    for added in filter(len, updates):
        own = space.points(mapper, cells, added)
        labels[added] = _vote(points, labels[anchors], own)
        for kind in np.unique(kinds[added][kinds[added] >= 0]) if count in (None, "more", "fewer") else ():
            members, known = kinds[added] == kind, kinds[anchors] == kind
            if known.any():
                labels[added[members]] = _vote(points[known], labels[anchors[known]], own[members])
            else:
                labels[added[members]] = labels.max() + 1 + _distinct_parts(own[members])
        chosen = np.arange(len(added)) < len(added) * MOST_ANCHORS / added.max()
        chosen[np.unique(labels[added], return_index=True)[1]] = True
        anchors, points = np.concatenate([anchors, added[chosen]]), np.vstack([points, own[chosen]])
    labels[is_filled] = np.unique(labels[twins[is_filled]], return_inverse=True)[1]
    rows = LinkedRows.of(points) if updates else rows
    natural_count += int(labels.max() - groups.max())

    borders = rows.nearest_borders(labels[anchors]) if labels.max() else []
    return Clusters(
        labels,
        np.array([other for other, _ in borders] or [NO_CLUSTER]),
        np.array([border.separation for _, border in borders] or [np.nan]),
        np.array([border.is_distinct for _, border in borders] or [False]),
        natural_count,
        anchors,
        points,
        space,
    )
