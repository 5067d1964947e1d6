"""GPy's own models, on centered and scaled data, which is where they do best."""

import time
import warnings

import GPy
import numpy as np


def standard(values):
    """The scaled cells, and what to add to a log-likelihood of them."""
    centered = values - values.mean(0)
    return centered / centered.std(), -values.size * np.log(centered.std())


def gplvm(values):
    np.random.seed(0)
    return GPy.models.GPLVM(standard(values)[0], 2, kernel=GPy.kern.Matern52(2, ARD=True))


def inducing_model(values, method, dims, count):
    np.random.seed(0)
    kind = GPy.models.BayesianGPLVM if method == "bgplvm" else GPy.models.SparseGPLVM
    return kind(standard(values)[0], dims, kernel=GPy.kern.RBF(dims, ARD=True), num_inducing=count)


def step_seconds(model, times=3):
    seconds = []
    for _ in range(times):
        start = time.perf_counter()
        model._objective_grads(model.optimizer_array + 1e-6)
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def optimize(model, steps):
    """The log-likelihood after at most ``steps`` evaluations, and the seconds until it was within a nat."""
    trace = []
    evaluate = model._objective_grads
    start = time.perf_counter()

    def recorded(vector):
        value, gradient = evaluate(vector)
        trace.append((time.perf_counter() - start, -float(np.squeeze(value))))
        return value, gradient

    model._objective_grads = recorded
    with warnings.catch_warnings(action="ignore"):
        model.optimize("lbfgsb", max_iters=steps)
    seconds, values = np.array(trace).T
    return values.max(), seconds[values >= values.max() - 1][0]
