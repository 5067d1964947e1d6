"""Calls and commands beside UMAP's fastest and a small t-SNE script, and the models that take longest."""

import numpy as np

from benchmarks.harness import fastest, read
from benchmarks.scale import clusters


def _test_digits(bench):
    return bench.made("t10k.csv", "mnist", "--source", bench.data / "mnist", "--split", "test")


def _digits(bench):
    """The training digits and then the 10,000 test ones, as an array's file."""
    if not (path := bench.work / "digits.npy").exists():
        np.save(path, np.vstack([read(bench.full).values, read(_test_digits(bench)).values], dtype="f4"))
    return path


def _beside_umap(bench, path, rows, dims, most, most_placing=None):
    ours = bench.script("second_calls", "dimred", path, rows, dims).json
    theirs = bench.peer("second_calls", "umap", path, rows, dims).json
    for call, words, limit in (
        ("fit_transform", "`fit_transform`", None),
        ("calibrated", "`fit_transform` and the calibration", most),
        ("transform", "`transform`", most_placing),
    ):
        bench.ratio(f"{rows:,} rows, {dims} dimensions: {words} over UMAP's", ours[call], theirs[call], limit)


def calls(bench):
    for case in ((5000, 2, 0.8), (20_000, 2, 0.7), (60_000, 2, 0.5, 0.8), (5000, 5, 1), (5000, 10, 1)):
        _beside_umap(bench, _digits(bench), *case)


def mnist_full(bench):
    line = "fit", bench.full, "-o", "full.joblib", "--embedding", "z.csv"
    first, second = bench.dimred(*line), bench.dimred(*line)
    theirs = [bench.peer("umap_script", bench.full).seconds for _ in range(2)]
    bench.ratio("The first command over the first pandas and UMAP script", first.seconds, theirs[0], 0.5)
    bench.ratio("The second over the second", second.seconds, theirs[1], 0.5)
    bench.show("Peak memory, GB", first.gigabytes, "≤", 1.2)
    scores = bench.dimred("evaluate", "full.joblib", _test_digits(bench), "--json").json
    bench.show("MSE of the 10,000 test rows", scores["mse"], "≤", 1330)
    bench.show("Neighbor accuracy", scores["neighbor_accuracy"], "≥", 0.96)


def mnist_5000(bench):
    bench.dimred("fit", bench.train, "-o", "m.joblib")
    bench.show("Test MSE", bench.dimred("evaluate", "m.joblib", bench.test, "--json").json["mse"], "≤", 1750)


def million(bench):
    _beside_umap(bench, clusters(bench.work / "t.npy", 1_010_000, 50), 1_000_000, 2, 0.5)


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
        1,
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


CASES = [calls, mnist_full, mnist_5000, small, wide, deep, dynamics, icm, million]
