"""``dimred explore``, and its page in the system's browser."""

import csv
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dimred_cli.models.file import load_model, save_model
from dimred_cli.report.map.coloring import PALETTE, choose_coloring
from dimred_cli.report.pages import decoded_grid, explorer
from dimred_cli.report.pages.cells import packed_cells
from dimred_cli.report.pages.curve import Curve
from dimred_cli.report.pages.page import size_of
from dimred_cli.tables.rows import Rows

NOTES = ["=1+1", '</script><img src=x onerror="alert(1)">', 'a,"b"\nc', "-3.5", "@x", "新 $body"]
COLUMNS = ["<b>mass</b>", "=length", "noise"]
GROUPS = np.arange(90) % 3
# The first column sets group 1 apart, and the second group 2.
VALUES = (np.random.default_rng(0).normal(size=(90, 3)) + 12 * (GROUPS[:, None] == [1, 2, 3])).round(3)

WIDE = [f"m{column}" for column in range(20)]
GRADES = ["+", "++", "+/-"]
ODD_LINES = [8002, 8003, 8004, 8005, 8006]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, dimred, write_csv):
    """A GPLVM's page, with three new rows: an ordinary one with a gap, an odd one and an empty one."""
    folder = tmp_path_factory.mktemp("explorer")
    ids, labels = [f"S{row:03}" for row in range(90)], np.array(["a", "<i>b</i>", "c"])[GROUPS]
    write_csv(folder / "train.csv", VALUES, COLUMNS, id=ids, label=labels, source=np.repeat(NOTES, 15))
    new = np.array([[0, 12, np.nan], [6, 6, 40], [np.nan] * 3])
    write_csv(folder / "new.csv", new, COLUMNS, id=["gappy", "stranger", "empty"])
    dimred("fit --init pca --max-iters 30 --no-scale", folder / "train.csv", "-o", folder / "gp.joblib")
    dimred("explore --title <u>T</u>", folder / "gp.joblib", folder / "new.csv", "-o", folder / "gp.html")
    return folder


@pytest.fixture
def page(folder, browse):
    with browse(folder / "gp.html") as page:
        yield page


@pytest.fixture(scope="module")
def model(folder):
    return load_model(folder / "gp.joblib")


@pytest.fixture(scope="module")
def survey(folder, dimred, write_csv):
    """
    PCA's page of 8000 rows and 59 new ones. Line 2 has a wild cell, lines 10 to 36 are equal, and the first five new
    rows are odd in the last column.
    """
    random, numbers = np.random.default_rng(0), np.arange(8059)
    values = random.normal(size=(8059, 4)) @ random.normal(size=(4, 20)) + 0.3 * random.normal(
        size=(8059, 20)
    )
    values[:, -1] = random.normal(size=8059)
    values[8000:] *= 0.6
    values[0, 0], values[8:35], values[8000:8005, -1] = 32000, values[8], 15
    carried = {
        "kind": [f"kind {row % 70}" for row in numbers],
        "lot": [f"L{row % 300}" for row in numbers],
        "grade": [GRADES[0 if 8 <= row < 35 else row % 3] for row in numbers],
        "day": [f"{1 + row // 288:02}/03/2004" for row in numbers],
        "time": [f"2024-05-06 {8 + row % 600 // 60:02}:{row % 60:02}" for row in numbers],
        "amount": random.lognormal(3, 2, 8059).round(2),
    }
    for name, rows in (("survey", slice(8000)), ("all", slice(None))):
        some = {column: cells[rows] for column, cells in carried.items()}
        write_csv(folder / f"{name}.csv", values[rows].round(2), WIDE, **some)
    fit = "fit --method pca --label kind --categorical grade --keep amount"
    dimred(fit, folder / "survey.csv", "-o", folder / "survey.joblib")
    dimred("explore", folder / "survey.joblib", folder / "all.csv", "-o", folder / "survey.html")
    return values.round(2)


@pytest.fixture
def large(folder, survey, browse):
    with browse(folder / "survey.html") as page:
        yield page


def search(page, text):
    """Click the box, and type over what it holds."""
    page.click("#search")
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type(text)


