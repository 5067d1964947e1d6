"""A model's clusters as records for scripts, and as a table for people."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dimred_cli.evaluation.ranking import Result
from dimred_cli.report.summary import cell, printable, rendered
from dimred_cli.wording import count_of, shorten

if TYPE_CHECKING:
    from dimred_cli.clustering.clusters import Count
    from dimred_cli.models.model import Model

WIDEST, NARROWEST = 120, 72  # characters
SHOWN_TRAITS, SHOWN_CHARACTERS = 3, 120


def cluster_records(model: Model, count: Count = None) -> list[dict[str, Any]]:
    """A record for each cluster. What does not apply to the model is ``None`` or an empty list."""
    clusters = model.clusters(count)
    sizes, has_others = clusters.sizes, len(clusters) > 1
    return [
        {
            "cluster": number,
            "name": profile.name,
            "rows": int(sizes[number]),
            "share": float(sizes[number] / sizes.sum()),
            "nearest": int(clusters.nearest[number]) if has_others else None,
            "separation": float(clusters.separation[number]) if has_others else None,
            "distinct": bool(clusters.is_distinct[number]) if has_others else None,
            "columns": [trait._asdict() for trait in profile.traits],
            "words": list(profile.words),
            "typical_row": profile.typical_row + 1,
            "typical_text": profile.typical_text,
            "label": profile.label,
            "label_share": profile.label_share,
        }
        for number, profile in enumerate(model.cluster_profiles(clusters))
    ]


def cluster_notes(model: Model, count: Count = None) -> list[str]:
    """What a reader of the records should know, in whatever form they come."""
    clusters, notes = model.clusters(count), []
    if clusters.natural_count == 1:
        advice = "--count K cuts them anyway" if len(clusters) == 1 else "these clusters only slice it"
        notes.append(f"found no distinct groups: the rows form one cloud, and {advice}")
    if not model.holds_rows:
        notes.append(
            f"a linear model holds no rows, so this is judged in its {count_of(model.dims, 'component')} alone"
        )
    return notes


def _description(record: Result) -> str:
    lines = [", ".join(record["words"])]
    lines += [
        f"{shorten(trait['column'])} {cell(trait['mean'], 3)} (others {cell(trait['others'], 3)})"
        for trait in record["columns"][:SHOWN_TRAITS]
    ]
    if record["typical_text"]:
        lines.append(f'"{shorten(record["typical_text"], SHOWN_CHARACTERS)}"')
    return "\n".join(printable(line) for line in lines if line)


def as_cluster_table(records: Sequence[Result], units: str | None, width: int, color: bool) -> str:
    """The records as text, with a key underneath. ``units`` are those of the columns, if not the table's own."""
    from rich.table import Table
    from rich.text import Text

    numbers = {
        "cluster": [str(record["cluster"]) for record in records],
        "rows": [f"{record['rows']:,}" for record in records],
    }
    texts = {"name": [record["name"] for record in records]}
    key = []
    if len(records) > 1:
        numbers |= {
            "nearest": [str(record["nearest"]) for record in records],
            "separation": [f"{record['separation']:.1f}" for record in records],
            "distinct": [cell(record["distinct"]) for record in records],
        }
        texts = {"what sets it apart": [_description(record) for record in records]}
        distinct = sum(record["distinct"] for record in records)
        key = [
            f"{distinct} of {len(records)} clusters are distinct: the rows thin out toward the nearest cluster.",
            "Separation is the distance to that one in deviations; the halves of one round cloud have about 2.7.",
            *([f"Means are of {units}."] if units else []),
        ]
    if any(record["label"] for record in records):
        texts["commonest label"] = [
            f"{shorten(record['label'], 24)} {record['label_share']:.0%}" if record["label"] else ""
            for record in records
        ]
    table = Table(box=None, pad_edge=False)
    for heading, cells in numbers.items():
        table.add_column(heading, justify="right", width=max(map(len, [heading, *cells])))
    for heading in texts:
        table.add_column(heading, overflow="fold")
    for row in zip(*numbers.values(), *texts.values(), strict=True):
        table.add_row(*map(Text, row))
    below = [Text(), *(Text(line, "dim") for line in key)] if key else []
    return rendered([table, *below], min(max(width, NARROWEST), WIDEST), color)
