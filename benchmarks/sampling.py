"""New rows against held-out ones, on ordinary tables: every fourth row is held out."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture

COMPONENTS = (1, 2, 3, 4, 6, 8, 12, 16, 24)
DRAWS = 1200  # from each sampler, for each table
DISTANCE = "Distance from the training rows over that of held-out rows, in the closest table"


def split(path):
    """The training rows, and the held-out rows without gaps, which would give them away."""
    table = pd.read_csv(path)
    held = np.arange(len(table)) % 4 == 3
    return table[~held], table[held].dropna()


def encoded(rows, train):
    """The numbers, and a column of 0 and 1 for each class of each text column of the training rows."""
    return (
        pd.get_dummies(rows[train.columns])
        .reindex(columns=pd.get_dummies(train).columns, fill_value=0)
        .astype(float)
    )


def like(cells, column):
    """The cells within the column's range, and with its decimals."""
    known = column.dropna()
    decimals = next((count for count in range(10) if (known.round(count) == known).all()), 15)
    return cells.clip(known.min(), known.max()).round(decimals)


@cache
def mixture_rows(path, with_text):
    """Rows from the Gaussian mixture of standardized columns, full or diagonal, that has the best BIC."""
    train = split(path)[0]
    train = train if with_text else train.select_dtypes("number")
    cells = encoded(train, train)
    cells = cells.fillna(cells.median())
    means, deviations = cells.mean(), cells.std().replace(0, 1)
    standard = ((cells - means) / deviations).to_numpy()
    # A small ridge keeps BIC from rewarding components that collapse onto a repeated value.
    mixtures = (
        GaussianMixture(count, covariance_type=kind, reg_covar=1e-3, random_state=0).fit(standard)
        for count in COMPONENTS
        for kind in ("full", "diag")
    )
    drawn = min(mixtures, key=lambda mixture: mixture.bic(standard)).sample(DRAWS)[0]
    drawn = (
        pd.DataFrame(np.random.default_rng(0).permutation(drawn), columns=cells.columns) * deviations + means
    )
    rows = {name: like(drawn[name], train[name]) for name in train.select_dtypes("number")}
    for name in train.columns.difference(list(rows)):
        classes = np.array(sorted(train[name].dropna().unique()))
        rows[name] = classes[drawn[[f"{name}_{one}" for one in classes]].to_numpy().argmax(1)]
    return pd.DataFrame(rows)


def forest_auc(drawn, held, train):
    """How well a forest tells held-out rows from as many drawn ones, out of bag: 0.5 is chance. A mean of three."""
    found, is_real = [], np.repeat([False, True], len(held))
    for seed in range(3):
        cells = np.vstack([encoded(drawn.sample(len(held), random_state=seed), train), encoded(held, train)])
        forest = RandomForestClassifier(100, oob_score=True, random_state=seed).fit(cells, is_real)
        found.append(roc_auc_score(is_real, forest.oob_decision_function_[:, 1]))
    return np.mean(found)


def distance_ratio(drawn, held, train):
    """The median distance to the nearest training row, in standardized numbers: of drawn rows over held-out ones."""
    numbers = train.select_dtypes("number")
    numbers = numbers.loc[:, numbers.std() > 0]
    known = numbers.fillna(numbers.median()) / numbers.std()
    ours, real = (
        np.median(cdist(rows[known.columns] / numbers.std(), known).min(1)) for rows in (drawn, held)
    )
    return ours / real


def table_scores(bench, path, *options):
    """The forest's AUC for us and for the mixture, on the numbers and then on every column, and our distance ratio."""
    train, held = split(path)
    train.to_csv(bench.work / "train.csv", index=False)
    bench.dimred("fit", "train.csv", *options, "-o", "m.joblib")
    bench.dimred("sample", "m.joblib", "-n", DRAWS, "-o", "drawn.csv")
    drawn = pd.read_csv(bench.work / "drawn.csv")
    aucs = [
        forest_auc(rows, held, train if with_text else train.select_dtypes("number"))
        for with_text in (False, True)
        for rows in (drawn, mixture_rows(path, with_text))
    ]
    return *aucs, distance_ratio(drawn, held, train)


def _all_tables(bench, *options):
    """Show the forest's figures, and give each table's distance ratio."""
    paths = sorted((bench.data / "everyday").glob("*.csv"))
    *aucs, ratios = np.array([table_scores(bench, path, *options) for path in paths]).T
    for columns, ours, theirs in (("the numbers", *aucs[:2]), ("every column", *aucs[2:])):
        note = f"the mixture's is the target; lower on {(ours < theirs).sum()} of {len(paths)} tables"
        bench.show(f"A forest's mean AUC on {columns}", ours.mean(), "<", theirs.mean(), note)
    return ratios


def gplvm(bench):
    ratios = _all_tables(bench)
    bench.show(DISTANCE, ratios.min(), "≥", 1, f"median table: {np.median(ratios):.2f}")


def pca(bench):
    """A linear model keeps no rows to measure its distance from, so that has no target."""
    ratios = _all_tables(bench, "--method", "pca")
    bench.show(DISTANCE, ratios.min(), note=f"median table: {np.median(ratios):.2f}")


CASES = [gplvm, pca]
