"""The Python interface, as scikit-learn and its users hold it."""

import logging
import pickle
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import dimred_cli
from dimred_cli import GPLVM, PCA, load
from dimred_cli.errors import DimredError, UsageError
from dimred_cli.options.settings import Settings

RANDOM = np.random.default_rng(0)
CLASSES = np.arange(60) % 3
HIDDEN = 4 * np.eye(3)[CLASSES] + 0.5 * RANDOM.normal(size=(60, 3))
VALUES = HIDDEN @ RANDOM.normal(size=(3, 6)) + 0.1 * RANDOM.normal(size=(60, 6))
FRAME = pd.DataFrame(VALUES, columns=list("abcdef"), index=np.arange(60) + 100)


@estimator_checks.parametrize_with_checks(
    [PCA(), PCA(1, method="ppca"), PCA(1, method="dual-ppca", scale=True), GPLVM(init="pca", max_iters=20)]
)
def test_the_contract(estimator, check, request):
    if "check_methods" not in request.node.name:  # only these call a method that needs the calibration
        request.getfixturevalue("uncalibrated")
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
    ],
)
def test_output_names_keep_the_contract(check):
    getattr(estimator_checks, check)("PCA", PCA())


def test_every_setting_is_a_parameter():
    assert {*GPLVM().get_params(), *PCA().get_params()} == {
        *vars(Settings()),
        "categorical",
        "matrix",
        "allow_absent",
        "n_components",
        "random_state",
    }


def test_scikit_learns_names_stand_for_ours_and_win():
    assert PCA(n_components=3).fit(VALUES).n_components_ == 3
    assert clone(PCA(2)).set_params(n_components=1).fit(VALUES).n_components_ == 1
    for theirs, ours in ((0.9, {"variance": 0.9}), ("mle", {"dims": "auto"})):
        assert PCA(n_components=theirs).fit(VALUES).n_components_ == PCA(**ours).fit(VALUES).n_components_

    quick = {"init": "random", "max_iters": 0}
    theirs = GPLVM(n_components=2, random_state=7, **quick).fit(VALUES)
    assert theirs.get_params()["dims"] is None and theirs.settings_.seed == 7
    np.testing.assert_array_equal(theirs.embedding_, GPLVM(2, seed=7, **quick).fit(VALUES).embedding_)
    seeds = {PCA(random_state=np.random.RandomState(seed)).fit(VALUES).settings_.seed for seed in (1, 1, 2)}
    assert len(seeds) == 2


@pytest.mark.parametrize("wrong", [{"n_components": 0.5}, {"n_components": True}, {"random_state": -1}])
def test_a_wrong_value_under_scikit_learns_name_is_refused_by_that_name(wrong):
    with pytest.raises(UsageError, match=next(iter(wrong))):
        GPLVM(**wrong).fit(VALUES)


def test_importing_the_package_imports_nothing_heavy():
    script = "import sys, dimred_cli; print([m for m in ('numpy', 'importlib.metadata') if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
    assert dimred_cli.__version__[0].isdigit()


def test_a_search_by_likelihood_finds_the_rank():
    search = GridSearchCV(PCA(method="ppca"), {"dims": np.arange(1, 6)}).fit(VALUES)
    assert search.best_params_ == {"dims": 3}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_are_matched_by_name_and_their_text_is_carried(frame):
    extra = {"id": np.arange(60) * 1e6, "name": [f"r{i}" for i in range(60)], "Class": CLASSES * 1.0}
    table = frame({**extra, **{name: FRAME[name].to_numpy() for name in FRAME}})
    pca, expected = PCA().fit(table), PCA().fit_transform(VALUES)
    assert pca.columns_ == tuple("abcdef")
    assert pca.model_.record.labels[:3].tolist() == ["0", "1", "2"]
    for given in (table, table[list("fedcba")], VALUES):
        np.testing.assert_allclose(pca.transform(given), expected)
    with pytest.raises(DimredError, match=r"lacks 1 column .*: f"):
        pca.transform(table[list("abcde")])


def test_a_measurement_spoiled_by_text_is_not_carried_in_silence():
    spoiled = FRAME.astype({"b": object})
    spoiled.loc[105, "b"] = "n.d."
    with pytest.raises(DimredError, match=r"'b'.*'n\.d\.'"):
        PCA().fit(spoiled)


