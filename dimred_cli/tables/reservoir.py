"""Drawing a sample of a table's rows as they pass, without knowing how many will come."""

from collections.abc import Iterable

import numpy as np

from dimred_cli.tables.source import Slab

_Keyed = tuple[Slab, np.ndarray]  # rows, and the random key of each


def sample_slabs(slabs: Iterable[Slab], size: int, seed: int) -> tuple[list[Slab], int]:
    """
    ``size`` of the rows in their own order, and how many there were in all.

    Each row draws a random key in its turn, and the lowest keys win, so it does not matter where the slabs are
    cut. At most twice the sample is held, beside one slab. NumPy never changes RandomState's stream.
    """
    random = np.random.RandomState(seed)
    held: list[_Keyed] = []
    count = candidates = 0
    cutoff = 1.0  # a row with a higher key cannot enter the sample
    for slab in slabs:
        keys = random.random_sample(len(slab))
        held += _selected(slab, keys, is_candidate := keys < cutoff)
        count, candidates = count + len(slab), candidates + int(is_candidate.sum())
        if candidates > 2 * size:
            held, candidates = _lowest(held, size), size
            cutoff = max(keys.max() for _, keys in held)
    return [slab for slab, _ in _lowest(held, size)], count


def _lowest(held: list[_Keyed], size: int) -> list[_Keyed]:
    """The ``size`` rows with the lowest keys. Of equal keys, the earlier row wins."""
    every_key = np.concatenate([keys for _, keys in held])
    wins = np.zeros(len(every_key), bool)
    wins[every_key.argsort(kind="stable")[:size]] = True
    masks = np.split(wins, np.cumsum([len(keys) for _, keys in held[:-1]], dtype=int))
    return [
        part for (slab, keys), mask in zip(held, masks, strict=True) for part in _selected(slab, keys, mask)
    ]


def _selected(slab: Slab, keys: np.ndarray, mask: np.ndarray) -> list[_Keyed]:
    """The rows of a mask with their keys, or nothing if there are none."""
    return [(slab.take(mask), keys[mask])] if mask.any() else []
