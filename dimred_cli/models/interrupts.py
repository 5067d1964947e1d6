"""Ctrl-C during a fit that Python code asked for."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

from dimred_cli.monitor import Monitor


@contextmanager
def interruptible() -> Iterator[Monitor]:
    """
    Ctrl-C leaves this block as a KeyboardInterrupt. Within a callback JAX logs one and turns it into a
    ValueError, so the monitor records what really happened. The caller's own handler still decides.
    """
    monitor, usual = Monitor(), signal.getsignal(signal.SIGINT)
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        yield monitor
        return

    with ExitStack() as restore:

        def record(number: int, frame: FrameType | None) -> None:
            try:
                usual(number, frame)
            except KeyboardInterrupt:
                monitor.interrupted = True
                restore.callback(logging.disable, logging.root.manager.disable)
                logging.disable()
                raise

        restore.callback(signal.signal, signal.SIGINT, usual)
        signal.signal(signal.SIGINT, record)
        try:
            yield monitor
        except Exception:
            if not monitor.interrupted:
                raise
    if monitor.interrupted:
        raise KeyboardInterrupt
