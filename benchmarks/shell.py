"""Start-up, PCA against a script, streaming, plots and the two reference comparisons."""

import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import fastest

CONFIGS = Path(__file__).parents[1] / "sample_configs"
PUBLISHED = {
    "cylinder": {
        ("rbf", "isomap"): 0.0000404,
        ("matern52", "isomap"): 0.0010639,
        ("exponential", "isomap"): 0.0269841,
        ("rbf*periodic", "isomap"): 0.0269844,
        ("rbf", "pca"): 0.0000666,
    },
    "mnist": {
        ("rbf", "isomap"): 1926.77,
        ("rbf", "pca"): 1942.28,
        ("matern52", "isomap"): 1876.59,
        ("exponential", "isomap"): 2064.22,
    },
}


def start_up(bench):
    typer = fastest(lambda: bench.run(sys.executable, "-c", "import typer"))
    bench.show(
        "`--help`, seconds",
        fastest(lambda: bench.dimred("--help")),
        "≤",
        0.3,
        f"`import typer`: {typer:.2f} s",
    )


def pca(bench):
    oil = bench.data / "tables/oil.csv"
    bench.dimred("fit", oil, "--method", "pca", "-o", "p.joblib")
    bench.peer("pca_fit", oil, "peer.joblib")
    ours = fastest(lambda: bench.dimred("embed", "p.joblib", oil))
    theirs = fastest(lambda: bench.peer("pca_embed", "peer.joblib", oil))
    bench.ratio("`embed` of 1000 rows, over pandas and scikit-learn", ours, theirs, 0.5)
    ours = min(
        (bench.dimred("fit", bench.full, "--method", "pca", "-o", "q.joblib") for _ in range(3)),
        key=lambda t: t.seconds,
    )
    theirs = min(
        (bench.peer("pca_fit", bench.full, "peer.joblib") for _ in range(3)), key=lambda t: t.seconds
    )
    bench.ratio("`fit` of the 110 MB MNIST CSV, over that script", ours.seconds, theirs.seconds, 0.75)
    bench.show("Its peak memory, GB", ours.gigabytes, "≤", theirs.gigabytes)


def streaming(bench):
    cylinder = bench.made("cylinder.csv", "cylinder")
    bench.dimred("fit", cylinder, "--solver", "neighbors", "--max-iters", 30, "-o", "s.joblib")
    peaks = []
    for rows in (10_000, 1_000_000):
        np.savetxt(
            bench.work / "z.csv",
            np.random.default_rng(0).random((rows, 2)),
            "%.4f",
            ",",
            header="z1,z2",
            comments="",
        )
        peaks.append(bench.dimred("reconstruct", "s.joblib", "z.csv", "-o", "back.csv").gigabytes)
    bench.show("GPLVM `reconstruct` of 10,000 and 1,000,000 rows, GB", peaks)


def plots(bench):
    bench.dimred("fit", bench.train, "-o", "m.joblib")
    bench.dimred("plot", "trace", "m.joblib", "-o", "p.png")
    kinds = [[kind] for kind in ("latent", "manifold", "kernel", "relevance", "trace", "init")]
    kinds += [["reconstruction", bench.test], ["latent", bench.test]]
    seconds = [bench.dimred("plot", kind, "m.joblib", *data, "-o", "p.png").seconds for kind, *data in kinds]
    bench.show("The slowest plot of a 5000-row model, seconds", max(seconds), "≤", 5)


def _table(bench, name, *options):
    done = bench.dimred("compare", "--config", CONFIGS / f"{name}.toml", *options, "--json", cold=True)
    for row in done.json:
        published = PUBLISHED[name].get((row["kernel"], row["init"]))
        label = f"{row['kernel']}, {row['init']}" if published else "PCA"
        bench.show(f"Test MSE: `{label}`", row["mse"], published and "≤", published)
    return done.seconds


def cylinder_table(bench):
    bench.show("The whole table, seconds", _table(bench, "cylinder"), "≤", 120)


def mnist_table(bench):
    seconds = _table(bench, "mnist", "--source", bench.data / "mnist")
    bench.ratio("The whole table, in GPy steps", seconds, bench.gpy_step, 25)


CASES = [start_up, pca, streaming, plots, cylinder_table, mnist_table]
