import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr
from sklearn.decomposition import PCA
from sklearn.manifold import Isomap, trustworthiness

from dimred_cli.errors import DimredError
from dimred_cli.fitting.starts import graphs
from dimred_cli.fitting.starts.compute import Start, compute_start, jittered
from dimred_cli.fitting.starts.graphs import links_within, nearest_links
from dimred_cli.gp.device import scope
from dimred_cli.pca.projection import Projection


def placed(name, points, links, dims=2, cuts_loops=False):
    with scope("cpu"):
        return compute_start(Start(name, cuts_loops), points, dims, lambda: links, np.random.default_rng(0))


def start(name, points, dims=2, neighbors=8, cuts_loops=False):
    return placed(name, points, nearest_links(points, neighbors), dims, cuts_loops).positions


def roll(count):
    angle, height = np.random.default_rng(0).uniform((3, 0), (9, 6), (count, 2)).T
    return np.column_stack([angle * np.cos(angle), angle * np.sin(angle), height]), angle


def test_isomap_equals_that_of_scikit_learn():
    points = roll(200)[0]
    expected = Isomap(n_neighbors=8, eigen_solver="dense").fit_transform(points)
    assert_allclose(np.abs(start("isomap", points)), np.abs(expected), atol=1e-6)


def test_isomap_by_radius_and_its_residual_variance_follow_scikit_learn(monkeypatch):
    monkeypatch.setattr(graphs, "BLOCK_CELLS", 7000)
    points = roll(200)[0]
    peer = Isomap(n_neighbors=None, radius=3.0, n_components=4, eigen_solver="dense").fit(points)
    found = placed("isomap", points, links_within(points, 3.0))
    assert_allclose(np.abs(found.positions), np.abs(peer.embedding_[:, :2]), atol=1e-6)
    paths = squareform(peer.dist_matrix_, checks=False)
    expected = [1 - np.corrcoef(paths, pdist(peer.embedding_[:, :dims]))[0, 1] ** 2 for dims in (1, 2, 3, 4)]
    assert_allclose(found.residual_variance[:4], expected, atol=1e-8)


def test_a_radius_that_links_too_few_or_too_many_is_refused(monkeypatch):
    points = 0.1 * np.arange(30.0)[:, None]
    assert len(links_within(points, 0.1)[0]) == 2 * 29
    with pytest.raises(DimredError, match=r"typically 0\.1 away"):
        links_within(points, 0.09)
    monkeypatch.setattr(graphs, "MOST_LINKS", 500)
    with pytest.raises(DimredError, match="lower it"):
        links_within(points, 5.0)


@pytest.mark.parametrize("name", ["isomap", "spectral"])
def test_a_large_roll_is_unrolled(name):
    points, angle = roll(900)
    assert abs(spearmanr(start(name, points)[:, 0], angle).statistic) > 0.99


def test_tearing_opens_a_cylinder_that_isomap_flattens():
    angle, height = np.mgrid[0 : 2 * np.pi : 31j, 0:2:8j][:, :-1].reshape(2, -1)
    points = np.column_stack([np.cos(angle), np.sin(angle), height])
    whole, cuts_loops = (
        trustworthiness(points, start("isomap", points, cuts_loops=cuts_loops))
        for cuts_loops in (False, True)
    )
    assert cuts_loops > 0.99 > whole


def test_tearing_keeps_repeated_rows_joined():
    points = np.random.default_rng(0).standard_normal((2, 6)).repeat(30, 0)
    assert np.isfinite(start("isomap", points, cuts_loops=True)).all()


def test_tsne_keeps_neighbors_that_pca_loses():
    rng = np.random.default_rng(0)
    points = 5 * np.eye(10).repeat(12, 0) + rng.standard_normal((120, 10)) / 2
    points = Projection.fit(points).apply(points)
    kept = {name: trustworthiness(points, start(name, points), n_neighbors=11) for name in ("pca", "tsne")}
    assert kept["tsne"] > 0.99 > kept["pca"]


@pytest.mark.parametrize("name", ["pca", "isomap", "spectral", "tsne", "random"])
@pytest.mark.parametrize(
    ("rows", "dims"), [([0, 1], 2), ([0, 1, 2] * 4, 4)], ids=["two rows", "repeated rows"]
)
def test_awkward_rows_start_finite_distinct_and_repeatable(name, rows, dims):
    first, second = (start(name, roll(3)[0][rows], dims, neighbors=1) for _ in range(2))
    shaken = jittered(first, np.random.default_rng(0))
    assert shaken.shape == (len(rows), dims) and pdist(shaken).min() > 0
    assert_allclose(shaken.std(0).max(), 1, atol=0.05)
    assert_allclose(first, second, atol=1e-8)


@pytest.mark.parametrize("shape", [(50, 6), (6, 50)])
def test_the_projection_is_pca(shape):
    values = np.random.default_rng(0).standard_normal(shape) + 100
    assert_allclose(
        np.abs(Projection.fit(values, 3).apply(values)), np.abs(PCA(3).fit_transform(values)), atol=1e-8
    )


def test_the_projection_fills_gaps_from_the_other_columns():
    rng = np.random.default_rng(0)
    whole = rng.standard_normal((100, 2)) @ rng.standard_normal((2, 12))
    values = np.where(rng.random(whole.shape) < 0.15, np.nan, whole)
    errors = (Projection.fit(values).fill(values) - whole)[np.isnan(values)]
    assert np.mean(errors**2) < 0.2 * whole.var()
