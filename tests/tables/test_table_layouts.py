"""Text tables with lists in cells, annotations, lines of wavelengths, money and percentages."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dimred_cli.errors import DimredError
from dimred_cli.tables.notation import Notation

COUNTS = np.random.default_rng(0).integers(0, 900, (150, 3))


def count_table(delimiter="\t", inner=";", lengths=(1, 4, 9, 2, 12)):
    lines = [
        "# Program:counter v2; Command: -a genes.gtf",
        delimiter.join(["Gene", "Chr", "Start", "Length", "s1", "s2", "s3"]),
    ]
    for i, counts in enumerate(COUNTS):
        exons = range(lengths[i % len(lengths)])
        lists = [inner.join("1" for _ in exons), inner.join(str(10_000 + 50 * n) for n in exons)]
        lines.append(delimiter.join([f"g{i}", *lists, "1500", *map(str, counts)]))
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("lengths", [(1, 4, 9, 2, 12), (8,)])
@pytest.mark.parametrize(("delimiter", "inner"), ["\t;", "\t,", "\t|", ",;", ",|", ", "])
def test_lists_in_cells_do_not_decide_the_delimiter(table, delimiter, inner, lengths):
    rows = table(count_table(delimiter, inner, lengths), exclude="Chr,Start,Length").rows()
    assert rows.columns == ("s1", "s2", "s3")
    assert_array_equal(rows.values, COUNTS)


def test_a_list_is_not_advised_away_as_a_gap(table):
    with pytest.raises(DimredError, match="--keep Chr") as caught:
        table(count_table(), columns="Chr,s1").rows()
    assert "--na" not in str(caught.value)


def test_exclude_drops_the_files_own_columns_before_transposing(table):
    rows = table(count_table(), transpose=True, exclude="Chr,Start,L*,g0,3").rows()
    assert_array_equal(rows.values, COUNTS[2:].T)
    assert (list(rows.carried["Gene"]), list(rows.lines)) == (["s1", "s2", "s3"], [5, 6, 7])
    with pytest.raises(DimredError, match=r"text in Chr, Start.*--exclude, from Chr, Start, Length, s1"):
        table(count_table(), transpose=True)


def test_a_name_on_both_sides_is_a_column_of_the_turned_table(table):
    rows = table(",a,b\na,1,2\nb,3,4\n", transpose=True, exclude="a").rows()
    assert (rows.columns, rows.values.tolist()) == (("b",), [[3], [4]])


WAVELENGTHS = np.linspace(400.5, 700.25, 12)
SPECTRA = np.random.default_rng(0).uniform(0, 1e-3, (30, 12))


def lines_of(*rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("top", "options", "lines"),
    [
        ([WAVELENGTHS, WAVELENGTHS + 5], {}, "lines 1, 2 look"),
        ([WAVELENGTHS, 1e7 / WAVELENGTHS], {}, "lines 1, 2 look"),
        ([range(12), WAVELENGTHS], {}, "line"),
        ([WAVELENGTHS, WAVELENGTHS], {"header": True}, "line 2 looks"),
        (["abcdefghijkl", WAVELENGTHS], {}, "line 2 looks"),
    ],
)
@pytest.mark.parametrize("spectra", [SPECTRA, SPECTRA[:2], np.outer(SPECTRA[:, 0], WAVELENGTHS / 1e3)])
@pytest.mark.filterwarnings("error")
def test_lines_of_wavelengths_are_not_fitted(table, top, options, lines, spectra):
    with pytest.raises(DimredError, match=f"{lines}.* like wavelengths"):
        table(lines_of(*top, *spectra), **options).rows()


def test_rows_that_only_resemble_a_scale_are_data(table):
    assert len(table(lines_of(WAVELENGTHS, WAVELENGTHS, *SPECTRA), header=False).rows()) == 32
    growing = np.outer([50, 3, 1, 2, 4], WAVELENGTHS)
    assert_array_equal(table(lines_of("abcdefghijkl", *growing)).rows().values, growing)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('a,b\n"$1,200.50",12.5%\n-$3,-0.7%\n($4.25),0\n', [[1200.5, 0.125], [-3, -0.007], [-4.25, 0]]),
        ('a,b\n"$1,200",1\n$950,2\n', [[1200, 1], [950, 2]]),
        ("a;b\n1.200,50 €;12,5 %\n-3,00 €;7,5 %\n", [[1200.5, 0.125], [-3, 0.075]]),
        ("a\tb\nR$ 5,25\t£1\nR$ -6,5\t2\n", [[5.25, 1], [-6.5, 2]]),
        ("$5,1%\n$7,3%\n", [[5, 0.01], [7, 0.03]]),
        ("5%,50%,95%\n1,2,3\n4,5,7\n", [[1, 2, 3], [4, 5, 7]]),
    ],
)
def test_money_and_percentages_are_numbers(table, text, values):
    assert table(text).rows().values.tolist() == values


@pytest.mark.parametrize("cell", ["$5M", "$", "%", "5%5", "-$-5", "($5", "$5%", "#5", "<5", "$1,2,3", "A5%"])
def test_other_cells_with_signs_are_text(cell):
    assert Notation(grouped=True).is_text(cell)


@pytest.mark.parametrize(("one", "other"), [("$5", "€7"), ("5%", "7")])
def test_a_column_in_two_units_is_refused_unless_carried(table, one, other):
    text = f"a,b\n1,{one}\n2,{other}\n"
    with pytest.raises(DimredError, match=r"on line 2 and .* on line 3.*--keep 2"):
        table(text).rows()
    assert list(table(text, keep=("2",)).rows().carried["b"]) == [one, other]
