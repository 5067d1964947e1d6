"""Small fitted models for the pictures, and a browser for the pages."""

import os
import shutil
from contextlib import contextmanager
from importlib.util import find_spec

import numpy as np
import pytest

from dimred_cli.columns.classes import with_categories
from dimred_cli.models.fit import fit_model
from dimred_cli.options.settings import Settings
from dimred_cli.tables.rows import Rows

PIXELS = tuple(f"{row}x{column}" for row in range(1, 5) for column in range(1, 6))
TOPICS = ("set an alarm", "play music please", "pay my bill")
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
def image_pca(image_rows, with_all_folds):
    with with_all_folds():
        return fit_model(image_rows, Settings(method="pca"))


@pytest.fixture(scope="session")
def image_gp(image_rows):
    return fit_model(image_rows, Settings(init="pca", max_iters=15))


@pytest.fixture(scope="session")
def pca_of():
    """PCA of noise, with these carried columns; the first is the label."""

    def fit(count=40, columns=4, dims=2, **carried):
        values = np.random.default_rng(0).normal(size=(count, columns))
        text = {name: np.array([str(cell) for cell in cells], object) for name, cells in carried.items()}
        rows = Rows(values, tuple(f"c{i}" for i in range(columns)), text, next(iter(text), None))
        return fit_model(rows, Settings(method="pca", dims=dims))

    return fit


@pytest.fixture(scope="session")
def mixed_rows():
    """Columns of unlike units: two and a category follow one quantity, and the largest is noise."""
    driver, *noise = np.random.default_rng(0).normal(size=(4, 80))
    values = np.column_stack([driver + 0.1 * noise[0], (driver + 0.5 * noise[1]) / 1000, 1000 * noise[2]])
    carried = {"size": np.where(driver > 0, "big", "small").astype(object)}
    rows = Rows(values, ("mass", "length", "noise"), carried, header=("mass", "length", "noise", "size"))
    return with_categories(rows, {"size": ("big", "small")})


@pytest.fixture(scope="session")
def topics(tmp_path_factory, dimred, write_csv):
    """A folder with tables and models of three topics' embeddings: as ``vectors``, and as ``columns`` e0, e1, …"""
    folder, random = tmp_path_factory.mktemp("topics"), np.random.default_rng(0)
    values = (np.tile(random.normal(size=(3, 110)), (20, 1)) + 0.3 * random.normal(size=(60, 110))).round(3)
    texts = [f"{start} {row}" for row, start in enumerate(20 * TOPICS)]
    write_csv(folder / "vectors.csv", values[:, :0], text=texts, embedding=list(map(str, values.tolist())))
    write_csv(folder / "columns.csv", values, [f"e{place}" for place in range(110)], text=texts)
    for name in ("vectors", "columns"):
        dimred("fit --method pca", folder / f"{name}.csv", "-o", folder / f"{name}.joblib")
    return folder


@pytest.fixture(scope="session")
def browser_name():
    """``chromium`` or ``firefox``. Playwright 1.65 and later send a command that Firefox 157 lacks."""
    return os.environ.get("DIMRED_TEST_BROWSER", "chromium")


@pytest.fixture(scope="module")
def browse(browser_name, tmp_path_factory):
    """Opens a file in the system's browser, and afterwards checks that it raised no error and fetched nothing."""
    program = next(filter(None, (shutil.which(browser_name + end) for end in ("", "-browser", "-esr"))), None)
    if program is None or find_spec("playwright") is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"the browser tests need playwright, and {browser_name} on PATH")
    from playwright import sync_api as playwright

    idle, problems, fetched = [], [], []  # a new tab costs more than most tests, so tabs are used again

    def new_tab():
        page = context.new_page()
        page.downloads = options["downloads_path"]
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: message.type == "error" and problems.append(message))
        page.on("request", lambda request: fetched.append(request.url))
        return page

    @contextmanager
    def opened(path, width=1366, height=768):
        page = idle.pop() if idle else new_tab()
        problems.clear(), fetched.clear()
        page.mouse.move(0, 0)
        if page.viewport_size != (size := {"width": width, "height": height}):
            page.set_viewport_size(size)
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        yield page
        idle.append(page)
        assert not problems
        assert {url for url in fetched if not url.startswith(("data:", "blob:"))} <= {path.as_uri()}

    options = {"executable_path": program, "downloads_path": tmp_path_factory.mktemp("downloads")}
    with playwright.sync_playwright() as driver:
        if browser_name == "firefox":
            browser = driver.firefox.launch(channel="moz-firefox", **options)
        else:
            browser = driver.chromium.launch(args=["--disable-gpu", "--disable-quic"], **options)
        context = browser.new_context()
        yield opened
        browser.close()
