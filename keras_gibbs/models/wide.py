"""The loss of a model with very many classes, without a batch × classes array."""

from typing import Any

import keras

from keras_gibbs.indicating.tally import class_indices
from keras_gibbs.models.loss import EnergyLoss
from keras_gibbs.networks.graph import producer
from keras_gibbs_ops import linear_energy_logsumexp
from keras_gibbs_ops.backends import Tensor, backend
from keras_gibbs_ops.weighted import weighted_cross_entropy

MANY_CLASSES = 8192


class _Reduction(keras.losses.Loss):
    """Keras's weighting and averaging, for losses that are computed already."""

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return y_pred


def applies(model: keras.Model) -> bool:
    """Whether the chunked op can replace the logits: nothing else reads them or holds state."""
    head = model.layers[-1]
    return (
        isinstance(head, keras.layers.Dense)
        and head.units >= MANY_CLASSES
        and head.activation is keras.activations.linear
        and not head.quantization_mode
        and type(model.loss) is EnergyLoss
        and len(model.metrics) == 1
        and not (model.losses or model.non_trainable_weights or model.run_eagerly)
    )


def chunked_loss(
    model: keras.Model, x: Tensor, y: Tensor, sample_weight: Any, training: bool
) -> Tensor:
    """The loss from the last layer's inputs. The compiler drops the step's unused logits."""
    head = model.layers[-1]
    (feed,) = producer(model.outputs[0])[1]
    body = keras.Model(model.inputs[0], feed)
    features = body(x, training=training)
    arguments = features, head.kernel, head.bias, class_indices(y, head.units)
    reduction = _Reduction(name="chunked_loss", reduction=model.loss.reduction, dtype="float32")
    if not training or model.loss.reduction in (None, "none"):
        energy, log_partition = linear_energy_logsumexp(*arguments)
        return reduction(y, energy + log_partition, sample_weight)
    # Every reduction is a weighted sum of the rows' losses, so its gradient is their weights.
    losses = keras.ops.zeros((keras.ops.shape(features)[0],), "float32")
    _, _, weights = backend.value_and_gradient(
        lambda losses: (reduction(y, losses, sample_weight), ()), losses
    )
    return weighted_cross_entropy(*arguments, weights)
