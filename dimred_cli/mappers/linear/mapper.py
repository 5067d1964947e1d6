"""A fitted PCA, probabilistic PCA or dual probabilistic PCA. Applying one needs NumPy alone."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dimred_cli.columns.repeats import first_twins
from dimred_cli.mappers.base import Mapper, Placement, Prediction, Record
from dimred_cli.mappers.linear.outline import Outline
from dimred_cli.mappers.linear.projector import Projector
from dimred_cli.numerics.scaling import Scaling
from dimred_cli.serialization import rebuilt
from dimred_cli.tables.rows import Rows


@dataclass(frozen=True, eq=False)
class LinearMapper(Mapper):
    projector: Projector
    position_std: np.ndarray  # of the training rows; a single row when they had no gaps
    residuals: np.ndarray  # each training row's distance from its reconstruction, in scaled units
    outline: Outline | None  # a fit that only serves a calibration needs none

    @property
    def scaling_of_columns(self) -> Scaling:
        return self.projector.scaling

    @property
    def expected_widths(self) -> np.ndarray:
        """Each column's error over its stated deviation. It is below 1, since a projection absorbs some noise."""
        space = self.projector.subspace
        absorbed = (space.encode * space.decode) @ space.axes**2
        return np.sqrt((1 - absorbed).clip(0.01) / (1 + absorbed))

    def examples(self, order: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Stand-ins for the training rows, which are not kept: a row is drawn at the position of each."""
        assert self.outline is not None
        chosen, typical = order[:most], self.record.shuffled_rows[:most]
        means = (self.projector.predict(self.record.positions[rows]).mean for rows in (chosen, typical))
        return chosen, self.outline.around(*means)

    def embed(self, rows: Rows, std: bool = False, known: np.ndarray | None = None) -> Placement:
        return self.projector.place(rows.values, std)[0]

    def reconstruct(self, latent: Rows, std: bool = False) -> Prediction:
        return self.projector.predict(latent.values, 0.0 if std else None)

    def round_trip(
        self, rows: Rows, std: bool = False, known: np.ndarray | None = None
    ) -> tuple[Placement, Prediction]:
        placement, extra_variance = self.projector.place(rows.values, std, decode=std)
        return placement, self.projector.predict(placement.position, extra_variance)

    def log_density(self, rows: Rows) -> np.ndarray | None:
        return self.projector.marginal_density(rows.values)

    @property
    def distinct_rows(self) -> np.ndarray:
        twins = first_twins(self.record.positions.astype(np.float32))
        return np.flatnonzero((twins == np.arange(len(twins))) & ~np.isnan(self.record.positions[:, 0]))

    def points(self, rows: Rows) -> np.ndarray:
        """Each row's projection and the length of its residual, which are all that is kept of a training row."""
        positions, back = self.projector.round_trip(rows.values)
        residuals = self.projector.residual_lengths(back - rows.values)
        return np.column_stack([positions * self.projector.subspace.decode, residuals])

    def training_points(self, numbers: np.ndarray) -> np.ndarray:
        return np.column_stack(
            [self.record.positions[numbers] * self.projector.subspace.decode, self.residuals[numbers]]
        )

    def training_std(self) -> np.ndarray:
        positions = self.record.positions
        placed = ~np.isnan(positions[:, 0])
        deviation = np.full(positions.shape, np.nan)
        deviation[placed] = self.position_std
        return deviation

    def explained_variance_ratio(self) -> np.ndarray:
        space = self.projector.subspace
        return space.variances / (space.variances.sum() + space.noise * (space.axes.shape[1] - self.dims))

    def loadings(self) -> np.ndarray:
        return self.projector.subspace.axes

    def parameters(self) -> dict[str, Any]:
        space, ratio = self.projector.subspace, self.explained_variance_ratio()
        return {
            "explained_variance": space.variances.tolist(),
            "explained_variance_ratio": ratio.tolist(),
            "total_explained_variance_ratio": min(float(ratio.sum()), 1.0),
            "noise_variance": space.cell_noise * float(np.mean(self.projector.scaling.scale**2)),
        }

    def exact_log_likelihood(self) -> float | None:
        return self.record.log_likelihood if self.record.log_likelihood_kind == "exact" else None

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("projector", "position_std", "residuals", "outline")}

    @classmethod
    def from_state(cls, record: Record, state: dict[str, Any]) -> Self:
        projector = rebuilt(Projector, state["projector"])
        if projector.subspace.axes.shape != (record.positions.shape[1], len(record.columns)):
            raise ValueError("its axes do not match its columns")
        outline = rebuilt(Outline, state["outline"])
        return cls(record, projector, state["position_std"], state["residuals"], outline)
