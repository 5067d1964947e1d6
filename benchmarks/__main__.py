"""python -m benchmarks DATA [NAME…]: print a Markdown row for each figure, and exit 1 if a target is missed."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks import family, main_job, scale, shell, structured, survey
from benchmarks.harness import Bench

CASES = {
    f"{module.__name__.rpartition('.')[2]}.{case.__name__}": case
    for module in (main_job, shell, family, structured, scale, survey)
    for case in module.CASES
}

parser = argparse.ArgumentParser(description=__doc__, epilog="Names: " + ", ".join(CASES))
parser.add_argument("data", type=Path, help="the folder that holds mnist/ and tables/")
parser.add_argument("names", nargs="*", help="cases, or the start of their names (default: all)")
given = parser.parse_args()
chosen = [name for name in CASES if name.startswith(tuple(given.names) or "")]
if not chosen:
    parser.error("no case has such a name")

with tempfile.TemporaryDirectory() as work:
    bench = Bench(given.data.resolve(), Path(work))
    for name in chosen:
        print(f"| **{name}** | | | |", flush=True)
        CASES[name](bench)
sys.exit(bench.missed > 0)
