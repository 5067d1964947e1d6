"""
A step size for every parameter: roughly its posterior deviation. A position is informed by one row and a kernel
parameter by all of them, and an optimizer that is not told so spends its steps finding out.
"""

from collections.abc import Callable

import numpy as np

from dimred_cli.fitting.run import Fit
from dimred_cli.gp.arrays import Params
from dimred_cli.gp.solvers.base import Solver

FIRST_MOVE = 0.15  # an optimizer's first step has length 1: this share of a row's reach, for each row


def _information(solver: Solver, params: Params, dims: int) -> np.ndarray:
    """About one row's position, along each dimension: the squared slope of the mean over the noise."""
    noise = float(np.mean(params["noise"]))
    return solver.columns * max(1 - noise, 0.3) / noise / solver.units(params, dims) ** 2


def step_sizes(
    fit: Fit, held: Callable[[tuple], bool] = lambda path: False
) -> Callable[[tuple], np.ndarray | float]:
    structure = fit.structure
    params = fit.params
    rows = len(fit.data)
    dims = structure.inputs(params, fit.data.side).mean.shape[1]
    first = FIRST_MOVE * np.sqrt(fit.cells)
    views = zip(structure.views, params["views"], strict=True)
    by_view = [_information(view, own, dims) for view, own in views]
    # Layers from the top down; each is informed by the one below it, the last by the views.
    layers = params["latent"].get("layers", [])
    widths = [part["mean"].shape[1] for part in (params["latent"], *layers) if "mean" in part]
    hidden = structure.latent.layers
    by_layer = [_information(solver, layers[i]["map"], widths[i]) for i, solver in enumerate(hidden)]
    latent_dims = dims if fit.data.side.inputs is None else dims - fit.data.side.inputs.shape[1]
    by_layer.append(np.sum(by_view, 0)[:latent_dims])
    from_above = [float(bool(structure.priors))] + [1 / layer["map"]["noise"] for layer in layers]

    def size(path: tuple) -> np.ndarray | float:
        part, name = path[0], path[-1]
        if held(path):
            return 0.0
        depth = path[2] + 1 if path[:2] == ("latent", "layers") else 0
        if name == "mean":
            return first / np.sqrt(by_layer[depth] + from_above[depth] + 1e-6)
        if name == "spread":
            return first * np.sqrt(2)
        if name in ("weights", "output_weights"):
            return first / np.sqrt(rows * (by_layer[0] + 1e-6))
        if name == "hidden_weights":
            return first / np.sqrt(rows * by_layer[0].mean())
        if part == "priors":
            return first / np.sqrt(rows * latent_dims)
        solver, own = (
            (hidden[path[2]], layers[path[2]]["map"])
            if depth
            else (structure.views[path[1]], params["views"][path[1]])
        )
        if name == "inducing":
            count, width = own["inducing"].shape
            return first * solver.units(own, width).clip(max=10) / np.sqrt(solver.columns * rows / count)
        return first * solver.shared_step(name) / np.sqrt(rows * solver.columns)

    return size
