"""
Finding the rows that belong together: repeats, the rows of one subject, and stretches of a series. They are held out
together, as one *unit*, since a row whose mates were fitted scores better than a new row would.

One question finds groups and series alike: is a row's mate, by a column or by its place, nearer than all other rows?
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from dimred_cli.columns.classes import MOST_CODES, class_names, holds_classes
from dimred_cli.columns.layout import one_column
from dimred_cli.columns.repeats import first_twins
from dimred_cli.columns.units import column_weights
from dimred_cli.errors import DimredError
from dimred_cli.numerics.nearest import squared_distances
from dimred_cli.numerics.scaling import Scaling
from dimred_cli.options.settings import Settings
from dimred_cli.tables.column_lists import resolve_columns
from dimred_cli.tables.rows import Rows
from dimred_cli.wording import count_of, shorten

ASKED, RIVALS = 200, 1500  # the rows whose mates are looked at, and the others that those compete with
MOST_COLUMNS = 1000  # of a wider table, distances are taken in those that vary most
# The share of rows whose nearest is a mate, beyond chance, from which held-out figures would be flattered
LEAST_SHARE = 0.15
LEAST_GROUPS = 5
MATES = 3  # that are tried for each row
# In a series, adjacent rows are closer than those about ten apart. In a table that is merely sorted they are not.
FAR_LAGS, CLOSER = (7, 10, 13), 0.8
TREND_DEGREE = 3
FORGOTTEN = 0.1  # the autocorrelation at which a series' memory ends
STRETCH_MEMORIES = 4  # most of a stretch's rows must lie well away from its ends
LEAST_STRETCH, LEAST_STRETCHES = 10, 5
CHANCE = 0.01  # how many copies of a row independent columns must give, for its repeats to be no surprise
_SUBJECT = re.compile(
    r"(?<![a-z])(id|subj|subject|participant|patient|person|individual|donor|animal|mouse|user|customer|speaker"
    r"|device|session|trial|recording|sequence)(id|no)?(?![a-z])"
)


class Units(NamedTuple):
    """
    Each row's unit as a number, what the units are called, and a note for the user if there is one. ``borders`` marks
    the rows of a series that remember the stretch beside theirs.
    """

    numbers: np.ndarray
    name: str
    note: str | None = None
    borders: np.ndarray | bool = False

    def scorable(self, held: np.ndarray) -> np.ndarray:
        """Those of the ``held`` rows that are as new to the others as a row from elsewhere."""
        return held & ~np.asarray(self.borders)


class _Distances:
    """Squared distances between a table's rows, with the columns weighed as in relative scores."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self.rng = rows, np.random.default_rng(0)
        self._rivals = self.rng.permutation(len(rows))[:RIVALS]
        self._columns: np.ndarray | slice = slice(None)
        cells = self._cells(self._rivals[:ASKED])
        if cells.shape[1] > MOST_COLUMNS:
            self._columns = np.sort(np.argsort(-np.nan_to_num(cells).var(0))[:MOST_COLUMNS])
        cells = self._cells(self._rivals)
        seen = ~np.isnan(cells).all(0)
        self._center, self._gains = np.zeros((2, cells.shape[1]))
        for_median = cells if np.isnan(cells).any() else cells[:ASKED]
        self._center[seen] = np.nanmedian(for_median[:, seen], 0)
        sample = Rows(cells[:, seen], tuple(map(str, np.flatnonzero(seen))))
        self._gains[seen] = np.sqrt(column_weights(sample, False if rows.is_sparse else None))
        self._rival_points = self.points(self._rivals)

    def _cells(self, numbers: np.ndarray) -> np.ndarray:
        values = self._rows.values[numbers]
        if not self._rows.is_sparse:
            return values[:, self._columns].astype(float)
        depths = values.sum(1)[:, None].clip(1e-9)
        return np.sqrt(values[:, self._columns].toarray() / depths)  # type: ignore[attr-defined]

    def points(self, numbers: np.ndarray) -> np.ndarray:
        return np.nan_to_num((self._cells(numbers) - self._center) * self._gains)

    def between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return ((self.points(first) - self.points(second)) ** 2).sum(1)

    def to_rivals(self, asked: np.ndarray, place: np.ndarray, reach: int) -> np.ndarray:
        """Each row's distance from the nearest rival whose ``place`` is more than ``reach`` from its own."""
        squared = squared_distances(self.points(asked), self._rival_points)
        squared[np.abs(place[asked, None] - place[self._rivals]) <= reach] = np.inf
        return squared.min(1)


def find_units(rows: Rows, settings: Settings) -> Units:
    """The units of a table: those that the settings name, else those that the rows show. Repeats always share one."""
    twins = _surprising_twins(rows)
    found = _named_units(rows, settings)
    if found is None and settings.group is None and len(rows) >= 4 * LEAST_GROUPS:
        found = _shown_units(rows, settings, twins)
    if found is None:
        return Units(np.unique(twins, return_inverse=True)[1], "distinct rows")
    # Each repeat moves to the unit of the row that it repeats.
    return found._replace(numbers=np.unique(found.numbers[twins], return_inverse=True)[1])


