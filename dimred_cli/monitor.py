"""How a caller watches and stops a fit."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Monitor:
    """A fit's link to its caller: it reports to ``on_progress``, and ends at its next step once ``interrupted``."""

    on_progress: Callable[[str, float | None], None] | None = None
    interrupted: bool = False

    def relayed(self, stage: str) -> Monitor:
        """A monitor for a fit within this one's, which reports as one ``stage`` and is stopped with it."""

        def relay(*_: object) -> None:
            self.report(stage)
            inner.interrupted = self.interrupted

        inner = Monitor(relay)
        return inner

    def report(self, stage: str, fraction: float | None = None) -> None:
        """Say which stage is running, and the ``fraction`` of it that is done where that is known."""
        if self.on_progress is not None:
            self.on_progress(stage, fraction)
