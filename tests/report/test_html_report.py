"""The comparison page, opened from a local file in the system's browser."""

import base64
import io
import json
import re
import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from dimred_cli.evaluation.comparison import score_saved
from dimred_cli.evaluation.ranking import SCORES
from dimred_cli.models.fit import fit_model
from dimred_cli.monitor import Monitor
from dimred_cli.options.settings import Settings
from dimred_cli.report.html import write_report
from dimred_cli.report.pages.comparison_maps import MOST_DOTS
from dimred_cli.report.pages.verdict import meaning, verdict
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


@pytest.fixture
def page(report, browse):
    with browse(report[0], height=1600) as page:
        yield page


def embedded(path):
    """The page's data, with its arrays unpacked."""

    def unpack(found):
        if found.get("packed", "json") == "json":
            return found
        return np.frombuffer(zlib.decompress(base64.b64decode(found["base64"])), found["packed"])

    text = re.search(r'type="application/json">(.*?)</script>', path.read_text("utf-8"))[1]
    return json.loads(text, object_hook=unpack)


def row_counts(drawn):
    """How many training rows and scored rows a map has."""
    return [drawn["firstNew"], len(drawn["x"]) - drawn["firstNew"]]


def point_at(page, data, index, layer, row):
    """Move the mouse to where the page's data put a row, on the map at ``index``."""
    drawn = data["maps"][index]
    place = layer * drawn["firstNew"] + data["rowSets"][drawn["rowSets"][layer]]["numbers"].tolist().index(
        row + 1
    )
    box = page.locator(".map").nth(index).bounding_box()
    x, y = float(drawn["x"][place]), float(drawn["y"][place])
    page.mouse.move(box["x"] + x * box["width"], box["y"] + (1 - y) * box["height"])


def pixels(canvas):
    picture = base64.b64decode(canvas.evaluate("canvas => canvas.toDataURL()").partition(",")[2])
    return np.reshape(Image.open(io.BytesIO(picture)).convert("RGBA"), (-1, 4))


def test_the_page_shows_the_table_the_command_and_every_model(page, report):
    cells = comparison_cells(report[1], "mse")
    assert page.locator("td").all_text_contents() == [text for row in cells.rows for text in row]
    assert page.locator("td.best").count() == np.sum(cells.best) > 0
    assert page.text_content("#command") == COMMAND
    assert "broken failed: <script>no</script>" in page.text_content("main")
    assert page.locator(".models h3").all_text_contents() == ["1<u>gp</u>", "2pca"]
    assert page.locator(".key").first.locator("button").all_text_contents() == [
        "● $a$",
        "● <b>bold</b>",
        "● _x",
    ]
    assert page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth > 0)") == [True, True]


@pytest.mark.parametrize("layer", [0, 1])
def test_pointing_at_a_row_shows_its_text_and_image(
    page, report, image_pca, image_rows, new_image_rows, layer
):
    rows = (image_rows, new_image_rows)[layer]
    row = int(np.argmax(image_pca.embed(rows).positions[:, 0]))
    other_map = page.locator(".overlay").first
    unringed = pixels(other_map)
    point_at(page, embedded(report[0]), 1, layer, row)
    assert page.locator("#tip dt").all_text_contents() == list(rows.carried)
    assert page.locator("#tip dd").all_text_contents() == [cells[row] for cells in rows.carried.values()]
    expected = (rows.values[row] - rows.values.min()) / np.ptp(rows.values) * 255
    np.testing.assert_allclose(pixels(page.locator("#tip canvas"))[:, 0], expected, atol=16)
    assert (pixels(other_map) != unringed).any()
    page.mouse.move(0, 0)
    assert page.is_hidden("#tip") and (pixels(other_map) == unringed).all()


def test_the_keyboard_alone_moves_a_cursor_that_shows_the_nearest_row(page, report):
    data, other_map = embedded(report[0]), page.locator(".overlay").last
    unringed = pixels(other_map)
    page.focus("summary")
    for key in ("Tab", *4 * ["Shift+ArrowLeft"], "ArrowUp"):
        page.keyboard.press(key)
    drawn = data["maps"][0]
    dot = np.hypot(drawn["x"] - 0.1, drawn["y"] - 0.52).argmin()
    numbers = np.concatenate([data["rowSets"][place]["numbers"] for place in drawn["rowSets"]])
    assert page.inner_text("#tip b").split()[2] == str(numbers[dot])
    assert page.is_visible("#tip") and (pixels(other_map) != unringed).any()
    page.keyboard.press("Escape")
    assert page.is_hidden("#tip") and (pixels(other_map) == unringed).all()


def test_dots_lie_at_their_positions_and_models_share_their_rows(report, image_pca):
    data = embedded(report[0])
    assert len(data["rowSets"]) == 2
    positions = image_pca.record.positions[np.array(data["rowSets"][0]["numbers"]) - 1]
    spots = np.column_stack([data["maps"][1][axis][:60] for axis in "xy"])
    assert all(np.corrcoef(spots[:, axis], positions[:, axis])[0, 1] > 0.9999 for axis in (0, 1))


