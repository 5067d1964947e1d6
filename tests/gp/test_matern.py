import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process.kernels import RBF, Matern

from dimred_cli.gp.covariance import covariance, describe_kernel, start_params
from dimred_cli.kernels.expression import parse_kernel
from dimred_cli.kernels.matern import matern

DISTANCES = np.r_[0, np.geomspace(1e-4, 30, 200)]


@pytest.mark.parametrize("nu", [0.01, 0.1, 0.3, 0.5, 0.75, 1, 1.5, 2, 2.5, 3.7, 10, 40])
def test_any_smoothness_equals_that_of_scikit_learn(nu):
    expected = Matern(nu=nu)(DISTANCES[:, None])[0]
    assert_allclose(matern(nu).value(DISTANCES, np), expected, atol=1e-7)


@pytest.mark.parametrize(("nu", "limit"), [(1e299, RBF()(DISTANCES[:, None])[0]), (1e-299, DISTANCES == 0)])
def test_the_extremes_are_the_rbf_and_white_noise(nu, limit):
    assert_allclose(matern(nu).value(DISTANCES, np), limit, atol=1e-7)


@pytest.mark.parametrize("nu", [0.7, 2.0])
def test_gradients_with_coincident_points(nu, dense, points):
    kernel, weights = parse_kernel(f"matern(nu={nu})"), np.random.default_rng(0).standard_normal((6, 6))
    given = {"kernel": dense.params(kernel, 2)["kernel"], "points": points[[0, 1, 2, 3, 4, 5]]}

    def slow(p):
        (own,) = p["kernel"]
        return (own["variance"] * Matern(own["lengthscale"], nu=nu)(p["points"]) * weights).sum()

    fast = jax.jit(
        jax.value_and_grad(lambda p: (covariance(kernel, p["kernel"], p["points"]) * weights).sum())
    )
    value, gradient = fast(given)
    assert_allclose(value, slow(given), atol=1e-6)
    dense.check_gradient(slow, given, gradient, 1e-4)
    twins = (points[[0, 1, 2, 3, 4, 4]]).astype(np.float32)
    assert np.abs(fast(given | {"points": twins})[1]["points"]).max() < 100


def test_the_smoothness_is_reported_but_not_fitted():
    kernel = parse_kernel("matern(nu=0.7, lengthscale=2)")
    params = start_params(kernel, 1, True, 1.0)
    assert set(params[0]) == {"variance", "lengthscale"} and parse_kernel(str(kernel)) == kernel
    assert describe_kernel(kernel, params, 1.0)["matern.nu"] == 0.7
