"""What every file format offers to the reader: a schema, then the rows in slabs."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Self

import numpy as np

from dimred_cli.options.reading import ReadOptions
from dimred_cli.tables.lists import Lists
from dimred_cli.tables.notation import Notation
from dimred_cli.wording import count_of, listed

LABEL_NAMES = ("label", "class", "target")
# Dates may be saved as numbers: 20240131, or a count of days.
_DATE_NAMES = ("date", "datetime", "timestamp")
CARRIED_NAMES = (*LABEL_NAMES, "id", *_DATE_NAMES)
# What comes before the name of an AnnData ``obs`` column that a variable has too.
OBS_PREFIX = "obs/"


@dataclass(frozen=True)
class Schema:
    """A table's columns, as its first rows show them. Positions start at 0, and a missing name is ``""``."""

    names: tuple[str, ...]
    named: bool = True
    carried: frozenset[int] = frozenset()  # text by the format's own types
    classes: frozenset[int] = frozenset()  # classes by the format's own types, even if they are numbers
    text: frozenset[int] = frozenset()  # some text in the first rows
    blank: frozenset[int] = frozenset()  # only gaps in the first rows
    notes: tuple[str, ...] = ()
    doubt: str | None = None  # why the table cannot be read without another option
    has_spare_cells: bool = False  # the header ends in delimiters, as a saved sheet's may
    repeats_allowed: bool = False  # gene symbols repeat, and there are too many to rename by hand
    start: int = 0  # how many records come before the first row


def unique_names(names: Sequence[str], as_anndata: bool) -> list[str]:
    """The names with each repeat numbered: ``a``, ``a.2``, ``a.3``, or as anndata does it, ``a``, ``a-1``, ``a-2``."""
    mark, first = ("-", 1) if as_anndata else (".", 2)
    unique, taken, seen = list(names), set(names), Counter[str]()
    for position, name in enumerate(names):
        if seen[name]:
            numbered = (f"{name}{mark}{number}" for number in count(first + seen[name] - 1))
            unique[position] = next(new for new in numbered if new not in taken)
            taken.add(unique[position])
        seen[name] += 1
    return unique


class Slab(ABC):
    """Consecutive rows, not yet parsed. ``lines`` holds each one's place in the source, from 1."""

    lines: np.ndarray

    def __len__(self) -> int:
        return len(self.lines)

    def empty(self) -> np.ndarray:
        """A mask of the rows that hold only delimiters."""
        return np.zeros(len(self), bool)

    @abstractmethod
    def take(self, index: np.ndarray | slice) -> Self:
        """The rows that a mask, a slice or their positions pick."""

    def texts(self, places: Iterable[int]) -> list[np.ndarray]:
        """The columns at these places, as text."""
        return self.parse([], wanted)[1] if (wanted := list(places)) else []

    def counts(self, numeric: Sequence[int]) -> Any:
        """The ``numeric`` columns as a sparse array."""
        from scipy.sparse import csr_array

        return csr_array(self.parse(numeric, [])[0], dtype=np.float32)

    def lists(self, place: int) -> Lists:
        """The lists of numbers in a column."""
        return Lists.of(self.texts([place])[0])

    @abstractmethod
    def parse(self, numeric: Sequence[int], text: Sequence[int]) -> tuple[np.ndarray, list[np.ndarray]]:
        """A matrix of the ``numeric`` columns (NaN: a gap; infinity: a bad cell), and the ``text`` ones."""


@dataclass
class Source(ABC):
    """A table in some format. ``matrix_name`` becomes ``Rows.matrix``."""

    notation: Notation = field(default_factory=Notation, kw_only=True)
    transposed: bool = field(default=False, kw_only=True)
    matrix_name: str | None = field(default=None, kw_only=True)
    # Opens the table a second time, if it is on disk. The stack gets what has to be closed afterwards.
    reopen: Callable[[ExitStack], Source] | None = field(default=None, kw_only=True)
    # Only for a file do messages advise the options for reading one.
    is_file = True
    is_typed = True  # it stores numbers as numbers, and so without any zeros in front
    unit = "row"  # what ``Slab.lines`` counts

    @abstractmethod
    def schema(self, known: Sequence[str] = ()) -> Schema:
        """The table's columns. A line with the ``known`` names is the header, even if they look like numbers."""

    @abstractmethod
    def slabs(self, schema: Schema, size: int) -> Iterator[Slab]:
        """The rows, once, in slabs of about ``size`` bytes."""

    @abstractmethod
    def head(self, schema: Schema) -> Slab:
        """The first few rows, which ``slabs`` will still give."""

    def joined_for_counts(self, slabs: list[Slab], numeric: Sequence[int]) -> list[Slab]:
        """The same rows, in fewer slabs if their ``numeric`` columns stay sparse as they are read."""
        return slabs

    def remaining(self, options: ReadOptions) -> ReadOptions:
        """The options, without any part of them that this source has carried out itself."""
        return options

    def other_matrices(self) -> Iterator[tuple[str, Any]]:
        """The name and the first rows of each other matrix of the same cells that ``--matrix`` can pick."""
        return iter(())

    def remarks(self) -> list[str]:
        """Notes that can only be made once every slab has been read."""
        return []


@dataclass
class Skipped:
    """The lines passed over for one reason, in bounded memory."""

    count: int = 0
    first: list[int] = field(default_factory=list)

    def add(self, lines: np.ndarray) -> None:
        self.count += len(lines)
        self.first = (self.first + lines[:5].tolist())[:5]

    def notes(self, noun: str, unit: str) -> list[str]:
        places = listed(self.first) + (", …" if self.count > len(self.first) else "")
        return [f"skipped {count_of(self.count, noun)}, at {unit} {places}"] if self.count else []
