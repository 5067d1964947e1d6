"""Any failure as one line, for standard error and for a candidate's ``error``."""

from dimred_cli.errors import DimredError


def one_line(error: BaseException | str) -> str:
    if isinstance(error, MemoryError):
        text = "out of memory; use fewer rows (--sample), fewer columns (--columns) or fewer --jobs"
    elif isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    elif isinstance(error, DimredError | str):
        text = str(error)
    else:
        text = f"{type(error).__name__}: {error}"
    return " ".join(text.splitlines())
