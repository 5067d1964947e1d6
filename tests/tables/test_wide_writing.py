"""A few rows of very many columns are written as any other table is."""

import csv

import numpy as np

from dimred_cli.tables.write import table_writer


def test_a_wide_table_comes_back_cell_for_cell(tmp_path):
    values = np.random.default_rng(0).normal(size=(3, 40_000)) * 10.0 ** np.arange(-20, 20).repeat(1000)
    values[0, 0] = values[1, -1] = np.nan
    text = np.array(['a,"b"', "", "two\r\nlines"], object)
    numbers = {f"c{i}": column for i, column in enumerate(values.T)}
    with table_writer(tmp_path / "t.csv") as write:
        write({"name": text, **numbers, "count": np.arange(3), "note": text})
    with (tmp_path / "t.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["name", *numbers, "count", "note"]
    assert [[row[0], *row[-2:]] for row in rows] == [[cell, str(i), cell] for i, cell in enumerate(text)]
    np.testing.assert_array_equal([[float(cell or "nan") for cell in row[1:-2]] for row in rows], values)
