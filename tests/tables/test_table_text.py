"""Text tables as people save them."""

import gzip
import io
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dimred_cli.columns.roles.table import open_table
from dimred_cli.errors import DimredError, UsageError
from dimred_cli.options.reading import ReadOptions

CLEAN = "name,größe,重さ,n\nAda,1.5,-20.25,3\nBo,2.5,1e-3,4\nCy,0.125,7,5\nDi,4,8.5,1\n"
VALUES = [[1.5, -20.25, 3], [2.5, 0.001, 4], [0.125, 7, 5], [4, 8.5, 1]]


def each_cell(change, delimiter=","):
    return "".join(delimiter.join(map(change, line.split(","))) + "\n" for line in CLEAN.splitlines())


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": each_cell(lambda cell: cell.rjust(8), " "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "aligned decimal commas": each_cell(lambda cell: cell.replace(".", ",").rjust(8), " "),
    "quoted decimal commas": each_cell(lambda cell: f'"{cell.replace(".", ",")}"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "quotes": each_cell(lambda cell: f'"{cell}"'),
    "spaces": each_cell(lambda cell: f" {cell} "),
    "spaces before quotes": each_cell(lambda cell: f' "{cell}"'),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "empty rows": CLEAN.replace("Cy", ",,,\nCy") + ",,,\n,,,\n",
    "title": "Survey of 2024, second run\n\n" + CLEAN,
    "padded title": "Survey,,,\n,,,\n" + CLEAN,
    "title as wide as the table": "one, two, three, four\n\n" + CLEAN,
    "comments": "# made by: a, b, c, d\n" * 150 + CLEAN,
    "settings above": "rate,50\nchannels,3\n" + CLEAN,
    "spare columns": CLEAN.replace("\n", ",,\n"),
    "spare column on the left": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "comma after the header": CLEAN.replace("\n", ",\n", 1),
    "comma after the rows": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "no last newline": CLEAN.strip(),
    "typographic minus": CLEAN.replace("-20", "−20"),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("piped", [False, True])
def test_every_form_gives_the_same_rows(table, monkeypatch, form, piped):
    data = SAVED[form]
    if piped:
        data = data.encode() if isinstance(data, str) else data
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    rows = table(None if piped else data).rows()
    assert_array_equal(rows.values, VALUES)
    assert rows.columns == ("größe", "重さ", "n")
    assert {name: list(cells) for name, cells in rows.carried.items()} == {"name": ["Ada", "Bo", "Cy", "Di"]}


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (SAVED["title"], "skipped 1 line above the table, from line 1: Survey"),
        (SAVED["blank lines"], "skipped 4 blank lines, at line 3, 5, 7, 9"),
        (SAVED["empty rows"], "skipped 3 empty rows, at line 4, 7, 8"),
        (CLEAN.partition("\n")[2], "no header: line 1 is read as data"),
        ("a,b,c\n1,,2\n3,NA,4\n", "left out 1 empty column: b"),
        ("a,b\n1,5°\n2,7°\n", "b is read as text because of cells such as 5°"),
        ("a,b\n1,5%\n2,7%\n", "percentages are read as fractions: 5% is 0.05"),
        ("0,1,2\n.5,.25,.1\n.3,.7,.2\n", "line 1 is read as column names"),
    ],
)
def test_nothing_happens_in_silence(table, notes, text, note):
    table(text).rows()
    assert any(note in said for said in notes), notes


