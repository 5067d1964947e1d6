"""Scoring a model on rows, with their labels and targets hidden from it."""

from dataclasses import dataclass, replace

import numpy as np

from dimred_cli.calibration.density import row_densities
from dimred_cli.calibration.folds import hidden_trials
from dimred_cli.calibration.labeled import Labeled
from dimred_cli.calibration.stored import Calibration
from dimred_cli.columns.classes import class_names, holds_classes
from dimred_cli.columns.extremes import row_weights
from dimred_cli.columns.hiding import HIDDEN_SHARE, hidden_cells
from dimred_cli.columns.preparation import Preparation
from dimred_cli.errors import DimredError
from dimred_cli.mappers.base import Mapper, Prediction, blind, require_finite
from dimred_cli.monitor import Monitor
from dimred_cli.numerics.shape import distances_kept
from dimred_cli.parallel import parallel_map
from dimred_cli.scoring import metrics
from dimred_cli.scoring.metrics import Estimate, average
from dimred_cli.tables.rows import Rows

HIDDEN_COUNT_ROWS = 2000
CHUNK_ROWS = 2048
NOTHING_TO_SCORE = "there is nothing to score: no row has an observed cell"

Sums = dict[str, np.ndarray]  # for each score, (rows, 2): each row's total, and how many terms that has


@dataclass(frozen=True)
class Scores:
    rows: int
    estimates: dict[str, Estimate]
    seen: int = 0  # how many of the rows are training rows
    notes: tuple[str, ...] = ()

    @property
    def on_training_rows(self) -> bool:
        return self.seen > self.rows / 2

    @property
    def remarks(self) -> tuple[str, ...]:
        among = f"{self.seen:,} of the {self.rows:,} rows scored are among the training rows"
        return (*self.notes, among) if self.seen and not self.on_training_rows else self.notes


def training_scores(mapper: Mapper, rows: Rows) -> Scores:
    """The scores of the fitted positions of the prepared training ``rows``, with nothing embedded."""
    record, seed = mapper.record, mapper.record.settings.seed
    estimates = {"mse": Estimate(record.mse), **_purity(mapper, seed, leave_one_out=True)}
    estimates["relative_mse"] = None if record.relative_mse is None else Estimate(record.relative_mse)
    estimates |= _shape_scores(rows, record.weights, record.positions, seed)
    placed = int(np.isfinite(record.positions).all(axis=1).sum())
    return Scores(placed, _present(estimates), placed)


@np.errstate(over="ignore", invalid="ignore")  # refused below, with a reason
def score(
    mapper: Mapper,
    calibration: Calibration | None,
    rows: Rows,
    weights: np.ndarray,
    are_training: np.ndarray,
    seed: int,
    monitor: Monitor,
) -> Scores:
    """The scores on prepared ``rows``. In relative scores, each column's squared error counts by its weight."""
    influence, notes = row_weights(rows) if mapper.record.settings.clip else (np.ones(len(rows)), [])
    scored = int((~np.isnan(rows.values)).any(axis=1).sum())
    if not scored:
        raise DimredError(NOTHING_TO_SCORE)
    hidden = hidden_cells(rows, HIDDEN_SHARE, np.random.default_rng(seed))
    hidden &= not mapper.record.settings.counts  # see `hidden_count_scores`
    size = CHUNK_ROWS if mapper.places_rows_alone else len(rows)
    parts = [slice(first, first + size) for first in range(0, len(rows), size)]
    monitor.report("scoring")
    answers, chunks = [], [(rows.take(part), hidden[part]) for part in parts]
    for answer in parallel_map(_score_chunk, (mapper, calibration, weights), chunks):
        answers.append(answer)
        monitor.report("scoring", len(answers) / len(parts))

    for part, (_, sums) in zip(parts, answers, strict=True):
        for key in ("relative_mse", "relative_hidden_mse"):
            sums[key][:, 0] *= influence[part]
    positions = np.concatenate([position for position, _ in answers])
    estimates = {
        key: average(*np.concatenate([sums[key] for _, sums in answers]).T)
        for key in set.intersection(*(set(sums) for _, sums in answers))
    }
    if not np.isfinite(_present(estimates)["mse"].mean):
        raise DimredError("the squared errors overflow; check the values and their units")
    estimates |= _purity(mapper, seed, leave_one_out=False)
    estimates["neighbor_accuracy"] = _neighbor_accuracy(mapper, rows, positions)
    estimates |= _shape_scores(rows, weights, positions, seed)
    return Scores(scored, _present(estimates), int(are_training.sum()), tuple(notes))


def hidden_count_scores(
    mapper: Mapper, preparation: Preparation, rows: Rows, seed: int
) -> dict[str, Estimate]:
    """
    The scores of hidden cells for rows of raw counts, from a sample. Some of the table's own columns are hidden:
    components are uncorrelated, so no linear model would predict a hidden one, whatever its dimensions.
    """
    rows, parts = rows.take(metrics.sample(len(rows), HIDDEN_COUNT_ROWS, seed)), []
    means = mapper.scaling_of_columns.offset[None]
    for asked, truth in hidden_trials(mapper, preparation, rows):
        back = mapper.round_trip(asked.ready)[1].mean
        counted = ~np.isnan(truth) & np.isfinite(back).all(1, keepdims=True)
        guesses = (preparation.restore(guess, None, asked.moves)[0] for guess in (back, means))
        parts.append(np.hstack([_sums((guess - truth) ** 2, counted) for guess in guesses]))
    errors, cells, guessing, _ = np.vstack(parts).T
    return _present({"hidden_mse": average(errors, cells), "relative_hidden_mse": average(errors, guessing)})