def _surprising_twins(rows: Rows) -> np.ndarray:
    """``first_twins``, without the repeats that chance explains: new rows will have those too."""
    if rows.is_sparse:
        return first_twins(rows.values @ np.random.default_rng(0).standard_normal((len(rows.columns), 2)))
    twins, numbers = first_twins(rows.values), np.arange(len(rows))
    sizes = np.bincount(twins, minlength=len(rows))
    if not len(repeated := np.flatnonzero(sizes > 1)):
        return twins
    expected = np.full(len(rows), float(len(rows)))
    for column in rows.values.T:
        _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
        others = (counts[codes[repeated]] - sizes[repeated]) / (len(rows) - sizes[repeated]).clip(1)
        expected[repeated] *= others
        if not len(repeated := repeated[expected[repeated] >= CHANCE]):
            return twins
    return np.where(np.isin(twins, repeated), numbers, twins)


def group_codes(rows: Rows, name: str) -> np.ndarray:
    """Each row's group as a number. A row that names none is a group by itself."""
    names = class_names(rows, name)
    places = {one: place for place, one in enumerate(dict.fromkeys(names.tolist()))}
    codes = np.array([places[one] for one in names.tolist()])
    return np.where(names == "", len(places) + np.arange(len(rows)), codes)


def _groups(codes: np.ndarray, name: str, noun: str = "group") -> Units:
    return Units(codes, f"{noun}s in column {name!r}")


def _named_units(rows: Rows, settings: Settings) -> Units | None:
    if name := one_column(settings.group_column, rows, "--group"):
        return _groups(group_codes(rows, name), name)
    if not (settings.dynamics or settings.time or settings.sequence):
        return None
    name = one_column(settings.sequence, rows, "--sequence")
    if name and (codes := group_codes(rows, name)).any():
        return _groups(codes, name, "sequence")
    time = one_column(settings.time, rows, "--time")
    order = rows.numbers(time).argsort(kind="stable") if time else np.arange(len(rows))
    return _stretches(_Distances(rows), order)


def _shown_units(rows: Rows, settings: Settings, twins: np.ndarray) -> Units | None:
    distances = _Distances(rows)
    used = {rows.label, *rows.categories}
    used |= {name for spec in settings.side_columns for name in resolve_columns(spec, rows.header)}
    free = [name for name in rows.carried if name not in used]
    shares = {name: _group_share(distances, codes, twins) for name, codes in _candidate_groups(rows, free)}
    # Of nested groups, the coarsest that matters keeps the finer ones whole too.
    telling = {name: group_codes(rows, name) for name, share in shares.items() if share >= LEAST_SHARE}
    name = min(telling, key=lambda name: len(np.unique(telling[name])), default=None)
    classes = _classes(rows)
    for order in _candidate_orders(rows, free):
        if _is_series(distances, order, telling[name] if name else twins, classes):
            units = _stretches(distances, order)
            return units._replace(note=f"{units.note} (--group none if the rows are independent)")
    if name is None:
        return None
    note = f"rows with the same {shorten(name)!r} are alike, so a new row is taken to be of a new one"
    return _groups(telling[name], name)._replace(note=f"{note} (--group none if it is not)")


def _classes(rows: Rows) -> np.ndarray | None:
    """Each row's class as a number, if every row has one."""
    label = rows.label
    if label is None or not holds_classes(rows, label, is_label=True) or rows.gaps(label).any():
        return None
    return group_codes(rows, label)


def _candidate_groups(rows: Rows, names: list[str]) -> Iterator[tuple[str, np.ndarray]]:
    """The columns whose values new rows may not share: many small groups, or any that are called like subjects."""
    for name in names:
        if len(set(rows.carried[name].tolist())) > (1 - LEAST_SHARE / 2) * len(rows):
            continue
        count = len(np.unique(codes := group_codes(rows, name)))
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
        if count > max(MOST_CODES, len(rows) / count) or (count >= LEAST_GROUPS and _SUBJECT.search(words)):
            yield name, codes


def _group_share(distances: _Distances, codes: np.ndarray, twins: np.ndarray) -> float:
    """How much more often than by chance a row's nearest is of its group."""
    distinct = distances.rng.permutation(np.flatnonzero(twins == np.arange(len(twins))))
    order = distinct[codes[distinct].argsort(kind="stable")]
    places = distances.rng.permutation(len(order))[:ASKED]
    asked, ordered = order[places], codes[order]
    first, sizes = np.searchsorted(ordered, codes[asked]), np.bincount(ordered)[codes[asked]]
    # A large group has about as many of its rows tried as it has among the rivals.
    tried = np.minimum(sizes - 1, np.maximum(MATES, sizes * min(1, RIVALS / len(order))))
    nearest = np.full(len(asked), np.inf)
    for step in range(1, int(min(tried.max(), 30)) + 1):
        mates = order[first + (places - first + step) % sizes]
        nearest = np.where(step <= tried, np.minimum(nearest, distances.between(asked, mates)), nearest)
    chance = np.mean(np.minimum(tried, 30)) / min(RIVALS, len(order))
    return float(np.mean(nearest < distances.to_rivals(asked, codes, 0)) - chance)


