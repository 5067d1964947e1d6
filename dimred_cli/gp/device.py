"""Where JAX runs, and how: float64 for our own calls only, and compiled code kept between runs."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from dimred_cli.errors import DimredError
from dimred_cli.files import cache_folder
from dimred_cli.memory import require_room_to_load

GPU_ROWS = 2000  # below this, compiling for a GPU is expected to cost more than it saves
# Trying out GPU kernels for each matrix product takes far longer than the whole of most fits.
QUICK_COMPILING = "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false"
MOST_COMPILED = 4000  # functions in the cache, of about 30 kB each


def _prune(folder: Path) -> None:
    """Drop the older half of a full cache. JAX's own size limit would read every entry at every write."""
    with suppress(OSError):  # another process may be pruning too
        names = [name for name in os.listdir(folder) if name.endswith("-cache")]  # noqa: PTH208 (far quicker)
        if len(names) > MOST_COMPILED:
            for entry in sorted((folder / name for name in names), key=os.path.getmtime)[: len(names) // 2]:
                entry.unlink()


def _drop_damaged_entries(folder: str) -> None:
    """
    Have JAX delete an entry that it cannot read, so that it stores a new one. It writes entries in place, so a
    killed process can leave half of one, and it never writes over a file. It has no public hook for this.
    """
    from jax._src import compilation_cache

    read = compilation_cache.get_executable_and_time

    def read_or_drop(cache_key: str, *more: Any, **named: Any) -> Any:
        try:
            return read(cache_key, *more, **named)
        except Exception:
            with suppress(OSError):
                Path(folder, f"{cache_key}-cache").unlink()
            raise  # JAX warns, and compiles

    compilation_cache.get_executable_and_time = read_or_drop  # type: ignore[assignment]
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


@cache
def _jax() -> Any:
    require_room_to_load("JAX")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("XLA_FLAGS", QUICK_COMPILING)
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is None and (folder := cache_folder("compiled")):
        _prune(folder)  # only our own folder: one that the user names may hold other programs' entries
        jax.config.update("jax_compilation_cache_dir", str(folder))
    if chosen := jax.config.values["jax_compilation_cache_dir"]:
        _drop_damaged_entries(chosen)
        # By default JAX stores only what took a second to compile, and our functions are many and small.
        least = "jax_persistent_cache_min_compile_time_secs"
        if least.upper() not in os.environ and jax.config.values[least] == 1:
            jax.config.update(least, 0)
    return jax


def has_gpu() -> bool:
    return _jax().default_backend() == "gpu"


def choose_device(name: str | None, rows: int) -> str:
    """``cpu`` or ``gpu``, for the ``--device`` that was given and work on this many rows."""
    if name == "gpu" and not has_gpu():
        raise DimredError(
            '--device gpu: JAX finds no GPU; install dimred with the "gpu" extra, or use --device cpu'
        )
    if name in (None, "auto"):
        return "gpu" if rows >= GPU_ROWS and has_gpu() else "cpu"
    return name


@contextmanager
def scope(device: str | None = None, rows: int = 0) -> Iterator[None]:
    """Run JAX on ``device``, in float64. Everything that calls into ``gp`` runs inside this."""
    jax = _jax()
    from dimred_cli.gp.threads import one_thread

    chosen = jax.local_devices(backend=choose_device(device, rows))[0]
    try:
        with (
            jax.enable_x64(),
            jax.default_device(chosen),
            jax.default_matmul_precision("highest"),
            one_thread(),
        ):
            yield
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error) and "Out of memory" not in str(error):
            raise
        remedy = "--device cpu" if chosen.platform == "gpu" else "--sample"
        raise DimredError(f"the {chosen.platform.upper()} ran out of memory; try {remedy}") from error
