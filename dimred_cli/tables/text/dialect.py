"""Finding a table's delimiter and decimal mark: those that yield the most numbers from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from dimred_cli.errors import DimredError, UsageError
from dimred_cli.options.reading import ReadOptions
from dimred_cli.tables.notation import Notation, split_sign
from dimred_cli.wording import shorten

# As a delimiter, this stands for any run of spaces and tabs.
SPACES = " "
# How many cells of each line are examined, however wide the table.
LOOKED_AT = 200
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACES, "comma": ",", "semicolon": ";"}
_NUMBER = re.compile(r"[-+−]?[0-9.,'’\u00a0\u202f]*[0-9]\.?([eE][-+]?[0-9]+)?")

_IN_LIST = r"(?:[-+0-9.eE,_ \t()]|nan|null|np\.float)"
# A list counts as one number, whatever separates its own. A quoted one may be cut off where the first lines end.
_LIST_OF_NUMBERS = re.compile(rf'[\[{{]{_IN_LIST}+[\]}}]|(?<=")[\[{{](?:{_IN_LIST}|[\r\n])+\Z')


@dataclass(frozen=True)
class Dialect:
    """How a line splits into cells. If the table is ``padded``, the spaces around a cell are not part of it."""

    delimiter: str = ","
    padded: bool = False

    def reader(self, lines: Iterable[str], strict: bool = False) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=self.padded, strict=strict)

    def split(self, record: str) -> list[str]:
        record = record.strip().replace("\t", " ") if self.delimiter == SPACES else record
        return self.trimmed(next(self.reader([record])) or [""])

    def trimmed(self, cells: list[str]) -> list[str]:
        return [cell.strip() for cell in cells] if self.padded else cells


def _looks_numeric(cell: str) -> bool:
    """Whether the cell could be a number, in any notation."""
    return bool(_NUMBER.fullmatch(cell) or _NUMBER.fullmatch(split_sign(cell)[0]))


def body_of(records: Sequence) -> Sequence:
    """The later half of the first records, which titles and headers are unlikely to reach."""
    return records[len(records) // 2 :]


def find_dialect(lines: Sequence[str], options: ReadOptions) -> Dialect:
    lines = [line for line in lines if not line.startswith("#")] or lines
    # A line break between quotes does not end a row.
    text = re.sub(r'"[^"]*"', lambda cell: re.sub("[\r\n]", "_", cell[0]), "".join(lines))
    lines = [line[: 40 * LOOKED_AT] for line in re.findall("[^\r\n]+", _LIST_OF_NUMBERS.sub("0", text))]
    given = _given_delimiter(options.delimiter)
    delimiter = given or _outer_delimiter(lines, _best_delimiter(lines, options))
    cells = (cell for line in body_of(lines) for cell in Dialect(delimiter).split(line))
    padded = any(cell != cell.strip() and _looks_numeric(cell.strip().strip('"')) for cell in cells)
    return Dialect(delimiter, padded or delimiter == SPACES)


def _given_delimiter(given: str | None) -> str | None:
    if given is None:
        return None
    delimiter = _DELIMITER_NAMES.get(given.lower(), given)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise UsageError(f"--delimiter takes one character, 'tab' or 'space', not {given!r}")
    return delimiter


def _best_delimiter(lines: Sequence[str], options: ReadOptions) -> str:
    """
    The delimiter that yields the most numbers. ``csv.Sniffer`` gives up on a title line (NASA's GISTEMP), aligned
    spaces (UCI's housing) and a comma that ends the header alone. Both it and CleverCSV split ``5,1 3,5 1,4`` at
    the commas, which yields wrong numbers and no error. So the csv module splits by each candidate, and the numbers
    decide.
    """

    def trial(delimiter: str) -> tuple[int, float, int]:
        """How many numbers the split yields, their share of its cells, and how many lines it splits."""
        rows = [row for row in map(Dialect(delimiter, True).split, body_of(lines)) if len(row) > 1]
        if 2 * len(rows) < len(body_of(lines)):
            return 0, 0.0, 0
        cells = [cell for row in rows for cell in row[:LOOKED_AT]]
        numbers = sum(map(_looks_numeric, cells))
        return numbers, numbers / max(len(cells), 1), len(rows)

    def alike(delimiter: str) -> int:
        """How many lines the split gives the most common width."""
        return max(Counter(len(Dialect(delimiter, True).split(line)) for line in lines).values())

    unquoted_commas = options.decimal == "," and not any('"' in line for line in lines)
    # Ties go to the earlier one, since a comma may be a decimal mark.
    trials = {mark: trial(mark) for mark in ("\t;|" if unquoted_commas else "\t;|,")}
    best = max(trials, key=lambda mark: (trials[mark][0], trials[mark][2]))
    numbers, share, split = trials[best]
    _, spaced_share, spaced = trial(SPACES)
    better = spaced_share > share or (spaced_share == share > 0 and alike(SPACES) > alike(best))
    if (better and (best == "," or not numbers)) or (spaced and not split):
        return SPACES
    if best == "," and spaced and options.decimal != "." and _only_decimal_commas(body_of(lines)):
        if alike(SPACES) > alike(","):  # the header is split by spaces alone
            return SPACES
        if alike(SPACES) == alike(",") and _only_decimal_commas(lines):
            raise DimredError(
                f"the comma in {shorten(lines[-1].strip())!r} may mark decimals or end a cell; "
                "use --delimiter space for decimals, or --delimiter comma"
            )
    return best


def _outer_delimiter(lines: Sequence[str], best: str) -> str:
    """
    ``best``, unless it only splits lists within cells, such as ``100;250;400`` between tabs. Those yield many
    numbers too. But the true delimiter is then left over in the cells, and it gives more lines the same width.
    """

    def split(delimiter: str) -> list[list[str]]:
        return [Dialect(delimiter, True).split(line) for line in lines]

    def regular(rows: list[list[str]]) -> int:
        """How many rows have the usual width, give or take the one cell by which a header may differ."""
        usual = Counter(map(len, body_of(rows))).most_common(1)[0][0]
        return sum(min(len(row), usual) > 1 and abs(len(row) - usual) <= 1 for row in rows)

    others = [mark for mark in "\t;|," if mark != best and all(mark in line for line in body_of(lines))]
    if not others:
        return best
    rows = split(best)
    words = ["".join(cell for cell in row if not _looks_numeric(cell)) for row in body_of(rows)]
    for mark in others:
        if all(mark in text for text in words):
            outer = split(mark)
            has_numbers = any(_looks_numeric(cell) for row in body_of(outer) for cell in row)
            if has_numbers and regular(outer) > regular(rows):
                return mark
    return best


def _only_decimal_commas(lines: Sequence[str]) -> bool:
    """Whether every comma lies inside a number, once the lines are split at their spaces."""
    cells = (cell for line in lines for cell in Dialect(SPACES, True).split(line))
    return all(Notation(",").is_number(cell) for cell in cells if "," in cell)


def find_notation(rows: Sequence[tuple[int, list[str]]], options: ReadOptions) -> Notation:
    """How ``rows`` (line numbers with cells) spell numbers. Each cell that only one decimal mark explains votes."""
    if options.decimal:
        return Notation(options.decimal, options.na, grouped=True, flagged=options.drop_flags)
    readings = {mark: Notation(mark, options.na, grouped=True, flagged=options.drop_flags) for mark in ".,"}
    votes: Counter[str] = Counter()
    unclear, grouped = None, False
    for line, cells in rows:
        for cell in cells[: 10 * LOOKED_AT]:
            if "," in cell or "." in cell:
                marks = [mark for mark, notation in readings.items() if notation.is_number(cell)]
                if len(marks) == 2 and "," in cell and split_sign(cell.strip())[1] in ("$", "£"):
                    marks = ["."]  # in dollars and pounds, a comma marks thousands
                if len(marks) == 1 and (marks[0] in cell or marks[0] == "."):
                    votes[marks[0]] += 1
                    grouped |= Notation(marks[0], flagged=options.drop_flags).is_text(cell)  # as in 1,234.5
                elif len(marks) == 2 and "," in cell:
                    unclear = unclear or (line, cell.strip())
    if unclear and not votes:
        raise DimredError(
            f"line {unclear[0]}: the comma in {unclear[1]!r} may mark decimals or thousands; "
            "use --decimal , for decimals or --decimal . for thousands"
        )
    decimal = "," if votes[","] > votes["."] else "."
    return Notation(decimal, options.na, grouped, options.drop_flags)
