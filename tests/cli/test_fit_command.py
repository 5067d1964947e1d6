import json
import signal
from pathlib import Path

import numpy as np
import pytest

from dimred_cli.models import fit as fitting
from dimred_cli.monitor import Monitor

CONTRACT = {
    *("name", "method", "kernel", "init", "dims", "engine", "solver", "device", "rows", "columns", "mse"),
    *("log_likelihood", "log_likelihood_kind", "test_log_likelihood", "hidden_mse", "neighbor_accuracy"),
    *("purity", "trustworthiness", "fit_seconds", "stopped"),
}
QUICK = "--init pca --max-iters 5"


def test_summary_of_pca_is_the_discarded_variance(dimred, train):
    run = dimred("fit --method pca --no-scale --json", stdin=Path("train.csv").read_text())
    result = run.json()
    spectrum = np.linalg.eigvalsh(np.cov(train.T, bias=True))
    assert result["mse"] == pytest.approx(spectrum[:3].sum() / 5)
    assert result["parameters"]["explained_variance_ratio"] == pytest.approx(spectrum[:2:-1] / spectrum.sum())
    assert (result["rows"], result["columns"], result["kernel"]) == (60, 5, None)
    assert result["scored_on"] == "training" and result["purity"] > 0.8 and result["neighbor_accuracy"] > 0.8
    assert "id, label" in run.err and Path("model.joblib").exists()


@pytest.mark.parametrize(
    "line", ["fit train.csv --method pca", "evaluate pca.joblib new.csv", "info pca.joblib"]
)
def test_json_and_csv_have_every_key_and_agree(dimred, line):
    result = dimred(line, "--json").json()
    Path("model.joblib").unlink(missing_ok=True)
    table = dimred(line, "--csv").table()
    assert result.keys() >= CONTRACT and list(table) == list(result)
    assert float(table["mse"][0]) == result["mse"] and table["kernel"] == [""]


def test_default_output_is_never_replaced(refused):
    Path("model.joblib").write_text("precious")
    assert "model.joblib exists" in refused("fit train.csv", status=1)
    assert Path("model.joblib").read_text() == "precious"


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("-o train.csv", 1, "also an input"),
        ("-o nowhere/m.joblib", 1, "no folder"),
        ("--embedding train.csv", 1, "also an input"),
        ("--embedding out.json", 2, ".json"),
        ("-o same --embedding same", 2, "two different outputs"),
        ("-o -", 2, "file name"),
        ("--json --csv", 2, "one of"),
        ("--dims two", 2, "whole number"),
        ("--method gplmv", 2, "'gplvm'"),
        ("--kernel rfb", 2, "'rbf'"),
        ("--method pca --kernel rbf", 2, "--kernel"),
        ("--kernal rbf", 2, "--kernel"),
        ("--jobs 2", 2, "--restarts"),
        ("--source .", 2, "mnist"),
    ],
)
def test_refusals_come_before_fitting(refused, monkeypatch, options, status, words):
    monkeypatch.setattr(fitting, "fit_model", lambda *_, **__: pytest.fail("it fitted"))
    before = sorted(Path().iterdir())
    assert words in refused(f"fit train.csv {options}", status=status)
    assert sorted(Path().iterdir()) == before


@pytest.mark.parametrize(
    "line", ["fit", "embed pca.joblib", "reconstruct pca.joblib", "evaluate pca.joblib", "compare"]
)
def test_a_terminal_is_no_source_of_data(refused, line):
    assert "no data" in refused(line)


def test_embedding_to_standard_output_moves_the_summary(dimred):
    run = dimred("fit train.csv --method pca --embedding - --json -q")
    assert run.out == dimred("embed model.joblib --training").out
    assert list(run.table()) == ["id", "label", "z1", "z2"] and json.loads(run.err)["rows"] == 60


def test_only_a_terminal_gets_color_a_bar_and_the_map(dimred):
    piped = dimred("fit train.csv --method pca -o a.joblib")
    shown = dimred("fit train.csv --method pca -o b.joblib", terminal=True)
    assert "\x1b" not in piped.out + piped.err and "east" not in piped.out
    assert "\x1b" in shown.out and "\x1b" in shown.err and "east" in shown.out
    assert dimred("fit train.csv --method pca -o c.joblib -q", terminal=True).err == ""


def test_running_out_of_memory_is_one_line(refused, monkeypatch):
    def exhaust(*_):
        raise MemoryError

    monkeypatch.setattr(fitting, "fit_model", exhaust)
    assert "out of memory" in refused("fit train.csv", status=1)


def send_during_fit(monkeypatch, *signals):
    pending = list(signals)

    def report(*_):
        while pending:
            signal.raise_signal(pending.pop())

    monkeypatch.setattr(Monitor, "report", report)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_saves_beside_the_output_and_resumes(dimred, monkeypatch, number):
    for name in ("m.joblib", "m.interrupted.joblib"):
        Path(name).write_bytes(precious := Path("pca.joblib").read_bytes())
    send_during_fit(monkeypatch, number)
    run = dimred("fit train.csv --init pca -o m.joblib", status=130)
    assert "m.interrupted-2.joblib" in run.err and not run.out
    assert Path("m.joblib").read_bytes() == Path("m.interrupted.joblib").read_bytes() == precious
    stopped = dimred("info m.interrupted-2.joblib --json").json()
    resumed = dimred("fit train.csv --resume m.interrupted-2.joblib --max-iters 30 --json").json()
    assert stopped["stopped"] == "interrupted" and resumed["log_likelihood"] > stopped["log_likelihood"]


def test_a_second_signal_aborts(dimred, monkeypatch):
    send_during_fit(monkeypatch, signal.SIGINT, signal.SIGINT)
    dimred("fit train.csv --init pca -o m.joblib", status=130)
    assert not list(Path().glob("m.*"))


def test_resume_keeps_settings_and_column_roles_and_may_replace_its_model(dimred):
    Path("train.csv").write_text(Path("train.csv").read_text().replace("id,label", "number,side"))
    first = dimred(f"fit train.csv {QUICK} --scale --keep number --label side -o m.joblib --json").json()
    again = dimred("fit train.csv --resume m.joblib -o m.joblib --max-iters 30 --json").json()
    info = dimred("info m.joblib --json").json()
    assert first["stopped"] == "max-iters" and again["log_likelihood"] > first["log_likelihood"]
    assert (info["label"], info["carried"], info["settings"]["scale"]) == ("side", ["number", "side"], True)


def test_a_time_limit_is_a_normal_end(dimred):
    assert dimred("fit train.csv --init pca --time-limit 1e-6 --json").json()["stopped"] == "time-limit"
    assert Path("model.joblib").exists()


def test_info_says_what_the_file_holds(dimred, model):
    info = dimred("info --json", model).json()
    assert info["holds_training_rows"] == (model == "gplvm.joblib")
    assert info["column_names"] == list("abcde") and info["parameters"] and "numpy" in info["versions"]
    assert ("holds its training rows" in dimred("info", model).out) == info["holds_training_rows"]


def test_names_stay_text(dimred, write_csv, train):
    write_csv("odd.csv", train, ["[bold]x", "$a$", "<b>", "\x1b[31mred", ":smile:"])
    dimred("fit odd.csv --method pca")
    assert "[bold]x, $a$, <b>, \\x1b[31mred, :smile:" in dimred("info model.joblib").out
