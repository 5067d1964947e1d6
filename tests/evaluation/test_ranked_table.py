import pytest

from dimred_cli.evaluation.ranking import SCORES
from dimred_cli.evaluation.results import KEYS
from dimred_cli.report.summary import as_ranked_table, as_table, comparison_cells


def result(name, **values):
    usual = {
        "rows": 500,
        "scored_on": "test",
        "dims": 2,
        "log_likelihood_kind": "exact",
        "standard_error": 30.0,
    }
    return dict.fromkeys(KEYS) | usual | {"name": name} | values


RESULTS = [
    result("[red]a", mse=1780.25, purity=0.7, log_likelihood=-20337247.25, fit_seconds=9.0),
    result("b", mse=1800.5, purity=0.8, log_likelihood=-20250000.5, fit_seconds=1.25e-05),
    result("c", error="too few rows"),
]


def best(cells):
    return [[h for h, marked in zip(cells.headings, row, strict=True) if marked] for row in cells.best]


def test_the_best_of_each_column_is_marked_and_a_tie_is_said():
    cells = comparison_cells(RESULTS, "mse")
    assert best(cells) == [["mse"], ["purity", "log_likelihood", "fit_seconds"], []]
    assert any("within a standard error" in note for note in cells.notes)
    assert cells.rows[2][1] == "failed" and "c failed: too few rows" in cells.notes


def test_likelihoods_of_different_kinds_have_no_best():
    cells = comparison_cells(
        [RESULTS[0], RESULTS[1] | {"log_likelihood_kind": "bound", "mse": 1900.0}], "mse"
    )
    assert best(cells) == [["mse"], ["purity", "fit_seconds"]]
    assert not any("within a standard error" in note for note in cells.notes)


@pytest.mark.parametrize("width", [10, 40, 200])
def test_no_width_cuts_a_number_or_reads_a_name_as_markup(width):
    cells = comparison_cells(RESULTS, "mse")
    words = as_ranked_table(cells, width, color=False).split()
    assert all(text in words or f"*{text}" in words for row in cells.rows for text in row)
    assert {"-20337247.2", "[red]a"} <= set(as_table(RESULTS[0], width, color=False).split())


def test_every_score_of_long_names_fits_100_characters_or_is_named_below():
    scores = dict.fromkeys(SCORES, -0.00012345678)
    results = [result(f"models/{'long-' * 20}{i}.joblib", **scores, kernel=f"k{i}") for i in range(2)]
    text = as_ranked_table(comparison_cells(results, "purity"), 240, color=False)
    assert max(map(len, text.splitlines())) <= 100 and text.count("name ") == 1
    left_out = text.partition("also have")[2].replace(",", " ").rstrip(".\n").split()
    assert "purity" not in left_out and text.count("-0.0001235") == 2 * (len(SCORES) - len(left_out))


def test_a_fit_that_was_cut_short_is_named():
    notes = comparison_cells([RESULTS[0] | {"stopped": "time-limit"}, RESULTS[1]], "mse").notes
    assert [note for note in notes if "early" in note] == ["[red]a stopped early: time-limit."]


def test_a_dumb_terminal_does_not_cut_numbers(monkeypatch):
    monkeypatch.setenv("TERM", "dumb")
    scores = dict.fromkeys(["mse", "hidden_mse", "test_log_likelihood", "log_likelihood"], -20337247.25)
    cells = comparison_cells([result("a long name for a model", **scores)], "mse")
    assert as_ranked_table(cells, 200, color=True).count("-20337247.2") == 4
