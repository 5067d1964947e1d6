"""The comparison page, opened from a local file in the system's Chromium."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from dimred_cli.report.html_maps import MOST_DOTS

from dimred_cli.evaluation.comparison import score_saved
from dimred_cli.monitor import Monitor
from dimred_cli.report.html import write_report
from dimred_cli.report.summary import comparison_cells

COMMAND = "dimred compare '<b>$data</b>.csv' --report report.html"


@pytest.fixture(scope="module")
def report(tmp_path_factory, image_gp, image_pca, new_image_rows):
    models = {"<u>gp</u>": image_gp, "pca": image_pca}
    outcomes = score_saved(models, new_image_rows, 0, Monitor())
    results = [outcome.scored("test") for outcome in outcomes]
    results.append({"name": "broken", "error": "<script>no</script>"})
    path = tmp_path_factory.mktemp("report") / "report.html"
    write_report(path, results, [*models.values(), None], new_image_rows, COMMAND, "mse")
    return path, results


@pytest.fixture(scope="module")
def page(report):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
        page = browser.new_page(offline=True, viewport={"width": 1300, "height": 1400})
        problems, fetched = [], []
        page.on("pageerror", problems.append)
        page.on("console", lambda message: message.type == "error" and problems.append(message))
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(report[0].as_uri())
        page.wait_for_selector("body[data-ready]")
        yield page
        browser.close()
    assert not problems
    assert [url for url in fetched if not url.startswith("data:")] == [report[0].as_uri()]


def embedded(path):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', path.read_text("utf-8"))[1])


def point_at(page, index, layer, row):
    """Move the mouse to where the page's data put a row, on the map at ``index``."""
    data = json.loads(page.text_content("#data"))
    drawn = data["maps"][index]
    numbers = data["row_sets"][drawn["layers"][layer]["rows"]]["numbers"]
    x, y = np.divide(drawn["layers"][layer]["spots"][numbers.index(row + 1)], drawn["frame"])
    box = page.locator(".map canvas:first-child").nth(index).bounding_box()
    page.mouse.move(box["x"] + x * box["width"], box["y"] + (1 - y) * box["height"])


def pixels(canvas):
    read = "c => Array.from(c.getContext('2d').getImageData(0, 0, c.width, c.height).data)"
    return np.reshape(canvas.evaluate(read), (-1, 4))


def test_the_page_shows_the_table_the_command_and_every_model(page, report):
    cells = comparison_cells(report[1], "mse")
    assert page.locator("td").all_text_contents() == [text for row in cells.rows for text in row]
    assert page.locator("td.best").count() == np.sum(cells.best) > 0
    assert page.text_content("#command") == COMMAND
    assert "broken failed: <script>no</script>" in page.text_content("main")
    assert page.locator("h3").all_text_contents() == ["1<u>gp</u>", "2pca"]
    assert page.locator(".key").first.locator("span").all_text_contents() == [
        "● $a$",
        "● <b>bold</b>",
        "● _x",
    ]
    assert page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth > 0)") == [True, True]


@pytest.mark.parametrize("layer", [0, 1])
def test_pointing_at_a_row_shows_its_text_and_image(page, image_pca, image_rows, new_image_rows, layer):
    rows = (image_rows, new_image_rows)[layer]
    row = int(np.argmax(image_pca.embed(rows).position[:, 0]))
    point_at(page, 1, layer, row)
    assert page.locator("#tip dt").all_text_contents() == list(rows.carried)
    assert page.locator("#tip dd").all_text_contents() == [cells[row] for cells in rows.carried.values()]
    expected = (rows.values[row] - rows.values.min()) / np.ptp(rows.values) * 255
    np.testing.assert_allclose(pixels(page.locator("#tip canvas"))[:, 0], expected, atol=16)
    ringed = "c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.some(Boolean)"
    other_map = page.locator(".map canvas:last-child").first
    assert other_map.evaluate(ringed)
    page.mouse.move(0, 0)
    assert page.is_hidden("#tip") and not other_map.evaluate(ringed)


def test_dots_lie_at_their_positions_and_models_share_their_rows(report, image_pca):
    data = embedded(report[0])
    assert len(data["row_sets"]) == 2
    positions = image_pca.record.positions[np.array(data["row_sets"][0]["numbers"]) - 1]
    spots = np.array(data["maps"][1]["layers"][0]["spots"])
    assert all(np.corrcoef(spots[:, axis], positions[:, axis])[0, 1] > 0.9999 for axis in (0, 1))


def test_a_large_model_gives_a_small_page(tmp_path, pca_of):
    model = pca_of(count=60_000, group=np.arange(60_000) % 7)
    rows = replace(
        model.record.carried_rows,
        values=np.random.default_rng(1).normal(size=(60_000, 4)),
        columns=model.record.columns,
    )
    write_report(
        tmp_path / "big.html", [{"name": "big", "mse": 1.0, "rows": len(rows)}], [model], rows, "", "mse"
    )
    assert [len(layer["spots"]) for layer in embedded(tmp_path / "big.html")["maps"][0]["layers"]] == [
        MOST_DOTS,
        500,
    ]
    assert (tmp_path / "big.html").stat().st_size < 500_000


def test_rows_that_the_model_was_fitted_to_are_not_shown_as_new(tmp_path, image_pca, image_rows):
    results = [{"name": "refitted", "mse": 1.0, "rows": len(image_rows)}]
    write_report(tmp_path / "folds.html", results, [image_pca], image_rows, "", "mse")
    data = embedded(tmp_path / "folds.html")
    assert [len(layer["spots"]) for layer in data["maps"][0]["layers"]] == [60, 0]
    assert not data["row_sets"][0]["sheet"]["decoded"]
