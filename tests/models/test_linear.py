"""The linear methods against scikit-learn and against dense Gaussian algebra."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from dimred_cli.errors import DimredError
from dimred_cli.mappers.linear.fit import fit_linear, rough_projector
from dimred_cli.mappers.training import TrainingSet
from dimred_cli.numerics.scaling import Scaling
from dimred_cli.options.declare import LINEAR_METHODS
from dimred_cli.options.settings import Settings
from dimred_cli.pca import spectrum
from dimred_cli.tables.rows import Rows

every_method = pytest.mark.parametrize("method", LINEAR_METHODS)


def table(values):
    return Rows(values, tuple(f"c{i}" for i in range(values.shape[1])))


def fit(values, method="pca", **options):
    return fit_linear(TrainingSet.of(table(values)), Settings(method, **options))


def low_rank(rows=200, columns=12, rank=3, noise=0.3, seed=0):
    random = np.random.default_rng(seed)
    signal = random.normal(size=(rows, rank)) @ random.normal(size=(rank, columns))
    return signal + noise * random.normal(size=signal.shape) + random.normal(size=columns)


def with_gaps(values, share=0.2):
    return np.where(np.random.default_rng(1).random(values.shape) < share, np.nan, values)


@pytest.mark.parametrize(("shape", "dims"), [((200, 12), 2), ((200, 4), 4), ((15, 40), 3)])
def test_pca_equals_scikit_learn(shape, dims):
    values = low_rank(shape[0] + 10, shape[1])
    train, test = values[10:], values[:10]
    model, peer = fit(train, dims=dims), PCA(dims, svd_solver="full").fit(train)
    placement, prediction = model.round_trip(table(test))
    np.testing.assert_allclose(placement.position, peer.transform(test), atol=1e-9)
    np.testing.assert_allclose(placement.log_density, peer.score_samples(test), rtol=1e-8)
    np.testing.assert_allclose(prediction.mean, peer.inverse_transform(peer.transform(test)), atol=1e-9)
    np.testing.assert_allclose(model.explained_variance_ratio(), peer.explained_variance_ratio_)
    assert model.record.log_likelihood == pytest.approx(peer.score(train) * len(train))
    assert model.record.mse == pytest.approx(
        np.mean((peer.inverse_transform(peer.transform(train)) - train) ** 2)
    )


@pytest.mark.parametrize("shape", [(300, 70), (70, 300)])
@pytest.mark.parametrize(("shift", "scale"), [(0, False), (1e6, False), (0, True)])
@pytest.mark.parametrize("limit", ["SVD_WORK", "LANCZOS_SIDE"])
def test_the_routes_for_large_tables_equal_the_svd(monkeypatch, shape, shift, scale, limit):
    values = low_rank(*shape) + shift
    expected = fit(values, scale=scale).record
    monkeypatch.setattr(spectrum, limit, 0)
    record = fit(values, scale=scale).record
    np.testing.assert_allclose(record.positions, expected.positions, atol=1e-7)
    assert (record.mse, record.log_likelihood) == pytest.approx((expected.mse, expected.log_likelihood))


def test_ppca_has_scikit_learns_likelihood_and_standard_normal_positions():
    values = low_rank()
    model = fit(values, "ppca", dims=3)
    assert model.record.log_likelihood == pytest.approx(PCA(3).fit(values).score(values) * len(values))
    second_moment = model.record.positions.var(axis=0, ddof=1) + model.training_std()[0] ** 2
    np.testing.assert_allclose(second_moment, 1)


def test_dual_ppca_is_the_best_gp_with_a_linear_kernel():
    values = low_rank(30, 8)
    centered, model = values - values.mean(axis=0), fit(values, "dual-ppca")
    positions, noise = model.record.positions, model.parameters()["noise_variance"]

    def likelihood(positions, noise):
        return multivariate_normal(cov=positions @ positions.T + noise * np.eye(30)).logpdf(centered.T).sum()

    best = likelihood(positions, noise)
    assert model.record.log_likelihood == pytest.approx(best)
    for factor in (0.99, 1.01):
        assert max(likelihood(positions * factor, noise), likelihood(positions, noise * factor)) < best

    new = np.array([[0.3, -2.0]])
    weights = np.linalg.solve(positions @ positions.T + noise * np.eye(30), positions @ new.T).T
    prediction = model.reconstruct(table(new), std=True)
    np.testing.assert_allclose(prediction.mean, weights @ centered + values.mean(axis=0))
    np.testing.assert_allclose(prediction.std**2, ((new - weights @ positions) @ new.T + noise).item())


def test_scaling_includes_the_jacobian():
    values = low_rank() * np.arange(1, 13) + 1000
    scaler = StandardScaler().fit(values)
    scaled = scaler.transform(values)
    expected = PCA(2).fit(scaled).score(scaled) - np.log(scaler.scale_).sum()
    assert fit(values, scale=True).record.log_likelihood == pytest.approx(expected * len(values))


def test_without_centering_the_axes_pass_through_the_origin():
    values = low_rank() + 5
    singular = np.linalg.svd(values, compute_uv=False)
    model = fit(values, center=False)
    assert model.record.mse == pytest.approx(np.sum(singular[2:] ** 2) / values.size)
    assert not model.reconstruct(table(np.zeros((1, 2)))).mean.any()


@pytest.mark.parametrize("shape", [(300, 20), (40, 200)])
@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("gaps", [0, 0.15])
def test_auto_finds_the_rank(shape, noise, gaps):
    values = np.column_stack([low_rank(*shape, rank=5, noise=noise), np.ones(shape[0])])
    assert fit(with_gaps(values, gaps), dims="auto").dims == 5


@pytest.mark.parametrize("seed", range(6))
def test_auto_and_variance_choose_as_scikit_learn_does(seed):
    values = low_rank(40, 15, rank=8, noise=1.5, seed=seed)
    assert fit(values, dims="auto").dims == PCA("mle").fit(values).n_components_
    assert fit(values, variance=0.9).dims == PCA(0.9).fit(values).n_components_


@every_method
@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("gaps", [0, 0.1])
def test_constant_columns_come_back_exactly_and_are_not_blown_up(method, center, gaps):
    values = low_rank(60, 8)
    jitter = 1e-14 * np.random.default_rng(2).normal(size=60)
    values[:, 0], values[:, 1], values[:, 2] = 0.1, 5 + jitter, jitter
    model = fit(with_gaps(values, gaps), method, scale=True, center=center)
    prediction = model.round_trip(table(values), std=True)[1]
    assert (prediction.mean[:, 0] == 0.1).all()
    np.testing.assert_allclose(prediction.mean[:, 1:3], values[:, 1:3], atol=1e-13, rtol=0)
    assert (model.projector.scaling.scale[:3] == 1).all()
    assert not prediction.std[:, :3].any()


def test_a_huge_column_does_not_make_the_others_constant():
    values = low_rank(20, 3) * [1e18, 1, 1e-6]
    assert Scaling.measure(values).varies.all()


@every_method
@pytest.mark.parametrize(
    ("values", "dims"),
    [(low_rank(6, 40), 5), (low_rank(rank=2, noise=0) + 1e4, 2), (low_rank(rank=2, noise=0), 4)],
)
def test_a_perfect_fit_has_no_likelihood(method, values, dims):
    model = fit(values, method, dims=dims)
    assert model.record.log_likelihood is None
    assert model.record.mse < 1e-20
    placement, prediction = model.round_trip(table(with_gaps(values, 0.1)), std=True)
    assert placement.log_density is None
    assert np.isfinite(prediction.std).all()
    np.testing.assert_allclose(prediction.mean, values, atol=1e-4)


@every_method
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_row_order_and_units_do_not_change_the_map(method, gaps):
    values = with_gaps(low_rank(), gaps)
    record = fit(values, method).record
    np.testing.assert_allclose(fit(values[::-1], method).record.positions[::-1], record.positions, atol=1e-6)
    for factor in (1e-3, 1e3):
        assert fit(values * factor, method).record.mse == pytest.approx(record.mse * factor**2)


@every_method
def test_gaps_are_modeled_and_their_error_bars_hold(method):
    values = low_rank(400, 15)
    gappy = with_gaps(values)
    model, hidden = fit(gappy, method, dims=3), np.isnan(gappy)
    prediction = model.round_trip(table(gappy), std=True)[1]
    errors = (prediction.mean - values)[hidden]
    assert np.sqrt(np.mean(errors**2)) < 0.38  # the noise is 0.3, and column means give 1.7
    assert 0.9 < np.mean(np.abs(errors) < 1.96 * prediction.std[hidden]) < 0.98
    assert "missing cells by EM" in model.record.notes[0]


def test_em_reaches_the_maximum_of_the_observed_cells_likelihood():
    gappy = with_gaps(low_rank(60, 5, rank=2), 0.15)
    model = fit(gappy, "ppca")
    loadings, noise = model.projector.subspace.gaussian(model.projector.subspace.noise)

    def likelihood(mean, loadings, noise):
        covariance = loadings @ loadings.T + noise * np.eye(5)
        return sum(
            multivariate_normal.logpdf(row[seen], mean[seen], covariance[np.ix_(seen, seen)])
            for row, seen in zip(gappy, ~np.isnan(gappy), strict=True)
        )

    fitted = (model.projector.scaling.offset, loadings, noise)
    assert model.record.log_likelihood == pytest.approx(likelihood(*fitted))
    for index in range(3):
        for factor in (0.99, 1.01):
            moved = [part * factor if i == index else part for i, part in enumerate(fitted)]
            assert likelihood(*moved) < model.record.log_likelihood


@every_method
def test_new_rows_are_placed_alone_and_an_empty_one_nowhere(method):
    model, new = fit(low_rank(), method), with_gaps(low_rank()[:6])
    new[0], new[1] = np.nan, 1.0
    placement, prediction = model.round_trip(table(new), std=True)
    for result in (placement.position, placement.std, placement.log_density, prediction.mean, prediction.std):
        assert np.isnan(result[0]).all()
        assert np.isfinite(result[1:]).all()
    for row in range(1, 6):
        alone, predicted = model.round_trip(table(new[[row]]), std=True)
        np.testing.assert_allclose(alone.position[0], placement.position[row])
        np.testing.assert_allclose(predicted.std[0], prediction.std[row])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.ones((5, 4)), "every column is constant"),
        (low_rank(2, 9), "3 rows"),
        (low_rank() * 1e200, "too large"),
    ],
)
def test_refusals_name_the_cause(values, message):
    with pytest.raises(DimredError, match=message):
        fit(values, dims=3)


@pytest.mark.parametrize("scatter", [1, 0.5, 0.1, 0.01, 0.001])
def test_as_many_dimensions_as_columns_predict_a_gap_as_a_regression_does(scatter):
    values = np.random.default_rng(0).normal(size=(200, 2)) @ [[1, 1], [0, scatter]]
    row, expected = np.array([[1, np.nan]]), [[1, np.polyval(np.polyfit(*values.T, 1), 1)]]
    exact = fit_linear(TrainingSet.of(Rows(values, ("a", "b"))), Settings(method="pca", scale=False))
    rough = rough_projector(values, Scaling.measure(values), 2)
    np.testing.assert_allclose(exact.round_trip(Rows(row, ("a", "b")))[1].mean, expected, atol=0.002)
    np.testing.assert_allclose(rough.round_trip(row)[1], expected, atol=0.002)
