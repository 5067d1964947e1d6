"""A table in memory: the numbers to model, and the text that travels with them."""

from dataclasses import dataclass, field, replace

import numpy as np


@dataclass(frozen=True)
class Rows:
    """
    ``values`` is (rows, columns) float64 with NaN for a gap, and ``columns`` names its columns.
    ``carried`` holds each carried column as an object array of ``str``, exactly as it was written.
    ``header`` is every column of the source in order, which positions such as ``2-13`` refer to.
    ``named`` is false when the source had no header and the names were made up.
    ``lines`` is each row's 1-based line in the source, for messages.
    """

    values: np.ndarray
    columns: tuple[str, ...]
    carried: dict[str, np.ndarray] = field(default_factory=dict)
    label: str | None = None
    header: tuple[str, ...] = ()
    named: bool = True
    lines: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def labels(self) -> np.ndarray | None:
        return self.carried.get(self.label) if self.label else None

    def take(self, index: np.ndarray | slice) -> "Rows":
        return replace(
            self,
            values=self.values[index],
            carried={name: cells[index] for name, cells in self.carried.items()},
            lines=None if self.lines is None else self.lines[index],
        )
