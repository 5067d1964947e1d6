"""New rows from a model, in the columns of the table that it was fitted to."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from dimred_cli.columns.classes import (
    MOST_CLASSES,
    class_names,
    classes_in,
    holds_classes,
    indicators,
    source_columns,
)
from dimred_cli.columns.counts import CountCoding
from dimred_cli.columns.preparation import Preparation
from dimred_cli.columns.vectors import Vector, as_one_column, vector_among
from dimred_cli.errors import UsageError
from dimred_cli.mappers.base import Mapper
from dimred_cli.numerics.blocks import row_blocks
from dimred_cli.sampling.people import identifying_columns, named_columns, people_of
from dimred_cli.sampling.sampler import SCATTER_NEIGHBORS, Examples, Sampler
from dimred_cli.tables.rows import Categories, NamedArrays, Rows, is_date
from dimred_cli.wording import listed, suggest

EXAMPLE_CELLS, LEAST_EXAMPLES, MOST_EXAMPLES = 2_000_000, 500, 5000  # a larger table is sampled
CHUNK_CELLS = 1 << 22


@dataclass(frozen=True)
class SideColumns:
    """The carried columns that new rows get too: a ``label`` of classes, other ``categories``, and ``numbers``."""

    label: str | None
    categories: Categories
    numbers: tuple[str, ...]

    @classmethod
    def of(cls, mapper: Mapper, identifying: Collection[str]) -> Self:
        """The carried columns of classes, and those of numbers that the model uses, without the ``identifying``."""
        record, rows = mapper.record, mapper.record.carried_rows
        settings, label, categories, numbers = record.settings, None, {}, []
        barred = {*identifying, *record.categories}
        barred.update(named_columns(record, settings.batch, settings.time, settings.sequence))
        for name in (name for name in rows.carried if name not in barred):
            is_used = name == record.label or name in mapper.side_columns
            if not holds_classes(rows, name, is_label=name == record.label):
                numbers += [name] * (is_used and not rows.gaps(name).all())
                continue
            classes = classes_in(rows, name)
            if not classes or is_date(classes[0]) or len(classes) > max(len(rows) // 2, 2):
                continue
            if name == record.label:
                label = name
            elif len(classes) <= MOST_CLASSES:
                categories[name] = classes
        return cls(label, categories, tuple(numbers))


def _members(rows: Rows, label: str | None, class_name: str | None) -> np.ndarray:
    """Which rows have a position, and are of the class if one is named."""
    placed = np.isfinite(rows.values).all(1)
    if class_name is None:
        return placed
    if label is None:
        raise UsageError("sampling one class needs a model that was fitted with a label of classes")
    classes = class_names(rows, label)
    asked = replace(rows, carried={label: np.array([class_name], object)})
    (wanted,) = class_names(asked, label, set(classes))
    if not wanted or not (members := placed & (classes == wanted)).any():
        choices = sorted(set(classes[placed]) - {""})
        raise UsageError(f"{label!r} has no class {class_name!r}; {suggest(class_name, choices)}")
    return members


def _coordinates(mapper: Mapper, rows: Rows) -> np.ndarray:
    """Where neighbors are sought: the positions, and any observed inputs with the deviation of a typical dimension."""
    deviation = np.sqrt(rows.values.var(0).mean()) if mapper.dims else 1.0
    inputs = [rows.numbers(name) for name in named_columns(mapper.record, mapper.record.settings.inputs)]
    return np.column_stack(
        [rows.values, *(deviation * (one - one.mean()) / (one.std() or 1) for one in inputs)]
    )


def _examples(mapper: Mapper, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbers and cells of the rows to imitate: these ``members`` and, if they are too few, others."""
    order = mapper.record.shuffled_rows
    others = order[~members[order]] if members.sum() < SCATTER_NEIGHBORS else order[:0]
    most = int(np.clip(EXAMPLE_CELLS // len(mapper.record.columns), LEAST_EXAMPLES, MOST_EXAMPLES))
    return mapper.examples(np.concatenate([order[members[order]], others]), most)


def _modeled_rates(counts: CountCoding, components: np.ndarray) -> np.ndarray:
    return np.expm1(counts.smoothed(components)) + 1e-9


@dataclass(frozen=True)
class RowSource:
    """Draws a model's new rows. Its sampler's columns are the ``numbers`` and then the ``categories``."""

    mapper: Mapper
    preparation: Preparation
    sampler: Sampler
    numbers: tuple[str, ...]
    categories: Categories
    labels: NamedArrays  # of the examples, if the label holds classes
    anchors: np.ndarray  # the examples that rows may start from
    identifying: tuple[str, ...]  # columns that are never given, even if they are modeled

    @classmethod
    def of(
        cls,
        mapper: Mapper,
        preparation: Preparation,
        class_name: str | None = None,
        units: np.ndarray | None = None,
    ) -> Self:
        """
        The source of rows like the training rows, or like those whose label is ``class_name``. ``units`` numbers the
        training rows that belong together.
        """
        identifying = identifying_columns(mapper.record, units)
        record, side, rows = mapper.record, SideColumns.of(mapper, identifying), mapper.record.carried_rows
        members = _members(rows, side.label, class_name)
        chosen, cells = _examples(mapper, members)
        rows = rows.take(chosen)

        # A sample of the rows may have nothing in a sparse carried column.
        numbers = {name: rows.numbers(name) for name in side.numbers if not rows.gaps(name).all()}
        categories = {name: classes for name, classes in side.categories.items() if not rows.gaps(name).all()}
        marks = [
            indicators(class_names(rows, name, classes), classes) for name, classes in categories.items()
        ]
        values = np.column_stack([*numbers.values(), cells, *marks])
        gains = np.zeros(values.shape[1])
        gains[len(numbers) : len(numbers) + cells.shape[1]] = np.sqrt(record.weights)
        categories = record.categories | categories

        classes = class_names(rows, side.label) if side.label else np.zeros(len(rows))
        labels = {side.label: classes} if side.label else {}
        sizes, groups = tuple(map(len, categories.values())), np.unique(classes, return_inverse=True)[1]
        people = people_of(identifying, chosen)
        examples = Examples(values, sizes, gains, _coordinates(mapper, rows), groups, people)
        names = (*numbers, *record.columns)[: examples.number_count]
        sampler, anchors = Sampler.tuned(examples), np.flatnonzero(members[chosen])
        return cls(mapper, preparation, sampler, names, categories, labels, anchors, tuple(identifying))

    @property
    def _vector(self) -> Vector | None:
        return vector_among(self.mapper.record.columns, self.mapper.record.header)

    @cached_property
    def columns(self) -> list[str]:
        """The names of the new rows' columns, in the training table's order."""
        record, sampled = self.mapper.record, {*self.labels, *self.numbers, *self.categories}
        carried = [name for name in record.carried if name in sampled]
        modeled = as_one_column(self.preparation.read_columns(record.columns), self._vector)
        drawn = dict.fromkeys([*carried, *source_columns(modeled, record.categories)])
        ordered = dict.fromkeys([*(name for name in record.header if name in drawn), *drawn])
        return [name for name in ordered if name not in self.identifying]

    @property
    def notes(self) -> list[str]:
        """What the user should know of how these rows differ from the training table's."""
        record, drawn, notes = self.mapper.record, set(self.columns), []
        if left_out := [name for name in record.carried if name not in drawn]:
            notes.append(f"left out {listed(left_out)}: identifiers, times and batches are not made up")
        if self.preparation.batches:
            notes.append("the rows are free of any batch's shift")
        if counts := self.preparation.counts:
            notes.append(f"each row has about {counts.depth:,.0f} counts, as the median training row had")
        if self.preparation.cosine:
            notes.append("the rows have about unit length, as the model's have")
        if not self.mapper.places_rows_alone:
            notes.append("each row is drawn by itself, so they form no sequence")
        return notes

    def chunks(self, count: int, seed: int) -> Iterator[NamedArrays]:
        """``count`` new rows, a part at a time, by column."""
        rng, names = np.random.default_rng(seed), self.columns
        width = max(len(names), self.sampler.examples.values.shape[1])
        for rows in row_blocks(count, width, CHUNK_CELLS):
            drawn = self._draw(len(range(count)[rows]), rng)
            yield {name: drawn[name] for name in names}

    def _draw(self, count: int, rng: np.random.Generator) -> NamedArrays:
        anchors, examples = rng.choice(self.anchors, count), self.sampler.examples
        cells = self.sampler.draw(anchors, rng).cells
        drawn = {name: labels[anchors] for name, labels in self.labels.items()}
        for place, (name, is_whole) in enumerate(zip(self.numbers, examples.marginals.is_whole, strict=True)):
            drawn[name] = cells[:, place].astype(np.int64) if is_whole else cells[:, place]
        for (name, classes), columns in zip(self.categories.items(), examples.categories, strict=True):
            drawn[name] = np.array(classes, object)[cells[:, columns].argmax(1)]
        if vector := self._vector:
            drawn[vector.name] = cells[:, len(self.numbers) - vector.length : len(self.numbers)]
        if counts := self.preparation.counts:
            components = cells[:, len(self.numbers) - len(self.mapper.record.columns) : len(self.numbers)]
            drawn |= zip(counts.columns, rng.poisson(self._rates(counts, components)).T, strict=True)
        return drawn

    def _rates(self, counts: CountCoding, components: np.ndarray) -> np.ndarray:
        """Each count's expectation at the median depth: its column's mean, times the row's own factor if modeled."""
        usual = self.mapper.examples(self.mapper.record.shuffled_rows, LEAST_EXAMPLES)[1]
        rates = np.tile(counts.shares * counts.depth, (len(components), 1))
        rates[:, counts.chosen] *= _modeled_rates(counts, components) / _modeled_rates(counts, usual).mean(0)
        return rates
