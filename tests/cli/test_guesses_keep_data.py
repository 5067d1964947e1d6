"""Guesses about identifiers, codes and totals leave the user's cells and options as they were given."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from dimred_cli import PCA, load

RANDOM = np.random.default_rng(0)
NOISE = pd.DataFrame(RANDOM.normal(size=(60, 3)).round(3), columns=["x1", "x2", "x3"])


@pytest.fixture
def fit(dimred):
    def run(frame, options=""):
        frame.to_csv("table.csv", index=False)
        notes = dimred(f"fit table.csv --method pca -o m.joblib {options}").err
        return load("m.joblib"), notes

    return run


def as_text(run):
    return pd.read_csv(io.StringIO(run.out), dtype=str, keep_default_na=False)


def test_identifiers_are_told_from_measurements(fit):
    measured = {
        "minutes_on_phone": RANDOM.integers(0, 300, 60),
        "Id3": RANDOM.poisson(9, 60),
        "lactic_acid": RANDOM.poisson(9, 60),
        "patient": np.arange(60) % 2,
    }
    doubtful = {
        "wind_dir": [f"{10 * n:03}" for n in RANDOM.integers(1, 37, 60)],
        "loanid": RANDOM.integers(10**6, 10**7, 60),
        "temperature": np.arange(20, 80),
    }
    keys = {
        "customerid": RANDOM.integers(10**6, 10**7, 60),
        "patient_no": RANDOM.integers(10**6, 10**7, 60).astype(float),
        "subject": 1001 + np.arange(60) // 3,
        "year": np.arange(1960, 2020),
    }
    model, notes = fit(NOISE.assign(**measured, **doubtful, **keys))
    assert model.columns_ == (*NOISE, *measured, *doubtful)
    assert f"may be identifiers: {', '.join(doubtful)} (--keep" in notes


@pytest.mark.parametrize("totals", [False, True])
def test_a_dog_called_max_is_a_row(fit, totals):
    dogs = (NOISE / 10 + [38.5, 7.4, 20]).set_axis([f"dog{i}" for i in range(60)])
    dogs.loc["Max"] = dogs.mean()
    if totals:
        dogs.loc["Total"] = dogs.sum()
    assert len(fit(dogs.reset_index(names="name"))[0].embedding_) == 61


@pytest.mark.parametrize("codes", [[-99], [98, 99], [-9, 999]])
def test_a_code_in_several_columns_is_a_gap(fit, dimred, codes):
    values = RANDOM.integers(1, 6, (200, 8)).astype(float)
    gaps = RANDOM.random(values.shape) < 0.05
    clean = fit(pd.DataFrame(np.where(gaps, np.nan, values)).add_prefix("q"))[0].embedding_
    coded = pd.DataFrame(np.where(gaps, RANDOM.choice(codes, values.shape), values)).add_prefix("q")
    model, notes = fit(coded)
    assert f"{codes[0]} lies far outside" in notes
    np.testing.assert_allclose(model.embedding_, clean)
    np.testing.assert_allclose(dimred("embed m.joblib table.csv").numbers("z1", "z2"), clean, atol=1e-6)
    assert "read as a gap" not in fit(coded, "--no-clip")[1]


def test_a_negative_code_is_a_gap_among_large_amounts_too(fit):
    table = pd.DataFrame(RANDOM.integers(1, 6, (200, 5))).add_prefix("q")
    table = table.assign(income=RANDOM.lognormal(10, 1, 200).round()).mask(
        RANDOM.random((200, 6)) < 0.05, -99
    )
    assert f"a gap in {(table == -99).sum().sum()} cells" in fit(table)[1]


def test_a_far_value_that_may_be_measured_stays_with_a_warning(fit):
    doses = NOISE.assign(a=RANDOM.choice([1, 10, 1000], 60), b=RANDOM.choice([1, 10, 1000], 60))
    model, notes = fit(doses)
    assert "use --na 1000" in notes and model.mean_[-1] == pytest.approx(doses["b"].mean())


def test_evaluate_scores_every_cell(fit, dimred):
    fit(NOISE)
    new = NOISE.copy()
    new.loc[5, "x2"] = 500
    new.to_csv("far.csv", index=False)
    errors = dimred("reconstruct m.joblib far.csv").numbers(*NOISE) - new.to_numpy()
    assert dimred("evaluate m.joblib far.csv --json").json()["mse"] == pytest.approx(np.mean(errors**2))


@pytest.mark.parametrize("name", ["table.csv", "table.parquet", "table.jsonl"])
def test_fill_gives_observed_cells_as_written(fit, dimred, name):
    table = NOISE.assign(
        x1=NOISE["x1"].mask(NOISE.index == 2),
        big=1700000000000000001 + 10**12 * RANDOM.integers(0, 999, 60),
        count=RANDOM.integers(3, 9, 60),
        ok=RANDOM.choice(["true", "false"], 60),
        region=["EU", "NA", "APAC"] * 20,
    )
    assert "NA is a class in region" in fit(table, "--categorical region")[1]
    table.assign(ok=table["ok"] == "true").to_json("table.jsonl", orient="records", lines=True)
    table.assign(ok=table["ok"] == "true").to_parquet("table.parquet")
    filled = as_text(dimred("reconstruct m.joblib --fill", name))
    assert abs(float(filled["x1"][2])) < 3
    assert (filled[list(table)] != table.astype(str)).sum(axis=1).tolist() == [0, 0, 1] + [0] * 57
    dimred("reconstruct m.joblib --fill -o typed.parquet", name)
    assert pd.read_parquet("typed.parquet")["x1"].dtype == float


def test_filled_percentages_and_decimal_commas_can_be_read_again(fit, dimred):
    fit(NOISE)
    filled = dimred("reconstruct m.joblib --fill", stdin="x1;x2;x3\n1,50;5%;2\n0,25;;3\n1;7%;\n")
    assert filled.out.splitlines()[1] == "1.50,5%,2"
    assert dimred("reconstruct m.joblib --fill", stdin=filled.out).out == filled.out


@pytest.mark.parametrize("options", ["--method pca", "--init pca --max-iters 5"])
def test_sample_keeps_away_from_people(dimred, options):
    people, centers = np.arange(300) // 10, RANDOM.normal(size=(30, 4))
    visits = pd.DataFrame(centers[people] + RANDOM.normal(0, 0.03, (300, 4)), columns=list("abcd"))
    visits.assign(who=[f"p{i}" for i in people], sex=np.where(people % 2, "f", "m")).to_csv(
        "t.csv", index=False
    )
    dimred(f"fit t.csv -o m.joblib {options}")
    new = dimred("sample m.joblib")
    assert list(new.table()) == [*"abcd", "sex"] and "left out who" in new.err
    between = np.median(np.sort(cdist(centers, centers))[:, 1])
    assert np.quantile(cdist(new.numbers(*"abcd"), centers).min(1), 0.1) > between / 3


def test_sample_draws_no_subject_that_became_the_label(fit, dimred):
    assert "took subject for the label" in fit(NOISE.assign(subject=[f"s{i % 6}" for i in range(60)]))[1]
    assert list(dimred("sample m.joblib").table()) == list(NOISE)


def test_a_start_is_matched_by_id(dimred, refused):
    header, *rows = dimred("embed pca.joblib --training").out.splitlines()
    maps = []
    for order in (rows, rows[::-1]):
        Path("start.csv").write_text("\n".join([header, *order]))
        maps.append(dimred("fit train.csv --init start.csv --max-iters 0 -o m.joblib --embedding -").out)
    assert maps[0] == maps[1]
    Path("start.csv").write_text("\n".join([header, *rows[:-1], f"x{rows[-1]}"]))
    assert "no row whose 'id' is '059'" in refused("fit train.csv --init start.csv -o m.joblib", status=1)
    assert "embed MODEL --training" in refused("fit train.csv --init pca.joblib -o m.joblib", status=1)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fit train.csv --dims 1 --dims 3", "--dims takes one value"),
        ("fit train.csv --scale --no-scale", "--scale and --no-scale"),
        ("embed pca.joblib new.csv -o a.csv -o b.csv", "--output takes one value"),
        ("sample pca.joblib --class east --class west", "--class takes one value"),
    ],
)
def test_a_repeated_option_is_refused(refused, line, words):
    assert words in refused(line)


def test_repeated_lists_of_columns_add_up(dimred):
    dimred("fit train.csv --method pca --method pca -C a -C b -o m.joblib")
    assert load("m.joblib").columns_ == ("c", "d", "e")


@pytest.mark.parametrize("named", [True, False])
def test_a_frames_padded_codes_are_carried_even_without_names(named):
    frame = NOISE.assign(code=[f"{7 * n:06}" for n in RANDOM.permutation(60)])
    frame = frame if named else frame.set_axis(range(4), axis=1)
    model = PCA().fit(frame)
    assert len(model.columns_) == 3
    assert any("taken for identifiers" in note for note in model.notes_)
    np.testing.assert_allclose(model.transform(frame), model.embedding_, atol=1e-9)


def test_a_bare_array_has_no_identifiers():
    assert len(PCA().fit(np.column_stack([np.arange(60), NOISE])).columns_) == 4
