"""Made the files beside it. They stand for what users have saved, so a later format gets a folder of its own."""

import json
from pathlib import Path

import numpy as np

from dimred_cli import GPLVM, PCA

random = np.random.default_rng(0)
values = np.sin(random.uniform(-1, 1, (33, 2)) @ random.normal(size=(2, 4)) + 1) + 0.05 * random.normal(
    size=(33, 4)
)
train, new, latent = values[3:], values[:3], [[0.0, 0.0], [0.3, -0.2]]
quick = {"init": "pca", "max_iters": 100}
estimators = [PCA(method=method, scale=True) for method in ("pca", "ppca", "dual-ppca")]
estimators += [GPLVM(**quick), GPLVM(method="bgplvm", **quick), GPLVM(method="deep", layers=(3, 2), **quick)]

expected = {}
for estimator in estimators:
    estimator.fit(train, np.arange(30) % 3).save(Path(__file__).with_name(f"{estimator.method}.joblib"))
    mean, std = estimator.inverse_transform(latent, return_std=True)
    outputs = {"mean": mean, "std": std, "positions": estimator.transform(new)}
    expected[estimator.method] = {name: array.tolist() for name, array in outputs.items()}
content = {"new": new.tolist(), "latent": latent, "expected": expected}
Path(__file__).with_name("expected.json").write_text(json.dumps(content) + "\n")
