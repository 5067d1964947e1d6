"""AnnData and 10x files: their namespaces, what an output keeps, and which numbers pass for raw counts."""

import json
import subprocess
import sys
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.io import mmwrite

from dimred_cli import PCA, load
from dimred_cli.columns.roles.named import Expected
from dimred_cli.columns.roles.raw_counts import normalization
from dimred_cli.columns.roles.table import open_table
from dimred_cli.errors import DimredError
from dimred_cli.options.reading import ReadOptions

RANDOM = np.random.default_rng(0)
KINDS = np.arange(60) % 2
RATES = RANDOM.lognormal(0, 1.5, 300) * RANDOM.lognormal(0, 0.5, (2, 300))
COUNTS = RANDOM.poisson(RATES[KINDS] * RANDOM.uniform(0.4, 2, (60, 1))).astype(float)
GENES = [f"g{i}" for i in range(300)]
FIT = "fit --method pca -o m.joblib"


def cells(values=COUNTS, genes=GENES, **obs):
    obs = pd.DataFrame({"label": np.array(["x", "y"])[KINDS], **obs}, index=[f"c{i}" for i in range(60)])
    return anndata.AnnData(sparse.csr_matrix(values, dtype="f4"), obs, pd.DataFrame(index=genes))


def opened(path, **options):
    return open_table(path, ReadOptions(**options), lambda note: None)


def scaled(values, total):
    return values / values.sum(1, keepdims=True) * total


def test_every_matrix_can_be_named_and_an_ambiguous_name_is_refused():
    data = cells()
    data.raw = cells(2 * COUNTS)
    data.layers["raw"], data.layers["X"], data.layers["both"] = 3 * COUNTS, 4 * COUNTS, 5 * COUNTS
    data.obsm["both"] = 6 * COUNTS
    data.write_h5ad("cells.h5ad")
    names = ["/X", "raw/X", "layers/raw", "layers/X", "layers/both", "obsm/both"]
    for factor, name in enumerate(names, 1):
        rows = opened("cells.h5ad", matrix=name).rows()
        assert_array_equal(rows.values, factor * COUNTS)
        assert_array_equal(opened("cells.h5ad", fitted_matrix=rows.matrix).rows().values, factor * COUNTS)
    for name, choices in [
        ("raw", "raw/X or layers/raw"),
        ("X", "/X or layers/X"),
        ("both", "layers/both or obsm"),
    ]:
        with pytest.raises(DimredError, match=choices):
            opened("cells.h5ad", matrix=name)
    for short_name, factor in [("raw", 2), ("both", 5)]:
        assert_array_equal(opened("cells.h5ad", fitted_matrix=short_name).rows().values, factor * COUNTS)


@pytest.mark.parametrize("fitted", ["plain.h5ad", "marked.h5ad"])
def test_an_obs_column_is_not_the_gene_of_its_name(dimred, refused, fitted):
    cells().write_h5ad("plain.h5ad")
    cells(g3=1000.0 * KINDS).write_h5ad("marked.h5ad")
    dimred(f"{FIT} {fitted} --counts")
    plain, marked = (dimred(f"embed m.joblib {name}.h5ad") for name in ("plain", "marked"))
    assert_array_equal(plain.numbers("z1", "z2"), marked.numbers("z1", "z2"))
    assert marked.table()["obs/g3"][:2] == ["0", "1000"]
    assert "write obs/g3" in refused(f"{FIT} marked.h5ad --label g3")


