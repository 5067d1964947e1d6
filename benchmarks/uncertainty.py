"""Error bars, odd rows and class probabilities, on rows that the model has not seen."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

from dimred_cli import GPLVM


def coverage(truth, mean, std, counted=True):
    """The share of the counted cells within 1.96 deviations: in all, and in the worst column."""
    counted = counted & (std > 0)
    hits, totals = ((np.abs(mean - truth) <= 1.96 * std) & counted).sum(0), counted.sum(0)
    return hits.sum() / totals.sum(), (hits[totals > 0] / totals[totals > 0]).min()


def table_figures(path, estimator):
    """Fit the normal rows in odd positions, standardized, and score all the others."""
    frame, rng = pd.read_csv(path), np.random.default_rng(0)
    odd, values = (frame.pop("label") != "normal").to_numpy(), frame.to_numpy(float)
    fitted = np.isin(np.arange(len(odd)), np.flatnonzero(~odd)[::2])
    values = (values - values[fitted].mean(0)) / np.where(values[fitted].std(0) > 0, values[fitted].std(0), 1)
    model, new, normal = estimator.fit(values[fitted]), values[~fitted], values[~fitted & ~odd]
    found = model.novelty(new)
    figures = {
        "AUC": roc_auc_score(odd[~fitted], found["novelty"]),
        "flagged": np.mean(found["p_value"][~odd[~fitted]] <= 0.05),
    }
    figures["cells"], figures["cells, worst column"] = coverage(normal, *model.reconstruct(normal, True))
    # Each row is used five times, so that a column has as many gaps as it has cells.
    repeated = np.tile(normal, (5, 1))
    for share, name in ((0.2, "gaps"), (0.7, "many gaps")):
        gaps = rng.random(repeated.shape) < share
        gaps[gaps.all(1)] = False
        for fill, key in ((False, name), (True, f"{name} filled")):
            back = model.reconstruct(np.where(gaps, np.nan, repeated), True, fill)
            figures[key], figures[f"{key}, worst column"] = coverage(repeated, *back, gaps)
    columns = rng.choice(np.flatnonzero(values[fitted].std(0)), len(normal))
    moved = normal + np.eye(normal.shape[1])[columns] * rng.choice([-6, 6], (len(normal), 1))
    figures["named"] = np.mean(model.novelty(moved)["odd_column"] == np.array(model.columns_)[columns])
    return figures


def odd_rows(bench):
    paths = sorted((bench.data / "odd-rows").glob("*.csv.gz"))
    means = pd.DataFrame([table_figures(path, GPLVM()) for path in paths]).mean()
    for key in ("cells", "gaps", "gaps filled", "many gaps", "many gaps filled"):
        bench.show(
            f"Coverage of {key}, distance from 95%", abs(means[key] - 0.95), "≤", 0.02, f"{means[key]:.3f}"
        )
        bench.show("In a table's worst column", means[f"{key}, worst column"], "≥", 0.88)
    bench.show("AUC", means["AUC"], "≥", 0.925)
    bench.show(
        "Normal rows at p ≤ 0.05, distance from 5%",
        abs(means["flagged"] - 0.05),
        "≤",
        0.02,
        f"{means['flagged']:.3f}",
    )
    bench.show("A cell moved by 6 deviations is named", means["named"], "≥", 0.95)


def _mnist(bench):
    train = pd.read_csv(bench.train)
    test = pd.read_csv(
        bench.made("all-test.csv", "mnist", "--split", "test", "--source", bench.data / "mnist")
    )
    return train, test


def calibration_error(probability, correct):
    """The expected calibration error, over ten bins."""
    bins = np.minimum(probability * 10, 9).astype(int)
    return np.abs(np.bincount(bins, probability - correct)).sum() / len(correct)


def mnist_bars(bench):
    train, test = _mnist(bench)
    model, test = GPLVM().fit(train), test[:2000]
    overall, worst = coverage(test[list(model.columns_)].to_numpy(), *model.reconstruct(test, True))
    bench.show(
        "Coverage of the varying pixels, distance from 95%", abs(overall - 0.95), "≤", 0.02, f"{overall:.3f}"
    )
    bench.show("In the worst pixel", worst, "≥", 0.88)


def unknown_digit(bench):
    from umap import UMAP

    train, test = _mnist(bench)
    for digit in (0, 4, 7):
        known, unknown = train[train["label"] != digit], (test["label"] == digit).to_numpy()
        found = GPLVM().fit(known).classify(test)
        refused = found["predicted"] == ""
        peer = UMAP(random_state=0).fit(known.drop(columns="label"))
        distance = (
            NearestNeighbors(n_neighbors=5)
            .fit(peer.embedding_)
            .kneighbors(peer.transform(test.drop(columns="label")))[0]
            .mean(1)
        )
        theirs = np.mean(distance[unknown] > np.quantile(distance[~unknown], 1 - refused[~unknown].mean()))
        note = f"UMAP {theirs:.3f}; false alarms {refused[~unknown].mean():.3f}"
        bench.show(
            f"Share of the unknown {digit}s refused a class", refused[unknown].mean(), ">", theirs, note
        )
        given = ~unknown & ~refused
        correct = found["predicted"][given] == test["label"].astype(str).to_numpy()[given]
        bench.show(
            "Calibration error on the others",
            calibration_error(found["probability"][given], correct),
            "≤",
            0.03,
        )


CASES = [odd_rows, mnist_bars, unknown_digit]
