"""
BLAS runs on one thread except for large products. Its threads spin while they wait for each other, and over many
small calls, beside XLA's own threads or on a busy machine, that costs many times what they gain.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

LARGE_WORK = 1.5e9  # multiplications

_allowed: list[int] = []  # what the caller had set, before each `one_thread`


@cache
def _pools() -> Any:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_thread() -> Iterator[None]:
    _allowed.append(min((pool["num_threads"] for pool in _pools().info()), default=1))
    try:
        with _pools().limit(limits=1):
            yield
    finally:
        _allowed.pop()


def threads_for(work: float) -> AbstractContextManager:
    """Allow BLAS its threads again for large ``work``. It works only on the thread that called ``one_thread``."""
    return _pools().limit(limits=_allowed[0]) if _allowed and work >= LARGE_WORK else nullcontext()
