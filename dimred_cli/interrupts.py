"""Ctrl-C, SIGTERM and SIGHUP."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

from dimred_cli.monitor import Monitor

INTERRUPTED = 130
HANGUP = (signal.SIGHUP,) if hasattr(signal, "SIGHUP") else ()  # a closed terminal; Windows has none
ENDING = (signal.SIGTERM, *HANGUP)
ALL = (signal.SIGINT, *ENDING)

saves_when_stopped = threading.Event()  # set while a signal would have a fit save its best model

Handler = Callable[[int, FrameType | None], Any]


@contextmanager
def _handling(handler: Handler, signals: tuple[int, ...]) -> Iterator[None]:
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in signals:
                if number in HANGUP and signal.getsignal(number) == signal.SIG_IGN:  # under nohup
                    continue
                restore.callback(signal.signal, number, signal.signal(number, handler))
        yield


@contextmanager
def aborting(
    monitor: Monitor, handler: Handler = signal.default_int_handler, signals: tuple[int, ...] = ALL
) -> Iterator[None]:
    """
    A block that a signal ends with ``handler``'s KeyboardInterrupt, so that temporary files and workers are cleared.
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


@contextmanager
def stopping_gently(monitor: Monitor) -> Iterator[None]:
    """A block in which the first signal asks the fit to stop at its next step, and the second aborts it."""
    usual: Any = signal.getsignal(signal.SIGINT)

    def stop(number: int, frame: FrameType | None) -> None:
        # A closed terminal can send SIGHUP twice: once itself, and once through the shell.
        if monitor.interrupted and number not in HANGUP:
            usual(number, frame)
        monitor.interrupted = True

    saves_when_stopped.set()
    try:
        with _handling(stop, ALL):
            yield
    finally:
        saves_when_stopped.clear()
