"""
Taking a batch out of the rows. They are softly clustered, with a bonus for clusters that hold every batch, and each
batch is shifted onto the others within each cluster (after Harmony: Korsunsky et al. 2019). A cluster that only one
batch has takes that batch's overall shift, so it stays apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from dimred_cli.columns.classes import MOST_CLASSES, class_names, holds_classes, indicators
from dimred_cli.errors import DimredError
from dimred_cli.numerics.nearest import squared_distances
from dimred_cli.pca.projection import Projection
from dimred_cli.tables.rows import Rows
from dimred_cli.wording import listed

MOST_BATCHES = 200
JOINT = "\x1f"  # between the classes in the name of a batch of several columns
SAMPLE = 10_000  # rows
MOST_CLUSTERS, CLUSTER_ROWS = 50, 30
SOFTNESS = 0.1  # of the total variance: the squared distance that makes a cluster e times less likely
MIXING = 2.0  # Harmony's θ: the power of the bonus for a cluster that has too few rows of a batch
SHRINKAGE = 2.0  # the weight, in rows, that draws a batch's shift in one cluster to its overall shift
LOCAL_SHIFT = 3.0  # softnesses: the most that a shift in one cluster may differ from the overall one
STRAY_SHARE = 0.02  # of a batch's rows: fewer of a class do not tie it to other batches
# A new batch's shift may be this many times the widest between two of training. A larger one is another population.
NEW_SHIFT = 2.0
ROUNDS, PARTS = 12, 8
LEAST_CENTERED = 30  # rows, below which a new batch's mean says nothing of its shift


def _memberships(points: np.ndarray, centers: np.ndarray, bonuses: np.ndarray) -> np.ndarray:
    """Each row's soft assignment to the clusters, which sums to 1. ``points`` are in units of the softness."""
    scores = bonuses - squared_distances(points, centers)
    shares = np.exp(scores - scores.max(1, keepdims=True))
    return shares / shares.sum(1, keepdims=True)


