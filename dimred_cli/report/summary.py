"""Results as text: tables for people, JSON and CSV for scripts."""

import csv
import io
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dimred_cli.evaluation.ranking import DESCRIPTION, SCORES, Result, best_value, likelihoods_compare
from dimred_cli.wording import count_of, shorten

_SCORED_ON = {
    "training": "training rows, which the model has seen",
    "test": "test rows",
    "held-out": "held-out rows",
    "folds": "rows, each held out once in cross-validation",
}


WIDEST = 100  # characters: a wider table is hard to follow, and wraps wherever it is pasted
WIDEST_NAME = 32
GAP = 2  # spaces between columns
# After the name and the ranking score, a comparison shows as many of these as fit.
_BY_IMPORTANCE = (
    "±",
    "scored_on",
    "target_accuracy",
    "target_mse",
    "relative_mse",
    "relative_hidden_mse",
    "neighbor_accuracy",
    "mse",
    "test_log_likelihood",
    "fit_seconds",
    "trustworthiness",
    "distances_kept",
    "purity",
    "hidden_mse",
    "log_likelihood",
)
_GOOD_ENDS = (None, "converged", "completed")
MOST_LOADED_COLUMNS, MOST_LOADED_DIMS = 32, 8
MOST_DRIFTED = 10  # columns, and clusters


@dataclass(frozen=True)
class RankedTable:
    """A ranked table as plain text. ``best`` has the shape of ``rows``."""

    headings: list[str]
    rows: list[list[str]]
    best: list[list[bool]]
    notes: dict[str, str | None]  # each with the heading of any column that it explains


def printable(text: str) -> str:
    """The text with its control characters spelled out, so that the terminal does not obey them."""
    return "".join(c if c.isprintable() or c == "\xa0" else repr(c)[1:-1] for c in text)


