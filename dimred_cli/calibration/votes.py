"""Class probabilities from the votes of a row's neighbors, on the map and in the data."""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple, Self

import numpy as np

NEIGHBORS = (5, 10, 20, 45)
SMOOTHINGS = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 300.0)  # votes that are shared out by the classes' sizes
SHARPNESSES = (0.7, 1.0, 1.4, 2.0)
DATA_SHARES = (0.5, 0.8, 1.0)
# The p-value at which a row is as likely to be of some class that training lacked as of a known one
EDGE = 0.015
LEAST_EVIDENCE = 2.0  # standard errors
MOST_CLASSES = 1000


class Ballots(NamedTuple):
    """The classes of each row's neighbors as codes, nearest first and -1 for none, and what is known of the row."""

    on_map: np.ndarray
    in_data: np.ndarray
    p_value: np.ndarray

    def take(self, rows: np.ndarray | slice) -> Ballots:
        return Ballots(*(part[rows] for part in self))


def _tally(codes: np.ndarray, neighbors: int, classes: int) -> np.ndarray:
    """(rows, classes): the votes of the first ``neighbors``, of which the nearer count for more."""
    codes = codes[:, :neighbors]
    weights = (codes >= 0) * (1 - np.arange(codes.shape[1]) / neighbors)
    cells = np.arange(len(codes))[:, None] * classes + codes.clip(0)
    return np.bincount(cells.ravel(), weights.ravel(), len(codes) * classes).reshape(-1, classes)


@dataclass(frozen=True)
class Vote:
    """The vote for rows that have this share of their variance ``observed``."""

    neighbors: int = 15
    smoothing: float = 1.0
    sharpness: float = 1.0
    data_share: float = 0.0
    edge: float = 0.0
    observed: float = 1.0

    def _votes(self, ballots: Ballots, classes: int) -> np.ndarray:
        on_map, in_data = (_tally(codes, self.neighbors, classes) for codes in ballots[:2])
        return (1 - self.data_share) * on_map + self.data_share * in_data

    def _shares(self, votes: np.ndarray, p_value: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        votes = (votes + self.smoothing * sizes) ** self.sharpness
        doubt = (self.edge**1.5 / (self.edge**1.5 + p_value**1.5 + 1e-300))[:, None]
        return (1 - doubt) * votes / votes.sum(1, keepdims=True) + doubt / len(sizes)

    def probabilities(self, ballots: Ballots, sizes: np.ndarray) -> np.ndarray:
        """(rows, classes), given each class's share of the training rows."""
        return self._shares(self._votes(ballots, len(sizes)), ballots.p_value, sizes)

    @classmethod
    def measure(
        cls,
        ballots: Ballots,
        truth: np.ndarray,
        sizes: np.ndarray,
        data_shares: tuple[float, ...],
        unit_rows: float,
    ) -> Self:
        """
        The vote that best predicts the rows' ``truth``, by Brier's score, which a few hopeless rows sway less than the
        likelihood. If it may have beaten the classes' ``sizes`` by luck, it is smoothed until it hardly differs from
        them. ``unit_rows`` of the rows tell as much as one independent row.
        """
        is_true = truth[:, None] == np.arange(len(sizes))
        best, least = cls(), np.full(len(truth), np.inf)
        for neighbors, share in product(NEIGHBORS, data_shares):
            votes = cls(neighbors, data_share=share)._votes(ballots, len(sizes))
            for smoothing, sharpness in product(SMOOTHINGS, SHARPNESSES):
                vote = cls(neighbors, smoothing, sharpness, share, EDGE)
                losses = ((vote._shares(votes, ballots.p_value, sizes) - is_true) ** 2).sum(1)
                if losses.sum() < least.sum():
                    best, least = vote, losses
        gains = ((sizes - is_true) ** 2).sum(1) - least
        if gains.mean() >= LEAST_EVIDENCE * gains.std() * np.sqrt(unit_rows / len(gains)):
            return best
        smoothing = max(best.smoothing, 2.0 * best.neighbors)
        return replace(best, smoothing=smoothing, sharpness=min(best.sharpness, 1.0))


@dataclass(frozen=True)
class Votes:
    """The votes for one column of classes: for whole rows first, and then for rows with less and less observed."""

    levels: tuple[Vote, ...] = (Vote(),)

    def probabilities(self, ballots: Ballots, observed: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """(rows, classes), interpolated between the levels. Far below the last, they are the classes' ``sizes``."""
        logs = [-np.log(vote.observed) for vote in self.levels]
        found, place = np.zeros((len(observed), len(sizes))), -np.log(observed.clip(1e-300))
        knots = [*logs, logs[-1] + (np.log(10) if len(logs) > 1 else 1e9)]
        for level, marks in enumerate(np.eye(len(knots))):
            weight = np.interp(place, knots, marks)
            if (rows := np.flatnonzero(weight)).size:
                part = sizes
                if level < len(self.levels):
                    part = self.levels[level].probabilities(ballots.take(rows), sizes)
                found[rows] += weight[rows, None] * part
        return found
