"""Every default and ``auto`` of a GP model, resolved in one place, and the refusal of jobs that cannot fit."""

from dataclasses import replace
from typing import Any

from dimred_cli.errors import DimredError
from dimred_cli.fitting.device import choose_device
from dimred_cli.gp.expression import is_local, parse_kernel
from dimred_cli.models.settings import BAYESIAN_METHODS, Settings
from dimred_cli.tables.memory import free_memory

EXACT_ROWS = 600  # past this the neighbors solver gives as good a map, sooner
EXACT_ROWS_OTHERWISE = 2000  # where the alternative is the coarser inducing solver
EXACT_ROWS_GPY = 5000
MOST_EXACT_ROWS = 30_000
MOST_OUTPUTS = 100
MOST_OUTPUT_CELLS = 8000
INDUCING = 100
NEIGHBORS = 10
SMALL_ROWS = 30  # too few for t-SNE's neighborhoods to say anything
DENSE_COPIES = {"jax": 6, "gpy": 15}  # matrices of rows × rows that an exact step holds


def _solver(settings: Settings, rows: int) -> str:
    if settings.solver not in (None, "auto"):
        return settings.solver
    if settings.method in BAYESIAN_METHODS or settings.inducing:
        return "inducing"
    if settings.outputs != "independent":
        return "exact"
    if settings.engine == "gpy":
        return "exact" if rows <= EXACT_ROWS_GPY else "inducing"
    if settings.dynamics and rows > EXACT_ROWS:  # otherwise each frame is explained by those beside it alone
        return "inducing"
    if is_local(parse_kernel(str(settings.kernel))):
        return "exact" if rows <= EXACT_ROWS else "neighbors"
    return "exact" if rows <= EXACT_ROWS_OTHERWISE else "inducing"


def _start(settings: Settings, rows: int) -> str | None:
    if settings.dims == 0 or settings.init not in (None, "auto"):
        return settings.init
    curved = any(
        leaf.name not in ("linear", "bias", "white") for leaf in parse_kernel(str(settings.kernel)).leaves
    )
    # t-SNE tears a time series into pieces, and gains nothing where there is room for every direction.
    suits_tsne = curved and rows >= SMALL_ROWS and not settings.dynamics and int(settings.dims or 0) <= 3
    return "tsne" if suits_tsne else "pca"


def resolve(settings: Settings, rows: int, columns: int) -> Settings:
    """``settings.dims`` must no longer be ``auto``. Resolved settings resolve to themselves."""
    bayesian = settings.method in BAYESIAN_METHODS
    timed = settings.dynamics or settings.time or settings.sequence
    dims = settings.layers[-1] if settings.layers else 2 if settings.dims is None else int(settings.dims)
    defaults: dict[str, Any] = {
        "kernel": "rbf" if bayesian else "matern52",  # RBF has closed-form expectations
        "ard": True,
        "prior": None if timed else "normal" if bayesian else "none",
        "engine": "jax",
        "optimizer": "lbfgsb",
        "restarts": 1,
        "outputs": "independent",
        "dynamics": "time" if timed else None,
        "layers": (max(dims, min(5, columns)), dims) if settings.method == "deep" else None,
        "rank": min(2, columns) if settings.outputs in ("icm", "lmc") else None,
        "processes": 2 if settings.outputs in ("slfm", "lmc") else None,
    }
    settings = replace(
        settings, dims=dims, **{k: v for k, v in defaults.items() if getattr(settings, k) is None}
    )
    settings = replace(
        settings,
        kernel=str(parse_kernel(str(settings.kernel))),
        solver=_solver(settings, rows),
        init=_start(settings, rows),
        device="cpu" if settings.engine == "gpy" else choose_device(settings.device, rows),
    )
    if settings.init in ("isomap", "spectral"):
        settings = replace(settings, neighbors=settings.neighbors or min(NEIGHBORS, rows - 1))
    if settings.solver == "inducing":
        settings = replace(settings, inducing=settings.inducing or min(INDUCING, max(10, rows // 4), rows))
    for name, most in (("neighbors", rows - 1), ("inducing", rows)):
        if (getattr(settings, name) or 0) > most:
            raise DimredError(
                f"--{name} {getattr(settings, name)} is too many for {rows} rows; use at most {most}"
            )
    return settings


def check_exact_size(rows: int, engine: str, remedy: str) -> None:
    needed = DENSE_COPIES[engine] * 8 * rows**2
    free = free_memory()
    if rows > MOST_EXACT_ROWS or needed > free:
        limit = (
            f"takes at most {MOST_EXACT_ROWS:,} rows" if needed <= free else f"{free / 1e9:.1f} GB is free"
        )
        raise DimredError(
            f"the exact likelihood of {rows:,} rows needs about {needed / 1e9:.1f} GB, and {limit}; {remedy}"
        )


def check_size(settings: Settings, rows: int, columns: int) -> None:
    """Estimate the memory before any is taken."""
    if settings.outputs != "independent" and columns > MOST_OUTPUTS:
        raise DimredError(
            f"--outputs {settings.outputs} takes at most {MOST_OUTPUTS} columns; choose some with --columns"
        )
    if settings.solver == "exact":
        local = is_local(parse_kernel(str(settings.kernel))) and settings.engine == "jax"
        remedy = f"use --solver {'neighbors' if local else 'inducing'}"
        if settings.outputs != "independent":
            remedy = "use --sample"
        if settings.device == "cpu" or rows > MOST_EXACT_ROWS:
            check_exact_size(rows, str(settings.engine), remedy)
    per_row, inducing = 24 * columns + 5000, settings.inducing or 0
    if settings.method not in BAYESIAN_METHODS:
        per_row += 48 * inducing
    elif settings.engine == "gpy":
        per_row += 32 * inducing**2
    if rows * per_row > (free := free_memory()):
        raise DimredError(
            f"fitting {rows:,} rows needs about {rows * per_row / 1e9:.1f} GB, and {free / 1e9:.1f} GB is free; "
            f"use --sample {max(1000, free // per_row // 2000 * 1000)}"
        )
