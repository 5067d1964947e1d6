"""Fits beside UMAP's compiled ``fit`` call and a small t-SNE script, and the models that take longest."""

import numpy as np

from benchmarks.harness import fastest
from benchmarks.scale import clusters


def _beside_umap(bench, path, most, layouts=("default", "new")):
    """Shows the warm call's ratios, and gives the seconds of UMAP's default."""
    ours = bench.peer("dimred_call", path).json["fit"]
    theirs = [bench.peer("umap", path, 0, layout).json["fit"] for layout in layouts]
    bench.ratio("`GPLVM().fit`, warm, over UMAP's", ours, theirs[0], most)
    if theirs[1:]:
        bench.ratio("The same over UMAP's with `compatibility_layout=False`", ours, theirs[1])
    return theirs[0]


def mnist_full(bench):
    theirs = _beside_umap(bench, bench.full, 0.5)
    command = bench.dimred("fit", bench.full, "-o", "full.joblib", cold=True)
    bench.ratio("The command, nothing compiled yet, over UMAP's call", command.seconds, theirs, 0.8)
    bench.show("Peak memory, GB", command.gigabytes, "≤", 1.2)
    new = bench.made("t10k.csv", "mnist", "--source", bench.data / "mnist", "--split", "test")
    scores = bench.dimred("evaluate", "full.joblib", new, "--json").json
    bench.show("MSE of the 10,000 test rows", scores["mse"], "≤", 1330)
    bench.show("Neighbor accuracy", scores["neighbor_accuracy"], "≥", 0.96)


def mnist_5000(bench):
    _beside_umap(bench, bench.train, 0.8)
    bench.dimred("fit", bench.train, "-o", "m.joblib")
    bench.show("Test MSE", bench.dimred("evaluate", "m.joblib", bench.test, "--json").json["mse"], "≤", 1750)


def million(bench):
    path = clusters(bench.work / "t.npy", 1_000_000, 50)
    ours = bench.dimred("fit", path, "-o", "t.joblib", cold=True)
    bench.show("Peak memory, GB", ours.gigabytes, "≤", 4, f"in {ours.seconds:.0f} s")
    bench.ratio(
        "The command, nothing compiled yet, over UMAP's call",
        ours.seconds,
        bench.peer("umap", path).json["fit"],
        0.5,
    )


def _table(bench, name, rows, columns, held=0):
    """``name``.csv, and new.csv with ``held`` more rows of the kind."""
    values, header = np.load(clusters(bench.work / "t.npy", rows + held, columns, seed=1)), range(columns)
    for path, part in ((f"{name}.csv", values[:rows]), ("new.csv", values[rows:])):
        np.savetxt(
            bench.work / path, part, "%.5f", ",", header=",".join(f"c{i}" for i in header), comments=""
        )
    return f"{name}.csv"


def small(bench):
    first, second = _table(bench, "first", 200, 8), _table(bench, "second", 190, 11)
    ours = fastest(lambda: bench.dimred("fit", first, "-o", "t.joblib"))
    bench.ratio(
        "A warm command on 200 × 8, over a t-SNE script",
        ours,
        fastest(lambda: bench.peer("sklearn_tsne", first)),
        0.5,
    )
    bench.ratio(
        "The first on 190 × 11, over that", bench.dimred("fit", second, "-o", "t.joblib").seconds, ours
    )


def _corner(bench, rows, options):
    fitted = bench.dimred("fit", _table(bench, "t", rows, 30, held=500), *options.split(), "-o", "t.joblib")
    error = bench.dimred("evaluate", "t.joblib", "new.csv", "--json").json["mse"]
    bench.show(f"{rows:,} rows, `{options}`: seconds; held-out MSE", [fitted.seconds, error])


def deep(bench):
    _corner(bench, 2000, "--method deep")


def dynamics(bench):
    _corner(bench, 60_000, "--dynamics time")


def icm(bench):
    _corner(bench, 2000, "--outputs icm")


def wide(bench):
    path = clusters(bench.work / "t.npy", 40, 100_000)
    fitted = bench.dimred("fit", path, "-o", "t.joblib")
    back = bench.dimred("reconstruct", "t.joblib", path, "--std", "-o", "back.csv")
    bench.show("40 × 100,000: `fit`; `reconstruct --std`, seconds", [fitted.seconds, back.seconds])


CASES = [mnist_full, mnist_5000, small, wide, deep, dynamics, icm, million]
