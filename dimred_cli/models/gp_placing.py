"""How a GP model places new rows: where each starts, and what refines it."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from dimred_cli.fitting.embedding import Embedder
from dimred_cli.fitting.projection import COMPONENTS
from dimred_cli.gp.dynamics import Dynamics
from dimred_cli.gp.expression import is_local
from dimred_cli.gp.nearest import Index
from dimred_cli.gp.predictors import Predictor
from dimred_cli.gp.priors import Side
from dimred_cli.gp.solvers.exact import Exact
from dimred_cli.gp.solvers.neighbors import Neighbors
from dimred_cli.tables.rows import Rows

if TYPE_CHECKING:
    from dimred_cli.models.gp_model import GPModel

STARTS = 5
SCOUTED_ROWS = 400


def _or_empty(inputs: np.ndarray | None, rows: int) -> np.ndarray:
    return np.empty((rows, 0)) if inputs is None else inputs


class Placer:
    """Works in the model's own coordinates, on standardized cells."""

    def __init__(self, model: "GPModel") -> None:
        self.model, self.fit, self.points = model, model.fit, model.positions.mean

    @cached_property
    def embedder(self) -> Embedder:
        model, reach = self.model, self._reach()
        views = [
            (predictor, view.index)
            for predictor, view in zip(model.predictors, model.layout.views, strict=True)
        ]
        box = np.stack([self.points.min(0) - reach, self.points.max(0) + reach])
        scouts = [(scout or own[0], own[1]) for scout, own in zip(self._scouts(), views, strict=True)]
        return Embedder(views, scouts, reach, box, float(model.record.settings.prior == "normal"))

    def _reach(self) -> np.ndarray:
        """Along each dimension, the typical distance from a training row to its eighth nearest."""
        if not self.points.size:
            return np.empty(0)
        scaled = self.points / self.model.units
        some = scaled[:: len(scaled) // 32 + 1]
        spacing = np.median(np.linalg.norm(some - scaled[Index(scaled).nearest(some, 8)[:, -1]], axis=1))
        return np.minimum(max(spacing, 1e-6) * self.model.units, self.points.std(0) + 1e-6)

    def _scouts(self) -> Iterator[Predictor | None]:
        """An exact predictor's variance costs rows² at every step, so a local one tries the starts for it."""
        structure, params, data = self.fit.structure, self.fit.params, self.fit.data
        for view, own, block in zip(structure.views, params["views"], data.blocks, strict=True):
            if isinstance(view, Exact) and is_local(view.kernel) and len(data) > SCOUTED_ROWS:
                yield Neighbors(view.kernel, view.columns).predictor(own, self.model.inputs, block)
            else:
                yield None

    @cached_property
    def weights(self) -> np.ndarray:
        """Each view counts as it does in the likelihood."""
        weights = np.empty(self.model.raw.shape[1])
        for view, params in zip(self.model.layout.views, self.fit.params["views"], strict=True):
            weights[view.columns] = np.mean(params["noise"]) ** -0.5
        return weights / weights.max()

    @cached_property
    def _by_cells(self) -> Index:
        cells, inputs = self.model.training_cells, self.fit.data.side.inputs
        if len(self.fit.data.blocks) == 1 and inputs is None:
            return Index(cells)
        return Index(np.hstack([cells * self.weights, _or_empty(inputs, len(cells))], dtype=cells.dtype))

    @cached_property
    def _by_components(self) -> Index:
        return Index(self.model.sketch.apply(self.fit.data.blocks[0].values).astype(np.float32))

    def _nearest_rows(self, cells: np.ndarray, inputs: np.ndarray, complete: bool) -> np.ndarray:
        """(rows, starts): the training rows at whose positions to start."""
        if complete and self.model.atlas:
            return self.model.atlas.nearest(cells)[:, None]
        if (
            complete
            and cells.shape[1] > 2 * COMPONENTS
            and len(self.fit.data.blocks) == 1
            and not inputs.size
        ):
            return self._by_components.nearest(self.model.sketch.apply(cells), STARTS)
        queries = np.hstack([cells * self.weights, inputs])
        return self._by_cells.nearest(
            np.nan_to_num(queries), STARTS, None if complete else ~np.isnan(queries)
        )

    def roots(self, points: np.ndarray, cells: np.ndarray, inputs: np.ndarray | None) -> np.ndarray:
        """Square roots of Laplace covariances. No row is less certain than the map is wide."""
        if not points.size:
            return np.empty((*points.shape, points.shape[1]))
        own = self.model.positions.variance
        spread = np.sqrt(self.points.var(0) + (0 if own is None else own.mean(0))) + 1e-12
        precision = self.embedder.precisions(points, cells, _or_empty(inputs, len(points)))
        precision *= np.outer(spread, spread)
        values, vectors = np.linalg.eigh(np.nan_to_num(precision + precision.mT) / 2)
        return spread[:, None] * vectors / np.sqrt(values.clip(1))[:, None]

    def _in_sequence(
        self, prior: Dynamics, rows: Rows, side: Side, points: np.ndarray, cells: np.ndarray
    ) -> np.ndarray:
        """A sequence with no data at all is read as more times of the training sequence that has its name."""
        from dimred_cli.fitting.sequences import smooth

        model, training = self.model, self.fit.data.side
        record, names = model.record, model.layout.sequence_names(rows)
        held = Rows(record.positions, (), record.carried, notation=record.notation).take(model.fitted)
        known = model.layout.sequence_names(held)
        unknown = np.isnan(points[:, 0])
        bare = ~np.isin(names, names[~unknown])
        anchors = np.isin(known, names[bare]) & (model.layout.time is not None)
        usable = ~bare | np.isin(names, known[anchors])
        if not usable.any():
            return points
        codes = np.unique(np.concatenate([names[usable], known[anchors]]), return_inverse=True)[1]
        joint = Side(times=np.concatenate([side.times[usable], training.times[anchors]]), sequences=codes)
        params = self.fit.params["priors"][self.fit.structure.priors.index(prior)]
        arrays = prior.prepare_new(params, model.positions, training, joint)
        guess = np.vstack([points[usable], self.points[anchors]])
        guess = prior.extend(guess, np.isnan(guess[:, 0]), joint, arrays)
        inputs = _or_empty(side.inputs, len(rows))[usable]
        points[usable] = smooth(
            self.embedder, prior, params, arrays, guess, cells[usable], inputs, codes[: usable.sum()]
        )
        return points

    def _has_data(self, cells: np.ndarray) -> np.ndarray:
        # An encoder never sees the targets.
        width = len(self.model.record.columns) if self.model.encoder else None
        return ~np.isnan(cells[:, :width]).all(1)

    def alone(self, cells: np.ndarray, inputs: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
        """Each row by its own cells; and their log densities, if those came for free."""
        model = self.model
        seen = self._has_data(cells)
        observed = _or_empty(inputs, len(cells))
        points = np.full((len(cells), self.points.shape[1]), np.nan)
        log_density = np.full(len(cells), np.nan)
        if not (points.size and seen.any()):
            return points, None
        if model.encoder:
            points[seen] = model.encoder.positions(model.sketch.apply(cells[seen]), self.fit.params["latent"])
            return points, None
        gaps = np.isnan(cells).any(1)
        for rows, complete in ((~gaps, True), (gaps & seen, False)):
            if rows.any():
                own = cells[rows], observed[rows]
                starts = self.points[self._nearest_rows(*own, complete)]
                points[rows], log_density[rows] = self.embedder.place(starts, *own)
        return points, log_density

    def place(
        self, rows: Rows, cells: np.ndarray, std: bool, density: bool
    ) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        """Positions, log densities and roots of covariances, with NaN for a row that cannot be placed."""
        side = self.model.layout.side(rows)
        seen = self._has_data(cells)
        inputs = _or_empty(side.inputs, len(rows))
        dims = self.points.shape[1]
        points, log_density = self.alone(cells, side.inputs)
        for prior in self.fit.structure.priors:
            if isinstance(prior, Dynamics) and len(rows):
                points = self._in_sequence(prior, rows, side, points, cells)
                log_density = None

        roots = None
        if density and log_density is None:
            log_density = np.full(len(rows), np.nan)
            if seen.any():
                log_density[seen] = self.embedder.log_density(points[seen], cells[seen], inputs[seen])
        if std:
            roots = np.full((len(rows), dims, dims), np.nan)
            placed = ~np.isnan(points).any(1)
            if placed.any():
                roots[placed] = self.roots(points[placed], cells[placed], inputs[placed])
        return points, log_density if density else None, roots
