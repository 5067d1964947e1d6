"""What each column is for: modelled, carried or left out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from dimred_cli.errors import DimredError, UsageError, suggest
from dimred_cli.tables.columns import resolve_columns
from dimred_cli.tables.options import Expected, ReadOptions
from dimred_cli.tables.source import Layout, count_of, listed

LABEL_NAMES = ("label", "class", "target")
CARRIED_NAMES = (*LABEL_NAMES, "id")
_ROW_NAME_HEADINGS = ("", "Unnamed: 0", "__index_level_0__")  # R's, and two from pandas


@dataclass
class Roles:
    """Names with their 0-based positions in the source. A modelled column that is absent has ``None``."""

    modelled: dict[str, int | None]
    carried: dict[str, int]
    label: str | None
    unsure: dict[str, int] = field(default_factory=dict)  # settled once every cell has been seen


def made_up_name(position: int) -> str:
    return f"column{position + 1}"


class Columns:
    """A table's columns under unique names, with what the options say about them."""

    def __init__(self, layout: Layout, options: ReadOptions) -> None:
        self.layout = layout
        names = [name or made_up_name(i) for i, name in enumerate(layout.names)]
        self.row_names = layout.named and layout.names[0] in _ROW_NAME_HEADINGS and 0 not in layout.blank
        if self.row_names and not layout.names[0]:
            names[0] = next((name for name in ("id", "row") if name not in names), names[0])
        self.repeats: dict[str, str] = {}  # the unique name given to each repeat, and the name it repeats
        taken, seen = set(names), Counter[str]()
        for position, name in enumerate(names.copy()):
            while seen[name] and names[position] in taken:
                names[position] = f"{name}.{seen[name]}"
                seen[name] += names[position] in taken
            if seen[name]:
                self.repeats[names[position]] = name
            taken.add(names[position])
            seen[name] += 1
        self.header = tuple(names)
        self.position = {name: i for i, name in enumerate(names)}
        self._options = options

    def _resolve(self, option: str, *specs: str | None) -> dict[str, None]:
        try:
            found = [resolve_columns(spec, self.header) for spec in specs if spec is not None]
        except DimredError as error:
            raise type(error)(f"{option}{error}") from None
        return dict.fromkeys(name for names in found for name in names)

    def _asked(self) -> tuple[str | None, set[str], list[str], list[str] | None]:
        """The label, the columns to carry, those not excluded, and those chosen with ``--columns``."""
        options = self._options
        labels = list(self._resolve("--label: ", options.label))
        if len(labels) > 1:
            raise UsageError(f"--label takes one column, and {options.label!r} picks {listed(labels)}")
        kept = {*labels, *self._resolve("", *options.keep)}
        excluded = self._resolve("--exclude: ", options.exclude)
        if both := [name for name in excluded if name in kept]:
            raise UsageError(f"--exclude leaves out {listed(both)}, which another option asks for")
        present = [name for name in self.header if name not in excluded]
        chosen = None
        if options.columns is not None:
            picked = self._resolve("--columns: ", options.columns)
            chosen = [name for name in picked if name not in kept and name not in excluded]
        by_default = {name for name in present if self._carried_by_default(name)} - set(chosen or ())
        label = next((n for n in labels or present if labels or (n in by_default and _is_label(n))), None)
        return label, kept | by_default, present, chosen

    def _carried_by_default(self, name: str) -> bool:
        position = self.position[name]
        by_format = position in self.layout.carried or (position == 0 and self.row_names)
        return by_format or name.lower() in CARRIED_NAMES

    def _refuse_repeats(self, used: Sequence[str]) -> None:
        for name in used:
            if name in self.repeats and not self._options.transpose:
                original, place = self.repeats[name], self.position[name] + 1
                raise DimredError(
                    f"columns {self.position[original] + 1} and {place} are both called {original!r}; "
                    f"rename one, or leave it out with --exclude {place}"
                )

    def for_fitting(self) -> Roles:
        label, carried, present, chosen = self._asked()
        self._refuse_repeats(present if chosen is None else chosen)
        doubtful = self.layout.text | self.layout.blank
        free = {name: self.position[name] for name in present if name not in carried}
        return Roles(
            modelled={name: free[name] for name in (free if chosen is None else chosen)},
            carried={name: self.position[name] for name in present if name in carried},
            label=label,
            unsure={name: position for name, position in free.items() if position in doubtful},
        )

    def for_new_rows(self, expected: Expected) -> Roles:
        label, carried, present, chosen = self._asked()
        layout, wanted = self.layout, set(expected.columns)
        unnamed_blank = {n for n in present if layout.named and self._is_padding(self.position[n])}
        present = [name for name in present if name not in unnamed_blank]
        if layout.named and (expected.named or wanted <= set(present)):
            self._refuse_repeats([name for name in present if self.repeats.get(name) in wanted])
            self._refuse_missing(expected, present)
            renamed = {name: name for name in present}
        else:
            renamed = self._by_position(expected, present, carried, chosen)
        place = {new: self.position[old] for old, new in renamed.items()}
        others = {name: position for name, position in place.items() if name not in wanted}
        labels = [renamed.get(label or ""), expected.label]
        labels = labels if self._options.label else labels[::-1]
        return Roles(
            {name: place.get(name) for name in expected.columns},
            others,
            next((name for name in labels if name in others), None),
        )

    def _is_padding(self, position: int) -> bool:
        return position in self.layout.blank and not self.layout.names[position]

    def _refuse_missing(self, expected: Expected, present: Sequence[str]) -> None:
        missing = dict.fromkeys(expected.columns).keys() - present
        if missing != set(expected.columns):
            missing -= {name for block in expected.optional if missing >= set(block) for name in block}
        if lacking := [name for name in expected.columns if name in missing]:
            spare = [name for name in present if name not in set(expected.carried)]
            near = suggest(lacking[0], sorted(set(spare) - set(expected.columns))).partition("?")
            raise DimredError(
                f"the table lacks {count_of(len(lacking), 'column')} of the model's: {listed(lacking)} "
                f"(expected {listed(expected.columns)}; found {listed(present)})"
                + (f"; {near[0]}?" if near[0].startswith("did") else "")
            )

    def _by_position(
        self, expected: Expected, present: list[str], carried: set[str], chosen: list[str] | None
    ) -> dict[str, str]:
        """The model's name for each column, where one of the two sides has no names of its own."""
        needed = {*expected.columns, *expected.side}
        if chosen is None and not self.layout.named and not self._options.keep and not self._options.label:
            trained = expected.header or _made_up_header(expected)
            unlabelled = [name for name in trained if name != expected.label]
            for names in (trained, unlabelled, [name for name in trained if name in needed]):
                if len(names) == len(present) > len(expected.columns):
                    return dict(zip(present, names, strict=True))
        numeric = chosen or [name for name in present if name not in carried]
        if len(numeric) != len(expected.columns) and not chosen:
            numeric = [name for name in numeric if self.position[name] not in self.layout.text]
        if len(numeric) != len(expected.columns):
            raise DimredError(
                f"expected {count_of(len(expected.columns), 'numeric column')} ({listed(expected.columns)}) "
                f"and found {len(numeric)}; without a header they are matched by position"
                + (", so pick them with --columns" if len(numeric) > len(expected.columns) else "")
            )
        renamed = dict(zip(numeric, expected.columns, strict=True))
        rest = [name for name in present if name not in renamed]
        if not self.layout.named and len(rest) == len(expected.carried):
            renamed |= zip(rest, expected.carried, strict=True)
        elif len(rest) == 1 and expected.label and not self.layout.named:
            renamed[rest[0]] = expected.label
        taken = set(renamed.values())
        return {name: renamed.get(name, f"{name}.1" if name in taken else name) for name in present}


def _is_label(name: str) -> bool:
    return name.lower() in LABEL_NAMES


def _made_up_header(expected: Expected) -> list[str]:
    """Made-up names tell their own positions."""
    names = {*expected.columns, *expected.carried}
    header = [made_up_name(i) for i in range(len(names))]
    return header if set(header) == names else []
