"""A table made ready for a GP fit: its arrays, and the starts on offer."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dimred_cli.errors import DimredError, UsageError
from dimred_cli.fitting import growth
from dimred_cli.fitting.encoder import Encoder
from dimred_cli.fitting.starts import Start, compute_start, jittered
from dimred_cli.gp.objective import Data
from dimred_cli.models.base import kept_rows
from dimred_cli.models.gp_choices import NEIGHBORS
from dimred_cli.models.gp_layout import MOST_CLASSES, Layout
from dimred_cli.models.gp_parts import LEAST_FIRST_NOISE, Sketch, first_blocks, standardize
from dimred_cli.models.settings import STARTS, Settings
from dimred_cli.tables.rows import Rows

START_KEYS = ("dims", "neighbors", "seed", "center", "scale", "view", "target", "outputs")


@dataclass
class Job:
    """
    ``kept`` marks the rows of ``table`` to fit, and ``settings`` are resolved. ``free_start`` says that the user
    left the start to us, and ``starts`` is a cache that other jobs on these rows may share.
    """

    table: Rows
    kept: np.ndarray
    settings: Settings
    free_start: bool = False
    starts: dict[tuple, np.ndarray] = field(default_factory=dict)

    @cached_property
    def rows(self) -> Rows:
        return kept_rows(self.table, self.kept)

    @cached_property
    def layout(self) -> Layout:
        return Layout.measure(self.rows, self.settings)

    @cached_property
    def cells(self) -> np.ndarray:
        return standardize(self.layout, self.layout.raw_cells(self.rows))

    @cached_property
    def sketch(self) -> Sketch:
        """Of what a new row will have: the targets are left out."""
        return Sketch.fit(self.layout, self.cells, targets=False)

    @cached_property
    def components(self) -> np.ndarray:
        return self.sketch.apply(self.cells)

    @cached_property
    def encoder(self) -> Encoder | None:
        kind = self.settings.back_constraint
        return Encoder.fit(kind, self.components, np.random.default_rng(self.settings.seed)) if kind else None

    @cached_property
    def data(self) -> Data:
        features = self.encoder.features(self.components) if self.encoder else None
        side = self.layout.side(self.rows)._replace(features=features, classes=self._classes())
        if self.settings.dynamics and self.layout.time is None:  # a frame that was left out still took a step
            side = side._replace(times=self.layout.frame_numbers(self.table)[self.kept])
        return Data(first_blocks(self.layout, self.cells), side)

    def _classes(self) -> np.ndarray | None:
        if not self.settings.discriminative:
            return None
        if self.rows.label is None:
            raise UsageError("--discriminative needs classes; name their column with --label")
        gaps = self.rows.gaps(self.rows.label)
        cells = self.rows.carried[self.rows.label]
        names, codes = np.unique([cell.strip() for cell in cells[~gaps]], return_inverse=True)
        if not 2 <= len(names) <= min(MOST_CLASSES, len(codes) // 2):
            raise DimredError(
                f"--discriminative needs 2 to {MOST_CLASSES} classes of several rows each, and the "
                f"{len(codes)} labeled rows of column {self.rows.label!r} have {len(names)}"
            )
        classes = np.full(len(cells), -1)
        classes[~gaps] = codes
        return classes

    @cached_property
    def sample(self) -> np.ndarray:
        """The rows that are fitted first."""
        settings, count = self.settings, len(self.rows)
        whole = settings.solver == "exact" or settings.engine == "gpy" or settings.dynamics
        if whole or settings.init not in (*STARTS, None):
            return np.arange(count)
        size = growth.sample_size(count, settings.method == "deep")
        return np.sort(np.random.default_rng(settings.seed).permutation(count)[:size])

    @cached_property
    def is_quiet(self) -> bool:
        """Whether close rows are nearly equal, as on a smooth surface with little noise."""
        return bool(self.settings.dims) and all(
            b.nearest_variance <= LEAST_FIRST_NOISE for b in self.data.blocks
        )

    @property
    def offered(self) -> list[Start]:
        """On quiet data the likelihood can tell a whole sheet from a folded or torn one, so it gets the choice."""
        asked = Start(str(self.settings.init))
        sheets = [Start("isomap"), Start("isomap", torn=True)]
        if self.settings.engine == "gpy" or not self.is_quiet:
            return [asked]
        if self.free_start and self.settings.dynamics:
            return [asked, sheets[0]]
        if self.free_start and asked.name == "tsne":
            return [asked, *sheets]
        return sheets if asked.name == "isomap" else [asked]

    def positions(self, start: Start, restart: int) -> np.ndarray:
        """For the sample, with unit spread. A start with no randomness of its own is shaken for a restart."""
        if not self.settings.dims:
            return np.empty((len(self.sample), 0))
        key = (start, restart, len(self.sample), *(getattr(self.settings, option) for option in START_KEYS))
        if key not in self.starts:
            rng = np.random.default_rng([self.settings.seed, restart])
            self.starts[key] = jittered(self._lay_out(start, rng), rng, restart > 0 and not start.is_random)
        return self.starts[key]

    @cached_property
    def _components_with_targets(self) -> np.ndarray:
        return Sketch.fit(self.layout, self.cells, targets=True).apply(self.cells)

    def _lay_out(self, start: Start, rng: np.random.Generator) -> np.ndarray:
        if start.name not in STARTS:
            return self._file_start(start.name)
        points = self._components_with_targets if self.settings.target else self.components
        neighbors = self.settings.neighbors or min(NEIGHBORS, len(self.sample) - 1)
        return compute_start(start, points[self.sample], int(self.settings.dims or 0), neighbors, rng)

    def _file_start(self, path: str) -> np.ndarray:
        from dimred_cli.tables.options import ReadOptions
        from dimred_cli.tables.read import open_table

        table = open_table(path, ReadOptions(use_last_row=True), lambda note: None).rows()
        latent = [i for i, name in enumerate(table.columns) if name[:1] == "z" and name[1:].isdigit()]
        start = table.values[:, latent] if latent else table.values
        if len(start) == len(self.kept):
            start = start[self.kept]
        if start.shape != (len(self.rows), self.settings.dims) or np.isnan(start).any():
            raise DimredError(
                f"--init {path} must have {len(self.rows)} rows of {self.settings.dims} numbers with no gaps, "
                f"and has {len(start)} rows of {start.shape[1]}"
            )
        return start
