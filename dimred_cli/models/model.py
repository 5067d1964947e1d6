"""A fitted model as its user meets it: rows go in as they were read, and answers come out in the table's own units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from dimred_cli.calibration.answers import Answers
from dimred_cli.calibration.answers import Embedding as Embedding
from dimred_cli.calibration.asked import Asked
from dimred_cli.calibration.density import row_densities
from dimred_cli.calibration.oddness import Oddness
from dimred_cli.calibration.splits import LEAST_ROWS
from dimred_cli.calibration.stored import Calibration, Quality
from dimred_cli.calibration.votes import MOST_CLASSES
from dimred_cli.columns.classes import classes_in, source_columns, with_columns
from dimred_cli.columns.fingerprints import Fingerprints
from dimred_cli.columns.preparation import Preparation
from dimred_cli.columns.roles.named import Expected
from dimred_cli.columns.vectors import Vector, as_one_column, row_lengths, vector_among
from dimred_cli.errors import DimredError, UsageError
from dimred_cli.mappers.base import Mapper, Prediction, Record, require_finite
from dimred_cli.models.calibrating import late_calibration
from dimred_cli.monitor import Monitor
from dimred_cli.numerics.scaling import Scaling
from dimred_cli.sampling.source import RowSource
from dimred_cli.scoring.scores import Scores, hidden_count_scores, score, training_scores
from dimred_cli.tables.rows import NamedArrays, Rows

if TYPE_CHECKING:  # clustering loads SciPy, which applying a linear model does without
    from dimred_cli.clustering.clusters import Clusters, Count
    from dimred_cli.clustering.profiles import ClusterProfile


@dataclass(frozen=True)
class OwnCells:
    """The training cells that were clipped for the fit: their places, and their prepared values before that."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, own: np.ndarray, fitted: np.ndarray) -> Self:
        rows, columns = np.nonzero(np.empty((0, 0)) if own is fitted else (own != fitted) & ~np.isnan(own))
        return cls(rows, columns, own[rows, columns])

    def put_into(self, fitted: np.ndarray) -> np.ndarray:
        if not len(self.values):
            return fitted
        own = fitted.astype(float)
        own[self.rows, self.columns] = self.values
        return own

    def joined(self, later: OwnCells, first: int) -> OwnCells:
        """These and the cells of ``later`` rows, which are numbered from ``first``."""
        pairs = (self.rows, first + later.rows), (self.columns, later.columns), (self.values, later.values)
        return OwnCells(*map(np.concatenate, pairs))


@dataclass(frozen=True)
class Updates:
    """How a model's table has grown since its fit."""

    sizes: tuple[int, ...]  # its rows before each update
    kinds: np.ndarray  # for each row, the number of the new kind that an update found it to be of, or -1
    calibrated_rows: int  # how many it had when the calibration last followed


