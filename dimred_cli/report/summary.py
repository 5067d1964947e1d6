"""Results as text: tables for people, JSON and CSV for scripts."""

import csv
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dimred_cli.evaluation.ranking import DESCRIPTION, SCORES, best_value, likelihoods_compare

Result = Mapping[str, Any]

_SCORED_ON = {
    "training": "training rows, which the model has seen",
    "test": "test rows",
    "held-out": "held-out rows",
    "folds": "rows, each held out once in cross-validation",
}


@dataclass(frozen=True)
class RankedTable:
    """A ranked table as plain text. ``best`` has the shape of ``rows``; ``notes`` go underneath."""

    headings: list[str]
    rows: list[list[str]]
    best: list[list[bool]]
    notes: list[str]


def printable(text: str) -> str:
    """The text with its control characters spelled out, so that the terminal does not obey them."""
    return "".join(c if c.isprintable() or c == "\xa0" else repr(c)[1:-1] for c in text)


def cell(value: Any) -> str:
    """A value as text. A number has six significant digits, and every digit before the point."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.1f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(cell, value))
    return printable(str(value))


def comparison_cells(results: Sequence[Result], rank_by: str) -> RankedTable:
    """The table of ``results``, best first. What all the models have in common goes into a note."""
    done = [result for result in results if not result.get("error")]

    def values(key: str) -> set[Any]:
        return {result.get(key) for result in done} - {None}

    scores = [key for key in SCORES if key != rank_by and values(key)]
    if "log_likelihood" in scores:
        scores.insert(scores.index("log_likelihood") + 1, "log_likelihood_kind")
    context = (*DESCRIPTION, "stopped")
    keys = ["name", rank_by, *(["standard_error"] if values("standard_error") else []), *scores]
    keys += [key for key in (*context, "scored_on") if len(values(key)) > 1]
    best = {key: best_value(done, key) for key in keys if key in SCORES and len(done) > 1}

    notes = []
    if done:
        scored_on = " or ".join(sorted(_SCORED_ON[kind] for kind in values("scored_on"))) or "rows"
        notes.append(f"Ranked by {rank_by}, on {done[0]['rows']} {scored_on}.")
    if len(done) > 1 and _tied(done[0], done[1], rank_by):
        notes.append("The first two are within a standard error of each other.")
    if "log_likelihood" in keys:
        unlike = "" if likelihoods_compare(done) else "; these differ in kind or rows, so none is marked best"
        notes.append(f"log_likelihood and purity are of the training rows{unlike}.")
    if common := [f"{key} {cell(*values(key))}" for key in context if len(values(key)) == 1]:
        notes.append(f"Wherever they apply: {', '.join(common)}.")
    notes += [printable(f"{r['name']} failed: {r['error']}") for r in results if r.get("error")]
    return RankedTable(
        headings=[{"standard_error": "±", "log_likelihood_kind": "kind"}.get(key, key) for key in keys],
        rows=[
            ["failed" if key == rank_by and r.get("error") else cell(r.get(key)) for key in keys]
            for r in results
        ],
        best=[[r.get(key) is not None and r[key] == best.get(key) for key in keys] for r in results],
        notes=notes,
    )


def _tied(first: Result, second: Result, key: str) -> bool:
    error = max(first.get("standard_error") or 0, second.get("standard_error") or 0)
    return error > 0 and second[key] is not None and abs(first[key] - second[key]) <= error


def as_json(results: Result | Sequence[Result]) -> str:
    return json.dumps(results, indent=2, allow_nan=False) + "\n"


def as_csv(results: Sequence[Result]) -> str:
    """One line for each result; a nested value is JSON within its cell."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(results[0]), lineterminator="\n")
    writer.writeheader()
    for result in results:
        writer.writerow({k: json.dumps(v) if isinstance(v, dict | list) else v for k, v in result.items()})
    return text.getvalue()


