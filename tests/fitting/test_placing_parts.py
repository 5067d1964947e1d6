"""The parts that place new rows, each against a slow, obvious version."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from dimred_cli.gp.arrays import aligned_empty
from dimred_cli.gp.device import scope
from dimred_cli.pca.projection import Projection
from dimred_cli.placing.bfgs import climb
from dimred_cli.placing.search import ReconstructionIndex

WIDE = np.array([[-9.0, -9.0], [9.0, 9.0]])


def ridge(point, peak):
    x, y = point - peak
    return -100 * (x**2 + 10 * (y - x**2) ** 2)


def climbed(starts, peaks, box=WIDE):
    def function(points):
        value, slope = jax.vmap(jax.value_and_grad(ridge))(points, peaks)
        return value, slope, 2 * points

    with scope("cpu"):
        return jax.tree.map(np.asarray, climb(function, jnp.asarray(starts), np.ones(2), box, 100))


def test_each_problem_reaches_its_own_peak_whatever_the_others_do():
    starts, peaks = np.random.default_rng(0).uniform(-1, 1, (2, 6, 2))
    found, extras = climbed(starts, peaks)
    assert_allclose(found, peaks, atol=0.02)
    assert_array_equal(extras, 2 * found)
    assert_allclose(climbed(starts[:1], peaks[:1])[0], found[:1], atol=1e-9)


def test_a_peak_outside_the_box_is_met_at_its_wall():
    peak, box = np.array([0.0, 2.0]), np.array([[-1.0, -1.0], [1.0, 1.0]])
    expected = minimize(lambda point: -ridge(point, peak), [0.0, 0.0], bounds=box.T).x
    assert_allclose(climbed(np.zeros((1, 2)), peak[None], box)[0][0], expected, atol=0.02)


def index_of(known):
    projection = Projection.fit(known, 96)
    return ReconstructionIndex.build(projection, projection.apply(known).astype(np.float32))


@pytest.mark.parametrize("offset", [0, 1e3])
def test_the_index_finds_the_nearest_reconstruction(offset):
    rng = np.random.default_rng(0)
    points = np.sin(rng.uniform(-2, 2, (3200, 2)) @ rng.normal(size=(2, 120))) + offset
    known, new = points[:3000], points[3000:] + rng.normal(0, 0.1, (200, 120))
    index = index_of(known)
    assert (index.nearest(new) == cdist(new, known).argsort(1)[:, :2]).mean() > 0.98
    assert_array_equal(index.nearest(new[7:8])[0], index.nearest(new)[7])


def test_an_index_of_repeated_rows_has_no_empty_cluster():
    known = np.eye(3).repeat(100, 0)
    assert_array_equal(known[index_of(known).nearest(np.eye(3))[:, 0]], np.eye(3))


def test_an_aligned_array_reaches_the_cpu_without_a_copy():
    array = aligned_empty((1000, 70), np.float32)
    with scope("cpu"):
        assert jax.device_put(array).unsafe_buffer_pointer() == array.ctypes.data
