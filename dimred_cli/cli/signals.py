"""Ctrl-C and SIGTERM."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from dimred_cli.monitor import Monitor

INTERRUPTED = 130


@contextmanager
def _handling(handler: Callable[[int, Any], Any]) -> Iterator[None]:
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                restore.callback(signal.signal, number, signal.signal(number, handler))
        yield


@contextmanager
def aborting(monitor: Monitor) -> Iterator[None]:
    """
    Either signal unwinds the stack, so that temporary files and workers are cleared away. JAX logs an
    interrupt within a callback and turns it into a ValueError, so ``monitor`` records what really happened.
    """
    with ExitStack() as restore:

        def abort(number: int, frame: Any) -> None:
            monitor.interrupted = True
            logging.disable()
            restore.callback(logging.disable, logging.NOTSET)
            raise KeyboardInterrupt

        try:
            with _handling(abort):
                yield
        except Exception:
            if monitor.interrupted:
                raise KeyboardInterrupt from None
            raise


def stopping_gently(monitor: Monitor) -> AbstractContextManager[None]:
    """The first signal asks the fit to stop at its next step; the second gets the usual treatment."""
    usual: Any = signal.getsignal(signal.SIGINT)

    def stop(number: int, frame: Any) -> None:
        if monitor.interrupted:
            usual(number, frame)
        monitor.interrupted = True

    return _handling(stop)
