"""Raw counts, batches, sparse input, and the way back into AnnData."""

import gzip
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmwrite

from dimred_cli import GPLVM, PCA, load
from dimred_cli.numerics.nearest import Index

RANDOM = np.random.default_rng(0)
GENES = 600
RATES = RANDOM.lognormal(0, 1.5, GENES) * np.exp(
    RANDOM.normal(size=(3, GENES)) * (RANDOM.random((3, GENES)) < 0.2)
)
BIASES = dict(zip("pqr", np.exp(0.6 * RANDOM.normal(size=(3, GENES))), strict=True))
CENTERS = RANDOM.normal(0, 3, (4, 10))


def cells(donors, count=120):
    """Three kinds of cell at depths that vary twentyfold, with a bias for each donor."""
    kind, donor = np.arange(count) % 3, np.resize(np.repeat(list(donors), 3), count)
    rates = RATES[kind] * [BIASES[name] for name in donor] * RANDOM.uniform(0.2, 4, (count, 1))
    obs = pd.DataFrame(
        {"label": np.array(list("xyz"))[kind], "donor": donor}, index=[f"c{i}" for i in range(count)]
    )
    return anndata.AnnData(
        sparse.csr_matrix(RANDOM.poisson(rates), dtype="f4"),
        obs,
        pd.DataFrame(index=[f"g{i}" for i in range(GENES)]),
    )


def agreement(points, names):
    names = np.asarray(names)
    return np.mean(names[Index(points).others(10)] == names[:, None])


@pytest.mark.parametrize("method", ["pca", "gplvm"])
def test_from_raw_counts_to_a_mapped_reference_and_query(dimred, method):
    reference = cells("pq")
    reference.layers["extra"], reference.uns["note"] = reference.X * 2, "kept"
    reference.write_h5ad("cells.h5ad")
    cells("r", 90).write_h5ad("query.h5ad")
    dimred(f"fit cells.h5ad --method {method} --counts --batch donor -o ref.joblib --embedding mapped.h5ad")
    mapped = anndata.read_h5ad("mapped.h5ad")
    assert agreement(mapped.obsm["X_dimred"], mapped.obs["label"]) > 0.95
    assert agreement(mapped.obsm["X_dimred"], mapped.obs["donor"]) < 0.62
    components = mapped.obsm["X_dimred_components"]
    assert (
        agreement(components, mapped.obs["label"]) > 0.95 > 0.62 > agreement(components, mapped.obs["donor"])
    )
    assert mapped.obs.equals(reference.obs) and mapped.uns["note"] == "kept"
    assert (mapped.X != reference.X).nnz == 0 == (mapped.layers["extra"] != reference.X * 2).nnz
    for _ in range(2):  # a second run replaces its own output
        run = dimred("embed ref.joblib query.h5ad --classify --novelty --std -o placed.h5ad")
    placed = anndata.read_h5ad("placed.h5ad")
    assert "batch 'r'" in run.err and placed.obsm["X_dimred_std"].shape == (90, 2)
    assert placed.obsm["X_dimred_components"].shape == (90, components.shape[1])
    assert np.mean(placed.obs["predicted"].astype(str) == placed.obs["label"].astype(str)) > 0.9
    assert list(placed.obs)[2:] == ["novelty", "p_value", "odd_column", "predicted", "probability"]
    assert dimred("evaluate ref.joblib query.h5ad --json").json()["neighbor_accuracy"] > 0.9
    dimred("plot latent ref.joblib query.h5ad -o map.png")


