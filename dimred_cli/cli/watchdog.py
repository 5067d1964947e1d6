"""Ending a command that SIGTERM or SIGHUP did not end: Python's handlers wait for native code to return."""

import os
import signal
import threading
import time
from contextlib import suppress

from dimred_cli import interrupts

GRACE_SECONDS = 5
SAVING_GRACE_SECONDS = 25  # for a fit to save its best model; Slurm and Kubernetes kill after 30


def start_watchdog() -> None:
    if os.name != "posix":  # elsewhere the signal ends the process by itself
        return
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    # Each signal's number goes into the pipe at once, whatever the main thread is doing.
    signal.set_wakeup_fd(writing)
    with suppress(RuntimeError):  # with no room for a thread, the command is about to refuse anyway
        threading.Thread(target=_watch, args=(reading,), daemon=True).start()


def _watch(pipe: int) -> None:
    while os.read(pipe, 1)[0] not in interrupts.ENDING:
        pass
    grace = SAVING_GRACE_SECONDS if interrupts.saves_when_stopped.is_set() else GRACE_SECONDS
    time.sleep(grace)
    try:
        from multiprocessing import active_children

        from dimred_cli.files import remove_temporary

        for worker in active_children():
            if worker.pid is not None:
                with suppress(OSError):
                    os.kill(worker.pid, signal.SIGKILL)
        remove_temporary()
        os.write(2, f"dimred: ended unfinished, {grace} s after it was told to stop\n".encode())
    finally:
        os._exit(interrupts.INTERRUPTED)
