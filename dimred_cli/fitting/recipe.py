"""What a fit will do: its starts, stages and budgets, and every threshold that decides them."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from dimred_cli.fitting.relocation import can_relocate
from dimred_cli.fitting.roughness import Roughness, roughness
from dimred_cli.fitting.starts.compute import Start
from dimred_cli.fitting.starts.tsne import FEW_DIMS
from dimred_cli.gp.latents import Points
from dimred_cli.gp.objective import Data, Structure
from dimred_cli.gp.solvers.base import Block
from dimred_cli.kernels.expression import parse_kernel
from dimred_cli.options.settings import STARTS, Settings

# Rows are low-noise when the variance between close ones is under this share of the whole. The likelihood can then
# tell an unrolled sheet from a folded one.
LOW_NOISE = 0.01
# Rows lie on a surface when at most this share of a neighborhood's variance is off it.
FLAT = 0.05
# A table of fewer rows has no neighborhoods for t-SNE to keep.
LEAST_TSNE_ROWS = 30
# A fit from t-SNE slowly halves the lengthscale that is likeliest at first, so it starts with that one divided by this.
# So does its growth from a sample.
BEYOND = 2

# Free positions can pass any misfit off as signal by tearing the map, which then suits no new row. So the noise keeps
# at least this share of the variance between nearest rows, and less where they nearly lie on a surface.
NOISE_SHARE = 0.7
# With more columns to a dimension than this, a position absorbs little of its row's misfit, and that floor is lowered.
NARROW = 10

# The most centers that an encoder has.
ENCODER_CENTERS = 500
# The effective number of centers that share a row. A row between two on either side of a tear lands on neither.
# Where every training row is a center, nothing keeps the map from tearing, so the blend is sharp.
SHARP_BLEND = 1.1
# Where most rows are not centers, they hold their centers together.
TRAINED_BLEND = 2.0
# A surface has no tears, and gains from interpolation.
SURFACE_BLEND = 8.0

# Budgets are in steps, which are evaluations of the objective. This one holds where no other does.
MOST_STEPS = 2500
# After this many, free positions on noisy data gain likelihood only by fitting the noise.
NOISY_STEPS = 300
# From t-SNE, further steps lower the error by under 3%, and blur the neighborhoods. Tables of up to TSNE_ROWS rows
# get a few more, which cost them little.
TSNE_STEPS, SMALL_TSNE_STEPS, TSNE_ROWS = 12, 72, 1500
# GPy's own default.
GPY_STEPS = 1000
# Enough to fit the few parameters of a kernel.
KERNEL_STEPS = 40
# Gaussian positions share one variance, which makes a step several times as cheap, for all but so many last steps.
UNSHARED_STEPS = 12
# The most of --max-iters that a sample may take, so that the other rows get some.
EARLY_SHARE = 0.6

# The gain in nats per cell and step below which free positions have converged. They would go on to fit the noise.
TOLERANCE = 5e-5
# The same for models that cannot fit the noise.
CLOSE_TOLERANCE = 5e-6
# The rounds over which the gain is read, where each draws its own sets or samples.
WINDOW = 3
# The same for steps that --max-iters asked for, so that one unlucky draw does not end them.
FINISH_WINDOW = 12
# A step on inducing points that takes more exponentials or products than these must gain more in proportion.
CHEAP_EXPONENTIALS, CHEAP_PRODUCTS = 1e6, 2e7

# The steps in a round. Between rounds, gaps are refilled, neighbors redrawn and rows relocated. In longer rounds,
# positions learn to exploit fixed neighbors.
SHORT_ROUND = 12
# The same where nothing goes stale, and a new round only updates the step sizes.
LONG_ROUND = 200
# The most times that rows are relocated, each less boldly than the last.
RELOCATIONS = 14
# A deep model's row is moved to where `embed` puts it, if that is more than this many of its deviations away.
STRAY = 3.0
# Relocation ends when no more than this share of the rows move.
SETTLED = 0.01

# Newton steps take over below this share of noise, where L-BFGS would need tens of thousands.
NEWTON_NOISE = 1e-3
# The L-BFGS steps before them, which get near enough to the peak.
NEWTON_AFTER = 100
# Their budget, unless --max-iters gives one.
NEWTON_STEPS = 400
# The most multiplications in one: about a second's.
NEWTON_WORK = 1e10

# A table of more than LARGE rows is first fitted on a third of them, or on SAMPLE if that is fewer. They settle the
# kernel and the map's shape.
LARGE = 15_000
SAMPLE = 10_000
# A deep model's sample is smaller, since its steps are slow and it needs many.
DEEP_SAMPLE = 2000
# The steps on the sample, but for a start from t-SNE. The map need only take shape. Hidden layers take longest to form.
SAMPLE_STEPS, INDUCING_SAMPLE_STEPS, DEEP_SAMPLE_STEPS = 72, 300, 800
# The steps on all rows. The others start beside their nearest in the sample, so they settle quickly.
GROWTH_STEPS = 12
MINIBATCH_STEPS = 15


@dataclass(frozen=True)
class Stage:
    """A run of optimizer steps, which ends early when they gain less than ``tolerance``."""

    name: str
    rows: int
    steps: float
    tolerance: float
    round_steps: int
    held: tuple[tuple, ...] = ()  # the paths of the parameters that stay as they are
    ending: str = "completed"  # on running out of steps: "max-iters" where that leaves the fit unfinished
    least_noise: tuple[float, ...] = ()  # for each view, as a share of its variance
    window: int = WINDOW
    relocations: int = 0
    # Whether Gaussian positions jump, between all rounds, to where they are reconstructed best.
    reseats: bool = False
    newton_steps: float = 0
    exact_steps: float = math.inf  # before the last so many, the solvers are rough
    by_minibatch: bool = False  # `rows` at a time, in one pass over the table
    pinned: Any = False  # a mask of the rows that stay where they are


class Stretch(NamedTuple):
    """How many first lengthscales may span the start's deviation, and how far to go ``beyond`` the likeliest."""

    least: float
    most: float
    beyond: float


