"""How good a map is on held-out rows, beside PCA with as many dimensions."""

from collections.abc import Callable, Sequence

import numpy as np

from dimred_cli.calibration.asked import Asked
from dimred_cli.calibration.folds import Fold, hidden_trials, own_cells
from dimred_cli.calibration.gaps import MOST_REPEATS
from dimred_cli.calibration.labeled import Labeled
from dimred_cli.calibration.stored import MapScores, Quality
from dimred_cli.columns.hiding import HIDDEN_SHARE
from dimred_cli.mappers.linear.fit import rough_projector
from dimred_cli.numerics.shape import distances_kept
from dimred_cli.tables.rows import Rows

# A narrow table's rows have cells hidden several times over, until about so many are.
HIDDEN_CELLS, MOST_TRIALS = 1000, 1000

Trip = Callable[[Rows], tuple[np.ndarray, np.ndarray]]  # from prepared rows to their positions and back


def _squares(fold: Fold, asked: Asked, back: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The squared errors of ``back`` in the user's columns, where ``truth`` has a cell, and those of the means."""
    gains = 1 if fold.preparation.counts else fold.columns.gains
    guesses = (
        fold.preparation.restore(guess, None, asked.moves)[0] for guess in (back, fold.columns.means[None])
    )
    counted = np.isfinite(back).all(1, keepdims=True)
    return np.array([np.nansum(((truth - guess) * gains) ** 2 * counted) for guess in guesses])


def _hidden_squares(fold: Fold, trips: Sequence[Trip], count: int) -> np.ndarray:
    """(trips, 2): ``_squares`` of cells that are hidden in ``count`` of the fold's rows."""
    count = int(
        np.clip(
            count, len(fold.rows), len(fold.rows) * (MOST_REPEATS if fold.mapper.places_rows_alone else 1)
        )
    )
    rows, total = fold.rows.take(np.resize(np.arange(len(fold.rows)), count)), np.zeros((len(trips), 2))
    for asked, truth in hidden_trials(fold.mapper, fold.preparation, rows):
        total += [_squares(fold, asked, trip(asked.ready)[1], truth) for trip in trips]
    return total


def _scores(fold: Fold, label: str | None, count: int) -> list[np.ndarray]:
    """For the fold's map and any rival, (4, 2): each of ``MapScores`` as two sums."""

    def ours(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        placement, prediction = fold.mapper.round_trip(rows)
        return placement.position, prediction.mean

    ready, trips = fold.asked.ready, [ours]
    maps = [(fold.placement.position, fold.prediction.mean, fold.known_positions)]
    if fold.mapper.holds_rows:
        pca = rough_projector(fold.known.values, fold.mapper.scaling_of_columns, fold.mapper.dims)
        trips.append(lambda rows: pca.round_trip(rows.values))
        maps.append((*pca.round_trip(ready.values), pca.round_trip(fold.known.values)[0]))
    found = []
    for (positions, back, known_positions), hidden in zip(
        maps, _hidden_squares(fold, trips, count), strict=True
    ):
        # Both maps are asked about the same rows, and find neighbors among the same others.
        known = Labeled.of(fold.known, label, known_positions)
        hits = known.hits(Labeled.of(fold.rows, label, positions, known))
        kept = distances_kept(ready.values * fold.columns.gains, positions)
        whole = _squares(fold, fold.asked, back, own_cells(fold.mapper, fold.preparation, fold.rows))
        found.append(np.array([hidden, whole, (hits.sum(), len(hits)), (kept or 0, kept is not None)], float))
    return found


def map_quality(folds: Sequence[Fold], label: str | None) -> Quality | None:
    """
    The scores of the folds' maps, and of PCA for a GP model. ``None`` where a row's trip does not rest on the map
    alone: observed inputs add to it, and correlated outputs see the very cells that they predict.
    """
    settings = folds[0].mapper.record.settings
    if settings.inputs or settings.correlates_outputs:
        return None
    count = int(min(HIDDEN_CELLS / HIDDEN_SHARE / len(folds[0].rows.columns), MOST_TRIALS)) // len(folds)
    found = []
    for sums in np.sum([_scores(fold, label, count) for fold in folds], axis=0):
        hidden, whole, accuracy, distances = (float(part / total) if total else None for part, total in sums)
        if whole is None:
            return None
        found.append(MapScores(None if hidden is None else 1 - hidden, 1 - whole, accuracy, distances))
    return Quality(
        sum(len(fold.rows) for fold in folds), found[0], found[1] if len(found) > 1 else None, True
    )
