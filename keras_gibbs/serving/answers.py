"""The outputs of `serving_default`: what an export answers.

The rule is that of `keras_gibbs_core.predictors.predictions`, which does the counting.
"""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from keras_gibbs.layers.table import encoder_of
from keras_gibbs.networks.classifier import only_output
from keras_gibbs_core.predictors.predictions import ABSTAINS


def answers(
    model: keras.Model, x: Any, logits: Any, decision: Mapping[str, Any] | None
) -> dict[str, Any]:
    """`x` is the model's input. `decision` is a certificate's rule and classes, as JSON values."""
    decision = decision or {}
    threshold = decision.get("threshold")
    min_confidence = decision.get("min_confidence")
    outputs = {"logits": logits, "probabilities": tf.nn.softmax(logits)}
    chosen = tf.argmax(logits, 1)
    if threshold is not None or min_confidence is not None:
        # A cut-off is on the model's own outputs, which for two sigmoids are not that softmax.
        own = _own_probabilities(model, x, decision["are_logits"])
        outputs["probabilities"] = tf.cast(own, tf.float32)
    if threshold is not None:
        positive = tf.constant(decision["positive"], tf.int64)
        chosen = tf.where(own[:, decision["positive"]] > threshold, positive, 1 - positive)
    if min_confidence is not None:
        outputs["abstained"] = ~(tf.reduce_max(own, 1) >= min_confidence)
        chosen = tf.where(outputs["abstained"], tf.constant(ABSTAINS, tf.int64), chosen)
    outputs["class_id"] = chosen
    encoder = encoder_of(model)
    names = list(encoder.class_names if encoder else decision.get("class_names") or ())
    if encoder or names != [str(number) for number in range(len(names))]:
        outputs["class_name"] = tf.gather(["", *names], chosen - ABSTAINS)
    return outputs


def _own_probabilities(model: keras.Model, x: Any, are_logits: bool | None) -> Any:
    if isinstance(model, keras.Function):
        x = keras.tree.pack_sequence_as(model.input, keras.tree.flatten(x))
    values = tf.cast(only_output(model, model(x, training=False)), tf.float64)
    if len(values.shape) == 2 and values.shape[1] > 1:
        return tf.nn.softmax(values) if are_logits else values
    second = tf.reshape(tf.sigmoid(values) if are_logits else values, (-1,))
    return tf.stack([1 - second, second], axis=1)
