"""How to read a table. The names are the command's flags; ``None`` means "work it out"."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """``keep`` is a tuple of COLS lists; ``columns`` and ``exclude`` are one each."""

    label: str | None = None
    keep: tuple[str, ...] = ()
    columns: str | None = None
    exclude: str | None = None
    sample: int | None = None
    seed: int = 0
    transpose: bool = False
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    use_last_row: bool = False
    na: tuple[str, ...] = ()
    encoding: str | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class Expected:
    """
    What a model asks of new rows. ``columns`` are the ones it models, and ``named`` is false if it made
    their names up. ``carried`` are the columns it carried in training, and ``side`` those it reads from the
    carried text. Each block in ``optional`` may be absent as a whole, and then is gaps. ``header`` is the
    training table's, which lets rows without a header be laid out as that table was. ``na`` are the gap
    words it was read with.
    """

    columns: tuple[str, ...]
    named: bool = True
    label: str | None = None
    carried: tuple[str, ...] = ()
    side: tuple[str, ...] = ()
    optional: tuple[tuple[str, ...], ...] = ()
    header: tuple[str, ...] = ()
    na: tuple[str, ...] = ()
