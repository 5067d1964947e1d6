"""From resolved settings and a table to a model's parts, its data and its first parameters."""

from dataclasses import dataclass

import numpy as np

from dimred_cli.errors import DimredError
from dimred_cli.fitting.encoder import start_weights
from dimred_cli.fitting.projection import Projection
from dimred_cli.gp.arrays import Params, aligned_empty
from dimred_cli.gp.dynamics import Autoregressive, Time
from dimred_cli.gp.expression import Kernel, parse_kernel
from dimred_cli.gp.kernels import start_params
from dimred_cli.gp.latents import Encoded, Gaussians, Points
from dimred_cli.gp.objective import Data, Structure, with_observed
from dimred_cli.gp.priors import Discriminative, Normal, Prior
from dimred_cli.gp.solvers.base import Block, Inputs, Solver
from dimred_cli.gp.solvers.coregional import Coregional
from dimred_cli.gp.solvers.exact import Exact
from dimred_cli.gp.solvers.inducing import JITTER, Inducing
from dimred_cli.gp.solvers.neighbors import Neighbors
from dimred_cli.models.gp_choices import MOST_OUTPUT_CELLS
from dimred_cli.models.gp_layout import TARGETS, Layout
from dimred_cli.models.settings import BAYESIAN_METHODS, Settings

LARGE_CELLS = 2_000_000  # from here the standardized cells are kept in float32
KRONECKER_WORK = 2e7  # gaps × cells
CLASS_NOISE = 0.1  # held: one-hot columns could be fitted with none, and would then outweigh the data
# A hidden layer is nearly linear and noise-free, so its variance would grow until rounding in Ψ₂ broke the bound.
HIDDEN_JITTER = 1e-6
START_SPREAD = 0.01
LEAST_FIRST_NOISE = 0.01


def standardize(layout: Layout, raw: np.ndarray) -> np.ndarray:
    dtype = np.float32 if raw.size >= LARGE_CELLS else np.float64
    return layout.scaling.apply(raw, aligned_empty(raw.shape, dtype))


@dataclass(frozen=True)
class Sketch:
    """The rows' principal components, with every view given the same total variance."""

    weights: np.ndarray | None
    projection: Projection

    @classmethod
    def fit(cls, layout: Layout, cells: np.ndarray, targets: bool) -> "Sketch":
        weights = None
        if len(layout.views) > 1:
            weights = np.zeros(cells.shape[1], cells.dtype)
            for view in layout.views:
                weights[view.columns] = len(view.columns) ** -0.5 * (targets or view.name != TARGETS)
        return cls(weights, Projection.fit(cells if weights is None else cells * weights))

    def apply(self, cells: np.ndarray) -> np.ndarray:
        if self.weights is None:
            return self.projection.apply(cells)
        return self.projection.apply(np.where(self.weights > 0, cells * self.weights, 0))

    def state(self) -> Params:
        return {"weights": self.weights, "projection": vars(self.projection)}

    @classmethod
    def from_state(cls, state: Params) -> "Sketch":
        return cls(state["weights"], Projection(**state["projection"]))


def first_blocks(layout: Layout, cells: np.ndarray) -> tuple[Block, ...]:
    """Gaps start from a linear model's guess, until the first E-step."""
    blocks = []
    for view in layout.views:
        values = cells[:, view.index]
        gaps = np.isnan(values)
        if gaps.any():
            blocks.append(Block(Projection.fit(values).fill(values), gaps, np.full(len(values), 0.1)))
        else:
            blocks.append(Block(np.ascontiguousarray(values)))
    return tuple(blocks)


def _solver(settings: Settings, kernel: Kernel, block: Block, jitter: float) -> Solver:
    columns = block.shape[1]
    gaps = 0 if block.gaps is None else int(block.gaps.sum())
    if settings.outputs != "independent":
        kronecker = (settings.processes or 1) == 1 and gaps * block.values.size <= KRONECKER_WORK
        if not kronecker and block.values.size > MOST_OUTPUT_CELLS:
            raise DimredError(
                f"--outputs {settings.outputs} takes at most {MOST_OUTPUT_CELLS:,} cells here, and the table "
                f"has {block.values.size:,}; use --sample, or --outputs icm on a table with few gaps"
            )
        return Coregional(kernel, columns, kronecker)
    if settings.solver == "inducing":
        return Inducing(kernel, columns, settings.method in BAYESIAN_METHODS, jitter)
    return (Exact if settings.solver == "exact" else Neighbors)(kernel, columns)


def hidden_widths(settings: Settings) -> tuple[int, ...]:
    """Of a deep model's layers below the map, from the top down."""
    return (settings.layers or ())[-2::-1]


