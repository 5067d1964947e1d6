"""Writing files so that a failure leaves nothing partial, and the user's cache folder."""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from dimred_cli.errors import DimredError

PathLike = str | os.PathLike[str]

_temporary: set[Path] = set()  # the drafts and scratch folders that are in use


class NameTakenError(DimredError):
    """A file that must not be replaced has the name."""


def _is_stream(path: Path) -> bool:
    """A device or a named pipe, which a rename would destroy."""
    return path.exists() and not path.is_file() and not path.is_dir()


def _cannot_write(path: PathLike, error: OSError) -> DimredError:
    return DimredError(f"cannot write {path}: {error.strerror or error}")


def _draft_beside(target: Path) -> Path:
    """A temporary name beside ``target``. On Windows ``tempfile`` tries names without end in a forbidden folder."""
    return target.with_name(f".dimred-{os.urandom(6).hex()}.tmp")


@contextmanager
def atomic_write(path: PathLike, replace: bool = True) -> Iterator[BinaryIO]:
    """A file that takes the place of ``path`` only if the block succeeds. Without ``replace`` the name must be new."""
    try:
        if _is_stream(Path(path)):
            with Path(path).open("wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))  # write through a link instead of replacing it
        draft = _draft_beside(target)
        _temporary.add(draft)
        try:
            with draft.open("xb") as file:
                # First, so that a private file's rows are never readable. Some file systems have no modes.
                with suppress(OSError):
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            if not replace:
                _claim(target)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
            _temporary.discard(draft)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _cannot_write(path, error) from error


def _claim(target: Path) -> None:
    """Create an empty file. Of two processes that try at once, only one succeeds."""
    try:
        target.touch(exist_ok=False)
    except FileExistsError:
        raise NameTakenError(f"cannot write {target}: it exists") from None


@contextmanager
def scratch_folder() -> Iterator[str]:
    """A temporary folder, for the length of the block."""
    import tempfile

    # Windows cannot delete a file that a library still has open.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        _temporary.add(Path(folder))
        try:
            yield folder
        finally:
            _temporary.discard(Path(folder))


def remove_temporary() -> None:
    """Delete the drafts and scratch folders, for a process that is about to end without unwinding."""
    for path in list(_temporary):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


def check_writable(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any long work, an output that cannot be written or is one of ``inputs``."""
    target = Path(path)
    try:
        if _is_stream(target):
            return
        if target.is_dir():
            raise DimredError(f"cannot write {path}: it is a folder")
        if target.exists():
            if any(_same_file(target, source) for source in inputs):
                raise DimredError(f"cannot write {path}: it is also an input; choose another name")
            if not os.access(target, os.W_OK):
                raise DimredError(f"cannot write {path}: it is read-only")
        draft = _draft_beside(Path(os.path.realpath(target)))
        if not draft.parent.is_dir():
            raise DimredError(f"cannot write {path}: there is no folder {target.parent}")
        draft.touch(exist_ok=False)
        draft.unlink()
    except OSError as error:
        raise _cannot_write(path, error) from error


def _same_file(target: Path, source: PathLike | None) -> bool:
    """Whether ``source`` is ``target``. ``None`` and ``-`` are standard input, which may be open on it."""
    try:
        found = os.fstat(0) if source is None or str(source) == "-" else Path(source).stat()
    except OSError:
        return False
    return os.path.samestat(target.stat(), found)


def cache_folder(name: str) -> Path | None:
    """A writable folder in the user's cache, or ``None`` where there is none."""
    from platformdirs import user_cache_path

    try:
        folder = user_cache_path("dimred", appauthor=False) / name
        if not folder.is_absolute():  # "~" could not be expanded
            return None
        folder.mkdir(parents=True, exist_ok=True)
    except OSError, RuntimeError:
        return None
    return folder if os.access(folder, os.W_OK) else None


def is_private(folder: Path) -> bool:
    """Whether the user owns ``folder`` and nobody else may write to it. Windows has no such modes to read."""
    try:
        found = folder.stat()
    except OSError:
        return False
    if not hasattr(os, "geteuid"):
        return folder.is_dir()
    shared = found.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return folder.is_dir() and found.st_uid == os.geteuid() and not shared
