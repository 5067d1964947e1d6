"""A table larger than the memory allowed: a fit on a streamed sample, then every row placed on a Dask cluster."""

import sys
from contextlib import contextmanager

import numpy as np
import polars as pl
from distributed import LocalCluster

from benchmarks.scale import clusters

COLUMNS, SAMPLE = 50, 5000
SMALL, LARGE = 1_000_000, 4_000_000  # rows of Parquet; CSV has a quarter as many
BLOCK = 50_000  # rows that are made, and then repeated
LIMIT = 1.5e9  # bytes of address space, which is less than the large table's cells as float64
FLAT = 1.2  # the most that peak memory may grow with four times the rows
WORKERS = 2


def _table(bench, rows, suffix="parquet"):
    """A file of this many rows, written once."""
    path = bench.work / f"rows{rows}.{suffix}"
    if not path.exists():
        block = pl.DataFrame(np.load(clusters(bench.work / "block.npy", BLOCK, COLUMNS)))
        table = pl.concat([block.lazy()] * (rows // BLOCK))
        if suffix == "csv":
            table.sink_csv(path, float_precision=4)
        else:
            table.sink_parquet(path, row_group_size=BLOCK)
    return path


def _fit(table, *options):
    return "fit", table, "--sample", SAMPLE, "-o", "sampled.joblib", *options


def _show_growth(bench, name, small, large):
    note = f"{large.gigabytes:.3f} GB against {small.gigabytes:.3f} GB"
    bench.show(f"{name}, peak memory at 4 times the rows", large.gigabytes / small.gigabytes, "≤", FLAT, note)


@contextmanager
def _cluster():
    """The address of a cluster on this machine."""
    with LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address="127.0.0.1:0",
    ) as cluster:
        yield cluster.scheduler_address


def sampled_fit(bench):
    for suffix, fewer in (("csv", 4), ("parquet", 1)):
        tables = [_table(bench, rows // fewer, suffix) for rows in (SMALL, LARGE)]
        small, large = (bench.dimred(*_fit(table, "--method", "pca")) for table in tables)
        _show_growth(bench, f"Sampled fit from {suffix}", small, large)
        note = f"{LARGE // fewer:,} rows in {tables[1].stat().st_size / 1e9:.2f} GB"
        bench.show("Its seconds", large.seconds, note=note)


def limited_fit(bench):
    limited = (
        "bash",
        "-c",
        f'ulimit -v {LIMIT // 1024:.0f} && exec "$@"',
        "-",
        sys.executable,
        "-m",
        "dimred_cli",
    )
    fit = bench.run(*limited, *_fit(_table(bench, LARGE), "--method", "pca"))
    note = f"fitted in {fit.gigabytes:.2f} GB under `ulimit -v` of {LIMIT / 1e9:.1f} GB"
    bench.show("The table's cells over the memory allowed", 8 * LARGE * COLUMNS / LIMIT, ">", 1, note)


def embedding(bench):
    def embed(rows):
        run = bench.dimred(
            "embed", "sampled.joblib", _table(bench, rows), "--scheduler", address, "-o", "z.parquet"
        )
        if (written := pl.scan_parquet(bench.work / "z.parquet").select(pl.len()).collect().item()) != rows:
            raise RuntimeError(f"{written} of {rows} rows were written")
        return run

    with _cluster() as address:
        bench.dimred(*_fit(_table(bench, SMALL), "--method", "pca"))
        small, large = embed(SMALL), embed(LARGE)
        _show_growth(bench, "The client of `embed`", small, large)
        bench.show("PCA, rows a second", LARGE / large.seconds, note=f"{WORKERS} workers")
        bench.dimred(*_fit(_table(bench, SMALL)))
        note = f"{WORKERS} workers, compiling included"
        bench.show("GPLVM, rows a second", 2 * BLOCK / embed(2 * BLOCK).seconds, note=note)


CASES = [sampled_fit, limited_fit, embedding]
