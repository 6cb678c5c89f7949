"""The paper's indicators and a true bound for the weights of one epoch."""

import dataclasses

import numpy as np
from scipy import special

from keras_gibbs_core import bounds
from keras_gibbs_core.bounds.indicators import Means, indicators
from keras_gibbs_core.provenance.network import ACTIVATIONS, Dense
from keras_gibbs_core.provenance.replay.inputs import STEP, Features

# A label must lead by this much, so that no machine's rounding decides whether a row is right.
_LEAST_MARGIN = 1e-3


class Unrounded(Features):
    """The inputs as the model that ships gets them. Only the trainer rounds and clips its own."""

    _DTYPE = np.float32

    def _steps(self, values: np.ndarray) -> np.ndarray:
        return values / STEP


@dataclasses.dataclass(frozen=True)
class Part:
    """The training rows, or the counted ones."""

    features: Features
    labels: np.ndarray


def logs(
    layers: tuple[Dense, ...], training: Part, counted: Part, delta: float
) -> dict[str, float]:
    """`error_bound` is a guarantee at this `delta`. All else is an indicator."""
    found = dataclasses.asdict(indicators(_means(layers, training)))
    held_out = _means(layers, counted)
    errors = round(held_out.error * held_out.n)
    return {
        "train_error": found.pop("error"),
        **found,
        "val_error": held_out.error,
        "error_bound": bounds.clopper_pearson(errors, held_out.n, delta=delta),
    }


def _means(layers: tuple[Dense, ...], part: Part) -> Means:
    totals = np.zeros(5)
    for block in part.features.blocks():
        logits = part.features[block] * np.float32(STEP)
        for layer in layers:
            bias = 0 if layer.bias is None else layer.bias
            logits = ACTIVATIONS[layer.activation](logits @ layer.kernel + bias)
        totals += _totals(logits.astype(np.float64), part.labels[block])
    energy, log_partition, error, miss, entropy = map(float, totals / len(part.labels))
    classes = layers[-1].kernel.shape[1]
    loss = energy + log_partition
    return Means(len(part.labels), classes, energy, log_partition, loss, error, miss, entropy)


def _totals(logits: np.ndarray, labels: np.ndarray) -> list[float]:
    is_label = labels[:, None] == np.arange(logits.shape[1])
    own, rival = logits[is_label], np.where(is_label, -np.inf, logits).max(axis=1)
    log_partitions = special.logsumexp(logits, axis=1, keepdims=True)
    probabilities = np.exp(logits - log_partitions)
    return [
        -own.sum(),
        log_partitions.sum(),
        np.sum(~(own - rival > _LEAST_MARGIN)),
        np.sum(1 - probabilities[is_label]),
        special.entr(probabilities).sum(),
    ]
