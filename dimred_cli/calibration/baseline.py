"""What the training rows are like as a whole, for telling drift: the moments of a few features of each column."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dimred_cli.calibration.asked import Asked
from dimred_cli.calibration.dependence import faint_stretch
from dimred_cli.calibration.moments import Moments, centered_columns
from dimred_cli.calibration.relations import Predicted, Relations, recentered
from dimred_cli.columns.classes import unseen_cells
from dimred_cli.columns.preparation import Preparation
from dimred_cli.mappers.base import Mapper
from dimred_cli.tables.rows import NamedArrays, Rows

# The cells of a large table that are sampled, and the bounds on the sample's rows. A fit samples fewer, since most
# models are never asked about drift.
CELLS, FIT_CELLS, LEAST_ROWS, MOST_ROWS = 4_000_000, 1_000_000, 200, 20_000
DEPTH = "total counts"


def most_rows(width: int, cells: int = CELLS) -> int:
    return int(np.clip(cells // width, LEAST_ROWS, MOST_ROWS))


def sample_by_unit(units: np.ndarray, most: int) -> np.ndarray:
    """The numbers of ``most`` rows at random, in the order of their ``units``."""
    chosen = np.random.default_rng(0).permutation(len(units))[:most]
    return chosen[units[chosen].argsort(kind="stable")]


def drift_cells(preparation: Preparation, asked: Asked, of_counts: bool) -> Rows:
    """The prepared rows with their carried columns or, ``of_counts``, each one's total and its own modeled cells."""
    own, ready, _ = asked
    if not of_counts:
        return replace(own, values=ready.values, columns=ready.columns)
    cells = preparation.own_cells(own)
    values = np.column_stack([own.values.sum(1), cells.values])
    return replace(cells, values=values, columns=(DEPTH, *cells.columns))


def _quantiles(columns: np.ndarray, share: float) -> np.ndarray:
    """A quantile of each of the (columns, rows), which are sorted in place. ``np.nanquantile`` is far slower."""
    columns.sort()
    return columns[np.arange(len(columns)), (share * (~np.isnan(columns)).sum(1)).astype(int)]


def class_blocks(cells: Rows) -> list[slice]:
    """Where each category's indicators are."""
    sizes = [len(classes) for classes in cells.categories.values()]
    ends = len(cells.columns) - sum(sizes) + np.cumsum(sizes, dtype=int)
    return [slice(end - size, end) for end, size in zip(ends.tolist(), sizes, strict=True)]


@dataclass(frozen=True)
class Tally:
    """Some rows' ``moments`` for each of the ``KINDS`` of feature, and the ``figures`` that a user is shown of them."""

    moments: tuple[Moments, ...]
    figures: NamedArrays
    # (2, columns): the means of the levels and of their predictions, in the training deviations
    centers: np.ndarray

    KINDS = ("gaps", "unseen", "level", "spread", "relation", "offset")

    @classmethod
    @np.errstate(over="ignore")
    def of(
        cls,
        cells: Rows,
        levels: np.ndarray,
        units: np.ndarray,
        unseen: np.ndarray,
        pairs: Predicted,
        paired_units: np.ndarray,
        fit: np.ndarray,
    ) -> Self:
        gaps = np.isnan(cells.values)
        for block in class_blocks(cells):  # a category's first indicator speaks for its gaps
            gaps[:, block.start + 1 : block.stop] = False
        spreads = np.where(cells.is_indicator, np.nan, np.abs(levels))
        moments = [Moments.of(features, units) for features in (gaps, unseen, levels, spreads)]
        moments += [Moments.of(features, paired_units) for features in pairs.features(fit)]
        _, means, deviations = centered_columns(cells.values)
        figures = [moments[0].means, moments[1].means, means, deviations, pairs.fit[2]]
        return cls(tuple(moments), dict(zip(cls.KINDS, figures, strict=False)), pairs.means * fit[:2])

    def _about(self, centers: np.ndarray, fit: np.ndarray) -> Tally:
        """The tally with its relations taken about other ``centers``."""
        *plain, relation, offset = self.moments
        relation, correlations = recentered(relation, self.figures["relation"], self.centers - centers, fit)
        return Tally((*plain, relation, offset), self.figures | {"relation": correlations}, centers)

    def mixed(self, other: Tally, share: float, fit: np.ndarray) -> Tally:
        """The tally of a table of which the ``other`` stands for this ``share`` of the rows."""
        mine, theirs = (tally.moments[2].counts / tally.moments[0].counts for tally in (self, other))
        of_cells = share * theirs / (share * theirs + (1 - share) * mine).clip(1e-9)
        shares = dict.fromkeys(self.KINDS, of_cells) | {"gaps": share, "unseen": share}
        centers = self.centers + of_cells * (other.centers - self.centers)
        first, second = self._about(centers, fit), other._about(centers, fit)
        moments = tuple(map(Moments.mixed, first.moments, second.moments, shares.values(), strict=True))
        figures = {
            name: one + shares[name] * (second.figures[name] - one) for name, one in first.figures.items()
        }
        apart = sum((other.figures[name] - self.figures[name]) ** 2 for name in ("level", "spread"))
        figures["spread"] = np.sqrt(figures["spread"] ** 2 + of_cells * (1 - of_cells) * apart)
        return Tally(moments, figures, centers)


