"""A fitted GP model: between the data's own units and the standardized cells that its parts work on."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from dimred_cli.columns.classes import source_columns
from dimred_cli.columns.fingerprints import Fingerprints
from dimred_cli.columns.layout import TARGETS, Layout
from dimred_cli.columns.repeats import fitted_mask, for_every_row
from dimred_cli.errors import DimredError
from dimred_cli.fitting.schedule import exact_log_likelihood
from dimred_cli.gp.arrays import to_host
from dimred_cli.gp.device import scope
from dimred_cli.gp.dynamics import Dynamics
from dimred_cli.gp.posterior import Fit, Posterior
from dimred_cli.gp.predictors import Predictor
from dimred_cli.gp.priors import SideInfo
from dimred_cli.gp.solvers.base import Inputs
from dimred_cli.kernels.expression import is_local
from dimred_cli.mappers.base import Mapper, Placement, Prediction, Record
from dimred_cli.mappers.gplvm.limits import check_exact_size
from dimred_cli.mappers.gplvm.parts import FixedParts, build_structure, cell_dtype, side_info, standardize
from dimred_cli.mappers.gplvm.stored import gap_state, restored_data
from dimred_cli.numerics.nearest import Index
from dimred_cli.numerics.scaling import Scaling
from dimred_cli.placing.decoding import Decoder, Moments
from dimred_cli.placing.embedding import Embedder, Views
from dimred_cli.placing.local_regression import Neighborhoods, regress
from dimred_cli.placing.search import ReconstructionIndex, StartSearch, place_rows
from dimred_cli.placing.sequences import Frames, Smoother
from dimred_cli.serialization import rebuilt
from dimred_cli.tables.rows import Rows

FARTHEST = 1e12  # its square must fit in float32
REGRESSED_CELLS = 4_000_000  # of a larger table, a sample is searched for the rows that explain a new one
LEAST_REGRESSED = 40  # training rows


def by_view(layout: Layout, predictors: Sequence[Predictor]) -> Views:
    return [(predictor, view.index) for predictor, view in zip(predictors, layout.views, strict=True)]


@dataclass(frozen=True, eq=False)
class GPMapper(Mapper):
    """``raw`` holds the distinct training rows that were not empty, with the targets' cells after the columns."""

    fixed: FixedParts
    raw: np.ndarray
    sources: np.ndarray  # for each of the record's rows, which of those stands for it, or -1
    posterior: Posterior
    index: Callable[[], ReconstructionIndex] | None = None  # which waits until rows are placed or it is saved
    device: str | None = None

    def __reduce__(self) -> tuple:  # for a worker, without what is cached
        return self.from_state, (self.record, self.state(), self.device)

    def on(self, device: str | None) -> Self:
        # Predictors that were made on one device would be sent over at every call on another.
        moves = self.device == "gpu" or device == "gpu"
        return replace(self, device=device, posterior=replace(self.posterior) if moves else self.posterior)

    @property
    def fitted(self) -> np.ndarray:
        return fitted_mask(self.sources)

    @property
    def layout(self) -> Layout:
        return self.fixed.layout

    @property
    def units(self) -> np.ndarray:
        """What the model's coordinates are divided by, to give the map's."""
        return self.fixed.units_of(self.posterior)

    @property
    def scaling_of_columns(self) -> Scaling:
        return Scaling(*(part[: len(self.record.columns)] for part in astuple(self.layout.scaling)))

    @property
    def side_columns(self) -> tuple[str, ...]:
        layout = self.layout
        return tuple(name for name in (*layout.targets, *layout.inputs, layout.time, layout.sequence) if name)

    @property
    def target_columns(self) -> tuple[str, ...]:
        return tuple(self.layout.targets)

    @property
    def optional_columns(self) -> tuple[tuple[str, ...], ...]:
        names = np.array(source_columns(self.record.columns, self.record.categories), object)
        if not self.dims:
            return tuple((name,) for name in names)
        views = tuple(tuple(names[view.columns]) for view in self.layout.views if view.name != TARGETS)
        return views if len(views) > 1 or self.layout.time else ()  # a time alone can place a row

    @property
    def places_rows_alone(self) -> bool:
        return self.layout.time_step is None

    @property
    def recalls_rows(self) -> bool:
        # A position that a label or a target helped to find would give that away, and an encoder needs no search.
        settings = self.record.settings
        is_plain = not (self.side_columns or settings.discriminative or settings.back_constraint)
        return is_plain and self.places_rows_alone and self.dims > 0

    @property
    def makes_room(self) -> bool:
        settings = self.record.settings
        is_free = not (settings.back_constraint or settings.solver_entry.has_inducing_points)
        return is_free and self.dims > 0 and is_local(self.posterior.fit.structure.views[0].kernel)

    @property
    def holds_rows(self) -> bool:
        return True

    @property
    def training_values(self) -> np.ndarray:
        return for_every_row(self.raw[:, : len(self.record.columns)], self.sources)

    @property
    def dense_rows(self) -> int:
        return len(self.raw) if self.record.settings.solver_entry.is_cubic else 0

    @property
    def _training_inputs(self) -> np.ndarray:
        inputs = self.posterior.fit.data.side.inputs
        return np.empty((len(self.raw), 0)) if inputs is None else inputs

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder(by_view(self.layout, self.posterior.predictors), self.raw.shape[1])

    @cached_property
    def _embedder(self) -> Embedder:
        posterior, prior_precision = self.posterior, float(self.record.settings.prior == "normal")
        screening = by_view(self.layout, posterior.screening_predictors)
        return Embedder.build(
            self._decoder.views, screening, posterior.positions, posterior.units, prior_precision
        )

    @cached_property
    def _search(self) -> StartSearch:
        noises = [float(np.mean(params["noise"])) for _, params, _ in self.posterior.views]
        columns = [view.columns for view in self.layout.views]
        blocks, projection = self.posterior.fit.data.blocks, self.fixed.projection
        index = self.index() if self.index else None
        return StartSearch(blocks, columns, noises, self._training_inputs, projection, index)

    @cached_property
    def _smoother(self) -> Smoother:
        fit = self.posterior.fit
        priors = zip(fit.structure.priors, fit.params["priors"], strict=True)
        prior, params = next((prior, params) for prior, params in priors if isinstance(prior, Dynamics))
        names = self.layout.sequence_names(self.record.carried_rows.take(self.fitted))
        training = Frames(self.posterior.positions, fit.data.side, names)
        return Smoother(self._embedder, prior, params, training, self.layout.time is not None)

    @cached_property
    def _neighborhoods(self) -> Neighborhoods:
        points, units, search = self.posterior.positions.mean, self.posterior.units, self._search
        some = self._sample(REGRESSED_CELLS // self.raw.shape[1])
        mean = self._decoder.means(np.hstack([points, self._training_inputs])[some], cell_dtype(self.raw))
        by_reconstruction = Index(mean * search.weights.astype(mean.dtype))
        return Neighborhoods(search.weights, units, Index(points / units), by_reconstruction, some)

    def _sample(self, count: int) -> np.ndarray:
        """The numbers of so many training rows, and of a thousand at least, in order."""
        return np.sort(np.random.default_rng(0).permutation(len(self.raw))[: max(count, 1000)])

    def _standardized(self, rows: Rows) -> np.ndarray:
        scaling = self.layout.scaling
        cells = scaling.apply(self.layout.raw_cells(rows))
        # A constant column says nothing of position, whatever a new row has there.
        constants = scaling.apply(scaling.constant[None])[0]
        fixed = np.flatnonzero(~np.isnan(constants))
        cells[:, fixed] = np.where(np.isnan(cells[:, fixed]), np.nan, constants[fixed])
        if (far := np.maximum(np.fmax.reduce(cells, 1), -np.fmin.reduce(cells, 1)) > FARTHEST).any():
            raise DimredError(
                f"{rows.places(far)}: a value is over {FARTHEST:g} deviations from the training data"
            )
        return cells

    def _place_alone(self, cells: np.ndarray, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Each row's position from its cells alone, and its log density if the search for it gives that."""
        encoder, points = self.fixed.encoder, np.full((len(cells), self.dims), np.nan)
        if self.dims and not encoder:
            return place_rows(self._embedder, self._search, self.posterior.positions.mean, cells, inputs)
        seen = ~np.isnan(cells[:, : len(self.record.columns)]).all(1)  # without the targets
        if encoder and seen.any():
            components = self.fixed.projection.apply(cells[seen])
            points[seen] = encoder.positions(components, self.posterior.fit.params["latent"])
        return points, None

    def _place(
        self, rows: Rows, std: bool, known: np.ndarray | None
    ) -> tuple[Placement, np.ndarray, np.ndarray | None]:
        """The rows on the map, their standardized cells, and the roots of their positions' covariances."""
        cells, inputs, units = (
            self._standardized(rows),
            self.layout.observed_inputs(rows),
            self.units,
        )
        if known is None or (is_new := np.isnan(known[:, 0])).all():
            points, log_density = self._place_alone(cells, inputs)
        else:
            points, log_density = known * units, None
            if is_new.any():
                points[is_new] = self._place_alone(cells[is_new], inputs[is_new])[0]
        if not self.places_rows_alone and len(rows):
            frames = Frames(
                Inputs(points),
                side_info(self.layout, rows),
                self.layout.sequence_names(rows, set(self._smoother.training.names)),
            )
            points, log_density = self._smoother.place(frames, cells, inputs), None
        placed = ~np.isnan(points).any(1)
        if log_density is not None:
            log_density = log_density + self.layout.scaling.log_jacobian(~np.isnan(cells))
        if not std:
            return Placement(points / units, log_density), cells, None
        roots = np.full((len(rows), self.dims, self.dims), np.nan)
        roots[placed] = self._embedder.covariance_roots(points[placed], cells[placed], inputs[placed])
        if not self.places_rows_alone and (timed := placed & np.isnan(cells).all(1)).any():
            deviations = self._smoother.uncertainty(frames, ~np.isnan(cells).all(1))
            roots[timed] = deviations[timed, :, None] * np.eye(self.dims)
        return Placement(points / units, log_density, np.sqrt((roots**2).sum(-1)) / units), cells, roots

    def _unseen(self, rows: Rows, cells: np.ndarray) -> np.ndarray | None:
        """The cells to condition correlated outputs on. A training row's are in the model already."""
        if self.posterior.fit.structure.fills_gaps:
            return None

        known = Fingerprints.of(np.hstack([self.raw, self._training_inputs]))
        seen = known.find(np.hstack([rows.values, self.layout.observed_inputs(rows)])) >= 0
        return np.where(seen[:, None], np.nan, cells)

    def _prediction(self, moments: Moments, with_std: bool) -> Prediction:
        mean = self.layout.scaling.restore(moments[0])
        std = self.layout.scaling.restore_std(np.sqrt(moments[1])) if with_std else None
        first = len(self.record.columns)
        prediction = Prediction(mean[:, :first], None if std is None else std[:, :first])
        for name, classes in self.layout.targets.items():
            columns = mean[:, first : first + len(classes or [name])]
            if classes:
                likeliest = np.array(classes, object)[columns.argmax(1)]
                prediction.targets[name] = np.where(np.isnan(columns[:, 0]), "", likeliest)
            else:
                prediction.targets[name] = columns[:, 0]
                if std is not None:
                    prediction.targets_std[name] = std[:, first]
            first += columns.shape[1]
        return prediction

    def embed(self, rows: Rows, std: bool = False, known: np.ndarray | None = None) -> Placement:
        with scope(self.device, self.dense_rows):
            return self._place(rows, std, known)[0]

    def reconstruct(self, latent: Rows, std: bool = False) -> Prediction:
        with scope(self.device, self.dense_rows):
            points = latent.values * self.units
            return self._prediction(self._decoder.moments(points, self.layout.observed_inputs(latent)), std)

    def round_trip(
        self, rows: Rows, std: bool = False, known: np.ndarray | None = None
    ) -> tuple[Placement, Prediction]:
        with scope(self.device, self.dense_rows):
            placement, cells, roots = self._place(rows, std, known)
            points, inputs = placement.position * self.units, self.layout.observed_inputs(rows)
            return placement, self._prediction(
                self._decoder.moments(points, inputs, self._unseen(rows, cells), roots), std
            )

    def log_density(self, rows: Rows) -> np.ndarray | None:
        if self.dims or self.posterior.fit.structure.fills_gaps:
            return None
        scaling = self.layout.scaling  # correlated outputs, with no position to sum over
        cells = np.where(scaling.varies, self._standardized(rows), np.nan)
        with scope(self.device, self.dense_rows):
            density = self._embedder.log_density(cells[:, :0], cells, self.layout.observed_inputs(rows))
        return np.where(np.isnan(cells).all(1), np.nan, density + scaling.log_jacobian(~np.isnan(cells)))

    @property
    def distinct_rows(self) -> np.ndarray:
        return np.flatnonzero(self.fitted)

    def _points(self, values: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """A row is odd if its cells are for its inputs, so those count too."""
        offset = self.layout.scaling.offset[: values.shape[1]]
        return np.hstack([(values - offset) * np.sqrt(self.record.weights), inputs])

    def points(self, rows: Rows) -> np.ndarray:
        return self._points(rows.values, self.layout.observed_inputs(rows))

    def training_points(self, numbers: np.ndarray) -> np.ndarray:
        rows = self.sources[numbers]
        return self._points(self.raw[rows, : len(self.record.columns)], self._training_inputs[rows])

    def regress_gaps(self, rows: Rows, positions: np.ndarray, ridges: Sequence[float]) -> np.ndarray | None:
        # Correlated outputs need no help, and a frame's neighbors are only the frames beside it.
        suited = self.dims and self.posterior.fit.structure.fills_gaps and self.places_rows_alone
        if not suited or len(self.raw) < LEAST_REGRESSED:
            return None
        with scope(self.device, self.dense_rows):
            cells, scaling = self._standardized(rows), self.layout.scaling
            sets = self._neighborhoods.sets(positions * self.units, cells)
            mean, variance = regress(self._search.cells, sets, cells, ridges)
        return np.stack([scaling.restore(mean), scaling.restore_std(np.sqrt(variance))])[
            ..., : rows.values.shape[1]
        ]

    def training_std(self) -> np.ndarray:
        points, variance = self.posterior.positions
        if variance is None:
            with scope(self.device, self.dense_rows):
                cells = standardize(self.layout, self.raw)
                variance = (self._embedder.covariance_roots(points, cells, self._training_inputs) ** 2).sum(
                    -1
                )
        return for_every_row(np.sqrt(variance) / self.units, self.sources)

    def parameters(self) -> dict[str, Any]:
        layout, parts = self.layout, {}
        for view, (solver, params, _) in zip(layout.views, self.posterior.views, strict=True):
            prefix = f"{view.name}." if len(layout.views) > 1 else ""
            parts[prefix] = solver.describe(params, view.unit, layout.scaling.scale[view.index])
        for number, (solver, params) in enumerate(self.posterior.layers, 1):
            parts[f"layer{number}."] = solver.describe(params, 1.0, np.ones(1))
        entries = {prefix + name: value for prefix, part in parts.items() for name, value in part.items()}
        for params in self.posterior.fit.params["priors"]:
            if "lengthscale" in params:
                entries["dynamics.lengthscale"] = float(params["lengthscale"][0] * layout.time_step)
            if "noise" in params:
                entries["dynamics.noise_variance"] = float(params["noise"])
        return entries

    def relevance(self) -> dict[str, np.ndarray]:
        deviations = self.posterior.positions.mean.std(0)
        return {
            view.name: deviations / units
            for view, units in zip(self.layout.views, self.posterior.view_units, strict=True)
        }

    def covariance(self, first: np.ndarray, second: np.ndarray) -> dict[str, np.ndarray]:
        layout, posterior = self.layout, self.posterior
        # Observed inputs are held at their means.
        first, second = (np.pad(a * self.units, [(0, 0), (0, len(layout.inputs))]) for a in (first, second))
        with scope(self.device):
            if posterior.layers:
                top, params = posterior.layers[0]
                return {"layer1": top.covariance(params, first, second, np.ones(1))}
            return {
                view.name: solver.covariance(params, first, second, layout.scaling.scale[view.index])
                for view, (solver, params, _) in zip(layout.views, posterior.views, strict=True)
            }

    def exact_log_likelihood(self) -> float | None:
        if self.record.log_likelihood_kind == "exact":
            return self.record.log_likelihood
        check_exact_size(len(self.raw), "jax", "leave out --exact-likelihood")
        with scope(self.device, len(self.raw)):
            value = exact_log_likelihood(self.posterior)
        return float(value + self.layout.scaling.log_jacobian((~np.isnan(self.raw)).sum(0)))

    def state(self) -> dict[str, Any]:
        fit = self.posterior.fit
        with scope(self.device):
            predictors = self.posterior.predictor_states()
        return {
            "fixed": self.fixed,
            "training_values": self.raw,
            "sources": self.sources,
            "gaps": [gap_state(block) for block in fit.data.blocks],
            "side": fit.data.side._replace(features=None)._asdict(),
            "params": to_host(fit.params),
            "jitter": fit.structure.views[0].jitter,
            "predictors": predictors,
            "index": self.index() if self.index else None,
        }

    @classmethod
    def from_state(cls, record: Record, state: dict[str, Any], device: str | None = None) -> Self:
        fixed = rebuilt(FixedParts, state["fixed"])
        raw, index = state["training_values"], rebuilt(ReconstructionIndex, state["index"])
        data = restored_data(fixed, raw, state["gaps"], SideInfo(**state["side"]))
        fit = Fit(build_structure(record.settings, data.blocks, state["jitter"]), state["params"], data)
        posterior = Posterior(fit, state["predictors"])
        return cls(
            record, fixed, raw, state["sources"], posterior, (lambda: index) if index else None, device
        )
