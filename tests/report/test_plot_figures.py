"""What each kind of plot draws, read back from the figure."""

import io
from dataclasses import replace

import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import to_hex

from dimred_cli.errors import DimredError
from dimred_cli.models.fit import fit_model
from dimred_cli.options.settings import Settings
from dimred_cli.report.map.coloring import NEUTRAL, PALETTE, choose_coloring
from dimred_cli.report.map.images import GAP_COLOR, image_shape, mosaic
from dimred_cli.report.map.plane import grid_points, lift, shown_axes
from dimred_cli.report.map.regions import map_coloring
from dimred_cli.report.map.shown_rows import held_rows
from dimred_cli.report.map.style import INK, render, styled
from dimred_cli.report.map.surface import leading_columns
from dimred_cli.report.plots.draw import draw
from dimred_cli.report.plots.labels import Labels
from dimred_cli.report.request import PlotOptions
from dimred_cli.tables.notation import Notation
from dimred_cli.tables.rows import Rows


def drawn(kind, *models, data=None, laid_out=False, **options):
    """The frames of a rendered plot. Laying it out takes longer than drawing it, and few tests need that."""
    with styled():
        figure = draw(
            kind, [(f"m{i}", model) for i, model in enumerate(models)], data, PlotOptions(**options)
        )
        if not laid_out:
            figure.set_layout_engine("none")
        render(figure, io.BytesIO(), "png", 30, trim=False)
    return figure.axes


def altered(model, **record):
    return replace(model, mapper=replace(model.mapper, record=replace(model.record, **record)))


def scatters(frame):
    return [marks for marks in frame.collections if isinstance(marks, PathCollection)]


def names_on(frame):
    return [text for artist in frame.artists if isinstance(artist, Labels) for text in artist.texts]


def colors_by_position(marks):
    return {
        tuple(spot): to_hex(c).upper()
        for spot, c in zip(marks.get_offsets().tolist(), marks.get_facecolors(), strict=True)
    }


def test_each_row_is_a_dot_in_its_class_color_and_each_new_row_is_outlined(image_pca, new_image_rows):
    dots, added = scatters(drawn("latent", image_pca, data=new_image_rows)[0])
    expected = {tuple(spot): PALETTE[row % 3] for row, spot in enumerate(image_pca.record.positions)}
    assert colors_by_position(dots) == expected
    np.testing.assert_allclose(added.get_offsets(), image_pca.embed(new_image_rows).positions)
    assert [to_hex(color).upper() for color in added.get_edgecolors()] == [INK]


def test_shading_is_the_models_deviation_at_each_place(image_gp, image_rows):
    (image,) = drawn("latent", image_gp)[0].images
    shade, (left, right, bottom, top) = image.get_array(), image.get_extent()
    row, column = 5, 40
    spot = [
        left + (right - left) * (column + 0.5) / shade.shape[1],
        bottom + (top - bottom) * (row + 0.5) / len(shade),
    ]
    std = image_gp.decode(Rows(np.array([spot]), ("z1", "z2")), std=True).std
    assert image.origin == "lower"
    assert shade[row, column] == pytest.approx(
        np.sqrt(np.mean(std**2) / image_rows.values.var(0).mean()), rel=0.02
    )
    assert "% of the data's" in image.axes.get_legend().texts[0].get_text()
    assert not drawn("latent", image_gp, shading=False)[0].images


def test_the_most_relevant_of_ten_dimensions_are_shown_and_the_others_follow_the_rows(pca_of):
    model = pca_of(columns=12, dims=10)
    model = altered(model, positions=model.record.positions * np.where(np.isin(range(10), (3, 7)), 50, 1))
    frame, chosen = drawn("latent", model)[0], drawn("latent", model, axes=(10, 1))[0]
    assert (frame.get_xlabel()[:3], frame.get_ylabel()[:3]) == ("z4 ", "z8 ")
    assert set(colors_by_position(scatters(chosen)[0])) == set(map(tuple, model.record.positions[:, [9, 0]]))
    lifted = lift(model, shown_axes(model), model.record.positions[:, [3, 7]]).values
    assert np.corrcoef(lifted[:, 0], model.record.positions[:, 0])[0, 1] > 0.8


