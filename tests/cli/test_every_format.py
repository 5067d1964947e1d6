"""Every input format through every command, by path and by pipe, and every output format back in."""

import gzip
import io
import os
import shutil
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.io import mmwrite

from dimred_cli.cli.main import run

NAMES = list("abcde")


def frame(values):
    return pd.DataFrame(values, columns=NAMES)


def cells(matrix):
    obs = pd.DataFrame(index=[f"cell{i}" for i in range(matrix.shape[0])])
    return anndata.AnnData(matrix, obs, pd.DataFrame(index=NAMES))


def old_h5ad(values, path):
    with h5py.File(path, "w") as file:
        file["X"] = values
        file["obs"] = np.array([(f"cell{i}",) for i in range(len(values))], [("index", "S8")])
        file["var"] = np.array([(name,) for name in NAMES], [("index", "S8")])


def arff(values, path):
    head = "@relation sheet\n" + "".join(f"@attribute {name} numeric\n" for name in NAMES) + "@data\n"
    Path(path).write_text(head + frame(values).to_csv(index=False, header=False))


WRITERS = {
    "csv": lambda values, path: frame(values).to_csv(path, index=False),
    "tsv": lambda values, path: frame(values).to_csv(path, index=False, sep="\t"),
    "csv.gz": lambda values, path: frame(values).to_csv(path, index=False),
    "xlsx": lambda values, path: frame(values).to_excel(path, index=False),
    "parquet": lambda values, path: frame(values).rename_axis("step").to_parquet(path),
    "parquet.gz": lambda values, path: Path(path).write_bytes(gzip.compress(frame(values).to_parquet())),
    "npy": lambda values, path: np.save(path, values),
    "npz": lambda values, path: np.savez_compressed(path, vectors=values),
    "sparse.npz": lambda values, path: sparse.save_npz(path, sparse.csc_array(values)),
    "feather": lambda values, path: frame(values).rename_axis("step").to_feather(path),
    "jsonl": lambda values, path: frame(values).to_json(
        path, orient="records", lines=True, double_precision=15
    ),
    "mtx": lambda values, path: mmwrite(path, sparse.coo_array(values)),
    "arff": arff,
    "dense.h5ad": lambda values, path: cells(values).write_h5ad(path),
    "csr.h5ad": lambda values, path: cells(sparse.csr_matrix(values)).write_h5ad(path),
    "csc.h5ad": lambda values, path: cells(sparse.csc_matrix(values)).write_h5ad(path),
    "old.h5ad": old_h5ad,
}


@contextmanager
def piped(path):
    """Standard input is a real pipe, which cannot seek, with the file's bytes in it."""
    reading, writing = os.pipe()

    def feed():
        with suppress(BrokenPipeError), os.fdopen(writing, "wb") as pipe, Path(path).open("rb") as file:
            shutil.copyfileobj(file, pipe)

    threading.Thread(target=feed, daemon=True).start()
    with os.fdopen(reading) as pipe, pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdin", pipe)
        yield


@pytest.mark.parametrize("by_pipe", [False, True], ids=["path", "pipe"])
@pytest.mark.parametrize("suffix", WRITERS)
def test_every_command_reads_every_format(dimred, capsysbinary, train, suffix, by_pipe):
    path = f"table.{suffix}"
    WRITERS[suffix](train, path)

    def command(line):
        with piped(path):
            assert run(line.format("-" if by_pipe else path).split()) == 0, capsysbinary.readouterr().err
        return pd.read_csv(io.BytesIO(out)) if (out := capsysbinary.readouterr().out) else None

    centered = train - train.mean(0)
    axes = np.linalg.svd(centered, full_matrices=False)[2][:2]
    positions, back = np.abs(centered @ axes.T), centered @ axes.T @ axes + train.mean(0)
    mse = pytest.approx(np.mean((back - train) ** 2))

    fitted = command("fit {} --method pca --no-scale -o m.joblib --embedding -")
    assert_allclose(fitted[["z1", "z2"]].abs(), positions)
    assert_allclose(command("embed m.joblib {}")[["z1", "z2"]].abs(), positions)
    assert_allclose(command("reconstruct m.joblib {}").iloc[:, -5:], back)
    assert command("evaluate m.joblib {} --csv")["mse"].item() == mse
    assert (
        command("compare {} --method pca --no-scale --score-seen --test train.csv --csv")["mse"].item() == mse
    )
    assert command("compare m.joblib --score-seen --test {} --csv")["mse"].item() == mse
    command("plot latent m.joblib {} -o map.svg")
    assert "new rows" in Path("map.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "tsv.gz", "parquet", "xlsx", "npy"])
def test_every_output_format_goes_back_in(dimred, suffix):
    positions = dimred("embed pca.joblib new.csv").numbers("z1", "z2")
    back = dimred("reconstruct pca.joblib new.csv")
    dimred(f"embed pca.joblib new.csv -o map.{suffix}")
    dimred(f"reconstruct pca.joblib map.{suffix} -o back.{suffix}")
    assert_allclose(dimred(f"reconstruct pca.joblib map.{suffix}").numbers(*NAMES), back.numbers(*NAMES))
    again = dimred(f"embed pca.joblib back.{suffix}")
    assert_allclose(again.numbers("z1", "z2"), positions)
    assert suffix == "npy" or again.table()["id"] == back.table()["id"]


def test_an_annotated_count_table_is_turned_in_every_command(dimred, train):
    counts = pd.DataFrame(train.T, pd.Index(NAMES, name="gene")).add_prefix("s")
    counts.insert(0, "Chr", "chr1;chr1")
    counts.to_csv("counts.tsv", sep="\t")
    turned = "--transpose -C Chr"
    mse = dimred("fit train.csv --method pca --no-scale --json").json()["mse"]
    (result,) = dimred(
        f"compare counts.tsv --score-seen --test counts.tsv --method pca --no-scale {turned} --json"
    ).json()
    assert result["mse"] == pytest.approx(mse)
    assert dimred(f"embed pca.joblib counts.tsv {turned}").table()["gene"][:2] == ["s0", "s1"]