def test_reconstructions_are_log_normalized_and_say_so(dimred, refused):
    data = cells("p")
    data.write_h5ad("cells.h5ad")
    assert "--counts" in dimred("fit cells.h5ad --method pca -o plain.joblib").err
    assert "--counts" not in dimred("fit --method pca -o plain.joblib", stdin=dimred("data digits").out).err
    dimred("fit cells.h5ad --method pca --counts -o m.joblib")
    run = dimred("reconstruct m.joblib cells.h5ad --std")
    totals, names = data.X.sum(1).A, list(load("m.joblib").columns_)
    logs = np.log1p(data[:, names].X.toarray() / totals * np.median(totals))
    assert "log(1 + count)" in run.err and np.mean((run.numbers(*names) - logs) ** 2) < 0.2 * logs.var()
    assert (
        0.9
        < np.mean(np.abs(run.numbers(*names) - logs) < 1.96 * run.numbers(*(f"{n}_std" for n in names)))
        < 0.99
    )
    back = dimred("reconstruct m.joblib", stdin=dimred("embed m.joblib cells.h5ad").out)
    np.testing.assert_allclose(back.numbers(*names), run.numbers(*names), atol=1e-9)
    assert "--fill" in refused("reconstruct m.joblib cells.h5ad --fill")


def test_every_source_of_counts_gives_the_same_map(dimred):
    data = cells("p")
    expected = PCA(counts=True).fit(data).embedding_
    np.testing.assert_allclose(PCA(counts=True).fit_transform(sparse.coo_array(data.X)), expected, atol=1e-5)
    np.testing.assert_allclose(
        PCA(counts=True).fit_transform(data.to_df().assign(note="text")), expected, atol=1e-5
    )
    Path("tenx").mkdir()
    with gzip.open("tenx/matrix.mtx.gz", "wb") as file:
        mmwrite(file, sparse.vstack([data.X.T, np.full((1, 120), 999)]).astype(int))
    Path("tenx/barcodes.tsv").write_text("\n".join(data.obs_names))
    lines = [f"E{name}\t{name}\tGene Expression" for name in data.var_names]
    Path("tenx/features.tsv").write_text("\n".join([*lines, "CD3\tCD3\tAntibody Capture"]))
    data.to_df().to_csv("cells.csv")
    data.raw, data.layers["counts"], data.obsm["X_pca"] = data, data.X.tocsc(), expected
    data.X = -data.X
    data.write_h5ad("cells.h5ad")
    for source in ("tenx", "cells.csv", "cells.h5ad --matrix raw", "cells.h5ad --matrix counts"):
        dimred(f"fit {source} --method pca --counts -o m.joblib")
        # The model knows its matrix.
        positions = dimred(f"embed m.joblib {source.split()[0]}").numbers("z1", "z2")
        np.testing.assert_allclose(positions, expected, atol=1e-5)
    dimred("embed m.joblib tenx -o out.h5ad")
    assert list(anndata.read_h5ad("out.h5ad").var_names) == [*data.var_names, "CD3"]
    assert PCA(matrix="X_pca").fit(data).columns_ == ("X_pca_1", "X_pca_2")
    assert "negative" in dimred("fit cells.h5ad --counts", status=1).err
    assert "did you mean 'counts'" in dimred("fit cells.h5ad --matrix count", status=1).err


