"""Which of the rows that are added to a model are of kinds that it lacked."""

import numpy as np

from dimred_cli.mappers.base import Mapper, blind
from dimred_cli.numerics.kinds import LEAST_ROWS, NO_KIND, new_kinds
from dimred_cli.numerics.nearest import Index
from dimred_cli.pca.projection import Projection
from dimred_cli.tables.rows import Rows

SAMPLE = 2500  # of the earlier rows, and again of the added ones
KIND_ROWS = 100  # of each kind that an earlier update found


def _components(mapper: Mapper, numbers: np.ndarray, added: np.ndarray) -> np.ndarray:
    """The principal components of some training rows, then of the ``added`` points. A linear model's use its map."""
    points = np.vstack([mapper.training_points(numbers), added], dtype=np.float32)
    points = points if mapper.holds_rows else points[:, : mapper.dims]
    # Gaps are drawn, or rows that lack the same columns would be a kind.
    projection = Projection.fit(points[:: len(points) // SAMPLE + 1])
    return projection.apply(points, np.random.default_rng(0)).astype(np.float32)


def kinds_among(
    mapper: Mapper, rows: Rows, units: np.ndarray, earlier: np.ndarray, fitted: int
) -> np.ndarray:
    """
    The kind of each added row. ``earlier`` has those of the mapper's rows, of which the first ``fitted`` were there
    before any update, and ``units`` is of both. A kind that comes a few rows at a time shows only among all the rows
    since the fit, so those are searched too.
    """
    kinds, rng = np.full(len(rows), NO_KIND), np.random.default_rng(0)
    order = rng.permutation(mapper.distinct_rows)
    if not mapper.dims or len(rows) + len(earlier) - fitted < LEAST_ROWS:
        return kinds
    asked = np.sort(rng.permutation(len(rows))[: min(SAMPLE, 2 * len(order))])
    positions = mapper.embed(blind(mapper, rows.take(asked))).position
    # With the rows that they land beside, a rare kind is not missed in a sample.
    beside = order[Index(mapper.record.positions[order]).nearest(positions, 1)[:, 0]]
    of_kinds = [order[earlier[order] == kind][:KIND_ROWS] for kind in range(earlier.max() + 1)]
    known = np.unique(np.concatenate([order[:SAMPLE], beside, *of_kinds]))
    points = _components(mapper, known, mapper.points(rows))
    points, added = np.vstack([points[: len(known)], points[len(known) + asked]]), points[len(known) :]
    units = np.concatenate([units[known], units[len(earlier) + asked]])

    found = new_kinds(points, units, len(known))
    found[found >= 0] += earlier.max() + 1
    if (first := int(np.searchsorted(known, fitted))) < len(known):
        groups = new_kinds(points, units, first)
        later = np.concatenate([earlier[known[first:]], found])
        for group in range(groups.max() + 1):
            members = np.flatnonzero(groups == group)
            sure = members[later[members] >= 0]
            unsure = members[(later[members] < 0) & (members >= len(known) - first)]
            if len(sure) and len(unsure):
                nearest = Index(points[first + sure]).nearest(points[first + unsure], 1)[:, 0]
                later[unsure] = later[sure[nearest]]
            elif len(unsure) >= LEAST_ROWS:
                later[unsure] = max(later.max(), earlier.max()) + 1
        found = later[len(known) - first :]
    return found if len(asked) == len(rows) else found[Index(added[asked]).nearest(added, 1)[:, 0]]