def build_structure(settings: Settings, blocks: tuple[Block, ...], jitter: float = JITTER) -> Structure:
    kernel = parse_kernel(str(settings.kernel))
    latent = Encoded() if settings.back_constraint else Points()
    if settings.method in BAYESIAN_METHODS:
        widths = hidden_widths(settings)
        latent = Gaussians(tuple(Inducing(kernel, width, True, jitter, HIDDEN_JITTER) for width in widths))
    priors: list[Prior] = [Normal()] if settings.prior == "normal" else []
    if settings.dynamics:
        priors.append(Time() if settings.dynamics == "time" else Autoregressive())
    if settings.discriminative:
        priors.append(Discriminative(settings.discriminative * sum(block.shape[1] for block in blocks)))
    return Structure(
        latent, tuple(_solver(settings, kernel, block, jitter) for block in blocks), tuple(priors)
    )


def _spread_out(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """``count`` of the points, each drawn by its squared distance from those before (k-means++)."""
    chosen, squared = [], np.ones(len(points))
    for _ in range(count):
        chosen.append(points[rng.choice(len(points), p=squared / squared.sum())])
        own = ((points - chosen[-1]) ** 2).sum(1) + 1e-300
        squared = own if len(chosen) == 1 else np.minimum(squared, own)
    return np.array(chosen)


def _coregional_params(
    settings: Settings, solver: Solver, values: np.ndarray, dims: int, rng: np.random.Generator
) -> list[Params]:
    """The processes share the leading principal loadings, and their lengthscales are a factor of 4 apart."""
    count, rank = settings.processes or 1, settings.rank or 1
    variances, axes = (array[..., ::-1] for array in np.linalg.eigh(values.T @ values / len(values)))
    loadings = axes * np.sqrt(0.7 * variances.clip(0))
    mixing = loadings[:, np.arange(rank) % solver.columns] / count**0.5
    processes = []
    for number in range(count):
        kernel = start_params(solver.kernel, dims, bool(settings.ard), 1.0)
        for leaf in kernel:
            if "lengthscale" in leaf:
                leaf["lengthscale"] *= 4.0 ** (number - (count - 1) / 2)
        process = {"kernel": kernel, "mixing": mixing + 0.1 * rng.standard_normal(mixing.shape)}
        if settings.outputs != "slfm":
            process["own_variance"] = np.full(solver.columns, 0.1)
        processes.append(process)
    return processes


def _view_params(
    settings: Settings,
    solver: Solver,
    block: Block,
    inputs: np.ndarray,
    unit: float,
    rng: np.random.Generator,
) -> Params:
    values, dims = block.values, inputs.shape[1]
    noise = float(np.clip(block.nearest_variance, LEAST_FIRST_NOISE, 0.5))
    if isinstance(solver, Coregional):
        processes = _coregional_params(settings, solver, values, dims, rng)
        return {"processes": processes, "noise": np.full(solver.columns, max(noise, 0.1))}
    total = float(np.einsum("nd,nd->", values, values, dtype=float) / values.size)
    kernel = start_params(solver.kernel, dims, bool(settings.ard), max(total - noise, total / 2), unit**2)
    params = {"kernel": kernel, "noise": np.array(noise)}
    if isinstance(solver, Inducing):
        params["inducing"] = _spread_out(inputs, int(settings.inducing or 0), rng)
    return params


def first_params(
    settings: Settings,
    layout: Layout,
    structure: Structure,
    data: Data,
    starts: list[np.ndarray],
    rng: np.random.Generator,
) -> Params:
    """``starts`` have unit spread: the map's, and then those of a deep model's other layers."""
    start, *hidden = starts
    latent: Params = {"mean": start}
    if settings.back_constraint:
        latent = start_weights(settings.back_constraint, data.side.features, start, rng)
    elif isinstance(structure.latent, Gaussians):
        layers = [
            {
                "mean": own,
                "spread": np.full(own.shape, START_SPREAD),
                "map": _view_params(settings, solver, Block(own), above, 1.0, rng),
            }
            for solver, above, own in zip(structure.latent.layers, starts, hidden, strict=False)
        ]
        latent |= {"spread": np.full(start.shape, START_SPREAD), "layers": layers}
    inputs = with_observed(Inputs(starts[-1]), data.side.inputs).mean
    views = []
    for view, solver, block in zip(layout.views, structure.views, data.blocks, strict=True):
        views.append(_view_params(settings, solver, block, inputs, view.unit, rng))
        if view.name == TARGETS and any(layout.targets.values()):
            views[-1]["noise"] = np.array(CLASS_NOISE)
    return {
        "latent": latent,
        "views": views,
        "priors": [prior.start(start, data.side) for prior in structure.priors],
    }
