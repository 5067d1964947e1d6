"""``--sample``, which draws its rows as the table passes."""

import gzip
import io
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from dimred_cli.columns.roles.named import Expected
from dimred_cli.errors import DimredError
from dimred_cli.tables import read

VALUES = np.random.default_rng(0).integers(0, 99, (8000, 2))
FRAME = pd.DataFrame({"name": [f"r{i}" for i in range(8000)], "a": VALUES[:, 0], "b": VALUES[:, 1]})
FORMS = ["csv", "gzip", "pipe", "parquet"]


def lowest_keys(count, size, seed=0):
    """The sample by its definition, with every row's key in memory."""
    return np.sort(np.random.RandomState(seed).random_sample(count).argsort()[:size])


@pytest.fixture
def opened(table, monkeypatch):
    """Opens a frame in one of the ``FORMS``, to be read in many slabs."""
    monkeypatch.setattr(read, "STREAM_SLAB", 2**13)

    def open_as(form, frame, **options):
        text = frame.to_csv(index=False).encode()
        if form == "pipe":
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
            return table(None, **options)
        content = frame.to_parquet() if form == "parquet" else gzip.compress(text) if form == "gzip" else text
        return table(content, **options)

    return open_as


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("slab", "size"), [(2**13, 1), (2**13, 40), (2**21, 40), (2**13, 5000), (2**13, 9000)]
)
def test_a_seed_picks_the_same_rows_in_any_format_and_slabs(opened, notes, monkeypatch, form, slab, size):
    monkeypatch.setattr(read, "STREAM_SLAB", slab)
    rows, chosen = opened(form, FRAME, sample=size, seed=3).rows(), lowest_keys(8000, size, 3)
    assert_array_equal(rows.values, VALUES[chosen])
    assert_array_equal(rows.carried["name"], FRAME["name"][chosen])
    assert_array_equal(rows.lines, chosen + (1 if form == "parquet" else 2))
    assert f"sampled {len(chosen)} of 8000 rows" in notes


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["Total", "World"])
def test_totals_are_checked_against_rows_that_were_let_go(opened, notes, form, name):
    frame = FRAME.copy()
    frame.loc[8000] = [name, *VALUES.sum(0)]
    assert_array_equal(opened(form, frame, sample=40).rows().values, VALUES[lowest_keys(8000, 40)])
    assert any("as totals" in note for note in notes) and "sampled 40 of 8000 rows" in notes
    frame.loc[8000] = ["Total", *VALUES[4000:].sum(0)]
    with pytest.raises(DimredError, match="is not the sum of the rows above"):
        opened(form, frame, sample=40).rows()


@pytest.mark.parametrize("piped", [False, True])
def test_only_a_bad_line_in_the_sample_is_refused(table, monkeypatch, piped):
    monkeypatch.setattr(read, "STREAM_SLAB", 2**13)

    def with_ragged(row):
        lines = FRAME.to_csv(index=False).splitlines()
        lines[row + 1] += ",7"
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\n".join(lines).encode())))
        return table(None if piped else "\n".join(lines), sample=40).rows()

    chosen = lowest_keys(8000, 40)
    assert_array_equal(with_ragged(chosen[20] + 1).values, VALUES[chosen])
    with pytest.raises(DimredError, match=f"line {chosen[20] + 2} has 4 cells"):
        with_ragged(chosen[20])


def test_identifiers_are_told_from_the_top_of_the_table_and_not_from_the_sample(opened):
    frame = FRAME.assign(name=[f"{i % 4000:03}" for i in range(8000)])
    assert opened("csv", frame, sample=5).rows().columns == ("a", "b")


def test_rows_to_place_are_the_same_sample(opened):
    (rows,) = opened("parquet", FRAME, sample=40).chunks(Expected(("a", "b")))
    assert_array_equal(rows.values, VALUES[lowest_keys(8000, 40)])


@pytest.mark.parametrize("form", FORMS)
def test_memory_does_not_grow_with_the_table(opened, form):
    def peak(copies):
        table = opened(form, pd.concat([FRAME] * copies, ignore_index=True), sample=40)
        tracemalloc.start()
        try:
            table.rows()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1) * 1.5 > peak(6)
