"""Failures that the user can mend. Each message is one line that names the cause."""


class DimredError(ValueError):
    """The data, a file or the job cannot be handled (exit status 1)."""


class UsageError(DimredError):
    """The options are wrong or contradict each other (exit status 2)."""


def one_line(error: BaseException | str) -> str:
    """Any failure as one line, for standard error and for a candidate's ``error``."""
    if isinstance(error, MemoryError):
        text = "out of memory; use fewer rows (--sample), fewer columns (--columns) or fewer --jobs"
    elif isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    elif isinstance(error, DimredError | str):
        text = str(error)
    else:
        text = f"{type(error).__name__}: {error}"
    return " ".join(text.splitlines())
