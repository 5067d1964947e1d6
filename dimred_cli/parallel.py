"""One function over many items, on whichever workers joblib is configured with."""

import pickle
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any


def runs_here() -> bool:
    """Whether there are no workers, so that ``parallel_map`` runs in this process."""
    if "joblib" not in sys.modules:  # then nobody has configured it, and importing it would only cost time
        return True
    from joblib import effective_n_jobs

    return _dask_client() is None and effective_n_jobs(None) == 1


def parallel_map[Shared, Item, Answer](
    work: Callable[[Shared, Item], Answer], shared: Shared, items: Iterable[Item]
) -> Iterator[Answer]:
    """
    ``work(shared, item)`` for each item, in order. An iterator is taken a few items at a time: joblib by
    itself would run ahead of a slow consumer and fill the memory with answers.
    """
    if runs_here():
        yield from (work(shared, item) for item in items)
        return
    client = _dask_client()
    if client is None:
        yield from _through_joblib(work, shared, items)
    else:
        yield from _on_cluster(client, work, shared, items)


def _ahead[Item](items: Iterable[Item]) -> int:
    """How many items may be taken before their answers are."""
    from joblib import effective_n_jobs

    return len(items) if isinstance(items, list) else 4 * max(1, effective_n_jobs(None))


def _through_joblib[Shared, Item, Answer](
    work: Callable[[Shared, Item], Answer], shared: Shared, items: Iterable[Item]
) -> Iterator[Answer]:
    from joblib import Parallel, delayed

    size, remaining = _ahead(items), iter(items)
    with Parallel(return_as="generator", batch_size=1) as parallel:
        while wave := list(islice(remaining, size)):
            answers = parallel(delayed(_alone)(work, item, shared) for item in wave)
            try:
                for answer in answers:  # noqa: UP028 (`yield from` would close it before the filter is set)
                    yield answer
            finally:
                # joblib warns of answers left untaken, as they are after a closed pipe or an error.
                with warnings.catch_warnings(action="ignore"):
                    answers.close()


def _on_cluster[Shared, Item, Answer](
    client: Any, work: Callable[[Shared, Item], Answer], shared: Shared, items: Iterable[Item]
) -> Iterator[Answer]:
    """The answers, through Dask's client: joblib waits forever for a task that the cluster has given up on."""

    def submit(*call: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return client.submit(*call, pure=False)

    # Scattered data dies with the worker that holds it, whereas the scheduler keeps a task and runs it
    # again, so the shared data travels inside one.
    sent = submit(pickle.loads, pickle.dumps(shared))
    tasks = (submit(partial(_alone, work, item), sent) for item in items)
    pending = deque(islice(tasks, _ahead(items)))
    while pending:
        yield pending.popleft().result()
        pending.extend(islice(tasks, 1))


def _alone[Shared, Item, Answer](
    work: Callable[[Shared, Item], Answer], item: Item, shared: Shared
) -> Answer:
    from joblib import parallel_config

    with parallel_config("sequential"):  # the workers are all taken
        return work(shared, item)


def _dask_client() -> Any:
    from joblib.parallel import get_active_backend

    return getattr(get_active_backend()[0], "client", None)