def _candidate_orders(rows: Rows, names: list[str]) -> Iterator[np.ndarray]:
    """The file's order, and that of each carried column of times or numbers that runs otherwise."""
    yield np.arange(len(rows))
    for name in names:
        with suppress(DimredError):  # it is text
            head = rows.take(slice(ASKED)).numbers(name)
            if len(np.unique(head)) > len(head) / 2 and (np.diff(head) < 0).any():
                yield rows.numbers(name).argsort(kind="stable")


def _is_series(
    distances: _Distances, order: np.ndarray, groups: np.ndarray, classes: np.ndarray | None
) -> bool:
    """Whether rows depend on those beside them in this order, even across the borders of their ``groups``."""
    places = distances.rng.permutation(np.flatnonzero(np.diff(groups[order])))[:ASKED]
    if len(places) < LEAST_GROUPS:
        return False
    asked, place = order[places], order.argsort()
    beside = distances.between(asked, order[places + 1])
    # Only the next row is tried, and so stands for the one before as well.
    if np.mean(beside < distances.to_rivals(asked, place, MATES)) < LEAST_SHARE + 1 / len(order):
        return False
    # Sorting makes the rows drift along a smooth curve, so distances are taken about that.
    powers = np.vander(np.linspace(-1, 1, len(order)), TREND_DEGREE + 1)
    some = distances.rng.permutation(len(order))[:RIVALS]
    trend = np.linalg.lstsq(powers[some], distances.points(order[some]))[0]
    here, *others = (
        distances.points(order[at]) - powers[at] @ trend
        for at in ((places + lag) % len(order) for lag in (0, 1, *FAR_LAGS))
    )
    near, *fars = (((other - here) ** 2).sum(1) + 1e-12 for other in others)
    ratios = []
    for lag, far in zip(FAR_LAGS, fars, strict=True):
        alike = slice(None) if classes is None else classes[np.roll(order, -lag)[places]] == classes[asked]
        ratios.append(np.log(near / far)[alike])
    logs = np.concatenate(ratios)
    return len(logs) >= LEAST_GROUPS and bool(np.median(logs) < np.log(CLOSER) - 2 / np.sqrt(len(logs)))


def _stretches(distances: _Distances, order: np.ndarray) -> Units:
    """Runs of rows in this order, each a few times as long as the series' memory."""
    count, memory = len(order), 1
    places = distances.rng.permutation(count)[:ASKED]
    partners = distances.rng.integers(count, size=len(places))
    unrelated = distances.between(order[places], order[partners]).mean()
    while STRETCH_MEMORIES * memory < count / LEAST_STRETCHES:
        early = places[places + memory < count]
        if distances.between(order[early], order[early + memory]).mean() >= (1 - FORGOTTEN) * unrelated:
            break
        memory += 1 + memory // 3
    stretches = max(count // max(STRETCH_MEMORIES * memory, LEAST_STRETCH), min(LEAST_STRETCHES, count))
    length = count_of(round(count / stretches), "row")
    note = f"the rows are a series, so a new row is taken to be from a new stretch of about {length}"
    numbers, places = np.divmod(order.argsort() * stretches, count)
    reach = min(memory * stretches, count / STRETCH_MEMORIES)  # in the units of `places`
    borders = (places < reach) | (places >= count - reach)
    return Units(numbers, "stretches of the series", note, borders & (count >= LEAST_STRETCH * stretches))


def faint_stretch(rows: Rows) -> int | None:
    """
    The length of a stretch, if any column is autocorrelated. That may be too weak to flatter a map's scores, and
    still make a column's mean much less certain. Of a wide table, only some columns are tested.
    """
    head, lag, step = rows.take(slice(RIVALS)), FAR_LAGS[1], len(rows.columns) // ASKED + 1
    if len(head) < LEAST_STRETCH * LEAST_STRETCHES:
        return None
    cells = head.values[:, ::step].astype(float)
    cells = np.nan_to_num(Scaling.measure(cells, scale=True).apply(cells))
    terms = cells[:-lag] * (cells[1 : 1 - lag] - cells[lag:])
    if (classes := _classes(head)) is not None and np.count_nonzero(np.diff(classes)) <= classes.max():
        terms = terms[classes[:-lag] == classes[lag:]]  # the table is sorted by class
    chance = np.sqrt(2 * np.log(cells.shape[1] / CHANCE) * (terms**2).sum(0))
    if not len(found := step * np.flatnonzero(terms.sum(0) > np.maximum(chance, FORGOTTEN * len(terms)))):
        return None
    units = _stretches(_Distances(Rows(rows.values[:, found], ())), np.arange(len(rows)))
    return int(np.bincount(units.numbers).max())
