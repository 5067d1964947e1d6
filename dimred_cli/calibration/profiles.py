"""
What the counts themselves say of a row's oddness. Components keep only what the training rows vary in, and distances
among them mostly measure depth, so a new kind of cell can hide there.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dimred_cli.columns.counts import CountCoding
from dimred_cli.numerics.blocks import row_blocks
from dimred_cli.numerics.nearest import Index
from dimred_cli.tables.rows import NamedArrays, Rows

SAMPLE = 6000  # rows that are pooled
MOST_POOLS, POOL_ROWS, ROUNDS = 100, 30, 8
OVERALL_SHARE = 0.3  # of an expected profile, since a pool has no counts at all in many columns
LEAST_PRESENT = 0.9  # the share of the counts that a table's columns must hold, for a deviance to compare


def _directions(components: np.ndarray) -> np.ndarray:
    return components / (np.linalg.norm(components, axis=1, keepdims=True) + 1e-300)


@dataclass(frozen=True)
class Profiles:
    """Pools of like training rows: the direction of each one's components, and its total ``counts`` in every column."""

    directions: np.ndarray
    counts: np.ndarray

    @classmethod
    def measure(cls, rows: Rows, components: np.ndarray, numbers: np.ndarray) -> tuple[Self, np.ndarray]:
        """The pools of a sample of the rows with these ``numbers``, and each row's pool, or -1 if it is in none."""
        from scipy.sparse import csr_array

        sample = np.random.default_rng(0).permutation(numbers)[:SAMPLE]
        points = _directions(components[sample])
        centers = points[: int(np.clip(len(sample) // POOL_ROWS, 1, MOST_POOLS))]
        for _ in range(ROUNDS):  # of k-means
            pools = np.unique(Index(centers).nearest(points, 1)[:, 0], return_inverse=True)[1]
            centers = _directions(csr_array((np.ones(len(sample)), (pools, np.arange(len(sample))))) @ points)
        members = csr_array((np.ones(len(sample), np.float32), (pools, sample)), (len(centers), len(rows)))
        pool_of = np.full(len(rows), -1)
        pool_of[sample] = pools
        return cls(centers, (members @ rows.values).toarray()), pool_of

    def with_rows(self, coding: CountCoding, rows: Rows, components: np.ndarray) -> tuple[Self, np.ndarray]:
        """
        The pools with more rows, and the pool of each. They form their own, of which any that is small or, while
        there are too many, closest to another is merged into its nearest.
        """
        added, pool_of = self.measure(rows, components, np.arange(len(rows)))
        first, directions = len(self.counts), np.vstack([self.directions, added.directions])
        counts = np.pad(self.counts, [(0, len(added.counts)), (0, 0)])
        counts[first:, coding.places_of(rows.columns)] = added.counts
        is_small = np.bincount(first + pool_of[pool_of >= 0]) < POOL_ROWS / 2
        is_small[:first], owners = False, np.arange(len(counts))
        cosines = directions @ directions.T - 9 * np.eye(len(counts))
        for _ in range(max(len(counts) - MOST_POOLS, is_small.sum())):
            one, other = divmod((cosines + 3 * is_small[:, None]).argmax(), len(counts))
            counts[other] += counts[one]
            owners[owners == one], cosines[one], cosines[:, one] = other, -9, -9
        left, owners = np.unique(owners, return_inverse=True)
        return type(self)(directions[left], counts[left]), np.where(pool_of < 0, -1, owners[first + pool_of])

    def signals(
        self, coding: CountCoding, rows: Rows, components: np.ndarray, pool_of: np.ndarray | None = None
    ) -> NamedArrays:
        """
        Each row's ``depth``, its ``angle`` from the nearest pool, and its ``deviance`` from that pool's profile, per
        count. A training row that ``pool_of`` puts in a pool is taken out of it first.
        """
        points = _directions(np.nan_to_num(components))
        pools = Index(self.directions).nearest(points, 1)[:, 0]
        pools = pools if pool_of is None else np.where(pool_of < 0, pools, pool_of)
        is_member = np.zeros(len(rows)) if pool_of is None else 1.0 * (pool_of >= 0)
        places = coding.places_of(rows.columns)
        present = coding.shares[places[places >= 0]].sum()
        depths, deviance = rows.values.sum(1, dtype=float), np.full(len(rows), np.nan)
        if present >= LEAST_PRESENT:
            for block in row_blocks(len(rows), 1, 2000):
                counts: Any = rows.values[block]
                deviance[block] = self._deviance(counts, places, pools[block], is_member[block])
        angle = np.sqrt((2 - 2 * np.vecdot(points, self.directions[pools])).clip(0))
        return {"depth": depths / max(present, 1e-12), "angle": angle, "deviance": deviance}

    def _deviance(
        self, counts: Any, places: np.ndarray, pools: np.ndarray, is_member: np.ndarray
    ) -> np.ndarray:
        owners = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
        columns, cells = places[counts.indices], counts.data.clip(1e-30)
        depths, totals = counts.sum(1, dtype=float).clip(1e-30), self.counts.sum(1, dtype=float)
        overall = self.counts.sum(0, dtype=float)
        pooled = (self.counts[pools[owners], columns] - is_member[owners] * cells).clip(0)
        expected = (1 - OVERALL_SHARE) * pooled / (totals[pools] - is_member * depths).clip(1)[owners]
        in_all = (overall[columns] - is_member[owners] * cells).clip(0) + 0.1
        expected += OVERALL_SHARE * in_all / overall.sum()
        return np.bincount(owners, cells * np.log(cells / depths[owners] / expected), len(depths)) / depths
