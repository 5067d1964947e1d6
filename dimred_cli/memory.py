"""How much memory is left. An array is granted before it is touched, so asking for it proves nothing."""

from contextlib import suppress
from pathlib import Path

from dimred_cli.errors import DimredError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def free_memory() -> int:
    """Bytes that this process can still take, given the machine, a container and ``ulimit -v``."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    left = [psutil.virtual_memory().available]
    for limit in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            left.append(int(Path(limit).read_text()) - used.rss)
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        left.append(cap - used.vms)
    return max(0, min(left))


def require_memory(needed: float, work: str, remedy: str) -> None:
    """Refuse ``work`` if it needs more bytes than are free."""
    if needed > (free := free_memory()):
        raise DimredError(
            f"{work} needs about {needed / 1e9:.2f} GB, and {free / 1e9:.2f} GB is free; {remedy}"
        )