@dataclass(frozen=True, eq=False)
class Model:
    """
    Rows pass through the ``preparation`` to the ``mapper``, whose answers the ``calibration`` corrects. Those parts
    are for this package and the ones below it. Labels and targets never decide where a new row goes.
    """

    mapper: Mapper
    preparation: Preparation
    fingerprints: Fingerprints  # of the training rows, prepared
    own_cells: OwnCells
    # A very small table gives none, and an interrupted fit has none yet.
    calibration: Calibration | None = None
    updates: Updates | None = None

    # What was fitted

    @property
    def record(self) -> Record:
        return self.mapper.record

    @property
    def dims(self) -> int:
        return self.mapper.dims

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of every prediction: numbers, then an indicator for each class of a category."""
        return self.preparation.restored_columns(self.record.columns)

    @property
    def vector(self) -> Vector | None:
        """The table's column of vectors, if ``columns`` begin with its numbers, which mean nothing one by one."""
        return vector_among(self.record.columns, self.record.header)

    @property
    def table_columns(self) -> tuple[str, ...]:
        """The columns that the model reads from a table: the numbers, then each category once."""
        read = as_one_column(self.preparation.read_columns(self.record.columns), self.vector)
        return tuple(dict.fromkeys(source_columns(read, self.record.categories)))

    @property
    def side_columns(self) -> tuple[str, ...]:
        """The carried columns that the model reads: targets, time, sequence and inputs."""
        return self.mapper.side_columns

    @property
    def target_columns(self) -> tuple[str, ...]:
        return self.mapper.target_columns

    @property
    def class_columns(self) -> tuple[str, ...]:
        """The label and the targets that hold classes."""
        return self.mapper.class_columns

    @property
    def units(self) -> str | None:
        """What the values in ``columns`` are, if they are not in the table's own units."""
        return self.preparation.units

    @property
    def cell_changes(self) -> list[str]:
        """How ``as_modeled`` and ``training_cells`` differ from a table's own cells, in words."""
        return self.preparation.changes

    @property
    def scaling(self) -> Scaling:
        """How ``columns`` are centered and scaled for the fit."""
        return self.preparation.restored_scaling(self.mapper.scaling_of_columns)

    @property
    def needs_whole_table(self) -> bool:
        """Whether new rows depend on each other, as those of a sequence do, and so cannot come in chunks."""
        return not self.mapper.places_rows_alone or self.preparation.needs_whole_table

    @property
    def holds_rows(self) -> bool:
        return self.mapper.holds_rows

    @property
    def recalls_rows(self) -> bool:
        """Whether ``embed`` gives a training row its fitted position."""
        return self.mapper.recalls_rows

    @property
    def dense_rows(self) -> int:
        """How many training rows every prediction reads, which is what one costs."""
        return self.mapper.dense_rows

    @property
    def history(self) -> Updates:
        count = len(self.record.positions)
        return self.updates or Updates((), np.full(count, -1), count)

    @property
    def quality(self) -> Quality | None:
        return self.calibration.quality if self.calibration else None

    @property
    def calibration_rows(self) -> int | None:
        return self.calibration.rows if self.calibration else None

    def parameters(self) -> dict[str, Any]:
        return self.mapper.parameters()

    def relevance(self) -> dict[str, np.ndarray]:
        return self.mapper.relevance()

    def covariance(self, first: np.ndarray, second: np.ndarray) -> dict[str, np.ndarray]:
        return self.mapper.covariance(first, second)

    def exact_log_likelihood(self) -> float | None:
        return self.mapper.exact_log_likelihood()

    def explained_variance_ratio(self) -> np.ndarray | None:
        """Each principal component's share of the variance of ``columns``."""
        shares = self.mapper.explained_variance_ratio()
        return None if shares is None else shares * self.preparation.variance_share

    def loadings(self) -> np.ndarray | None:
        """(dims, columns): the weights that take ``columns``, after ``scaling``, to a linear model's components."""
        axes = self.mapper.loadings()
        if axes is None:
            return None
        steps = self.preparation.restored_steps(axes / self.mapper.scaling_of_columns.scale)
        return steps * self.scaling.scale

    def column_gradients(self) -> np.ndarray:
        """(dims, columns): how much each of ``columns``, after ``scaling``, rises along each axis from the origin."""
        points = np.vstack([np.zeros(self.dims), np.eye(self.dims)])
        origin, *ends = self.mapper.reconstruct(Rows(points, ())).mean
        return self.preparation.restored_steps(np.array(ends) - origin) / self.scaling.scale

    def to_gpy(self) -> Any:
        from dimred_cli.mappers.gplvm.gpy_exchange import to_gpy

        mapper: Any = self.mapper
        return to_gpy(mapper)

    # Variants of the model

    def on(self, device: str | None) -> Self:
        """The same model, computing on this ``--device``."""
        return replace(self, mapper=self.mapper.on(device))

    def with_carried(self, rows: Rows) -> Self:
        """The same model, with the label and the carried columns of these ``rows``, which are its training rows."""
        carried, label = self.record.carried | rows.carried, rows.label or self.record.label
        record = replace(self.record, carried=carried, label=label)
        return replace(self, mapper=replace(self.mapper, record=record))

    @cached_property
    def calibrated(self) -> Self:
        """The model with a calibration, if it lacks one and holds the rows to make it from."""
        if self.calibration is not None or not self.holds_rows:
            return self
        return replace(self, calibration=late_calibration(self.mapper))

    def able_to(self, judge: bool = False, classify: bool = False) -> Self:
        """The model, ready to tell odd rows or classes. One that cannot is refused."""
        if classify and not self.class_columns:
            raise UsageError(
                "classifying needs a model that was fitted with a label of classes; name it with --label"
            )
        count = len(classes_in(self.record.carried_rows, self.class_columns[0])) if classify else 0
        if count > MOST_CLASSES:
            raise DimredError(
                f"classifying takes at most {MOST_CLASSES:,} classes, and the label has {count:,}"
            )
        if judge and self.calibrated.calibration is None:
            raise DimredError(
                "telling odd rows needs a calibrated model, and this one is not; "
                f"fit it again, on {LEAST_ROWS} rows or more"
            )
        return self.calibrated if judge or classify else self

    # A table's rows

    def remarks(self, rows: Rows) -> list[str]:
        """What the user should know of how these rows are prepared."""
        return self.preparation.remarks(rows)

    def _prepared(self, rows: Rows) -> Rows:
        return self.preparation.apply(rows, self.record.columns)[0]

    def _asked(self, rows: Rows) -> Asked:
        return Asked.of(self.mapper, self.preparation, rows)

    @cached_property
    def _answers(self) -> Answers:
        return Answers(self.mapper, self.preparation, self.fingerprints, self.calibration)

    @property
    def _training_values(self) -> np.ndarray | None:
        values = self.mapper.training_values
        return None if values is None else self.own_cells.put_into(values)

    def training_numbers(self, rows: Rows) -> np.ndarray:
        """For each row, the number of the first training row that has the same cells, or -1 for a new row."""
        return self.fingerprints.find(self._prepared(rows).values)

    def was_fitted_to(self, rows: Rows) -> bool:
        """Whether these are the training rows, in their order."""
        is_as_long = len(rows) == len(self.record.positions)
        return is_as_long and self.fingerprints.are_of(self._prepared(rows).values)

    def training_and_new(self, rows: Rows) -> tuple[Rows | None, Rows | None]:
        """Of these rows, the training table if they hold all of it, and the new ones if there are any."""
        values = self._prepared(rows).values
        if len(rows) == len(self.record.positions) and self.fingerprints.are_of(values):
            return rows, None
        places, are_new = self.fingerprints.places_in(values), self.fingerprints.find(values) < 0
        are_new[places[places >= 0]] = False  # an empty row equals nothing
        new = rows if are_new.all() else rows.take(are_new) if are_new.any() else None
        return rows.take(places) if (places >= 0).all() else None, new

    def has_rows_of(self, other: Model) -> bool:
        """Whether both were fitted to the same rows, prepared alike."""
        mine, theirs = self.record, other.record
        if mine.columns != theirs.columns or len(mine.positions) != len(theirs.positions):
            return False
        values = self._training_values
        return self.fingerprints.equals(other.fingerprints) or (
            values is not None and other.fingerprints.are_of(values)
        )

    def cells_of(self, rows: Rows) -> Rows:
        """The rows' own cells in ``columns``, as ``reconstruct`` aims to give them back."""
        return with_columns(self.preparation.own_cells(rows), self.columns)

    def as_modeled(self, rows: Rows, columns: np.ndarray) -> np.ndarray:
        """Some of ``columns`` as the map sees these rows, which is with any ``cell_changes``."""
        return self.preparation.restored_cells(self._prepared(rows).values, columns)

    def components(self, rows: Rows) -> np.ndarray | None:
        """Of counts, the principal components that the map is made of, with any batches taken out."""
        if self.preparation.counts is None:
            return None
        ready = self._prepared(rows)
        return ready.values[:, ~ready.is_indicator]

    def training_cells(
        self, columns: np.ndarray | slice = slice(None), rows: Any = slice(None)
    ) -> np.ndarray | None:
        """``as_modeled`` of some training rows, if the model holds them."""
        values = self._training_values
        return None if values is None else self.preparation.restored_cells(values[rows], columns)

    # Answers

    def embed(self, rows: Rows, std: bool = False, judge: bool = False, classify: bool = False) -> Embedding:
        """The rows' positions and, as asked, their deviations, how odd they are, and their classes."""
        asked = self._asked(rows)
        embedding = self._answers.embed(asked, std, judge, classify)
        require_finite(asked.ready, embedding.positions, embedding.std)
        return embedding

    def training_embedding(self, std: bool = False, judge: bool = False, classify: bool = False) -> Embedding:
        """``embed`` for the fitted positions. Each row is judged by the rows of other units."""
        values = self._training_values if judge or classify else None
        return self._answers.training_embedding(values, std, judge, classify)

    def novelty_columns(self, found: Oddness) -> NamedArrays:
        """``novelty``, ``p_value`` and ``odd_column``."""
        names = np.array(source_columns(self.record.columns, self.record.categories), object)
        oddest = np.where(np.isnan(found.novelty), "", names[found.column])
        return {"novelty": found.novelty, "p_value": found.p_value, "odd_column": oddest}

    def decode(self, latent: Rows, std: bool = False) -> Prediction:
        """The rows at the positions in ``latent.values``. Its carried columns hold any observed inputs."""
        prediction = self._answers.decode(latent, std)
        require_finite(latent, prediction.mean, prediction.std)
        return self._restored(prediction)

    def reconstruct(self, rows: Rows, std: bool = False, fill: bool = False) -> tuple[np.ndarray, Prediction]:
        """The rows' positions, and their trip there and back. With ``fill``, only their gaps are predicted."""
        if fill and self.units:
            raise UsageError(
                "--fill does not apply to a model of --counts, which gives every cell in other units"
            )
        asked = self._asked(rows)
        positions, prediction = (self.calibrated if fill else self)._answers.reconstruct(asked, std, fill)
        require_finite(asked.ready, prediction.mean, prediction.std)
        prediction = self._restored(prediction, asked.moves)
        if fill:
            # Observed cells come back to the last digit, which preparing and restoring them would round.
            own = with_columns(rows, self.columns)
            if self.preparation.cosine:
                sizes = np.where(asked.ready.is_indicator, 1, row_lengths(own))
                deviations = None if prediction.std is None else prediction.std * sizes
                prediction = replace(prediction, mean=prediction.mean * sizes, std=deviations)
            prediction = replace(prediction, mean=np.where(np.isnan(own.values), prediction.mean, own.values))
        return positions, prediction

    def _restored(self, prediction: Prediction, moves: np.ndarray | float = 0.0) -> Prediction:
        mean, std = self.preparation.restore(prediction.mean, prediction.std, moves)
        return replace(prediction, mean=mean, std=std)

    def relative_deviation(self, latent: Rows) -> np.ndarray:
        """The predictive deviation at each position, over all the columns, as a share of the data's own."""
        std = self._answers.decode(latent, std=True).std
        assert std is not None
        return np.sqrt(np.nanmean(std**2 * self.record.weights, axis=1))

    def log_density(self, rows: Rows) -> np.ndarray | None:
        """Each row's log density over its observed cells, or ``None`` where the model has no density."""
        return row_densities(self.mapper, self.calibrated.calibration, self._asked(rows).ready)

    def score(
        self, rows: Rows, seed: int, monitor: Monitor | None = None, like: Model | None = None
    ) -> Scores:
        """The scores on these rows. The columns count as they do in the relative scores of the model ``like``."""
        ready, weighing = self._prepared(rows), (like or self).record
        weights = with_columns(Rows(weighing.weights[None], weighing.columns), ready.columns).values[0]
        seen = self.fingerprints.find(ready.values) >= 0
        calibration = self.calibrated.calibration
        scores = score(self.mapper, calibration, ready, weights, seen, seed, monitor or Monitor())
        more = (
            hidden_count_scores(self.mapper, self.preparation, rows, seed) if self.preparation.counts else {}
        )
        return replace(scores, estimates=scores.estimates | more)

    def training_scores(self, rows: Rows) -> Scores:
        """The scores of the fitted positions themselves. ``rows`` are the training rows."""
        return training_scores(self.mapper, self._prepared(rows))

    def row_source(self, class_name: str | None = None) -> RowSource:
        """A source of made-up rows like the training rows, or like those of one class of the label."""
        units = self.calibration.units if self.calibration else None
        return RowSource.of(self.mapper, self.preparation, class_name, units)

    # Clusters

    @cached_property
    def _found_clusters(self) -> dict[Count, Clusters]:
        return {}

    def clusters(self, count: Count = None) -> Clusters:
        """The training rows' clusters: as many as they have, ``"more"``, ``"fewer"``, or exactly ``count``."""
        from dimred_cli.clustering.clusters import check_count, find_clusters

        check_count(count)
        if count not in self._found_clusters:
            sizes, kinds = self.history.sizes, self.history.kinds
            self._found_clusters[count] = find_clusters(self.mapper, self.fingerprints, count, sizes, kinds)
        return self._found_clusters[count]

    def assign_clusters(self, clusters: Clusters, rows: Rows) -> np.ndarray:
        """Which of the ``clusters`` each row is in, or -1 if it is empty. A training row gets its own."""
        ready = self._prepared(rows)
        return clusters.assign(self.mapper, ready, self.fingerprints.find(ready.values))

    def cluster_profiles(self, clusters: Clusters) -> list[ClusterProfile]:
        """For each of the ``clusters``, a short name and what sets it apart."""
        from dimred_cli.clustering.profiles import profiles_of

        return profiles_of(self.mapper, self.preparation, clusters)


def expected_by(models: Sequence[Model], label: str | None = None) -> Expected:
    """What new rows must have to suit all of ``models``, which have the same columns."""
    first, record = models[0], models[0].record
    labels = [label, *(model.record.label for model in models)]
    optional = [model.mapper.optional_columns for model in models]
    return Expected(
        tuple(name for name in first.table_columns if name not in record.categories),
        record.named,
        label=next(filter(None, labels), None),
        carried=tuple(dict.fromkeys(name for model in models for name in model.record.carried)),
        side=tuple(dict.fromkeys(name for model in models for name in model.side_columns)),
        header=record.header,
        categories=record.categories,
        counts=record.settings.counts,
        vector_length=first.vector.length if first.vector else 0,
        targets=first.target_columns,
        na=tuple(dict.fromkeys(word for model in models for word in model.record.notation.na)),
        optional=tuple(block for block in optional[0] if all(block in blocks for blocks in optional)),
    )


def require_comparable(models: Sequence[Model]) -> None:
    """Refuse models whose errors on the same rows would be in different units."""
    if not all(model.preparation.has_units_of(models[0].preparation) for model in models):
        raise DimredError(
            "these models prepare rows differently, by --counts or --metric; take them one at a time"
        )
