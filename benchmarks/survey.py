"""Every method through the commands and through Python, on synthetic tables that nothing was tuned to."""

import numpy as np

from benchmarks.harness import timed
from benchmarks.scale import clusters
from dimred_cli import GPLVM, PCA

METHODS = {
    "pca": {"method": "pca"},
    "ppca": {"method": "ppca"},
    "dual-ppca": {"method": "dual-ppca"},
    "gplvm": {},
    "sparse": {"solver": "inducing"},
    "bgplvm": {"method": "bgplvm"},
    "deep": {"method": "deep"},
}


def _methods(bench, rows):
    values = np.load(clusters(bench.work / "t.npy", rows + 500, 30, seed=1))
    np.save(bench.work / "t.npy", values[:rows]), np.save(bench.work / "new.npy", values[rows:])
    for name, options in METHODS.items():
        flags = [part for option, value in options.items() for part in (f"--{option}", value)]
        commands = [
            ["fit", "t.npy", *flags, "-o", "t.joblib"],
            ["embed", "t.joblib", "new.npy", "-o", "z.csv"],
        ]
        commands += [
            ["reconstruct", "t.joblib", "z.csv", "-o", "back.csv"],
            ["evaluate", "t.joblib", "new.npy"],
        ]
        seconds = [bench.dimred(*command).seconds for command in commands]
        estimator = (PCA if name.endswith("pca") else GPLVM)(**options)
        calls = [timed(estimator.fit, values[:rows])[1], timed(estimator.transform, values[rows:])[1]]
        note = "Python: fit {:.2g}, transform {:.2g}".format(*calls)
        bench.show(f"`{name}`: fit, embed, reconstruct, evaluate, seconds", seconds, note=note)


def rows_100(bench):
    _methods(bench, 100)


def rows_2000(bench):
    _methods(bench, 2000)


def rows_60000(bench):
    _methods(bench, 60_000)


CASES = [rows_100, rows_2000, rows_60000]
