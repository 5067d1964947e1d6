"""A table whose columns get their roles: as rows to fit, or as new rows for a model."""

import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain

import numpy as np

from dimred_cli.columns.classes import MOST_CODES, classes_in, unseen_classes, with_categories
from dimred_cli.columns.roles.gap_codes import with_codes_as_gaps
from dimred_cli.columns.roles.guesses import (
    MOST_UNASKED_CLASSES,
    asked_classes,
    count_words_and_numbers,
    has_code_na,
    is_text_column,
    text_classes,
)
from dimred_cli.columns.roles.identifiers import (
    HEAD_ROWS,
    Verdict,
    by_name_and_spelling,
    counters,
    may_name_key,
)
from dimred_cli.columns.roles.named import Expected, NamedColumns, Roles
from dimred_cli.columns.roles.raw_counts import are_whole, holding_counts, normalization
from dimred_cli.columns.roles.vector_choice import vector_roles
from dimred_cli.errors import DimredError, UsageError
from dimred_cli.files import PathLike
from dimred_cli.options.reading import ReadOptions
from dimred_cli.tables.formats.opening import errors_naming, open_source
from dimred_cli.tables.read import STREAM_SLAB, NotCountsError, TableReader
from dimred_cli.tables.rows import Rows, element_names
from dimred_cli.tables.source import CARRIED_NAMES, Slab, Source
from dimred_cli.wording import count_of, listed, shorten

# The cells at the top of a table that are searched for identifiers
HEAD_CELLS = 20_000
# The most cells and rows in a chunk that gets its output at once
CHUNK_CELLS = 2**20
MOST_CHUNK_ROWS = 2**16
# Counts are sparse and become a few components, so a chunk is sized as if it had this many columns,
# and a slab can be this many times larger.
COUNT_CHUNK_WIDTH = 100
COUNT_SLAB_FACTOR = 32
# About how many cells a part to be scored has
PART_CELLS = 2**23
# In a part, a row is taken to have at least the first number of cells, and a row of counts at most the second.
LEAST_PART_WIDTH, MOST_COUNTS = 64, 1000
# A number with a symbol beside it, such as 5° or <20.
_NUMBER_WITH_SIGN = re.compile(r"\W*[0-9][0-9.,]*\W+|\W+[0-9][0-9.,]*")


def open_table(path: PathLike | None, options: ReadOptions, say: Callable[[str], None]) -> Table:
    """The table in a file, or on standard input for ``None`` or ``-``. ``say`` gets the notes for the user."""
    path = None if str(path) == "-" else path
    name = "standard input" if path is None else str(path)
    with ExitStack() as files, errors_naming(name, options):
        source = open_source(path, options, files)
        return Table(source, name, options, say, files.pop_all())