@pytest.mark.parametrize(
    ("text", "options", "columns", "values"),
    [
        ("1,2,3\n4,5,6\n", {}, "column1 column2 column3", [[1, 2, 3], [4, 5, 6]]),
        ("5.1,3.5,setosa\n", {}, "column1 column2", [[5.1, 3.5]]),
        ("a,NA,NA\nb,1,2\nc,3,4\n", {}, "column2 column3", [[np.nan] * 2, [1, 2], [3, 4]]),
        (
            ",1.5,2.5\n3,1,4\n5,2,1\n",
            {},
            "column1 column2 column3",
            [[np.nan, 1.5, 2.5], [3, 1, 4], [5, 2, 1]],
        ),
        ("Title\n1,2,3\n6,5,4\n", {}, "column1 column2 column3", [[1, 2, 3], [6, 5, 4]]),
        ("my value\n1\n\n2\n\n", {}, "my value", [[1], [2]]),
        ("Title\nx\n1\n2\n", {}, "x", [[1], [2]]),
        ("1\n2\n", {}, "column1", [[1], [2]]),
        ("x\n1,5\n2,5\n", {"decimal": ","}, "x", [[1.5], [2.5]]),
        ("x\n1,5\n2,5\n", {"header": True}, "x", [[5], [5]]),
        ("x\n1,5\n2,5\n", {"header": False}, "column1 column2", [[1, 5], [2, 5]]),
        ('"","a","b"\n"1",2,3\n"2",4,5\n', {}, "a b", [[2, 3], [4, 5]]),
        ('"a" "b"\n"Fiat 128" 2 3\n"Volvo" 4 5\n', {}, "a b", [[2, 3], [4, 5]]),
        (",0,1\n0,7,3\n1,4,5\n", {}, "0 1", [[7, 3], [4, 5]]),
        ("label,400,410\n1,.5,.2\n2,.1,.3\n", {}, "400 410", [[0.5, 0.2], [0.1, 0.3]]),
        ("5,9\n1,2\n", {"header": True}, "5 9", [[1, 2]]),
        ("name x\na 1,5\nb 2,5\n", {}, "x", [[1.5], [2.5]]),
        ("kind site x\na u 1,5\nb v 2,5\n", {}, "x", [[1.5], [2.5]]),
        ("a 1,5\nb 2,5\n", {"delimiter": "space"}, "column2", [[1.5], [2.5]]),
        ("Sample 1,5\nSample 2,7\n", {"delimiter": "comma"}, "column2", [[5], [7]]),
        ("my name,x\nSample 1,5\nSample 2,7\n", {}, "x", [[5], [7]]),
        ("# x y\n1 2\n3 4\n", {}, "x y", [[1, 2], [3, 4]]),
        ("s\ta\nSample 1\t2.5\nSample 2\t3\n", {}, "a", [[2.5], [3]]),
        ("a\tb\tc\n1\t\t3\n4\t5\t?\n", {}, "a b c", [[1, np.nan, 3], [4, 5, np.nan]]),
        ("a:b\n1:2\n", {"delimiter": ":"}, "a b", [[1, 2]]),
        ("a;b\n-200,0;1,5\n2;-200\n", {"na": ("-200",)}, "a b", [[np.nan, 1.5], [2, np.nan]]),
        ("a,b\n***,.88\n1,-.5\n", {"na": ("***",)}, "a b", [[np.nan, 0.88], [1, -0.5]]),
        ('a,b\n"1,234.5",1\n"2,000",2\n', {}, "a b", [[1234.5, 1], [2000, 2]]),
        ("a;b\n1.234,5;1\n2.000;2\n", {}, "a b", [[1234.5, 1], [2000, 2]]),
        ("a;b\n1,234;1\n", {"decimal": ","}, "a b", [[1.234, 1]]),
        ("a;b\n1,234;1\n", {"decimal": "."}, "a b", [[1234, 1]]),
        ("é,b\n1,2\n".encode("cp1252"), {"encoding": "cp1252"}, "é b", [[1, 2]]),
        ("é\tb\n1\t2\n".encode("utf-16"), {"encoding": "utf-16"}, "é b", [[1, 2]]),
        ("a,b,a\n1,2,3\n", {"exclude": "3"}, "a b", [[1, 2]]),
        ("\ts1\ts2\ng\t1\t2\nh\t3\t4\ng\t5\t6\n", {"transpose": True}, "g h g-1", [[1, 3, 5], [2, 4, 6]]),
        ("1;2,5\n3;4\n", {"transpose": True}, "column1 column2", [[1, 3], [2.5, 4]]),
    ],
)
def test_where_the_table_starts(table, text, options, columns, values):
    rows = table(text, **options).rows()
    assert " ".join(rows.columns) == columns
    assert_array_equal(rows.values, values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,inf\n", "line 3, column 'b': 'inf' is not a finite number"),
        ("a,b\n1,2\n1e400,4\n", "line 3, column 'a': '1e400' is not a finite number"),
        ("Title\na,b,c\n1,2,3\n3,***,4\n5,6,7\n", r"line 4, column 'b': '\*\*\*'.*--na '\*\*\*'.*--keep b"),
        ("a,b\n" + "1,2\n" * 300 + "3,oops\n", "line 302, column 'b': 'oops'"),
        ("a;b\n" + "1;2\n" * 300 + "3;2,5\n", "line 302, column 'b': '2,5'.*--decimal"),
        ("a,b\n1,2\n1_000,4\n", "'1_000' is not a number"),
        ('a,b\n"two\nlines",1\nc,2\nd,x\n', "line 5, column 'b'"),
        ("a,b\nm,kg\n1,2\n3,4\n", "line 2, column 'a'.*units"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3 has 2 cells where the table has 3"),
        ("a,b\n1,2\n4,5,6\n6,7\n8,9\n", "line 3 has 3 cells where the table has 2"),
        ("1,2\n3,4,5,6\n6,7,8,9\n1,2,3,4\n", "line 1 has 2 cells where the table has 4"),
        ("a,b,c,d\n1,2,3\n6,5,4\n", "line 1 has 4 cells where the rows have 3"),
        ('a,b\n"x,1\ny,2\n', "line 2 opens a quote"),
        ('a,b\n"x,1\ny,2\n"z,3\n', "line 2 opens a quote"),
        ("a,b,a\n1,2,3\n", "columns 1 and 3 are both called 'a'.*--exclude 3"),
        ("", "empty"),
        ("\n \n", "empty"),
        ("a,b\n", "a header but no rows"),
        ("a,b\nx,y\nz,w\n", "no numeric column"),
        ("a;b\n1,234;1\n", "line 2: the comma in '1,234'.*--decimal"),
        ("x\n1,5\n2,5\n", "--decimal"),
        ("a 1,5\nb 2,5\n", "the comma in 'b 2,5'.*--delimiter space"),
        ("1,5 a\n2,5 b\n", "--delimiter space"),
        ("5.1,oops,1.4\n1,2,3\n4,5,6\n", "line 1 may hold column names or data"),
        ("land,2019,2020,2021\nA,.5,.2,.3\nB,.1,.4,.3\n", "--header or --no-header"),
        ("é,b\n1,2\n".encode("cp1252"), "--encoding"),
        ("a,b\n1,2\n".encode("utf-16-le"), "--encoding utf-16"),
        (gzip.compress(CLEAN.encode() * 50)[:-20], "cannot read"),
    ],
)
def test_bad_input_names_the_cause_in_one_line(table, text, message):
    with pytest.raises(DimredError, match=message) as caught:
        table(text).rows()
    assert "table.csv" in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    "options",
    [{"delimiter": "ab"}, {"decimal": ";"}, {"encoding": "nope"}, {"sheet": "1"}],
)
def test_wrong_options_are_usage_errors(table, options):
    with pytest.raises(UsageError, match=f"--{next(iter(options))}"):
        table(CLEAN, **options).rows()


def test_a_terminal_is_a_usage_error(monkeypatch):
    terminal = io.TextIOWrapper(io.BytesIO())
    monkeypatch.setattr(terminal, "isatty", lambda: True)
    monkeypatch.setattr(sys, "stdin", terminal)
    with pytest.raises(UsageError, match="pipe one in"):
        open_table("-", ReadOptions(), print)


def test_a_missing_file_or_a_folder_is_named(table, tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(DimredError, match=f"{path.name}: (No such|a folder)"):
            table(path)


@pytest.mark.parametrize("names", [["["], ["[", "]"], ["a", "{1"]])
def test_a_stray_bracket_opens_no_list(table, names):
    rows = table("name,x,y\n" + "".join(f"{name},0.5,1.5\n" for name in names)).rows()
    assert rows.columns == ("x", "y") and list(rows.carried["name"]) == names