@dataclass(frozen=True)
class Recipe:
    """A fit's plan. Each start gets first lengthscales and the ``kernel`` stage, and the likeliest goes on."""

    starts: tuple[Start, ...]
    stretch: Stretch | None
    kernel: Stage | None
    main: tuple[Stage, ...]  # one for each start
    growth: Stage | None  # brings in the rows outside the sample
    finish: Stage | None  # then spends the rest of --max-iters on every row

    @property
    def sample_rows(self) -> int:
        return self.main[0].rows

    def describe(self, chosen: int) -> dict[str, Any]:
        """The starts and stages in words, as they ran from the ``chosen`` start."""
        stages = {}
        for stage in filter(None, (self.kernel, self.main[chosen], self.growth, self.finish)):
            words = [
                f"{stage.rows:,} rows",
                f"up to {stage.steps:,} steps" if stage.steps < math.inf else "no limit",
            ]
            extras = {
                "relocating rows": stage.relocations or stage.reseats,
                "Newton steps if the noise is low": stage.newton_steps,
            }
            stages[stage.name] = ", ".join(words + [word for word, used in extras.items() if used])
        return {"starts": [str(start) for start in self.starts if start.name], **stages}


def choose_recipe(
    settings: Settings, structure: Structure, data: Data, held: tuple[tuple, ...], resuming: bool
) -> Recipe:
    """The recipe for ``settings`` that are resolved but for the start. No stage changes the ``held`` parameters."""
    rows, dims, sparse = len(data), int(settings.dims or 0), settings.solver_entry.has_inducing_points
    views = [
        roughness(block, dims + (data.side.inputs.shape[1] if settings.inputs else 0))
        for block in data.blocks
    ]
    low_noise = dims > 0 and all(_is_surface(view) and view.nearest_variance <= LOW_NOISE for view in views)
    free = dims > 0 and not sparse
    floored = free and structure.fills_gaps and settings.engine == "jax"
    least_noise = (
        tuple(
            _least_noise(view, dims / block.shape[1]) for view, block in zip(views, data.blocks, strict=True)
        )
        if floored
        else ()
    )
    sample = rows if resuming else _sample_rows(settings, rows)
    starts = (Start(""),) if resuming or not dims else _starts(settings, rows, low_noise)
    # Layers fold the map over, which leaves rows on the wrong fold. Classes may hold a row there on purpose.
    reseats = bool(structure.latent.layers) and not settings.discriminative
    stage = partial(_stage, settings, structure, data, held=held, least_noise=least_noise, reseats=reseats)

    budget = math.inf if settings.max_iters is None else settings.max_iters
    planned = free and not low_noise and settings.engine == "jax"
    laid_out = planned and starts[0].name == "tsne"
    planned_steps = NOISY_STEPS if not laid_out else TSNE_STEPS if rows > TSNE_ROWS else SMALL_TSNE_STEPS
    main = stage("main", sample, planned_steps if planned else _most_steps(settings))
    if not planned:
        main = replace(main, ending="max-iters")
    if structure.rough() != structure and settings.engine == "jax":
        if planned:  # so few steps stop well short of the peak in any case
            main = replace(main, exact_steps=0)
        elif not resuming and _pairs(settings, structure, sample) > CHEAP_EXPONENTIALS:
            main = replace(main, exact_steps=UNSHARED_STEPS)
    if _suits_newton(settings, structure, data):
        main = replace(main, newton_steps=NEWTON_STEPS if budget == math.inf else budget)
    to_the_limit = replace(main, rows=rows, steps=budget, ending="max-iters") if budget < math.inf else None

    def main_stage(start: Start) -> Stage:
        # t-SNE has already put each row beside its neighbors, and relocation then only blurs the map.
        untangles = start.name not in ("tsne", "")
        chosen = to_the_limit or main
        if sample < rows:
            steps = INDUCING_SAMPLE_STEPS if sparse else SAMPLE_STEPS if untangles else main.steps
            steps = DEEP_SAMPLE_STEPS if structure.latent.layers else steps
            chosen = replace(main, steps=_early(steps, budget))
        relocates = untangles and settings.engine == "jax" and can_relocate(structure, data)
        return replace(chosen, relocations=RELOCATIONS if relocates else 0)

    growth = finish = None
    if sample < rows:
        minibatches = replace(stage("minibatches", min(SAMPLE, rows), MINIBATCH_STEPS), by_minibatch=True)
        growth = minibatches if sparse else stage("growth", rows, GROWTH_STEPS)
        finish = to_the_limit and replace(
            to_the_limit, name="finish", window=FINISH_WINDOW, exact_steps=math.inf
        )
    stretch = None if resuming else _stretch(settings, data, sample, laid_out)
    fits_kernel = stretch and low_noise
    return Recipe(
        starts=starts,
        stretch=stretch,
        kernel=stage("kernel", sample, KERNEL_STEPS, held=(*held, ("latent",))) if fits_kernel else None,
        main=tuple(map(main_stage, starts)),
        growth=growth,
        finish=finish,
    )


