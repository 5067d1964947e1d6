"""The roles that options, column names and a model give to a table's columns."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from dimred_cli.errors import DimredError, UsageError
from dimred_cli.options.reading import ReadOptions
from dimred_cli.tables.column_lists import resolve_columns
from dimred_cli.tables.rows import Categories
from dimred_cli.tables.source import CARRIED_NAMES, LABEL_NAMES, OBS_PREFIX, Schema, unique_names
from dimred_cli.wording import count_of, listed

# What pandas calls an index that it has read back from CSV, or has put last in a Parquet file
_PANDAS_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__")


@dataclass(frozen=True)
class Expected:
    """
    What a model asks of new rows. ``columns`` are the ones it models, and ``named`` is false if it made
    their names up. ``carried`` are the columns it carried in training, and ``side`` those it reads from the
    carried text. Each block in ``optional`` may be absent as a whole, and then is gaps. ``header`` is the
    training table's, which lets rows without a header be laid out as that table was. ``na`` are the gap
    words it was read with. ``targets`` are the side columns that it predicts, and ``categories``
    those that it models.
    """

    columns: tuple[str, ...]
    named: bool = True
    label: str | None = None
    carried: tuple[str, ...] = ()
    side: tuple[str, ...] = ()
    optional: tuple[tuple[str, ...], ...] = ()
    header: tuple[str, ...] = ()
    na: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    categories: Categories = field(default_factory=dict)
    counts: bool = False  # the columns are raw counts, and other columns of numbers are of no use
    as_written: bool = False  # the text of the columns is wanted too
    vector_length: int = 0  # the one column holds vectors of this many numbers


class WidthError(DimredError):
    """Rows without names have the wrong number of columns."""


@dataclass
class Roles:
    """The columns in each role, by name, with their 0-based positions. An absent modeled column has ``None``."""

    modeled: dict[str, int | None]
    carried: dict[str, int]
    label: str | None
    undecided: dict[str, int] = field(default_factory=dict)  # began with text or gaps, so all cells decide
    categorical: tuple[str, ...] = ()  # the carried columns that --categorical names
    kept: frozenset[str] = frozenset()  # the carried columns that other options name
    vector_length: int = 0  # the one modeled column holds vectors of this many numbers

    @property
    def present(self) -> dict[str, int]:
        """The modeled columns that the source has."""
        return {name: place for name, place in self.modeled.items() if place is not None}

    @property
    def numeric(self) -> list[int]:
        """The positions of the modeled columns that hold one number in each cell."""
        return [] if self.vector_length else list(self.present.values())

    def carrying(self, names: Collection[str]) -> Roles:
        """The roles with these columns carried too. The carried columns are in the table's order."""
        places = self.undecided | self.present
        carried = self.carried | {name: places[name] for name in names if name in places}
        return replace(
            self,
            modeled={name: place for name, place in self.modeled.items() if name not in carried},
            carried=dict(sorted(carried.items(), key=lambda item: item[1])),
            undecided={name: place for name, place in self.undecided.items() if name not in carried},
        )


def made_up_name(position: int) -> str:
    return f"column{position + 1}"


def respelled(header: Sequence[str], known: Collection[str]) -> dict[str, str]:
    """Each name of ``header`` as ``known`` spells it, where letter case alone differs and no other could be meant."""
    absent = set(known).difference(header)
    unknown = set(header).difference(known)
    meant = {name.casefold(): name for name in absent}
    counts = Counter(name.casefold() for name in (*absent, *unknown))
    pairs = {name for name in unknown if name.casefold() in meant and counts[name.casefold()] == 2}
    return {name: meant[name.casefold()] if name in pairs else name for name in header}


def _numbered_repeats(names: Iterable[str], mark: str) -> dict[str, list[str]]:
    """The names that end in ``mark`` and a number, grouped by what comes before."""
    groups = defaultdict(list)
    for name in names:
        stem, found, number = name.rpartition(mark)
        if found and number.isdecimal():
            groups[stem].append(name)
    return groups


def _in_dotted_spelling(header: Sequence[str], expected: Expected) -> dict[str, str]:
    """
    The model's name for each repeated gene of ``header``, where the model has ``G6.2`` for ``G6-1``.
    Such a model also counted an ``obs`` column among the repeats of a gene with its name.
    """
    trained = expected.header or expected.columns
    known, present = set(trained), set(header)
    lacking = _numbered_repeats((name for name in trained if name not in present), ".")
    spare = _numbered_repeats((name for name in header if name not in known), "-")
    renamed: dict[str, str] = {}
    for gene in lacking.keys() & known & present:
        repeats = spare.get(gene, [])
        if len(lacking[gene]) == len(repeats) + 1 and OBS_PREFIX + gene in present - known:
            renamed[OBS_PREFIX + gene], repeats = gene, [gene, *repeats]
        if len(lacking[gene]) == len(repeats):
            renamed.update(zip(repeats, lacking[gene], strict=True))
    return renamed


