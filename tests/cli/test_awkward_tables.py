"""Inputs that break comparable tools, through the commands."""

from pathlib import Path

import numpy as np
import pytest

COLUMNS = tuple("abcde")


@pytest.fixture(params=["pca", "gplvm"])
def fit(request, dimred, write_csv):
    """Fits ``values`` into model.joblib by way of table.csv, and returns the run."""

    def run(values, options=""):
        write_csv("table.csv", values)
        method = "--method pca" if request.param == "pca" else "--init pca --max-iters 40"
        return dimred(f"fit table.csv -o model.joblib --json {method} {options}")

    return run


def positions(dimred):
    return dimred("embed model.joblib --training").numbers("z1", "z2")


def test_large_means_with_scale(dimred, fit, train):
    values = 1000 + train * [1, 10, 1, 0.1, 1]
    fit(values, "--scale")
    five = "".join(Path("table.csv").read_text().splitlines(keepends=True)[:6])
    Path("table.csv").unlink()
    fitted, placed = positions(dimred), dimred("embed model.joblib", stdin=five).numbers("z1", "z2")
    assert np.abs(placed - fitted[:5]).max() < 0.2 * fitted.std()
    back = dimred("reconstruct model.joblib", stdin=five).numbers(*COLUMNS)
    assert np.mean(((back - values[:5]) / values.std(axis=0)) ** 2) < 0.7


def test_units_do_not_change_the_map(dimred, fit, train):
    small, small_map = fit(train / 1000).json(), positions(dimred)
    large, large_map = fit(train * 1000).json(), positions(dimred)
    assert large["mse"] == pytest.approx(small["mse"] * 1e12, rel=0.05)
    np.testing.assert_allclose(small_map / small_map.std(), large_map / large_map.std(), atol=0.05)


def test_the_same_fit_twice_is_identical(dimred, fit, train):
    first, first_map = fit(train).json(), positions(dimred)
    assert fit(train).json() | {"fit_seconds": 0} == first | {"fit_seconds": 0}
    assert (positions(dimred) == first_map).all()


def test_gaps_an_empty_row_and_an_empty_column(dimred, fit, train):
    values = np.where(np.random.default_rng(0).random(train.shape) < 0.1, np.nan, train)
    values[7] = values[:, 4] = np.nan
    run = fit(values)
    assert (run.json()["rows"], run.json()["columns"]) == (59, 4)
    assert "empty column" in run.err and "line 9" in run.err.replace("lines", "line")
    placed = dimred("embed model.joblib table.csv").numbers("z1", "z2")
    assert np.flatnonzero(np.isnan(placed).any(axis=1)).tolist() == [7] and len(placed) == 60


def test_constant_columns_come_back_exactly(dimred, fit, train):
    values = train.copy()
    values[:, 3], values[:, 4] = 7.5, 1 + 1e-14 * train[:, 4]
    assert fit(values, "--scale").json()["columns"] == 5
    back = dimred("reconstruct model.joblib table.csv").numbers("d", "e")
    np.testing.assert_allclose(back, values[:, 3:], atol=1e-12, rtol=0)


def test_an_undefined_likelihood_is_null(dimred, write_csv, train):
    write_csv("flat.csv", train[:, :2] @ np.arange(10.0).reshape(2, 5))
    for line in ("fit flat.csv --method pca", "evaluate model.joblib flat.csv"):
        result = dimred(line, "--json").json()
        assert result["mse"] < 1e-20 and result["log_likelihood"] is result["test_log_likelihood"] is None


@pytest.mark.parametrize("command", ["fit", "fit --method pca"])
@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n", "at least 2 rows"),
        ("a,b\nx,y\nz,w\n", "no numeric column"),
        ("a\n1\n2\n4\n", "column"),
        ("a,b\n1,2\n3,1e400\n5,6\n", "line 3, column 'b'"),
    ],
)
def test_hopeless_tables_are_refused(refused, command, table, words):
    assert words in refused(command, stdin=table, status=1)
    assert not Path("model.joblib").exists()


def test_one_dimension_and_one_new_row(dimred, fit, train):
    fit(train, "--dims 1")
    one = "".join(Path("new.csv").read_text().splitlines(keepends=True)[:2])
    assert list(dimred("embed model.joblib", stdin=one).table()) == ["id", "label", "z1"]
    result = dimred("evaluate model.joblib --json", stdin=one).json()
    assert result["rows"] == 1 and result["trustworthiness"] is None and result["mse"] > 0


def test_a_model_remembers_its_gap_words_for_data_but_not_for_positions(dimred, write_csv, train):
    marked = train.copy()
    marked[::7, 1] = 0
    write_csv("marked.csv", marked)
    dimred("fit marked.csv --method ppca --na 0 -o marked.joblib")
    placed = dimred("embed marked.joblib marked.csv")
    assert placed.out == dimred("embed marked.joblib marked.csv --na 0").out
    assert "as in fitting: 0" in placed.err
    center = dimred("reconstruct marked.joblib", stdin="z1,z2\n0,0\n").numbers("a")
    assert center.item() == pytest.approx(train[:, 0].mean(), abs=0.05)


def test_a_map_without_a_label_suggests_a_color(dimred, write_csv, train):
    write_csv("sites.csv", train, site=["north", "south"] * 30, crop=["oats", "rye", "hops"] * 20)
    dimred("fit sites.csv --method pca -o sites.joblib")
    assert "--color takes any column, such as site" in dimred("plot latent sites.joblib -o map.png").err
    assert not dimred("plot latent pca.joblib -o map.png").err


def test_a_row_of_totals_changes_neither_the_model_nor_its_scores(dimred, train):
    totals = ",".join(["Total", "", *map(str, train.sum(axis=0))])
    Path("summed.csv").write_text(f"{Path('train.csv').read_text()}{totals}\n")
    fitted = dimred("fit summed.csv --method pca --embedding -")
    assert fitted.out == dimred("embed pca.joblib --training").out and "line 62" in fitted.err
    assert dimred("evaluate pca.joblib summed.csv").out == dimred("evaluate pca.joblib train.csv").out
    assert dimred("evaluate pca.joblib summed.csv --use-last-row --json").json()["rows"] == 61
    assert dimred("embed pca.joblib summed.csv").table()["id"][60] == "Total"
