"""Adding rows to a model, whose map stays."""

import os
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dimred_cli import GPLVM, PCA, load
from dimred_cli.errors import DimredError
from dimred_cli.fitting import recipe
from dimred_cli.mappers.gplvm import adding
from dimred_cli.models.file import load_model
from dimred_cli.models.updates import updating
from dimred_cli.numerics.kinds import new_kinds
from dimred_cli.numerics.nearest import Index

CENTERS = 3 * np.random.default_rng(0).normal(size=(4, 8))


def blobs(kinds: str, each: int, seed: int) -> pd.DataFrame:
    """So many rows of each of these kinds, out of ``abcd``, in random order."""
    random = np.random.default_rng(seed)
    labels = random.permutation(np.repeat(list(kinds), each))
    values = CENTERS[["abcd".index(label) for label in labels]] + random.normal(size=(len(labels), 8))
    return pd.DataFrame(values).add_prefix("x").assign(label=labels)


def error(model, rows: pd.DataFrame) -> float:
    return np.mean((model.reconstruct(rows) - rows[list(model.columns_)].to_numpy()) ** 2)


def test_rows_are_added_after_those_that_stay(dimred, model):
    before = dimred(f"embed {model} --training")
    added = dimred(f"update {model} new.csv -o next.joblib --json")
    assert added.json()["added_rows"] == 20 and "20 rows with a known id" in added.err
    after = dimred("embed next.joblib --training --novelty --classify --std --cluster")
    assert np.array_equal(after.numbers("z1", "z2")[:60], before.numbers("z1", "z2"))
    assert after.table()["id"] == [*before.table()["id"], *pd.read_csv("new.csv", dtype=str)["id"]]
    again = dimred("embed next.joblib new.csv").numbers("z1", "z2")
    np.testing.assert_allclose(again, after.numbers("z1", "z2")[60:], atol=1e-9)
    assert len(dimred("sample next.joblib -n 5").table()["a"]) == 5

    pd.concat(map(pd.read_csv, ("new.csv", "train.csv"))).to_csv("all.csv", index=False)
    repeated = dimred("update next.joblib all.csv -o next.joblib --json")
    assert repeated.json()["training_rows"] == 80 and "80 rows that the model has already" in repeated.err


def test_a_failure_or_a_signal_leaves_the_old_file_whole(dimred, refused, monkeypatch):
    old, files = Path("pca.joblib").read_bytes(), set(Path().iterdir())
    assert "-o pca.joblib replaces" in refused("update pca.joblib new.csv")
    assert "is also an input" in refused("update pca.joblib new.csv -o new.csv", status=1)
    assert "lacks 3 columns" in refused("update pca.joblib -o pca.joblib", stdin="a,b\n1,2\n", status=1)
    monkeypatch.setattr(os, "fsync", lambda file: signal.raise_signal(signal.SIGTERM))
    dimred("update pca.joblib new.csv -o pca.joblib", status=130)
    assert Path("pca.joblib").read_bytes() == old and set(Path().iterdir()) == files


def test_a_model_with_dynamics_is_refused(gplvm):
    model = load_model(gplvm)
    fixed = replace(model.mapper.fixed, layout=replace(model.mapper.layout, time_step=1.0))
    with pytest.raises(DimredError, match="cannot be updated"):
        updating.require_updatable(replace(model, mapper=replace(model.mapper, fixed=fixed)))


def test_a_start_from_a_maps_own_positions_keeps_it(dimred, gplvm, uncalibrated):
    for start, is_kept in ((gplvm, True), ("pca.joblib", False)):
        own = dimred(f"embed {start} --training")
        Path("start.csv").write_text(own.out)
        again = dimred("fit train.csv --init start.csv -o again.joblib --embedding -")
        assert np.array_equal(again.numbers("z1", "z2"), own.numbers("z1", "z2")) == is_kept
        assert ("kept the map" in again.err) == is_kept


def test_a_new_kind_gets_a_region_a_cluster_and_its_label():
    first, later, new = blobs("abc", 20, 1), blobs("abcddddd", 5, 2), blobs("abcd", 15, 3)
    model = GPLVM().partial_fit(first)
    positions, clusters, is_new = model.embedding_, model.assign_clusters(), new["label"] == "d"
    assert (model.novelty(new[is_new])["p_value"] < 0.05).all()
    labels = model.partial_fit(later).model_.record.labels

    assert np.array_equal(model.embedding_[:60], positions)
    assert (labels[Index(model.embedding_).nearest(model.transform(new), 1)[:, 0]] == new["label"]).all()
    assert error(model, new[is_new]) < 1.5 * error(model, new[~is_new])
    assert np.median(model.novelty(new[is_new])["p_value"]) > 0.2
    assert (model.classify(new)["predicted"] == new["label"]).mean() > 0.9
    assert np.array_equal(model.assign_clusters()[:60], clusters)
    assert np.array_equal(model.assign_clusters() == 3, labels == "d")
    assert len(model.clusters()) == 4 and len(model.clusters(2)) == 2


def test_a_few_rows_join_a_large_map_as_they_would_a_small_one(monkeypatch, uncalibrated, quick_compiles):
    monkeypatch.setattr(recipe, "LARGE", 50)
    monkeypatch.setattr(recipe, "SAMPLE", 50)
    later, new = blobs("a", 1, 2), blobs("abc", 5, 3)
    GPLVM(solver="neighbors", init="pca", max_iters=12).fit(blobs("abc", 20, 1)).save("large.joblib")
    quick = load("large.joblib").partial_fit(later)
    monkeypatch.setattr(adding, "_reads_few_rows", lambda *_: False)
    slow = load("large.joblib").partial_fit(later)
    assert np.array_equal(quick.embedding_, slow.embedding_)
    assert sorted(quick.model_.mapper.index().rows) == list(range(61))
    np.testing.assert_allclose([quick.mse_, error(quick, new)], [slow.mse_, error(slow, new)], 0.1)
    np.testing.assert_allclose(quick.log_likelihood_, slow.log_likelihood_, 0.1)