class NamedColumns:
    """A table's columns under unique names, with what the options say about them."""

    def __init__(self, schema: Schema, options: ReadOptions) -> None:
        self.schema = schema
        names = [name or made_up_name(i) for i, name in enumerate(schema.names)]
        self.row_names = schema.named and not schema.names[0] and 0 not in schema.blank
        if self.row_names:
            names[0] = next((name for name in ("id", "row") if name not in names), names[0])
        self.header = tuple(unique_names(names, as_anndata=schema.repeats_allowed))
        # The unique name given to each repeat, and the name that it repeats.
        self.repeats = {new: old for new, old in zip(self.header, names, strict=True) if new != old}
        self.position = {name: i for i, name in enumerate(self.header)}
        self._options = options

    def _resolve(self, option: str, specs: Sequence[str | None], trained: Sequence[str]) -> dict[str, None]:
        """The columns that ``specs`` pick. One that only the ``trained`` table had is passed over."""
        found: list[str] = []
        for spec in specs:
            try:
                found += [] if spec is None else resolve_columns(spec, self.header)
            except DimredError as error:
                try:
                    found += [name for name in resolve_columns(spec or "", trained) if name in self.position]
                except DimredError:
                    raise type(error)(f"{option}{error}") from None
        return dict.fromkeys(found)

    def _asked(self, trained: Sequence[str] = ()) -> tuple[str | None, set[str], list[str], list[str] | None]:
        """The label, the columns to carry, those not excluded, and those chosen with ``--columns``."""
        options = self._options
        self._refuse_ambiguous([options.label, options.categorical, *options.keep])
        labels = list(self._resolve("--label: ", [options.label], trained))
        if len(labels) > 1:
            raise UsageError(f"--label takes one column, and {options.label!r} picks {listed(labels)}")
        kept = {*labels, *self._resolve("", options.keep, trained)}
        excluded = self._resolve("--exclude: ", [options.exclude], trained)
        if both := [name for name in excluded if name in kept]:
            raise UsageError(f"--exclude leaves out {listed(both)}, which another option asks for")
        present = [name for name in self.header if name not in excluded]
        picked = self._resolve("--columns: ", [options.columns], trained)
        chosen = [name for name in picked if name not in kept and name not in excluded] if picked else None
        by_default = [name for name in present if name not in picked and self._carried_by_default(name)]
        labels += [name for name in by_default if name.lower() in LABEL_NAMES]
        return next(iter(labels), None), {*kept, *by_default}, present, chosen

    def _refuse_ambiguous(self, specs: Sequence[str | None]) -> None:
        """Refuse to carry a variable whose name an ``obs`` column has too, since that was the likelier meaning."""
        for name in (part.strip() for spec in specs if spec for part in spec.split(",")):
            if name in self.position and OBS_PREFIX + name in self.position:
                raise UsageError(
                    f"{name!r} is both a variable and a column of obs; write {OBS_PREFIX}{name} for the column, "
                    f"or {self.position[name] + 1} for the variable"
                )

    def _carried_by_default(self, name: str) -> bool:
        position = self.position[name]
        is_index = _PANDAS_INDEX.fullmatch(name) is not None and position not in self.schema.blank
        names_rows = is_index or (position == 0 and self.row_names)
        return names_rows or position in self.schema.carried or name.lower() in CARRIED_NAMES

    def _refuse_repeats(self, used: Sequence[str]) -> None:
        for name in used:
            if name in self.repeats and not self.schema.repeats_allowed:
                original, place = self.repeats[name], self.position[name] + 1
                raise DimredError(
                    f"columns {self.position[original] + 1} and {place} are both called {original!r}; "
                    f"rename one, or leave it out with --exclude {place}"
                )

    def for_fitting(self) -> Roles:
        """The roles that the options and the names give, before any guess from the cells."""
        label, carried, present, chosen = self._asked()
        self._refuse_repeats(present if chosen is None else chosen)
        kept = frozenset(self._resolve("", self._options.keep, ()))
        categorical = self._categorical(label, kept, present)
        carried |= set(categorical)
        chosen = chosen and [name for name in chosen if name not in categorical]
        doubtful = self.schema.text | self.schema.blank
        free = {name: self.position[name] for name in present if name not in carried}
        return Roles(
            modeled={name: free[name] for name in (free if chosen is None else chosen)},
            carried={name: self.position[name] for name in present if name in carried},
            label=label,
            undecided={name: position for name, position in free.items() if position in doubtful},
            categorical=categorical,
            kept=kept,
        )

    def _categorical(
        self, label: str | None, kept: Collection[str], present: Sequence[str]
    ) -> tuple[str, ...]:
        if self._options.categorical == "all" and "all" not in self.position:
            return ()  # which columns those are is known once they have been read
        names = tuple(self._resolve("--categorical: ", [self._options.categorical], ()))
        if label in names:
            raise UsageError(f"--categorical cannot model the label, {label!r}; --target does")
        if taken := [name for name in names if name in kept or name not in present]:
            raise UsageError(f"--categorical names {listed(taken)}, which another option has a use for")
        return names

    def for_new_rows(self, expected: Expected) -> Roles:
        """The roles under a model's names, matched by name if both sides have names, and else by position."""
        label, carried, present, chosen = self._asked(expected.header or expected.columns + expected.carried)
        schema, wanted = self.schema, set(expected.columns)
        spare = {i for i in schema.blank if schema.named and not schema.names[i]}
        present = [name for name in present if self.position[name] not in spare]
        renamed = respelled(present, {*expected.columns, *expected.carried, *expected.header})
        if schema.repeats_allowed:
            renamed |= _in_dotted_spelling(present, expected)
        if schema.named and (expected.named or wanted <= set(renamed.values())):
            self._refuse_repeats(
                [name for name in present if renamed.get(self.repeats.get(name, "")) in wanted]
            )
            self._refuse_missing(expected, list(renamed.values()))
            self._refuse_other_choice(expected)
        else:
            renamed = self._by_position(expected, present, carried, chosen)
        place = {new: self.position[old] for old, new in renamed.items()}
        others = {name: position for name, position in place.items() if name not in wanted}
        if expected.counts:
            known = {*(renamed.get(name) for name in carried), *expected.carried}
            others = {name: place for name, place in others.items() if name in known or place in schema.text}
        labels = [renamed.get(label or ""), expected.label]
        labels = labels if self._options.label else labels[::-1]
        return Roles(
            {name: place.get(name) for name in expected.columns},
            others,
            next((name for name in labels if name in others), None),
            vector_length=expected.vector_length,
        )

    def _refuse_other_choice(self, expected: Expected) -> None:
        """Refuse a ``--columns`` that would change the choice that the model was fitted with."""
        if self._options.columns is None:
            return
        for header in (expected.header, self.header):
            with suppress(DimredError):
                if set(resolve_columns(self._options.columns, header)) >= set(expected.columns):
                    return
        raise UsageError(f"--columns cannot change the model's columns: {listed(expected.columns)}")

    def _refuse_missing(self, expected: Expected, present: Sequence[str]) -> None:
        wanted = (*expected.columns, *expected.categories)
        missing = set(wanted).difference(present)
        if missing != set(wanted) and self._options.allow_absent:
            return
        if missing != set(wanted):  # one block at least must be there
            missing -= {name for block in expected.optional if missing >= set(block) for name in block}
        if lacking := [name for name in wanted if name in missing]:
            spare = set(present).difference(expected.columns, expected.carried)
            near = get_close_matches(lacking[0], spare, n=1)
            raise DimredError(
                f"the table lacks {count_of(len(lacking), 'column')} of the model's: {listed(lacking)} "
                f"(expected {listed(wanted)}; found {listed(present)})"
                + (f"; is {near[0]!r} meant to be {lacking[0]!r}?" if near else "")
                + ("; --allow-absent takes them for gaps" if len(lacking) < len(wanted) else "")
            )

    def _by_position(
        self, expected: Expected, present: list[str], carried: set[str], chosen: list[str] | None
    ) -> dict[str, str]:
        """The model's name for each column, where one of the two sides has no names of its own."""
        needed = {*expected.columns, *expected.side, *expected.categories}
        if chosen is None and not self.schema.named and not carried:
            trained = expected.header or _made_up_header(expected)
            unlabeled = [name for name in trained if name != expected.label]
            read = [name for name in trained if name in needed]
            for names in (trained, unlabeled, read, [name for name in read if name not in expected.targets]):
                if len(names) == len(present) > len(expected.columns):
                    return dict(zip(present, names, strict=True))
        numeric = chosen or [name for name in present if name not in carried]
        for unlikely in (self.schema.text, self.schema.blank):
            if len(numeric) > len(expected.columns) and not chosen:
                numeric = [name for name in numeric if self.position[name] not in unlikely]
        if len(numeric) != len(expected.columns):
            raise WidthError(
                f"expected {count_of(len(expected.columns), 'numeric column')} ({listed(expected.columns)}) "
                f"and found {len(numeric)}; without a header they are matched by position"
                + (", so pick them with --columns" if len(numeric) > len(expected.columns) else "")
            )
        renamed = dict(zip(numeric, expected.columns, strict=True))
        rest = [name for name in present if name not in renamed]
        if not self.schema.named and len(rest) == len(expected.carried):
            renamed |= zip(rest, expected.carried, strict=True)
        elif len(rest) == 1 and expected.label and not self.schema.named:
            renamed[rest[0]] = expected.label
        taken = set(renamed.values())
        return {name: renamed.get(name, f"{name}.1" if name in taken else name) for name in present}


def _made_up_header(expected: Expected) -> list[str]:
    """The training table's header, where its names were made up and so tell their positions."""
    names = {*expected.columns, *expected.carried}
    header = [made_up_name(i) for i in range(len(names))]
    return header if set(header) == names else []