def test_gaps_an_empty_row_and_an_empty_column():
    gappy = FRAME.astype("Float64").mask(RANDOM.random(FRAME.shape) < 0.1)
    gappy["c"], gappy.loc[100] = np.nan, np.nan
    pca = PCA(3).fit(gappy)
    filled, std = pca.reconstruct(gappy, return_std=True, fill=True)
    seen = gappy.notna().to_numpy()
    np.testing.assert_array_equal(filled[seen], VALUES[seen])
    assert not std[seen].any()
    assert np.isnan(filled[0]).all()
    assert np.isnan(filled[:, 2]).all()
    assert np.nanmean(np.abs(filled - VALUES)[~seen]) < 0.5
    assert np.isfinite(pca.score(gappy))


def test_options_that_cannot_apply_are_refused():
    for estimator in (PCA(method="gplvm"), GPLVM(method="pca"), PCA(2, variance=0.9), GPLVM(target=[3])):
        with pytest.raises(UsageError):
            estimator.fit(VALUES)


@pytest.fixture(
    scope="module", params=[PCA(variance=0.7), GPLVM(init="pca", max_iters=30)], ids=["pca", "gplvm"]
)
def fitted(request):
    return clone(request.param).fit(FRAME, CLASSES)


def test_saving_and_pickling_keep_the_answers(fitted, tmp_path):
    fitted.save(tmp_path / "model.joblib")
    position, std = fitted.transform(FRAME, return_std=True)
    assert (std > 0).all()
    for copy in (load(tmp_path / "model.joblib"), pickle.loads(pickle.dumps(fitted))):
        assert type(copy) is type(fitted)
        np.testing.assert_allclose(copy.transform(FRAME), position)
        np.testing.assert_allclose(
            copy.inverse_transform(position, True), fitted.inverse_transform(position, True)
        )
        assert copy.score(FRAME) == pytest.approx(fitted.score(FRAME))
        assert clone(copy).fit(FRAME).embedding_.shape == fitted.embedding_.shape


def test_the_commands_fit_the_same_model(fitted, dimred, tmp_path):
    flags = (
        "--method pca --variance 0.7 --no-scale" if isinstance(fitted, PCA) else "--init pca --max-iters 30"
    )
    dimred(f"fit {flags} -o", tmp_path / "model.joblib", stdin=FRAME.to_csv(index=False))
    np.testing.assert_allclose(load(tmp_path / "model.joblib").embedding_, fitted.embedding_)


def test_pipeline_with_frames_out(fitted):
    reducer = make_pipeline(StandardScaler(), clone(fitted)).set_output(transform="pandas")
    assert make_pipeline(reducer, KNeighborsClassifier()).fit(FRAME, CLASSES).score(FRAME, CLASSES) > 0.95
    positions = reducer.transform(FRAME)
    assert list(positions) == ["z1", "z2"]
    assert positions.index.equals(FRAME.index)
    assert np.mean((reducer.inverse_transform(positions) - VALUES) ** 2) < 0.1 * VALUES.var()


def test_targets_are_predicted_and_never_looked_at():
    table = FRAME.assign(kind=np.array(list("xyz"))[CLASSES], size=HIDDEN[:, 0])
    model = GPLVM(init="pca", max_iters=30, target=["kind", "size"]).fit(table)
    targets, std = model.predict_targets(VALUES, return_std=True)
    assert np.mean(targets["kind"] == table["kind"]) > 0.95
    assert np.mean(np.abs(targets["size"] - HIDDEN[:, 0]) < 2 * std["size"]) > 0.85
    np.testing.assert_array_equal(model.transform(table.assign(kind="x")), model.transform(FRAME))


def test_one_view_predicts_the_other():
    model = GPLVM(init="pca", max_iters=30, view={"left": list("abc"), "right": "4-6"}).fit(FRAME)
    error = model.reconstruct(FRAME[list("abc")])[:, 3:] - VALUES[:, 3:]
    assert np.mean(error**2) < 0.3 * VALUES[:, 3:].var(axis=0).mean()


def test_observed_inputs_come_from_an_array():
    table = np.column_stack(
        [np.linspace(0, 6, 60), np.sin(np.linspace(0, 6, 60)) + 0.05 * RANDOM.normal(size=60)]
    )
    model = GPLVM(0, inputs="1", max_iters=30).fit(table)
    np.testing.assert_allclose(model.reconstruct([[1.0, np.nan]]), [[np.sin(1)]], atol=0.1)
    np.testing.assert_allclose(model.inverse_transform([[1.0]]), [[np.sin(1)]], atol=0.1)


