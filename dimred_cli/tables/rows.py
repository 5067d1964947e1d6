"""A table in memory: the numbers to model, and the text that travels with them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dimred_cli.errors import DimredError
from dimred_cli.tables.notation import Notation
from dimred_cli.tables.times import in_days
from dimred_cli.wording import listed, suggest

NamedArrays = dict[str, np.ndarray]
Categories = dict[str, tuple[str, ...]]  # the classes of each column that is modeled as a category


@dataclass(frozen=True)
class Rows:
    """
    ``values`` is (rows, columns) float64 with NaN for a gap, and ``columns`` names its columns.
    A large table that a GP is fitted to is float32, if that holds every cell exactly.
    Raw counts alone are a sparse CSR array instead, until they have been prepared.
    ``carried`` holds each carried column as an object array of ``str``, exactly as it was written.
    ``header`` is every column of the source in order, which positions such as ``2-13`` refer to.
    ``named`` is false when the source had no header and the names were made up.
    ``lines`` is each row's 1-based place in the source, for messages, and ``unit`` what the source calls those.
    ``notation`` is how the source spells numbers and gaps.
    ``categories`` are carried columns that are also modeled, by indicators that come last in ``values``.
    ``matrix`` names the matrix that the values are from, where the source has several and it is not ``X``.
    ``written`` has the text of modeled columns, where that was asked for.
    """

    values: np.ndarray
    columns: tuple[str, ...]
    carried: dict[str, np.ndarray] = field(default_factory=dict)
    label: str | None = None
    header: tuple[str, ...] = ()
    named: bool = True
    lines: np.ndarray | None = None
    notation: Notation = field(default_factory=Notation)
    categories: Categories = field(default_factory=dict)
    matrix: str | None = None
    written: NamedArrays = field(default_factory=dict)
    unit: str = "line"

    def __len__(self) -> int:
        return self.values.shape[0]

    @property
    def labels(self) -> np.ndarray | None:
        return self.carried.get(self.label) if self.label else None

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    @property
    def is_empty(self) -> np.ndarray:
        """For each row, whether it has nothing observed, or no counts."""
        return (
            self.values.sum(1) == 0
            if self.is_sparse
            else np.isnan(np.fmax.reduce(self.values, 1, initial=np.nan))
        )

    @property
    def is_indicator(self) -> np.ndarray:
        """For each of ``columns``, whether it stands for one class of a category."""
        return np.arange(len(self.columns), 0, -1) <= sum(map(len, self.categories.values()))

    def take(self, index: np.ndarray | slice) -> Rows:
        return replace(
            self,
            values=self.values[index],
            carried={name: cells[index] for name, cells in self.carried.items()},
            written={name: cells[index] for name, cells in self.written.items()},
            lines=None if self.lines is None else self.lines[index],
        )

    def places(self, chosen: np.ndarray) -> str:
        """Where the rows of a mask are, for a message: ``lines 3, 8``."""
        numbers = np.flatnonzero(chosen) + 1 if self.lines is None else self.lines[chosen]
        word = "row" if self.lines is None else self.unit
        return f"{word}{'s' * (len(numbers) > 1)} {listed(numbers, 6)}"

    def gaps(self, name: str) -> np.ndarray:
        """Which cells of a carried column are gaps."""
        return np.isnan(self.notation.numbers(self._cells(name)))

    def numbers(self, name: str) -> np.ndarray:
        """A carried column as numbers, with NaN for gaps. ISO dates and times become days since 1970."""
        cells = self._cells(name)
        values = self.notation.numbers(cells)
        dated = not np.isfinite(values).any()  # days and plain numbers have no common scale
        for row in np.flatnonzero(np.isinf(values)):
            days = in_days(cells[row]) if dated else None
            if days is None:
                place = self.places(np.arange(len(self)) == row)
                wanted = "a number or an ISO date such as 2024-01-31" if dated else "a finite number"
                raise DimredError(
                    f"{place}, column {name!r}: {cells[row]!r} is not {wanted}; if it marks a gap, use --na"
                )
            values[row] = days
        return values

    def _cells(self, name: str) -> np.ndarray:
        if name not in self.carried:
            raise DimredError(f"no carried column {name!r}; {suggest(name, self.carried)}")
        return self.carried[name]


def stacked(parts: Sequence[Rows]) -> Rows:
    """The rows of several parts of one table, in turn."""
    from scipy.sparse import vstack

    first, values = parts[0], [part.values for part in parts]
    return replace(
        first,
        values=vstack(values, "csr") if first.is_sparse else np.vstack(values),
        carried={name: np.concatenate([part.carried[name] for part in parts]) for name in first.carried},
        lines=None if first.lines is None else np.concatenate([np.asarray(part.lines) for part in parts]),
    )


def element_names(name: str, length: int) -> tuple[str, ...]:
    """The modeled columns that a column of vectors becomes."""
    return tuple(f"{name}[{place}]" for place in range(length))


def draw_sample(count: int, size: int, seed: int) -> np.ndarray:
    """``size`` of ``count`` row numbers, in random order. NumPy never changes RandomState's stream."""
    return np.random.RandomState(seed).permutation(count)[:size]


def is_date(cell: str) -> bool:
    return in_days(cell) is not None
