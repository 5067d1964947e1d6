"""All of MNIST against openTSNE and UMAP, growth with the rows, and the cost of starting up."""

import json
import sys

import numpy as np

from benchmarks.harness import fastest, neighbor_errors, read, timed
from dimred_cli import load


def mnist_5000(bench):
    theirs = bench.peer("opentsne", bench.train).seconds
    bench.ratio(
        "Fit over openTSNE, nothing compiled yet",
        bench.dimred("fit", bench.train, "-o", "m.joblib", cold=True).seconds,
        theirs,
        1,
    )
    bench.ratio(
        "Fit over openTSNE, warm", bench.warm("fit", bench.train, "-o", "m.joblib").seconds, theirs, 1
    )
    bench.dimred(
        "data", "mnist", "--source", bench.data / "mnist", "--split", "test", "--sample", 1, "-o", "one.csv"
    )
    ours = fastest(lambda: bench.dimred("embed", "m.joblib", "one.csv"))
    gpy = fastest(lambda: bench.run(sys.executable, "-c", "import GPy"))
    bench.show("A warm one-row `embed`, seconds", ours, "≤", gpy + 0.5, f"`import GPy`: {gpy:.2f} s")


def _full_model(bench):
    return bench.dimred("fit", bench.full, "-o", "full.joblib", cold=True)


def _embedding(bench):
    new = bench.made("t10k.csv", "mnist", "--source", bench.data / "mnist", "--split", "test")
    ours = fastest(lambda: bench.dimred("embed", "full.joblib", new, "-o", "z.csv"))
    scripts = [bench.peer("opentsne_embed", "tsne.pickle", new, "z.csv") for _ in range(5)]
    bench.ratio("`embed` of 10,000 rows over an openTSNE script", ours, min(s.seconds for s in scripts), 0.5)
    estimator, values = load(bench.work / "full.joblib"), read(new).values
    call = min(timed(estimator.transform, values)[1] for _ in range(5))
    bench.ratio("`transform` over openTSNE's", call, min(s.json["transform"] for s in scripts), 0.5)


def mnist_full(bench):
    ours = _full_model(bench)
    theirs = bench.peer("opentsne", bench.full, "tsne.pickle")
    bench.ratio(
        "Fit over openTSNE, nothing compiled yet", ours.seconds, theirs.seconds - theirs.json["save"], 0.5
    )
    bench.show("Peak memory, GB", ours.gigabytes, "≤", 2)
    scores = bench.dimred("evaluate", "full.joblib", bench.test, "--json").json
    bench.show("Test MSE", scores["mse"], "≤", 1380)
    bench.show("Neighbor accuracy", scores["neighbor_accuracy"], "≥", 0.95)
    bench.show("Purity", scores["purity"], "≥", 0.75)
    _embedding(bench)


def umap(bench):
    ours = _full_model(bench)
    theirs = {
        k: v
        for line in bench.peer("umap", bench.full, 500).output.splitlines()
        for k, v in json.loads(line).items()
    }
    bench.ratio("Fit (the command) over UMAP's (the call, compiled)", ours.seconds, theirs["fit"])
    bench.dimred("embed", "full.joblib", bench.test, "-o", "z.csv")
    seconds = fastest(lambda: bench.dimred("reconstruct", "full.joblib", "z.csv", "-o", "back.csv"), 2)
    bench.ratio("`reconstruct` of 500 rows over `inverse_transform`", seconds, theirs["inverse"], 1 / 50)


def clusters(path, rows, columns, seed=0):
    """Eight curved three-dimensional patches, with noise."""
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(rows, 3)) @ rng.normal(0, 0.6, (3, columns))
    values = np.sin(latent + rng.uniform(0, 6, (8, columns))[rng.integers(8, size=rows)])
    np.save(path, (values + 0.2 * rng.normal(size=values.shape)).astype(np.float32))
    return path


def growth(bench):
    small, large, wide = (
        bench.dimred("fit", clusters(bench.work / "t.npy", *shape), "-o", "t.joblib", cold=True)
        for shape in ((60_000, 50), (600_000, 50), (500, 20_000))
    )
    bench.ratio("600,000 × 50 over 60,000 × 50", large.seconds, small.seconds, 13)
    bench.show(
        "Memory, the same way",
        large.gigabytes / small.gigabytes,
        "≤",
        10,
        f"{large.gigabytes:.1f} GB against {small.gigabytes:.1f} GB",
    )
    bench.show("500 × 20,000, seconds", wide.seconds, note=f"{wide.gigabytes:.1f} GB")
    two, ten = (bench.warm("fit", bench.train, "--dims", dims, "-o", "t.joblib").seconds for dims in (2, 10))
    bench.ratio("MNIST-5000 in 10 dimensions over 2", ten, two)


def gpytorch(bench):
    path = bench.data / "tables/oil.csv"
    labels = bench.table("oil").labels
    theirs = bench.peer("gpytorch", path, 10, 50, 3000).json
    ours = bench.dimred(
        "fit", path, "--method", "bgplvm", "--dims", 10, "--inducing", 50, "-o", "t.joblib", cold=True
    )
    bench.ratio(
        "Oil, `bgplvm` (the command) over 3000 Adam steps of GPyTorch", ours.seconds, theirs["seconds"]
    )
    positions = load(bench.work / "t.joblib").model_.record.positions
    bench.show("Our nearest-neighbor errors", neighbor_errors(positions, labels))
    bench.show("GPyTorch's nearest-neighbor errors", neighbor_errors(np.array(theirs["positions"]), labels))


CASES = [mnist_5000, mnist_full, growth, gpytorch, umap]
