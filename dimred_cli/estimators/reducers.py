"""The scikit-learn estimators. They fit, apply and save the same models as the commands."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dimred_cli.columns.classes import as_categories
from dimred_cli.columns.roles.named import Expected, WidthError
from dimred_cli.columns.roles.table import Table
from dimred_cli.errors import DimredError, UsageError
from dimred_cli.estimators.frames import as_text, frame_table, warn_of_left_out, with_labels
from dimred_cli.estimators.parameters import RandomState, as_settings, column_list, seed_of
from dimred_cli.evaluation.results import drift_result, quality
from dimred_cli.interrupts import interruptible
from dimred_cli.mappers.base import latent_names
from dimred_cli.models.drifting import DriftWatch
from dimred_cli.models.file import load_model, save_model
from dimred_cli.models.fit import Fitted, as_kept, imported_model, start_model, training_rows
from dimred_cli.models.model import Model, expected_by
from dimred_cli.models.updates.updating import update_model
from dimred_cli.options.declare import LINEAR_METHODS
from dimred_cli.options.reading import ReadOptions
from dimred_cli.options.settings import SETTINGS, STARTS, Settings
from dimred_cli.report.cluster_table import cluster_records
from dimred_cli.tables.rows import Rows

ColumnList = str | Sequence[str]


def _matched(table: Table, expected: Expected, owner: str) -> Rows:
    try:
        return table.matched(expected)
    except WidthError:  # scikit-learn's contract asks for these words
        found, wanted = len(table.header), len(expected.header)
        raise DimredError(
            f"X has {found} features, but {owner} is expecting {wanted} features as input"
        ) from None


class _Reducer(TransformerMixin, BaseEstimator):
    categorical: ColumnList | None
    matrix: str | None
    allow_absent: bool
    _fitted: Fitted

    @property
    def model_(self) -> Model:
        """The fitted model. A GP's is calibrated when it is first needed here, which positions alone never do."""
        return self._fitted.finished()

    @property
    def quality_(self) -> dict[str, Any] | None:
        return quality(self.model_)

    @property
    def mse_(self) -> float:
        return self._fitted.record.mse

    @property
    def log_likelihood_(self) -> float | None:
        return self._fitted.record.log_likelihood

    @property
    def notes_(self) -> list[str]:
        return [*self._notes, *self._fitted.record.notes]

    @property
    def _plain(self) -> Model:
        """The model for all that does not depend on its calibration."""
        return self._fitted.plain

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to an array or a data frame, with NaN for gaps. ``y`` holds the labels, if there are any."""
        return self._fit(X, y, self._settings(), None)

    def _fit(self, X: Any, y: Any, settings: Settings, resume: Model | None) -> Self:
        notes: list[str] = []
        reading = ReadOptions(
            keep=settings.side_columns, categorical=column_list(self.categorical), matrix=self.matrix
        )
        table = frame_table(X, self, reading, notes)
        rows = as_kept(training_rows(table, settings), settings)
        asks_several_dims = not settings.variance and settings.dims not in (1, "auto")
        if len(rows.header) == len(rows.columns) == 1 and asks_several_dims:
            # scikit-learn's contract asks for these words, where the commands speak of columns.
            raise DimredError("X has 1 feature(s), so dims must be 1")
        warn_of_left_out(rows, X, settings.side_columns)
        with interruptible() as monitor:
            fitted = start_model(with_labels(rows, y), settings, monitor, resume)
            if not fitted.plain.holds_rows:  # waiting would keep the table in memory
                fitted.finished(monitor)
        return self._adopt(fitted, rows.header, rows.columns[: (~rows.is_indicator).sum()], notes)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """
        Add rows to the model, as ``dimred update`` does, or ``fit`` if there is none yet. The earlier rows stay where
        they are, and come first in ``embedding_``.
        """
        if not hasattr(self, "_fitted"):
            return self.fit(X, y)
        rows = with_labels(self._read(X, to_add=True), y)
        with interruptible() as monitor:
            model, notes = update_model(self.model_, rows, monitor)
        return self._adopt(Fitted(model), self._header, self._numeric, notes)

    def _settings(self) -> Settings:
        settings = as_settings(self.get_params())
        if (settings.method in LINEAR_METHODS) != isinstance(self, PCA):
            raise UsageError(
                f"{type(self).__name__} has no method {settings.method!r}: "
                "PCA takes pca, ppca and dual-ppca, and GPLVM takes gplvm, bgplvm and deep"
            )
        return settings

    def _adopt(
        self, fitted: Fitted, header: Sequence[str], numeric: Sequence[str], notes: Sequence[str] = ()
    ) -> Self:
        """Take this as the fitted state. ``numeric`` also has the columns that were left out for being empty."""
        self._fitted, model = fitted, fitted.plain
        self._header = tuple(header)
        numeric = model.columns[: model.vector.length] if model.vector else numeric
        self._numeric = numeric = model.columns if model.units else tuple(numeric)
        self.n_features_in_ = len(header)
        self.__dict__.pop("feature_names_in_", None)
        if model.record.named:
            self.feature_names_in_ = np.array(header, dtype=object)
        self.embedding_, self.columns_ = model.record.positions, (*numeric, *model.record.categories)
        self.n_components_, self.settings_ = model.dims, model.record.settings
        self.stopped_, self._notes = model.record.stopped, tuple(notes)
        self.mean_ = model.scaling.offset
        self.parameters_ = model.parameters()
        return self

    @classmethod
    def _around(cls, model: Model) -> Self:
        """A fitted estimator of this model, with the parameters that it was fitted with."""
        record = model.record
        chosen = {name: getattr(record.settings, name) for name in cls._get_param_names() if name in SETTINGS}
        chosen |= {"categorical": list(record.categories) or None, "matrix": record.matrix}
        if chosen.get("variance") is not None:
            chosen["dims"] = None
        if chosen.get("init") not in STARTS:  # a file that may be gone, or an import from GPy
            chosen.pop("init", None)
        needed = dict.fromkeys((*model.table_columns, *model.side_columns))
        header = [name for name in record.header if name in needed or name in record.carried]
        return cls(**chosen)._adopt(Fitted(model), header or list(needed), expected_by([model]).columns)

    def _read(self, X: Any, to_add: bool = False) -> Rows:
        """New rows with the columns that the model was given. Only rows ``to_add`` keep their label and targets."""
        check_is_fitted(self)
        expected = expected_by([self._plain])
        modeled = set(expected.columns)
        carried = tuple(name for name in self._header if name not in modeled)
        expected = replace(
            expected, header=self._header, carried=carried, label=expected.label if to_add else None
        )
        fitted = self._plain.record.matrix
        matrix = None if self.matrix == fitted else self.matrix
        reading = ReadOptions(matrix=matrix, fitted_matrix=fitted, allow_absent=self.allow_absent)
        rows = _matched(frame_table(X, self, reading), expected, type(self).__name__)
        hidden = () if to_add else expected.targets
        shown = {name: cells for name, cells in rows.carried.items() if name not in hidden}
        return replace(rows, carried=shown)

    def transform(self, X: Any, return_std: bool = False) -> Any:
        """Each row's position on the map, and its standard deviation if asked. Targets are not looked at."""
        rows = self._read(X)
        embedding = (self.model_ if return_std else self._plain).embed(rows, return_std)
        return (embedding.positions, embedding.std) if return_std else embedding.positions

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """The same as ``fit`` and then ``transform``."""
        self._fit(X, y, self._settings(), None)
        return self.embedding_.copy() if self._plain.recalls_rows else self.transform(X)

    def inverse_transform(self, X: Any, return_std: bool = False) -> Any:
        """Positions as rows of ``columns_``, in the data's units. Observed inputs follow the positions."""
        names = tuple(self.get_feature_names_out())
        model = self.model_ if return_std else self._plain
        side = tuple(name for name in model.side_columns if name not in model.target_columns)
        table = frame_table(X, self)
        by_name = not {*names, *side}.isdisjoint(table.header)
        expected = Expected(names, by_name, carried=side, side=side, header=names + side)
        prediction = model.decode(_matched(table, expected, "inverse_transform"), return_std)
        return self._widened(prediction.mean, prediction.std)

    def reconstruct(self, X: Any, return_std: bool = False, fill: bool = False) -> Any:
        """The round trip, whose error bars include each position's. ``fill`` changes only the gaps."""
        rows = self._read(X)
        prediction = self.model_.reconstruct(rows, return_std, fill)[1]
        return self._widened(prediction.mean, prediction.std)

    def _widened(self, mean: np.ndarray, std: np.ndarray | None) -> Any:
        """The result in ``columns_``: NaN where one was empty in training, and objects if any is a category."""
        modeled, categories = self._plain.columns, self._plain.record.categories

        def widen(values: np.ndarray) -> np.ndarray:
            if modeled == self.columns_:
                return values
            wide = np.full((len(values), len(self.columns_)), np.nan)
            numbers = as_categories(values, categories)[0]
            wide[:, np.flatnonzero(np.isin(self._numeric, modeled))] = numbers
            return wide

        rows = widen(mean)
        if categories:
            classes = as_categories(mean, categories)[1].values()
            rows = np.column_stack([rows[:, : len(self._numeric)], *classes])
        return rows if std is None else (rows, widen(std))

    def novelty(self, X: Any = None) -> dict[str, np.ndarray]:
        """How odd each row is: ``novelty``, ``p_value`` and ``odd_column``. With no ``X``, each training row."""
        check_is_fitted(self)
        model = self.model_.able_to(judge=True)
        embedding = (
            model.training_embedding(judge=True) if X is None else model.embed(self._read(X), judge=True)
        )
        assert embedding.oddness is not None
        return model.novelty_columns(embedding.oddness)

    def drift(self, X: Any) -> dict[str, Any]:
        """Whether the rows as a whole differ from the training rows, and how, as ``dimred evaluate --json`` says."""
        rows = self._read(X)
        return drift_result(self.model_, DriftWatch(self.model_).add(rows).drift())

    def classify(self, X: Any) -> dict[str, np.ndarray]:
        """
        Each row's ``predicted`` label, as text, and its ``probability``. One unlike the training data gets none.
        """
        rows = self._read(X)
        return self.model_.able_to(classify=True).embed(rows, classify=True).classes or {}

    def clusters(self, count: int | str | None = None) -> list[dict[str, Any]]:
        """The training rows' groups, as ``dimred clusters --json`` has them. ``count`` may be "more" or "fewer"."""
        check_is_fitted(self)
        return cluster_records(self._plain, count)

    def assign_clusters(self, X: Any = None, count: int | str | None = None) -> np.ndarray:
        """Each row's number among ``clusters(count)``, or -1 if it is empty. With no ``X``, each training row's."""
        check_is_fitted(self)
        found = self._plain.clusters(count)
        return found.labels.copy() if X is None else self._plain.assign_clusters(found, self._read(X))

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log density, over its observed cells. It compares across methods and dimensions."""
        rows = self._read(X)
        density = self.model_.log_density(rows)
        if density is None:
            warnings.warn(
                "the likelihood is undefined: the map leaves no residual, or has too few rows", stacklevel=2
            )
        return np.full(len(rows), np.nan) if density is None else density

    def score(self, X: Any, y: Any = None) -> float:
        """The mean predictive log density of the rows that have anything observed."""
        density = self.score_samples(X)
        return np.nan if np.isnan(density).all() else float(np.nanmean(density))

    def sample(
        self,
        n_samples: int = 1,
        seed: int = 0,
        *,
        label: Any = None,
        return_carried: bool = False,
        random_state: RandomState = None,
    ) -> Any:
        """
        New rows of ``columns_`` like the training rows, or like those of one ``label``; under ``counts``, of every
        column of counts. If asked, also their label and other carried columns, by name.
        """
        check_is_fitted(self)
        if not isinstance(n_samples, Integral) or n_samples < 1:
            raise UsageError(f"n_samples must be an int of at least 1, not {n_samples!r}")
        record, seed = self.model_.record, seed_of(random_state, seed)
        source = self.model_.row_source(None if label is None else as_text([label])[0])
        chunks = list(source.chunks(int(n_samples), seed))
        drawn = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in source.columns}
        names = self.model_.table_columns if self.model_.units or self.model_.vector else self.columns_
        empty = np.full(n_samples, np.nan)  # as such a column was in training
        rows = np.column_stack([drawn.pop(name, empty) for name in names])
        rows = rows if record.categories else rows.astype(float)
        return (rows, drawn) if return_carried else rows

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file that the commands and ``load`` read."""
        check_is_fitted(self)
        save_model(self.model_, path)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        if input_features is not None:
            if hasattr(self, "feature_names_in_") and tuple(input_features) != self._header:
                raise ValueError("input_features is not equal to feature_names_in_")
            if len(input_features) != self.n_features_in_:
                raise ValueError(f"input_features should have length equal to {self.n_features_in_}")
        return np.array(latent_names(self._plain.dims), dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


@dataclass(eq=False, repr=False)
class PCA(_Reducer):
    """PCA, or with ``method`` probabilistic PCA or its dual. The options are the flags of ``dimred fit``."""

    dims: int | Literal["auto"] | None = None
    _: KW_ONLY
    method: str = "pca"
    variance: float | None = None
    metric: str | None = None
    center: bool = True
    scale: bool | None = False
    clip: bool = True
    categorical: ColumnList | None = None
    counts: bool = False
    genes: int | None = None
    components: int | None = None
    batch: str | None = None
    group: str | None = None
    matrix: str | None = None
    allow_absent: bool = False
    n_components: int | float | str | None = None
    random_state: RandomState = None

    def _adopt(
        self, fitted: Fitted, header: Sequence[str], numeric: Sequence[str], notes: Sequence[str] = ()
    ) -> Self:
        model = fitted.plain
        self.components_ = model.loadings()
        self.explained_variance_ = np.array(model.parameters()["explained_variance"])
        self.explained_variance_ratio_ = model.explained_variance_ratio()
        self.scale_ = model.scaling.scale
        return super()._adopt(fitted, header, numeric, notes)


@dataclass(eq=False, repr=False)
class GPLVM(_Reducer):
    """The GPLVM family. The options are the flags of ``dimred fit``, and ``None`` is a flag left out."""

    dims: int | Literal["auto"] | None = None
    _: KW_ONLY
    method: str = "gplvm"
    kernel: str | None = None
    ard: bool | None = None
    prior: str | None = None
    init: str | os.PathLike[str] | None = None
    neighbors: int | None = None
    radius: float | None = None
    restarts: int | None = None
    seed: int = 0
    engine: str | None = None
    solver: str | None = None
    inducing: int | None = None
    optimizer: str | None = None
    max_iters: int | None = None
    time_limit: float | None = None
    device: str | None = None
    back_constraint: str | None = None
    discriminative: float | None = None
    target: ColumnList | None = None
    view: Mapping[str, ColumnList] | Sequence[str] | None = None
    time: str | None = None
    sequence: str | None = None
    dynamics: str | None = None
    layers: Sequence[int] | None = None
    outputs: str | None = None
    rank: int | None = None
    processes: int | None = None
    inputs: ColumnList | None = None
    metric: str | None = None
    center: bool = True
    scale: bool | None = None
    clip: bool = True
    categorical: ColumnList | None = None
    counts: bool = False
    genes: int | None = None
    components: int | None = None
    batch: str | None = None
    group: str | None = None
    matrix: str | None = None
    allow_absent: bool = False
    n_components: int | float | str | None = None
    random_state: RandomState = None

    def resume(self, X: Any, y: Any = None) -> Self:
        """Go on fitting the same rows from where the last fit stopped."""
        check_is_fitted(self)
        settings, fitted = self._settings(), self.settings_
        scale = fitted.scale if settings.scale is None else settings.scale
        dims = fitted.dims if settings.dims == "auto" else settings.dims
        settings = replace(settings, dims=dims, init=settings.init or fitted.init, scale=scale)
        return self._fit(X, y, settings, self._plain)

    def predict_targets(self, X: Any, return_std: bool = False) -> Any:
        """The ``target`` columns by name, a class with its ``NAME_probability``; if asked, the numbers' deviations."""
        rows = self._read(X)
        if not self.model_.target_columns:
            raise UsageError("this model was fitted without a target")
        prediction = self.model_.reconstruct(rows, return_std)[1]
        chances = prediction.targets_probability
        targets = prediction.targets | {f"{name}_probability": chance for name, chance in chances.items()}
        return (targets, prediction.targets_std) if return_std else targets

    def to_gpy(self) -> Any:
        """The same model in GPy, on the data minus ``mean_``, with a normalizer under ``scale``."""
        check_is_fitted(self)
        return self._plain.to_gpy()

    @classmethod
    def from_gpy(
        cls, model: Any, columns: Sequence[str] | None = None, labels: Any = None, offset: Any = 0.0
    ) -> Self:
        """A fitted estimator from a GPy model. ``offset`` is what was taken off the data before GPy saw it."""
        from dimred_cli.mappers.gplvm import gpy_exchange

        rows = with_labels(gpy_exchange.gpy_rows(model, columns, offset), labels)
        return cls._around(imported_model(model, rows, offset))


def load(path: str | os.PathLike[str]) -> PCA | GPLVM:
    """A fitted estimator from a model file, whichever of ``save`` and ``dimred fit`` wrote it."""
    model = load_model(path)
    return PCA._around(model) if model.record.settings.method in LINEAR_METHODS else GPLVM._around(model)
