import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.manifold import trustworthiness

from dimred_cli.calibration import splits
from dimred_cli.calibration.dependence import Units, find_units
from dimred_cli.calibration.labeled import Labeled
from dimred_cli.columns.hiding import hidden_cells
from dimred_cli.errors import DimredError
from dimred_cli.options.settings import Settings
from dimred_cli.scoring import metrics
from dimred_cli.tables.rows import Rows


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("size", [11, 200])
def test_trustworthiness_is_scikit_learns(random, size):
    values = random.normal(1000, 1, (size, 6))
    positions = values[:, :2] + random.normal(0, 0.3, (size, 2))
    assert metrics.trustworthiness(values, positions).mean == pytest.approx(
        trustworthiness(values, positions)
    )
    assert metrics.trustworthiness(values[:10], positions[:10]) is None


@pytest.mark.parametrize(("size", "dims", "count"), [(4, 2, 3), (100, 2, 5), (800, 12, 8)])
def test_purity_and_accuracy_equal_the_slow_way(random, size, dims, count):
    positions = random.normal(size=(size, dims))
    labels = positions[:, 0] + random.normal(size=size) > 0
    same = labels[cdist(positions, positions).argsort(axis=1)[:, 1:]] == labels[:, None]
    scores = metrics.label_agreement(Labeled(np.arange(size), positions, labels), seed=0, leave_one_out=True)
    assert scores["purity"].mean == pytest.approx(same[:, :count].mean())
    assert scores["neighbor_accuracy"].mean == pytest.approx(same[:, 0].mean())


def test_neither_a_row_nor_its_repeats_vouch_for_it():
    positions, classes = np.repeat(np.arange(20.0).reshape(10, 2), 3, axis=0), np.repeat(np.arange(10), 3)
    scores = metrics.label_agreement(Labeled(np.arange(30), positions, classes), seed=0, leave_one_out=True)
    assert scores["purity"].mean == scores["neighbor_accuracy"].mean == 0


def test_the_standard_error_matches_a_bootstrap_over_rows(random):
    counts = random.integers(0, 10, 400)
    totals = counts * random.exponential(size=400)
    draws = random.integers(0, 400, (2000, 400))
    estimate = metrics.average(totals, counts)
    assert estimate.mean == pytest.approx(totals.sum() / counts.sum())
    assert estimate.standard_error == pytest.approx(
        np.std(totals[draws].sum(1) / counts[draws].sum(1)), rel=0.06
    )


def test_a_fifth_of_the_observed_cells_is_hidden_and_never_a_whole_row(random):
    values = np.where(random.random((3000, 6)) < 0.3, np.nan, 1.0)
    observed, hidden = ~np.isnan(values), hidden_cells(Rows(values, tuple("abcdef")), 0.2, random)
    assert hidden.sum() / observed.sum() == pytest.approx(0.2, abs=0.015) and not (hidden & ~observed).any()
    assert ((observed & ~hidden).any(axis=1) == observed.any(axis=1)).all()


def test_splits_keep_sequences_whole(random):
    names = random.choice(list("abcdefghij"), 200).astype(object)
    rows = Rows(random.normal(size=(200, 1)), ("x",), {"take": names})
    units = find_units(rows, Settings(sequence="take"))
    held, folds = splits.held_out(units, 0), splits.folds(units, 3, 0)
    assert 0.1 < held.mean() < 0.3 and (np.sum(folds, axis=0) == 1).all()
    for mask in (held, *folds):
        assert mask.any() and not set(names[mask]) & set(names[~mask])
    with pytest.raises(DimredError, match="11 sequences in column 'take'"):
        splits.folds(units, 11, 0)


def test_ties_in_the_data_do_not_flatter_a_random_map(random):
    values, positions = random.integers(0, 2, (400, 3)).astype(float), random.normal(size=(400, 2))
    assert metrics.trustworthiness(values, positions).mean == pytest.approx(
        trustworthiness(values, positions), abs=0.02
    )


@pytest.mark.parametrize("count", [30, 700, 5000])
def test_an_update_and_a_cheap_fit_hold_out_the_same_first_fold(count):
    units = Units(np.arange(count) // 2, "pairs")
    usual, cheap = (splits.calibration_masks(units, 0, is_cheap) for is_cheap in (False, True))
    assert (usual[0] == cheap[0]).all()
