"""A GP model's fitted parameters and covariances, in the data's own units."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dimred_cli.fitting.gaps import refill
from dimred_cli.fitting.run import Fit
from dimred_cli.fitting.schedule import evaluate
from dimred_cli.gp.arrays import Params
from dimred_cli.gp.expression import Kernel
from dimred_cli.gp.kernels import covariance, rescale
from dimred_cli.gp.latents import Points
from dimred_cli.gp.objective import Structure
from dimred_cli.gp.priors import Side
from dimred_cli.gp.solvers.coregional import output_covariance
from dimred_cli.gp.solvers.exact import Exact
from dimred_cli.models.gp_choices import check_exact_size

if TYPE_CHECKING:
    from dimred_cli.models.gp_model import GPModel


def _kernel_entries(prefix: str, kernel: Kernel, params: list[Params], factor: float) -> dict[str, Any]:
    names = [leaf.name for leaf in kernel.leaves]
    entries: dict[str, Any] = {}
    for i, own in enumerate(rescale(kernel, params, factor)):
        name = names[i]
        if names.count(name) > 1:
            name += f"_{names[: i + 1].count(name)}"
        entries |= {f"{prefix}{name}.{key}": np.squeeze(value).tolist() for key, value in own.items()}
    return entries


def parameters(model: "GPModel") -> dict[str, Any]:
    """Variances are those of the columns as modeled: scaled ones, under ``--scale``."""
    structure, params, layout = model.fit.structure, model.fit.params, model.layout
    entries: dict[str, Any] = {}
    for view, solver, own in zip(layout.views, structure.views, params["views"], strict=True):
        prefix = f"{view.name}." if len(layout.views) > 1 else ""
        if "processes" not in own:
            entries |= _kernel_entries(prefix, solver.kernel, own["kernel"], view.unit**2)
            entries[f"{prefix}noise_variance"] = float(own["noise"] * view.unit**2)
            continue
        for number, process in enumerate(own["processes"], 1):
            prefix = f"process{number}." if len(own["processes"]) > 1 else ""
            entries |= _kernel_entries(prefix, solver.kernel, process["kernel"], 1.0)
        total = sum(output_covariance(process) for process in own["processes"])
        deviation = np.sqrt(np.diagonal(total)) + 1e-300
        entries["noise_variance"] = (own["noise"] * layout.scaling.scale**2).tolist()
        entries["output_correlation"] = (total / deviation / deviation[:, None]).tolist()
    for number, (solver, layer) in enumerate(
        zip(structure.latent.layers, params["latent"].get("layers", ()), strict=True), 1
    ):
        entries |= _kernel_entries(f"layer{number}.", solver.kernel, layer["map"]["kernel"], 1.0)
        entries[f"layer{number}.noise_variance"] = float(layer["map"]["noise"])
    for own in params["priors"]:
        if "lengthscale" in own:
            entries["dynamics.lengthscale"] = float(own["lengthscale"][0] * layout.time_step)
        if "noise" in own:
            entries["dynamics.noise_variance"] = float(own["noise"])
    return entries


def covariances(model: "GPModel", first: np.ndarray, second: np.ndarray) -> dict[str, np.ndarray]:
    """Observed inputs are held at their means. Correlated outputs give the average over the columns."""
    structure, params = model.fit.structure, model.fit.params
    if layers := structure.latent.layers:
        top = params["latent"]["layers"][0]["map"]
        return {"layer1": np.asarray(covariance(layers[0].kernel, top["kernel"], first, second))}
    first, second = (np.pad(a, [(0, 0), (0, len(model.layout.inputs))]) for a in (first, second))
    found: dict[str, Any] = {}
    for view, solver, own in zip(model.layout.views, structure.views, params["views"], strict=True):
        scale = model.layout.scaling.scale[view.index]
        parts = [
            (p, np.diagonal(output_covariance(p)) @ scale**2 / len(scale)) for p in own.get("processes", ())
        ]
        found[view.name] = sum(
            w * np.asarray(covariance(solver.kernel, p["kernel"], first, second))
            for p, w in parts or [(own, np.mean(scale**2))]
        )
    return found


def exact_log_likelihood(model: "GPModel") -> float:
    """With the rows at their (mean) positions. Where there are gaps it is the tightest bound that fills them."""
    check_exact_size(len(model.raw), "jax", "leave out --exact-likelihood")
    fit, rng = model.fit, np.random.default_rng(0)
    structure = Structure(Points(), tuple(Exact(view.kernel, view.columns) for view in fit.structure.views))
    params = {"latent": {"mean": model.inputs.mean}, "views": fit.params["views"], "priors": []}
    data = refill(structure, params, replace(fit.data, side=Side()), rng)
    value = evaluate(Fit(structure, params, data), rng)[1]
    return float(value + model.layout.scaling.log_jacobian((~np.isnan(model.raw)).sum(0)))