@pytest.mark.parametrize(("kinds", "count"), [("abc", 0), ("aaa", 0), ("abd", 1)])
def test_only_a_kind_that_was_lacking_is_new(kinds, count):
    rows = pd.concat([blobs("abc", 100, 1), blobs(kinds, 100, 2)])
    found = new_kinds(rows.iloc[:, :8].to_numpy(), np.arange(600), 300)
    assert found.max() + 1 == count and np.array_equal(found >= 0, rows["label"][300:] == "d")


def test_the_calibration_follows_in_proportion():
    def noisier(seed: int) -> pd.DataFrame:
        rows = blobs("abc", 400, seed).drop(columns="label")
        return rows + np.random.default_rng(seed).normal(0, 1.5, rows.shape)

    model = PCA().fit(blobs("abc", 400, 1).drop(columns="label"))
    table = pd.concat([blobs("abc", 400, 3).drop(columns="label"), noisier(4)])
    assert np.mean(model.novelty(table)["p_value"] < 0.05) > 0.25
    assert "the axes stay" in model.partial_fit(noisier(2)).notes_[0]
    mean, std = model.reconstruct(table, return_std=True)
    assert 0.02 < np.mean(model.novelty(table)["p_value"] < 0.05) < 0.1
    assert 0.92 < np.mean(np.abs(mean - table.to_numpy()) < 1.96 * std) < 0.98


def test_gaps_classes_wild_cells_and_a_column_that_wakes(dimred):
    first, later = blobs("abc", 20, 1).assign(fee=0.0), blobs("abd", 10, 2).assign(fee=np.arange(30.0))
    later.loc[::3, "x0"], later.loc[1, "x1"] = np.nan, 1e6
    first, later = (rows.rename(columns={"label": "shop"}) for rows in (first, later))
    first.to_csv("first.csv", index=False)
    later.to_csv("later.csv", index=False, sep=";", decimal=",")
    dimred("fit first.csv --method ppca --categorical shop -o m.joblib")
    notes = dimred("update m.joblib later.csv -o m.joblib").err
    assert "'d' in column 'shop'" in notes and "line 3, column 'x1'" in notes
    assert load("m.joblib").reconstruct(later[:1], return_std=True)[1][0, 8] > 0
    assert dimred("update m.joblib later.csv -o m.joblib --json").json()["added_rows"] == 0


def test_counts_of_a_new_batch_are_known_in_any_part():
    def cells(seed: int, batches: list[str]) -> pd.DataFrame:
        rows, random = blobs("abc", 30, seed), np.random.default_rng(seed)
        rates = np.exp(
            2 + 0.2 * rows.iloc[:, :8].to_numpy() @ np.random.default_rng(9).normal(0, 0.4, (8, 40))
        )
        return pd.DataFrame(random.poisson(rates)).add_prefix("gene").assign(donor=np.resize(batches, 90))

    model, later = PCA(counts=True, batch="donor").fit(cells(1, ["p", "q"])), cells(2, ["r"])
    assert len(model.partial_fit(later).partial_fit(later[:10]).embedding_) == 180
    np.testing.assert_allclose(model.transform(later[:3]), model.embedding_[90:93])
    assert np.median(model.novelty()["p_value"][90:]) > 0.2


def test_equal_answers_under_new_ids_are_new_rows_and_subjects_stay_whole():
    answers = pd.DataFrame(np.random.default_rng(0).integers(3, size=(120, 3))).add_prefix("q")
    table = answers.assign(id=[f"r{row}" for row in range(120)], who=[f"s{row % 25}" for row in range(120)])
    model = PCA(group="who").fit(table[:80]).partial_fit(table[60:])
    assert model.model_.record.carried["id"].tolist() == table["id"].tolist()
    units = model.model_.calibration.units
    assert set(units[80:]) <= set(units[:80]) and np.array_equal(units[80:95], units[105:])


def test_drift_is_told_against_all_the_rows_after_an_update():
    model, mixed = PCA(3).fit(blobs("abc", 100, 1)), blobs("abcd", 50, 3)
    assert model.drift(mixed)["drifted"]
    assert not model.partial_fit(blobs("d", 100, 2)).drift(mixed)["drifted"]
    (lost, *_) = model.drift(blobs("abc", 60, 4))["drifted_clusters"]
    assert (lost["cluster"], lost["change"], lost["before"]) == (3, "shrank", pytest.approx(0.25))


def test_a_class_that_an_update_brought_is_no_drift(uncalibrated, quick_compiles):
    def shops(count: int, names: str, seed: int) -> pd.DataFrame:
        return blobs("a", count, seed).drop(columns="label").assign(shop=np.resize([*names], count))

    model, later = (
        GPLVM(categorical="shop", init="pca", max_iters=2).fit(shops(30, "pq", 1)),
        shops(60, "pqrr", 3),
    )
    assert model.drift(later)["drifted_columns"][0]["change"] == "new classes"
    assert not model.partial_fit(shops(30, "r", 2)).drift(later)["drifted"]


def test_kinds_that_come_together_get_a_cluster_each():
    model = PCA(4).fit(blobs("ab", 40, 1)).partial_fit(blobs("cd", 30, 2))
    history = replace(model.model_.history, kinds=np.repeat([-1, 0], [80, 60]))
    for found in (model.model_, replace(model.model_, updates=history)):
        assert (
            len(set(zip(found.clusters().labels, found.record.labels, strict=True)))
            == 4
            == len(found.clusters())
        )