def is_indexed(settings: Settings, data: Data) -> bool:
    """Whether new rows start from an index of the map's reconstructions."""
    return len(data) > LARGE and len(data.blocks) == 1 and not (settings.inputs or settings.back_constraint)


def encoder_blend(blocks: tuple[Block, ...], dims: int) -> float:
    if all(_is_surface(roughness(block, dims)) for block in blocks):
        return SURFACE_BLEND
    return TRAINED_BLEND + (SHARP_BLEND - TRAINED_BLEND) * min(1, ENCODER_CENTERS / blocks[0].shape[0])


def _most_steps(settings: Settings) -> float:
    if settings.engine == "gpy":
        return math.inf if settings.time_limit else GPY_STEPS
    return MOST_STEPS


def _early(steps: float, budget: float) -> float:
    """The steps of a stage that must leave some of the ``budget`` to those after it."""
    return steps if budget == math.inf else min(steps, int(EARLY_SHARE * budget))


def _is_surface(view: Roughness) -> bool:
    """Whether the rows lie on a surface that the map can follow. Coarse values would only seem to."""
    return view.off_surface <= FLAT and view.rounding_variance <= LOW_NOISE


def _least_noise(view: Roughness, dims_per_column: float) -> float:
    if _is_surface(view):
        return 0.0
    share = min(NOISE_SHARE, 2 * max(view.off_surface, view.rounding_variance)) * min(
        1, NARROW * dims_per_column
    )
    return share * min(view.nearest_variance, 0.5)


