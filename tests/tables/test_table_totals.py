"""Rows of totals at the end of a table."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dimred_cli.columns.roles.named import Expected
from dimred_cli.errors import DimredError
from dimred_cli.tables import read

CLEAN = "shop,year,a,b\nAda,2020,1.5,-20\nBo,2021,2.5,3\nCy,2022,0.25,7\nDi,2023,4,8\nEd,2024,1,NA\n"
MODEL = Expected(("year", "a", "b"))
TOTAL = "Total,,9.25,-2\n"


@pytest.mark.parametrize(
    "ending",
    [
        TOTAL,
        "\nGRAND TOTAL:,10110,9.3,-2\n,,,\n",
        ",Sum,9.25,-2\n",
        "Total,,9.25,-0.5\n",
        "Gesamt,,9.25,-2\n",
        ",,9.25,-2\n",
        "Average,2022,1.85,-0.5\n",
        TOTAL + "Mean,,1.85,-0.5\nSD,,1.5,13.2\n",
    ],
)
@pytest.mark.parametrize("options", [{}, {"sample": 3}, {"exclude": "shop"}])
def test_totals_are_left_out_with_a_note(table, notes, ending, options):
    clean = table(CLEAN, **options).rows()
    rows = table(CLEAN + ending, **options).rows()
    assert rows.columns == clean.columns
    assert_array_equal(rows.values, clean.values)
    assert any("as totals of the rows above" in note for note in notes)


@pytest.mark.parametrize("name", ["Total", "World"])
def test_a_long_table_is_added_up_across_its_blocks(table, monkeypatch, name):
    monkeypatch.setattr(read, "WHOLE_SLAB", 1)
    values = np.random.default_rng(0).integers(0, 99, (3000, 3))
    named = [*((f"r{i}", row) for i, row in enumerate(values)), (name, values.sum(axis=0))]
    text = "name,a,b,c\n" + "".join(f"{label},{a},{b},{c}\n" for label, (a, b, c) in named)
    assert_array_equal(table(text).rows().values, values)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN + "Total,2025,3,1\n", "line 7 is called 'total'"),
        ("a\n1\n1\n2\n4\n8\n", "line 6 holds the sum"),
    ],
)
def test_a_row_that_could_be_either_is_refused(table, text, words):
    with pytest.raises(DimredError, match=f"{words}.*--use-last-row"):
        table(text).rows()
    assert len(table(text, use_last_row=True).rows()) == text.count("\n") - 1


@pytest.mark.parametrize(
    "text",
    [
        CLEAN + "Max,2025,3,1\n",
        CLEAN + "Total Recall,1990,3,1\n",
        CLEAN.replace("Bo", "total") + "total,2025,3,1\n",
        "a,b\n-1,-1\n-1,1\n1,-1\n1,1\n0,0\n",
        "a,b\n1,1\n1,3\n3,1\n3,3\n2,2\n",
        "a,b\n1,0\n0,1\n0,0\n0,0\n1,1\n",
    ],
)
def test_data_that_resembles_totals_stays(table, text):
    assert len(table(text).rows()) == text.count("\n") - 1


def test_totals_are_not_scored_but_get_their_row_of_output(table, notes):
    assert len(table(CLEAN + TOTAL).matched(MODEL)) == 5
    for whole in (False, True):
        assert [len(rows) for rows in table(CLEAN + TOTAL).chunks(MODEL, whole)] == [6]
        assert "line 7 looks like totals" in notes.pop()
