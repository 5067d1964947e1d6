"""A fitted GP model: its parts, and the way between them and the data's own units."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from dimred_cli.errors import DimredError
from dimred_cli.fitting.atlas import Atlas
from dimred_cli.fitting.device import scope
from dimred_cli.fitting.encoder import Encoder
from dimred_cli.fitting.run import Fit
from dimred_cli.gp.arrays import Params
from dimred_cli.gp.objective import with_observed
from dimred_cli.gp.predictors import Basis, Predictor, Stacked
from dimred_cli.gp.solvers.base import Block, Inputs
from dimred_cli.models import gp_state, gp_summary
from dimred_cli.models.base import Model, Placement, Prediction, Record, with_empty_rows
from dimred_cli.models.gp_filling import Filler, Moments
from dimred_cli.models.gp_layout import TARGETS, Layout, places
from dimred_cli.models.gp_parts import Sketch, standardize
from dimred_cli.models.gp_placing import Placer
from dimred_cli.models.scaling import row_blocks
from dimred_cli.tables.rows import Rows

FARTHEST = 1e12  # its square must fit in float32


@dataclass(eq=False)
class GPModel(Model):
    """``raw`` holds the training rows that had anything observed, with the targets' cells after the columns."""

    record: Record
    layout: Layout
    raw: np.ndarray
    fitted: np.ndarray  # which of the record's rows those are
    fit: Fit
    sketch: Sketch
    encoder: Encoder | None = None
    saved_bases: list[Params] | None = None
    atlas: Atlas | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {"record": self.record, "state": self.state()}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update(vars(self.from_state(saved["record"], saved["state"])))

    @property
    def side_columns(self) -> tuple[str, ...]:
        layout = self.layout
        return tuple(name for name in (*layout.targets, *layout.inputs, layout.time, layout.sequence) if name)

    @property
    def target_columns(self) -> tuple[str, ...]:
        return tuple(self.layout.targets)

    @property
    def optional_columns(self) -> tuple[tuple[str, ...], ...]:
        names = np.array(self.record.columns, object)
        if not self.dims:
            return tuple((name,) for name in names)
        views = tuple(tuple(names[view.columns]) for view in self.layout.views if view.name != TARGETS)
        return views if len(views) > 1 or self.layout.time else ()  # a time alone can place a row

    @property
    def places_rows_alone(self) -> bool:
        return self.layout.time_step is None

    @property
    def dense_rows(self) -> int:
        return len(self.raw) if self.fit.structure.views[0].kind == "exact" else 0

    @property
    def training_values(self) -> np.ndarray:
        return with_empty_rows(self.raw[:, : len(self.record.columns)], self.fitted)

    @cached_property
    def positions(self) -> Inputs:
        """In the model's own coordinates, which ``units`` turn into the map's."""
        return self.fit.structure.positions(self.fit.params, self.fit.data.side)

    @cached_property
    def inputs(self) -> Inputs:
        return self.fit.structure.inputs(self.fit.params, self.fit.data.side)

    @cached_property
    def view_units(self) -> list[np.ndarray]:
        """For each view, the lengthscale of every latent dimension."""
        structure, params, dims = self.fit.structure, self.fit.params, self.positions.mean.shape[1]
        if layers := structure.latent.layers:
            return [layers[0].units(params["latent"]["layers"][0]["map"], dims)] * len(structure.views)
        views = zip(structure.views, params["views"], strict=True)
        return [view.units(own, self.inputs.mean.shape[1])[:dims] for view, own in views]

    @cached_property
    def units(self) -> np.ndarray:
        return np.min(self.view_units, axis=0)

    @cached_property
    def maps(self) -> list[Any]:
        """A predictor for each hidden layer, from the top down, and then for each view."""
        structure, params = self.fit.structure, self.fit.params
        maps: list[tuple] = []  # each one's solver, parameters, inputs and outputs
        for depth, solver in enumerate(structure.latent.layers):
            above, below = structure.latent.stack(params["latent"])[depth : depth + 2]
            maps.append((solver, params["latent"]["layers"][depth]["map"], above, Block(below.mean)))
        for view, own, block in zip(structure.views, params["views"], self.fit.data.blocks, strict=True):
            maps.append((view, own, self.inputs, block))
        if self.saved_bases:
            pairs = zip(maps, self.saved_bases, strict=True)
            return [Basis(solver.kernel, own, own["inducing"], **saved) for (solver, own, *_), saved in pairs]
        return [solver.predictor(*arguments) for solver, *arguments in maps]

    @cached_property
    def predictors(self) -> list[Predictor]:
        """For each view, from the map to its standardized cells."""
        predictors = self.maps[-len(self.layout.views) :]
        for layer in reversed(self.maps[: -len(self.layout.views)]):
            predictors = [Stacked(layer, lower) for lower in predictors]
        return predictors

    @cached_property
    def placer(self) -> Placer:
        return Placer(self)

    @cached_property
    def _filler(self) -> Filler:
        return Filler(self)

    @cached_property
    def training_cells(self) -> np.ndarray:
        """Standardized, with each gap at its posterior mean."""
        blocks = self.fit.data.blocks
        if len(blocks) == 1:
            return blocks[0].values
        order = np.concatenate([view.columns for view in self.layout.views]).argsort()
        return np.hstack([block.values for block in blocks])[:, order]

    def _news(self, rows: Rows, cells: np.ndarray) -> np.ndarray | None:
        """The cells to condition correlated outputs on. A training row's are in the model already."""
        if self.fit.structure.views[0].fills_gaps:
            return None

        def keys(values: np.ndarray, inputs: np.ndarray | None) -> list[bytes]:
            joined = values if inputs is None else np.hstack([values, inputs])
            return [row.tobytes() for row in np.nan_to_num(joined.astype(float), nan=np.inf)]

        known = set(keys(self.raw, self.fit.data.side.inputs))
        seen = [key in known for key in keys(rows.values, self.layout.observed_inputs(rows))]
        return np.where(np.array(seen, bool)[:, None], np.nan, cells)

    def _predict(self, points: np.ndarray, inputs: np.ndarray | None, given: np.ndarray | None) -> np.ndarray:
        full = with_observed(Inputs(points), inputs).mean
        moments = np.empty((2, len(points), self.raw.shape[1]))
        for view, predictor in zip(self.layout.views, self.predictors, strict=True):
            own = None if given is None else given[:, view.index]
            moments[0][:, view.index], moments[1][:, view.index] = predictor.predict(full, own)
        return moments

    def moments(
        self,
        points: np.ndarray,
        inputs: np.ndarray | None,
        given: np.ndarray | None = None,
        roots: np.ndarray | None = None,
    ) -> Moments:
        """
        The standardized cells' means and variances at the model's own coordinates, NaN where those are.
        ``roots``, (rows, dims, dims), are square roots of the positions' covariances.
        """
        placed = ~np.isnan(points).any(1)
        mean, variance = np.full((2, len(points), self.raw.shape[1]), np.nan)
        if placed.any():
            points = points[placed]
            known = [None if a is None else a[placed] for a in (inputs, given)]
            mean[placed], variance[placed] = self._predict(points, *known)
            for step in [] if roots is None else np.moveaxis(roots[placed], -1, 0):
                above, below = (self._predict(points + sign * step, *known)[0] for sign in (1, -1))
                variance[placed] += ((above - below) / 2) ** 2
        return mean, variance

    def _prediction(self, moments: Moments, with_std: bool) -> Prediction:
        mean = self.layout.scaling.restore(moments[0])
        std = self.layout.scaling.restore_std(np.sqrt(moments[1])) if with_std else None
        first = len(self.record.columns)
        prediction = Prediction(mean[:, :first], None if std is None else std[:, :first])
        for name, classes in self.layout.targets.items():
            own = mean[:, first : first + len(classes or [name])]
            if classes:
                likeliest = np.array(classes, object)[own.argmax(1)]
                prediction.targets[name] = np.where(np.isnan(own[:, 0]), "", likeliest)
            else:
                prediction.targets[name] = own[:, 0]
                if std is not None:
                    prediction.targets_std[name] = std[:, first]
            first += own.shape[1]
        return prediction

    def _place(self, rows: Rows, std: bool, density: bool) -> tuple[Placement, np.ndarray, np.ndarray | None]:
        cells = self.layout.scaling.apply(self.layout.raw_cells(rows))
        # A constant column says nothing of position, whatever a new row has there.
        constants = self.layout.scaling.apply(self.layout.scaling.constant[None])
        observed = ~np.isnan(cells)
        np.copyto(cells, constants, where=observed & ~np.isnan(constants))
        if (far := np.abs(cells) > FARTHEST).any():
            raise DimredError(
                f"{places(rows, far.sum(1) > 0)}: a value is over {FARTHEST:g} deviations from the training data"
            )
        points, log_density, roots = self.placer.place(rows, cells, std, density)
        if log_density is not None:
            log_density = log_density + self.layout.scaling.log_jacobian(observed)
        deviation = None if roots is None else np.sqrt((roots**2).sum(-1)) / self.units
        return Placement(points / self.units, log_density, deviation), cells, roots

    def embed(self, rows: Rows, std: bool = False) -> Placement:
        with scope(rows=self.dense_rows):
            return self._place(rows, std, density=self.encoder is None)[0]

    def reconstruct(self, latent: Rows, std: bool = False) -> Prediction:
        with scope(rows=self.dense_rows):
            return self._prediction(
                self.moments(latent.values * self.units, self.layout.observed_inputs(latent)), std
            )

    def _round_trip(self, rows: Rows, std: bool, fill: bool) -> tuple[Placement, Prediction]:
        with scope(rows=self.dense_rows):
            placement, cells, roots = self._place(rows, std, density=not fill)
            points = placement.position * self.units
            moments = self.moments(points, self.layout.observed_inputs(rows), self._news(rows, cells), roots)
            if fill:
                self._filler.improve(points, cells, moments)
            return placement, self._prediction(moments, std)

    def round_trip(self, rows: Rows, std: bool = False) -> tuple[Placement, Prediction]:
        return self._round_trip(rows, std, fill=False)

    def fill(self, rows: Rows, std: bool = False) -> Prediction:
        return self._round_trip(rows, std, fill=True)[1]

    def training_std(self) -> np.ndarray:
        variance = self.positions.variance
        if variance is None:
            with scope(rows=self.dense_rows):
                cells = standardize(self.layout, self.raw)
                roots = self.placer.roots(self.positions.mean, cells, self.fit.data.side.inputs)
            variance = (roots**2).sum(-1)
        return with_empty_rows(np.sqrt(variance) / self.units, self.fitted)

    def reconstructed_cells(self) -> np.ndarray:
        """The standardized training rows, as predicted at their fitted positions."""
        full = with_observed(self.positions, self.fit.data.side.inputs).mean
        cells = np.empty(self.raw.shape, self.fit.data.blocks[0].values.dtype)
        for view, predictor in zip(self.layout.views, self.predictors, strict=True):
            for rows in row_blocks(len(cells), cells.shape[1], cells=1 << 22):
                cells[rows, view.index] = predictor.predict(full[rows])[0]
        return cells

    def parameters(self) -> dict[str, Any]:
        return gp_summary.parameters(self)

    def relevance(self) -> dict[str, np.ndarray]:
        spread = self.positions.mean.std(0)
        return {
            view.name: spread / units for view, units in zip(self.layout.views, self.view_units, strict=True)
        }

    def covariance(self, first: np.ndarray, second: np.ndarray) -> dict[str, np.ndarray]:
        with scope():
            return gp_summary.covariances(self, first * self.units, second * self.units)

    def exact_log_likelihood(self) -> float | None:
        if self.record.log_likelihood_kind == "exact":
            return self.record.log_likelihood
        with scope(rows=len(self.raw)):
            return gp_summary.exact_log_likelihood(self)

    def state(self) -> dict[str, Any]:
        return gp_state.to_state(self)

    @classmethod
    def from_state(cls, record: Record, state: dict[str, Any]) -> Self:
        return cls(record, **gp_state.fields_from(record.settings, state))