def write_tenx(genes):
    """A 10x folder and an .h5 file of the same counts, with an antibody that has the first gene's name."""
    matrix = sparse.csc_array(np.vstack([COUNTS.T, np.full(60, 999)]).astype(int))
    features = {
        "id": [f"E{i}" for i in range(301)],
        "name": [*genes, genes[0]],
        "feature_type": ["Gene Expression"] * 300 + ["Antibody Capture"],
    }
    barcodes = [f"c{i}" for i in range(60)]
    Path("tenx").mkdir()
    mmwrite("tenx/matrix.mtx", matrix)
    Path("tenx/barcodes.tsv").write_text("\n".join(barcodes))
    pd.DataFrame(features).to_csv("tenx/features.tsv.gz", sep="\t", header=False, index=False)
    with h5py.File("tenx.h5", "w") as file:
        group = file.create_group("matrix")
        group.update({part: getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")})
        group.update({f"features/{name}": np.array(column, "S") for name, column in features.items()})
        group["barcodes"], group["features/_all_tag_keys"] = np.array(barcodes, "S"), [b"genome"]
    return features


@pytest.mark.filterwarnings("ignore:Suffix used")
@pytest.mark.parametrize("origin", ["tenx", "tenx.h5"])
def test_10x_becomes_h5ad_whole(dimred, origin):
    features = write_tenx(["G6", "G6", "G6-1", "G6", *GENES[4:]])
    dimred(f"{FIT} {origin} --counts --embedding out.h5ad")
    out = anndata.read_h5ad("out.h5ad")
    assert list(out.var_names) == list(anndata.utils.make_index_unique(pd.Index(features["name"])))
    assert out.var.to_dict("list") == {"gene_ids": features["id"], "feature_types": features["feature_type"]}
    assert_array_equal(out.X.toarray(), np.column_stack([COUNTS, np.full(60, 999)]))
    assert_allclose(out.obsm["X_dimred"], PCA(counts=True).fit_transform(COUNTS), atol=1e-4)
    assert_allclose(dimred("embed m.joblib out.h5ad").numbers("z1", "z2"), out.obsm["X_dimred"], atol=1e-4)


def test_an_h5_file_of_cell_ranger_2_is_read():
    matrix = sparse.csc_array(COUNTS.T)
    with h5py.File("old.h5", "w") as file:
        group = file.create_group("GRCh38")
        group.update({part: getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")})
        group.update(genes=[f"E{gene}" for gene in GENES], gene_names=GENES, barcodes=list(cells().obs_names))
    rows = opened("old.h5").counts()
    assert rows.columns == tuple(GENES)
    assert_array_equal(rows.values.toarray(), COUNTS)


@pytest.mark.filterwarnings("ignore:Variable names")
def test_a_model_with_dotted_repeats_matches_its_files():
    write_tenx(genes := ["G6", "G6", "G6.2", "G6", *GENES[4:]])
    cells(genes=genes, G6=KINDS).write_h5ad("marked.h5ad")
    for path, carried, dotted in [
        ("tenx", ("id",), ("G6", "G6.3", "G6.2", "G6.4")),
        ("marked.h5ad", ("id", "label", "G6"), ("G6.3", "G6.4", "G6.2", "G6.5")),
    ]:
        columns = (*dotted, *GENES[4:])
        rows = opened(path).matched(Expected(columns, carried=carried, header=(*carried, *columns)))
        assert_array_equal(rows.values, COUNTS)
        assert tuple(rows.carried) == carried


def test_an_output_drops_stale_results_and_keeps_the_users_columns(dimred):
    cells(predicted=["mine"] * 60).write_h5ad("cells.h5ad")
    dimred(f"{FIT} cells.h5ad --counts")
    dimred("embed m.joblib cells.h5ad -C predicted --classify --novelty --std -o first.h5ad")
    first = anndata.read_h5ad("first.h5ad")
    assert set(first.obs["predicted"]) == {"mine"} and "predicted_new" in first.obs
    assert "X_dimred_std" in first.obsm and "novelty" in json.loads(first.uns["dimred_obs"])
    first.obs["p_value"] = 0.5
    first.write_h5ad("edited.h5ad")
    dimred("embed m.joblib edited.h5ad --classify -o second.h5ad")
    second = anndata.read_h5ad("second.h5ad")
    assert list(second.obs) == ["label", "predicted", "p_value", "predicted_new", "probability"]
    assert list(second.obsm) == ["X_dimred", "X_dimred_components"]
    assert set(second.obs["predicted"]) == {"mine"}


@pytest.mark.skipif(sys.platform != "linux", reason="a limit on file sizes stands in for a full disk")
@pytest.mark.parametrize("origin", ["cells.h5ad", "tenx"])
def test_a_full_disk_is_one_line(dimred, origin):
    import resource

    cells().write_h5ad("cells.h5ad")
    write_tenx(GENES)
    dimred(f"{FIT} {origin} --counts --embedding whole.h5ad")
    room = Path("whole.h5ad").stat().st_size - 500
    before = set(Path().iterdir())
    limited = f"import resource, runpy; resource.setrlimit({resource.RLIMIT_FSIZE}, ({room}, {room})); "
    command = [sys.executable, "-B", "-c", limited + "runpy.run_module('dimred_cli', run_name='__main__')"]
    run = subprocess.run(
        [*command, "embed", "m.joblib", origin, "-q", "-o", "out.h5ad"], capture_output=True, text=True
    )
    assert (run.returncode, run.stderr) == (1, "dimred: error: cannot write out.h5ad: File too large\n")
    assert set(Path().iterdir()) == before


def test_normalized_numbers_are_refused_with_the_layer_of_counts(dimred, refused):
    cells().write_h5ad("raw.h5ad")
    data = cells(np.log1p(scaled(COUNTS, 1e4)))
    data.write_h5ad("bare.h5ad")
    data.layers["cpm"], data.layers["umi"] = scaled(COUNTS, 1e6), sparse.csc_matrix(COUNTS)
    data.layers["z"] = COUNTS - COUNTS.mean(0)
    data.write_h5ad("logged.h5ad")
    dimred(f"{FIT} raw.h5ad --counts")
    for line in (f"{FIT} --counts", f"{FIT} --counts --matrix z", "embed m.joblib", "evaluate m.joblib"):
        assert refused(f"{line} logged.h5ad", status=1).endswith("use --matrix layers/umi")
    assert "without --counts" in refused("embed m.joblib bare.h5ad", status=1)
    assert (
        dimred("embed m.joblib logged.h5ad --matrix layers/umi").out == dimred("embed m.joblib raw.h5ad").out
    )
    with pytest.raises(DimredError, match="matrix='layers/umi'"):
        load("m.joblib").transform(data)
    with pytest.raises(DimredError, match="logarithms"):
        PCA(counts=True).fit(data.X)


LENGTHS = RANDOM.uniform(0.5, 5, 300)
NORMALIZED = {
    "log1p": np.log1p(COUNTS),
    "log of CP10k": np.log1p(scaled(COUNTS, 1e4)),
    "one logged row": np.log1p(scaled(COUNTS, 777))[:1],
    "some logged genes": np.log2(1 + scaled(COUNTS, 1e6))[:, :100],
    "some logged rows": np.vstack([COUNTS[:40], np.log1p(scaled(COUNTS, 1e4))[40:]]),
    "rounded logs": np.log1p(scaled(COUNTS, 1e4)).round(2),
    "CPM": scaled(COUNTS, 1e6),
    "one row of CPM": scaled(COUNTS, 1e6)[:1],
    "some genes of CPM": scaled(COUNTS, 1e6)[:, :150],
    "median depth": scaled(COUNTS, 913.5),
    "TPM": scaled(COUNTS / LENGTHS, 1e6),
    "some genes of log TPM": np.log2(1 + scaled(COUNTS / LENGTHS, 1e6))[:, :150],
}
SHALLOW = RANDOM.binomial(COUNTS.astype(int), 0.04)
ESTIMATED = {
    "reads shared between genes": COUNTS + RANDOM.choice([0, 0.5, 1 / 3], COUNTS.shape, p=[0.9, 0.06, 0.04]),
    "reads split in half": COUNTS + 0.5 * (RANDOM.random(COUNTS.shape) < 0.1),
    "expected counts": COUNTS * RANDOM.uniform(0.8, 1.2, COUNTS.shape),
    "less ambient RNA": (COUNTS - 0.1 * COUNTS.sum(1, keepdims=True) * COUNTS.sum(0) / COUNTS.sum()).clip(0),
    "shallow, less ambient RNA": (SHALLOW - 0.1 * SHALLOW.mean(0)).clip(0),
    "a share of each cell": COUNTS * RANDOM.uniform(0.85, 0.98, (60, 1)),
    "whole, at one depth": RANDOM.multinomial(1000, RATES[0] / RATES[0].sum(), 60),
}


@pytest.mark.parametrize("name", [*NORMALIZED, *ESTIMATED])
def test_estimated_counts_pass_and_normalized_ones_do_not(name):
    found = normalization(sparse.csr_array((NORMALIZED | ESTIMATED)[name], dtype="f4"))
    assert (found is None) == (name in ESTIMATED)
    assert found is None or (found == "logarithms") == ("log" in name)
