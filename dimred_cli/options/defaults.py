"""The defaults of a GP model's options, and the solver that ``auto`` picks. The recipe picks the start."""

from dataclasses import replace
from typing import Any

from dimred_cli.errors import DimredError
from dimred_cli.kernels.expression import is_local, parse_kernel
from dimred_cli.options.declare import BAYESIAN_METHODS
from dimred_cli.options.settings import GRAPH_STARTS, Settings

EXACT_ROWS = 600  # past this the neighbors solver gives as good a map, sooner
EXACT_ROWS_OTHERWISE = 2000  # where the alternative is the coarser inducing solver
EXACT_ROWS_GPY = 5000
INDUCING = 100
GRAPH_NEIGHBORS = 10


def choose_solver(settings: Settings, rows: int) -> str:
    if settings.solver not in (None, "auto"):
        return settings.solver
    if settings.method in BAYESIAN_METHODS or settings.inducing:
        return "inducing"
    if settings.correlates_outputs:
        return "exact"
    if settings.engine == "gpy":
        return "exact" if rows <= EXACT_ROWS_GPY else "inducing"
    if settings.dynamics and rows > EXACT_ROWS:  # otherwise each frame is explained by those beside it alone
        return "inducing"
    if is_local(parse_kernel(str(settings.kernel))):
        return "exact" if rows <= EXACT_ROWS else "neighbors"
    return "exact" if rows <= EXACT_ROWS_OTHERWISE else "inducing"


def resolve(settings: Settings, rows: int, columns: int) -> Settings:
    """The settings with their defaults filled in. ``dims`` must not be ``auto``. Resolving twice changes nothing."""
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
        settings, kernel=str(parse_kernel(str(settings.kernel))), solver=choose_solver(settings, rows)
    )
    if settings.init in GRAPH_STARTS and not settings.radius:
        settings = replace(settings, neighbors=settings.neighbors or min(GRAPH_NEIGHBORS, rows - 1))
    if settings.solver_entry.has_inducing_points:
        settings = replace(settings, inducing=settings.inducing or min(INDUCING, max(10, rows // 4), rows))
    for name, most in (("neighbors", rows - 1), ("inducing", rows)):
        if (getattr(settings, name) or 0) > most:
            raise DimredError(
                f"--{name} {getattr(settings, name)} is too many for {rows} rows; use at most {most}"
            )
    return settings