def _starts(settings: Settings, rows: int, low_noise: bool) -> tuple[Start, ...]:
    automatic = settings.init in (None, "auto")
    first = Start(str(settings.init))
    if automatic:
        curved = any(
            not (leaf.is_static or leaf.type.is_linear) for leaf in parse_kernel(str(settings.kernel)).leaves
        )
        # In many dimensions, inducing points and low-noise rows need PCA's axes, of which the spare ones fade.
        needs_axes = int(settings.dims or 0) > FEW_DIMS and (
            low_noise or settings.solver_entry.has_inducing_points
        )
        suits_tsne = curved and rows >= LEAST_TSNE_ROWS and not needs_axes
        first = Start("tsne" if suits_tsne and not settings.dynamics else "pca")  # it cuts a time series up
    if not low_noise:
        return (first,)
    sheets = (Start("isomap"), Start("isomap", cuts_loops=True))
    if automatic and settings.dynamics:
        return first, sheets[0]
    if automatic and first.name == "tsne":
        return first, *sheets
    return sheets if first.name == "isomap" else (first,)


def _sample_rows(settings: Settings, rows: int) -> int:
    from_file = settings.init not in (*STARTS, None)
    if settings.solver_entry.is_cubic or settings.engine == "gpy" or from_file:
        return rows
    if settings.method == "deep" and rows > 1.5 * DEEP_SAMPLE:
        return DEEP_SAMPLE
    return min(SAMPLE, rows // 3) if rows > LARGE else rows


def _beyond(rows: int, dims: int) -> float:
    """
    What the likeliest first lengthscale of a t-SNE start is divided by. In over two dimensions that is less, so that
    the volume within a lengthscale shrinks alike. t-SNE leaves many of those dimensions nearly unused, and a long
    lengthscale lets the fit fill them, but only the fit of a small table has the steps to shorten it again.
    """
    share = 2 / min(max(dims, 2), 10)
    return BEYOND**share if rows > TSNE_ROWS else BEYOND * share


def _stretch(settings: Settings, data: Data, rows: int, laid_out: bool) -> Stretch | None:
    """The bounds on the first lengthscales, or ``None`` where the user gave the kernel its scale."""
    if {"lengthscale", "period"} & {
        name for leaf in parse_kernel(str(settings.kernel)).leaves for name, _ in leaf.starts
    }:
        return None
    dims = int(settings.layers[0] if settings.layers else settings.dims or 0)
    dims += 0 if data.side.inputs is None else data.side.inputs.shape[1]
    # A few inducing points do best when they start nearly linear and bend as the fit goes on. Past the upper end,
    # rows are so far apart that the kernel passes for noise, which suits a poor start too well.
    least = 0.3 if settings.solver_entry.has_inducing_points else 1.0
    most = max(2, rows ** (1 / min(2, dims)) / 6)
    beyond = _beyond(rows, dims) if laid_out else 1
    return Stretch(least, most * beyond, beyond)


def _pairs(settings: Settings, structure: Structure, rows: int) -> float:
    """The pairs of inducing points, over all rows and solvers."""
    return rows * (len(structure.views) + len(structure.latent.layers)) * (settings.inducing or 0) ** 2 / 2


def _suits_newton(settings: Settings, structure: Structure, data: Data) -> bool:
    plain = (
        type(structure.latent) is Points
        and len(data.blocks) == 1
        and not structure.priors
        and structure.fills_gaps
    )
    complete = all(block.gaps is None for block in data.blocks) and not settings.inputs
    rows, columns = data.blocks[0].shape
    work = rows * min(rows, columns) * (rows * int(settings.dims or 0)) ** 2
    return (
        plain
        and complete
        and settings.solver_entry.is_cubic
        and settings.engine == "jax"
        and settings.optimizer == "lbfgsb"  # any other was asked for by name
        and work <= NEWTON_WORK
    )


def _stage(
    settings: Settings,
    structure: Structure,
    data: Data,
    name: str,
    rows: int,
    steps: float,
    held: tuple[tuple, ...],
    least_noise: tuple[float, ...] = (),
    reseats: bool = False,
) -> Stage:
    tolerance = TOLERANCE if settings.dims else CLOSE_TOLERANCE
    if settings.inducing:
        cheap = CHEAP_EXPONENTIALS if structure.is_variational else CHEAP_PRODUCTS
        tolerance = CLOSE_TOLERANCE * min(max(_pairs(settings, structure, rows) / cheap, 1), 30)
    round_steps = LONG_ROUND
    if any(view.is_random for view in structure.views):
        round_steps = SHORT_ROUND * (3 if structure.is_variational else 1)
    elif structure.fills_gaps and any(block.gaps is not None for block in data.blocks):
        round_steps = 2 * SHORT_ROUND
    return Stage(name, rows, steps, tolerance, round_steps, held, least_noise=least_noise, reseats=reseats)
