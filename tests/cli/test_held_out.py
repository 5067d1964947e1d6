"""Figures, p-values and probabilities are true of new rows, whatever the training rows have in common."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from dimred_cli import GPLVM, PCA
from dimred_cli.calibration import splits
from dimred_cli.calibration.dependence import find_units
from dimred_cli.models import holding_out
from dimred_cli.options.settings import Settings
from dimred_cli.tables.rows import Rows

pytestmark = pytest.mark.usefixtures("all_folds")

RANDOM = np.random.default_rng(0)
BOTH = pytest.mark.parametrize("kind", [PCA, GPLVM])
WITH_A_SLOW_GPLVM = pytest.mark.parametrize("kind", [PCA, pytest.param(GPLVM, marks=pytest.mark.slow)])


def frame(values, **carried):
    return pd.DataFrame(values).add_prefix("x").assign(**carried)


def flagged(model, rows):
    return np.mean(model.novelty(rows)["p_value"] < 0.01)


def subjects(count):
    values = np.repeat(RANDOM.normal(size=(count, 10)), 3, 0) + RANDOM.normal(0, 0.1, (3 * count, 10))
    names, coins = [f"s{number}" for number in range(count)], RANDOM.permutation(np.resize(["a", "b"], count))
    return frame(values, who=np.repeat(names, 3), label=np.repeat(coins, 3)).sample(frac=1, random_state=0)


def series(count, memory=0.95):
    values = RANDOM.normal(size=(count, 8))
    for row in range(1, count):
        values[row] = memory * values[row - 1] + np.sqrt(1 - memory**2) * values[row]
    return values


def units_of(values, settings=None, label=None, **carried):
    text = {name: np.asarray(cells).astype(str).astype(object) for name, cells in carried.items()}
    columns = tuple(f"x{place}" for place in range(values.shape[1]))
    return find_units(Rows(values, columns, text, label, (*columns, *text)), settings or Settings())


@BOTH
def test_a_subjects_rows_are_held_out_together(kind):
    train, new = subjects(60), subjects(100)
    model = kind().fit(train)
    assert any("same 'who'" in note for note in model.notes_)
    assert model.quality_["map"]["neighbor_accuracy"] < 0.7 and flagged(model, new) < 0.06
    assert np.nanmean(model.classify(new)["probability"]) < 0.65


def test_the_groups_can_be_named_or_turned_off(dimred):
    text = subjects(60).to_csv(index=False)

    def accuracy(command):
        found = dimred(f"{command} --method pca --dims 6 --json", stdin=text).json()
        return (
            found[0]["neighbor_accuracy"]
            if "compare" in command
            else found["quality"]["map"]["neighbor_accuracy"]
        )

    for command in ("fit -o m.joblib", "compare --folds 5"):
        assert (
            max(accuracy(command), accuracy(f"{command} --group who"))
            < 0.7
            < 0.9
            < accuracy(f"{command} --group none")
        )


@BOTH
def test_repeats_stay_on_one_side(kind):
    once = frame(RANDOM.normal(size=(100, 5)), label=RANDOM.permutation(np.resize(["a", "b"], 100)))
    model = kind().fit(pd.concat([once] * 3))
    assert model.quality_["map"]["neighbor_accuracy"] < 0.7
    assert np.nanmean(model.classify(frame(RANDOM.normal(size=(200, 5))))["probability"]) < 0.65


@BOTH
def test_a_series_goes_on_without_being_odd(kind):
    values = series(900)
    model = kind().fit(values[:300])
    assert any("a series" in note for note in model.notes_) and flagged(model, values[300:]) < 0.12


@pytest.mark.parametrize("named", [False, True], ids=["found", "--time"])
def test_a_shuffled_series_is_held_out_in_stretches_of_its_times(named):
    times = RANDOM.permutation(300)
    units = units_of(series(300)[times], Settings(time="t") if named else None, t=times)
    for held in (splits.held_out(units, 0), *splits.folds(units, 5, 0)):
        assert np.ptp(times[held]) == 59 and held.sum() == 60


def test_a_short_memory_gives_short_stretches():
    assert 10 <= np.bincount(units_of(series(3000, memory=0.8)).numbers).max() <= 100


@pytest.mark.parametrize(("rows", "width"), [(40, 2), (300, 2), (300, 4), (3000, 3), (1000, 30)])
def test_a_table_that_is_merely_sorted_is_no_series(rows, width):
    values = RANDOM.normal(size=(rows, width)) + 2 * RANDOM.normal(size=(rows, 1))
    for key in (values[:, 0], values.sum(1)):
        assert units_of(values[key.argsort()]).note is None


@pytest.mark.parametrize(("classes", "label"), [(4, None), (15, None), (4, "kind"), (60, "kind")])
def test_classes_that_new_rows_will_share_are_no_groups(classes, label):
    kinds = np.repeat(np.arange(classes), 900 // classes)
    values = RANDOM.normal(0, 4, (classes, 6))[kinds] + RANDOM.normal(size=(len(kinds), 6))
    assert units_of(values, label=label, kind=[f"k{kind}" for kind in kinds]).note is None


def test_a_column_that_tells_nothing_of_the_rows_is_no_group():
    assert units_of(RANDOM.normal(size=(300, 5)), subject=RANDOM.integers(0, 100, 300)).note is None


@pytest.mark.parametrize("adds", [False, True], ids=["separate folds", "added rows"])
def test_held_out_rows_have_no_part_in_what_scores_them(adds, monkeypatch):
    """Their cells are changed, and the fold that lacks them stays as it was, to the last digit."""
    from dimred_cli.models import calibrating

    seen, real = [], calibrating.calibrate
    monkeypatch.setattr(calibrating, "calibrate", lambda *given: seen.append(given[-1][0]) or real(*given))
    monkeypatch.setattr(holding_out, "ADDED_FROM", 0 if adds else 10**9)
    counts = RANDOM.poisson(np.exp(RANDOM.normal(size=(620, 2)) @ RANDOM.normal(0, 0.4, (2, 60))))
    held = splits.calibration_masks(units_of(counts * 1.0), 0)[0]
    for table in (counts, np.where(held[:, None], counts[:, ::-1] * 2, counts)):
        model = GPLVM(counts=True, genes=30, batch="donor", max_iters=12, solver="neighbors").fit(
            frame(table, donor=np.resize(["a", "b"], 620))
        )
        assert np.isfinite(model.embedding_).all() and len(model.model_.training_cells()) == 620
    assert (
        len(seen[0].rows) == held.sum()
        and seen[0].preparation.counts.names == seen[1].preparation.counts.names
    )
    np.testing.assert_array_equal(*(fold.mapper.record.positions for fold in seen))


def test_added_rows_keep_a_cell_that_no_other_row_has(monkeypatch):
    monkeypatch.setattr(holding_out, "ADDED_FROM", 0)
    values = np.column_stack(
        [np.sin(RANDOM.normal(size=(620, 2)) @ RANDOM.normal(size=(2, 8))), np.zeros(620)]
    )
    values[splits.calibration_masks(units_of(values), 0)[0].argmax(), -1] = 1
    model = GPLVM(clip=False).fit(values)
    assert model.model_.scaling.varies.all() and model.mse_ < 0.05
    np.testing.assert_array_equal(model.model_.training_cells(), values)
    np.testing.assert_allclose(model.transform(values), model.embedding_)


def test_folding_through_noise_wins_nothing(dimred):
    text = frame(RANDOM.normal(size=(300, 5))).to_csv(index=False)
    assert "knows no more than PCA" in dimred("fit -o m.joblib", stdin=text).out
    scores = dimred("info m.joblib --json").json()["quality"]["map"]
    assert scores["hidden_variance_kept"] < 0.05 and scores["variance_kept"] > 0.6
    assert dimred("compare --json", stdin=text).json()[0]["method"] == "pca"


def test_ties_and_wide_noise_are_not_odd():
    binary = RANDOM.integers(0, 2, (2000, 3))
    assert flagged(PCA().fit(binary[:1000]), binary[1000:]) <= 0.01
    wide = RANDOM.normal(size=(700, 2)) @ RANDOM.normal(0, 0.3, (2, 3000)) + RANDOM.normal(size=(700, 3000))
    assert flagged(PCA().fit(wide[:400]), wide[400:]) <= 0.03


@WITH_A_SLOW_GPLVM
def test_oddness_is_relative_to_the_density_and_sees_a_small_far_clump(kind):
    tight, loose = RANDOM.normal(0, 0.1, (100, 6)), RANDOM.normal(20, 3, (100, 6))
    model = kind().fit(np.vstack([tight, loose, RANDOM.normal(-300, 1, (8, 6))]))
    assert flagged(model, np.eye(6) * 2) == 1
    p_values = model.novelty()["p_value"]
    assert p_values[-8:].max() < 0.01 and np.mean(p_values[:-8] < 0.01) < 0.05


@BOTH
def test_an_unseen_category_is_odd(kind):
    table = frame(RANDOM.normal(size=(200, 3)), city=np.resize(["Bari", "Pisa"], 200))
    found = kind(categorical="city").fit(table).novelty(frame(np.zeros((3, 3)), city=["Oslo", "Pisa", None]))
    assert list(found["p_value"] < 0.01) == [True, False, False] and found["odd_column"][0] == "city"


def cells(types, width=400):
    """Each type has twenty genes of its own."""
    rates = np.exp(np.random.default_rng(1).normal(0, 1, width)) * (
        1 + 4 * (np.arange(width) // 20 == types[:, None])
    )
    return RANDOM.poisson(rates * np.exp(RANDOM.normal(0, 0.3, (len(types), 1))))


@BOTH
def test_counts_see_a_new_type_and_know_how_little_a_few_genes_tell(kind):
    types = np.arange(300) % 5
    model = kind(counts=True, allow_absent=True).fit(frame(cells(types)), types)
    assert set(model.classify(frame(cells(np.full(40, 7))))["predicted"]) == {""}
    new = frame(cells(types))
    assert (
        0.3 < np.mean(model.novelty(new)["p_value"] < 0.5) < 0.65
        and np.mean(model.novelty()["p_value"] < 0.01) < 0.04
    )
    found = model.classify(new.iloc[:, ::67])
    assert np.nanmean(found["probability"]) == pytest.approx(
        np.mean(found["predicted"] == types.astype(str)), abs=0.15
    )
    assert model.quality_["map"]["variance_kept"] < 0.3  # of the genes, most of whose variance is noise


def test_the_numbers_of_genes_and_components_can_be_set():
    model = PCA(counts=True, genes=100, components=7).fit(csr_array(cells(np.arange(100) % 5)))
    assert len(model.columns_) == 100 and any("7 components of 100" in note for note in model.notes_)
    with pytest.raises(ValueError, match=r"--genes does not apply without --counts$"):
        PCA(genes=100).fit(RANDOM.normal(size=(20, 4)))


def batch(centers, kinds, shift, name):
    return frame(
        centers[kinds] + shift + RANDOM.normal(0, 0.3, (len(kinds), 10)), label=kinds.astype(str), donor=name
    )


@pytest.mark.parametrize("size", [29, 30, 200])
def test_a_shift_far_beyond_those_of_training_is_no_batch_effect(size):
    centers, kinds = RANDOM.normal(0, 3, (4, 10)), np.arange(90) % 3
    train = pd.concat([batch(centers, kinds, RANDOM.normal(0, 0.4, 10), name) for name in "pq"])
    model = PCA(batch="donor").fit(train.astype({"label": object}))
    assert flagged(model, batch(centers, np.full(size, 3), 0, "r")) == 1
    assert flagged(model, batch(centers, kinds, RANDOM.normal(0, 0.4, 10), "r")) < 0.1
    assert not any("told apart" in note for note in model.notes_)


def test_a_batch_that_is_a_class_is_said_to_be():
    centers = RANDOM.normal(0, 3, (3, 10))
    train = pd.concat([batch(centers, np.full(40, kind), 0, name) for kind, name in enumerate("pqr")])
    assert any("cannot be told apart" in note for note in PCA(batch="donor").fit(train).notes_)


def test_two_nuisances_are_both_taken_out(dimred):
    donors, kits = np.arange(240) % 2, np.arange(240) // 2 % 2
    values = (
        RANDOM.normal(size=(240, 6))
        + np.outer(donors, [6, 0, 0, 0, 0, 0])
        + np.outer(kits, [0, 6, 0, 0, 0, 0])
    )
    frame(values, donor=donors, kit=kits).to_csv("two.csv", index=False)
    dimred("fit two.csv --method pca --no-scale --batch donor --batch kit -o m.joblib")
    positions = dimred("embed m.joblib two.csv").numbers("z1", "z2")
    for nuisance in (donors, kits):
        assert np.abs(positions[nuisance == 0].mean(0) - positions[nuisance == 1].mean(0)).max() < 0.5


@WITH_A_SLOW_GPLVM
def test_probabilities_fall_with_what_is_observed(kind):
    kinds = np.arange(900) % 4
    values = RANDOM.normal(0, 0.8, (4, 30))[kinds] + RANDOM.normal(size=(900, 30))
    model = kind(4).fit(values[:400], kinds[:400])
    found = model.classify(np.where(RANDOM.random((500, 30)) < 0.9, np.nan, values[400:]))
    given = found["predicted"] != ""
    right = np.mean((found["predicted"] == kinds[400:].astype(str))[given])
    assert right < 0.8 and found["probability"][given].mean() == pytest.approx(right, abs=0.08)


def test_a_label_of_very_many_classes_is_refused_at_once():
    model = PCA().fit(RANDOM.normal(size=(1500, 3)), [f"name {row}" for row in range(1500)])
    with pytest.raises(ValueError, match="at most 1,000 classes"):
        model.classify(np.zeros((1, 3)))


def test_a_wild_cell_is_judged_and_shown_as_it_is():
    values = RANDOM.normal(size=(120, 4))
    values[7, 2] = 700
    model = GPLVM(max_iters=20).fit(values)
    assert model.novelty()["novelty"].argmax() == 7 and model.model_.training_cells()[7, 2] == 700
