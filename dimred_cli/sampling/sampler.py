"""
New rows like a table's. Each starts from one of its rows, the anchor, and is Gaussian with the mean and covariance of
the rows around that on the map. Ranks then lead from those scores to each column's own values.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from dimred_cli.numerics.marginals import Marginals, shares_below
from dimred_cli.numerics.nearest import Index
from dimred_cli.numerics.threads import one_thread
from dimred_cli.pca.projection import Projection
from dimred_cli.sampling.people import nearest_people

MEAN_NEIGHBORS, SCATTER_NEIGHBORS = 10, 25  # a covariance takes more rows than a mean
NORMAL_SHARE = 0.25  # of a score; the rest is the standardized value
# Of the deviations: residuals from a mean of the same rows are too small, and wider draws are rejected less often.
WIDENING = 1.35
TRIAL_CELLS, LEAST_TRIALS, MOST_TRIALS = 300_000, 300, 3000  # of the draws that a sampler is tuned on
# The values of `Sampler.clearance` that tuning tries.
CLEARANCES = (0.1, 0.3, 0.45, 0.6, 0.7, 0.8, 0.9, 1.0, 1.15)
MOST_TRIES = 8
CHECKED = np.array([0.05, 0.25, 0.5])  # the quantiles at which distances are compared
MARGIN = 4  # standard errors of those quantiles, since held-out rows will have errors of their own
BALANCING_STEPS = 40


@dataclass(frozen=True)
class Examples:
    """The rows to imitate. ``values`` has their numbers and then the indicators of each category, with NaN for gaps."""

    values: np.ndarray
    category_sizes: tuple[int, ...]
    gains: np.ndarray  # what each column is multiplied by in distances
    positions: np.ndarray
    groups: np.ndarray  # each row's class as a number; neighbors are sought within it
    people: np.ndarray | None = None  # whose each row is, if some have several

    @property
    def number_count(self) -> int:
        return self.values.shape[1] - sum(self.category_sizes)

    @property
    def categories(self) -> list[slice]:
        ends = self.number_count + np.cumsum(self.category_sizes, dtype=int)
        return [slice(end - size, end) for end, size in zip(ends, self.category_sizes, strict=True)]

    @cached_property
    def marginals(self) -> Marginals:
        return Marginals.measure(self.values[:, : self.number_count], len(self.values))

    @cached_property
    def _means(self) -> np.ndarray:
        return np.nanmean(self.values, 0)

    @cached_property
    def filled(self) -> np.ndarray:
        """The values, with each gap predicted from the rest of its row."""
        if not (gaps := np.isnan(self.values)).any():
            return self.values
        deviations = np.nanstd(self.values, 0)
        standard = (self.values - self._means) / np.where(deviations > 0, deviations, 1)
        return np.where(gaps, Projection.fit(standard).fill(standard) * deviations + self._means, self.values)

    @cached_property
    def _index(self) -> Index:
        return Index(self._weighed(self.filled))

    def _weighed(self, values: np.ndarray) -> np.ndarray:
        points = np.subtract(values, self._means)
        points *= self.gains
        return points if self.gains.all() else points[:, self.gains > 0]

    @cached_property
    def spacings(self) -> np.ndarray:
        """Each example's distance from the nearest other one, which is another person's."""
        points = self._index.points
        nearest = self._index.others(1) if self.people is None else nearest_people(points, self.people, 2)
        return np.linalg.norm(points - points[nearest[:, -1]], axis=1)

    def map_neighbors(self, members: np.ndarray) -> np.ndarray:
        """For each of these examples, those of them that are nearest on the map, with one row to a person."""
        positions = self.positions[members]
        if self.people is None:
            return members[Index(positions).nearest(positions, SCATTER_NEIGHBORS)]
        return members[nearest_people(positions, self.people[members], SCATTER_NEIGHBORS)]

    def distances(self, values: np.ndarray) -> np.ndarray:
        """Each row's distance from the nearest example."""
        points = self._weighed(values)
        points -= self._index.points[self._index.nearest(points, 1)[:, 0]]
        return np.sqrt(np.vecdot(points, points))


def _scores(numbers: np.ndarray, marginals: Marginals) -> np.ndarray:
    """
    A blend of the cells' normal scores and standardized values, which is locally near to Gaussian. Normal scores
    shorten a long tail, but they also close the gap between two clusters, which standardized values keep.
    """
    deviations = numbers.std(0)
    standard = (numbers - numbers.mean(0)) / np.where(deviations > 0, deviations, 1)
    return NORMAL_SHARE * marginals.normal_scores(numbers) + (1 - NORMAL_SHARE) * standard.clip(-3, 3)


