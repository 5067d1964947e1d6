"""What sets each cluster apart, and a short name for it."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dimred_cli.clustering.clusters import Clusters
from dimred_cli.clustering.communities import group_means, membership
from dimred_cli.clustering.space import TrainingCells
from dimred_cli.clustering.words import telling_words, text_column
from dimred_cli.columns.classes import class_names
from dimred_cli.columns.preparation import Preparation
from dimred_cli.mappers.base import Mapper
from dimred_cli.wording import shorten

MOST_TRAITS = 5  # columns or words
# A column is listed only if it differs by this share of the difference in the first.
LEAST_SHARE = 0.25
# Beside a text, more columns than this are taken for its embedding, whose coordinates mean nothing to a reader.
MOST_PLAIN_COLUMNS = 100
LONGEST_NAME = 32


class Trait(NamedTuple):
    """A column's mean in a cluster, and in all the other rows."""

    column: str
    mean: float
    others: float


@dataclass(frozen=True)
class ClusterProfile:
    """No two clusters have the same ``name``. ``label`` is the commonest class, which had no part in the clustering."""

    name: str
    traits: tuple[Trait, ...]
    words: tuple[str, ...]
    typical_row: int  # the training row nearest to the cluster's mean
    typical_text: str | None
    label: str | None
    label_share: float | None


def _traits(mapper: Mapper, preparation: Preparation, clusters: Clusters) -> list[tuple[Trait, ...]]:
    """For each cluster, the columns in which it differs most, on the model's scale. Markers of counts are higher."""
    cells = TrainingCells(mapper)[clusters.anchors]
    members, seen = membership(clusters.labels[clusters.anchors]).T, ~np.isnan(cells)
    sums, counts = members @ np.where(seen, cells, 0), members @ seen
    with np.errstate(invalid="ignore", divide="ignore"):
        means = preparation.restored_cells(sums / counts, slice(None))
        others = preparation.restored_cells((sums.sum(0) - sums) / (counts.sum(0) - counts), slice(None))
    scale = preparation.restored_scaling(mapper.scaling_of_columns).scale
    differences = np.nan_to_num((means - others) / scale)
    names = preparation.restored_columns(mapper.record.columns)
    traits = []
    for cluster, scores in enumerate(differences if preparation.counts else np.abs(differences)):
        first = np.argsort(-scores, kind="stable")[:MOST_TRAITS]
        first = first[scores[first] > LEAST_SHARE * scores[first[0]]]
        traits.append(
            tuple(Trait(names[i], float(means[cluster, i]), float(others[cluster, i])) for i in first)
        )
    return traits


def _typical_rows(clusters: Clusters, texts: np.ndarray | None) -> np.ndarray:
    """For each cluster, the anchor nearest to its mean, and one with a text if any has."""
    labels = clusters.labels[clusters.anchors]
    distances = np.linalg.norm(clusters.points - group_means(clusters.points, labels)[labels], axis=1)
    is_blank = np.zeros(len(labels)) if texts is None else texts[clusters.anchors] == ""
    order = np.lexsort((distances, is_blank, labels))
    return clusters.anchors[order[np.searchsorted(labels[order], np.arange(len(clusters)))]]


def _commonest_classes(mapper: Mapper, clusters: Clusters) -> list[tuple[str | None, float | None]]:
    """For each cluster, the commonest class of the label, and its share of the rows that have one."""
    record, found = mapper.record, [Counter[str]() for _ in range(len(clusters))]
    if record.label and record.label in mapper.class_columns:
        pairs = zip(clusters.labels.tolist(), class_names(record.carried_rows, record.label), strict=True)
        for (cluster, name), count in Counter(pairs).items():
            if name and cluster >= 0:
                found[cluster][name] = count
    return [
        (counts.most_common(1)[0][0], max(counts.values()) / counts.total()) if counts else (None, None)
        for counts in found
    ]


def _names(phrases: list[list[str]]) -> list[str]:
    """For each cluster, as many of its first three phrases as fit, and its number if another has the same."""
    names = []
    for number, own in enumerate(phrases):
        joined = (", ".join(own[:count]) for count in (3, 2))
        fitting = next((name for name in joined if len(name) <= LONGEST_NAME), "".join(own[:1]))
        names.append(shorten(fitting, LONGEST_NAME) or f"cluster {number}")
    return [f"{name} ({number})" if names.count(name) > 1 else name for number, name in enumerate(names)]


def profiles_of(mapper: Mapper, preparation: Preparation, clusters: Clusters) -> list[ClusterProfile]:
    """A profile of each cluster, from its anchors."""
    record, anchors = mapper.record, clusters.anchors
    candidates = {name: cells for name, cells in record.carried.items() if name != record.label}
    column = text_column(candidates, anchors)
    texts = None if column is None else record.carried[column]
    words: list[tuple[str, ...]] = [()] * len(clusters)
    if texts is not None:
        words = telling_words(texts[anchors], clusters.labels[anchors], MOST_TRAITS)
    is_embedding = texts is not None and len(record.columns) > MOST_PLAIN_COLUMNS
    traits = [()] * len(clusters) if is_embedding else _traits(mapper, preparation, clusters)

    def phrase(trait: Trait) -> str:
        side = "high" if trait.mean > trait.others else "low"
        return trait.column if preparation.counts else f"{side} {trait.column}"

    phrases = [list(own_words or map(phrase, own)) for own_words, own in zip(words, traits, strict=True)]
    names = _names(phrases) if len(clusters) > 1 else ["all rows"]
    typical, classes = _typical_rows(clusters, texts).tolist(), _commonest_classes(mapper, clusters)
    return [
        ClusterProfile(names[i], traits[i], words[i], row, None if texts is None else texts[row], *classes[i])
        for i, row in enumerate(typical)
    ]
