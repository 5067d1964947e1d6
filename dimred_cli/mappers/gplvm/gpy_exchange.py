"""Fitted models to GPy and from it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import GPy
import numpy as np
from GPy.inference.latent_function_inference import ExactGaussianInference, VarDTC
from GPy.models.bayesian_gplvm_minibatch import BayesianGPLVMMiniBatch
from GPy.util.normalizer import Standardize

from dimred_cli.columns.layout import Layout
from dimred_cli.columns.roles.named import made_up_name
from dimred_cli.errors import DimredError
from dimred_cli.fitting.gaps import refill
from dimred_cli.fitting.gpy.kernels import kernel_from_gpy
from dimred_cli.fitting.gpy.models import build_gpy, effective_view, jitter_of, read_gpy
from dimred_cli.fitting.schedule import evaluate
from dimred_cli.gp.arrays import Params
from dimred_cli.gp.covariance import rescale
from dimred_cli.gp.device import scope
from dimred_cli.gp.posterior import Fit
from dimred_cli.kernels.expression import Kernel
from dimred_cli.mappers.gplvm.assembly import assemble, scored
from dimred_cli.mappers.gplvm.limits import check_exact_size
from dimred_cli.mappers.gplvm.mapper import GPMapper
from dimred_cli.mappers.gplvm.parts import build_structure
from dimred_cli.mappers.gplvm.problem import pose
from dimred_cli.mappers.training import TrainingSet
from dimred_cli.options.settings import Settings
from dimred_cli.tables.rows import Rows
from dimred_cli.wording import flag

MODELS = (GPy.models.GPLVM, GPy.models.SparseGPLVM, GPy.models.BayesianGPLVM, BayesianGPLVMMiniBatch)
IMPORTED = "gpy"  # stands for the start, which GPy does not record
OTHER_CONVERGED = ("", "tnc return code 0", "tnc return code 1", "tnc return code 2")  # BFGS's, TNC's words


def _times(kernel: Kernel, view: Params, factor: float) -> Params:
    """The parameters for data whose variance is ``factor`` times as large."""
    return view | {"kernel": rescale(kernel, view["kernel"], factor), "noise": view["noise"] * factor}


def to_gpy(model: GPMapper) -> Any:
    settings, fit = model.record.settings, model.posterior.fit
    structure, params = fit.structure, fit.params
    for name in settings.structure_options:
        raise DimredError(f"GPy has no equivalent of a model with {flag(name)}")
    (solver,), (view,), unit = structure.views, params["views"], model.layout.views[0].unit
    if "inducing" not in view:
        check_exact_size(len(model.raw), "gpy", "fit with --solver inducing for a model that GPy can hold")
    scaling = model.layout.scaling
    built = build_gpy(
        solver.kernel,
        params["latent"],
        _times(solver.kernel, view, unit**2),
        scaling.apply(model.raw) * unit,
        solver.jitter * unit**2,
    )
    if settings.scale:
        # Set outright: SparseGPLVM takes no normalizer, and GPy's would blow up a column of rounding errors.
        built.normalizer = Standardize()
        built.normalizer.mean = np.zeros(len(scaling.scale))
        built.normalizer.std = scaling.scale / unit
        built.Y = model.raw - scaling.offset
    if settings.prior == "normal" and not structure.is_variational:
        built.X.set_prior(GPy.priors.Gaussian(0, 1), warning=False)
    return built


def _check_importable(model: Any) -> None:
    if type(model) not in MODELS:
        known = ", ".join(kind.__name__ for kind in MODELS)
        raise DimredError(f"from_gpy takes GPy's {known}, not {type(model).__name__}")
    for part, kinds in (
        (model.likelihood, [GPy.likelihoods.Gaussian]),
        (model.inference_method, [ExactGaussianInference, VarDTC]),
        (model.normalizer, [Standardize, type(None)]),
        (model.mean_function, [type(None)]),
    ):
        if type(part) not in kinds:
            raise DimredError(f"this GPy model's {type(part).__name__} has no equivalent here")
    gaps = np.isnan(model.Y)
    if gaps.all(axis=0).any() or gaps.all(axis=1).any():
        raise DimredError("this GPy model has a row or a column with nothing observed")


def _converged(model: Any) -> bool:
    if not model.optimization_runs:
        return False
    status = str(model.optimization_runs[-1].status).lower()
    return status.startswith("converged") or status in OTHER_CONVERGED


def gpy_rows(model: Any, columns: Sequence[str] | None, offset: Any) -> Rows:
    """A GPy model's training rows, in the units that they had before ``offset`` was taken off."""
    _check_importable(model)
    width = model.Y.shape[1]
    names = tuple(map(made_up_name, range(width)) if columns is None else map(str, columns))
    if len(names) != width or len(set(names)) != width:
        raise DimredError(f"columns must be {width} different names, one for each column of the GPy model")
    if np.shape(offset) not in ((), (width,)) or not np.isfinite(offset).all():
        raise DimredError(f"offset must be one finite number, or {width}")
    values = np.asarray(model.Y, float) + np.asarray(offset)
    return Rows(values, names, header=names, named=columns is not None)


