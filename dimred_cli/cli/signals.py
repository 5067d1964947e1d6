"""Ctrl-C and SIGTERM."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from dimred_cli.monitor import Monitor

INTERRUPTED = 130


@contextmanager
def _handling(handler: Callable[[int, Any], Any], *numbers: signal.Signals) -> Iterator[None]:
    may_handle = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in numbers if may_handle}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def terminate_as_interrupt() -> AbstractContextManager[None]:
    """SIGTERM unwinds like Ctrl-C, so that temporary files and workers are cleared away."""
    return _handling(signal.default_int_handler, signal.SIGTERM)


def stopping_gently(monitor: Monitor) -> AbstractContextManager[None]:
    """The first signal asks the fit to stop at its next step; the second aborts."""

    def stop(number: int, frame: Any) -> None:
        if monitor.interrupted:
            raise KeyboardInterrupt
        monitor.interrupted = True

    return _handling(stop, signal.SIGINT, signal.SIGTERM)
