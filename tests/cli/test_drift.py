"""``evaluate`` and ``drift`` find and name a change, and are quiet where there is none."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.sparse import csr_array

from dimred_cli import PCA, load
from dimred_cli.calibration.asked import Asked
from dimred_cli.calibration.baseline import grown_baseline, training_baseline
from dimred_cli.calibration.moments import Moments, difference
from dimred_cli.columns.preparation import Preparation
from dimred_cli.columns.roles import table
from dimred_cli.errors import DimredError
from dimred_cli.tables import read
from dimred_cli.tables.rows import Rows

RANDOM = np.random.default_rng(0)
OLD = Path(__file__).parents[1] / "models"


def people(count: int, random=RANDOM) -> pd.DataFrame:
    size, wealth = random.normal(size=(2, count))
    return pd.DataFrame(
        {
            "height": 170 + 9 * size + random.normal(0, 3, count),
            "weight": 70 + 10 * size + random.normal(0, 5, count),
            "shoe": (41 + 2 * size + random.normal(0, 0.7, count)).round(),
            "income": np.where(random.random(count) < 0.05, np.nan, np.exp(10 + wealth / 2)),
            "age": random.uniform(20, 70, count),
            "version": 0.1,
            "home": random.choice(["own", "rent", "other"], count, p=[0.5, 0.4, 0.1]),
        }
    )


def changes(result: dict) -> list[tuple[str, str]]:
    return [(one["column"], one["change"]) for one in result["drifted_columns"]]


@pytest.fixture(scope="module")
def fitted() -> PCA:
    return PCA(scale=True, categorical="home").fit(people(600, np.random.default_rng(1)))


@pytest.mark.parametrize(
    ("column", "cells", "change"),
    [
        ("height", lambda cells: cells + 5, "higher"),
        ("income", lambda cells: cells * 0.7, "lower"),
        ("age", lambda cells: 45 + 2 * (cells - 45), "wider"),
        ("weight", lambda cells: np.nan, "more gaps"),
        ("version", lambda cells: 0.2, "higher"),
        ("home", lambda cells: cells.replace("other", "boat"), "new classes"),
        ("home", lambda cells: cells.where(cells.index % 2 == 0, "other"), "commoner class"),
        ("home", lambda cells: cells.where(cells.index % 2 == 0, ""), "more gaps"),
    ],
)
def test_a_changed_column_is_named_alone(fitted, column, cells, change):
    rows = people(300)
    result = fitted.drift(rows.assign(**{column: cells(rows[column])}))
    (found,) = result["drifted_columns"]
    assert result["drifted"] and result["drift_p_value"] < 0.001
    assert found["column"] == column and change in found["description"]


def test_a_broken_correlation_is_named_first_and_beside_another_change(fitted):
    rows = people(200)
    rows["weight"] = RANDOM.permutation(rows["weight"])
    assert changes(fitted.drift(rows))[0] == ("weight", "weaker relation")
    assert changes(fitted.drift(rows.assign(age=np.nan)))[:2] == [
        ("age", "more gaps"),
        ("weight", "weaker relation"),
    ]


def test_a_wild_cell_rounding_and_a_single_row_are_no_drift(fitted):
    rows = people(200)
    rows.loc[0, "height"], rows["version"] = 1e30, float(np.float32(0.1))
    assert not fitted.drift(rows)["drifted"]
    assert fitted.drift(people(1).assign(age=np.nan))["drift_p_value"] > 0.05


def test_p_values_hold_for_skewed_and_rare_features_of_few_rows():
    def moments(count: int) -> Moments:
        features = np.hstack([RANDOM.exponential(size=(count, 2000)), RANDOM.random((count, 2000)) < 0.01])
        return Moments.of(features, np.arange(count))

    skewed, rare = np.split(difference(moments(500), moments(30)).p_values, 2)
    assert 0.03 < np.mean(skewed < 0.05) < 0.07
    assert np.mean(skewed < 0.002) < 0.005 and np.mean(rare < 0.002) < 0.005


def subjects(count: int) -> pd.DataFrame:
    values = np.repeat(RANDOM.normal(size=(count // 10, 4)), 10, 0) + RANDOM.normal(0, 0.1, (count, 4))
    names = np.repeat([f"s{one}" for one in RANDOM.integers(10**9, size=count // 10)], 10)
    return pd.DataFrame(values, columns=[*"abcd"]).assign(who=names).sample(frac=1, random_state=0)


def series(memory: float):
    def draw(count: int) -> pd.DataFrame:
        values = lfilter([np.sqrt(1 - memory**2)], [1, -memory], RANDOM.normal(size=(count + 99, 4)), axis=0)
        return pd.DataFrame(values[99:], columns=[*"abcd"])

    return draw


@pytest.mark.parametrize(
    "draw", [subjects, series(0.9), series(0.6)], ids=["subjects", "series", "faint series"]
)
def test_rows_that_belong_together_count_for_less(draw):
    alarms = 0
    for _ in range(5):
        model, rows = PCA().fit(draw(500)), draw(200)
        ungrouped = draw(200)[[*"abcd"]]
        alarms += model.drift(rows)["drifted"] + model.drift(ungrouped)["drifted"]
    assert alarms <= 2
    assert changes(model.drift(rows.assign(c=rows["c"] + 3)))[0] == ("c", "higher")


def test_clusters_that_grew_and_shrank_are_told():
    def blobs(*counts: int) -> np.ndarray:
        return RANDOM.permutation(
            np.repeat(9 * np.eye(3), counts, axis=0) + RANDOM.normal(size=(sum(counts), 3))
        )

    found = PCA().fit(blobs(150, 100, 50)).drift(blobs(150, 30, 120))["drifted_clusters"]
    assert {one["cluster"]: one["change"] for one in found} == {1: "shrank", 2: "grew"}
    assert sorted(one["after"] for one in found) == pytest.approx([0.1, 0.4])


def test_counts_are_told_by_gene_and_by_depth():
    rates = RANDOM.uniform(2, 20, 40)
    model = PCA(counts=True).fit(csr_array(RANDOM.poisson(rates, (200, 40))))
    usual, silenced, shallow = (
        model.drift(csr_array(RANDOM.poisson(rates * factor, (150, 40))))
        for factor in (1, np.arange(40) != rates.argmin(), 0.5)
    )
    assert not usual["drifted"] and changes(shallow)[0] == ("total counts", "lower")
    assert changes(silenced)[0] == (f"column{rates.argmin() + 1}", "lower")


def test_a_vector_is_one_column():
    def vectors(shift: float) -> pd.DataFrame:
        return pd.DataFrame({"embedding": list(RANDOM.normal(shift, 1, (150, 12)))})

    assert changes(PCA().fit(vectors(0)).drift(vectors(0.7))) == [("embedding", "higher")]


def test_a_baseline_that_grew_is_like_one_of_all_the_rows():
    def asked(values: np.ndarray) -> Asked:
        return Asked(*[Rows(values, tuple("abc"))] * 2)

    values = RANDOM.normal(size=(400, 3))
    values[300:, 0] += 2
    values[300:, 1] = np.nan
    old = training_baseline(Preparation(), asked(values[:300]), None)
    grown = grown_baseline(old, Preparation(), asked(values[300:]), None, 400).training
    whole = old.tally(asked(values).own, np.arange(400))
    for kind in ("gaps", "level", "spread"):
        np.testing.assert_allclose(grown.figures[kind], whole.figures[kind], atol=1e-5)
    for field in ("counts", "means", "variances"):
        np.testing.assert_allclose(getattr(grown.moments[2], field), getattr(whole.moments[2], field), 0.01)


def test_the_command_tells_drift_in_words_and_by_its_status(dimred, model):
    assert "No drift found" in dimred(f"evaluate {model} new.csv --fail-on-drift").out
    rows = pd.read_csv("new.csv").assign(c=np.nan)
    text = rows.to_csv(index=False)
    assert "more gaps: 0.0% → 100.0% of rows" in dimred(f"evaluate {model}", stdin=text).out
    result = dimred(f"evaluate {model} --json --fail-on-drift", stdin=text, status=3).json()
    assert changes(result) == [("c", "more gaps")] and load(model).drift(rows).items() <= result.items()


def test_a_trivial_change_in_many_rows_is_no_alarm(dimred):
    PCA(1).fit(RANDOM.normal(size=(6000, 2))).save("many.joblib")
    np.save("later.npy", RANDOM.normal([0.1, 0], 1, (6000, 2)))
    result = dimred("evaluate many.joblib later.npy --json --fail-on-drift").json()
    assert (
        result["drift_p_value"] < 0.01
        and 0.05 < result["drift_size"] < 0.15
        and not result["drifted_columns"]
    )


def test_a_table_in_parts_gives_what_it_gives_whole(dimred, fitted, monkeypatch):
    fitted.save("people.joblib")
    rows = people(3000)
    rows.loc[2000:, "income"] = np.nan
    rows.to_csv("people.csv", index=False)
    monkeypatch.setattr("dimred_cli.calibration.baseline.MOST_ROWS", 500)
    whole = dimred("evaluate people.joblib people.csv --json").json()
    monkeypatch.setattr(read, "STREAM_SLAB", 2**15)
    monkeypatch.setattr(table, "PART_CELLS", 300 * table.LEAST_PART_WIDTH)
    parts = dimred("evaluate people.joblib people.csv --json").json()
    assert parts["rows"] == 3000 and parts["trustworthiness"] != whole["trustworthiness"]
    assert parts["mse"] == pytest.approx(whole["mse"])
    assert (
        changes(whole) == [("income", "more gaps")] and parts["drifted_columns"] == whole["drifted_columns"]
    )


@pytest.mark.parametrize("name", ["format1/gplvm", "format2/gplvm"])
def test_an_old_model_that_holds_its_rows_tells_drift(name):
    model = load(OLD / f"{name}.joblib")
    rows = pd.DataFrame(model.model_.training_cells(), columns=model.model_.columns)
    assert not model.drift(rows)["drifted"]
    assert changes(model.drift(rows.assign(**{rows.columns[1]: np.nan}))) == [(rows.columns[1], "more gaps")]


def test_an_old_linear_model_says_that_it_cannot_tell(dimred, refused):
    path = OLD / "format2/ppca.joblib"
    rows = pd.DataFrame((model := load(path)).sample(20), columns=model.columns_)
    rows.to_csv("rows.csv", index=False)
    run = dimred("evaluate --json", path, "rows.csv")
    assert run.json()["drift_p_value"] is None and run.json()["mse"] > 0 and "tell drift" in run.err
    assert "fit it again" in refused("evaluate --fail-on-drift", path, "rows.csv", status=1)
    with pytest.raises(DimredError, match="tell drift"):
        model.drift(rows)