def _settings(model: Any, kernel: Kernel, view: Params, bayesian: bool, center: bool) -> Settings:
    """The options that would have fitted this GPy model."""
    priors = [(type(p), vars(p).get("mu"), vars(p).get("sigma")) for p in model.X.priors.properties()]
    per_dimension = any(values.size > 1 for leaf in view["kernel"] for values in leaf.values())
    return Settings(
        method="bgplvm" if bayesian else "gplvm",
        dims=model.input_dim,
        kernel=str(kernel),
        ard=per_dimension or model.input_dim == 1,
        prior="normal" if priors == [(GPy.priors.Gaussian, 0, 1)] else None,
        init=IMPORTED,
        engine="gpy",
        solver="inducing" if "inducing" in view else "exact",
        inducing=len(view["inducing"]) if "inducing" in view else None,
        center=center,
        clip=False,
        scale=model.normalizer is not None,
    )


def from_gpy(model: Any, rows: Rows, offset: Any) -> GPMapper:
    kernel = kernel_from_gpy(model.kern, model.input_dim)
    latent = read_gpy(model)[0]
    view = effective_view(model)
    normalizer = model.normalizer
    origin = np.zeros(len(rows.columns)) + np.asarray(offset) + (normalizer.mean if normalizer else 0)
    bayesian = "position_variance" in latent
    settings = _settings(model, kernel, view, bayesian, center=bool(origin.any()))
    training = TrainingSet.of(rows)
    layout = Layout.measure(rows, training.spread, settings)
    random, unit = np.random.default_rng(0), layout.views[0].unit
    scale = np.ones(len(origin)) * unit * (normalizer.std if normalizer else 1)
    layout = replace(layout, scaling=replace(layout.scaling, offset=origin, scale=scale))
    problem = pose(training, settings, layout=layout)

    with scope("cpu"):
        structure = build_structure(problem.settings, problem.data.blocks, jitter_of(model) / unit**2)
        params = {
            "latent": latent | ({"layers": []} if structure.is_variational else {}),
            "views": [_times(kernel, view, unit**-2)],
            "priors": [{} for _ in structure.priors],
        }
        fit = Fit(structure, params, refill(structure, params, problem.data, random))
        reported = np.asarray(model.log_likelihood()).item()
        theirs = reported + fit.cells * np.log(unit)  # of our standardized cells
        # The minibatch class may have gaps, score a few columns at a time or reweigh its prior, and GPy
        # only approximates the expectations of most kernels. Its bound is then not ours.
        doubtful = isinstance(model, BayesianGPLVMMiniBatch) or structure.views[0].is_random
        ours = evaluate(fit, random)[1] if doubtful else theirs
    notes = [] if np.isclose(ours, theirs) else [f"the bound was computed anew; GPy's was {reported:.6g}"]
    stopped = "converged" if _converged(model) else "max-iters"
    history = {"start": latent["mean"], "stopped": stopped}
    return scored(assemble(training, problem.fixed, fit, problem.settings, notes, False, **history), ours)
