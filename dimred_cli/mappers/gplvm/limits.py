"""Refusing a GP fit that is too large, before any memory is taken."""

from dataclasses import replace

from dimred_cli.errors import DimredError
from dimred_cli.memory import free_memory, require_memory
from dimred_cli.options.declare import BAYESIAN_METHODS
from dimred_cli.options.defaults import choose_solver
from dimred_cli.options.settings import Settings

MOST_EXACT_ROWS = 30_000
MOST_OUTPUTS = 100
DENSE_COPIES = {"jax": 6, "gpy": 15}  # matrices of rows × rows that an exact step holds


def check_exact_size(rows: int, engine: str, remedy: str) -> None:
    require_memory(DENSE_COPIES[engine] * 8 * rows**2, f"the exact likelihood of {rows:,} rows", remedy)
    if rows > MOST_EXACT_ROWS:
        raise DimredError(
            f"the exact likelihood takes at most {MOST_EXACT_ROWS:,} rows, not {rows:,}; {remedy}"
        )


def check_size(settings: Settings, rows: int, columns: int) -> None:
    if settings.correlates_outputs and columns > MOST_OUTPUTS:
        raise DimredError(
            f"--outputs {settings.outputs} takes at most {MOST_OUTPUTS} columns; choose some with --columns"
        )
    if settings.solver_entry.is_cubic and (settings.device == "cpu" or rows > MOST_EXACT_ROWS):
        larger = "use --solver " + choose_solver(replace(settings, solver=None), 10 * MOST_EXACT_ROWS)
        remedy = "use --sample" if settings.correlates_outputs else larger
        check_exact_size(rows, str(settings.engine), remedy)
    per_row, inducing = 24 * columns + 5000, settings.inducing or 0
    if settings.method not in BAYESIAN_METHODS:
        per_row += 48 * inducing
    elif settings.engine == "gpy":
        per_row += 32 * inducing**2
    affordable = max(1000, free_memory() // per_row // 2000 * 1000)
    require_memory(rows * per_row, f"fitting {rows:,} rows", f"use --sample {affordable}")
