"""A table made ready for a GP fit: its arrays, the model's parts, the recipe and the starts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dimred_cli.columns.classes import MOST_CLASSES, class_names
from dimred_cli.columns.layout import TARGETS, Layout
from dimred_cli.errors import DimredError, UsageError
from dimred_cli.fitting.encoder import Encoder
from dimred_cli.fitting.growth import shuffled
from dimred_cli.fitting.recipe import Recipe, choose_recipe, encoder_blend
from dimred_cli.fitting.starts.compute import Placed, Start, compute_start, jittered
from dimred_cli.fitting.starts.graphs import Links, links_within, nearest_links
from dimred_cli.gp.device import choose_device, scope
from dimred_cli.gp.objective import Data, Structure
from dimred_cli.mappers.gplvm.limits import check_size
from dimred_cli.mappers.gplvm.parts import (
    FixedParts,
    build_structure,
    first_blocks,
    held_params,
    side_info,
    standardize,
)
from dimred_cli.mappers.gplvm.start_file import FileStart, start_from_file
from dimred_cli.mappers.training import TrainingSet
from dimred_cli.options.defaults import GRAPH_NEIGHBORS, resolve
from dimred_cli.options.settings import SETTINGS, STARTS, Settings
from dimred_cli.pca.projection import ViewProjection
from dimred_cli.tables.rows import Rows


@dataclass(frozen=True)
class Problem:
    """``settings`` are resolved but for the start, which the fit chooses among those of the ``recipe``."""

    training: TrainingSet
    settings: Settings
    fixed: FixedParts
    structure: Structure
    data: Data
    components: np.ndarray  # the rows' principal components
    start_components: np.ndarray  # the same, with the targets counted and the gaps drawn
    recipe: Recipe
    starts: dict[tuple, Placed]  # a cache, which other fits of these rows may share

    @cached_property
    def sample(self) -> np.ndarray:
        """The rows that are fitted first."""
        order = shuffled(self.data, np.random.default_rng(self.settings.seed))
        return np.sort(order[: self.recipe.sample_rows])

    @cached_property
    def file_start(self) -> FileStart:
        return start_from_file(str(self.settings.init), self.training, int(self.settings.dims or 0))

    def compute_starts(self) -> None:
        with scope(self.settings.device):
            for start in self.recipe.starts:
                self.placed(start, 0)

    def placed(self, start: Start, restart: int) -> Placed:
        """The sample's start, with unit deviation. One with no randomness of its own is shaken for a restart."""
        if not start.name:
            return Placed(np.empty((len(self.sample), 0)))
        shaping = (getattr(self.settings, name) for name, option in SETTINGS.items() if option.shapes_start)
        key = (start, restart, len(self.data), len(self.sample), *shaping)
        if key not in self.starts:
            rng = np.random.default_rng([self.settings.seed, restart])
            found = self._lay_out(start, rng)
            shaken = restart > 0 and not start.is_random
            self.starts[key] = found._replace(positions=jittered(found.positions, rng, shaken))
        return self.starts[key]

    def _lay_out(self, start: Start, rng: np.random.Generator) -> Placed:
        dims = int(self.settings.dims or 0)
        if start.name not in STARTS:
            return Placed(self.file_start.positions)
        return compute_start(start, self.start_components[self.sample], dims, self._links, rng)

    def _links(self) -> Links:
        if radius := self.settings.radius:
            views = zip(self.fixed.layout.views, self.data.blocks, strict=True)
            cells = [view.unit * block.values[self.sample] for view, block in views if view.name != TARGETS]
            return links_within(np.hstack(cells), radius)
        neighbors = self.settings.neighbors or min(GRAPH_NEIGHBORS, len(self.sample) - 1)
        return nearest_links(self.start_components[self.sample], neighbors)


def _resolved(given: Settings, rows: Rows) -> Settings:
    """The settings with their defaults. Everything that they alone rule out is refused here, before any long work."""
    device = "cpu" if given.engine == "gpy" else choose_device(given.device, len(rows))
    settings = resolve(replace(given, device=device), *rows.values.shape)
    check_size(settings, *rows.values.shape)
    return settings


def pose(
    training: TrainingSet,
    given: Settings,
    starts: dict | None = None,
    layout: Layout | None = None,
    resumed: FixedParts | None = None,
) -> Problem:
    """The problem of fitting these rows. An imported model brings its ``layout``, and a ``resumed`` one more."""
    rows = training.rows
    settings = _resolved(given, rows)
    layout = resumed.layout if resumed else layout or Layout.measure(rows, training.spread, settings)
    cells = standardize(layout, layout.raw_cells(rows))
    modeled = [view.columns for view in layout.views if view.name != TARGETS]
    projection = resumed.projection if resumed else ViewProjection.fit(cells, modeled)
    # A resumed fit has no start, so only an encoder reads them.
    components = start_components = (
        np.empty((len(cells), 0)) if resumed and not resumed.encoder else projection.apply(cells)
    )
    blocks = first_blocks(layout, cells)
    if not resumed and (layout.targets or any(block.gaps is not None for block in blocks)):
        # Gaps are drawn: at their means, rows that lack the same columns would start as a group of their own.
        whole = (
            ViewProjection.fit(cells, [view.columns for view in layout.views])
            if layout.targets
            else projection
        )
        start_components = whole.apply(cells, np.random.default_rng(settings.seed))
    encoder = resumed.encoder if resumed else None
    if settings.back_constraint and not resumed:
        blend = encoder_blend(blocks, int(settings.dims or 0))
        encoder = Encoder.fit(
            settings.back_constraint, components, blend, np.random.default_rng(settings.seed)
        )

    side = side_info(layout, rows)._replace(
        features=encoder and encoder.features(components),
        classes=_class_codes(rows) if settings.discriminative else None,
    )
    if settings.dynamics and layout.time is None:  # a frame that was left out still took a step
        side = side._replace(times=layout.frame_numbers(training.table)[training.kept])
    data = Data(blocks, side)
    structure = build_structure(settings, data.blocks)
    with scope(settings.device):
        recipe = choose_recipe(settings, structure, data, held_params(layout), bool(resumed))
    fixed = resumed or FixedParts(layout, projection, encoder)
    return Problem(
        training,
        settings,
        fixed,
        structure,
        data,
        components,
        start_components,
        recipe,
        {} if starts is None else starts,
    )


def _class_codes(rows: Rows) -> np.ndarray:
    """Each row's class as a number, or -1 if it has no label."""
    if rows.label is None:
        raise UsageError("--discriminative needs classes; name their column with --label")
    labels = class_names(rows, rows.label)
    gaps = labels == ""
    names, codes = np.unique(labels[~gaps], return_inverse=True)
    if not 2 <= len(names) <= min(MOST_CLASSES, len(codes) // 2):
        raise DimredError(
            f"--discriminative needs 2 to {MOST_CLASSES} classes of several rows each, and the "
            f"{len(codes)} labeled rows of column {rows.label!r} have {len(names)}"
        )
    classes = np.full(len(rows), -1)
    classes[~gaps] = codes
    return classes