def test_the_height_of_a_map_with_one_dimension_says_nothing_of_the_classes(pca_of):
    model = pca_of(count=200, dims=1, group=["a"] * 100 + ["b"] * 100)
    frame = drawn("latent", model)[0]
    heights = dict(scatters(frame)[0].get_offsets().tolist())
    assert (
        abs(np.corrcoef([heights[x] for x in model.record.positions[:, 0]], np.arange(200) < 100)[0, 1]) < 0.2
    )
    assert [text.get_text() for text in frame.get_legend().texts] == ["a", "b"]


def test_sixty_classes_have_their_own_marks_and_more_are_numbered_on_the_map(pca_of):
    names = [f"type {i}" for i in range(63)]
    frame = drawn("latent", pca_of(count=63, group=names))[0]
    legend = frame.get_legend()
    assert [text.get_text() for text in legend.texts] == [f"[{i + 1}] {name}" for i, name in enumerate(names)]
    assert len({(mark.get_color(), mark.get_marker()) for mark in legend.legend_handles}) == 60
    assert len(names_on(frame)) == 63
    assert choose_coloring(pca_of(count=207, id=[f"S{row}" for row in range(207)])).rest == "7 more"


def test_hundreds_of_classes_all_get_a_color_and_their_own_names_on_the_map(pca_of):
    frame = drawn("latent", pca_of(count=420, group=[f"t{row % 210}" for row in range(420)]))[0]
    colors = {color for marks in scatters(frame) for color in colors_by_position(marks).values()}
    assert colors == set(PALETTE) and frame.get_legend().texts[0].get_text().startswith("210 classes")
    assert len({text.get_text() for text in names_on(frame)} & {f"t{code}" for code in range(210)}) > 60


def test_clusters_color_new_rows_too_and_give_way_to_a_column_of_that_name(image_pca, new_image_rows, pca_of):
    assert map_coloring(image_pca).title == "<i>kind</i>"
    values = map_coloring(image_pca, new_image_rows, "cluster").values
    assert set(values) == {0, 1, 2} and (values.reshape(-1, 3) == values[:3]).all()
    assert map_coloring(pca_of(cluster=["a", "b"] * 20), column="cluster").classes == ("a", "b")


@pytest.mark.parametrize(
    ("form", "first", "last"),
    [
        ("{:02}/03/2004", "2004-03-01", "2004-03-12"),
        ("3/{}/2004", "2004-03-01", "2004-03-12"),
        ("{} Mar 2004", "2004-03-01", "2004-03-12"),
        ("2024-05-06T{:02}:30", "2024-05-06 01:30", "2024-05-06 12:30"),
        ("{}:30", "01:30", "12:30"),
    ],
)
def test_dates_and_times_of_day_get_a_scale(pca_of, form, first, last):
    model = pca_of(count=13, when=["NA", *map(form.format, range(1, 13))])
    assert list(choose_coloring(model).steps(2).values()) == [first, last]


def test_a_skewed_amount_uses_the_whole_scale_and_the_bar_gives_its_values(pca_of):
    amounts = np.random.default_rng(0).lognormal(3, 2, 60).round(1)
    model = pca_of(count=60, amount=amounts)
    frame = drawn("latent", model)[0]
    colors = colors_by_position(scatters(frame)[0])
    ticks = [float(label.get_text()) for label in frame.child_axes[0].get_yticklabels()]
    assert len(set(colors.values())) > 40 and (ticks[0], ticks[-1]) == (amounts.min(), amounts.max())
    middle = model.record.positions[amounts.tolist().index(ticks[3])]
    assert colors[tuple(middle)] == to_hex(colormaps["viridis"](0.5)).upper()


def test_a_wild_pixel_does_not_black_out_the_images(image_pca, new_image_rows):
    rows = replace(new_image_rows, values=np.tile(new_image_rows.values, (7, 1))[:60], carried={}, label=None)
    rows.values[0, 0] = 32000
    assert drawn("reconstruction", image_pca, data=rows, count=60)[0].images[0].get_array()[:4].mean() > 90