@pytest.mark.slow
def test_dates_serve_as_times():
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(60), "D")
    options = {"init": "pca", "max_iters": 5, "time": "when"}
    dated, counted = (GPLVM(**options).fit(FRAME.assign(when=when)) for when in (dates, np.arange(60)))
    np.testing.assert_allclose(dated.embedding_, counted.embedding_, atol=1e-6)


@pytest.fixture
def ctrl_c_heard():
    """A shell starts a background job with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("ctrl_c_heard")
def test_ctrl_c_inside_a_lapack_call_is_a_keyboard_interrupt(monkeypatch, caplog):
    from scipy.linalg import lapack

    usual, find = signal.getsignal(signal.SIGINT), lapack.get_lapack_funcs

    def interrupted(names, *arguments):
        if "potri" in names:
            signal.raise_signal(signal.SIGINT)
        return find(names, *arguments)

    monkeypatch.setattr(lapack, "get_lapack_funcs", interrupted)
    estimator = GPLVM(init="pca", max_iters=30)
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(VALUES)
    assert not hasattr(estimator, "model_")
    assert not caplog.records
    assert signal.getsignal(signal.SIGINT) is usual
    assert logging.getLogger().isEnabledFor(logging.ERROR)


def test_columns_that_a_frame_holds_in_unusual_types():
    days = pd.date_range("2024-01-01", periods=60).date
    table = FRAME.astype({"a": pd.SparseDtype(float, 0), "b": object}).assign(day=days)
    table.loc[100, "b"] = pd.NA
    expected = VALUES.copy()
    expected[0, 1] = np.nan
    pca = PCA().fit(table)
    assert pca.columns_ == tuple("abcdef")
    np.testing.assert_allclose(pca.embedding_, PCA().fit(expected).embedding_)


def test_masked_cells_are_gaps():
    masked = np.ma.masked_greater(np.where(VALUES > 4, 1e9, VALUES), 1e8)
    np.testing.assert_allclose(PCA().fit(masked).embedding_, PCA().fit(masked.filled(np.nan)).embedding_)


def test_a_missing_label_is_no_class():
    labels = pd.Series(["x", None, "y"] * 20, dtype="string")
    for y in (labels, labels.to_frame(), pl.Series(["x", None, "y"] * 20), ["x", np.nan, "y"] * 20):
        assert PCA().fit(VALUES, y).model_.record.labels[:3].tolist() == ["x", "", "y"]


def test_names_that_are_only_partly_text_are_refused():
    with pytest.raises(DimredError, match="all be text"):
        PCA().fit(FRAME.rename(columns={"a": 0, "b": "id"}))


def test_named_positions_are_not_read_by_place():
    with pytest.raises(DimredError, match=r"lacks 1 column .*: z1"):
        PCA().fit(VALUES).inverse_transform(pd.DataFrame({"z2": [1.0], "z3": [0.0]}))


@pytest.mark.parametrize(
    "options",
    [
        {"scale": "no"},
        {"center": None},
        {"seed": None},
        {"method": None},
        {"time_limit": "5"},
        {"kernel": 3},
        {"init": VALUES[:, :2]},
        {"dims": np.arange(2)},
        {"method": "deep", "layers": 3},
        {"view": [1, 2]},
    ],
)
def test_an_option_of_the_wrong_type_is_refused_by_name(options):
    with pytest.raises(UsageError, match=list(options)[-1]) as raised:
        GPLVM(**options).fit(VALUES)
    assert "\n" not in str(raised.value)


def test_a_frame_and_its_csv_get_the_same_roles(dimred, tmp_path):
    table = FRAME.assign(
        flag=CLASSES > 0, coded=pd.Categorical(CLASSES), spelled=VALUES[:, 0].round(2).astype(str), words="w"
    )
    table.insert(0, "Unnamed: 0", np.arange(60))
    dimred("fit --method pca --no-scale -o", tmp_path / "model.joblib", stdin=table.to_csv(index=False))
    from_csv, from_frame = load(tmp_path / "model.joblib"), PCA().fit(table)
    assert from_frame.columns_ == from_csv.columns_ == (*"abcdef", "flag", "coded", "spelled")
    np.testing.assert_allclose(from_frame.embedding_, from_csv.embedding_)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, csr_array])
def test_an_infinite_cell_is_refused_with_its_place(form):
    values = VALUES.copy()
    values[4, 2] = -np.inf
    for call in (PCA().fit, PCA().fit(VALUES).transform):
        with pytest.raises(DimredError, match="row 5, column 'column3': '-inf' is not a finite number"):
            call(form(values))
