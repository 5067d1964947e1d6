import numpy as np
import pytest
from numpy.testing import assert_allclose

from dimred_cli.fitting.optimizers import Coordinates, maximize
from dimred_cli.options.settings import SETTINGS

pytestmark = pytest.mark.parametrize("optimizer", SETTINGS["optimizer"].choices)
PEAK, CURVATURE = np.array([0.3, -0.2, 0.1]), np.array([1.0, 10, 100])


def hill(params):
    """Highest at PEAK and a variance of 1/4."""
    apart, log = params["mean"] - PEAK, np.log(4 * params["variance"])
    return -(CURVATURE @ apart**2 + log**2) / 2, {
        "mean": -CURVATURE * apart,
        "variance": -log / params["variance"],
    }


def start(step=lambda path: 1.0):
    return Coordinates(
        {"mean": np.zeros(3), "variance": np.array(1.0)},
        step,
        lambda path: 0.0 if path == ("variance",) else None,
    )


def test_it_finds_the_peak(optimizer):
    outcome = maximize(hill, start(), optimizer, 1000)
    assert_allclose(Coordinates.flatten(outcome.params), [*PEAK, 0.25], atol=1e-3)
    assert not outcome.failures


def test_a_step_size_of_zero_holds_a_parameter(optimizer):
    params = maximize(hill, start(lambda path: float(path == ("mean",))), optimizer, 1000).params
    assert_allclose(Coordinates.flatten(params), [*PEAK, 1], atol=1e-3)


@pytest.mark.parametrize("stop", ["budget", "caller"])
def test_it_stops_when_told_with_the_best_point_seen(optimizer, stop):
    seen = []

    def counted(params):
        seen.append(hill(params)[0])
        return hill(params)

    outcome = maximize(
        counted,
        start(),
        optimizer,
        6 if stop == "budget" else 99,
        lambda _: stop == "budget" or len(seen) < 6,
    )
    assert len(seen) == 6
    assert outcome.first_value == seen[0] and outcome.value == max(seen) == hill(outcome.params)[0]


@pytest.mark.parametrize("broken", ["value", "gradient"])
def test_it_backs_off_from_nan_and_goes_on_to_the_peak(optimizer, broken):
    def fragile(params):
        value, gradient = hill(params)
        if np.abs(params["mean"] - PEAK / 2).max() < 0.16 and params["variance"] > 0.24:
            return value, gradient
        return (np.nan, gradient) if broken == "value" else (value, gradient | {"variance": np.nan})

    outcome = maximize(fragile, start(), optimizer, 1000)
    assert outcome.failures
    assert_allclose(Coordinates.flatten(outcome.params), [*PEAK, 0.25], atol=1e-3)


def test_a_start_that_is_not_finite_gives_no_value(optimizer):
    outcome = maximize(lambda params: (np.nan, params), start(), optimizer, 50)
    assert outcome.value == -np.inf
