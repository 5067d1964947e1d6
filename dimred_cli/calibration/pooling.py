"""
The calibration of a model that has been given more rows. What a fold of those says is pooled with what the earlier
held-out rows said, each by its part of the table, so a batch of one kind of row does not speak for all.
"""

from dataclasses import astuple, replace

import numpy as np

from dimred_cli.calibration.asked import Asked
from dimred_cli.calibration.bars import column_widths
from dimred_cli.calibration.calibrate import fold_signals, target_widths
from dimred_cli.calibration.density import measure_factors
from dimred_cli.calibration.folds import Fold
from dimred_cli.calibration.judging import map_signals, oddest_cells
from dimred_cli.calibration.neighbors import RowNeighbors
from dimred_cli.calibration.oddness import OddnessScale
from dimred_cli.calibration.quality import map_quality
from dimred_cli.calibration.splits import MOST_HELD
from dimred_cli.calibration.stored import Calibration, ColumnSummary, MapScores, Quality
from dimred_cli.calibration.votes import Votes
from dimred_cli.columns.preparation import Preparation
from dimred_cli.mappers.base import Mapper
from dimred_cli.tables.rows import Rows


def with_training_rows(
    old: Calibration, before: Mapper, mapper: Mapper, preparation: Preparation, added: Asked
) -> Calibration:
    """The calibration with what it keeps for each training row and class column extended to those of ``mapper``."""
    votes = dict(zip(before.class_columns, old.votes, strict=True))
    new = replace(old, votes=tuple(votes.get(name, Votes()) for name in mapper.class_columns))
    ready, signals = added.ready, {}
    if old.profiles and preparation.counts:
        profiles, pools = old.profiles.with_rows(preparation.counts, added.own, ready.values)
        signals = profiles.signals(preparation.counts, added.own, ready.values, pools)
        joined = {
            name: np.concatenate([cells, signals[name]]) for name, cells in old.training_signals.items()
        }
        new = replace(new, profiles=profiles, training_signals=joined)
    if old.training_oddness is not None:
        positions = mapper.record.positions[-len(ready) :]
        back = mapper.reconstruct(Rows(positions, ())).mean
        novelty = old.oddness.novelty(map_signals(mapper, ready, positions, back, old.misfit_gains) | signals)
        found = np.column_stack([novelty, oddest_cells(old.columns, old.misfit_gains, ready.values, back)[0]])
        new = replace(new, training_oddness=np.vstack([old.training_oddness, found], dtype=np.float32))
    return new


def with_summary(old: Calibration, mapper: Mapper, examples: Rows) -> Calibration:
    """The calibration with the columns as they are in these ``examples`` of all the training rows."""
    columns, factors = ColumnSummary.of(mapper, examples), old.density_factors
    if factors is not None:
        every = np.full(len(columns.means), np.median(factors))
        every[old.columns.varies] = factors
        factors = every[columns.varies]
    return replace(old, columns=columns, density_factors=factors)


def _among_more_rows(scale: OddnessScale, before: Mapper, after: RowNeighbors) -> OddnessScale:
    """The scale for a denser table: its usual distance shrinks as the earlier rows' neighbor distances have."""
    some = before.record.shuffled_rows[:MOST_HELD]
    then, now = (near.distances(some) for near in (RowNeighbors(before, after.units), after))
    distance, *others = scale.signals
    change = 2 * np.log((now + 1e-15) / (then + 1e-15)).clip(-1, 1).mean()
    return replace(scale, signals=(replace(distance, trend=np.polyadd(distance.trend, [change])), *others))


def _pooled_quality(old: Quality | None, new: Quality | None, share: float, rows: int) -> Quality | None:
    def mixed(first: MapScores | None, second: MapScores | None) -> MapScores | None:
        if first is None or second is None:
            return first
        pairs = zip(astuple(first), astuple(second), strict=True)
        return MapScores(*(a if b is None else b if a is None else a + share * (b - a) for a, b in pairs))

    if old is None or new is None:
        return old
    return Quality(rows, mixed(old.map, new.map) or old.map, mixed(old.pca, new.pca), old.held_out)


def pooled(old: Calibration, before: Mapper, fold: Fold, share: float) -> Calibration:
    """
    The calibration in which the ``fold`` stands for this ``share`` of the table, though none of its rows counts for
    more than an earlier one. The ``old`` one has the units of all the rows, and is otherwise that of ``before``.
    """
    mapper, names, held = fold.mapper, fold.mapper.record.columns, len(fold.rows)
    share = min(share, held / (held + old.rows))
    rows = min(round(1 / ((1 - share) ** 2 / old.rows + share**2 / held)), max(old.rows, MOST_HELD))

    def blend(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.sqrt((1 - share) * first**2 + share * second**2)

    errors, expected = fold.prediction.mean - fold.asked.ready.values, mapper.expected_widths
    measured = column_widths(errors, expected * fold.prediction.std, old.widths / expected) * expected
    widths = blend(old.widths, measured)
    found = target_widths([fold], list(old.target_widths))
    targets = {name: float(blend(one, found.get(name, one))) for name, one in old.target_widths.items()}
    gaps = tuple(
        replace(
            kind,
            plain=replace(kind.plain, widths=kind.plain.widths * widths / old.widths),
            filled=replace(kind.filled, widths=kind.filled.widths * widths / old.widths),
        )
        for kind in old.gaps
    )
    scale = _among_more_rows(old.oddness, before, fold.neighbors) if mapper.holds_rows else old.oddness
    factors, label = old.density_factors, mapper.record.label
    quality = old.quality and map_quality([fold], label if label in mapper.class_columns else None)
    if factors is not None:
        factors = blend(factors, measure_factors([fold], names, old.columns))
    return replace(
        old,
        rows=rows,
        widths=widths,
        target_widths=targets,
        gaps=gaps,
        oddness=scale.pooled(fold_signals(fold, names, old.misfit_gains), share, rows),
        density_factors=factors,
        quality=_pooled_quality(old.quality, quality, share, rows),
    )
