"""Column roles when fitting, and matching new rows to a model."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dimred_cli.columns.roles.named import Expected
from dimred_cli.errors import DimredError, UsageError
from dimred_cli.tables import read
from dimred_cli.tables.column_lists import resolve_columns

TABLE = "ID,x1,x2,when,Class,target,y\n007,1,2,2024-01-01,1,5,3\n008,4,5,2024-01-03,NA,6,6\n"
MODEL = Expected(("a", "b"), label="label", carried=("label",), header=("label", "a", "b"))
IRIS = Expected(("column1", "column2"), named=False, label="column3", carried=("column3",))


@pytest.mark.parametrize(
    ("spec", "names"),
    [
        ("b,a", ["b", "a"]),
        ("2-3, 1,b", ["b", "pix1", "a"]),
        ("pix*", ["pix1", "pix2"]),
        ("7", ["7"]),
        ("6-", ["mass, kg", "[bold]x"]),
        ("mass, kg,[bold]x", ["mass, kg", "[bold]x"]),
    ],
)
def test_column_lists(spec, names):
    assert resolve_columns(spec, ["a", "b", "pix1", "pix2", "7", "mass, kg", "[bold]x"]) == names


@pytest.mark.parametrize(
    ("spec", "message"), [("mas", "did you mean 'mass'"), ("0", "1 to 2"), ("2-1", "upward")]
)
def test_wrong_column_lists(spec, message):
    with pytest.raises(DimredError, match=message):
        resolve_columns(spec, ["mass", "size"])


@pytest.mark.parametrize(
    ("options", "columns", "carried", "label"),
    [
        ({}, "x1 x2 y", "ID when Class target", "Class"),
        ({"label": "y"}, "x1 x2", "ID when Class target y", "y"),
        ({"keep": ("x1", "7")}, "x2", "ID x1 when Class target y", "Class"),
        ({"columns": "target,x*"}, "target x1 x2", "ID when Class", "Class"),
        ({"exclude": "x2,Class"}, "x1 y", "ID when target", "target"),
    ],
)
def test_roles(table, options, columns, carried, label):
    rows = table(TABLE, **options).rows()
    assert (rows.columns, tuple(rows.carried)) == (tuple(columns.split()), tuple(carried.split()))
    assert rows.label == label
    assert list(rows.carried["ID"]) == ["007", "008"]
    assert list(rows.values[0]) == [{"x1": 1, "x2": 2, "target": 5, "y": 3}[name] for name in rows.columns]


def test_options_that_cannot_hold(table):
    with pytest.raises(UsageError, match="--label takes one column"):
        table(TABLE, label="x*").rows()
    with pytest.raises(UsageError, match="--exclude leaves out y"):
        table(TABLE, label="y", exclude="y").rows()
    with pytest.raises(DimredError, match="line 2, column 'when'"):
        table(TABLE, columns="x1,when").rows()


def test_roles_rest_on_whole_columns(table):
    text = "late,note,film,x\n" + ",,Up,1\n" * 300 + "2.5,seen,1917,2\n"
    rows = table(text).rows()
    assert rows.columns == ("late", "x")
    assert_array_equal(rows.values[-2:], [[np.nan, 1], [2.5, 2]])
    assert [cells[-1] for cells in rows.carried.values()] == ["seen", "1917"]


def test_a_sample_is_seeded_and_keeps_the_order(table):
    text = "x,id\n" + "".join(f"{i},r{i}\n" for i in range(50))
    rows = table(text, sample=5, seed=42).rows()
    chosen = np.sort(np.random.RandomState(42).random_sample(50).argsort()[:5])
    assert_array_equal(rows.values[:, 0], chosen)
    assert_array_equal(rows.lines, chosen + 2)
    assert list(rows.carried["id"]) == [f"r{i}" for i in chosen]


def test_a_table_too_large_for_the_memory_is_refused(table, monkeypatch):
    monkeypatch.setattr(read, "CHECKED_FROM", 0)
    assert len(table(TABLE).rows()) == 2
    monkeypatch.setattr("dimred_cli.memory.free_memory", lambda: 40)
    with pytest.raises(DimredError, match=r"2 rows × 3 columns needs .*--sample"):
        table(TABLE).rows()
    assert len(table(TABLE, sample=1).rows()) == 1


def test_carried_columns_as_numbers(table):
    text = "x;t;day;clock\n1,5;0,5;1970-01-02;06:00\n2;-9;1970-01-03T12:00+00:00;\n"
    rows = table(text, keep=("t",), na=("-9",)).rows()
    assert_array_equal(rows.numbers("t"), [0.5, np.nan])
    assert_array_equal(rows.numbers("day"), [1, 2.5])
    assert_array_equal(rows.numbers("clock"), [0.25, np.nan])
    assert_array_equal(rows.gaps("t"), [False, True])
    with pytest.raises(DimredError, match="line 3, column 'day': '03/01/1970'"):
        table("x,day\n1,1970-01-02\n2,03/01/1970\n").rows().numbers("day")


@pytest.mark.parametrize(
    ("text", "expected", "options", "carried", "label"),
    [
        ("b,more,a,label\n2,09,1,x\n", MODEL, {}, {"more": "09", "label": "x"}, "label"),
        ("1,2\n", MODEL, {}, {}, None),
        ("7,1,2\n", MODEL, {}, {"label": "7"}, "label"),
        ("1,2,7\n", MODEL, {"label": "3"}, {"label": "7"}, "label"),
        ("9,9,1,2\n", MODEL, {"columns": "3-4"}, {"column1": "9", "column2": "9"}, None),
        ("a,b\n1,2\n", MODEL, {"label": "label", "columns": "2-3"}, {}, None),
        ("name,s1\nb,2\na,1\n", MODEL, {"transpose": True}, {"name": "s1"}, None),
        ("1,2,setosa\n", IRIS, {}, {"column3": "setosa"}, "column3"),
        ("1,2,0\n", IRIS, {}, {"column3": "0"}, "column3"),
        ("kind,u,v\nx,1,2\n", IRIS, {}, {"kind": "x"}, None),
        ("410,400\n2,1\n", Expected(("400", "410")), {}, {}, None),
        ("id,z1,z2,z1_std\n3,1,2,.5\n", Expected(("z1", "z2")), {}, {"id": "3", "z1_std": ".5"}, None),
    ],
)
def test_new_rows_are_matched(table, text, expected, options, carried, label):
    rows = table(text, **options).matched(expected)
    assert rows.columns == expected.columns
    assert_array_equal(rows.values, [[1, 2]])
    assert {name: cells[0] for name, cells in rows.carried.items()} == carried
    assert rows.label == label


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,b_\n1,2\n", {}, r"lacks 1 column of the model's: b \(expected a, b; found a, b_\); is 'b_'"),
        ("4,3,2,1\n", {}, "expected 2 numeric columns .* found 4"),
        ("a,b,b\n1,2,3\n", {}, "both called 'b'"),
        ("a,b\n1,x\n", {}, "line 2, column 'b': 'x'"),
        ("a,b\n", {}, "no rows"),
        ("a,b\n1,2\n", {"columns": "a"}, "--columns cannot change"),
    ],
)
def test_new_rows_that_do_not_match(table, text, options, message):
    with pytest.raises(DimredError, match=message):
        list(table(text, **options).chunks(MODEL))


def test_only_a_whole_optional_block_may_be_absent(table):
    views = Expected(("a", "b", "c"), optional=(("a",), ("b", "c")))
    assert_array_equal(table("c,b\n3,2\n").matched(views).values, [[np.nan, 2, 3]])
    for text in ("a,b\n1,2\n", "d\n1\n"):
        with pytest.raises(DimredError, match="lacks"):
            table(text).matched(views)


def test_rows_with_nothing_to_model(table):
    rows = table("t\n1\n2\n").matched(Expected((), side=("t",)))
    assert rows.values.shape == (2, 0)
    assert_array_equal(rows.numbers("t"), [1, 2])


def test_new_rows_keep_their_empty_rows_unless_they_pad_a_sheet(table):
    assert sum(map(len, table("a,b\n,\n1,2\nNA,\n,\n,\n").chunks(MODEL))) == 5
    assert sum(map(len, table("a,b,,\n1,2,,\n,,,\n,,,\n").chunks(MODEL))) == 1
    assert sum(map(len, table("a\n1\n\n2\n\n").chunks(Expected(("a",))))) == 3


def test_empty_rows_are_not_among_the_rows_to_score(table):
    assert table("a,b\n,\n1,2\n,\n").matched(MODEL).values.tolist() == [[1, 2]]


def test_letter_case_is_overlooked_where_one_column_can_be_meant(table, notes):
    rows = table("B,LABEL,A\n2,x,1\n").matched(MODEL)
    assert (rows.values.tolist(), list(rows.labels)) == ([[1, 2]], ["x"])
    assert notes == ["matched to the model's columns in another letter case: A, B"]
    assert table("A,a,b\n9,1,2\n").matched(MODEL).values.tolist() == [[1, 2]]
    for text, model in [("Ab,AB\n1,2\n", Expected(("ab",))), ("A\n1\n", Expected(("a",), header=("A", "a")))]:
        with pytest.raises(DimredError, match="lacks 1 column"):
            table(text).matched(model)


def test_chunks_come_before_the_end_is_read(table, monkeypatch):
    monkeypatch.setattr("dimred_cli.columns.roles.table.STREAM_SLAB", 1)
    text = "label,a,b\n" + "".join(f'"row\n{i}",{i},0\n\n' for i in range(2000)) + "last,oops,0\n"
    seen = []
    with pytest.raises(DimredError, match="line 6002"):
        for rows in table(text).chunks(MODEL):
            seen += zip(rows.labels, rows.values[:, 0], rows.lines, strict=True)
    assert len(seen) > 1800
    assert seen == [(f"row\n{i}", i, 3 * i + 2) for i in range(len(seen))]


@pytest.mark.parametrize("name", ["Date", "timestamp", "Unnamed: 0", "Unnamed: 0.1", "__index_level_0__"])
def test_dates_and_row_numbers_are_carried_wherever_they_stand(table, name):
    text = f"a,b,{name}\n1,2,45352\n4,3,45353\n"
    rows = table(text).rows()
    assert (rows.columns, list(rows.carried[name])) == (("a", "b"), ["45352", "45353"])
    assert table(text, columns="1-3").rows().columns == ("a", "b", name)
