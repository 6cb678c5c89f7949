"""A feature that is the label itself, under its own name or another, or in other codes."""

import numpy as np

from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.samples.premises.traits import evenly_spaced, traits_of
from keras_gibbs_core.samples.sample import Sample

# With fewer rows outside the commonest class, one of many features may match them by chance.
_LEAST_ROWS = 20
_MOST_ROWS = 2000


def check(sample: Sample) -> None:
    """Raise if a named feature and the label each settle the other."""
    named = [] if sample.is_recorded else [block for block in sample.blocks if block.name]
    if len(named) < 2 or not _are_telling(sample.labels.codes):
        return
    rows = np.arange(len(sample))
    tried = (evenly_spaced(rows, _MOST_ROWS), rows)  # most features are cleared by a few rows
    for block in named:
        if all(_is_the_label(next(traits_of([block], at, True)).ranks, sample, at) for at in tried):
            raise refusal(
                "unseen",
                f"The feature {block.name!r} is the label in other words: each of its values comes "
                "with one class, and each class with one value. So the model is shown the answers.",
                "Leave that column out (--drop), and train again if the model was trained with it",
            )


def _are_telling(labels: np.ndarray) -> bool:
    counts = np.bincount(labels)
    return len(labels) - counts.max() >= max(_LEAST_ROWS, 2 * np.count_nonzero(counts))


def _is_the_label(values: np.ndarray, sample: Sample, rows: np.ndarray) -> bool:
    labels = sample.labels.codes[rows].astype(np.int64)
    pairs = len(np.unique(labels * (values.max() + 1) + values))
    return pairs == values.max() + 1 == len(np.unique(labels))
