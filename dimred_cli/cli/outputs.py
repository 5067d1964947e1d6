"""Which existing files a command may replace, and saving models under names that the user did not give."""

from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from dimred_cli.errors import DimredError

if TYPE_CHECKING:
    from dimred_cli.models.model import Model

MODEL, TABLE, PICTURE, PAGE = "a model", "a table", "a picture", "a web page"
_OTHER, _HDF5 = "another kind of file", "HDF5 data"
_BY_START = {
    b"\x80": _OTHER,  # a pickle
    b"\x89HDF": _HDF5,
    b"\x89PNG": PICTURE,
    b"\xff\xd8\xff": PICTURE,
    b"%PDF": PICTURE,
    b"<!doctype html": PAGE,
    b"<!DOCTYPE html": PAGE,
}
_BY_SUFFIX = {".svg": PICTURE, ".png": PICTURE, ".pdf": PICTURE, ".html": PAGE, ".toml": "a config"}


def check_kind(path: str, kind: str) -> None:
    """Refuse to write ``kind`` over a file of another kind. Results count as tables."""
    kind = _HDF5 if kind == TABLE and Path(path).suffix.lower() == ".h5ad" else kind
    if Path(path).is_file() and Path(path).stat().st_size and (found := _kind_of(Path(path))) != kind:
        held = _OTHER if found == TABLE else found
        raise DimredError(f"cannot write {kind} to {path}, which holds {held}; choose another name")


def _kind_of(path: Path) -> str:
    from dimred_cli.models.file import starts_like_model

    with path.open("rb") as file:
        head = file.read(64)
    if starts_like_model(head):
        return MODEL
    by_start = (kind for start, kind in _BY_START.items() if head.startswith(start))
    return next(by_start, _BY_SUFFIX.get(path.suffix.lower(), TABLE))


def save_as_new(model: Model, path: str) -> str:
    """Save the model as ``path``, or with a number if that is taken, and return the name that it got."""
    from dimred_cli.files import NameTakenError
    from dimred_cli.models.file import save_model

    first, numbers = Path(path), count(2)
    while True:
        try:
            save_model(model, path, replace=False)
            return path
        except NameTakenError:
            path = str(first.with_stem(f"{first.stem}-{next(numbers)}"))
