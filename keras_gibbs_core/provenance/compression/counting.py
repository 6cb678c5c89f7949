"""Counting k: the picked rows, and the others that a model gets wrong."""

from collections.abc import Iterator, Sequence

import numpy as np

from keras_gibbs_core.provenance.compression import learner
from keras_gibbs_core.provenance.compression.inputs import Rows
from keras_gibbs_core.provenance.compression.learner import Model

_ROWS_AT_ONCE = 256


def kernel_chunks(
    rows: Rows, model: Model, examples: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield a few of `examples` at a time, their points, and their kernel with the model's picks."""
    centres = model.space(rows.values[model.picks])
    lengths = learner.squared_lengths(centres)
    for start in range(0, len(examples), _ROWS_AT_ONCE):
        chunk = examples[start : start + _ROWS_AT_ONCE]
        points = model.space(rows.values[chunk])
        yield chunk, points, learner.kernel(points, centres, lengths)


def wrong_rows(rows: Rows, models: Sequence[Model], examples: np.ndarray) -> np.ndarray:
    """For each model and each of `rows`, whether it is among `examples` and is wrong.

    The models are successive ones of a run and have one space, so they share the last one's kernel.
    """
    masks = np.zeros((len(models), len(rows)), bool)
    for chunk, points, kernel in kernel_chunks(rows, models[-1], examples):
        least = learner.least_margins(points)
        for mask, model in zip(masks, models, strict=True):
            scores = kernel[:, : len(model.picks)] @ model.weights
            mask[chunk] = ~(learner.margins(scores, rows.labels[chunk], model.known) > least)
    return masks


def unpicked(wrong: np.ndarray, model: Model) -> int:
    """How many of the `wrong` rows the model was not fitted on."""
    return int(wrong.sum() - wrong[model.picks].sum())
