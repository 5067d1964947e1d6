"""Ctrl-C and SIGTERM."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from types import FrameType
from typing import Any

from dimred_cli.monitor import Monitor

INTERRUPTED = 130
BOTH = (signal.SIGINT, signal.SIGTERM)

Handler = Callable[[int, FrameType | None], Any]


@contextmanager
def _handling(handler: Handler, signals: tuple[int, ...]) -> Iterator[None]:
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in signals:
                restore.callback(signal.signal, number, signal.signal(number, handler))
        yield


@contextmanager
def aborting(
    monitor: Monitor, handler: Handler = signal.default_int_handler, signals: tuple[int, ...] = BOTH
) -> Iterator[None]:
    """
    A KeyboardInterrupt from ``handler`` unwinds the stack, so that temporary files and workers are cleared away.
    Within a callback JAX logs one and turns it into a ValueError, so ``monitor`` records what really happened.
    """
    with ExitStack() as restore:

        def record(number: int, frame: FrameType | None) -> None:
            try:
                handler(number, frame)
            except KeyboardInterrupt:
                monitor.interrupted = True
                restore.callback(logging.disable, logging.root.manager.disable)
                logging.disable()
                raise

        try:
            with _handling(record, signals):
                yield
        except Exception:
            if monitor.interrupted:
                raise KeyboardInterrupt from None
            raise


@contextmanager
def interruptible() -> Iterator[Monitor]:
    """A monitor for a fit that Python code asked for. The caller's Ctrl-C handler still decides."""
    monitor, usual = Monitor(), signal.getsignal(signal.SIGINT)
    with ExitStack() as stack:
        if callable(usual):
            stack.enter_context(aborting(monitor, usual, (signal.SIGINT,)))
        yield monitor
    if monitor.interrupted:
        raise KeyboardInterrupt


def stopping_gently(monitor: Monitor) -> AbstractContextManager[None]:
    """The first signal asks the fit to stop at its next step; the second gets the usual treatment."""
    usual: Any = signal.getsignal(signal.SIGINT)

    def stop(number: int, frame: FrameType | None) -> None:
        if monitor.interrupted:
            usual(number, frame)
        monitor.interrupted = True

    return _handling(stop, BOTH)
