"""The stages that only some tables reach: growth, cut loops, Newton steps, hidden layers and calibrated fills."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.manifold import trustworthiness

from dimred_cli.fitting import growth, recipe
from dimred_cli.mappers.gplvm import adding
from dimred_cli.models.file import load_model, save_model
from dimred_cli.models.fit import fit_model, fit_uncalibrated
from dimred_cli.options.settings import Settings
from dimred_cli.placing.local_regression import regress
from dimred_cli.tables.rows import Rows


def waves(rng, points, columns, noise=0.0, frequency=1.0):
    angles = frequency * points @ rng.standard_normal((points.shape[1], columns)) + rng.uniform(0, 6, columns)
    return np.sin(angles) + rng.normal(0, noise, angles.shape)


@pytest.mark.parametrize(
    "options",
    [{"solver": "neighbors"}, {"solver": "neighbors", "back_constraint": "kernel"}, {"method": "bgplvm"}],
    ids=str,
)
def test_a_large_table_grows_from_a_sample(options, fit, table, sheet, holed, monkeypatch):
    real, errors = growth.grow, []

    def grow(sampled, data, sample, *others):
        nearest = (found := real(sampled, data, sample, *others))[1]
        errors.append(np.mean((data.blocks[0].values - data.blocks[0].values[sample][nearest]) ** 2))
        return found

    monkeypatch.setattr(recipe, "LARGE", 50)
    monkeypatch.setattr(recipe, "SAMPLE", 30)
    monkeypatch.setattr(growth, "grow", grow)
    model = fit(table(holed(sheet[0][:60])), **options)
    assert model.record.positions.shape == model.record.start.shape == (60, 2)
    (left_at_the_nearest,) = errors
    assert model.record.mse / sheet[0].var(0).mean() < left_at_the_nearest / 2


def test_a_few_held_out_rows_join_a_large_map_as_they_would_with_all_cells_standardized(table, monkeypatch):
    rng = np.random.default_rng(0)
    rows = table(waves(rng, rng.uniform(-1, 1, (2000, 2)), 6, noise=0.3, frequency=2))
    monkeypatch.setattr(recipe, "LARGE", 500)
    monkeypatch.setattr(adding, "FEW_ADDED", 0.5)
    with mock.patch.object(adding, "pose", side_effect=AssertionError):
        quick = fit_model(rows, Settings())
    monkeypatch.setattr(adding, "_reads_few_rows", lambda *_: False)
    slow = fit_model(rows, Settings())
    assert np.array_equal(quick.record.positions, slow.record.positions)
    for name in ("mse", "log_likelihood"):
        assert_allclose(getattr(quick.record, name), getattr(slow.record, name), 1e-5)


@pytest.mark.parametrize("dims", [2, pytest.param(4, marks=pytest.mark.slow)])
def test_one_start_from_the_index_places_rows_as_well_as_five(dims, fit, table, holed, monkeypatch):
    rng = np.random.default_rng(0)
    values = waves(rng, rng.uniform(-1, 1, (2060, 2)), 6, noise=0.05, frequency=2)
    monkeypatch.setattr(recipe, "LARGE", 500)
    model = fit(table(values[:2000]), dims=dims, init="auto", max_iters=36)
    new = table(np.vstack([values[2000:2050], holed(values[2050:], 0.3)]))
    errors = [
        np.nanmean((own.round_trip(new)[1].mean - new.values) ** 2)
        for own in (model, replace(model, index=None))
    ]
    assert model.index is not None and errors[0] < 1.1 * errors[1]
    for row in (0, 59):
        assert_allclose(model.embed(new.take([row])).position, model.embed(new).position[[row]], atol=1e-6)


@pytest.mark.slow
def test_a_deep_model_grows_from_a_smaller_sample(fit, table, sheet, monkeypatch):
    monkeypatch.setattr(recipe, "DEEP_SAMPLE", 30)
    record = fit(table(sheet[0][:60]), method="deep").record
    assert len(np.unique(record.start, axis=0)) == 30 and len(np.unique(record.positions, axis=0)) == 60
    assert record.mse < 0.2 * sheet[0].var(0).mean()


def test_pixels_that_stay_bytes_give_the_same_answers_as_when_fitted(table, tmp_path):
    rng = np.random.default_rng(0)
    values = (waves(rng, rng.uniform(-1, 1, (320, 2)), 220, noise=0.2) * 50 + 128).round().clip(0, 255)
    fitted = fit_uncalibrated(
        table(values[:300]), Settings(solver="neighbors", init="pca", max_iters=12, scale=True)
    )
    save_model(fitted, tmp_path / "model.joblib")
    fitted, loaded = fitted.mapper, load_model(tmp_path / "model.joblib").mapper
    latent = table(fitted.record.positions[:20] + 0.01)
    assert_allclose(loaded.reconstruct(latent).mean, fitted.reconstruct(latent).mean, atol=1e-3)
    assert loaded.raw.dtype == np.uint8 and "values" not in vars(loaded.posterior.fit.data.blocks[0])
    new = table(values[300:])
    assert_allclose(loaded.embed(new).position, fitted.embed(new).position, atol=1e-3)


def test_an_isomap_fit_opens_a_cylinder(fit, table):
    angle, height = np.mgrid[0 : 2 * np.pi : 51j, 0:1:6j][:, :-1].reshape(2, -1)
    values = np.column_stack([np.cos(angle), np.sin(angle), height])
    record = fit(table(values), init="isomap", neighbors=8, max_iters=0).record
    assert record.settings.init == "isomap" and trustworthiness(values, record.start) > 0.99


def test_newton_steps_climb_further_on_the_same_budget(fit, table, sheet, monkeypatch):
    rows = table(waves(np.random.default_rng(0), sheet[1][:60], 6))
    polished = fit(rows, kernel="rbf", max_iters=220).record
    assert len(polished.trace) == 220 and polished.stopped == "max-iters"
    monkeypatch.setattr(recipe, "NEWTON_WORK", 0)
    assert polished.log_likelihood > fit(rows, kernel="rbf", max_iters=220).record.log_likelihood + 50


def test_an_optimizer_is_used_throughout_or_the_fit_says_otherwise(fit, table, sheet):
    rows = table(waves(np.random.default_rng(0), sheet[1][:60], 6))
    usual, other = (
        fit(rows, kernel="rbf", max_iters=220, optimizer=name).record for name in ("lbfgsb", "scg")
    )
    assert "Newton steps" in usual.notes[-1] and "Newton" not in str([other.notes, other.recipe])


@pytest.mark.slow
def test_a_deep_model_beats_one_layer_on_stacked_maps(fit, table):
    rng = np.random.default_rng(0)
    values = rng.uniform(-1.5, 1.5, (1100, 2))
    for width, frequency in (4, 1.0), (20, 0.6):  # each map is a draw from a GP, by random features
        values = waves(rng, values, 200, frequency=frequency) @ rng.normal(0, 0.1, (200, width))
    values += rng.normal(0, 0.02, values.shape)

    def error(method):
        model = fit(table(values[:1000]), method=method, inducing=30, init=None)
        return np.mean((model.round_trip(table(values[1000:]))[1].mean - values[1000:]) ** 2)

    assert error("deep") < 0.8 * error("bgplvm")


def test_local_regression_is_gaussian_conditioning_without_the_row_itself():
    training = np.random.default_rng(0).standard_normal((9, 4))
    mean, variance = regress(
        training.__getitem__, np.arange(9)[None], training[:1] * [1, 1, 1, np.nan], [9, 0.3]
    )[:, 1]
    center, covariance = training[1:].mean(0), np.cov(training[1:].T, bias=True)
    covariance += 0.3 * covariance.diagonal().mean() * np.eye(4)
    gain = np.linalg.solve(covariance[:3, :3], covariance[:3, 3])
    assert_allclose(mean[0, 3], center[3] + gain @ (training[0] - center)[:3])
    assert_allclose(variance[0, 3], covariance[3, 3] - gain @ covariance[:3, 3])


def test_fills_beat_the_round_trip_and_their_error_bars_cover(fitted, table, holed):
    rng = np.random.default_rng(0)
    values = waves(rng, rng.uniform(-1, 1, (500, 4)), 20, 0.1)  # more dimensions than the map has
    model, truth = fitted(table(values[:250]), max_iters=100), values[250:]
    rows = table(holed(truth, 0.2))
    gaps, filled, plain = (
        np.isnan(rows.values),
        model.reconstruct(rows, std=True, fill=True)[1],
        model.reconstruct(rows)[1],
    )
    errors = (filled.mean - truth)[gaps]
    assert np.mean(errors**2) < 0.7 * np.mean((plain.mean - truth)[gaps] ** 2)
    assert 0.9 < np.mean(np.abs(errors) < 1.96 * filled.std[gaps]) < 0.99


@pytest.mark.slow
def test_correlated_outputs_do_not_count_a_training_row_twice(fit, table):
    x = np.linspace(0, 6, 60)
    values = np.sin(np.outer(x, [3, -3, 1])) + np.random.default_rng(0).normal(0, 0.1, (60, 3))
    values[20:40, 1] = np.nan
    model = fit(rows := table(values, x=x), dims=0, inputs="x", outputs="icm", kernel="rbf", max_iters=60)
    posterior = model.reconstruct(Rows(np.empty((60, 0)), (), rows.carried), std=True)
    again, fresh = (model.round_trip(own, std=True)[1] for own in (rows, table(values + 1e-6, x=x)))
    assert_allclose([again.mean, again.std], [posterior.mean, posterior.std], atol=1e-9)
    assert (fresh.std < posterior.std)[20:40, 1].all()
