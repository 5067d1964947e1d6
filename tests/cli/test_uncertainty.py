"""Error bars, odd rows, classes and fair scores, on rows that the model has not seen."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

from dimred_cli import GPLVM, PCA, load
from dimred_cli.models.model import Model
from dimred_cli.report.map.style import styled
from dimred_cli.report.plots.draw import draw
from dimred_cli.report.request import PlotOptions
from dimred_cli.tables.rows import Rows

pytestmark = pytest.mark.usefixtures("all_folds")

RANDOM = np.random.default_rng(0)
KINDS = np.arange(1240) % 4
CELLS = RANDOM.normal(0, 3, (4, 10))[KINDS] + RANDOM.normal(size=(1240, 10)) * np.geomspace(0.3, 2, 10)
BLOBS = pd.DataFrame(CELLS, columns=list("abcdefghij"))
LABELS = np.array(list("wxyz"))[KINDS]
TRAIN, NEW = BLOBS[:240].assign(label=LABELS[:240]), BLOBS[240:]
METHODS = [PCA(), PCA(method="ppca"), PCA(method="dual-ppca"), GPLVM(), GPLVM(method="bgplvm", max_iters=150)]


@pytest.fixture(scope="module", params=METHODS, ids=lambda estimator: estimator.method)
def fitted(request):
    return request.param.fit(TRAIN)


@pytest.mark.parametrize(("share", "fill"), [(0, False), (0.2, False), (0.2, True), (0.8, True)])
def test_error_bars_cover_every_column(fitted, share, fill):
    gaps = np.random.default_rng(1).random(NEW.shape) < share
    gaps[gaps.all(1)] = False
    mean, std = fitted.reconstruct(NEW.mask(gaps), return_std=True, fill=fill)
    covered = np.where(gaps | (share == 0), np.abs(mean - NEW) < 1.96 * std, np.nan)
    most = 0.99 if share > 0.5 else 0.985  # the bars of a row that is mostly gaps err on the wide side
    assert 0.91 < np.nanmean(covered) < most and np.nanmean(covered, 0).min() > 0.83


def test_p_values_hold_and_the_moved_cell_is_named(fitted):
    assert 0.015 < np.mean(fitted.novelty(NEW)["p_value"] <= 0.05) < 0.09
    assert np.mean(fitted.novelty()["p_value"] <= 0.05) < 0.09
    found = fitted.novelty(NEW[:100].assign(d=NEW["d"][:100] + 6 * BLOBS["d"].std()))
    assert np.mean(found["odd_column"] == "d") > 0.95 and np.median(found["p_value"]) < 0.01


def test_a_foreign_row_is_told_gets_no_class_and_is_never_more_certain(fitted, dimred):
    fitted.save("m.joblib")
    rows = pd.concat([NEW[:200], NEW[:3] + 300, NEW[:1] * np.nan]).assign(probability="mine")
    run = dimred("embed m.joblib --std --novelty --classify", stdin=rows.to_csv(index=False))
    table, std = run.table(), run.numbers("z1_std", "z2_std")
    assert "of 204 rows are unlike" in run.err and (std[200:203].min(0) >= std[:200].max(0)).all()
    assert table["predicted"][200:] == [""] * 4 and np.mean(table["predicted"][:200] == LABELS[240:440]) > 0.9
    assert set(table["probability"]) == {"mine"} and np.nanmean(run.numbers("probability_new")) > 0.9
    assert run.numbers("p_value")[200:203].max() < 1e-3 and table["odd_column"][-1] == ""
    np.testing.assert_allclose(run.numbers("novelty")[:, 0], load("m.joblib").novelty(rows)["novelty"])


def test_the_note_on_a_long_table_estimates_the_share_of_foreign_rows(dimred):
    PCA().fit(TRAIN).save("m.joblib")
    run = dimred("embed m.joblib", stdin=pd.concat([NEW, NEW, NEW + 300]).to_csv(index=False))
    share, rest = run.err.split("about ")[1].split("%", 1)
    assert 28 < float(share) < 40 and rest.startswith(" of 3,000 rows are unlike")


def test_a_long_table_in_short_chunks_is_judged_by_a_sample_of_them_all(dimred, monkeypatch):
    PCA().fit(TRAIN).save("m.joblib")
    judged, embed = [], Model.embed

    def counting(model, rows, std=False, judge=False, classify=False):
        judged.append(judge * len(rows))
        return embed(model, rows, std, judge, classify)

    monkeypatch.setattr(Model, "embed", counting)
    monkeypatch.setattr("dimred_cli.columns.roles.table.MOST_CHUNK_ROWS", 1000)
    run = dimred("embed m.joblib", stdin=pd.concat([NEW] * 8 + [NEW + 300] * 4).to_csv(index=False))
    share, rest = run.err.split("about ")[1].split("%", 1)
    assert 31 < float(share) < 37 and rest.startswith(" of 12,000 rows are unlike") and sum(judged) < 3000


@pytest.mark.parametrize("method", ["pca", "gplvm"])
def test_the_odd_row_of_the_fitted_table_is_found(dimred, method):
    table = TRAIN.copy()
    table.loc[17, ["a", "b"]] += 20
    dimred(
        f"fit --method {method} --dims {3 if method == 'pca' else 2} -o m.joblib",
        stdin=table.to_csv(index=False),
    )
    run = dimred("embed m.joblib --training --novelty --classify")
    assert run.numbers("novelty").argmax() == 17 and run.table()["predicted"][16:18] == ["w", ""]


def test_probabilities_are_honest_where_classes_overlap():
    labels = (CELLS[:, 0] + RANDOM.normal(0, 3, len(CELLS)) > CELLS[:, 0].mean()).astype(int)
    found = PCA().fit(CELLS[:600], labels[:600]).classify(CELLS[600:])
    given = found["predicted"] != ""
    assert found["probability"][given].mean() == pytest.approx(
        np.mean((found["predicted"] == labels[600:].astype(str))[given]), abs=0.06
    )


@pytest.mark.parametrize("estimator", [PCA(), GPLVM(max_iters=30)], ids=["pca", "gplvm"])
def test_constant_columns_leave_the_likelihood_alone_and_flag_a_change(estimator):
    plain = estimator.fit(TRAIN).score(NEW)
    zeros = dict.fromkeys("klmn", 0.0)
    assert estimator.fit(TRAIN.assign(**zeros)).score(NEW.assign(**zeros)) == pytest.approx(plain, abs=0.3)
    found = estimator.novelty(NEW[:20].assign(**zeros | {"m": 0.1}))
    assert found["p_value"].max() < 0.01 and set(found["odd_column"]) == {"m"}


@pytest.mark.parametrize("estimator", METHODS[1:4], ids=lambda estimator: estimator.method)
def test_no_model_beats_the_true_density(estimator):
    noise = np.random.default_rng(2).normal(size=(2240, 4))
    truth = multivariate_normal(np.zeros(4)).logpdf(noise[240:]).mean()
    assert (
        truth - 0.6
        < type(estimator)(**estimator.get_params()).fit(noise[:240]).score(noise[240:])
        < truth + 0.02
    )


@pytest.mark.slow
def test_the_density_integrates_to_one_and_chooses_the_dimensions():
    u, v = np.random.default_rng(3).uniform(-1, 1, (2, 400))
    sheet = np.column_stack([u, v, np.sin(3 * u), np.cos(3 * v), u * v]) + RANDOM.normal(0, 0.03, (400, 5))
    one, two = (GPLVM(dims, max_iters=60).fit(sheet[:240]) for dims in (1, 2))
    assert (
        two.score(sheet[240:]) > max(one.score(sheet[240:]), PCA(4).fit(sheet[:240]).score(sheet[240:])) + 0.5
    )
    line = np.full((600, 5), np.nan)
    line[:, 2] = np.linspace(-3, 3, 600)
    assert np.trapezoid(np.exp(two.score_samples(line)), line[:, 2]) == pytest.approx(1, abs=0.01)


def test_a_target_gets_a_probability_and_its_true_column_stays(dimred):
    dimred("fit --target label --max-iters 30 -o m.joblib", stdin=TRAIN.to_csv(index=False))
    run = dimred("reconstruct m.joblib", stdin=NEW[:40].assign(label="truth").to_csv(index=False))
    assert set(run.table()["label"]) == {"truth"} and run.table()["label_predicted"] == list(LABELS[240:280])
    assert run.numbers("label_probability").mean() > 0.9
    dimred("fit --max-iters 30 -o plain.joblib", stdin=TRAIN.to_csv(index=False))
    NEW.to_csv("unseen.csv", index=False)
    assert (
        "different cells"
        in dimred("compare m.joblib plain.joblib --test unseen.csv --rank-by log_likelihood", status=2).err
    )


def test_repeated_rows_stay_on_one_side_of_a_split(dimred):
    noise = pd.DataFrame(RANDOM.normal(size=(200, 5)), columns=list("abcde")).assign(
        label=RANDOM.integers(0, 2, 200)
    )
    for split in ("", "--folds 3"):
        (result,) = dimred(
            f"compare --method pca --json {split}", stdin=pd.concat([noise, noise]).to_csv(index=False)
        ).json()
        assert result["neighbor_accuracy"] < 0.7


@pytest.mark.parametrize("method", ["pca", "gplvm --max-iters 5"])
def test_saved_models_are_scored_on_rows_that_none_has_seen(dimred, refused, method):
    NEW[:120].to_csv("test.csv", index=False)
    dimred("fit --method pca -o fair.joblib", stdin=TRAIN.to_csv(index=False))
    dimred(f"fit --method {method} -o peeked.joblib", stdin=NEW[:50].to_csv(index=False))
    run = dimred("compare fair.joblib peeked.joblib --test test.csv --json")
    assert {result["rows"] for result in run.json()} == {70} and "left out 50 of the 120" in run.err
    assert "50 of the 120" in dimred("evaluate peeked.joblib test.csv").err
    assert "--score-seen" in refused(
        "compare fair.joblib peeked.joblib --test -", stdin=NEW[:50].to_csv(index=False), status=1
    )


@pytest.mark.slow
def test_a_row_with_only_a_time_is_as_certain_as_the_frames_around_it_make_it():
    time = np.arange(360)
    path = np.sin(np.outer(time / 12, [1, 1, 2, 2, 1]) + np.arange(5)) + RANDOM.normal(0, 0.05, (360, 5))
    frames = pd.DataFrame(path, columns=list("abcde"))
    model = GPLVM(time="t", max_iters=100).fit(frames[:240].assign(t=time[:240]))
    blank = np.isin(time[240:] % 12, (5, 6, 7))
    mean, std = model.reconstruct(frames[240:].mask(np.tile(blank, (5, 1)).T).assign(t=time[240:]), True)
    assert np.mean(np.abs(mean - path[240:])[blank] < 1.96 * std[blank]) > 0.85 and std[blank].mean() < 0.25


def test_the_map_rings_odd_rows(fitted):
    new = Rows(np.vstack([CELLS[240:245], CELLS[:2] + 300]), tuple("abcdefghij"))
    with styled():
        frame = draw("latent", [("m", fitted.model_)], new, PlotOptions(shading=False)).axes[0]
    assert len(frame.collections[-1].get_offsets()) == 2
    assert "2 unlike the training data" in [text.get_text() for text in frame.get_legend().get_texts()]


def test_a_model_without_classes_or_rows_enough_says_so(dimred, refused):
    dimred("fit --method pca -o few.joblib", stdin=BLOBS[:6].to_csv(index=False))
    assert "--label" in refused("embed few.joblib --training --classify")
    assert "10 rows or more" in refused("embed few.joblib --training --novelty", status=1)