def pooled(parts: list[Scores]) -> Scores:
    """The scores of several folds, or parts of a table. Each weighs as much as it has terms, or else rows."""
    estimates = {}
    for key in set().union(*(part.estimates for part in parts)):
        found = [(part.estimates[key], part.rows) for part in parts if key in part.estimates]
        weights = np.array([estimate.terms or rows for estimate, rows in found], float)
        means, errors = np.array([estimate[:2] for estimate, _ in found], float).T
        weights /= weights.sum()
        error = np.linalg.norm(weights * errors)
        if np.isnan(error):  # folds of one row have no deviation
            error = means.std(ddof=1) / np.sqrt(len(means)) if len(means) > 1 else np.nan
        estimates[key] = Estimate(float(weights @ means), None if np.isnan(error) else float(error))
    rows, seen = sum(part.rows for part in parts), sum(part.seen for part in parts)
    return Scores(rows, estimates, seen, sum((part.notes for part in parts), ()))


def _score_chunk(
    shared: tuple[Mapper, Calibration | None, np.ndarray], chunk: tuple[Rows, np.ndarray]
) -> tuple[np.ndarray, Sums]:
    """The rows' positions, and the terms of each score that is a mean over rows."""
    (mapper, calibration, weights), (rows, hidden) = shared, chunk
    observed = ~np.isnan(rows.values)
    placement, prediction = mapper.round_trip(blind(mapper, rows))
    require_finite(rows, placement.position, prediction.mean)
    errors = (prediction.mean - rows.values) ** 2
    sums = {"mse": _sums(errors, observed), "relative_mse": _sums(errors * weights, observed)}
    sums |= _target_sums(rows, prediction)
    if (density := row_densities(mapper, calibration, blind(mapper, rows))) is not None:
        sums["test_log_likelihood"] = _sums(density[:, None], ~np.isnan(density[:, None]))
    guess = prediction
    if hidden.any():
        with_gaps = replace(rows, values=np.where(hidden, np.nan, rows.values))
        _, guess = mapper.round_trip(blind(mapper, with_gaps))
        require_finite(rows, guess.mean)
    errors = (guess.mean - rows.values) ** 2
    sums |= {"hidden_mse": _sums(errors, hidden), "relative_hidden_mse": _sums(errors * weights, hidden)}
    return placement.position, sums


def _sums(terms: np.ndarray, counted: np.ndarray) -> np.ndarray:
    return np.column_stack([np.where(counted, terms, 0).sum(axis=1), counted.sum(axis=1)])


def _target_sums(rows: Rows, prediction: Prediction) -> Sums:
    sums: Sums = {}
    for name in prediction.targets.keys() & rows.carried.keys():
        guess = prediction.targets[name]
        if guess.dtype == object:
            key = "target_accuracy"
            terms = guess == class_names(rows, name, set(guess))
        else:
            key, terms = "target_mse", (guess - rows.numbers(name)) ** 2
        counted = ~rows.gaps(name) & np.isfinite(prediction.mean).all(axis=1)
        sums[key] = sums.get(key, 0) + _sums(terms[:, None], counted[:, None])
    return sums


def _labeled_training(mapper: Mapper, label: str | None) -> Labeled:
    rows = mapper.record.carried_rows
    has_classes = label in rows.carried and holds_classes(rows, label, True)
    return Labeled.of(rows, label if has_classes else None, rows.values)


def _purity(mapper: Mapper, seed: int, leave_one_out: bool) -> dict[str, Estimate | None]:
    return metrics.label_agreement(_labeled_training(mapper, mapper.record.label), seed, leave_one_out)


def _neighbor_accuracy(mapper: Mapper, rows: Rows, positions: np.ndarray) -> Estimate | None:
    record = mapper.record
    known = _labeled_training(mapper, rows.label if rows.label in record.carried else record.label)
    return average(known.hits(Labeled.of(rows, rows.label, positions, known)))


def _shape_scores(
    rows: Rows, weights: np.ndarray, positions: np.ndarray, seed: int
) -> dict[str, Estimate | None]:
    """How well the map keeps neighborhoods, and distances."""
    if not positions.shape[1]:
        return {}
    usable = np.flatnonzero(np.isfinite(positions).all(axis=1))
    chosen = usable[metrics.sample(len(usable), metrics.TRUST_ROWS, seed)]
    values, positions = rows.values[chosen] * np.sqrt(weights), positions[chosen]
    kept = distances_kept(values, positions)
    return {
        "trustworthiness": metrics.trustworthiness(values, positions),
        "distances_kept": None if kept is None else Estimate(kept),
    }


def _present(estimates: dict[str, Estimate | None]) -> dict[str, Estimate]:
    return {key: estimate for key, estimate in estimates.items() if estimate is not None}
