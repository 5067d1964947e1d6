"""Each model does what it is for, after a trip through its file."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from dimred_cli.tables.rows import Rows


def share_lost(guess, truth):
    return np.mean((guess - truth) ** 2) / truth.var(0).mean()


def neighbor_accuracy(model, rows):
    nearest = cdist(model.embed(rows).position, model.record.positions).argmin(1)
    return np.mean(model.record.labels[nearest] == rows.labels)


def test_a_linear_kernel_reaches_dual_ppca(fit, table, sheet):
    rows = table(sheet[0][:60])
    closed = fit(rows, method="dual-ppca", init=None).record.log_likelihood
    assert closed - 0.1 < fit(rows, kernel="linear", init="random").record.log_likelihood <= closed + 1e-6


@pytest.mark.parametrize(
    "options",
    [
        {"prior": "normal"},
        {"solver": "neighbors"},
        {"solver": "inducing"},
        {"method": "bgplvm"},
        {"method": "deep"},
    ],
    ids=str,
)
def test_gaps_in_new_rows_are_filled_with_fair_error_bars(options, fit, table, sheet, holed):
    model, truth = fit(table(holed(sheet[0][:60])), max_iters=300, **options), sheet[0][60:]
    gaps = np.eye(6, dtype=bool)[np.arange(20) % 6]
    placement, prediction = model.round_trip(table(np.where(gaps, np.nan, truth)), std=True)
    errors = np.abs(prediction.mean - truth)[gaps]
    assert np.median(errors) < 0.25 * truth.std() and np.mean(errors < 3 * prediction.std[gaps]) >= 0.7
    assert 0 < np.median(placement.std) < 0.3 * model.record.positions.std()
    assert_allclose(model.reconstruct(Rows(placement.position, ())).mean, prediction.mean, atol=1e-8)


def test_the_bayesian_model_switches_spare_dimensions_off(fit, table, sheet):
    relevance = np.sort(fit(table(sheet[0][:60]), method="bgplvm", dims=5).relevance()["data"])
    assert relevance[1] < 0.05 * relevance[-2]


def test_a_deep_model_of_one_layer_is_the_bayesian_model(fit, table, sheet):
    deep, plain = (
        fit(table(sheet[0][:60]), max_iters=20, **options).record
        for options in ({"method": "deep", "layers": (2,)}, {"method": "bgplvm"})
    )
    assert_allclose(deep.log_likelihood, plain.log_likelihood)
    assert_allclose(deep.positions, plain.positions)


@pytest.mark.slow
def test_dims_auto_finds_a_noisy_surface(fit, table):
    rng = np.random.default_rng(0)
    values = np.sin(rng.uniform(-1, 1, (100, 2)) @ rng.standard_normal((2, 20)) + rng.uniform(0, 6, 20))
    model = fit(table(values + rng.normal(0, 0.05, values.shape)), dims="auto", kernel="matern32", init=None)
    assert model.dims == model.record.settings.dims == 2
    assert any("bgplvm with an rbf kernel" in note for note in model.record.notes)


@pytest.mark.parametrize("kind", ["kernel", "mlp"])
def test_an_encoder_gives_the_fitted_positions_and_carries_over_to_new_rows(kind, fit, table, sheet, holed):
    rows = table(holed(sheet[0][:60]))
    model = fit(rows, back_constraint=kind, max_iters=100)
    assert_allclose(model.embed(rows).position, model.record.positions, atol=1e-8)
    assert share_lost(model.round_trip(table(sheet[0][60:]))[1].mean, sheet[0][60:]) < 0.25


def test_the_discriminative_prior_finds_a_faint_class_and_none_in_noise(fit, table, holed):
    rng = np.random.default_rng(0)
    classes, noise = rng.integers(2, size=260), rng.standard_normal((260, 6))
    faint = noise * [3, 3, 2, 2, 1, 0.2] + np.outer(classes, [0, 0, 0, 0, 0, 2])

    def accuracy(values, **options):
        rows = table(values, label=classes)
        train = table(holed(values[:60], 0.03), label=classes[:60])
        return neighbor_accuracy(fit(train, max_iters=150, **options), rows.take(slice(60, None)))

    separated = {"discriminative": 10.0, "back_constraint": "kernel"}
    assert 1 - accuracy(faint, **separated) < (1 - accuracy(faint, back_constraint="kernel")) / 2
    assert 0.38 < accuracy(noise, discriminative=10.0) < 0.62


def test_targets_are_predicted_for_rows_that_lack_them(fit, table, sheet, holed):
    values, (u, v) = sheet[0], sheet[1].T
    side, height = np.where(u > 0, "east", "west"), 100 + 10 * v
    rows = table(holed(values[:60]), side=["", *side[1:60]], height=[*height[:59], "NA"])
    prediction = fit(rows, target="side,height", max_iters=150).round_trip(table(values[60:]), std=True)[1]
    assert (prediction.targets["side"] == side[60:])[np.abs(u[60:]) > 0.25].all()
    assert share_lost(prediction.targets["height"], height[60:]) < 0.1
    assert 0 < np.median(prediction.targets_std["height"]) < 3


@pytest.mark.slow
def test_views_find_shared_and_private_dimensions(fit, table, holed):
    rng = np.random.default_rng(0)
    latent = rng.uniform(-1, 1, (80, 3))
    left, right = (np.sin(latent[:, own] @ rng.standard_normal((2, 8)) * 0.8) for own in ([0, 1], [0, 2]))
    values = np.hstack([left, right]) + rng.normal(0, 0.03, (80, 16))
    model = fit(table(holed(values, 0.03)), method="bgplvm", dims=3, view=("left=1-8", "right=9-16"))
    used = np.array([own > 0.15 * own.max() for own in model.relevance().values()])
    assert sorted(map(tuple, used.T)) == [(False, True), (True, False), (True, True)]
    assert abs(np.corrcoef(model.record.positions[:, used.all(0)].T, latent[:, 0])[0, 1]) > 0.9


@pytest.mark.slow
def test_a_narrow_view_is_explained_and_predicts_a_wide_noisy_one(fit, table, sheet):
    rng, narrow = np.random.default_rng(0), sheet[0][:, :4]
    signal = 10 * sheet[1] @ rng.standard_normal((2, 300))
    wide = signal + rng.normal(0, 20, signal.shape)
    model = fit(table(np.hstack([narrow, wide])[:60]), view=("narrow=1-4", "wide=5-304"), max_iters=150)
    assert model.parameters()["narrow.noise_variance"] < 0.2 * narrow.var(0).mean()
    prediction = model.round_trip(table(np.hstack([narrow, np.nan * wide])[60:]))[1]
    assert share_lost(prediction.mean[:, 4:], signal[60:]) < 0.6


def walk(times):
    angles = np.outer(times, [1, 1, 1, 1, 2, 2]) * 2 * np.pi / 20 + np.arange(6)
    return np.sin(angles) + np.random.default_rng(0).normal(0, 0.03, angles.shape)


TIMES = np.tile(np.arange(30), 2) + np.random.default_rng(0).uniform(0, 0.6, 60)
NAMES = np.repeat(["a", "b"], 30)
WALKS = walk(TIMES + 7 * (NAMES == "b"))
TIMED = {"time": "t", "sequence": "s"}


@pytest.mark.parametrize("dynamics", ["time", pytest.param("autoregressive", marks=pytest.mark.slow)])
def test_dynamics_fill_in_rows_that_have_only_a_time(dynamics, fit, table, holed):
    model = fit(table(holed(WALKS), t=TIMES, s=NAMES), dynamics=dynamics, max_iters=200, **TIMED)
    # Half of the rows are a new sequence with frames lost; the rest are more times of a training sequence.
    times, names = np.r_[0:10, 22.5:32.5], np.repeat(["new", "b"], 10)
    truth, lost = walk(times + 7 * (names == "b")), np.isin(np.arange(20), [4, 5]) | (names == "b")
    prediction = model.round_trip(table(np.where(lost[:, None], np.nan, truth), t=times, s=names))[1]
    assert share_lost(prediction.mean[lost], truth[lost]) < 0.15


@pytest.mark.slow
def test_a_walk_from_the_default_start_is_a_smooth_loop(fit, table):
    times = np.arange(60.0)
    model, between = fit(table(walk(times), t=times), time="t", init=None), times[:20] + 0.5
    prediction = model.round_trip(table(np.full((20, 6), np.nan), t=between))[1]
    assert share_lost(prediction.mean, walk(between)) < 0.05


def test_times_matter_within_a_sequence_and_not_across_them(fit, table):
    def objective(times):
        return fit(table(WALKS, t=times, s=NAMES), max_iters=1, **TIMED).record.trace[0, 1]

    assert_allclose(objective(TIMES + 1000 * (NAMES == "b")), objective(TIMES), rtol=1e-6)  # float32
    assert objective(np.random.default_rng(0).permutation(TIMES)) < objective(TIMES) - 50


def test_an_empty_frame_still_takes_a_step_of_its_own_sequence(fit, table):
    order = np.arange(60).reshape(2, 30).T.ravel()  # the two sequences take turns
    values = np.where(np.isin(np.arange(60), [7, 8, 41])[:, None], np.nan, WALKS)[order]
    rows = table(values, t=order % 30, s=NAMES[order])
    counted, timed = (
        fit(rows, max_iters=1, sequence="s", time=time).record.trace[0, 1] for time in (None, "t")
    )
    assert_allclose(counted, timed)


@pytest.mark.parametrize("outputs", ["icm", "slfm", "lmc"])
def test_correlated_outputs_fill_a_long_gap_from_another_column(outputs, fit, table):
    x, rng = np.linspace(0, 6, 60), np.random.default_rng(0)
    truth = np.column_stack([np.sin(3 * x), 50 - 10 * np.sin(3 * x), np.cos(x)]) + rng.normal(
        0, 0.03, (60, 3)
    )
    gap = (x > 2) & (x < 4.5)
    values = np.where(np.outer(gap, [0, 1, 0]), np.nan, truth)
    model = fit(table(values, x=x), dims=0, inputs="x", outputs=outputs, kernel="rbf", max_iters=150)
    assert share_lost(model.round_trip(table(values[gap], x=x[gap]))[1].mean[:, 1], truth[gap, 1]) < 0.05
    assert model.parameters()["output_correlation"][0][1] < -0.9
