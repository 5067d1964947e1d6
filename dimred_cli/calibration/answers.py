"""A mapper's answers about prepared rows, corrected by its calibration if it has one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dimred_cli.calibration.asked import Asked
from dimred_cli.calibration.classifying import Voters
from dimred_cli.calibration.gaps import with_gaps_calibrated
from dimred_cli.calibration.judging import Judge
from dimred_cli.calibration.neighbors import Near
from dimred_cli.calibration.oddness import Oddness
from dimred_cli.calibration.stored import Calibration
from dimred_cli.calibration.votes import Ballots, Votes
from dimred_cli.columns.fingerprints import Fingerprints
from dimred_cli.columns.preparation import Preparation
from dimred_cli.mappers.base import Mapper, Prediction
from dimred_cli.tables.rows import NamedArrays, Rows


class Embedding(NamedTuple):
    """Rows on the map, NaN where one is empty. The other parts are there if they were asked for."""

    positions: np.ndarray
    std: np.ndarray | None = None
    oddness: Oddness | None = None  # a model with no calibration has none
    classes: NamedArrays | None = None  # `predicted` and `probability`


@dataclass(frozen=True)
class Answers:
    mapper: Mapper
    preparation: Preparation
    fingerprints: Fingerprints
    calibration: Calibration | None

    @cached_property
    def _judge(self) -> Judge | None:
        return Judge(self.mapper, self.preparation, self.calibration) if self.calibration else None

    @cached_property
    def _voters(self) -> dict[str, Voters]:
        return {name: Voters.of(self.mapper, name) for name in self.mapper.class_columns}

    def _fitted_positions(self, rows: Rows) -> np.ndarray | None:
        """The position of each row that is a training row, and NaN for the others."""
        if not self.mapper.recalls_rows:
            return None
        numbers = self.fingerprints.find(rows.values)
        return np.where(numbers[:, None] < 0, np.nan, self.mapper.record.positions[numbers])

    def _near(self, rows: Rows) -> Near | None:
        return self._judge.neighbors.near(self.mapper.points(rows)) if self._judge else None

    def _oddness(
        self, asked: Asked, positions: np.ndarray, back: np.ndarray, near: Near | None
    ) -> Oddness | None:
        if self._judge is None or near is None:
            return None
        novelty, column = self._judge.new_rows(asked, positions, back, near)
        # A row that many training rows equal is at most as odd as their share.
        repeats = self.fingerprints.repeats(asked.ready.values)
        most = np.where(repeats > 1, -np.log10(repeats.clip(1) / len(self.fingerprints.prints)), np.inf)
        return Oddness(np.minimum(novelty, most), column)

    def embed(self, asked: Asked, std: bool, judge: bool, classify: bool) -> Embedding:
        placement = self.mapper.embed(asked.ready, std, self._fitted_positions(asked.ready))
        positions, deviations, found, near = placement.position, placement.std, None, None
        if self._judge and (std or judge or classify):
            back = self.mapper.reconstruct(replace(asked.ready, values=positions)).mean
            found = self._oddness(asked, positions, back, near := self._near(asked.ready))
        if deviations is not None and found:
            # An unlike row is as uncertain as the map is wide.
            width = np.nanstd(self.mapper.record.positions, axis=0)
            widest = np.fmax(width, np.fmax.reduce(deviations, initial=0))
            deviations = np.where(found.is_unlike[:, None], widest, deviations)
        classes = self._classes(positions, near, found, self._observed(asked)) if classify else None
        return Embedding(positions, deviations, found, classes)

    def training_embedding(
        self, values: np.ndarray | None, std: bool, judge: bool, classify: bool
    ) -> Embedding:
        """``embed`` for the training rows. ``values`` are their prepared cells, if the model holds them."""
        positions, found, near, classes = self.mapper.record.positions, None, None, None
        if self._judge and (judge or classify):
            found, near = self._judge.training_rows(values)
        if classify:
            units = self.calibration.units if self.calibration else None
            units = np.arange(len(positions)) if units is None else units
            observed = np.ones(len(positions))
            if values is not None and self.calibration:
                observed = ~np.isnan(values) @ self.calibration.columns.shares
            classes = self._classes(positions, near, found, observed, units)
        return Embedding(positions, self.mapper.training_std() if std else None, found, classes)

    def _observed(self, asked: Asked) -> np.ndarray:
        if self.calibration is None:
            return np.ones(len(asked.ready))
        return self.preparation.observed_share(asked.own, asked.ready, self.calibration.columns.shares)

    def _votes(self, name: str) -> Votes:
        return self.calibration.votes[self.mapper.class_columns.index(name)] if self.calibration else Votes()

    def _ballots(
        self,
        name: str,
        positions: np.ndarray,
        near: Near | None,
        found: Oddness | None,
        units: np.ndarray | None = None,
    ) -> Ballots:
        numbers = np.empty((len(positions), 0), int) if near is None else near.numbers
        p_value = found.p_value if found else np.ones(len(positions))
        return self._voters[name].ballots(positions, numbers, p_value, units)

    def _classes(
        self,
        positions: np.ndarray,
        near: Near | None,
        found: Oddness | None,
        observed: np.ndarray,
        units: np.ndarray | None = None,
    ) -> NamedArrays:
        """Each row's likeliest label and its probability: ``""`` and NaN if it is empty or unlike the training data."""
        name = self.mapper.class_columns[0]
        ballots = self._ballots(name, positions, near, found, units)
        classes, chances = self._voters[name].likeliest(self._votes(name), ballots, observed)
        refused = np.isnan(positions).any(1) | (found.is_unlike if found else False)
        return {
            "predicted": np.where(refused, "", classes),
            "probability": np.where(refused, np.nan, chances),
        }

    def _with_chances(self, prediction: Prediction, positions: np.ndarray, asked: Asked | None) -> Prediction:
        """The prediction with the probability of each predicted target that holds classes."""
        chances = {}
        for name in (name for name in prediction.targets if name in self._voters):
            voters, votes = self._voters[name], self._votes(name)
            ballots = self._ballots(name, positions, asked and self._near(asked.ready), None)
            if asked is None or self._judge is None:  # a point of the map has no neighbors but those there
                ballots = ballots._replace(in_data=ballots.on_map)
            observed = np.ones(len(positions)) if asked is None else self._observed(asked)
            is_predicted = prediction.targets[name][:, None] == np.array(voters.labeled.names, object)
            found = (votes.probabilities(ballots, observed, voters.sizes) * is_predicted).sum(1)
            chances[name] = np.where(np.isnan(positions).any(1), np.nan, found)
        return replace(prediction, targets_probability=chances)

    def _widened(self, prediction: Prediction) -> Prediction:
        if self.calibration is None or prediction.std is None:
            return prediction
        widths = self.calibration.target_widths
        targets = {name: std * widths.get(name, 1.0) for name, std in prediction.targets_std.items()}
        return replace(prediction, std=prediction.std * self.calibration.widths, targets_std=targets)

    def decode(self, latent: Rows, std: bool) -> Prediction:
        return self._with_chances(self._widened(self.mapper.reconstruct(latent, std)), latent.values, None)

    def reconstruct(self, asked: Asked, std: bool, fill: bool) -> tuple[np.ndarray, Prediction]:
        """The rows' round trip. With ``fill``, observed cells stay, and the gaps get the best prediction."""
        # Filling may use the targets that a row has.
        rows = replace(asked.ready, carried=asked.own.carried) if fill else asked.ready
        placement, raw = trip = self.mapper.round_trip(rows, std, self._fitted_positions(rows))
        prediction = self._with_chances(self._widened(raw), placement.position, asked)
        if self.calibration is not None and (std or fill):
            mean, deviation = with_gaps_calibrated(self.mapper, self.calibration, rows, trip, fill)
            if std and (found := self._oddness(asked, placement.position, raw.mean, self._near(rows))):
                # The map says little of a row that is unlike all that it has seen.
                least = found.is_unlike[:, None] * np.sqrt(self.calibration.columns.variances)
                deviation = np.maximum(deviation, least)
            prediction = replace(prediction, mean=mean, std=deviation if std else None)
        return placement.position, _keeping_observed(rows, prediction) if fill else prediction


def _keeping_observed(rows: Rows, prediction: Prediction) -> Prediction:
    """The prediction with the rows' observed cells and targets put back, as certain."""
    gaps = np.isnan(rows.values)
    targets, targets_std = dict(prediction.targets), dict(prediction.targets_std)
    chances = dict(prediction.targets_probability)
    for name in targets.keys() & rows.carried.keys():
        given = rows.carried[name] if targets[name].dtype == object else rows.numbers(name)
        targets[name] = np.where(rows.gaps(name), targets[name], given)
        if name in targets_std:
            targets_std[name] = np.where(rows.gaps(name), targets_std[name], 0.0)
        if name in chances:
            chances[name] = np.where(rows.gaps(name), chances[name], 1.0)
    std = None if prediction.std is None else np.where(gaps, prediction.std, 0.0)
    return Prediction(np.where(gaps, prediction.mean, rows.values), std, targets, targets_std, chances)
