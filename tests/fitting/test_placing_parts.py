"""The parts that place new rows, each against a slow, obvious version."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.stats import norm

from dimred_cli.columns.repeats import first_twins
from dimred_cli.fitting.growth import shuffled
from dimred_cli.fitting.starts.densities import with_densities
from dimred_cli.gp.arrays import aligned_empty
from dimred_cli.gp.device import scope
from dimred_cli.gp.objective import Data
from dimred_cli.gp.priors import SideInfo
from dimred_cli.gp.solvers.base import Block, Inputs
from dimred_cli.gp.solvers.exact import Exact
from dimred_cli.kernels.expression import Leaf
from dimred_cli.numerics.clustered import ClusteredIndex
from dimred_cli.numerics.nearest import Index, close_rows
from dimred_cli.pca.projection import Projection
from dimred_cli.placing.bfgs import climb
from dimred_cli.placing.search import ReconstructionIndex

WIDE = np.array([[-9.0, -9.0], [9.0, 9.0]])


def ridge(point, peak):
    x, y = point - peak
    return -100 * (x**2 + 10 * (y - x**2) ** 2)


def climbed(starts, peaks, box=WIDE):
    def function(points):
        value, gradient = jax.vmap(jax.value_and_grad(ridge))(points, peaks)
        return value, gradient, 2 * points

    with scope("cpu"):
        return jax.tree.map(np.asarray, climb(function, jnp.asarray(starts), np.ones(2), box, 100))


def test_each_problem_reaches_its_own_peak_whatever_the_others_do():
    starts, peaks = np.random.default_rng(0).uniform(-1, 1, (2, 6, 2))
    found, unfinished, extras = climbed(starts, peaks)
    assert not unfinished.any()
    assert_allclose(found, peaks, atol=0.02)
    assert_array_equal(extras, 2 * found)
    assert_allclose(climbed(starts[:1], peaks[:1])[0], found[:1], atol=1e-9)


def test_a_peak_outside_the_box_is_met_at_its_wall():
    peak, box = np.array([0.0, 2.0]), np.array([[-1.0, -1.0], [1.0, 1.0]])
    expected = minimize(lambda point: -ridge(point, peak), [0.0, 0.0], bounds=box.T).x
    assert_allclose(climbed(np.zeros((1, 2)), peak[None], box)[0][0], expected, atol=0.02)


def index_of(known):
    projection = Projection.fit(known, 96)
    return ReconstructionIndex.of(projection.apply(known), projection=projection)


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


@pytest.mark.parametrize("share", [1, 0.7], ids=["complete", "with gaps"])
def test_a_search_in_parts_is_exact(share, monkeypatch):
    rng = np.random.default_rng(0)
    points, queries, observed = (
        rng.normal(size=(333, 12)),
        rng.normal(size=(20, 12)),
        rng.random((20, 12)) < share,
    )
    monkeypatch.setattr("dimred_cli.numerics.nearest.PART", 50)
    expected = ((queries[:, None] - points) ** 2 * observed[:, None]).sum(2).argsort(1)[:, :15]
    assert_array_equal(Index(points).nearest(queries, 15, observed), expected)


def test_a_clustered_search_of_every_cluster_is_exact():
    points, queries = np.random.default_rng(0).normal(size=(2, 400, 5))
    index = ClusteredIndex.of(points[:300]).with_points(np.arange(300, 400), points[300:] / 2)
    expected = cdist(queries, np.vstack([points[:300], points[300:] / 2])).argsort(1)[:, :3]
    assert (index.search(queries, 3, len(index.centers)) == expected).mean() > 0.995


@pytest.mark.parametrize("rows", [5, 64, 203])
def test_close_rows_come_once_each_with_the_odd_group_last(rows):
    points = np.random.default_rng(0).permutation(rows)[:, None].astype(float)
    groups = close_rows(points, 8)
    assert sorted(np.concatenate(groups)) == list(range(rows))
    assert all(len(group) == 8 and np.ptp(points[group]) == 7 for group in groups[:-1])


def test_rough_means_are_close_to_those_of_each_point_alone():
    rng = np.random.default_rng(0)
    params = {"kernel": [{"variance": np.array(1.0), "lengthscale": np.ones(2)}], "noise": np.array(0.2)}
    points, axes = rng.uniform(0, 8, (203, 2)), rng.normal(size=(6, 3))
    values = np.sin(points @ rng.normal(size=(2, 6))) + rng.normal(0, 0.4, (203, 6))
    rows = rng.permutation(203)
    with scope("cpu"):
        predictor = Exact(Leaf("rbf"), 6).local_predictor(params, Inputs(points), Block(values))
        alone, rough = predictor.predict(points[rows])[0] @ axes, predictor.rough_means(rows, axes)
    assert np.std(rough - alone) < 0.2 * np.std(values[rows] @ axes - alone)


@pytest.mark.parametrize("gap_share", [0, 0.3])
def test_a_local_scorer_gives_the_errors_of_its_predictions(gap_share, monkeypatch):
    rng = np.random.default_rng(0)
    params = {"kernel": [{"variance": np.array(1.0), "lengthscale": np.ones(2)}], "noise": np.array(0.2)}
    points, cells, new = rng.normal(size=(100, 2)), rng.normal(size=(100, 9)), rng.normal(size=(16, 9))
    starts = points[rng.integers(7, size=len(new))]
    new[rng.random(new.shape) < gap_share] = np.nan
    monkeypatch.setattr("dimred_cli.gp.local.CACHED_CELLS", 500)  # two rows at a time
    with scope():
        predictor = Exact(Leaf("rbf"), 9).local_predictor(params, Inputs(points), Block(cells))
        errors = jax.jit(lambda scorer: scorer.score(starts)[1])(predictor.scorer(starts, new))
        assert_allclose(errors, np.nansum((new - predictor.predict(starts)[0]) ** 2, 1) / 0.2, 1e-4)


def test_twins_are_told_by_every_column_of_a_wide_table():
    values = np.zeros((5, 500))
    values[[1, 3], 1], values[4, 2] = 1, np.nan
    assert first_twins(values).tolist() == [0, 1, 0, 1, 4]


def test_an_aligned_array_reaches_the_cpu_without_a_copy():
    array = aligned_empty((1000, 70), np.float32)
    with scope("cpu"):
        assert jax.device_put(array).unsafe_buffer_pointer() == array.ctypes.data


@pytest.mark.parametrize("gap_share", [0, 0.3])
def test_a_wide_row_is_scored_as_cell_by_cell(gap_share):
    rng, kernel = np.random.default_rng(0), Leaf("rbf")
    params = {"kernel": [{"variance": np.array(1.0), "lengthscale": np.ones(2)}], "noise": np.array(0.1)}
    points, values = rng.normal(size=(2, 9, 2)), rng.normal(size=(2, 9, 200))
    rows = np.where(rng.random((9, 200)) < gap_share, np.nan, values[1])
    with scope("cpu"):
        predictor = Exact(kernel, 200).predictor(params, Inputs(points[0]), Block(values[0]))
        mean, variance = predictor.predict(points[1])
        density = predictor.scorer(points[1], rows).score(points[1])[0]
    np.testing.assert_allclose(density, np.nansum(norm.logpdf(rows, mean, np.sqrt(variance)), 1))


def test_close_rows_get_less_room_and_the_others_keep_theirs():
    positions = np.random.default_rng(0).uniform(size=(900, 2)) + np.repeat([[0, 0], [3, 0], [6, 0]], 300, 0)
    shrunk = with_densities(positions, np.repeat([1, 1, 0.5], 300), 1).reshape(3, 300, 2)
    before = positions.reshape(3, 300, 2)
    np.testing.assert_allclose(shrunk.std(1) / before.std(1), [[1, 1], [1, 1], [0.35, 0.35]], atol=0.02)
    np.testing.assert_allclose(shrunk.mean(1), before.mean(1), atol=1e-6)


def test_a_time_series_is_shuffled_in_stretches():
    times = np.random.default_rng(0).permutation(2000).astype(float)
    data = Data((Block(np.zeros((2000, 1))),), SideInfo(times=times, sequences=np.zeros(2000, int)))
    order = shuffled(data, np.random.default_rng(0))
    assert sorted(order) == list(range(2000)) and 2 < (np.diff(times[order]) != 1).sum() <= 10
