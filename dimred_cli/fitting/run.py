"""One fit's budget, clock and trace."""

import math
import time
from dataclasses import dataclass, field

from dimred_cli.monitor import Monitor


@dataclass
class Run:
    """A step is one evaluation of the objective and its gradient. Times are on the wall clock, for workers."""

    monitor: Monitor = field(default_factory=Monitor)
    optimizer: str = "lbfgsb"
    max_steps: float = math.inf
    started: float = field(default_factory=time.time)
    time_limit: float = math.inf
    trace: list[tuple[float, float]] = field(default_factory=list)  # seconds, objective per cell
    reason: str | None = None  # why no stage may go on
    ending: str = "converged"  # how the latest stage ended by itself
    newton_steps: int = 0

    @property
    def stopped(self) -> str | None:
        """Why the fit must end now, if it must."""
        if self.monitor.interrupted:
            self.reason = "interrupted"
        elif self.reason is None and time.time() - self.started >= self.time_limit:
            self.reason = "time-limit"
        elif self.reason is None and len(self.trace) >= self.max_steps:
            self.reason = "max-iters"
        return self.reason

    def step(self, value_per_cell: float) -> bool:
        """Record a step, and say whether another may follow."""
        self.trace.append((time.time() - self.started, value_per_cell))
        done = max(len(self.trace) / self.max_steps, self.trace[-1][0] / self.time_limit)
        self.monitor.report(f"fitting, step {len(self.trace)}", min(done, 1.0) or None)
        return self.stopped is None
