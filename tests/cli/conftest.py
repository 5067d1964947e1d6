import shutil

import numpy as np
import pytest


def surface(count: int, seed: int) -> tuple[np.ndarray, list[str]]:
    """A bent sheet in five columns, and which half of it each row is on."""
    random = np.random.default_rng(seed)
    u, v = random.uniform(-1, 1, (2, count))
    values = np.column_stack([2 * u, 2 * v, np.sin(3 * u), np.cos(3 * v), u * v])
    return values + random.normal(0, 0.05, values.shape), ["east" if x > 0 else "west" for x in u]


@pytest.fixture(scope="session")
def train() -> np.ndarray:
    return surface(60, 0)[0]


@pytest.fixture(scope="session")
def new() -> np.ndarray:
    return surface(20, 1)[0]


@pytest.fixture(scope="session")
def _made(tmp_path_factory, dimred, write_csv):
    folder = tmp_path_factory.mktemp("made")
    for name, (values, sides) in {"train": surface(60, 0), "new": surface(20, 1)}.items():
        write_csv(folder / f"{name}.csv", values, id=[f"{i:03}" for i in range(len(values))], label=sides)
    dimred("fit --method pca", folder / "train.csv", "-o", folder / "pca.joblib")
    return folder


@pytest.fixture(autouse=True)
def _in_own_folder(_made, tmp_path, monkeypatch):
    """Each test starts beside its own train.csv, new.csv and pca.joblib."""
    shutil.copytree(_made, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def _gplvm_file(_made, tmp_path_factory, dimred):
    path = tmp_path_factory.mktemp("gplvm") / "gplvm.joblib"
    dimred("fit --init pca --max-iters 100", _made / "train.csv", "-o", path)
    return path


@pytest.fixture
def gplvm(_gplvm_file, tmp_path) -> str:
    return shutil.copy(_gplvm_file, tmp_path) and _gplvm_file.name


@pytest.fixture(params=["pca", "gplvm"])
def model(request) -> str:
    return request.getfixturevalue("gplvm") if request.param == "gplvm" else "pca.joblib"
