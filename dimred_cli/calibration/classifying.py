"""Classes for new rows, and the votes that suit held-out ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from dimred_cli.calibration.asked import Asked
from dimred_cli.calibration.folds import Fold, without_columns
from dimred_cli.calibration.labeled import Labeled
from dimred_cli.calibration.votes import DATA_SHARES, MOST_CLASSES, NEIGHBORS, Ballots, Vote, Votes
from dimred_cli.columns.classes import class_names
from dimred_cli.mappers.base import Mapper
from dimred_cli.numerics.blocks import row_blocks

# The shares of a row's variance at which the vote is calibrated, besides all of it
OBSERVED_LEVELS = (0.5, 0.2, 0.07, 0.02)
TRIAL_CELLS, LEAST_TRIALS, MOST_TRIALS = 100_000, 120, 400  # at each level
MOST_UNIT_ROWS = 4  # the rows of a large unit differ enough to tell more than one would
MOST_TRIAL_VOTES = 20_000  # rows times classes


@dataclass(frozen=True)
class Voters:
    """A mapper's training rows that have a class in one column."""

    labeled: Labeled
    count: int  # of all the training rows

    @classmethod
    def of(cls, mapper: Mapper, name: str) -> Self:
        rows = mapper.record.carried_rows
        return cls(Labeled.of(rows, name, rows.values), len(rows))

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.labeled.codes) / len(self.labeled)

    def ballots(
        self,
        positions: np.ndarray | None,
        near: np.ndarray,
        p_value: np.ndarray,
        units: np.ndarray | None = None,
    ) -> Ballots:
        """
        The ballots of rows at ``positions``, whose nearest training rows in the data are ``near``. ``units`` is given
        if they are the training rows themselves: a row's own unit then has no vote.
        """
        labeled, codes = self.labeled, np.full(self.count + 1, -1)
        codes[labeled.numbers] = labeled.codes
        on_map = np.full((len(near), 0), -1)
        if positions is not None:
            found = labeled.index.nearest(np.nan_to_num(positions), max(NEIGHBORS) + (units is not None))
            on_map = labeled.codes[found]
            if units is not None:
                on_map[units[labeled.numbers[found]] == units[:, None]] = -1
        return Ballots(_closed_up(on_map), _closed_up(codes[near]), np.nan_to_num(p_value, nan=1.0))

    def likeliest(
        self, votes: Votes, ballots: Ballots, observed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's likeliest class, and its probability."""
        codes, chances = np.empty(len(observed), int), np.empty(len(observed))
        for block in row_blocks(len(observed), len(self.sizes), 1 << 20):
            found = votes.probabilities(ballots.take(block), observed[block], self.sizes)
            codes[block], chances[block] = found.argmax(1), found.max(1)
        return np.array(self.labeled.names, object)[codes], chances


def _closed_up(codes: np.ndarray) -> np.ndarray:
    """The codes with each row's -1s last, as wide as the largest vote."""
    ordered = np.take_along_axis(codes, (codes < 0).argsort(1, kind="stable"), 1)[:, : max(NEIGHBORS)]
    return np.pad(ordered, [(0, 0), (0, max(NEIGHBORS) - ordered.shape[1])], constant_values=-1)


def _trial(
    fold: Fold, voters: Voters, p_value: np.ndarray, share: float, count: int
) -> tuple[Ballots, np.ndarray, np.ndarray]:
    """The ballots of held-out rows that keep a ``share`` of their columns, their numbers, and how much was observed."""
    numbers, found = np.resize(np.arange(len(fold.rows)), count), []
    for part, rows in without_columns(fold.rows.take(numbers), 1 - share, fold.preparation.counts):
        asked = Asked.of(fold.mapper, fold.preparation, rows)
        # Placing a row on a GP's map costs far more than finding its neighbors, and tells less where it has gaps.
        if fold.mapper.holds_rows:
            positions, near = None, fold.neighbors.near(fold.mapper.points(asked.ready)).numbers
        else:
            positions, near = fold.mapper.embed(asked.ready).position, np.empty((len(rows), 0), int)
        observed = fold.preparation.observed_share(asked.own, asked.ready, fold.columns.shares)
        found.append((*voters.ballots(positions, near, p_value[numbers[part]]), numbers[part], observed))
    *ballots, numbers, observed = map(np.concatenate, zip(*found, strict=True))
    return Ballots(*ballots), numbers, observed


def measure_votes(final: Voters, name: str, folds: Sequence[Fold], p_values: Sequence[np.ndarray]) -> Votes:
    """The votes on column ``name`` that suit the folds' rows, which are as odd as their ``p_values`` say."""
    if not 1 < len(final.sizes) <= MOST_CLASSES:
        return Votes()
    names, holds_rows = np.array(final.labeled.names, object), folds[0].mapper.holds_rows
    count = int(np.clip(TRIAL_CELLS / len(folds[0].rows.columns), LEAST_TRIALS, MOST_TRIALS)) // len(folds)
    trials = []
    for fold, p_value in zip(folds, p_values, strict=True):
        if not len((voters := Voters.of(fold.mapper, name)).labeled):
            continue
        classes = class_names(fold.rows, name, set(names))
        truth = np.where(classes == "", -1, np.searchsorted(names, classes))
        codes = np.append(np.searchsorted(names, voters.labeled.names), -1)  # a fold may lack a class
        whole = voters.ballots(fold.placement.position, fold.near.numbers, p_value)
        observed = fold.preparation.observed_share(fold.rows, fold.asked.ready, fold.columns.shares)
        found = [(whole, np.arange(len(truth)), observed)]
        found += [_trial(fold, voters, p_value, share, count) for share in OBSERVED_LEVELS]
        for level, (ballots, numbers, observed) in enumerate(found):
            recoded = ballots._replace(on_map=codes[ballots.on_map], in_data=codes[ballots.in_data])
            trials.append((*recoded, truth[numbers], observed, np.full(len(numbers), level == 0)))
    if not trials:
        return Votes()
    *parts, truth, observed, is_whole = map(np.concatenate, zip(*trials, strict=True))
    levels = np.array([1, *OBSERVED_LEVELS])
    nearest = np.where(is_whole, 0, 1 + np.abs(np.log(observed.clip(1e-9)[:, None] / levels[1:])).argmin(1))
    votes, units = [], folds[0].units
    unit_rows = 1.0 if units is None else min(len(units) / len(np.unique(units)), MOST_UNIT_ROWS)
    most_rows = max(100, MOST_TRIAL_VOTES // len(names))
    for level, share in enumerate(levels.tolist()):
        rows = np.flatnonzero((nearest == level) & (truth >= 0) & (observed > 0))[:most_rows]
        shares = (0.0,) if not holds_rows else (1.0,) if level else DATA_SHARES
        if len(rows) >= (20 if level else 1):
            vote = Vote.measure(Ballots(*parts).take(rows), truth[rows], final.sizes, shares, unit_rows)
            votes.append(replace(vote, observed=share))
    return Votes(tuple(votes)) if votes and votes[0].observed == 1 else Votes()
