"""On a machine with an NVIDIA GPU. These cases need no GPy."""

import numpy as np

from benchmarks.harness import evaluation_seconds, fit, read, step_seconds


def mnist_full(bench):
    command = ["fit", bench.full, "-o", "full.joblib", "--json"]
    runs = {"nothing compiled yet": bench.dimred(*command, cold=True), "warm": bench.warm(*command)}
    for state, ours in runs.items():
        bench.show(f"Fit, {state}, seconds", ours.seconds, "≤", 15, f"`auto` chose {ours.json['device']}")
    scores = bench.dimred("evaluate", "full.joblib", bench.test, "--json").json
    bench.show("Test MSE", scores["mse"], "≤", 1380)
    bench.show("Neighbor accuracy", scores["neighbor_accuracy"], "≥", 0.95)


def same_answers(bench):
    """The model of ``mnist_full``, applied on the GPU and then with the GPU hidden."""
    bench.dimred("embed", "full.joblib", bench.test, "--device", "gpu", "-o", "gpu.csv")
    bench.dimred("embed", "full.joblib", bench.test, "-o", "cpu.csv", environment={"JAX_PLATFORMS": "cpu"})
    apart = np.abs(read(bench.work / "gpu.csv").values - read(bench.work / "cpu.csv").values).max(1)
    bench.show(
        "Distance between the two positions of a row, in lengthscales: median", np.median(apart), "≤", 1e-4
    )
    bench.show("The largest", apart.max())


def exact_step(bench):
    model = fit(read(bench.train), solver="exact", init="tsne", max_iters=30, device="gpu")
    theirs = bench.peer("gpytorch_step", bench.train).json["seconds"]
    bench.ratio("An objective and gradient over GPyTorch's", evaluation_seconds(model, 20), theirs, 0.5)
    bench.show("A step of a fit, with the optimizer's work, seconds", step_seconds(model))


def exact_20000(bench):
    options = ["--sample", 20_000, "--solver", "exact", "--max-iters", 20]
    ours = bench.dimred("fit", bench.full, *options, "-o", "exact.joblib", "--json")
    bench.show("A fit of 20 steps, seconds", ours.seconds, note=f"training MSE {ours.json['mse']:.0f}")
    scores = bench.dimred("evaluate", "exact.joblib", bench.test, "--json")
    bench.show("Test MSE", scores.json["mse"], note=f"`evaluate` took {scores.seconds:.1f} s")


CASES = [mnist_full, same_answers, exact_step, exact_20000]