def _lines(result: Result, indent: str = "") -> Iterator[tuple[str, str]]:
    for key, value in result.items():
        name = indent + printable(key)
        if value is None or value == {} or (value == [] and not indent):
            continue
        if value == []:
            yield name, "none"
        elif isinstance(value, dict):
            yield name, ""
            yield from _lines(value, indent + "  ")
        elif isinstance(value, list) and isinstance(value[0], list):
            yield name, _matrix(value)
        elif key == "holds_training_rows" and value:
            yield name, "yes; the file holds its training rows, so sharing it shares the data"
        elif key == "notes":
            yield name, "\n".join(map(cell, value))
        else:
            yield name, cell(_SCORED_ON[value] if key == "scored_on" else value)


def _matrix(rows: list[list[Any]], most: int = 16) -> str:
    if max(len(rows), len(rows[0])) > most:
        return f"{len(rows)} x {len(rows[0])} values (--json prints them)"
    cells = [[cell(value) for value in row] for row in rows]
    width = max((len(text) for row in cells for text in row), default=0)
    return "\n".join("  ".join(text.rjust(width) for text in row) for row in cells)


def _brief(value: Any, most: int = 32) -> Any:
    if isinstance(value, dict):
        return {key: _brief(item) for key, item in value.items()}
    if isinstance(value, list) and len(value) > most and not isinstance(value[0], list):
        return [*value[:8], f"and {len(value) - 8} more (--json prints them)"]
    return value


def as_table(result: Result, width: int, color: bool) -> str:
    """One result, a key on each line. Lists wrap between their items; a number is never broken."""
    from rich.table import Table
    from rich.text import Text

    lines = list(_lines(_brief(dict(result))))
    table = Table(box=None, show_header=False, pad_edge=False)
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, text in lines:
        table.add_row(Text(name), Text(text))
    # A matrix's lines, known by their double spaces, must stay whole, as must the words of anything else.
    whole = [part for _, text in lines for part in (text.split("\n") if "  " in text else text.split())]
    needed = max(len(name) for name, _ in lines) + 2 + max(map(len, whole))
    return _render([table], max(width, needed), color)


def as_ranked_table(cells: RankedTable, width: int, color: bool) -> str:
    """The table as text. Columns that do not fit in ``width`` continue in a further table below."""
    from rich import box
    from rich.cells import cell_len
    from rich.table import Table
    from rich.text import Text

    texts = [
        [
            Text(f"* {text}", "bold green") if best else Text(text)
            for text, best in zip(row, marks, strict=True)
        ]
        for row, marks in zip(cells.rows, cells.best, strict=True)
    ]
    widths = [3 + max(cell_len(h), *(row[i].cell_len for row in texts)) for i, h in enumerate(cells.headings)]
    width = max(width, widths[0] + max(widths[1:]))
    blocks = [[0]]
    for column in range(1, len(widths)):
        if sum(widths[i] for i in blocks[-1]) + widths[column] > width:
            blocks.append([0])
        blocks[-1].append(column)
    parts: list[Any] = []
    for block in blocks:
        table = Table(box=box.SIMPLE_HEAD if color else box.ASCII, show_edge=False, pad_edge=False)
        for column in block:
            table.add_column(
                Text(cells.headings[column]), justify="right" if column else "left", no_wrap=True
            )
        for row in texts:
            table.add_row(*(row[column] for column in block))
        parts += [table, Text()]
    marked = ["* marks the best of each column."] if any(map(any, cells.best)) else []
    return _render([*parts, *(Text(note, "dim") for note in [*marked, *cells.notes])], width, color)


def _render(parts: Sequence[Any], width: int, color: bool) -> str:
    from rich.console import Console

    text = io.StringIO()
    # Without a height, rich takes a dumb terminal to be 80 wide whatever the width, and cuts cells short.
    console = Console(file=text, width=width, height=25, force_terminal=color, highlight=False)
    for part in parts:
        console.print(part)
    return "".join(line.rstrip() + "\n" for line in text.getvalue().splitlines())
