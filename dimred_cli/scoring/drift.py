"""How new rows as a whole differ from the training rows: which columns and clusters changed, how, and how much."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dimred_cli.calibration.baseline import Baseline, Tally
from dimred_cli.calibration.moments import Difference, Moments, difference
from dimred_cli.columns.classes import source_columns
from dimred_cli.columns.vectors import vector_among
from dimred_cli.tables.rows import NamedArrays, Rows
from dimred_cli.wording import shorten

SIGNIFICANT = 0.05
TRIVIAL = 0.2  # a change of a smaller size is no drift, however many rows make it certain
# A changed column may weaken the relation of another by a size of this many times their partial correlation.
KNOCK_ON = 3
CLUSTER_WEIGHT = 0.25  # of all the tests, at least, or a wide table's columns would drown its clusters
MOST_DESCRIBED = 3  # changes of one column


class Change(NamedTuple):
    """
    A kind of change, with its words for a fall and a rise. One that has no word is not tested. ``figure`` formats the
    numbers before and after, and then both as text.
    """

    fall: str
    rise: str
    figure: str = ""
    least_deviation: float = 0


SHARE = "{0:.1%} → {1:.1%} of rows"
CHANGES = {
    "gaps": Change("fewer gaps", "more gaps", SHARE),
    "unseen": Change("", "new classes", SHARE),
    "level": Change("lower", "higher", "mean {2} → {3}"),
    "spread": Change("narrower", "wider", "deviation {2} → {3}"),
    # A correlation near 1 hardly varies, so its least change would be large beside that.
    "relation": Change("weaker relation", "", "correlation with the other columns {0:z.2f} → {1:z.2f}", 0.25),
    "offset": Change("lower", "higher"),  # than the other columns predict
}
CLASS = Change("rarer class", "commoner class", SHARE)


@dataclass(frozen=True)
class ColumnDrift:
    """A column's largest change. The ``description`` also has the next ones."""

    column: str
    change: str
    size: float
    p_value: float
    before: float
    after: float
    description: str


@dataclass(frozen=True)
class ClusterDrift:
    """``before`` and ``after`` are shares of the rows."""

    cluster: int
    change: str
    size: float
    p_value: float
    before: float
    after: float


@dataclass(frozen=True)
class Drift:
    """``size`` is that of the largest significant change. The lists have those that are not trivial, largest first."""

    p_value: float
    size: float
    columns: list[ColumnDrift]
    clusters: list[ClusterDrift]


def _adjusted(tests: dict[str, Difference]) -> NamedArrays:
    """For each test, the chance that any of them would be as surprising by itself (after Šidák). NaN becomes 1."""
    counts = {name: np.count_nonzero(~np.isnan(found.p_values)) for name, found in tests.items()}
    weights = dict.fromkeys(tests, 1.0)
    weights["clusters"] = max(CLUSTER_WEIGHT * sum(counts.values()) / max(counts["clusters"], 1), 1)
    total = sum(weights[name] * counts[name] for name in tests)
    return {
        name: np.fmin(-np.expm1(-found.p_values * total / weights[name]), 1) for name, found in tests.items()
    }


