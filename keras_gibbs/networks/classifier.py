"""One adapter from any Keras classifier to its logits."""

import warnings
from typing import Any

import keras
import numpy as np
from keras import activations, ops

from keras_gibbs.layers.dense import two_logits
from keras_gibbs.networks import columns, rows
from keras_gibbs.networks.graph import only_output
from keras_gibbs.networks.heads import Head, check_from_logits, check_width, find_head
from keras_gibbs.networks.inputs import Examples, arranged, check_labels, model_inputs
from keras_gibbs.networks.network import Network
from keras_gibbs_ops.backends import Tensor


class Classifier(Network):
    """A Keras model as a function from checked features to float32 logits of shape (n, L).

    Args:
        model: a model with one output.
        from_logits: whether the output is logits. Needed only when the model does not end in a
            dense layer, a softmax or a sigmoid.
    """

    def __init__(self, model: keras.Model, from_logits: bool | None = None) -> None:
        self.from_logits = from_logits
        super().__init__(model)

    def _read_model(self) -> None:
        super()._read_model()
        self.head = _head(self.model, self.from_logits)
        self._classes: int | None = None
        outputs = getattr(self.model, "outputs", None)
        if outputs and len(outputs[0].shape) == 2 and outputs[0].shape[1]:
            if find_head(self.model):
                check_width(self.model, self.head, outputs[0].shape[1])
            self._classes = max(2, outputs[0].shape[1])

    def logits(self, x: Any) -> Tensor:
        """The logits of one batch, in inference mode. Traceable."""
        outputs = self.head.logits(arranged(self.model, x))
        scores = ops.cast(only_output(self.model, outputs), "float32")
        if len(scores.shape) == 1:
            scores = scores[:, None]
        if len(scores.shape) != 2:
            raise ValueError(
                f"Expected `{self.model.name}` to give one score a class, of shape (n, classes). "
                f"Received: shape {tuple(scores.shape)}."
            )
        check_width(self.model, self.head, scores.shape[1])
        return two_logits(scores) if scores.shape[1] == 1 else scores

    def num_classes(self, x: Any) -> int:
        if self._classes is None:  # the call also builds a model that has not been called yet
            self._classes = self.logits(self.tensors(rows.take(x, slice(1)))).shape[1]
        return self._classes

    def _widest(self, x: Any) -> int:
        return max(self.num_classes(x), super()._widest(x))

    @property
    def takes_soft_labels(self) -> bool:
        """Whether the model's loss may train on a distribution over the classes."""
        loss = getattr(self.model, "loss", None)
        return loss is not None and getattr(loss, "takes_soft_labels", True)

    def examples(self, x: Any, y: Any, prefix: str = "") -> Examples:
        """Check features and labels against the model. A soft label counts as its likeliest class."""
        x = model_inputs(self.model, x, f"{prefix}x")
        y = columns.in_class_order(self.model, y)
        labels = check_labels(
            y, rows.row_count(x), self.num_classes(x), f"{prefix}y", soft=self.takes_soft_labels
        )
        return Examples(x, labels)

    def has_diverged(self) -> bool:
        """Whether a weight is NaN or infinite, which a ReLU can hide from the logits."""
        weights = self.model.trainable_weights
        return not all(np.isfinite(ops.convert_to_numpy(weight)).all() for weight in weights)


def classifier_of(model: keras.Model, from_logits: bool | None = None) -> Classifier:
    """The adapter for any model. A GibbsMLP keeps its own, with what it has compiled."""
    state = getattr(model, "_gibbs", None)
    if state is None or from_logits is False:
        return Classifier(model, from_logits)
    return state.adapter(model)


def _head(model: keras.Model, from_logits: bool | None) -> Head:
    head = find_head(model)
    if head is not None:
        check_from_logits(model, head, from_logits)
        return head
    if from_logits is None:
        raise ValueError(
            f"Cannot tell whether `{model.name}` outputs logits or probabilities. "
            "Pass from_logits=True or from_logits=False."
        )
    if from_logits:
        return Head(lambda x: model(x, training=False), activations.linear)
    warnings.warn(
        f"The logits of `{model.name}` cannot be read, so log-probabilities stand in for them: "
        "`log_partition` is then 0 and `energy_bound` equals the cross-entropy.",
        stacklevel=8,
    )

    def log_probabilities(x: Any) -> Tensor:
        p = ops.cast(only_output(model, model(x, training=False)), "float32")
        if len(p.shape) == 1 or p.shape[-1] == 1:
            p = ops.stack([1 - ops.reshape(p, (-1,)), ops.reshape(p, (-1,))], axis=1)
        # A negative "probability" stays NaN; an underflowed one gets the least normal float32.
        return ops.log(ops.where(p == 0, float(np.finfo(np.float32).tiny), p))

    return Head(log_probabilities, activations.softmax)
