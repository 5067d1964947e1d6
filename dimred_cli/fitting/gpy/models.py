"""One view of free or Gaussian positions as one of GPy's models, and its parameters read back."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import GPy
import numpy as np
from GPy.core.parameterization.variational import NormalPosterior
from GPy.models.bayesian_gplvm_minibatch import BayesianGPLVMMiniBatch

from dimred_cli.errors import DimredError
from dimred_cli.fitting.gpy.kernels import kernel_to_gpy, read_params
from dimred_cli.gp.arrays import Params
from dimred_cli.gp.expectations import has_closed_form
from dimred_cli.kernels.expression import Kernel


def build_gpy(kernel: Kernel, latent: Params, view: Params, values: np.ndarray, jitter: float) -> Any:
    """
    GPy's model of one view. Bayesian if ``latent`` has a ``position_variance``, else sparse if ``view`` has
    ``inducing`` points, else exact. ``jitter`` is what GPy adds to the diagonal of the matrix that it factors.
    """
    mean = np.array(latent["mean"], float)
    values = np.array(values, float)
    dims, gaps = mean.shape[1], bool(np.isnan(values).any())
    check_supported(kernel, "position_variance" in latent, gaps)
    given = {"X": mean, "kernel": kernel_to_gpy(kernel, view["kernel"], dims)}
    if "inducing" not in view:
        model = GPy.models.GPLVM(values, dims, **given)
    elif "position_variance" not in latent:
        with _random_state_kept():
            model = GPy.models.SparseGPLVM(values, dims, num_inducing=len(view["inducing"]), **given)
    else:
        given["Z"] = np.array(view["inducing"], float)
        given["X_variance"] = np.array(latent["position_variance"], float)
        if gaps:
            model = BayesianGPLVMMiniBatch(values, dims, missing_data=True, **given)
        else:
            model = GPy.models.BayesianGPLVM(values, dims, **given)

    # One at a time, since paramz 0.10 forgets what is assigned while updates are off.
    setattr(model.inference_method, _jitter_name(model), jitter)
    if "inducing" in view:
        model.Z[:] = np.asarray(view["inducing"])
    model.likelihood.variance[:] = float(view["noise"])
    model.optimizer_array = model.optimizer_array.copy()  # clears kernel gradients cached under the old noise
    return model


def check_supported(kernel: Kernel, bayesian: bool, gaps: bool) -> None:
    names = [leaf.name for leaf in kernel.leaves]
    if bayesian and not (has_closed_form(kernel) and len(set(names)) == len(names)):
        # For the others GPy uses one quadrature node for all dimensions, which is not the expectation.
        raise DimredError(
            f"GPy's Bayesian GPLVM is right only for rbf or linear, with bias and white added, not for {kernel}"
        )
    if gaps and not bayesian:
        raise DimredError(
            "GPy models missing cells only with --method bgplvm; --engine jax does with every method"
        )


@contextmanager
def _random_state_kept() -> Iterator[None]:
    """Restore NumPy's global generator afterwards: SparseGPLVM draws its inducing points from it."""
    state = np.random.get_state()
    try:
        yield
    finally:
        np.random.set_state(state)


def _jitter_name(model: Any) -> str:
    return "const_jitter" if isinstance(model, GPy.core.SparseGP) else "jitter"


def jitter_of(model: Any) -> float:
    return float(getattr(model.inference_method, _jitter_name(model)))


def read_gpy(model: Any, what: str = "values") -> tuple[Params, Params]:
    """The ``latent`` and ``view`` of ``build_gpy``: their ``values``, or the ``gradient`` in each."""

    def read(parameter: Any) -> np.ndarray:
        return np.array(getattr(parameter, what))

    if isinstance(model.X, NormalPosterior):
        latent = {"mean": read(model.X.mean), "position_variance": read(model.X.variance)}
    else:
        latent = {"mean": read(model.X)}
    view = {"kernel": read_params(model.kern, what), "noise": read(model.likelihood.variance).reshape(())}
    return latent, view | ({"inducing": read(model.Z)} if isinstance(model, GPy.core.SparseGP) else {})


def effective_view(model: Any) -> Params:
    """The view's parameters, with the noise that GPy's likelihood really uses."""
    view, jitter = read_gpy(model)[1], jitter_of(model)
    noise = np.maximum(view["noise"], jitter) if "inducing" in view else view["noise"] + jitter
    return view | {"noise": np.asarray(noise)}