@dataclass(frozen=True)
class Baseline:
    """
    A cell's *level* is asinh((cell − center) / scale), so that no wild cell or long tail decides a test. Half the
    units give the ``relations``, and the other half their ``fit``. No row can be told from any of this.
    """

    centers: np.ndarray
    scales: np.ndarray
    relations: Relations
    fit: np.ndarray
    training: Tally
    stretch: int | None = None  # the rows of a unit, in a series that is too faint for the calibration
    of_counts: bool = False  # its columns are those of counts, and not their components

    @classmethod
    def measure(cls, cells: Rows, units: np.ndarray) -> Self:
        """The baseline of a sample of the training rows, which are in the order of their ``units``."""
        # Rows that an update added may have classes that the model lacks.
        cells, unseen = _with_unseen(cells)
        values, blocks = cells.values, class_blocks(cells)
        apart = values.T.copy()
        centers = np.nan_to_num(_quantiles(apart, 0.5))
        np.abs(apart - centers[:, None], out=apart)
        apart[apart == 0] = np.nan
        scales = _quantiles(apart, 0.75)
        # A constant column may differ by rounding.
        scales = np.where(np.isnan(scales), 1e-3 * np.maximum(np.abs(centers), 1), scales)
        _, starts, places = np.unique(units, return_index=True, return_inverse=True)
        levels, checks = _levels(values, centers, scales), places % 2 == 0
        relations = Relations.measure(levels[~checks])
        fit = (pairs := relations.pairs(levels[checks], blocks)).fit
        # A new row brings a new class about as often as a unit has been alone in having one.
        for block in blocks:
            members = values[:, block] == 1
            unseen[:, block.start] |= members[:, np.logical_or.reduceat(members, starts).sum(0) == 1].any(1)
        tally = Tally.of(cells, levels, units, unseen, pairs, units[checks], fit)
        return cls(centers, scales, relations, fit, tally)

    def tally(self, cells: Rows, units: np.ndarray) -> Tally:
        """The tally of new rows, which are in the order of their ``units``."""
        cells, unseen = _with_unseen(cells)
        levels = _levels(cells.values, self.centers, self.scales)
        pairs = self.relations.pairs(levels, class_blocks(cells))
        return Tally.of(cells, levels, units, unseen, pairs, units, self.fit)


def _with_unseen(cells: Rows) -> tuple[Rows, np.ndarray]:
    """The cells with zeros, not gaps, for a class that the model lacks, and a mask of its first indicator."""
    values, unseen = cells.values.copy(), np.zeros(cells.values.shape, bool)
    for name, block in zip(cells.categories, class_blocks(cells), strict=True):
        if name in cells.carried:
            unseen[:, block.start] = unseen_cells(cells, name)
            values[unseen[:, block.start], block] = 0
    return replace(cells, values=values), unseen


@np.errstate(over="ignore")
def _levels(values: np.ndarray, centers: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return np.arcsinh(((values - centers) / scales).astype(np.float32).clip(-1e30, 1e30))


def units_for_drift(count: int, units: np.ndarray | None, stretch: int | None) -> np.ndarray:
    """The units of so many rows: the calibration's, unless a baseline has its own ``stretch``."""
    return np.arange(count) // (stretch or 1) if stretch or units is None else units


def _sample(
    preparation: Preparation, asked: Asked, units: np.ndarray, of_counts: bool, most: int
) -> tuple[Rows, np.ndarray]:
    """The ``drift_cells`` and the units of a sample of the rows."""
    chosen = sample_by_unit(units, most_rows(len(preparation.restored_columns(asked.ready.columns)), most))
    cells = drift_cells(preparation, Asked(asked.own.take(chosen), asked.ready.take(chosen)), of_counts)
    return replace(cells, values=cells.values.astype(float, copy=False)), units[chosen]


def _reads_counts(preparation: Preparation, rows: Rows) -> bool:
    """Whether drift is told by the columns of counts. Batches can be taken out of their components alone."""
    return rows.is_sparse and preparation.batches is None


def training_baseline(
    preparation: Preparation, training: Asked, units: np.ndarray | None, cells: int = CELLS
) -> Baseline:
    """The baseline of all the ``training`` rows, which have the calibration's ``units``."""
    stretch, of_counts = None, _reads_counts(preparation, training.own)
    if units is None or 2 * units.max() >= len(units):  # at most some repeats are known to belong together
        stretch = faint_stretch(drift_cells(preparation, training, False))
    units = units_for_drift(len(training.own), units, stretch)
    sample = _sample(preparation, training, units, of_counts, cells)
    return replace(Baseline.measure(*sample), stretch=stretch, of_counts=of_counts)


def stored_baseline(
    mapper: Mapper, preparation: Preparation, training: Asked, units: np.ndarray | None
) -> Baseline | None:
    """The baseline to save in a model, or ``None`` if it can be computed later from the cells that the model holds."""
    is_needed = not mapper.holds_rows or _reads_counts(preparation, training.own)
    return training_baseline(preparation, training, units, FIT_CELLS) if is_needed else None


def grown_baseline(
    old: Baseline, preparation: Preparation, added: Asked, units: np.ndarray | None, count: int
) -> Baseline:
    """A stored baseline once rows are ``added``. There are then ``count`` rows, with the calibration's ``units``."""
    own = units_for_drift(count, units, old.stretch)[-len(added.own) :]
    tally = old.tally(*_sample(preparation, added, own, old.of_counts, FIT_CELLS))
    return replace(old, training=old.training.mixed(tally, len(own) / count, old.fit))
