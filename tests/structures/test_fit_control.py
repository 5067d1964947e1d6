"""Stopping, carrying on and starting again."""

from itertools import count

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform
from sklearn.manifold import Isomap

from dimred_cli.errors import DimredError
from dimred_cli.fitting import recipe
from dimred_cli.gp.objective import Structure
from dimred_cli.monitor import Monitor

GOOD_ENDS = ("converged", "completed")


@pytest.fixture(scope="module")
def rows(table, sheet):
    return table(sheet[0][:60])


@pytest.fixture(scope="module")
def finished(fit, rows):
    return fit(rows).record


def at_report(number, action):
    reports = count(1)
    monitor = Monitor(lambda stage, fraction: next(reports) == number and action(monitor))
    return monitor


def test_the_trace_rises_to_the_reported_likelihood(finished):
    assert finished.stopped in GOOD_ENDS and finished.log_likelihood_kind == "exact"
    assert finished.trace[0, 1] < finished.trace[-1, 1] == pytest.approx(finished.log_likelihood, abs=0.5)


@pytest.mark.parametrize("optimizer", ["scg", "tnc"])
def test_every_optimizer_fits(optimizer, fit, rows):
    assert fit(rows, optimizer=optimizer, max_iters=300).record.mse < 0.01


@pytest.mark.parametrize("reason", ["max-iters", "time-limit", "interrupted"])
def test_a_stopped_fit_says_why_and_can_be_resumed(reason, fitted, rows, finished):
    stop = {
        "max-iters": {"max_iters": 8},
        "time-limit": {"time_limit": 1e-9},
        "interrupted": {"monitor": at_report(8, lambda monitor: setattr(monitor, "interrupted", True))},
    }
    model = fitted(rows, **stop[reason])
    early, resumed = model.record, fitted(rows, resume=model).record
    assert early.stopped == reason and resumed.stopped in GOOD_ENDS and len(early.trace) <= 8
    assert_array_equal(resumed.trace[: len(early.trace)], early.trace)
    assert_allclose(resumed.trace[len(early.trace), 1], early.log_likelihood, atol=0.01)
    assert resumed.log_likelihood > early.log_likelihood and resumed.mse < 2 * finished.mse


@pytest.mark.parametrize("options", [{"method": "bgplvm"}, {"back_constraint": "mlp"}], ids=str)
def test_resuming_starts_where_the_fit_ended(options, fitted, table, sheet, holed):
    rows = table(np.insert(holed(sheet[0][:60]), 3, np.nan, axis=0))
    early = fitted(rows, max_iters=8, **options)
    resumed = fitted(rows, resume=early, max_iters=8, **options).record
    assert_allclose(resumed.trace[8, 1], early.record.log_likelihood, atol=0.05)
    assert resumed.log_likelihood > early.record.log_likelihood


def test_resuming_needs_the_same_rows_and_model(fitted, rows):
    model = fitted(rows, max_iters=0)
    with pytest.raises(DimredError, match="--kernel"):
        fitted(rows, resume=model, kernel="rbf")
    with pytest.raises(DimredError, match="rows"):
        fitted(rows.take(slice(1, None)), resume=model)


def test_restarts_keep_the_best(fit, rows):
    found = [fit(rows, init="random", restarts=n, max_iters=20).record.log_likelihood for n in (1, 2, 3, 6)]
    assert found == sorted(found) and found[0] < found[-1]


def test_a_start_from_a_file(fit, rows, sheet, tmp_path):
    np.savetxt(tmp_path / "start.csv", sheet[1][:60], delimiter=",", header="z1,z2", comments="")
    positions = fit(rows, init=str(tmp_path / "start.csv"), max_iters=0).record.positions
    assert np.corrcoef(positions.T, sheet[1][:60].T).diagonal(2).min() > 0.999
    with pytest.raises(DimredError, match="60 rows of 3 numbers"):
        fit(rows, init=str(tmp_path / "start.csv"), dims=3)


@pytest.mark.parametrize("lasting", [False, True], ids=["for a while", "everywhere but the start"])
def test_failed_steps_are_never_taken_for_convergence(lasting, fit, rows, finished, monkeypatch):
    real, calls, safe = Structure.value_and_gradient, count(), []

    def fragile(self, params, arrays):
        (value, likelihood), gradient = real(self, params, arrays)
        safe.append(params["latent"]["mean"])
        failing = not np.allclose(safe[0], safe[-1], rtol=0, atol=1e-13) and (lasting or next(calls) < 5)
        return (np.nan if failing else value, likelihood), gradient

    monkeypatch.setattr(Structure, "value_and_gradient", fragile)
    record = fit(rows, max_iters=600).record
    assert record.stopped == "stalled" if lasting else record.mse < 2 * finished.mse


@pytest.mark.parametrize("method", ["gplvm", "bgplvm"])
def test_pure_noise_is_not_passed_off_as_a_map(method, fit, table, finished):
    record = fit(table(np.random.default_rng(0).standard_normal((60, 100))), method=method).record
    assert any("pure noise" in note for note in record.notes)
    assert not any(note.startswith("warning") for note in finished.notes)


def test_the_recipe_says_what_the_fit_did(finished):
    assert finished.recipe["starts"] == ["pca"]
    assert finished.recipe["main"].startswith("60 rows, up to 300 steps") and len(finished.trace) <= 300


def test_a_planned_end_is_told_from_a_budget_that_ran_out(fit, rows, monkeypatch):
    monkeypatch.setattr(recipe, "NOISY_STEPS", 20)
    planned, cut = fit(rows).record, fit(rows, max_iters=20).record
    assert (planned.stopped, cut.stopped) == ("completed", "max-iters")
    assert len(planned.trace) == len(cut.trace) == 20


@pytest.mark.parametrize("solver", ["neighbors", "inducing"])
def test_a_large_table_uses_its_budget_and_says_how_it_ended(solver, fit, rows, monkeypatch):
    for name, value in {"LARGE": 50, "SAMPLE": 30, "SAMPLE_STEPS": 12, "INDUCING_SAMPLE_STEPS": 12}.items():
        monkeypatch.setattr(recipe, name, value)
    monkeypatch.setattr(recipe, "GROWTH_STEPS", 12)
    planned, short, longer, ample = (
        fit(rows, solver=solver, max_iters=n).record for n in (None, 10, 60, 10**5)
    )
    assert [one.stopped for one in (planned, longer, ample)] == ["completed", "max-iters", "converged"]
    assert len(planned.trace) < len(longer.trace) == 60 and longer.log_likelihood > planned.log_likelihood
    assert len(short.trace) == 10 and short.recipe["main"].startswith("20 rows, up to 6 steps")


@pytest.mark.parametrize("scale", [False, True])
def test_a_radius_is_in_the_units_of_the_data_as_modeled(scale, fit, table, sheet):
    values = sheet[0][:60] * [10, 20, 30, 40, 50, 60]
    modeled = values / values.std(0) if scale else values
    radius = 1.01 * minimum_spanning_tree(squareform(pdist(modeled))).max()
    record = fit(table(values), init="isomap", radius=radius, scale=scale, max_iters=0).record
    expected = Isomap(n_neighbors=None, radius=radius).fit_transform(modeled)
    assert np.corrcoef(pdist(record.start), pdist(expected))[0, 1] > 0.9999
    assert record.settings.neighbors is None and any("residual variance" in note for note in record.notes)
    with pytest.raises(DimredError, match="do not combine"):
        fit(table(values), init="isomap", radius=radius, neighbors=5)
