"""Small fitted models for the pictures."""

import numpy as np
import pytest

from dimred_cli.models.fit import fit_model
from dimred_cli.options.settings import Settings
from dimred_cli.tables.rows import Rows

PIXELS = tuple(f"{row}x{column}" for row in range(1, 5) for column in range(1, 6))
CLASSES = ("$a$", "<b>bold</b>", "_x")


def _images(count, seed):
    """4 × 5 images of three classes, whose names would be markup to matplotlib or a browser."""
    patterns = np.random.default_rng(0).uniform(0, 200, (3, len(PIXELS)))
    kinds = np.arange(count) % 3
    values = patterns[kinds] + np.random.default_rng(seed).uniform(0, 55, (count, len(PIXELS)))
    carried = {
        "<i>kind</i>": np.array(CLASSES, object)[kinds],
        "note": np.array([f"</script><img src=x> {seed}-{row}" for row in range(count)], object),
        "depth": np.array([f"{row / 4}" for row in range(count)], object),
    }
    return Rows(values, PIXELS, carried, "<i>kind</i>", (*carried, *PIXELS))


@pytest.fixture(scope="session")
def image_rows():
    return _images(60, seed=1)


@pytest.fixture(scope="session")
def new_image_rows():
    return _images(9, seed=2)


@pytest.fixture(scope="session")
def image_pca(image_rows):
    return fit_model(image_rows, Settings(method="pca"))


@pytest.fixture(scope="session")
def image_gp(image_rows):
    return fit_model(image_rows, Settings(init="pca", max_iters=15))


@pytest.fixture
def pca_of():
    """PCA of noise, with these carried columns; the first is the label."""

    def fit(count=40, columns=4, dims=2, **carried):
        values = np.random.default_rng(0).normal(size=(count, columns))
        text = {name: np.array([str(cell) for cell in cells], object) for name, cells in carried.items()}
        rows = Rows(values, tuple(f"c{i}" for i in range(columns)), text, next(iter(text), None))
        return fit_model(rows, Settings(method="pca", dims=dims))

    return fit