def test_empty_rows_are_counted_and_missing_labels_are_gray(pca_of):
    model = pca_of(group=["a", "NA"] * 20)
    positions = model.record.positions.copy()
    positions[:2] = np.nan
    frame = drawn("latent", altered(model, positions=positions))[0]
    assert colors_by_position(scatters(frame)[0])[tuple(positions[3])] == NEUTRAL
    assert "2 empty" in frame.texts[-1].get_text()
    assert np.isfinite(frame.get_xlim()).all()


def test_numbers_and_dates_get_a_scale_and_few_values_get_classes(pca_of):
    days = np.datetime64("2024-01-01") + np.arange(40).astype("timedelta64[D]")
    model = pca_of(group=[10, 2, -1, -2] * 10, size=np.arange(40) / 2, day=days)
    assert choose_coloring(model).classes == ("-2", "-1", "2", "10")
    assert choose_coloring(model, scale="continuous").values[:4].tolist() == [10, 2, -1, -2]
    assert choose_coloring(model, column="size").values[-1] == 19.5
    dated = choose_coloring(model, column="day")
    assert list(dated.steps(2).values()) == ["2024-01-01", "2024-02-09"]
    assert "reconstructed" in choose_coloring(model, column="c0").heading
    with pytest.raises(DimredError, match="did you mean 'size'"):
        choose_coloring(model, column="sizes")


def test_a_colored_column_is_read_as_its_table_spelled_it(pca_of):
    model = pca_of(size=["-", *(f"{i},5" for i in range(39))])
    coloring = choose_coloring(altered(model, notation=Notation(",", na=("-",))))
    np.testing.assert_array_equal(coloring.values[:3], [np.nan, 0.5, 1.5])


