"""Features that give the answers away: the label in some form, or the training rows' own kernel."""

from collections.abc import Sequence

import numpy as np

from keras_gibbs_core.printing import quoted
from keras_gibbs_core.samples.hashing import Block
from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.samples.premises.traits import evenly_spaced, traits_of
from keras_gibbs_core.samples.sample import Sample

# With fewer rows outside the commonest class, one of many features may match them by chance.
_LEAST_ROWS = 20
_MOST_ROWS = 2000


def check(sample: Sample) -> None:
    _refuse_own_kernel(sample.x)
    _refuse_label(sample)


def _refuse_own_kernel(x: object) -> None:
    if not (isinstance(x, np.ndarray) and x.ndim == 2 and x.dtype.kind in "iuf"):
        return
    corner = x[:_MOST_ROWS, :_MOST_ROWS]
    if x.shape[0] == x.shape[1] >= _LEAST_ROWS and np.ptp(corner) and np.allclose(corner, corner.T):
        raise refusal(
            "unseen",
            "`x` is square and symmetric, as the kernel of a model's training rows with themselves is.",
            "Pass the kernel of held-out rows with the training rows",
        )


def _refuse_label(sample: Sample) -> None:
    """Raise if a named feature and the label each settle the other."""
    named = [] if sample.is_recorded else [block for block in sample.blocks if block.name]
    if not named or len(sample.blocks) < 2 or not _are_telling(sample.labels.codes):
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
    marked = {_marked_class(block, sample, tried): block.name for block in named}
    marked.pop(None, None)
    if len(marked) >= max(2, len(sample.labels.present) - 1):
        raise refusal(
            "unseen",
            f"The features {quoted(list(marked.values()))} are the label in one-hot form. So the model "
            "is shown the answers.",
            "Leave those columns out (--drop), and train again if the model was trained with them",
        )


def _marked_class(block: Block, sample: Sample, tried: Sequence[np.ndarray]) -> int | None:
    """The class in whose rows alone this column is not 0, if there is one."""
    for rows in tried:
        labels = sample.labels.codes[rows]
        is_set = block.values[rows, 0] != 0
        if not (is_set.any() and np.array_equal(is_set, labels == labels[is_set.argmax()])):
            return None
    return int(labels[is_set.argmax()])


def _are_telling(labels: np.ndarray) -> bool:
    counts = np.bincount(labels)
    return len(labels) - counts.max() >= max(_LEAST_ROWS, 2 * np.count_nonzero(counts))


def _is_the_label(values: np.ndarray, sample: Sample, rows: np.ndarray) -> bool:
    labels = sample.labels.codes[rows].astype(np.int64)
    pairs = len(np.unique(labels * (values.max() + 1) + values))
    return pairs == values.max() + 1 == len(np.unique(labels))
