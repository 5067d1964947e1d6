import json
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest

from dimred_cli.cli import workers as placing
from dimred_cli.cli.common import Running
from dimred_cli.columns.roles import table as read
from dimred_cli.errors import DimredError
from dimred_cli.parallel import parallel_map

distributed = pytest.importorskip("distributed")


@contextmanager
def dask(*arguments):
    command = [sys.executable, "-m", "dask", *map(str, arguments), "--host", "127.0.0.1", "--no-dashboard"]
    with subprocess.Popen(
        [*command, "--dashboard-address", "127.0.0.1:0"], stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def running_cluster(folder, size):
    """Gives the address, the scheduler's process, and each worker's by its id."""
    file = folder / "scheduler.json"
    worker = ("worker", "--scheduler-file", file, "--nthreads", 1, "--no-nanny")
    with ExitStack() as stack:
        scheduler = stack.enter_context(dask("scheduler", "--port", 0, "--scheduler-file", file))
        processes = [stack.enter_context(dask(*worker)) for _ in range(size)]
        deadline = time.monotonic() + 120
        while not file.exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        time.sleep(0.1)
        address = json.loads(file.read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(size, timeout=120)
        yield address, scheduler, {process.pid: process for process in processes}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster"), 2) as (address, _, processes):
        yield address, processes


def test_candidates_folds_and_chunks_equal_the_local_ones(dimred, cluster, write_csv, monkeypatch):
    line = "compare train.csv --method pca --method ppca --folds 3 --json"
    there = dimred(line, "--scheduler", cluster[0]).json()
    assert [r["mse"] for r in there] == pytest.approx([r["mse"] for r in dimred(line).json()])
    monkeypatch.setattr(read, "STREAM_SLAB", 2**14)
    write_csv("long.csv", np.random.default_rng(0).normal(size=(3000, 5)))
    for line in ("embed pca.joblib long.csv", "reconstruct pca.joblib long.csv"):
        assert dimred(line, "--scheduler", cluster[0]).out == dimred(line).out


@pytest.mark.slow
def test_restarts_equal_the_local_ones(dimred, cluster):
    line = "fit train.csv --init pca --restarts 2 --max-iters 5 -o m.joblib --json"
    assert dimred(line, "--scheduler", cluster[0]).json()["mse"] == pytest.approx(dimred(line).json()["mse"])


def test_killing_the_worker_that_holds_the_data_loses_nothing(cluster):
    address, processes = cluster

    def work(shared, item):
        import os
        import time

        time.sleep(0.05)
        return shared[item], os.getpid()

    shared, answers = np.arange(100_000.0) ** 2, []
    with placing.workers(Running(scheduler=address)):
        for answer in parallel_map(work, shared, iter(range(24))):
            answers.append(answer)
            if len(answers) == 1:
                processes[answer[1]].kill()
    assert [value for value, _ in answers] == list(shared[:24]) and {answers[0][1], answers[-1][1]} == set(
        processes
    )


def test_a_silent_scheduler_is_a_clear_error(refused, monkeypatch):
    monkeypatch.setattr(placing, "PATIENCE_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert address in refused("embed pca.joblib new.csv -o out.csv --scheduler", address, status=1)
    assert not Path("out.csv").exists()


def test_a_task_that_kills_its_workers_is_an_error(tmp_path, monkeypatch):
    def work(shared, item):
        import os

        os._exit(1)

    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    with (
        running_cluster(tmp_path, 1) as (address, _, _),
        pytest.raises(DimredError, match="kept dying"),
        placing.workers(Running(scheduler=address)),
    ):
        list(parallel_map(work, None, [1]))


def test_losing_the_scheduler_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(placing, "PATIENCE_SECONDS", 2)
    with (
        running_cluster(tmp_path, 1) as (address, scheduler, _),
        pytest.raises(DimredError, match="lost the Dask scheduler"),
        placing.workers(Running(scheduler=address)),
    ):
        for _ in parallel_map(lambda shared, item: item, None, iter(range(1000))):
            scheduler.kill()
