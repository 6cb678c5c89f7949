"""Rows that are nearly copies, as after adding noise to copies or measuring one thing twice.

Around an independent row the others thin out evenly, at a pace that the data's dimension sets.
Around a near copy there is a gap: a few rows are very close, and the next is far away.
"""

import numpy as np

from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.samples.premises.traits import Pairs, Trait, Traits, shuffled

_MOST_ROWS = 20_000
_MOST_CENTRES = 1000
_CENTRES_AT_ONCE = 100
_NEIGHBOURS = 64
# Coarse columns put rows side by side by chance, so only fine ones are read.
_LEAST_COLUMNS = 3
_FEW_VALUES = 100
_MOST_TIED = 0.1
# Whole steps make the distances exact, and so the same on every machine.
_STEPS = 4096
# A gap multiplies the distance, and the volume that it spans, by at least this much.
_LEAST_GAP = 2
_LEAST_VOLUME = 100
# A larger share of a class is one of its usual forms.
_MOST_OF_A_CLASS = 0.1
_ALIKE_LABELS = 0.9


def check(traits: Traits) -> None:
    columns = [each for each in traits.facts if _is_fine(each)]
    if len(columns) < _LEAST_COLUMNS:
        return
    rows = shuffled(len(traits))[:_MOST_ROWS]
    points = np.column_stack([np.round(each.quantiles[rows] * _STEPS) for each in columns])
    places, distances = _nearest(points)
    pairs = _across_gaps(rows[: len(places)], rows[places], distances, traits.labels)
    if pairs.ratio([traits.labels]) < _ALIKE_LABELS:
        raise refusal(
            "independent",
            "Many rows are nearly copies of others with the same label, as after augmentation, "
            "oversampling with noise, or measuring one thing several times.",
            "Pass the rows as they came, or name each row's original with `groups=` (--group) and "
            "keep each group out of the training rows too",
        )


def _is_fine(trait: Trait) -> bool:
    if trait.is_text or trait.distinct <= _FEW_VALUES:
        return False
    return bool(np.bincount(trait.ranks).max() <= _MOST_TIED * len(trait.ranks))


def _nearest(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places and distances of the first points' nearest others, the nearest first."""
    count = len(points)
    squares = (points**2).sum(axis=1)
    found = []
    for start in range(0, min(count, _MOST_CENTRES), _CENTRES_AT_ONCE):
        centres = np.arange(start, min(start + _CENTRES_AT_ONCE, count))
        # Each key holds a squared distance and a place, so that no two are tied.
        keys = (-2 * count * points[centres]) @ points.T
        keys += squares * count + np.arange(count)
        keys[centres - start, centres] = np.inf
        keys.partition(_NEIGHBOURS, axis=1)
        found.append(np.sort(keys[:, :_NEIGHBOURS]) + count * squares[centres, None])
    squared, places = np.divmod(np.concatenate(found).astype(np.int64), count)
    return places, np.sqrt(squared + points.shape[1])  # rounding hides up to a step a column


def _across_gaps(
    centres: np.ndarray, neighbours: np.ndarray, distances: np.ndarray, labels: Trait
) -> Pairs:
    """One row of each huddle, with its nearest neighbour and with the first beyond the gap."""
    half = _NEIGHBOURS // 2
    doubling = np.median(distances[:, -1] / distances[:, half - 1])
    gaps = distances[:, 1 : half + 1] / distances[:, :half]
    sizes = gaps.argmax(axis=1) + 1
    is_wide = gaps.max(axis=1) > max(_LEAST_GAP, doubling ** np.log2(_LEAST_VOLUME))
    is_small = sizes < _MOST_OF_A_CLASS * np.bincount(labels.ranks)[labels.ranks[centres]]
    is_inside = np.arange(_NEIGHBOURS) < sizes[:, None]
    huddles = np.where(is_inside, neighbours, centres[:, None]).min(axis=1)
    found = np.flatnonzero(is_wide & is_small)
    found = found[np.unique(huddles[found], return_index=True)[1]]
    return Pairs.of(centres[found], neighbours[found, 0], neighbours[found, sizes[found]])