def cell(value: Any, digits: int = 6) -> str:
    """A value as text. A number has so many significant digits, and every digit before the point."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.1f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"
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

    def text(result: Result, key: str) -> str:
        if key == rank_by and result.get("error"):
            return "failed"
        return cell(result.get(key), 2 if key == "standard_error" else 4)

    notes: dict[str, str | None] = {}
    if done:
        scored_on = " or ".join(sorted(_SCORED_ON[kind] for kind in values("scored_on"))) or "rows"
        notes[f"Ranked by {rank_by}, on {done[0]['rows']} {scored_on}."] = None
    if len(done) > 1 and are_tied(done[0], done[1], rank_by):
        notes["The first two are within a standard error of each other."] = None
    if "log_likelihood" in keys:
        unlike = "" if likelihoods_compare(done) else "; these differ in kind or rows, so none is marked best"
        notes[f"log_likelihood is of the training rows{unlike}."] = "log_likelihood"
    if "purity" in keys:
        notes["purity is of the training rows."] = "purity"
    others = [
        f"{r['name']} stopped early: {r['stopped']}." for r in done if r.get("stopped") not in _GOOD_ENDS
    ]
    if common := [f"{key} {cell(*values(key))}" for key in context if len(values(key)) == 1]:
        others.append(f"Wherever they apply: {', '.join(common)}.")
    others += [f"{r['name']} failed: {r['error']}" for r in results if r.get("error")]
    return RankedTable(
        headings=[{"standard_error": "±", "log_likelihood_kind": "kind"}.get(key, key) for key in keys],
        rows=[[text(result, key) for key in keys] for result in results],
        best=[[r.get(key) is not None and r[key] == best.get(key) for key in keys] for r in results],
        notes=notes | dict.fromkeys(map(printable, others)),
    )


def are_tied(first: Result, second: Result, key: str) -> bool:
    """Whether their scores are within a standard error of each other."""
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


def _quality_lines(quality: Result, dims: int) -> list[str]:
    """How good the map is, in words and percentages."""
    maps = {"this map": quality["map"]} | ({"PCA": quality["pca"]} if quality["pca"] else {})
    questions = {
        "hidden_variance_kept": "Variance of hidden cells predicted",
        "variance_kept": f"Variance kept in {count_of(dims, 'dimension')}",
        "neighbor_accuracy": "Rows that land beside their own class",
        "distances_kept": "Distances kept (rank correlation)",
    }
    which = "held-out" if quality["held_out"] else "training"
    lines = [f"On {quality['rows']} {which} rows".ljust(40) + "".join(f"{name:>10}" for name in maps)]
    for key, question in questions.items():
        if all(scores[key] is not None for scores in maps.values()):
            spell = "{:z.2f}".format if key == "distances_kept" else _percent
            cells = "".join(f"{spell(scores[key]):>10}" for scores in maps.values())
            lines.append(f"  {question:<38}{cells}")
    hidden = [scores["hidden_variance_kept"] for scores in maps.values()]
    if len(hidden) > 1 and None not in hidden and hidden[0] <= hidden[1]:
        lines.append(
            "This map knows no more than PCA of cells that it is not shown, whatever variance it keeps."
        )
    return lines


def _percent(share: float) -> str:
    """A share in whole percent, with a decimal near 100% so that it is not rounded up to that."""
    return f"{math.floor(1000 * share + 1e-6) / 10:g}%" if share > 0.99 else f"{round(100 * share)}%"


def _loading_lines(loadings: Mapping[str, Mapping[str, float]]) -> list[str]:
    """A line for each column, with its weight in each component. Of many, those that weigh most."""
    shown = dict(list(loadings.items())[:MOST_LOADED_DIMS])
    columns = list(loadings["z1"])
    is_cut = len(columns) > MOST_LOADED_COLUMNS or len(shown) < len(loadings)
    if len(columns) > MOST_LOADED_COLUMNS:
        columns.sort(key=lambda name: -max(abs(weights[name]) for weights in shown.values()))
    names = {name: shorten(name, WIDEST_NAME) for name in columns[:MOST_LOADED_COLUMNS]}
    width = max(len("loadings"), *(2 + len(text) for text in names.values()))
    lines = ["loadings".ljust(width) + "".join(f"{dim:>8}" for dim in shown)]
    for name, text in names.items():
        cells = "".join(f"{weights[name]:>z8.3f}" for weights in shown.values())
        lines.append(f"  {text}".ljust(width) + cells)
    whole = f"  of {count_of(len(columns), 'column')} and {count_of(len(loadings), 'component')} (--json prints all)"
    return lines + [whole] * is_cut


def _drift_lines(drift: Result) -> list[str]:
    """The verdict, and a line for each of the columns and clusters that changed most."""
    p_value = "p < 0.001" if drift["drift_p_value"] < 0.001 else f"p = {drift['drift_p_value']:.2g}"
    if not drift["drifted"]:
        trivial = f": the rows differ, but only by a size of {drift['drift_size']:.2f}"
        return [f"No drift found ({p_value}){trivial if drift['drift_size'] else ''}."]
    columns = [(one["column"], one["size"], one["description"]) for one in drift["drifted_columns"]]
    shift = "{change}: {before:.1%} → {after:.1%} of rows ({name})".format_map
    clusters = [(f"cluster {one['cluster']}", one["size"], shift(one)) for one in drift["drifted_clusters"]]
    width = min(max(len(name) for name, *_ in [("changed",), *columns, *clusters]), WIDEST_NAME)
    lines = [
        f"The rows have drifted from the training rows ({p_value}).",
        f"  {'changed':<{width}}  size  how",
    ]
    for noun, changes in {"more column": columns, "more cluster": clusters}.items():
        lines += [
            f"  {shorten(name, width):<{width}}  {size:.2f}  {printable(how)}"
            for name, size, how in changes[:MOST_DRIFTED]
        ]
        if len(changes) > MOST_DRIFTED:
            lines.append(f"  and {count_of(len(changes) - MOST_DRIFTED, noun)} (--json prints them)")
    return lines


def _brief(value: Any, most: int = 32) -> Any:
    if isinstance(value, dict):
        return {key: _brief(item) for key, item in value.items()}
    if isinstance(value, list) and len(value) > most and not isinstance(value[0], list):
        return [*value[:8], f"and {len(value) - 8} more (--json prints them)"]
    return value


def as_table(result: Result, width: int, color: bool) -> str:
    """
    One result, a key on each line, after its quality and before its loadings or drift. Lists wrap between their
    items; a number is never broken.
    """
    from rich.table import Table
    from rich.text import Text

    keys = dict(result)
    quality, loadings = keys.pop("quality", None), keys.pop("loadings", None)
    above = [*_quality_lines(quality, result["dims"]), ""] if quality else []
    below = ["", *_loading_lines(loadings)] if loadings else []
    drift = {key: keys.pop(key) for key in result if key.startswith("drift")}
    below += ["", *_drift_lines(drift)] if drift.get("drifted") is not None else []
    lines = list(_lines(_brief(keys)))
    table = Table(box=None, show_header=False, pad_edge=False)
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, text in lines:
        table.add_row(Text(name), Text(text))
    # A matrix's lines, known by their double spaces, must stay whole, as must the words of anything else.
    whole = [part for _, text in lines for part in (text.split("\n") if "  " in text else text.split())]
    needed = max(len(name) for name, _ in lines) + 2 + max(map(len, whole))
    listing = rendered([table], max(min(width, WIDEST), needed), color).splitlines()
    return "".join(f"{line}\n" for line in (*above, *listing, *below))


def _fitting(headings: list[str], widths: list[int]) -> list[int]:
    """The places of the columns to show: the first two, and by importance those that fit in ``WIDEST``."""
    others = [heading for heading in headings[2:] if heading not in (*_BY_IMPORTANCE, "kind")]
    shown = headings[:2]
    for heading in (*_BY_IMPORTANCE, *others):
        more = [heading, "kind"] if heading == "log_likelihood" else [heading]
        wider = {*shown, *more}.intersection(headings)
        if sum(widths[headings.index(one)] + GAP for one in wider) - GAP <= WIDEST:
            shown = list(wider)
    return sorted(map(headings.index, shown))


def as_ranked_table(cells: RankedTable, width: int, color: bool) -> str:
    """The most telling columns as text. In a narrow terminal, they continue in a further table below."""
    from rich.cells import cell_len
    from rich.table import Table
    from rich.text import Text

    texts = [
        [
            Text(f"*{text}", "bold green") if best else Text(text)
            for text, best in zip(row, marks, strict=True)
        ]
        for row, marks in zip(cells.rows, cells.best, strict=True)
    ]
    headings = [heading.replace("_", "_ ").split() for heading in cells.headings]  # a word on each line
    widths = [
        max(*map(cell_len, words), *(row[i].cell_len for row in texts)) for i, words in enumerate(headings)
    ]
    widths[0] = min(widths[0], WIDEST_NAME)
    shown = _fitting(cells.headings, widths)
    width = max(min(width, WIDEST), widths[0] + GAP + max(widths[i] for i in shown[1:]))
    blocks = [[0]]
    for column in shown[1:]:
        if sum(widths[i] + GAP for i in blocks[-1]) + widths[column] > width:
            blocks.append([0])
        blocks[-1].append(column)
    parts: list[Any] = []
    for block in blocks:
        table = Table(box=None, pad_edge=False)
        for column in block:
            heading = Text("\n".join(headings[column]))
            table.add_column(
                heading, justify="right" if column else "left", width=widths[column], overflow="fold"
            )
        for row in texts:
            table.add_row(*(row[column] for column in block))
        parts += [table, Text()]

    hidden = [heading for place, heading in enumerate(cells.headings) if place not in shown]
    notes = ["* marks the best of each column."] if any(map(any, cells.best)) else []
    notes += [note for note, subject in cells.notes.items() if subject not in hidden]
    if scores := [heading for heading in hidden if heading in SCORES]:
        notes.append(f"--csv and --json also have {', '.join(scores)}.")
    return rendered([*parts, *(Text(note, "dim") for note in notes)], width, color)


def rendered(parts: Sequence[Any], width: int, color: bool) -> str:
    from rich.console import Console

    text = io.StringIO()
    # Without a height, rich takes a dumb terminal to be 80 wide whatever the width, and cuts cells short.
    console = Console(file=text, width=width, height=25, force_terminal=color, highlight=False)
    for part in parts:
        console.print(part)
    return "".join(line.rstrip() + "\n" for line in text.getvalue().splitlines())
