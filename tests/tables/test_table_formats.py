"""Binary formats in and out, and safe writing."""

import io
import os
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dimred_cli.errors import DimredError, UsageError
from dimred_cli.files import atomic_write, cache_folder, check_writable
from dimred_cli.tables.write import table_writer

VALUES = np.array([[1.5, np.nan], [-2, 1e-7], [3, 0.125]])
CHUNK = {"id": np.array(["007", "=1+1", "<b>"], object), "a": VALUES[:, 0], "b": VALUES[:, 1]}


def written(path, *more):
    with table_writer(path, *more) as write:
        write(CHUNK)
        write(CHUNK)
    return path


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".csv.gz", ".parquet", ".xlsx", ".npy"])
@pytest.mark.parametrize("piped", [False, True])
def test_each_format_reads_back(table, tmp_path, notes, monkeypatch, suffix, piped):
    path = written(tmp_path / f"out{suffix}", notes.append)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    rows = table(None if piped else path).rows()
    assert_array_equal(rows.values, np.vstack([VALUES, VALUES]))
    if suffix == ".npy":
        assert "leaves out id" in notes[0]
        assert_array_equal(np.load(path), rows.values)
    else:
        assert list(rows.carried["id"]) == list(CHUNK["id"]) * 2


def test_standard_output_is_csv_with_one_header(capfd):
    written(None)
    assert capfd.readouterr().out == "id,a,b\n" + "007,1.5,\n=1+1,-2.0,1e-07\n<b>,3.0,0.125\n" * 2


@pytest.mark.parametrize("suffix", [".parquet", ".xlsx", ".npy"])
def test_a_damaged_file_is_refused(table, tmp_path, suffix):
    with pytest.raises(DimredError, match="that can be read"):
        table(written(tmp_path / f"out{suffix}").read_bytes()[:-30]).rows()


def test_sheets(table, tmp_path, notes):
    import xlsxwriter

    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        for name, value in (("first", 1.234), ("second", 2)):
            sheet = book.add_worksheet(name)
            sheet.write("B1", "A title")
            sheet.write_row("B3", ["id", "x", "y"])
            sheet.write_row("B4", [12, value, 5])
    rows = table(tmp_path / "book.xlsx").rows()
    assert (rows.values.tolist(), list(rows.carried["id"]), list(rows.lines)) == ([[1.234, 5]], ["12"], [4])
    assert "read the first sheet, first" in notes[0]
    for sheet in ("second", "2"):
        assert table(tmp_path / "book.xlsx", sheet=sheet).rows().values[0, 0] == 2
    with pytest.raises(DimredError, match="did you mean 'second'"):
        table(tmp_path / "book.xlsx", sheet="secnd")


def test_npy(table, tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, np.array([[1, 2], [3, 4], [0, 1]]))
    rows = table(path, transpose=True, label="3").rows()
    assert (rows.values.tolist(), list(rows.labels)) == ([[1, 3], [2, 4]], ["0", "1"])
    with pytest.raises(UsageError, match="--delimiter does not apply"):
        table(path, delimiter=";")
    for array, message in [
        (np.array([[1, np.inf]]), "row 1, column 'column2': 'inf'"),
        (np.zeros((2, 2, 2)), r"shape \(2, 2, 2\)"),
        (np.array([{}]), "that can be read"),
    ]:
        np.save(path, array)
        with pytest.raises(DimredError, match=message):
            table(path).rows()


@pytest.mark.parametrize("storage", ["dense", "csr_matrix", "csc_matrix"])
def test_h5ad(table, tmp_path, storage):
    anndata = pytest.importorskip("anndata")
    from scipy import sparse

    counts = np.array([[0, 2], [3, 0], [0, 0]], np.float32)
    cells = anndata.AnnData(counts if storage == "dense" else getattr(sparse, storage)(counts))
    cells.obs_names, cells.var_names = ["c1", "c2", "c3"], ["Actb", "Fn1"]
    cells.obs["stage"], cells.obs["depth"] = ["early", None, "early"], [10, 20, 30]
    cells.write_h5ad(tmp_path / "cells.h5ad")
    rows = table(tmp_path / "cells.h5ad", label="stage").rows()
    assert rows.columns == ("Actb", "Fn1")
    assert_array_equal(rows.values, counts)
    assert {name: list(text) for name, text in rows.carried.items()} == {
        "id": ["c1", "c2", "c3"],
        "stage": ["early", "", "early"],
        "depth": ["10", "20", "30"],
    }


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".parquet", ".xlsx", ".npy"])
def test_a_failure_midway_leaves_the_old_file(tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), table_writer(path) as write:
        write(CHUNK)
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(path.name, "old")]


def test_a_format_that_cannot_be_written_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"as \.h5ad"):
        written(tmp_path / "out.h5ad")


def test_a_full_disk_is_one_line_and_leaves_nothing(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(DimredError, match="No space left"), atomic_write(tmp_path / "out") as file:
        file.write(b"new")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="links and modes")
def test_a_link_and_the_mode_survive(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    with atomic_write(link) as file:
        file.write(b"new")
        assert os.fstat(file.fileno()).st_mode & 0o777 == 0o600
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, "new", 0o600)


def test_outputs_are_checked_first(tmp_path):
    data = written(tmp_path / "data.csv")
    check_writable(tmp_path / "new.csv", [data])
    for path, message in [
        (data, "also an input"),
        (tmp_path, "a folder"),
        (tmp_path / "no/out", "no folder"),
    ]:
        with pytest.raises(DimredError, match=message):
            check_writable(path, [data])
    assert list(tmp_path.iterdir()) == [data]


def test_no_cache_where_none_can_be_made(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path / "cache")
    (tmp_path / "cache").touch()
    assert cache_folder("jax") is None
    (tmp_path / "cache").unlink()
    assert cache_folder("jax").is_dir()


def test_a_parquet_name_is_not_a_pattern(table, tmp_path):
    with table_writer(tmp_path / "odd.parquet") as write:
        write({"^x$": CHUNK["id"], "a": CHUNK["a"]})
    assert list(table(tmp_path / "odd.parquet").rows().carried["^x$"]) == list(CHUNK["id"])


def test_the_first_sheet_is_the_first_that_shows_cells(table, tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        hidden = book.add_worksheet("lookup")
        picture = book.add_chartsheet()
        shown = book.add_worksheet("data")
        hidden.write_column("A1", ["code", 1, 2])
        shown.write_column("A1", ["mass", 3, 4])
        shown.activate()
        hidden.hide()
        chart = book.add_chart({"type": "line"})
        chart.add_series({"values": "=data!$A$2:$A$3"})
        picture.set_chart(chart)
    assert table(tmp_path / "book.xlsx").rows().columns == ("mass",)
    assert table(tmp_path / "book.xlsx", sheet="lookup").rows().columns == ("code",)


def test_a_file_system_without_modes_can_be_written(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(1, "Operation not permitted")

    (tmp_path / "out").write_text("old")
    monkeypatch.setattr(os, "chmod", refuse)
    with atomic_write(tmp_path / "out") as file:
        file.write(b"new")
    assert (tmp_path / "out").read_text() == "new"
