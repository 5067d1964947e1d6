"""Every solver's registration: where its class is, and what the rules and the recipe need to know of it."""

from typing import NamedTuple


class SolverEntry(NamedTuple):
    source: str  # as module:class, so that reading this file does not load JAX
    correlated_source: str | None = None  # the class for --outputs, if it has one
    is_cubic: bool = False  # fitting is cubic in the rows, and every prediction reads them all
    has_inducing_points: bool = False  # so it takes Gaussian positions, and cannot fit the noise
    needs_decay: bool = False  # the kernel must fall to 0 with distance
    in_gpy: bool = False


SOLVERS = {
    "exact": SolverEntry(
        "dimred_cli.gp.solvers.exact:Exact",
        "dimred_cli.gp.solvers.coregional:Coregional",
        is_cubic=True,
        in_gpy=True,
    ),
    "neighbors": SolverEntry("dimred_cli.gp.solvers.neighbors:Neighbors", needs_decay=True),
    "inducing": SolverEntry("dimred_cli.gp.solvers.inducing:Inducing", has_inducing_points=True, in_gpy=True),
}


def solvers_without(trait: str) -> tuple[str, ...]:
    return tuple(name for name, entry in SOLVERS.items() if not getattr(entry, trait))
