"""``embed``, ``reconstruct``, ``evaluate`` and ``data``."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dimred_cli.cli.common import Running
from dimred_cli.cli.workers import workers
from dimred_cli.columns.roles import table as read
from dimred_cli.parallel import parallel_map

COLUMNS = tuple("abcde")


def test_pipeline_equals_round_trip_and_the_reported_error(dimred, model, new):
    placed = dimred(f"embed {model} new.csv --std")
    assert list(placed.table()) == ["id", "label", "z1", "z2", "z1_std", "z2_std"]
    back = dimred("reconstruct", model, stdin=placed.out)
    assert list(back.table()) == ["id", "label", *COLUMNS] and back.table()["id"][7] == "007"
    direct = dimred(f"reconstruct {model} new.csv").numbers(*COLUMNS)
    np.testing.assert_allclose(back.numbers(*COLUMNS), direct, atol=1e-5)
    result = dimred(f"evaluate {model} new.csv --json").json()
    assert result["mse"] == pytest.approx(np.mean((direct - new) ** 2), rel=1e-4)
    assert result["scored_on"] == "test" and result["hidden_mse"] > result["mse"]


def test_rows_land_alike_together_singly_and_reversed_and_change_nothing(dimred, model):
    before = Path(model).read_bytes()
    header, *lines = Path("new.csv").read_text().splitlines(keepends=True)[:11]

    def place(chosen):
        return dimred("embed", model, stdin=header + "".join(chosen)).numbers("z1", "z2")

    together = place(lines)
    np.testing.assert_allclose(place(lines[::-1])[::-1], together, atol=1e-6)
    np.testing.assert_allclose(np.vstack([place([line]) for line in lines]), together, atol=1e-6)
    assert Path(model).read_bytes() == before


def test_columns_match_by_name_in_any_order_or_by_position(dimred, write_csv, new):
    expected = dimred("embed pca.joblib new.csv").numbers("z1", "z2")
    write_csv("turned.csv", new[:, ::-1], "edcba")
    np.savetxt("bare.csv", new, delimiter=",")
    write_csv("capitals.csv", new[:, ::-1], "EDCBA")
    for table in ("turned.csv", "bare.csv", "capitals.csv"):
        np.testing.assert_allclose(dimred("embed pca.joblib", table).numbers("z1", "z2"), expected)


def test_gaps_are_filled_and_an_empty_row_stays_empty(dimred, write_csv, model, new):
    gappy = new[:4].copy()
    gappy[0, 1] = gappy[1, 2:4] = gappy[2] = np.nan
    write_csv("gappy.csv", gappy, id=list("wxyz"))
    placed = dimred(f"embed {model} gappy.csv")
    assert placed.table()["z1"][2] == "" and "1 of 4 rows" in placed.err and "nan" not in placed.out.lower()
    assert dimred("reconstruct", model, stdin=placed.out).table()["a"][2] == ""
    run = dimred(f"reconstruct {model} gappy.csv --fill --std")
    filled, std = run.numbers(*COLUMNS), run.numbers(*(f"{name}_std" for name in COLUMNS))
    seen = ~np.isnan(gappy)
    assert (filled[seen] == gappy[seen]).all() and (std[seen] == 0).all() and (std[:2][~seen[:2]] > 0).all()
    assert dimred(f"evaluate {model} gappy.csv --json").json()["rows"] == 3


@pytest.mark.parametrize(
    "table", ["z2,z1\n-1,0.5\n", "Name,Z2,Z1\nx,-1,0.5\n", "0.5,-1\n", "u,v\n0.5,-1\n", "id,u,v\n7,0.5,-1\n"]
)
def test_latent_rows_are_known_by_header_or_width(dimred, table):
    expected = dimred("reconstruct pca.joblib", stdin="z1,z2\n0.5,-1\n").numbers(*COLUMNS)
    assert (dimred("reconstruct pca.joblib", stdin=table).numbers(*COLUMNS) == expected).all()


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("z1,z2,z3\n1,2,3\n", "expected 2 latent columns (z1, z2) and found 3"),
        ("z1\n1\n", "found 1"),
        ("1,2,3\n4,5,6\n", "found 3"),
        ("a,b\n1,2\n", "lacks 3 columns"),
        ("z1,z2\n1,2\n1,\n3,4\n", "line 3"),
    ],
)
def test_wrong_tables_are_named(refused, table, words):
    assert words in refused("reconstruct pca.joblib", stdin=table, status=1)


def test_from_settles_a_tie(dimred, refused):
    dimred("fit train.csv --method pca -c a,b -o square.joblib")
    table = "0.5,1.5\n2.5,0.5\n"
    assert "--from" in refused("reconstruct square.joblib", stdin=table)
    same = dimred("reconstruct square.joblib --from data", stdin=table).numbers("a", "b")
    np.testing.assert_allclose(same, [[0.5, 1.5], [2.5, 0.5]])
    assert not np.allclose(
        dimred("reconstruct square.joblib --from latent", stdin=table).numbers("a", "b"), same
    )


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("embed pca.joblib new.csv --training", "no table"),
        ("embed pca.joblib --training --sample 3", "--sample"),
        ("embed pca.joblib new.csv --device gpu", "--device"),
        ("embed pca.joblib new.csv --jobs 0", "--jobs"),
        ("evaluate pca.joblib new.csv --exact-likelihood", "--exact-likelihood"),
        ("reconstruct pca.joblib new.csv --from latnet", "'latent'"),
    ],
)
def test_options_that_cannot_apply(refused, line, words):
    assert words in refused(line)


def test_the_model_is_not_an_output(refused):
    assert "also an input" in refused("embed pca.joblib new.csv -o pca.joblib", status=1)


def test_overflow_is_an_error_not_a_result(refused):
    refused("evaluate pca.joblib", stdin="a,b,c,d,e\n1e200,1,1,1,-1e200\n", status=1)


def test_training_rows_are_labeled_as_such(dimred, model):
    assert dimred(f"evaluate {model} train.csv --json").json()["scored_on"] == "training"
    assert "training rows" in dimred(f"evaluate {model} train.csv").out


@pytest.mark.slow
def test_exact_likelihood_of_an_approximate_fit(dimred):
    dimred("fit train.csv --init pca --solver inducing --inducing 5 --max-iters 5")
    bound = dimred("evaluate model.joblib new.csv --json").json()
    exact = dimred("evaluate model.joblib new.csv --json --exact-likelihood").json()
    assert (bound["log_likelihood_kind"], exact["log_likelihood_kind"]) == ("bound", "exact")
    assert exact["log_likelihood"] > bound["log_likelihood"]


@pytest.fixture
def long_table(write_csv, monkeypatch):
    monkeypatch.setattr(read, "STREAM_SLAB", 2**14)
    write_csv("long.csv", np.random.default_rng(0).normal(size=(20_000, 5)).round(3))
    return Path("long.csv")


def test_a_failure_midway_leaves_no_partial_file(dimred, refused, long_table):
    long_table.write_text(long_table.read_text() + "1,2,oops,4,5\n")
    assert dimred("embed pca.joblib long.csv", status=1).out.count("\n") > 10_000, "it does not stream"
    Path("out.csv").write_text("precious")
    before = sorted(Path().iterdir())
    assert "line 20002" in refused("embed pca.joblib long.csv -o out.csv", status=1)
    assert Path("out.csv").read_text() == "precious" and sorted(Path().iterdir()) == before


def test_workers_give_the_same_rows(dimred, long_table):
    for command in ("embed", "evaluate --json"):
        assert (
            dimred(f"{command} pca.joblib long.csv --jobs 2").out
            == dimred(f"{command} pca.joblib long.csv").out
        )


def test_answers_left_with_the_workers_draw_no_warning(recwarn):
    with workers(Running(jobs=2)):
        answers = parallel_map(pow, 2, [1, 2, 3, 4])
        assert next(answers) == 2
        answers.close()
    assert not [warning for warning in recwarn if "tasks" in str(warning.message)]


def test_a_closed_pipe_ends_it_silently(long_table):
    command = [sys.executable, "-m", "dimred_cli", "embed", "pca.joblib", "long.csv", "-q"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"z1,z2\n"
        process.stdout.close()
        assert process.stderr.read() == b"" and process.wait() == 0


def test_data_writes_whole_numbers_as_such_and_samples_by_seed(dimred, refused):
    digits = dimred("data digits --sample 5 --seed 1")
    assert digits.table()["1x1"] == ["0"] * 5 and len(digits.table()) == 65
    assert digits.out == dimred("data digits --sample 5 --seed 1").out != dimred("data digits --sample 5").out
    assert "'helix'" in refused("data helics")
