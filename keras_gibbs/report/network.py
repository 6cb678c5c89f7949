"""What a report says about the inside of a Keras model. All of it is indicators."""

import dataclasses
import warnings
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import pandas as pd
from scipy import special

from keras_gibbs.indicating.distributions import mean_probabilities
from keras_gibbs.measures.measuring import measure
from keras_gibbs.networks.classifier import Classifier, classifier_of
from keras_gibbs.networks.inputs import Examples
from keras_gibbs.networks.mistakes import logits_and_labels
from keras_gibbs_core.provenance.trained import margins


@dataclasses.dataclass(frozen=True)
class Inside:
    """The margins and layers are of the last split, and the measures of the first.

    Attributes:
        losses: each example's, indexed by split and position.
        measures: those that are defined for the model.
    """

    margins: np.ndarray
    losses: pd.Series
    layers: dict[str, pd.DataFrame]
    measures: pd.Series


def look_inside(
    model: keras.Model, from_logits: bool | None, splits: Mapping[str, tuple[Any, np.ndarray]]
) -> Inside | None:
    """`splits` holds features and class numbers. None where the model's logits cannot be read."""
    try:
        classifier = classifier_of(model, from_logits)
        checked = {split: classifier.examples(*rows) for split, rows in splits.items()}
    except ValueError:
        return None
    scored = {split: _by_example(classifier, data) for split, data in checked.items()}
    first, *_, last = [*splits, *splits]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they are about measures that the page leaves out
        held_out = None if first == last else splits[last]
        measures = measure(model, *splits[first], held_out, from_logits=from_logits)
    return Inside(
        scored[last]["margin"].to_numpy(),
        pd.concat(scored)["loss"],
        mean_probabilities(classifier, [checked[last]]),
        measures.dropna(),
    )


def _by_example(classifier: Classifier, data: Examples) -> pd.DataFrame:
    parts = []
    for logits, y in classifier.map(logits_and_labels, data):
        log_q = special.log_softmax(logits.astype(np.float64), axis=1)
        parts.append(
            pd.DataFrame({"margin": margins(logits, y), "loss": -log_q[np.arange(len(y)), y]})
        )
    return pd.concat(parts, ignore_index=True)
