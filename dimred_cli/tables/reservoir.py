"""Drawing a sample of a table's rows as they pass, without knowing how many will come."""

from collections.abc import Iterable

import numpy as np

from dimred_cli.tables.source import Batch

_Keyed = tuple[Batch, np.ndarray]  # rows, and the random key of each


def sample_batches(batches: Iterable[Batch], size: int, seed: int) -> tuple[list[Batch], int]:
    """
    ``size`` of the rows in their own order, and how many there were in all.

    Each row draws a random key in its turn, and the lowest keys win, so it does not matter where the batches are
    cut. At most twice the sample is held, beside one batch. NumPy never changes RandomState's stream.
    """
    random = np.random.RandomState(seed)
    held: list[_Keyed] = []
    count = candidates = 0
    cutoff = 1.0  # a row with a higher key cannot enter the sample
    for batch in batches:
        keys = random.random_sample(len(batch))
        held += _selected(batch, keys, is_candidate := keys < cutoff)
        count, candidates = count + len(batch), candidates + int(is_candidate.sum())
        if candidates > 2 * size:
            held, candidates = _lowest(held, size), size
            cutoff = max(keys.max() for _, keys in held)
    return [batch for batch, _ in _lowest(held, size)], count


def _lowest(held: list[_Keyed], size: int) -> list[_Keyed]:
    """The ``size`` rows with the lowest keys. Of equal keys, the earlier row wins."""
    every_key = np.concatenate([keys for _, keys in held])
    wins = np.zeros(len(every_key), bool)
    wins[every_key.argsort(kind="stable")[:size]] = True
    masks = np.split(wins, np.cumsum([len(keys) for _, keys in held[:-1]], dtype=int))
    return [
        part for (batch, keys), mask in zip(held, masks, strict=True) for part in _selected(batch, keys, mask)
    ]


def _selected(batch: Batch, keys: np.ndarray, mask: np.ndarray) -> list[_Keyed]:
    """The rows of a mask with their keys, or nothing if there are none."""
    return [(batch.take(mask), keys[mask])] if mask.any() else []