def _nearest_squares(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    return squared_distances(points, centers).min(1)


def _balance(
    points: np.ndarray, members: np.ndarray, centers: np.ndarray, shares: np.ndarray, sizes: np.ndarray | None
) -> np.ndarray:
    """
    The diversity bonuses, (batches, clusters), which also update the soft assignments ``shares`` in place.
    A batch is expected to fill the clusters by their ``sizes``, or else as all these rows do.
    The rows are reassigned a part at a time, since all at once would overshoot into one cluster.
    """
    for part in (slice(first, None, PARTS) for first in range(PARTS)):
        observed = members.T @ shares
        expected = np.outer(members.sum(0), shares.mean(0) if sizes is None else sizes)
        bonuses = MIXING * np.log((expected + 1) / (observed + 1))
        shares[part] = _memberships(points[part], centers, members[part] @ bonuses)
    return bonuses


def _shifts(
    values: np.ndarray, members: np.ndarray, shares: np.ndarray, axes: np.ndarray, means: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each batch's shift in each cluster, (batches, clusters, columns), and the clusters' ``means`` unless given."""
    counts = (members.T @ shares)[..., None] + 1e-9
    found = np.stack([shares[rows].T @ values[rows] for rows in members.T > 0]) / counts
    overall = np.zeros_like(found[:, :1])
    if means is not None:
        overall = (counts * (found - means)).sum(1, keepdims=True) / (
            counts.sum(1, keepdims=True) + SHRINKAGE
        )
    else:
        # Alternating least squares, to which a cluster with only one batch adds nothing.
        for _ in range(20):
            means = (counts * (found - overall)).sum(0) / counts.sum(0)
            overall = (counts * (found - means)).sum(1, keepdims=True) / counts.sum(1, keepdims=True)
    assert means is not None
    local = found - means - overall
    # Rows so far from the others of a cluster are another population, which the bonuses have drawn in.
    local *= ((local @ axes) ** 2).sum(-1, keepdims=True) <= LOCAL_SHIFT
    return overall + local * counts / (counts + SHRINKAGE), means


def _moves(members: np.ndarray, shares: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Each row's shift: its batch's shifts in the clusters, weighted by its soft assignments."""
    moves = np.zeros((len(shares), shifts.shape[-1]))
    for rows, shift in zip(members.T > 0, shifts, strict=True):
        moves[rows] = shares[rows] @ shift
    return moves


@dataclass(frozen=True)
class BatchShifts:
    """
    A fitted batch correction. Means and shifts are of the cells multiplied by ``gains``.
    ``projection`` fills gaps, and distances to the clusters are measured along ``axes``.
    """

    columns: tuple[str, ...]
    names: tuple[str, ...]
    gains: np.ndarray
    projection: Projection
    axes: np.ndarray
    means: np.ndarray  # (clusters, columns), free of any batch
    sizes: np.ndarray  # (clusters,), as shares of the rows
    shifts: np.ndarray  # (batches, clusters, columns)
    bonuses: np.ndarray  # (batches, clusters)
    reach: float  # the squared distance from a cluster within which a new batch's rows may belong to it

    @classmethod
    def measure(cls, rows: Rows, columns: tuple[str, ...], gains: np.ndarray) -> Self:
        batches = batch_names(rows, columns)
        names = tuple(sorted(set(batches)))
        if len(names) > min(MOST_BATCHES, len(rows) // 2):
            raise DimredError(
                f"--batch takes up to {MOST_BATCHES} batches of several rows, and {listed(columns)} has {len(names)}"
            )
        sample = _even_sample(batches, ~np.isnan(rows.values).all(1))
        names = tuple(sorted(set(batches[sample])))
        projection = Projection.fit(rows.values[sample] * gains)
        values, members = projection.fill(rows.values[sample] * gains), indicators(batches[sample], names)
        clean = values - members @ (members.T @ values / members.sum(0)[:, None]) + values.mean(0)
        axes = _soft_axes(projection, clean)
        # The sample is in random order.
        means = clean[: int(np.clip(len(values) // CLUSTER_ROWS, 12, MOST_CLUSTERS))]
        shares = _memberships(clean @ axes, means @ axes, np.zeros(1))
        for _ in range(ROUNDS):
            for _ in range(2):
                means = shares.T @ clean / (shares.sum(0)[:, None] + 1e-9)
                bonuses = _balance(clean @ axes, members, means @ axes, shares, None)
            shifts, means = _shifts(values, members, shares, axes, None)
            clean = values - _moves(members, shares, shifts)
        reach = float(np.quantile(_nearest_squares(clean @ axes, means @ axes), 0.95)) + LOCAL_SHIFT
        return cls(columns, names, gains, projection, axes, means, shares.mean(0), shifts, bonuses, reach)

    def _aligned(self, values: np.ndarray, overall: np.ndarray) -> tuple[float, np.ndarray]:
        """The cost of aligning a new batch, and each row's move, from a first guess at its ``overall`` shift."""
        centers, moves = self.means @ self.axes, np.tile(overall, (len(values), 1))
        for _ in range(ROUNDS):
            # Rows beyond every cluster's reach are a population that training lacked, and take the overall shift.
            known = _nearest_squares((values - overall) @ self.axes, centers) < self.reach
            if not known.any():
                break
            points, members = (values - moves)[known] @ self.axes, np.ones((known.sum(), 1))
            shares = _memberships(points, centers, np.zeros(1))
            _balance(points, members, centers, shares, self.sizes)
            found = _moves(members, shares, _shifts(values[known], members, shares, self.axes, self.means)[0])
            moves[:] = overall = found.mean(0)
            moves[known] = found
        # The cost counts rows that no cluster reaches, moves that differ between rows, and, a little, their size.
        steps = moves @ self.axes
        return self.reach * np.mean(~known) + steps.var(0).sum() + 0.01 * (steps**2).sum(1).mean(), moves

    def _for_new_batch(self, values: np.ndarray) -> np.ndarray:
        """The moves of one batch that was not in training, found from all its rows together."""
        guesses = [np.zeros(values.shape[1])]
        if len(values) >= LEAST_CENTERED:
            guesses.append(values.mean(0) - self.sizes @ self.means)
        found = [self._aligned(values, guess) for guess in guesses]
        believable = [
            one for one in found[1:] if np.linalg.norm(one[1].mean(0) @ self.axes) <= self._widest_shift
        ]
        return min([found[0], *believable], key=lambda one: one[0])[1]

    @property
    def _widest_shift(self) -> float:
        """How far a new batch may be moved. One batch alone tells nothing of how far batches lie apart."""
        overall = self.sizes @ self.shifts @ self.axes
        widest = np.sqrt(squared_distances(overall, overall).max().clip(0))
        return np.inf if len(self.names) < 2 else NEW_SHIFT * widest + np.sqrt(LOCAL_SHIFT)

    def names_of(self, rows: Rows) -> np.ndarray:
        return batch_names(rows, self.columns, self.names)

    def new_batches(self, rows: Rows) -> list[str]:
        return sorted(set(self.names_of(rows)) - set(self.names))

    def with_batches(self, rows: Rows) -> Self:
        """The correction extended to each new batch among these rows, if it has a name and enough of them."""
        batches, known = np.where(rows.is_empty, "", self.names_of(rows)), self
        for name in self.new_batches(rows):
            if name.strip(JOINT) and (chosen := batches == name).sum() >= LEAST_CENTERED:
                values = self.projection.fill(rows.values[chosen] * self.gains)
                moves, bonuses = self._for_new_batch(values), np.zeros(len(self.means))
                shares = _memberships((values - moves) @ self.axes, self.means @ self.axes, bonuses)
                shifts = (shares.T @ moves + SHRINKAGE * moves.mean(0)) / (shares.sum(0)[:, None] + SHRINKAGE)
                known = replace(
                    known,
                    names=(*known.names, name),
                    shifts=np.vstack([known.shifts, shifts[None]]),
                    bonuses=np.vstack([known.bonuses, bonuses]),
                )
        return known

    def moves(self, rows: Rows) -> np.ndarray:
        """What each row's batch has added to its cells. A row of a known batch depends on no other row."""
        batches, moves = self.names_of(rows), np.zeros(rows.values.shape)
        seen = ~np.isnan(rows.values).all(1)
        for name in np.unique(batches[seen]):
            chosen = seen & (batches == name)
            values = self.projection.fill(rows.values[chosen] * self.gains)
            if name not in self.names:
                moves[chosen] = self._for_new_batch(values)
                continue
            shifts, bonuses = self.shifts[self.names.index(name)], self.bonuses[self.names.index(name)]
            points, steps, shares = values @ self.axes, shifts @ self.axes, self.sizes
            for _ in range(4):  # a row's clusters depend on its move, and that on its clusters
                shares = _memberships(points - shares @ steps, self.means @ self.axes, bonuses)
            moves[chosen] = shares @ shifts
        return moves / np.where(self.gains > 0, self.gains, np.inf)


def _soft_axes(projection: Projection, clean: np.ndarray) -> np.ndarray:
    """The principal axes, sized so that a squared distance along them counts in units of the softness."""
    return projection.axes / np.sqrt(SOFTNESS * (clean @ projection.axes).var(0).sum() + 1e-300)


def _even_sample(batches: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """A sample of row numbers in random order, stratified by batch, with all of a small batch."""
    rng = np.random.default_rng(0)
    groups = [rng.permutation(np.flatnonzero(usable & (batches == name))) for name in np.unique(batches)]
    return rng.permutation(
        np.concatenate([group[: max(300, len(group) * SAMPLE // len(batches))] for group in groups])
    )


def batch_names(rows: Rows, columns: tuple[str, ...], known: Sequence[str] = ()) -> np.ndarray:
    """Each row's batch: its classes in all these ``columns``, called as in the ``known`` batches."""
    parts = [name.split(JOINT) for name in known]
    classes = [class_names(rows, name, {part[place] for part in parts}) for place, name in enumerate(columns)]
    return reduce(lambda first, second: first + JOINT + second, classes or [np.full(len(rows), "", object)])


def confounded(rows: Rows, columns: tuple[str, ...]) -> bool:
    """Whether the batches fall into sets that share no class of the label, so that nothing ties their shifts."""
    from scipy.sparse.csgraph import connected_components

    if rows.label in (None, *columns) or not holds_classes(rows, str(rows.label), is_label=True):
        return False
    names = np.array([batch_names(rows, columns), class_names(rows, str(rows.label))], str)
    batches, classes = (np.unique(cells, return_inverse=True)[1] for cells in names[:, names[1] != ""])
    if len(set(batches)) < 2 or classes.max() >= MOST_CLASSES:
        return False
    counts = np.zeros((batches.max() + 1, classes.max() + 1))
    np.add.at(counts, (batches, classes), 1)
    has = counts >= STRAY_SHARE * counts.sum(1, keepdims=True)
    return connected_components(has @ has.T)[0] > 1
