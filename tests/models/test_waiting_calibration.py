"""An estimator's calibration waits until it is needed, and nothing that the caller does meanwhile changes it."""

import pickle
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from dimred_cli import GPLVM, PCA, load
from dimred_cli.mappers import training
from dimred_cli.models import calibrating, holding_out
from dimred_cli.models.fit import fit_model
from dimred_cli.options.settings import Settings
from dimred_cli.tables.rows import Rows

RANDOM = np.random.default_rng(0)
VALUES = np.sin(RANDOM.normal(size=(80, 2)) @ RANDOM.normal(size=(2, 6))) + RANDOM.normal(0, 0.1, (80, 6))
KNOWN, NEW = VALUES[:70], VALUES[70:]
BOTH_PLANS = pytest.mark.parametrize("added_from", [10**9, 0], ids=["separate folds", "added rows"])


@pytest.fixture
def calibrations():
    with mock.patch.object(calibrating, "calibrate", wraps=calibrating.calibrate) as spy:
        yield spy


def test_positions_need_no_calibration_and_all_else_shares_one(calibrations):
    model = GPLVM(max_iters=10)
    model.fit_transform(KNOWN)
    positions = model.transform(NEW)
    model.inverse_transform(positions)
    assert model.mse_ > 0 and not calibrations.called
    assert_array_equal(model.transform(NEW, return_std=True)[0], positions)
    assert model.quality_["rows"] == 14 and calibrations.call_count == 1


@BOTH_PLANS
def test_a_caller_may_change_the_cells_after_the_fit(added_from, monkeypatch, tmp_path):
    monkeypatch.setattr(holding_out, "ADDED_FROM", added_from)
    cells = KNOWN.copy()
    model, at_once = (
        GPLVM(max_iters=10).fit(cells),
        fit_model(Rows(KNOWN, tuple("abcdef")), Settings(max_iters=10)),
    )
    cells[:] = 0
    model.save(tmp_path / "m.joblib")
    saved = load(tmp_path / "m.joblib").model_
    assert_array_equal(saved.training_cells(), KNOWN)
    assert_allclose(saved.calibration.widths, at_once.calibration.widths)
    assert (saved.record.mse, saved.record.log_likelihood) == (
        at_once.record.mse,
        at_once.record.log_likelihood,
    )


def test_a_caller_may_change_sparse_counts_after_the_fit():
    counts = csr_array(np.random.default_rng(0).poisson(np.exp(np.tile(KNOWN, 5))), dtype=np.float32)
    model, untouched = (GPLVM(counts=True, max_iters=10).fit(one) for one in (counts, counts.copy()))
    counts.data[:] = 1
    assert_array_equal(model.novelty()["novelty"], untouched.novelty()["novelty"])


@pytest.mark.parametrize("name", ["mse_", "log_likelihood_"])
def test_the_scores_of_added_rows_are_there_when_asked(name, monkeypatch):
    monkeypatch.setattr(holding_out, "ADDED_FROM", 0)
    assert np.isfinite(getattr(GPLVM(max_iters=10).fit(KNOWN), name))


def test_a_pickle_has_the_calibration(calibrations):
    content = pickle.dumps(GPLVM(max_iters=10).fit(KNOWN))
    assert calibrations.call_count == 1
    assert pickle.loads(content).quality_["rows"] == 14 and calibrations.call_count == 1


def test_an_interrupted_calibration_is_made_the_next_time(calibrations):
    model = GPLVM(max_iters=10).fit(KNOWN)
    calibrations.side_effect = KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt):
        model.novelty(NEW)
    calibrations.side_effect = None
    assert np.isfinite(model.novelty(NEW)["p_value"]).all()


def test_a_linear_model_does_not_wait_since_it_keeps_no_rows(calibrations):
    PCA().fit(KNOWN)
    assert calibrations.call_count == 1


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}], ids=str)
def test_cells_in_single_precision_give_the_same_model(options, monkeypatch):
    cells = (KNOWN * 1e25).astype(np.float32)  # whose squares single precision cannot hold
    cells[3, 2], cells[5, 1] = 1e30, np.nan
    plain = GPLVM(init="pca", max_iters=0, **options).fit(cells)
    monkeypatch.setattr(training, "LARGE_CELLS", 0)
    compact = GPLVM(init="pca", max_iters=0, **options).fit(cells)
    assert compact.notes_ == plain.notes_
    assert_allclose(compact.embedding_, plain.embedding_, atol=1e-6)
    assert_array_equal(compact.transform(cells), compact.embedding_)
    assert compact.quality_["map"] == pytest.approx(plain.quality_["map"], abs=1e-4)
