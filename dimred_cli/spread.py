"""One function over many items, on whichever workers joblib is configured with."""

import pickle
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, TypeVar

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Answer = TypeVar("Answer")


def runs_here() -> bool:
    if "joblib" not in sys.modules:  # then nobody has configured it, and importing it would only cost time
        return True
    from joblib import effective_n_jobs

    return _dask_client() is None and effective_n_jobs(None) == 1


def spread(work: Callable[[Shared, Item], Answer], shared: Shared, items: Iterable[Item]) -> Iterator[Answer]:
    """
    ``work(shared, item)`` for each item, in order. An iterator is taken a few items at a time: joblib by
    itself would run ahead of a slow consumer and fill the memory with answers.
    """
    if runs_here():
        yield from (work(shared, item) for item in items)
        return
    from joblib import Parallel, delayed, effective_n_jobs

    sent = _send(shared)
    size = None if isinstance(items, list) else 4 * effective_n_jobs(None)
    remaining = iter(items)
    with Parallel(return_as="generator", batch_size=1) as parallel:
        while wave := list(islice(remaining, size)):
            yield from parallel(delayed(partial(_alone, work, item))(sent) for item in wave)


def _alone(work: Callable[[Shared, Item], Answer], item: Item, shared: Shared) -> Answer:
    from joblib import parallel_config

    with parallel_config("sequential"):  # the workers are all taken
        return work(shared, item)


def _dask_client() -> Any:
    from joblib.parallel import get_active_backend

    return getattr(get_active_backend()[0], "client", None)


def _send(shared: Any) -> Any:
    """
    To a cluster, once. Scattered data dies with the worker that holds it, whereas the scheduler keeps a
    task and runs it again, so the data travels inside one.
    """
    client = _dask_client()
    if client is None:
        return shared
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(pickle.loads, pickle.dumps(shared), pure=False)
