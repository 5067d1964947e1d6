"""Raw counts, such as of genes in cells, as the few components that are modeled in their place."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from dimred_cli.errors import DimredError
from dimred_cli.numerics.blocks import row_blocks
from dimred_cli.options.settings import Settings
from dimred_cli.pca.projection import Projection
from dimred_cli.tables.rows import Rows
from dimred_cli.wording import listed

GENES = 2000
# Components below the edge of the noise still hold rare kinds of row, whose few cells add little variance.
COMPONENTS = 50
# With fewer rows to each component, the last would only hold those rows' own noise.
LEAST_COMPONENTS, ROWS_PER_COMPONENT = 10, 40
SAMPLE = 10_000  # rows from which the columns and axes are chosen
BINS = 20  # of columns with like means, among which variances are compared


def looks_like_counts(values: np.ndarray) -> bool:
    """Whether a table is many columns of whole numbers from 0, a few of them far higher than most, unlike pixels."""
    values = values[:200]
    if values.shape[1] < 500 or not (np.nan_to_num(values) % 1 == 0).all() or np.nanmin(values) < 0:
        return False
    highest = np.fmax.reduce(values)
    return bool(np.nanquantile(highest, 0.999) > 5 * np.nanmedian(highest[highest > 0]))


def _places(names: Sequence[str], among: Sequence[str]) -> np.ndarray:
    """Where each name is ``among`` the others, or -1."""
    place = {name: index for index, name in enumerate(among)}
    return np.array([place.get(name, -1) for name in names])


def _logs(counts: Any, depths: np.ndarray, depth: float) -> Any:
    """log(1 + count), as if every row had a total of ``depth``. A sparse matrix stays sparse."""
    from scipy.sparse import csr_array

    cells = np.repeat(depth / np.where(depths > 0, depths, 1), np.diff(counts.indptr))
    cells *= counts.data
    return csr_array((np.log1p(cells, out=cells), counts.indices, counts.indptr), counts.shape)


def _most_variable(logs: Any, batches: np.ndarray, most: int) -> np.ndarray:
    """
    The ``most`` highly variable columns: by dispersion within batches, relative to columns of about the same mean.
    By the variance alone, abundant columns would crowd out the faint ones that mark a rare kind of row.
    """
    count, width = logs.shape
    means, variances = logs.sum(0) / count, np.bincount(logs.indices, logs.data**2, width) / count
    for batch, size in zip(*np.unique(batches, return_counts=True), strict=True):
        batch_means = means if size == count else logs[batches == batch].sum(0) / size
        variances -= size / count * batch_means**2
    excess = np.full(len(means), -np.inf)
    varying = np.flatnonzero(variances > 1e-9)
    for alike in np.array_split(varying[means[varying].argsort()], min(BINS, len(varying) // 50 + 1)):
        if len(alike):
            dispersions = variances[alike] / means[alike]
            excess[alike] = dispersions / np.median(dispersions)
    return np.sort(np.argsort(-excess, kind="stable")[: min(most, len(varying))])


@dataclass(frozen=True)
class CountCoding:
    """
    The fitted way from raw counts to principal components of the ``chosen`` columns.
    All ``columns`` add to a row's depth, and ``shares`` is each one's part of the training counts.
    """

    columns: tuple[str, ...]
    shares: np.ndarray
    depth: float  # the median row's total
    chosen: np.ndarray
    projection: Projection
    left_out: np.ndarray  # the variance of each chosen column that the components do not hold

    @classmethod
    def measure(cls, rows: Rows, batches: np.ndarray, among: np.ndarray, settings: Settings) -> Self:
        """The coding of the sparse rows of the mask ``among``. ``batches`` has each row's batch."""
        counts: Any = rows.values
        filled = np.flatnonzero(among & ~rows.is_empty)
        sample = np.sort(np.random.default_rng(0).permutation(filled)[:SAMPLE])
        counts = counts[sample]
        depths = counts.sum(1, dtype=float)
        logs = _logs(counts, depths, float(np.median(depths))) if len(sample) > 2 else None
        if logs is None or len(chosen := _most_variable(logs, batches[sample], settings.genes or GENES)) < 2:
            raise DimredError(
                "--counts needs at least 3 rows with counts, and 2 columns whose share of a row varies"
            )
        cells = logs[:, chosen].toarray()
        suited = int(np.clip(len(cells) // ROWS_PER_COMPONENT, LEAST_COMPONENTS, COMPONENTS))
        projection = Projection.fit(cells, min(settings.components or suited, len(cells) - 1))
        left_out = (cells.var(0, dtype=float) - projection.axes**2 @ projection.variances).clip(0)
        return cls(
            rows.columns, counts.sum(0) / depths.sum(), float(np.median(depths)), chosen, projection, left_out
        )

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns[place] for place in self.chosen)

    @property
    def units(self) -> str:
        return f"log(1 + count) at a depth of {self.depth:,.0f} counts a row"

    @property
    def variance_share(self) -> float:
        """How much of the chosen columns' variance the components hold."""
        held = self.projection.variances.sum()
        return float(held / (held + self.left_out.sum()))

    def places_of(self, columns: tuple[str, ...]) -> np.ndarray:
        """Where each of a table's ``columns`` is among these."""
        return _places(columns, self.columns)

    def observed_share(self, columns: tuple[str, ...]) -> float:
        """How much of the components' variance lies in those chosen columns that are among ``columns``."""
        variances = self.projection.axes**2 @ self.projection.variances
        return float(variances[np.isin(self.chosen, self.places_of(columns))].sum() / variances.sum())

    def _logged(self, rows: Rows) -> tuple[np.ndarray, Any]:
        """Which of the chosen columns the rows have, and the logarithms in those. The depth allows for the others."""
        counts: Any = rows.values
        places = _places(self.columns, rows.columns)
        present = places[self.chosen] >= 0
        if not present.any():
            raise DimredError(f"the rows have none of the columns that the model uses: {listed(self.names)}")
        depths = counts.sum(1, dtype=float) / max(self.shares[places >= 0].sum(), 1e-12)
        return present, _logs(counts[:, places[self.chosen][present]], depths, self.depth)

    def logs(self, rows: Rows) -> np.ndarray:
        """The rows' own cells in the chosen columns, in ``units``. Columns that they lack are gaps."""
        present, logs = self._logged(rows)
        values = np.full((len(rows), len(present)), np.nan)
        values[:, present] = logs.toarray()
        values[rows.is_empty] = np.nan
        return values

    def apply(self, rows: Rows) -> Rows:
        """The rows' components. Columns that they lack are gaps, and a row with no counts is empty."""
        values = np.empty((len(rows), len(self.projection.variances)))
        for block in row_blocks(len(rows), 1, SAMPLE):
            present, logs = self._logged(rows.take(block))
            center, axes = self.projection.center[present], self.projection.axes[present]
            if not present.all():  # the posterior mean, given the others
                ridge = np.diag(self.left_out.mean() / (self.projection.variances + 1e-12) + 1e-9)
                axes = np.linalg.solve(axes.T @ axes + ridge, axes.T).T
            values[block] = logs @ axes - center @ axes
        values[rows.is_empty] = np.nan
        return replace(
            rows, values=values, columns=tuple(f"component{i + 1}" for i in range(values.shape[1]))
        )

    def restore(self, mean: np.ndarray, std: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
        """Components and their deviations as those of the chosen columns, in ``units``."""
        deviations = None if std is None else np.sqrt(std**2 @ self.projection.axes.T**2 + self.left_out)
        return self.smoothed(mean), deviations

    def smoothed(self, components: np.ndarray, columns: np.ndarray | slice = slice(None)) -> np.ndarray:
        """What the ``components`` give in some of the chosen columns."""
        return (components @ self.projection.axes[columns].T + self.projection.center[columns]).clip(0)