def is_in_sight(page, selector):
    box, window = page.locator(selector).first.bounding_box(), page.viewport_size
    return (
        box["y"] >= 0
        and box["y"] + box["height"] <= window["height"]
        and box["x"] + box["width"] <= window["width"]
    )


def painted(page, layer):
    """A canvas of the map, after the next frame."""
    read = "canvas => new Promise(done => requestAnimationFrame(() => done(canvas.toDataURL())))"
    return page.locator(layer).evaluate(read)


def on_screen(page, point):
    """Where a point of the map is in the window, while all the map is in view."""
    low, high = np.transpose(page.evaluate("explorer.data.map.limits"))
    (x, y), box = (point - low) / (high - low), page.locator("#map").bounding_box()
    return float(box["x"] + x * box["width"]), float(box["y"] + (1 - y) * box["height"])


def lasso(page, points):
    """Drag a box around the points."""
    margin = 0.02 * np.ptp(page.evaluate("explorer.data.map.limits[0]"))
    (left, bottom), (right, top) = points.min(0) - margin, points.max(0) + margin
    page.click("#lasso")
    page.mouse.move(*on_screen(page, np.array([left, bottom])))
    page.mouse.down()
    for corner in [(right, bottom), (right, top), (left, top)]:
        page.mouse.move(*on_screen(page, np.array(corner)))
    page.mouse.up()


def listed(page, card):
    """The texts of a card's ranked lists, by their names, in order."""
    lines = page.eval_on_selector_all(
        f"{card} .ranked > div:not(.head)",
        "all => all.map(line => [...line.children].map(cell => cell.textContent))",
    )
    return {name: texts for name, _, *texts in lines}