def test_class_colors_stay_apart_for_color_blind_readers():
    # Machado, Oliveira and Fernandes 2009, at full severity; distances are in Oklab.
    deficiencies = [
        [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
        [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
        [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
    ]
    cones = np.array([[0.412, 0.536, 0.051], [0.212, 0.681, 0.107], [0.088, 0.282, 0.630]])
    oklab = np.array([[0.210, 0.794, -0.004], [1.978, -2.429, 0.451], [0.026, 0.783, -0.809]])
    linear = (np.array([list(bytes.fromhex(color[1:])) for color in PALETTE]).T / 255) ** 2.2
    for matrix in deficiencies:
        seen = (oklab @ np.cbrt(cones @ np.clip(matrix @ linear, 0, 1))).T
        assert np.linalg.norm(seen[:, None] - seen, axis=-1)[np.triu_indices(len(seen), 1)].min() > 0.06


def test_a_path_follows_time_within_each_sequence_only(pca_of):
    model = pca_of(count=6, run=["a", "b"] * 3, t=[10, 1, 2, 3, 9, 2])
    model = altered(
        model, header=("run", "t"), settings=replace(model.record.settings, time="2", sequence="run")
    )
    (lines,) = [marks for marks in drawn("latent", model)[0].collections if isinstance(marks, LineCollection)]
    np.testing.assert_array_equal(
        lines.get_segments(), model.record.positions[[[2, 4], [4, 0], [1, 5], [5, 3]]]
    )


@pytest.mark.parametrize(
    ("names", "shape"),
    [
        ([f"{r}x{c}" for r in range(1, 5) for c in range(1, 7)], (4, 6)),
        ([f"pixel_{r}_{c}" for r in range(4) for c in range(4)], (4, 4)),
        ([f"pixel{i}" for i in range(25)], (5, 5)),
        ([f"{r}x{c}" for c in range(1, 7) for r in range(1, 5)], None),
        ([f"{r}x{c}" for r in range(1, 5) for c in range(1, 7)][1:], None),
        ([f"gene{i}" for i in range(25)], None),
    ],
)
def test_image_shape_comes_from_pixel_names(names, shape):
    assert image_shape(tuple(names)) == shape


def test_a_mosaic_lays_rows_out_in_reading_order_and_marks_gaps():
    picture = mosaic(np.array([[0, 1], [2, 3], [4, np.nan]]), (1, 2), 2, (0, 255))
    assert picture[..., 0].tolist() == [[0, 1, 2, 3], [4, GAP_COLOR[0], 255, 255]]


def test_reconstructed_images_sit_below_their_originals(image_pca, image_gp, new_image_rows):
    rows = new_image_rows.take(np.arange(3))
    picture = drawn("reconstruction", image_pca, image_gp, data=rows)[0].images[0].get_array()
    strips = [rows.values, *(model.reconstruct(rows)[1].mean for model in (image_pca, image_gp))]
    for line, values in enumerate(strips):
        expected = np.clip((values[1] - rows.values.min()) / np.ptp(rows.values), 0, 1) * 255
        np.testing.assert_allclose(picture[5 * line : 5 * line + 4, 6:11, 0].ravel(), expected, atol=1)


def test_other_rows_are_drawn_in_space_or_against_the_observed(pca_of):
    for columns in (3, 4):
        model = pca_of(columns=columns)
        rows = Rows(np.random.default_rng(1).normal(size=(8, columns)), model.record.columns)
        frame, mean = drawn("reconstruction", model, data=rows)[0], model.reconstruct(rows)[1].mean
        assert f"MSE {np.mean((mean - rows.values) ** 2):.4g} " in frame.texts[-1].get_text()
        if columns == 3:
            np.testing.assert_allclose(np.transpose(frame.lines[-1].get_data_3d()), mean)
        else:
            pairs = np.column_stack([rows.values.ravel(), mean.ravel()])
            np.testing.assert_allclose(
                sorted(scatters(frame)[0].get_offsets().tolist()), sorted(pairs.tolist())
            )


def test_a_linear_model_borrows_training_rows_only_if_they_are_its_own(image_pca, image_gp, image_rows):
    np.testing.assert_allclose(held_rows(image_pca, [image_gp]).values, image_rows.values)
    assert not image_pca.was_fitted_to(image_rows.take(np.arange(60)[::-1]))


def test_the_manifold_decodes_each_image_where_it_is_drawn_and_none_in_empty_space(image_gp, image_rows):
    (image,) = drawn("manifold", image_gp, count=8)[0].images
    left, right, bottom, top = image.get_extent()
    tiles = np.pad(image.get_array()[..., 0], (0, 1)).reshape(8, 5, 8, 6)[:, :4, :, :5].swapaxes(1, 2)
    tiles, centers = tiles.reshape(64, 20), grid_points(np.array([[left, right], [top, bottom]]), 8)
    blank = (tiles == 255).all(axis=1)
    mean = image_gp.decode(Rows(centers, ("z1", "z2"))).mean
    expected = np.clip((mean - image_rows.values.min()) / np.ptp(image_rows.values), 0, 1) * 255
    np.testing.assert_allclose(tiles[~blank], expected[~blank], atol=3)
    tiles_away = abs(centers[:, None] - image_gp.record.positions) / [right - left, top - bottom] * 8
    rows_inside = (tiles_away < 0.5).all(axis=2).sum(axis=1)
    assert (
        blank.sum() > 20 and not blank[rows_inside >= 3].any() and blank[tiles_away.max(2).min(1) > 2].all()
    )


def test_the_kernel_curve_falls_from_the_variance_to_nothing(image_gp):
    offsets, covariance = drawn("kernel", image_gp)[0].lines[0].get_data()
    origin = np.zeros((1, 2))
    (expected,) = image_gp.covariance(origin, np.array([[offsets[250], 0]])).values()
    assert covariance[250] == pytest.approx(expected.item(), rel=1e-5)
    assert covariance[0] < 0.02 * covariance[200]


def test_relevance_names_shared_private_and_unused_dimensions(pca_of, monkeypatch):
    model = pca_of(columns=5, dims=4)
    bars = drawn("relevance", model)[0].patches
    np.testing.assert_allclose([bar.get_height() for bar in bars], *model.relevance().values())
    views = {"_left": np.array([5, 4, 0.1, 0]), "right": np.array([0.2, 0.001, 0.3, 0.01])}
    monkeypatch.setattr(type(model), "relevance", lambda model: views)
    frame = drawn("relevance", model)[0]
    roles = [label.get_text().split() for label in frame.get_xticklabels()]
    assert roles == [
        ["z1", "shared"],
        ["z2", "private", "_left"],
        ["z3", "private", "right"],
        ["z4", "unused"],
    ]
    assert [text.get_text() for text in frame.get_legend().get_texts()][:2] == ["_left", "right"]


def test_scree_adds_up_to_everything(pca_of):
    model = pca_of(dims=4)
    frame, variances = drawn("scree", model)[0], model.record.carried_rows.values.var(axis=0)
    np.testing.assert_allclose([bar.get_height() for bar in frame.patches], variances / variances.sum())
    assert frame.lines[0].get_ydata()[-1] == pytest.approx(1)


def test_scree_draws_the_residual_variance_of_an_isomap_start(image_rows):
    model = fit_model(image_rows, Settings(init="isomap", max_iters=0))
    curve, mark = drawn("scree", model)[0].lines
    np.testing.assert_array_equal(
        curve.get_xydata().T, [range(1, 11), model.record.recipe["residual_variance"]]
    )
    np.testing.assert_array_equal(mark.get_xydata(), curve.get_xydata()[[1]])


def test_trace_and_init_show_what_the_fit_recorded(image_gp):
    record = image_gp.record
    np.testing.assert_array_equal(drawn("trace", image_gp)[0].lines[0].get_xydata(), record.trace)
    for frame, positions in zip(drawn("init", image_gp), (record.start, record.positions), strict=True):
        assert set(colors_by_position(scatters(frame)[0])) == set(map(tuple, positions))


def test_columns_whose_names_shorten_alike_each_keep_their_entry(pca_of):
    names = tuple(f"concentration of {gas} in the morning" for gas in ("CO", "NO", "O3", "SO2"))
    rows = Rows(np.random.default_rng(0).normal(size=(20, 4)), names)
    (frame,) = drawn("reconstruction", altered(pca_of(), columns=names), data=rows)
    (key,) = frame.figure.legends
    assert [mark.get_color() for mark in key.legend_handles] == list(PALETTE[:4])


def test_the_key_does_not_list_a_gap_that_is_not_drawn(pca_of):
    model = pca_of(group=["", *["a", "b", "c"] * 13])
    model.record.positions[0] = np.nan
    assert [text.get_text() for text in drawn("latent", model)[0].get_legend().texts] == ["a", "b", "c"]


@pytest.mark.parametrize("size", [None, (4, 4)])
def test_class_names_cover_no_dot_and_can_be_turned_off(image_pca, new_image_rows, size):
    frame = drawn("latent", image_pca, data=new_image_rows, size=size, laid_out=True)[0]
    frame.figure.draw_without_rendering()
    dots = frame.transData.transform(np.vstack([marks.get_offsets() for marks in scatters(frame)]))
    assert sorted(text.get_text() for text in names_on(frame)) == ["$a$", "<b>bold</b>", "_x"]
    for text in names_on(frame):
        box = text.get_bbox_patch().get_window_extent()
        assert not box.padded(3.5 * frame.figure.dpi / 72).count_contains(dots)
        assert frame.bbox.count_contains(box.corners()) == 4
    assert not names_on(drawn("latent", image_pca, names=False)[0])


def test_the_commonest_class_is_not_named_where_the_classes_are_mixed(pca_of):
    model = pca_of(count=2000, dims=2, group=["good", "good", "good", "bad"] * 500)
    lattice = grid_points(np.array([[0, 1], [0, 1]]), 23)[:500].repeat(4, axis=0)
    assert not names_on(drawn("latent", altered(model, positions=lattice))[0])


def test_panels_share_a_key_only_if_they_are_colored_alike(image_pca, image_gp, new_image_rows, pca_of):
    first, second = drawn("latent", image_pca, image_gp, data=new_image_rows)
    assert first.get_legend() is None and len(second.get_legend().texts) == 3
    assert [text.get_text() for text in first.figure.legends[0].texts][:2] == ["training", "new rows"]
    assert all(frame.get_legend() for frame in drawn("latent", image_pca, pca_of(group=["a", "b"] * 20)))
    low, high = drawn("latent", pca_of(size=np.arange(40) / 3), pca_of(size=100 + np.arange(40) / 3))
    assert not low.child_axes and high.child_axes[0].get_ylim() == (0, 113)
    assert not {*colors_by_position(scatters(low)[0]).values()} & {
        *colors_by_position(scatters(high)[0]).values()
    }


def test_principal_axes_give_their_share_of_the_variance(image_pca, image_gp, image_rows):
    share = image_pca.record.positions[:, 1].var() / image_rows.values.var(axis=0).sum()
    for kind in ("latent", "loadings", "manifold"):
        assert drawn(kind, image_pca)[0].get_ylabel() == f"z2 ({share:.1%} of the variance)"
    assert drawn("latent", image_gp, shading=False)[0].get_ylabel() == "z2"


def test_new_rows_keep_the_marker_of_their_class(pca_of):
    model = pca_of(count=44, group=[f"type {i}" for i in range(22)] * 2)
    new = Rows(np.ones((1, 4)), model.record.columns, {"group": np.array(["type 12"], object)}, "group")
    _, triangles, _, added = scatters(drawn("latent", model, data=new)[0])[:4]
    np.testing.assert_array_equal(added.get_paths()[0].vertices, triangles.get_paths()[0].vertices)


def test_a_column_map_shows_the_decoded_value_and_fades_away_from_the_rows(image_gp):
    (frame,) = drawn("columns", image_gp, columns="2x3")
    pixels, (low, high) = frame.images[0].get_array(), frame.child_axes[0].get_ylim()
    centers = grid_points(np.reshape(frame.images[0].get_extent(), (2, 2)), len(pixels))
    values = image_gp.decode(Rows(centers, ("z1", "z2"))).mean[:, 7]
    pixels = pixels.reshape(-1, 4)
    np.testing.assert_allclose(
        pixels[:, :3], colormaps["viridis"]((values - low) / (high - low))[:, :3], atol=0.02
    )
    std = image_gp.decode(Rows(centers, ("z1", "z2")), std=True).std[:, 7]
    assert pixels[std.argmin(), 3] == 1 and pixels[std.argmax(), 3] < 0.8


@pytest.mark.parametrize("dims", [1, 2, 3])
def test_columns_are_chosen_by_what_the_map_explains_whatever_their_units(mixed_rows, dims):
    model = fit_model(mixed_rows, Settings(method="pca", dims=dims))
    titles = [frame.get_title("left") for frame in drawn("columns", model)]
    assert sorted(titles) == ["length", "mass", "noise", "size"] and (dims > 1 or titles[-1] == "noise")
    category, share = drawn("columns", model, columns="size,size=big")
    assert {text.get_text() for text in category.get_legend().texts} == {"big", "small"}
    assert (share.child_axes or [share])[0].get_yticklabels()[0].get_text().endswith("%")


def test_several_models_show_the_same_columns_on_the_same_scales(image_gp, image_pca):
    frames = drawn("columns", image_gp, image_pca, count=2)
    shown = [(frame.get_title("left"), frame.child_axes[0].get_ylim()) for frame in frames]
    assert shown[:2] == shown[2:] and shown[0] != shown[1]


def test_a_near_copy_gives_way_to_another_column_but_not_to_a_faint_one():
    a, b = np.random.default_rng(0).normal(size=(2, 200))
    assert leading_columns(np.column_stack([a, 0.9 * a, 0.7 * b, 0 * a]), 2).tolist() == [0, 2]
    assert leading_columns(np.column_stack([a, 0.9 * a, 0.1 * b, 0 * a]), 2).tolist() == [0, 1]
    assert leading_columns(np.column_stack([0 * a, a]), 5).tolist() == [1]


def test_arrows_are_the_principal_axes_all_stretched_alike(pca_of):
    model = pca_of(columns=5, dims=3)
    frame = drawn("loadings", model, axes=(3, 1))[0]
    tips = np.array([text.xy for text in sorted(names_on(frame), key=lambda text: text.get_text())])
    axes = model.mapper.projector.subspace.axes[[2, 0]].T
    np.testing.assert_allclose(tips / np.linalg.norm(tips), axes / np.linalg.norm(axes), atol=1e-9)
    assert frame.get_aspect() == 1
    assert [text.get_text() for text in names_on(drawn("loadings", model, columns="c1")[0])] == ["c1"]