def _weighted_sums(values: np.ndarray, numbers: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row of ``numbers``, the sum of those rows of ``values`` times their ``weights``."""
    from dimred_cli.numerics.sparse import sparse_rows  # applying a linear model does without SciPy

    return sparse_rows(weights, numbers, len(values)) @ values


@dataclass(frozen=True)
class LocalGaussians:
    """A Gaussian for each example: its row of ``means``, and the covariance of its ``neighbors``' ``residuals``."""

    means: np.ndarray
    residuals: np.ndarray
    neighbors: np.ndarray

    @classmethod
    def measure(cls, examples: Examples) -> Self:
        count = examples.number_count
        scores = examples.filled.copy()
        scores[:, :count] = _scores(scores[:, :count], examples.marginals)
        # A group too small for a covariance keeps these neighbors of any group.
        means, neighbors = np.empty_like(scores), examples.map_neighbors(np.arange(len(scores)))
        for group in np.unique(examples.groups):
            members = np.flatnonzero(examples.groups == group)
            near = examples.map_neighbors(members)
            nearest = near[:, :MEAN_NEIGHBORS]
            means[members] = _weighted_sums(scores, nearest, np.ones(nearest.shape)) / nearest.shape[1]
            if near.shape[1] == neighbors.shape[1]:
                neighbors[members] = near
        return cls(means, scores - means, neighbors)

    def draw(self, anchors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A row of scores for each anchor. A sum of residuals with normal weights has their covariance."""
        scores, count = self.means[anchors], self.neighbors.shape[1]
        weights = WIDENING / np.sqrt(count) * rng.standard_normal((len(anchors), count))
        scores += _weighted_sums(self.residuals, self.neighbors[anchors], weights)
        # Where all neighbors agree, draws would tie, and ties cannot be ranked.
        scores += 3e-3 * (rng.random(scores.shape, np.float32) - 0.5)
        return scores


@dataclass(frozen=True)
class Translation:
    """From drawn scores to cells, such that each column comes out distributed as the examples' is."""

    examples: Examples
    ordered: np.ndarray  # (numbers, trials): each column's scores in some trial draws, sorted
    # For each category, what is added to its classes' scores so that each wins as often as it should.
    bonuses: list[np.ndarray]

    @classmethod
    def measure(cls, examples: Examples, trials: np.ndarray) -> Self:
        bonuses = [
            _bonuses(trials[:, columns], np.nanmean(examples.values[:, columns], 0))
            for columns in examples.categories
        ]
        return cls(examples, np.sort(trials[:, : examples.number_count].T, axis=1), bonuses)

    def cells(self, scores: np.ndarray) -> np.ndarray:
        cells, count = np.zeros(scores.shape), len(self.ordered)
        cells[:, :count] = self.examples.marginals.at(shares_below(scores[:, :count], self.ordered))
        for columns, bonus in zip(self.examples.categories, self.bonuses, strict=True):
            cells[np.arange(len(cells)), columns.start + (scores[:, columns] + bonus).argmax(1)] = 1
        return cells


def _bonuses(scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """What to add to each class's ``scores`` for it to be the highest in its share of the rows."""
    bonuses, floor = np.zeros(len(shares)), 1 / len(scores)
    for _ in range(BALANCING_STEPS):
        won = np.bincount((scores + bonuses).argmax(1), minlength=len(shares)) / len(scores)
        bonuses += 0.05 * np.log((shares + floor) / (won + floor))
    return np.where(shares > 0, bonuses, -np.inf)


class Draws(NamedTuple):
    scores: np.ndarray
    cells: np.ndarray
    distances: np.ndarray  # from the nearest example


@dataclass(frozen=True)
class Sampler:
    """A draw should lie at least ``clearance`` times its anchor's spacing from every example."""

    examples: Examples
    gaussians: LocalGaussians
    translation: Translation
    clearance: float

    @classmethod
    @one_thread()
    def tuned(cls, examples: Examples) -> Self:
        """The sampler with the least clearance at which draws lie no nearer to the examples than those do to others."""
        rng, (rows, width) = np.random.default_rng(0), examples.values.shape
        gaussians = LocalGaussians.measure(examples)
        anchors = np.resize(rng.permutation(rows), np.clip(TRIAL_CELLS // width, LEAST_TRIALS, MOST_TRIALS))
        levels = (CHECKED + MARGIN * np.sqrt(CHECKED * (1 - CHECKED) / rows)).clip(max=0.75)
        wanted, scores = np.quantile(examples.spacings, levels), gaussians.draw(anchors, rng)
        for clearance in CLEARANCES:
            # Rejecting draws shifts the columns, which the next translation makes up for.
            sampler = cls(examples, gaussians, Translation.measure(examples, scores), clearance)
            scores, _, distances = sampler.draw(anchors, rng)
            if (np.quantile(distances, CHECKED) >= wanted).all():
                break
        return sampler

    @one_thread()
    def draw(self, anchors: np.ndarray, rng: np.random.Generator) -> Draws:
        """A row for each anchor: the first try that keeps its clearance, or else the farthest."""
        best, needed = self._try(anchors, rng), self.clearance * self.examples.spacings[anchors]
        for _ in range(MOST_TRIES - 1):
            if not len(waiting := np.flatnonzero(best.distances < needed)):
                break
            tried = self._try(anchors[waiting], rng)
            better = tried.distances > best.distances[waiting]
            for kept, new in zip(best, tried, strict=True):
                kept[waiting[better]] = new[better]
        return best

    def _try(self, anchors: np.ndarray, rng: np.random.Generator) -> Draws:
        scores = self.gaussians.draw(anchors, rng)
        cells = self.translation.cells(scores)
        return Draws(scores, cells, self.examples.distances(cells))