def saved(page):
    """The rows that the button saves, also as saved.csv. Firefox announces no download, so its folder is watched."""
    page.click("#save")
    for _ in range(600):
        page.wait_for_timeout(50)
        if files := [
            file for file in page.downloads.iterdir() if file.suffix in ("", ".csv") and file.stat().st_size
        ]:
            break
    shutil.move(files[0], "saved.csv")
    with Path("saved.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def color_at(page, point):
    read = """([x, y]) => {
      const canvas = document.querySelector(".dots"), box = canvas.getBoundingClientRect();
      return [...canvas.getContext("2d").getImageData(x - box.left, y - box.top, 1, 1).data];
    }"""
    return page.evaluate(read, on_screen(page, point))[:3]


def test_pointing_between_rows_shows_what_the_model_decodes_there(page, model):
    centers = [model.record.positions[group == GROUPS].mean(0) for group in range(3)]
    page.mouse.move(*on_screen(page, centers[1]))
    assert "guess" not in page.text_content("#readout")
    page.mouse.move(*on_screen(page, (centers[1] + centers[2]) / 2))
    point = [float(number) for number in re.findall(r"= (-?\d+\.?\d+)", page.text_content("#place"))]
    expected, shown = (
        model.decode(Rows(np.array([point]), ("z1", "z2")), std=True),
        listed(page, "#decoded"),
    )
    means, bars = np.array([shown[name][0].split(" ± ") for name in COLUMNS], float).T
    np.testing.assert_allclose(means, expected.mean[0], atol=0.3 * expected.std.min())
    np.testing.assert_allclose(bars, 1.96 * expected.std[0], rtol=0.2)
    average = model.decode(model.record.carried_rows).mean.mean(0)
    np.testing.assert_allclose(page.evaluate("[...explorer.data.columns.average]"), average, atol=1e-4)
    unrounded = page.evaluate("[...explorer.table.grid.at(...explorer.readout.place).mean]")
    assert list(shown) == [COLUMNS[place] for place in np.argsort(-abs(unrounded - average))]
    assert page.text_content("#subject") == "No rows lie here" and "only a guess" in page.text_content("#row")


def test_search_finds_a_row_and_shows_its_text_as_text(page):
    search(page, "s016\n")
    assert page.locator("#row dd").all_text_contents()[:3] == ["S016", "<i>b</i>", NOTES[1]]
    assert [float(listed(page, "#decoded")[name][1]) for name in COLUMNS] == VALUES[16].tolist()
    page.locator("#map").hover(position={"x": 5, "y": 5})
    assert page.text_content("#row dd") == "S016"  # it is held
    assert page.text_content("h1") == "<u>T</u>" and not page.locator("img, u, b b, i i, dd i").count()
    page.keyboard.press("Escape")
    assert not page.input_value("#search") and "Held" not in page.text_content("#hint")
    search(page, "S00")
    page.click("text=Select all 10 matches")
    assert [row["id"] for row in saved(page)] == [f"S00{row}" for row in range(10)]
    search(page, "empty")
    assert "No row" in page.text_content("#matches")


def test_a_lasso_ranks_what_sets_its_rows_apart_and_saves_them(page, model, folder, dimred):
    inside = GROUPS == 1
    lasso(page, model.record.positions[inside])
    assert page.text_content("#selection h3") == "30 of 92 rows selected"
    shown = listed(page, "#selection")
    assert next(iter(shown)) == COLUMNS[0] and shown["label=<i>b</i>"] == ["100%", "0%"]
    expected = [VALUES[inside, 0].mean(), np.mean([*VALUES[~inside, 0], 0, 6])]
    np.testing.assert_allclose(np.array(shown[COLUMNS[0]], float), expected, atol=0.06)

    rows = saved(page)
    assert [row["id"] for row in rows] == [f"S{row:03}" for row in np.flatnonzero(inside)]
    assert [row["source"] for row in rows[::5]] == ["\xa0=1+1", *NOTES[1:4], "\xa0@x", NOTES[5]]
    assert {row["source_new"] for row in rows} == {"training"}
    numbers = np.array(
        [[row[name] for name in (COLUMNS[0], "\xa0=length", "noise", "z1", "z2")] for row in rows], float
    )
    np.testing.assert_array_equal(numbers[:, :3], VALUES[inside])
    np.testing.assert_allclose(numbers[:, 3:], model.record.positions[inside], atol=1e-4)
    assert dimred("embed", folder / "gp.joblib", "saved.csv").table()["id"] == [row["id"] for row in rows]
    page.keyboard.press("Escape")
    assert page.is_hidden("#selection")


def test_odd_rows_are_those_that_embed_finds_and_new_ones_are_counted_apart(large, folder, dimred):
    found = dimred("embed --novelty", folder / "survey.joblib", folder / "all.csv").numbers("p_value")[
        8000:, 0
    ]
    assert (8002 + np.flatnonzero(found < 0.01)).tolist() == ODD_LINES
    of_training = dimred("embed --novelty --training", folder / "survey.joblib").numbers("p_value")
    assert large.text_content("#marks .training button") == f"{(of_training < 0.01).sum()} odd training rows"
    assert large.is_checked(".new input") and not large.is_checked(".training input")
    count_red = """canvas => {
      const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
      return data.filter((red, i) => i % 4 === 0 && red > 190 && data[i + 1] < 40 && data[i + 3] > 250).length;
    }"""
    assert large.locator(".dots").evaluate(count_red) > 5 * 50
    large.uncheck(".new input")
    assert large.locator(".dots").evaluate(count_red) < 10
    large.click("text=5 odd new rows")
    rows = saved(large)
    assert [int(row["line"]) for row in rows] == ODD_LINES
    np.testing.assert_allclose([float(row["p_value"]) for row in rows], found[:5], rtol=1e-3)
    search(large, "8020\n")
    assert float(re.search(r"Not odd \(p = (.*?)\)", large.text_content("#row"))[1]) == pytest.approx(
        found[18], rel=0.05
    )


def test_an_odd_rows_column_comes_first_and_holding_it_lists_every_value(large, survey):
    search(large, "8002\n")
    assert large.text_content(
        "#subject"
    ) == "New row on line 8002" and "most of all in m19" in large.text_content("#row")
    shown = listed(large, "#decoded")
    assert next(iter(shown)) == "m19" and [float(shown[name][1]) for name in WIDE] == survey[8000].tolist()


def test_a_wild_cell_and_classes_like_formulas_are_saved_so_that_embed_reads_them_back(large, folder, dimred):
    search(large, "2\n")
    assert listed(large, "#decoded")["m0"][1] == "32000"
    large.click("#key >> text=/kind 0$/")
    rows = saved(large)
    assert rows[0]["m0"] == "32000" and {row["grade"] for row in rows} == {"+", "\xa0++", "\xa0+/-"}
    again, whole = (
        dimred("embed", folder / "survey.joblib", path) for path in ("saved.csv", folder / "all.csv")
    )
    places = [[row["z1"], row["z2"]] for row in rows]
    found = np.array(list(again.table().values())[-2:], float).T
    np.testing.assert_allclose(found, whole.numbers("z1", "z2")[::70], rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(np.array(places[1:], float), found[1:], atol=1e-3)


def test_the_key_names_every_class_and_gives_dates_and_skewed_amounts_a_scale(large, folder, survey):
    assert [text[2:] for text in large.locator("#key button").all_text_contents()] == [
        f"kind {i}" for i in range(70)
    ]
    keys = {}
    for name in ("day", "time", "amount", "m0"):
        large.select_option("#color", label=name)
        keys[name] = large.eval_on_selector(
            "#key .scale", "scale => [...scale.childNodes].map(end => end.textContent)"
        )
        thirds = np.histogram(large.evaluate("[...explorer.view.paint.codes]"), 3, (1, 64))[0]
        assert thirds.min() > 0.2 * len(survey)
    assert keys["day"] == ["2004-03-01", "2004-03-28"] and keys["time"] == [
        "2024-05-06 08:00",
        "2024-05-06 17:59",
    ]
    plotted = choose_coloring(load_model(folder / "survey.joblib"), column="amount").stops
    np.testing.assert_allclose(np.array(keys["amount"], float), plotted, rtol=0.03)
    assert keys["m0"][-1] == "32000"


def test_hundreds_of_classes_all_have_colors_and_can_be_picked(large):
    large.select_option("#color", label="lot")
    assert large.locator("#key button").count() == 300 and large.evaluate("explorer.view.nameBoxes.length")
    assert 0 not in large.evaluate("[...new Set(explorer.view.paint.codes)]")
    large.locator("#key button").last.click()
    assert listed(large, "#selection")["lot=L299"] == ["100%", "0%"]


def test_equal_rows_under_one_dot_are_counted_and_can_be_selected(large):
    search(large, "10\n")
    large.focus("#map")
    for _ in range(5):
        large.keyboard.press("+")
    large.keyboard.press("Enter")
    large.keyboard.press("Enter")
    assert "One of 27 rows under this dot" in large.text_content("#row")
    large.click("text=Select them")
    assert large.text_content("#selection h3") == "27 of 8,059 rows selected"


@pytest.mark.parametrize("size", [(1366, 768), (720, 800), (390, 844)])
def test_the_answer_is_in_sight_beside_a_selection(folder, model, browse, size):
    with browse(folder / "gp.html", *size) as page:
        lasso(page, model.record.positions[GROUPS == 1])
        assert is_in_sight(page, "#save") and is_in_sight(page, "#selection .track")
        page.locator("h1").scroll_into_view_if_needed()  # a phone has scrolled to the selection
        page.mouse.move(*on_screen(page, model.record.positions[0]))
        assert page.text_content("#subject").startswith("Training row")
        assert all(is_in_sight(page, part) for part in ("#map", "#subject", "#decoded .track"))
        assert page.evaluate("document.documentElement.scrollWidth") <= size[0]


def test_the_keyboard_alone_moves_a_cursor_and_holds_a_place(page):
    before = painted(page, ".overlay")
    search(page, "nothing")
    for _ in range(5):  # past the lasso and the three buttons that zoom
        page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.id") == "map"
    pictures, places = {before}, []
    for key in ("ArrowRight", "Shift+ArrowRight"):
        page.keyboard.press(key)
        pictures.add(painted(page, ".overlay"))
        places.append(float(page.text_content("#place").split()[4].rstrip(",")))
    assert len(pictures) == 3 and places[0] < places[1]
    page.keyboard.press("Enter")
    assert "Held" in page.text_content("#hint")


def test_the_page_follows_dark_mode(page, browser_name):
    if browser_name == "firefox":
        pytest.skip("Playwright cannot switch its scheme")
    light = painted(page, ".dots")
    page.emulate_media(color_scheme="dark")
    grounds = page.eval_on_selector_all(
        "body, .card, #map", "all => all.map(one => getComputedStyle(one).backgroundColor)"
    )
    dark = painted(page, ".dots")
    page.emulate_media(color_scheme="light")
    assert max(map(int, re.findall(r"\d+", str(grounds)))) < 80 and dark != light


@pytest.mark.parametrize("case", ["hidden dimensions", "tight clusters"])
def test_the_bars_cover_new_rows_as_those_of_reconstruct_do(browse, dimred, write_csv, tmp_path, case):
    random = np.random.default_rng(0)
    if case == "hidden dimensions":
        values = random.normal(size=(500, 4)) @ random.normal(size=(4, 8)) + 0.1 * random.normal(
            size=(500, 8)
        )
    else:
        peaks = 1 + 2.5 * (np.arange(500)[:, None] % 3) + 0.02 * random.normal(size=(500, 1))
        values = np.exp(-((np.arange(8) - peaks) ** 2) / 2) + 0.001 * random.normal(size=(500, 8))
    write_csv("a.csv", values[:150])
    write_csv("new.csv", values[150:])
    dimred(
        "fit a.csv -o a.joblib",
        *(
            "--method pca --dims 4" if case == "hidden dimensions" else "--init pca --no-scale --max-iters 30"
        ).split(),
    )
    dimred("explore a.joblib new.csv --no-novelty -o a.html")
    back = dimred("reconstruct a.joblib new.csv --std")
    errors = back.numbers(*"abcdefgh") - values[150:]
    missed = np.mean(abs(errors) > 1.96 * back.numbers(*(f"{name}_std" for name in "abcdefgh")))
    read = """() => explorer.table.placedRows.slice(150).map(row => {
      explorer.pointAt(null, { row });
      const lines = [...document.querySelectorAll("#decoded .ranked > :not(.head)")];
      const texts = lines.map(line => [...line.children].map(cell => cell.textContent));
      return texts.sort().map(line => line[2].split(" ± "));
    })"""
    with browse(tmp_path / "a.html") as page:
        means, bars = np.array(page.evaluate(read), float).transpose(2, 0, 1)
    assert 0.005 < np.mean(abs(means - values[150:]) > bars) < missed + 0.04


def test_any_column_colors_the_map(page, model):
    for box in page.locator("#marks input").all():
        box.uncheck()
    lowest, highest = (model.record.positions[row] for row in (VALUES[:, 0].argmin(), VALUES[:, 0].argmax()))
    np.testing.assert_allclose(color_at(page, highest), list(bytes.fromhex(PALETTE[0][1:])), atol=4)
    assert page.locator("#color option").all_text_contents() == [
        "(none)",
        "cluster",
        "id",
        "label",
        "source",
        *COLUMNS,
    ]
    page.select_option("#color", label=COLUMNS[0])
    assert color_at(page, highest)[1] > 200 > 70 > color_at(page, lowest)[1]  # viridis: yellow and purple
    assert page.text_content("#key b") == COLUMNS[0]


def test_the_wheel_zooms_about_the_pointer_and_dragging_moves_the_map(page, model):
    x, y = on_screen(page, model.record.positions[5])
    page.mouse.move(x, y)
    page.mouse.wheel(0, -800)
    page.wait_for_function("() => explorer.view.window.size < 0.2")
    page.mouse.down()
    page.mouse.move(x + (step := 40 if x < 350 else -40), y)
    page.mouse.up()
    page.mouse.move(x + step, y + 1)
    assert page.text_content("#row dd") == "S005"
    page.click("#zoom-all")
    assert page.evaluate("explorer.view.window") == {"left": 0, "bottom": 0, "size": 1}


def test_images_are_decoded_as_images(browse, dimred, image_gp, image_rows, tmp_path):
    save_model(image_gp, "gp.joblib")
    dimred("explore gp.joblib --no-novelty -o a.html")
    with browse(tmp_path / "a.html") as page:
        search(page, "4")
        page.click("#matches >> text=Training row 4")
        read = "all => all.map(c => [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data])"
        mean, _, own = np.array(page.eval_on_selector_all("#decoded canvas", read))[:, ::4]
        assert "odd" not in page.text_content("#marks")
    expected = image_gp.decode(image_gp.record.carried_rows).mean[3]
    assert np.corrcoef(mean, expected)[0, 1] > 0.995 and np.corrcoef(own, image_rows.values[3])[0, 1] > 0.99


@pytest.mark.parametrize("shuffled", [False, True])
def test_only_smooth_rows_open_as_curves(browse, dimred, write_csv, tmp_path, shuffled):
    waves, random = np.arange(400, 600, 5), np.random.default_rng(0)
    spectra = np.exp(-(((waves - random.uniform(450, 550, (50, 1))) / 40) ** 2))
    write_csv(
        "a.csv", random.permutation(spectra, axis=1) if shuffled else spectra, [f"{w}nm" for w in waves]
    )
    dimred("fit a.csv --method pca --dims 1 -o a.joblib")
    dimred("explore a.joblib -o a.html")
    with browse(tmp_path / "a.html") as page:
        assert page.text_content("#views [aria-pressed=true]") == ("Columns" if shuffled else "Curve")
        page.click("#views >> text=Curve")
        assert page.locator(".curve .place").all_text_contents() == ["400", "450", "500", "550"]
        assert page.text_content(".curve .unit") == "nm"


@pytest.mark.parametrize(
    ("form", "places", "unit"),
    [
        ("{} cm-1", np.arange(4000, 3000, -50), "cm-1"),
        ("{}", np.arange(-10, 10) / 2, ""),
        ("{:.1e}", np.arange(400, 600, 10), ""),
        ("{}mV", np.arange(-400, 0, 20), "mV"),
        ("band-{}", np.arange(20), "band"),
    ],
)
def test_a_curves_axis_comes_from_the_names_and_leaves_out_other_columns(form, places, unit):
    curve = Curve.of(dict(enumerate(["fat", *map(form.format, places), "pH 7"])))
    assert curve.data() == {"runs": [[[i + 1, place] for i, place in enumerate(places)]], "unit": unit}


def test_a_curve_breaks_where_a_stretch_is_missing_but_not_where_its_steps_grow():
    for places, lengths in (([*range(10), *range(30, 42)], [10, 12]), (2 ** np.arange(20), [20])):
        assert list(map(len, Curve.of(dict(enumerate(map(str, places)))).data()["runs"])) == lengths


def test_a_long_spectrum_keeps_a_peak_that_all_rows_share_and_its_band_stays_in_view(
    browse, dimred, write_csv, tmp_path
):
    waves, random = np.arange(3600), np.random.default_rng(0)
    spectra = random.normal(size=(30, 2)) @ [np.sin(waves / 300), np.cos(waves / 200)] * (waves < 2500) / 10
    spectra += 5 * np.exp(-(((waves - 3000) / 30) ** 2)) + 0.002 * random.normal(size=spectra.shape)
    write_csv("a.csv", spectra.round(4), [f"{wave} cm-1" for wave in waves])
    dimred("fit a.csv --method pca --no-scale -o a.joblib")
    dimred("explore a.joblib -o a.html")
    with browse(tmp_path / "a.html", 390, 844) as page:
        page.locator("#map").hover(position={"x": 3, "y": 3})
        line, band = (
            np.array(re.findall(r"[ML]([^,]+),([^MLZ]+)", page.get_attribute(f".curve .{kind}", "d")), float)
            for kind in ("mean", "band")
        )
    assert len(line) == 3600 and abs(line[:, 1].argmin() - 3000) < 3
    assert band[:, 1].min() >= 7.99 and band[:, 1].max() <= 184.01


@pytest.mark.parametrize("with_table", [False, True])
def test_a_linear_model_has_its_rows_values_only_if_given_its_table(
    browse, dimred, folder, tmp_path, with_table
):
    dimred("fit --method pca --categorical source -o pca.joblib", folder / "train.csv")
    Path("new.csv").write_text(f"{','.join(COLUMNS)},source\n0,0,0,@x\n")
    notes = dimred("explore pca.joblib -o a.html", folder / "train.csv" if with_table else "new.csv").err
    model = load_model("pca.joblib")
    positions = model.record.positions
    values = VALUES if with_table else model.decode(model.record.carried_rows).mean
    with browse(tmp_path / "a.html") as page:
        contents = page.locator("#contents li").all_text_contents()
        lasso(page, positions[GROUPS == 2])
        assert float(listed(page, "#selection")[COLUMNS[1]][0]) == pytest.approx(
            values[GROUPS == 2, 1].mean(), abs=0.1
        )
        assert sum(name.startswith("source=") for name in listed(page, "#decoded")) == 1
        assert bool(saved(page)[0]["noise"]) == with_table
        assert ("cells of 30 training rows are empty" in page.text_content("#selection")) != with_table
        page.select_option("#color", label=COLUMNS[0])
        assert ("as decoded" in page.text_content("#key b")) != with_table
    assert contents[0].startswith("the places of 90 training rows") and "; ".join(contents) in notes
    assert ("the new rows' values" in notes) == ("put the training table" in notes) != with_table


def test_counts_are_shown_by_their_own_names(browse, dimred, write_csv, tmp_path):
    rates = np.full((90, 40), 5.0)
    rates[GROUPS == 1, 7], rates[GROUPS == 2, 9] = 80, 80
    write_csv("a.csv", np.random.default_rng(0).poisson(rates), [f"gene{i}" for i in range(40)])
    dimred("fit a.csv --counts --method pca -o a.joblib")
    assert "smoothed" in dimred("explore a.joblib a.csv --color gene7 -o a.html").err
    with browse(tmp_path / "a.html") as page:
        lasso(page, load_model("a.joblib").record.positions[GROUPS == 1])
        assert next(iter(listed(page, "#selection"))) == "gene7" and "gene7" not in saved(page)[0]
    write_csv(
        "odd.csv", np.where(np.arange(40) < 30, 0, 90)[None], [f"gene{i}" for i in range(40)], id=["stray"]
    )
    dimred("explore a.joblib odd.csv -o odd.html")
    with browse(tmp_path / "odd.html") as page:
        search(page, "stray\n")
        assert "Unlike" in page.text_content("#row") and "component" not in page.text_content("#row")
    for kind in ("columns --count 2", "loadings --count 2", "latent --color gene7"):
        dimred(f"plot {kind} a.joblib --size 6x4 -o a.svg")
        assert ">gene7" in Path("a.svg").read_text("utf-8")


@pytest.mark.parametrize("name", ["vectors", "columns"])
def test_embeddings_are_shown_as_their_texts_in_named_clusters(browse, dimred, topics, tmp_path, name):
    model = topics / f"{name}.joblib"
    dimred("explore -o a.html", model, topics / f"{name}.csv")
    names = [f"{one['cluster']}: {one['name']}" for one in dimred("clusters --json", model).json()]
    positions = load_model(model).record.positions
    with browse(tmp_path / "a.html") as page:
        assert [text[2:] for text in page.locator("#key button").all_text_contents()] == names
        assert sorted(page.evaluate("explorer.view.nameBoxes.map(box => box.text)")) == names
        named = painted(page, ".overlay")
        page.click("#names")
        assert painted(page, ".overlay") != named
        search(page, "music please 1\n")
        nearest = np.argsort(np.linalg.norm(positions - positions[1], axis=1))[1:4]
        assert page.locator(".texts li").all_text_contents()[:3] == [
            f"play music please {row}" for row in nearest
        ]
        assert not re.search(r"\be\d|embedding", page.text_content("#readout"))
        assert page.locator("#views button").all_text_contents()[:1] == ["Texts"] * (name == "columns")
        page.click("#key >> text=music")
        assert "100% in cluster" in page.text_content("#selection")
        numbers = [row["cluster"] for row in saved(page)]
    assert numbers == dimred("embed --training --cluster", model).table()["cluster"][1::3]


def test_a_large_table_is_rounded_to_fit_and_rounded_cells_are_never_saved(
    browse, dimred, tmp_path, monkeypatch
):
    monkeypatch.setattr(explorer, "MOST_BYTES", 450_000)
    monkeypatch.setattr(explorer, "MOST_CLUSTERED_UNASKED", 10_000)
    values = np.random.default_rng(0).normal(size=(12_000, 5))
    values[-1, 0] = 32000
    np.save("big.npy", values)
    dimred("fit big.npy --method pca -o big.joblib")
    assert "rounded to 255 levels" in dimred("explore big.joblib big.npy --color column1 -o a.html").err
    assert Path("a.html").stat().st_size < 530_000
    with browse(tmp_path / "a.html") as page:
        for row in (11999, np.argsort(values[:, 0])[-100]):
            search(page, f"{row + 1}\n")
            shown = [float(texts[1]) for _, texts in sorted(listed(page, "#decoded").items())]
            np.testing.assert_allclose(shown, values[row], atol=0.4)
        assert "○ is this row, rounded" in page.text_content("#decoded")
        assert page.text_content("#color option:disabled") == "cluster: only with --color cluster"
        page.click(".training button")
        assert list(saved(page)[0]) == ["source", "row", "z1", "z2", "p_value"]


def test_rows_of_a_format_without_lines_are_called_rows(dimred, browse, tmp_path):
    frame = pd.DataFrame(VALUES, columns=list("abc"))
    frame.loc[6] = np.nan
    frame[:80].to_parquet("train.parquet")
    frame[80:].to_parquet("new.parquet")
    assert "nothing observed (row 7)" in dimred("fit train.parquet --method pca -o a.joblib").err
    dimred("explore a.joblib new.parquet -o a.html")
    with browse(tmp_path / "a.html") as page:
        search(page, "42\n")
        assert page.text_content("#subject") == "Training row 42"
        search(page, "7\n")
        assert page.text_content("#subject") == "New row 7"


def test_cells_and_grids_keep_to_the_room_that_they_have(monkeypatch):
    values = np.random.default_rng(0).normal(size=(2000, 10))
    found = {room: packed_cells(values, room) for room in (400_000, 70_000, 20_000, 1000)}
    assert [cells and cells["levels"] for cells in found.values()] == [None, 255, 16, None] and not found[
        1000
    ]
    assert all(size_of(cells) <= room for room, cells in found.items())
    monkeypatch.setattr(decoded_grid, "MOST_BYTES", 20_000)
    coding = decoded_grid.GridCoding.measure(values, np.ones(10), 0.001)
    assert 5000 < size_of(coding.data(coding.codes(values))["changes"]) <= 20_000


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("pca.joblib", 2, "--output"),
        ("pca.joblib -o a.png", 2, "must end in .html"),
        ("pca.joblib -o absent/a.html", 1, "no folder"),
        ("pca.joblib -o a.html --color dept", 1, "did you mean 'depth'"),
        ("pca.joblib -o a.html --axes 1,3", 2, "ends at z2"),
        ("pca.joblib -o a.html --image-shape 3x3", 1, "takes 9 columns"),
        ("pca.joblib -o a.html --delimiter ;", 2, "applies to DATA"),
        ("pca.joblib absent.csv -o a.html", 1, "absent.csv"),
    ],
)
def test_a_refusal_is_one_line_and_writes_nothing(refused, image_pca, arguments, status, message):
    save_model(image_pca, "pca.joblib")
    assert message in refused(f"explore {arguments}", status=status)
    assert [path.name for path in Path().iterdir()] == ["pca.joblib"]


def test_a_model_without_a_calibration_says_that_no_row_is_marked(dimred, image_pca):
    save_model(replace(image_pca, calibration=None), "old.joblib")
    assert "not marked" in dimred("explore old.joblib -o a.html").err


def test_twins_and_empty_rows_are_known_in_a_table_that_also_has_new_rows(dimred, write_csv):
    values = VALUES.copy()
    values[5], values[7] = values[4], np.nan
    write_csv("a.csv", values[:80], id=[f"S{row}" for row in range(80)])
    dimred("fit a.csv --method pca -o a.joblib")
    rows = Rows(values, tuple("abc"), lines=np.arange(90))
    training, new = load_model("a.joblib").training_and_new(rows)
    assert [*training.lines, *new.lines] == list(range(90)) and len(new) == 10