def test_sparse_counts_are_never_made_dense():
    counts = sparse.random_array((3000, 20_000), density=0.005, format="csr", rng=0).ceil()
    tracemalloc.start()
    PCA(counts=True).fit(counts).transform(counts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.6 * 8 * np.prod(counts.shape)


def test_absent_columns_are_gaps_on_request(dimred, refused):
    data = cells("p")
    data.write_h5ad("cells.h5ad")
    data[:, 100:].write_h5ad("fewer.h5ad")
    dimred("fit cells.h5ad --method pca --counts -o m.joblib")
    assert "--allow-absent" in refused("embed m.joblib fewer.h5ad", status=1)
    whole, run = (
        dimred("embed m.joblib cells.h5ad").numbers("z1"),
        dimred("embed m.joblib fewer.h5ad --allow-absent"),
    )
    assert (
        "100 of the model's 600" in run.err and np.abs(run.numbers("z1") - whole).mean() < 0.1 * whole.std()
    )
    rows = pd.read_csv("new.csv")
    absent, blank = (frame.to_csv(index=False) for frame in (rows.drop(columns="c"), rows.assign(c=np.nan)))
    assert (
        dimred("embed pca.joblib --allow-absent", stdin=absent).out
        == dimred("embed pca.joblib", stdin=blank).out
    )


def test_compare_learns_counts_and_batches_from_the_training_rows(dimred):
    cells("pq").write_h5ad("cells.h5ad")
    line = (
        "compare cells.h5ad --counts --batch donor --method pca --method ppca --json --save-best best.joblib"
    )
    assert dimred(f"{line} --report page.html").json()[0]["neighbor_accuracy"] > 0.9
    assert len(load("best.joblib").embedding_) == 96


def test_hidden_counts_choose_as_many_dimensions_as_the_kinds_need(dimred):
    cells("p", 300).write_h5ad("cells.h5ad")
    found = dimred(
        "compare cells.h5ad --counts --components 45 --method pca --dims 1 --dims 3 --dims 45 --json"
    ).json()
    errors = {result["dims"]: result["relative_hidden_mse"] for result in found}
    assert found[0]["dims"] == 3 and errors[3] < 0.9 * errors[1] < 0.9


def shifted(kinds, batch, shifts):
    values = CENTERS[kinds] + shifts[kinds] + RANDOM.normal(size=(len(kinds), 10))
    return pd.DataFrame(values, columns=list("abcdefghij")).assign(label=kinds, site=batch)


@pytest.mark.parametrize("overall", [0, 2])
def test_a_shift_that_varies_goes_and_a_population_of_one_batch_stays(overall):
    shifts = overall * RANDOM.normal(size=10) + 0.8 * RANDOM.normal(size=(4, 10))
    table = pd.concat(
        [shifted(np.arange(300) % 3, "one", 0 * shifts), shifted(np.arange(300) % 4, "two", shifts)]
    )
    model = PCA(5, batch="site").fit(table)
    points, shared = model.embedding_, (table["label"] < 3).to_numpy()
    assert (
        agreement(points[shared], table["site"][shared]) < 0.56 and agreement(points, table["label"]) > 0.98
    )
    assert (table["label"].to_numpy()[Index(points).others(10)][~shared] == 3).mean() > 0.98
    np.testing.assert_allclose(model.transform(table[5:6]), points[5:6], atol=1e-9)
    gappy = table.assign(a=np.nan)
    filled = model.reconstruct(gappy, fill=True)
    assert (filled[:, 1] == table["b"]).all() and np.mean((filled[:, 0] - table["a"]) ** 2) < 3


@pytest.mark.parametrize(
    "kinds", [np.arange(200) % 4, np.full(60, 1)], ids=["with a new kind", "of one kind"]
)
def test_a_new_batch_is_aligned_whatever_it_holds(kinds):
    model = GPLVM(batch="site", max_iters=30).fit(shifted(np.arange(240) % 3, "one", np.zeros((4, 10))))
    found = model.classify(shifted(kinds, "new", np.tile(np.linspace(-2, 2, 10), (4, 1))))
    assert np.mean(found["predicted"] == np.where(kinds < 3, kinds.astype(str), "")) > 0.9


def test_an_h5ad_output_needs_an_input_to_copy(refused):
    assert "10x" in refused("embed pca.joblib new.csv -o out.h5ad") and not Path("out.h5ad").exists()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes")
def test_an_h5ad_output_can_be_a_named_pipe(dimred):
    anndata.AnnData(np.random.default_rng(0).normal(size=(30, 4))).write_h5ad("cells.h5ad")
    os.mkfifo("pipe.h5ad")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(Path("pipe.h5ad").read_bytes)
        dimred("fit cells.h5ad --method pca -o m.joblib --embedding pipe.h5ad")
        Path("received.h5ad").write_bytes(received.result())
    assert anndata.read_h5ad("received.h5ad").obsm["X_dimred"].shape == (30, 2)