def test_a_large_model_gives_a_small_page(tmp_path, pca_of):
    model = pca_of(count=20_000, group=np.arange(20_000) % 7)
    rows = replace(
        model.record.carried_rows,
        values=np.random.default_rng(1).normal(size=(20_000, 4)),
        columns=model.record.columns,
    )
    write_report(
        tmp_path / "big.html", [{"name": "big", "mse": 1.0, "rows": len(rows)}], [model], rows, "", "mse"
    )
    assert row_counts(embedded(tmp_path / "big.html")["maps"][0]) == [MOST_DOTS, 500]
    assert (tmp_path / "big.html").stat().st_size < 280_000
    assert "5,000 of 20,000 training rows · ○ 500 of 20,000 scored" in (tmp_path / "big.html").read_text(
        "utf-8"
    )


@pytest.mark.parametrize("seen", [False, True])
def test_a_map_with_no_label_has_its_clusters_and_says_what_it_leaves_out(
    tmp_path, image_rows, new_image_rows, seen
):
    training, new = (replace(rows, carried={}, label=None) for rows in (image_rows, new_image_rows))
    model = fit_model(training, Settings(method="pca", dims=3))
    write_report(
        tmp_path / "a.html",
        [{"name": "a", "mse": 1.0, "rows": 9}],
        [model],
        training if seen else new,
        "",
        "mse",
    )
    coloring = embedded(tmp_path / "a.html")["maps"][0]["coloring"]
    assert coloring["title"] == "cluster" and set(coloring["values"]) == {0, 1, 2}
    assert "2 of 3 dimensions" in (tmp_path / "a.html").read_text("utf-8")


def test_rows_that_the_model_was_fitted_to_are_not_shown_as_new(tmp_path, image_pca, image_rows):
    results = [{"name": "refitted", "mse": 1.0, "rows": len(image_rows)}]
    write_report(tmp_path / "folds.html", results, [image_pca], image_rows, "", "mse")
    data = embedded(tmp_path / "folds.html")
    assert row_counts(data["maps"][0]) == [60, 0]
    assert not data["sheets"][0]["decoded"]


@pytest.mark.parametrize(("name", "unit"), [("a.parquet", "row"), ("a.csv", "line")])
def test_rows_are_called_as_in_their_file(tmp_path, dimred, name, unit):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("abc"))
    (frame.to_csv if unit == "line" else frame.to_parquet)(tmp_path / name, index=False)
    dimred("compare --method pca", tmp_path / name, "--report", tmp_path / "a.html")
    assert [rows["unit"] for rows in embedded(tmp_path / "a.html")["rowSets"]] == [unit, unit]


def test_plain_words_name_the_winner_and_explain_every_score(page, report):
    first, second = page.locator("td:nth-child(2)").all_text_contents()[:2]
    assert f"<u>gp</u> comes first, with a mse of {first} against {second} for pca." in page.text_content(
        "#verdict"
    )
    assert page.text_content("#ranking").startswith("mse: The mean squared error")
    assert page.locator("details dt").all_text_contents() == [
        key for key in page.locator("th").all_text_contents() if key in SCORES
    ]
    assert all(("Lower is" in meaning(key)) == (sign > 0) for key, sign in SCORES.items())
    results = [
        {"name": name, "mse": mse, "standard_error": 0.2}
        for name, mse in zip("abc", (1.0, 1.1, 2.0), strict=True)
    ]
    assert "too close" in verdict(results, "mse") and "too close" not in verdict(results[1:], "mse")
    assert "no winner" in verdict(results[:1], "mse")


def test_on_a_phone_scores_show_beside_long_names_and_a_row_is_ringed_on_other_linear_maps(
    tmp_path, browse, image_rows, new_image_rows
):
    sampled = replace(image_rows, lines=3 * np.arange(60) + 2)
    models = [fit_model(sampled, Settings(method="pca", dims=dims)) for dims in (2, 1)]
    results = [{"name": f"{'a_long_name_' * 8}{rank}", "mse": 1.0 + rank, "rows": 9} for rank in range(2)]
    write_report(tmp_path / "a.html", results, models, new_image_rows, "", "mse")
    row = int(np.argmax(models[0].record.positions[:, 1]))
    with browse(tmp_path / "a.html", 390, 1800) as page:
        name, score = (page.locator("td").nth(place).bounding_box() for place in (0, 1))
        assert name["x"] + name["width"] <= score["x"] + 1 and score["x"] + score["width"] < 390
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        unringed = pixels(page.locator(".overlay").last)
        point_at(page, embedded(tmp_path / "a.html"), 0, 0, 3 * row + 1)
        assert page.text_content("#tip b") == f"Training row on line {3 * row + 2}"
        assert (pixels(page.locator(".overlay").last) != unringed).any()
