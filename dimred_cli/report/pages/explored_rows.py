"""The rows that the explorer shows: the training rows, then any new ones, with all that is known of each."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dimred_cli.calibration.oddness import Oddness
from dimred_cli.clustering.words import text_column
from dimred_cli.models.model import Model
from dimred_cli.monitor import Monitor
from dimred_cli.tables.rows import Rows


@dataclass(frozen=True)
class ExploredRows:
    model: Model
    new: Rows | None
    training: Rows | None  # the model's own table, if it was given again
    positions: np.ndarray
    oddness: Oddness | None

    @classmethod
    def of(cls, model: Model, data: Rows | None, novelty: bool, monitor: Monitor) -> Self:
        """
        The model's rows and the new ones in ``data``. If ``data`` holds the whole training table, the training rows
        take their cells and carried columns from it.
        """
        monitor.report("finding the odd rows")
        embeddings, training = [model.training_embedding(judge=novelty)], None
        if data is not None:
            training, data = model.training_and_new(data)
            model = model if training is None else model.with_carried(training)
        if data is not None:
            monitor.report("placing the new rows")
            embeddings.append(model.embed(data, judge=novelty))
        found = [embedding.oddness for embedding in embeddings if embedding.oddness]
        oddness = Oddness(*map(np.concatenate, zip(*found, strict=True))) if found else None
        return cls(model, data, training, np.vstack([one.positions for one in embeddings]), oddness)

    @property
    def trained(self) -> int:
        return len(self.model.record.positions)

    @property
    def first_with_cells(self) -> int:
        """The first row whose cells are known. All later rows' are too."""
        return 0 if self.model.holds_rows or self.training is not None else self.trained

    @property
    def tables(self) -> list[Rows]:
        """The training rows, with their lines in DATA if they are from there, and then any new rows."""
        training = self.model.record.carried_rows
        if self.training is not None:
            training = replace(training, lines=self.training.lines, unit=self.training.unit)
        return [training, *([] if self.new is None else [self.new])]

    def odd_columns(self) -> np.ndarray:
        """For each row that is unlike the training data, the column that most makes it so. For others, ``""``."""
        if self.oddness is None:
            return np.full(len(self.positions), "")
        names = self.model.novelty_columns(self.oddness)["odd_column"]
        return np.where(self.oddness.is_unlike, names, "")

    def text_column(self) -> str | None:
        """The carried column of free text, if there is one."""
        return text_column(self.model.record.carried, np.random.default_rng(0).permutation(self.trained))

    def naming_column(self) -> str | None:
        """The carried column with the most different cells."""
        carried = self.model.record.carried
        return max(carried, key=lambda name: len(set(carried[name])), default=None)

    def carried(self) -> dict[str, list[str]]:
        """Every carried column as it was written, and empty in the table that lacks it."""
        names = dict.fromkeys(name for rows in self.tables for name in rows.carried)
        return {
            name: [cell for rows in self.tables for cell in rows.carried.get(name, [""] * len(rows))]
            for name in names
        }

    def cells(self, columns: np.ndarray) -> np.ndarray:
        """The known cells of these decoded columns, with the model's ``cell_changes``."""
        held = self.model.training_cells(columns) if self.training is None else None
        given = [
            self.model.as_modeled(rows, columns) for rows in (self.training, self.new) if rows is not None
        ]
        return np.vstack(given if held is None else [held, *given])