class Table:
    """A table whose first lines have been read. The rest can be read once, since it may come from a pipe."""

    def __init__(
        self, source: Source, name: str, options: ReadOptions, say: Callable[[str], None], files: ExitStack
    ) -> None:
        self._reader = TableReader(source, name, options, say, files)
        self.name, self._options, self._say = name, self._reader.options, say

    @cached_property
    def _columns(self) -> NamedColumns:
        return NamedColumns(self._reader.schema, self._options)

    @property
    def header(self) -> tuple[str, ...]:
        return self._columns.header

    @property
    def named(self) -> bool:
        return self._columns.schema.named

    def rows(self, find_gap_codes: bool = False) -> Rows:
        """Every row, to be fitted. With ``find_gap_codes``, a number such as -99 may be taken for a gap."""
        with self._reader.reading():
            self._check_header()
            roles = self._columns.for_fitting()
            if (vectors := self._vector_rows(roles)) is not None:
                return vectors
            slabs = self._reader.data_slabs(roles.numeric)
            first = next(slabs)
            verdicts = self._spelled_like_identifiers(first, roles)
            roles = roles.carrying(_sure_identifiers(verdicts, len(roles.modeled)))
            rows = self._gather(chain([first], slabs), roles.carrying(roles.undecided))
            rows = self._decide_columns(rows, roles)
            counting = self._counters(rows)
            rows = _carried_instead(rows, _sure_identifiers(counting, len(rows.columns)))
            rows, notes = with_codes_as_gaps(rows) if find_gap_codes else (rows, [])
            rows = self._with_guessed_classes(rows, roles)
            if not rows.columns:
                advice = "; check --delimiter and --decimal" if self._reader.source.is_file else ""
                raise DimredError(
                    f"no numeric column to model among {listed(self.header)}{advice}"
                    if self._options.columns is None and self._options.exclude is None
                    else "--columns and --exclude leave no numeric column to model"
                )
        self._say_identifiers(rows, list(verdicts | counting))
        for note in notes:
            self._say(note)
        self._say_carried(rows)
        return rows

    def _vector_rows(self, roles: Roles) -> Rows | None:
        """Every row, to be fitted by its column of vectors, if the table has one."""
        schema, is_chosen = self._reader.schema, self._options.columns is not None
        free = roles.present if is_chosen else roles.present | roles.carried
        taken, typed = {roles.label, *roles.kept, *roles.categorical}, schema.text | schema.carried
        candidates = {name: place for name, place in free.items() if place in typed and name not in taken}
        found = vector_roles(self._reader.source.head(schema), roles, candidates, is_chosen, self._say)
        if found is None:
            return None
        rows = self._gather(self._reader.data_slabs(found.numeric), found)
        if np.isnan(highest := np.fmax.reduce(rows.values)).any():
            raise DimredError(f"{rows.columns[np.isnan(highest).argmax()]} is a gap in every row")
        rows = self._with_guessed_classes(rows, found)
        self._say_carried(rows)
        return rows

    def counts(self) -> Rows:
        """Every row, to be fitted, with its numbers as a sparse array of raw counts."""
        with self._reader.reading():
            self._check_header()
            roles = self._columns.for_fitting()
            if self._options.categorical:
                raise UsageError(
                    "--categorical and --counts do not combine; --batch takes a category out of the map"
                )
            text = self._reader.schema.text
            roles = roles.carrying([name for name, place in roles.undecided.items() if place in text])
            if not roles.modeled:
                raise DimredError(f"no column of counts among {listed(self.header)}")
            rows = self._gather(self._reader.data_slabs(roles.numeric), roles, counts=True)
            rows = self._with_guessed_classes(rows, roles, offer=False)
        if not are_whole(rows.values):
            self._say("the counts are not whole numbers, and are taken for estimates of raw counts")
        self._say_carried(rows)
        return rows

    def _say_carried(self, rows: Rows) -> None:
        if carried := [name for name in rows.carried if name not in rows.categories]:
            names = [f"{name} (the label)" if name == rows.label else name for name in carried]
            self._say(f"carried, not modeled: {listed(names, 12)}")

    def _spelled_like_identifiers(self, slab: Slab, roles: Roles) -> dict[str, Verdict]:
        """The modeled columns whose names or first cells are those of identifiers, unless ``--columns`` chose them."""
        if self._options.columns:
            return {}
        # Spelling numbers is slow, and shows no padding zeros, so only their column's name can give cause.
        is_typed, text = self._reader.source.is_typed, self._reader.schema.text
        places = {
            name: place
            for name, place in roles.present.items()
            if not is_typed or place in text or may_name_key(name)
        }
        head = slab.take(slice(min(HEAD_ROWS, max(3, HEAD_CELLS // len(self.header)))))
        columns = zip(places, head.texts(places.values()), strict=True)
        return {name: verdict for name, cells in columns if (verdict := by_name_and_spelling(name, cells))}

    def _counters(self, rows: Rows) -> dict[str, Verdict]:
        """The columns that may number the rows, unless ``--columns`` chose them or they are a bare array's."""
        is_bare = not (self._reader.source.is_file or self.named)
        return {} if self._options.columns or is_bare else counters(rows)

    def _say_identifiers(self, rows: Rows, guessed: list[str]) -> None:
        if carried := [name for name in guessed if name in rows.carried]:
            self._say(f"taken for identifiers: {listed(carried)} (--columns can model them)")
        if modeled := [name for name in guessed if name in rows.columns]:
            self._say(f"modeled, though they may be identifiers: {listed(modeled)} (--keep carries them)")

    def _with_guessed_classes(self, rows: Rows, roles: Roles, offer: bool = True) -> Rows:
        """The rows with their categories modeled. Without a label, the only column of a few classes becomes it."""
        asked = self._options.categorical
        free = [name for name in rows.carried if name not in {rows.label, *roles.kept, *roles.categorical}]
        free = [name for name in free if name.lower() not in CARRIED_NAMES]
        declared = {self.header[place] for place in self._reader.schema.classes}
        text = text_classes(rows, free, MOST_UNASKED_CLASSES, declared)
        categories = {name: asked_classes(rows, name) for name in roles.categorical}
        if not categories and (asked or not (rows.columns or self._options.columns)):
            categories, text = text, {}
            if asked and not categories:
                self._say("--categorical all found no text column whose values repeat")
        if rows.label is None and len(text) == 1 and len(*text.values()) <= MOST_CODES:
            rows = replace(rows, label=text.popitem()[0])
            self._say(f"took {shorten(str(rows.label))} for the label, as the one text column of classes")
        if categories:
            self._say(f"modeled as categories: {listed(categories, 12)}")
        if coded := [name for name, classes in categories.items() if "NA" in classes]:
            self._say(f"NA is a class in {listed(coded)}, among codes like it (--na NA reads it as a gap)")
        if rows.label and has_code_na(rows, rows.label, classes_in(rows, rows.label)):
            self._say(
                f"NA in {shorten(rows.label)} is read as no label; if it is a class, spell it otherwise"
            )
        if text and offer:
            self._say(f"--categorical would model the classes in {listed(text)}")
        return with_categories(rows, categories)

    def matched(self, expected: Expected) -> Rows:
        """Every row, with the columns that a model expects, to be scored or drawn."""
        (rows,) = self._new_rows(expected, self._reader.data_slabs, sys.maxsize)
        return rows

    def parts(self, expected: Expected, whole: bool = False) -> Iterator[Rows]:
        """The ``matched`` rows in large parts of bounded size, unless the ``whole`` table is wanted."""
        width = max(len(expected.columns), expected.vector_length, LEAST_PART_WIDTH)
        size = PART_CELLS // (min(width, MOST_COUNTS) if expected.counts else width)
        read = partial(self._reader.data_slabs, streaming=True)
        return self._new_rows(expected, read, sys.maxsize if whole else size)

    def chunks(self, expected: Expected, whole: bool = False) -> Iterator[Rows]:
        """
        The rows that each get a row of output, totals included, in chunks of bounded size,
        unless the ``whole`` table is wanted as one chunk.
        """
        width, slab_size = max(len(expected.columns), expected.vector_length, 1), STREAM_SLAB
        if expected.counts:
            width, slab_size = COUNT_CHUNK_WIDTH, STREAM_SLAB * COUNT_SLAB_FACTOR
        step = sys.maxsize if whole else max(1, min(MOST_CHUNK_ROWS, CHUNK_CELLS // width))
        read = partial(self._reader.output_slabs, size=slab_size)
        for rows in self._new_rows(expected, read, sys.maxsize if whole else 1):
            for start in range(0, len(rows), step):
                yield rows.take(slice(start, start + step))

    def _new_rows(
        self, expected: Expected, read: Callable[[list[int]], Iterator[Slab]], least: int
    ) -> Iterator[Rows]:
        """
        The rows with a model's columns and categories, in groups of whole slabs that reach ``least`` rows.
        ``read`` gives the slabs for the numeric columns' places.
        """
        least = least if self._options.sample is None else sys.maxsize
        # For each category, the first class that the model never saw
        unseen: dict[str, str] = {}
        with self._reader.reading():
            roles = self._match(expected)
            slabs = read(roles.numeric)
            for first in slabs:
                group = _first_rows(chain([first], slabs), least)
                rows = self._gather(group, roles, expected.counts, expected.as_written)
                rows = with_categories(rows, expected.categories)
                unseen = unseen_classes(rows) | unseen
                yield rows
        examples = [f"{shorten(unseen[name])!r} in column {shorten(name)!r}" for name in sorted(unseen)]
        if examples:
            self._say(
                f"classes that the model never saw are taken for gaps, such as {', '.join(examples[:4])}"
                + (f", … ({len(examples)} columns in all)" if len(examples) > 4 else "")
            )

    def _match(self, expected: Expected) -> Roles:
        """The roles of the table's columns for a model, with a note on any loose match."""
        self._reader.read_as_in_fitting(expected.columns, expected.na)
        self._columns = NamedColumns(self._reader.schema, self._options)
        self._check_header()
        if expected.vector_length == len(self.header) and not (self.named or self._reader.schema.text):
            # A bare matrix has a column for each of the vectors' numbers.
            names = element_names(expected.columns[0], expected.vector_length)
            expected = replace(expected, columns=names, header=(), vector_length=0)
        roles = self._columns.for_new_rows(expected)
        if self._options.allow_absent and (absent := len(roles.modeled) - len(roles.present)):
            self._say(
                f"{absent:,} of the model's {len(roles.modeled):,} columns are absent, and taken for gaps"
            )
        read_as = {self.header[place]: name for name, place in roles.present.items()}
        differing = [found for found, name in read_as.items() if found != name]
        if differing and (self.named or expected.named):
            if all(found.casefold() == read_as[found].casefold() for found in differing):
                self._say(f"matched to the model's columns in another letter case: {listed(differing)}")
            elif self.named and expected.named:
                self._say(f"matched to the model's columns in another spelling: {listed(differing)}")
            else:
                self._say(f"columns are matched by position to the model's: {listed(expected.columns)}")
        return roles

    def _check_header(self) -> None:
        self._reader.check_schema()
        if self._reader.schema.repeats_allowed and self._columns.repeats:
            self._say(f"numbered the repeated names: {listed(list(self._columns.repeats))}")

    def _gather(
        self, slabs: Iterable[Slab], roles: Roles, counts: bool = False, as_written: bool = False
    ) -> Rows:
        try:
            rows = self._reader.gather(
                slabs, roles.modeled, roles.carried, roles.vector_length, counts, as_written
            )
            if counts and (done := normalization(rows.values)):
                raise NotCountsError(f"the numbers seem to be {done}; --counts takes raw counts")
        except NotCountsError as error:
            raise DimredError(f"{error}; {self._where_counts_are()}") from None
        return replace(rows, label=roles.label, header=self.header)

    def _where_counts_are(self) -> str:
        """The advice for numbers that are not raw counts."""
        source = self._reader.source
        if not (names := holding_counts(source.other_matrices())):
            return "give those, or use a model fitted without --counts"
        name = "/X" if names[0] == "X" else names[0]
        option = f"--matrix {shlex.quote(name)}" if source.is_file else f"matrix={name!r}"
        return f"{listed(names)} seem{'s' * (len(names) == 1)} to hold them, so use {option}"

    def _decide_columns(self, rows: Rows, roles: Roles) -> Rows:
        """The rows with each column that began with text or gaps modeled, carried or left out, by all its cells."""
        assert rows.lines is not None
        carried, parsed_now, empty = dict(rows.carried), {}, []
        for name, place in roles.undecided.items():
            cells = carried[name]
            words, numbers = count_words_and_numbers(cells, rows.notation)
            asked_for = self._options.columns is not None and name in roles.modeled
            if is_text_column(words, numbers) and not asked_for:
                flagged = all(map(rows.notation.is_flagged_number, words))
                if flagged or all(map(_NUMBER_WITH_SIGN.fullmatch, words)):
                    example = shorten(next(iter(words)))
                    advice = "; --drop-flags reads their numbers" if flagged else ""
                    self._say(f"{shorten(name)} is read as text because of cells such as {example}{advice}")
                continue
            del carried[name]
            if name not in roles.modeled:
                continue
            if not (words or numbers):
                # A sheet's spare columns have no names, and need no note.
                if self._columns.schema.names[place] or not self.named:
                    empty.append(name)
                continue
            parsed_now[name] = rows.notation.numbers(cells)
            if (bad := np.isinf(parsed_now[name])).any():
                row = bad.argmax()
                raise self._reader.bad_cell(rows.lines[row], name, cells[row])
        if empty:
            self._say(f"left out {count_of(len(empty), 'empty column')}: {listed(empty)}")
        if not parsed_now:
            return replace(rows, carried=carried)
        before = set(rows.columns)
        columns = tuple(name for name in roles.modeled if name in before or name in parsed_now)
        is_new = np.array([name in parsed_now for name in columns])
        values = np.empty((len(rows), len(columns)))
        values[:, ~is_new] = rows.values
        values[:, is_new] = np.transpose([parsed_now[name] for name in columns if name in parsed_now])
        return replace(rows, values=values, columns=columns, carried=carried)


def _sure_identifiers(verdicts: dict[str, Verdict], numeric: int) -> list[str]:
    """The sure identifiers among so many ``numeric`` columns, unless fewer than two others would remain."""
    sure = [name for name, verdict in verdicts.items() if verdict == "sure"]
    return sure if numeric - len(sure) >= 2 else []


def _first_rows(slabs: Iterator[Slab], count: int) -> Iterator[Slab]:
    """Slabs, until they have had so many rows."""
    while count > 0 and (slab := next(slabs, None)) is not None:
        count -= len(slab)
        yield slab


def _carried_instead(rows: Rows, names: list[str]) -> Rows:
    """The rows with these columns of whole numbers carried in place of modeled."""
    if not names:
        return rows
    moved = np.isin(rows.columns, names)
    text = (np.array([str(int(number)) for number in column], object) for column in rows.values[:, moved].T)
    carried = rows.carried | dict(zip(names, text, strict=True))
    return replace(
        rows,
        values=rows.values[:, ~moved],
        columns=tuple(name for name in rows.columns if name not in names),
        carried={name: carried[name] for name in rows.header if name in carried},
    )
