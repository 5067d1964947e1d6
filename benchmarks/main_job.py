"""MNIST-5000, the cylinder and oil, against GPy."""

import GPy
import numpy as np
from scipy.stats import spearmanr
from sklearn.manifold import Isomap

from benchmarks import gpy_peers
from benchmarks.harness import fit, neighbor_errors, read, step_seconds
from dimred_cli.models.file import load_model


def _fit_mnist(bench, *options):
    cold = bench.dimred("fit", bench.train, *options, "-o", "m.joblib", cold=True)
    bench.ratio("Fit, in GPy steps, nothing compiled yet", cold.seconds, bench.gpy_step, 5)
    bench.show("Peak memory, GB", cold.gigabytes, "≤", 1.5)
    return bench.dimred("evaluate", "m.joblib", bench.test, "--exact-likelihood", "--json").json


def mnist_isomap(bench):
    options = ["--kernel", "matern52", "--init", "isomap", "--neighbors", 10]
    scores = _fit_mnist(bench, *options)
    bench.show("Test MSE", scores["mse"], "≤", 1820)
    bench.show("Exact log-likelihood", scores["log_likelihood"], "≥", -20_250_000)
    scores = _fit_mnist(bench, *options, "--no-center")
    bench.show("Exact log-likelihood, not centered", scores["log_likelihood"], ">", -20_416_410)


def mnist_default(bench):
    scores = _fit_mnist(bench)
    bench.show("Test MSE", scores["mse"], "≤", 1780)
    bench.show("Neighbor accuracy", scores["neighbor_accuracy"], "≥", 0.92)
    bench.show("Purity", scores["purity"], "≥", 0.82)
    for state, cold in (("nothing compiled yet", True), ("warm", False)):
        seconds = bench.dimred("reconstruct", "m.joblib", bench.test, "-o", "back.csv", cold=cold).seconds
        if not cold:
            seconds = bench.dimred("reconstruct", "m.joblib", bench.test, "-o", "back.csv").seconds
        bench.ratio(f"Embed and reconstruct 500 rows, in GPy steps, {state}", seconds, bench.gpy_step, 1)


def oil(bench):
    path = bench.data / "tables/oil.csv"
    rows = read(path)
    seconds = bench.dimred("fit", path, "-o", "oil.joblib", cold=True).seconds
    bench.ratio(
        "Fit, over 1000 GPy steps",
        seconds,
        1000 * gpy_peers.step_seconds(gpy_peers.gplvm(rows.values), 20),
        0.2,
    )
    bench.show(
        "Nearest-neighbor errors",
        neighbor_errors(load_model(bench.work / "oil.joblib").record.positions, rows.labels),
        "≤",
        2,
    )
    others = [neighbor_errors(fit(rows, seed=seed).record.positions, rows.labels) for seed in range(1, 5)]
    bench.show("The same with four other seeds", others)


def exact_step(bench):
    mnist = read(bench.train)
    for name, rows in (
        ("oil", bench.table("oil")),
        ("1000 digits", mnist.take(slice(1000))),
        ("5000 digits", mnist),
    ):
        theirs = (
            bench.gpy_step if len(rows) == 5000 else gpy_peers.step_seconds(gpy_peers.gplvm(rows.values), 20)
        )
        ours = step_seconds(fit(rows, solver="exact", init="tsne", max_iters=6 if len(rows) == 5000 else 150))
        bench.ratio(f"An exact step over GPy's, {name}", ours, theirs, 0.4)


def _cylinder(bench):
    options = ["--kernel", "rbf", "--init", "isomap", "--neighbors", 20, "--no-scale"]
    return bench.dimred(
        "fit", bench.made("cylinder.csv", "cylinder"), *options, "-o", "c.joblib", "--json", cold=True
    )


def cylinder(bench):
    fitted = _cylinder(bench)
    bench.show("Fit, seconds", fitted.seconds)
    scores = bench.dimred("evaluate", "c.joblib", bench.made("helix.csv", "helix"), "--json").json
    bench.show("Helix MSE", scores["mse"], "≤", 4.04e-5)
    bench.show("Log-likelihood", scores["log_likelihood"], "≥", 6475)
    bench.show("Noise variance", fitted.json["parameters"]["noise_variance"], "≥", 1e-8)
    # Unrolled, each ring is a line along which the angle runs one way, from the cut.
    rings = load_model(bench.work / "c.joblib").record.positions.reshape(15, 20, 2)
    along = rings[..., rings.std(1).mean(0).argmax()]
    orders = [max(abs(spearmanr(np.roll(ring, -cut), range(20))[0]) for cut in range(20)) for ring in along]
    bench.show("Least rank correlation of a ring with its angle", min(orders), "≥", 0.99)


def engine_gpy(bench):
    cylinder, helix = bench.made("cylinder.csv", "cylinder"), bench.made("helix.csv", "helix")
    for scaling in ([], ["--no-scale"]):
        options = ["--kernel", "rbf", "--init", "isomap", "--neighbors", 20, "--engine", "gpy", *scaling]
        seconds = bench.dimred("fit", cylinder, *options, "-o", "g.joblib").seconds
        error = bench.dimred("evaluate", "g.joblib", helix, "--json").json["mse"]
        bench.show(f"Helix MSE, `{' '.join(options[6:])}`", error, "≤", 4.04e-5, f"fit {seconds:.0f} s")


def gpy_cylinder(bench):
    values = read(bench.made("cylinder.csv", "cylinder")).values
    start = Isomap(n_neighbors=20).fit_transform(values)
    model = GPy.models.GPLVM(values, 2, X=start, kernel=GPy.kern.RBF(2, ARD=True))
    value, seconds = gpy_peers.optimize(model, 100_000)
    bench.show("GPy's log-likelihood at convergence", value)
    bench.ratio("Fit, over GPy's time to converge", _cylinder(bench).seconds, seconds, 0.05)


CASES = [mnist_isomap, mnist_default, oil, exact_step, cylinder, engine_gpy, gpy_cylinder]
