"""What is written is what is read, and a block is parsed as its cells would be."""

import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from dimred_cli.columns.roles.named import Expected
from dimred_cli.columns.roles.table import open_table
from dimred_cli.errors import DimredError
from dimred_cli.options.reading import ReadOptions
from dimred_cli.tables import write
from dimred_cli.tables.formats import delimited_output
from dimred_cli.tables.notation import Notation
from dimred_cli.tables.text import delimited
from dimred_cli.tables.text.delimited import TextSlab
from dimred_cli.tables.text.dialect import Dialect

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=120)
awkward = st.sampled_from(
    ["007", "NA", "[bold]x", "=1+1", 'say "hi"', "a,b", "two\nlines", "\r", " a ", "é重"]
)
texts = awkward | st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=6)
numbers = st.floats(allow_infinity=False)


@pytest.mark.parametrize("name", ["t.csv", "t.tsv.gz", "t.parquet"])
@seeded
@given(st.lists(st.tuples(texts, numbers, numbers), min_size=1, max_size=8), st.booleans())
def test_round_trip(name, records, with_polars):
    labels = np.array([record[0] for record in records], object)
    values = np.array([record[1:] for record in records])
    threshold = 0 if with_polars else 10**9
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(delimited_output, "POLARS_FROM", threshold),
    ):
        path = Path(folder, name)
        with write.table_writer(path) as put:
            for part in (slice(0, 2), slice(2, None)):
                put({"label": labels[part], "^x.*$": values[part, 0], 'y, "m"': values[part, 1]})
        (rows,) = open_table(path, ReadOptions(), print).chunks(Expected(("^x.*$", 'y, "m"')), whole=True)
    assert_array_equal(rows.values, values)
    assert list(rows.carried["label"]) == list(labels)


cells = st.sampled_from(
    [
        *("1", "-2", "+3", "007", "2.5", "2,5", ".5", "5.", "1e3", "1E-2", "4294967297", "", "NA", "?", "-9"),
        *("nan", "-NaN", "inf", "1e400", "x", "1x", "1e", "-", ".", " 1", "1 ", " ", "0x1", "1_0", "1.2.3"),
        *('"1"', '"2,5"', '"NA"', '""', '"a;b"', '"a""b"', 'a"b"', '"1"2', "1 2", "1,234.5", "true"),
        *("1.234", "$5", "−1", ' "1"', "1\t"),
    ]
)


@pytest.mark.parametrize("polars_from", [0, 10**9])
@settings(seeded, max_examples=1500)
@given(
    st.lists(st.lists(cells, min_size=2, max_size=2) | st.lists(cells, max_size=3), min_size=1, max_size=2),
    st.sampled_from(",; "),
    st.sampled_from(".,"),
    st.booleans(),
)
def test_a_block_is_parsed_as_its_cells_are_one_by_one(polars_from, rows, delimiter, decimal, padded):
    records = [delimiter.join(row) + "\r\n" for row in [["t", "0"], *rows]]
    dialect, notation = Dialect(delimiter, padded or delimiter == " "), Notation(decimal, ("-9",))
    block = TextSlab(records, np.arange(len(records)), 2, dialect, notation)
    parse = patch.object(delimited, "POLARS_FROM", polars_from)(block.parse)
    try:
        split = block.cells()
    except DimredError:
        with pytest.raises(DimredError, match="where the table has 2"):
            parse([1], [0])
        return
    values, (text,) = parse([1], [0])
    one_by_one = [np.inf if (value := notation.read(cell)) is None else value for cell in split[:, 1]]
    assert_array_equal(values[:, 0], one_by_one)
    assert list(text) == list(split[:, 0])


@settings(seeded, max_examples=500)
@given(st.text('12.,;\t "#ae-\n\n\r', max_size=30), st.booleans(), st.sampled_from([None, True, False]))
def test_any_text_is_read_or_refused_in_one_line(text, transpose, header):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "t.csv")
        path.write_bytes(text.encode())
        try:
            rows = open_table(path, ReadOptions(transpose=transpose, header=header), print).rows()
        except DimredError as error:
            assert "\n" not in str(error)
        else:
            assert rows.values.size and not np.isinf(rows.values).any()