def find_drift(
    baseline: Baseline,
    new: Tally,
    cells: Rows,
    memberships: tuple[Moments, Moments],
    least_unit: float,
    untested: Sequence[str] = (),
) -> Drift:
    """
    The drift of ``cells``, by their ``new`` tally, and by the training rows' and their ``memberships`` of the
    clusters. The kinds of change that are ``untested`` are passed over.
    """
    # Cohen's h is about the usual size, but counts a small cluster's loss for more.
    growths = 2 * np.diff(np.arcsin(np.sqrt([one.means.clip(0, 1) for one in memberships])), axis=0)[0]
    old, tests = baseline.training, {"clusters": difference(*memberships, least_unit)._replace(sizes=growths)}
    for name, before, after in zip(Tally.KINDS, old.moments, new.moments, strict=True):
        kind = CHANGES[name]
        found = difference(before, after, least_unit, bool(kind.rise) - bool(kind.fall), kind.least_deviation)
        is_idle = name in untested or (name == "relation" and old.figures[name] < TRIVIAL)  # none to weaken
        tests[name] = found._replace(p_values=np.where(is_idle, np.nan, found.p_values))
    p_values = _adjusted(tests)
    least = float(min(map(np.min, p_values.values())))

    # A column that moved may show more surely beside the others, or by its distance from the old center.
    levels, spreads = tests["level"].sizes, tests["spread"].sizes
    signs = {
        "offset": levels * tests.pop("offset").sizes > 0,
        "spread": (spreads > 0) & (np.abs(levels) > spreads),
    }
    for name, agrees in signs.items():
        p_values["level"] = np.minimum(p_values["level"], np.where(agrees, p_values[name], 1))
    sizes = {name: np.where(p_values[name] <= SIGNIFICANT, found.sizes, 0) for name, found in tests.items()}
    growths, relations = sizes.pop("clusters"), sizes.pop("relation")
    # A change that may only follow from another is not told.
    sizes["spread"][np.abs(sizes["level"]) > np.abs(sizes["spread"]) / 2] = 0
    changed = (np.abs([*sizes.values()]) >= TRIVIAL).any(0)
    reliance = np.sqrt(baseline.relations.reliance(changed).clip(0))
    is_weaker = new.figures["relation"] < old.figures["relation"]
    is_weaker &= KNOCK_ON * reliance <= np.abs(relations)
    sizes["relation"] = np.where(is_weaker & ~changed, relations, 0)

    clusters = [
        ClusterDrift(
            number,
            "grew" if growths[number] > 0 else "shrank",
            abs(float(growths[number])),
            float(p_values["clusters"][number]),
            *(float(one.means[number]) for one in memberships),
        )
        for number in _largest(growths)
    ]
    columns = _by_column(_changes(sizes, p_values, old, new, cells))
    return Drift(least, float(np.abs(np.concatenate([growths, *sizes.values()])).max()), columns, clusters)


def _largest(sizes: np.ndarray) -> list[int]:
    """The places of the sizes that are not trivial, largest first."""
    order = np.argsort(-np.abs(sizes), kind="stable")
    return order[: (np.abs(sizes) >= TRIVIAL).sum()].tolist()


def _apart(before: float, after: float) -> tuple[str, str]:
    """Two numbers, with as many digits as tell them apart."""
    digits = next((count for count in range(2, 15) if f"{before:.{count}g}" != f"{after:.{count}g}"), 2) + 1
    first, second = (f"{float(f'{value:.{digits}g}'):.15g}" for value in (before, after))
    return first, second


def _changes(
    sizes: NamedArrays, p_values: NamedArrays, old: Tally, new: Tally, cells: Rows
) -> Iterator[ColumnDrift]:
    """Each change by itself, largest first."""
    sources, is_indicator = source_columns(cells.columns, cells.categories), cells.is_indicator
    if vector := vector_among(cells.columns, cells.header):
        sources[: vector.length] = [vector.name] * vector.length
    for place in _largest(np.concatenate([*sizes.values()])):
        name, column = [*sizes][place // len(sources)], place % len(sources)
        size, p_value = float(sizes[name][column]), float(p_values[name][column])
        before, after = (float(tally.figures[name][column]) for tally in (old, new))
        kind = CLASS if name == "level" and is_indicator[column] else CHANGES[name]
        change = kind.rise if size > 0 else kind.fall
        part = cells.columns[column].removeprefix(f"{sources[column]}=")
        which = f" ({shorten(part)})" if part != sources[column] and name not in ("gaps", "unseen") else ""
        description = f"{change}{which}: {kind.figure.format(before, after, *_apart(before, after))}"
        yield ColumnDrift(sources[column], change, abs(size), p_value, before, after, description)


def _by_column(changes: Iterator[ColumnDrift]) -> list[ColumnDrift]:
    grouped: dict[str, list[ColumnDrift]] = {}
    for change in changes:
        grouped.setdefault(change.column, []).append(change)
    return [
        replace(own[0], description="; ".join(dict.fromkeys(one.description for one in own[:MOST_DESCRIBED])))
        for own in grouped.values()
    ]
