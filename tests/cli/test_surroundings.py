"""The command in a process of its own, with the streams, locales and home folders that it may be given."""

import errno
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from dimred_cli.cli import main, plot, streams

COMMAND = [sys.executable, "-m", "dimred_cli"]
posix = pytest.mark.skipif(os.name != "posix", reason="POSIX streams")


def started(line: str, **options) -> subprocess.CompletedProcess:
    piped = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run([*COMMAND, *line.split()], timeout=120, **piped | options)


def test_csv_is_utf8_in_any_locale():
    Path("pca.joblib").rename("größe重.joblib")
    run = started("info größe重.joblib --csv", env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "größe重.joblib".encode() in run.stdout


def test_the_model_is_saved_though_nobody_reads_the_notes():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as closed:
        assert started("fit train.csv --method pca", stderr=closed).returncode == 0
    assert Path("model.joblib").exists()


@posix
@pytest.mark.parametrize("closing", [">&-", "2>&-"])
def test_a_stream_that_was_never_open(closing):
    line = f"{shlex.join(COMMAND)} fit train.csv --method pca {closing}"
    run = subprocess.run(line, shell=True, capture_output=True, text=True, timeout=120)
    assert run.returncode == 0 and "dimred:" not in run.stdout and Path("model.joblib").exists()


def test_windows_has_its_own_word_for_a_closed_pipe(monkeypatch):
    writing, opening = OSError(errno.EINVAL, "Invalid"), OSError(errno.EINVAL, "Invalid", "a?.csv")
    monkeypatch.setattr(sys, "platform", "win32")
    assert streams.is_closed_pipe(writing) and not streams.is_closed_pipe(opening)
    monkeypatch.setattr(sys, "platform", "linux")
    assert not streams.is_closed_pipe(writing)


def test_an_old_windows_console_gets_no_escape_codes(dimred, monkeypatch):
    monkeypatch.setattr("rich.console.detect_legacy_windows", lambda: True)
    assert "\x1b" not in dimred("fit train.csv --method pca -q", terminal=True).out


def test_a_plot_needs_no_home_folder():
    home = Path("train.csv", "home").absolute()  # under a file, so that not even root can make it
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "MPL"))}
    run = started("plot latent pca.joblib -o map.png", env=kept | {"HOME": str(home)})
    assert (run.returncode, run.stderr) == (0, b"") and Path("map.png").exists()


@pytest.mark.parametrize("has_rows", [True, False])
def test_a_map_reads_a_pipe_but_does_not_hang_on_a_silent_one(monkeypatch, capsys, has_rows):
    reading, writing = os.pipe()
    with os.fdopen(reading) as pipe, os.fdopen(writing, "wb") as producer:
        if has_rows:
            producer.write(Path("new.csv").read_bytes())
            producer.close()
        monkeypatch.setattr(plot, "PATIENCE_SECONDS", 0)
        monkeypatch.setattr(sys, "stdin", pipe)
        assert main.run(["plot", "latent", "pca.joblib", "-o", "map.svg"]) == 0
    assert ("name - as DATA" in capsys.readouterr().err) != has_rows
    assert ("new rows" in Path("map.svg").read_text(encoding="utf-8")) == has_rows
