"""The layers by which a model's file gives a certificate's answers, or refuses the input."""

from collections.abc import Mapping
from typing import Any

import keras
import msgspec
import numpy as np
from keras import ops

from keras_gibbs.layers.dense import two_logits
from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.predictors.predictions import ABSTAINS
from keras_gibbs_core.predictors.rules import AnyRule, CutOff, Largest, Threshold
from keras_gibbs_core.records import Strict
from keras_gibbs_core.samples import pixels
from keras_gibbs_ops.backends import Tensor, backend

_TINY = float(np.finfo(np.float32).tiny)
_NUDGE = 1e-6  # a few units in the last place of a float32


class Decision(Strict, frozen=True):
    """A certificate's rule, with all that it takes to apply it to a model's outputs.

    Attributes:
        classes: what the outputs stand for, in order, if that is known.
        positive: the position of the class that a threshold is about.
        are_logits: whether the outputs are logits, and not probabilities.
    """

    rule: AnyRule = msgspec.field(default_factory=Largest)
    classes: tuple[str, ...] = ()
    positive: int | None = None
    are_logits: bool = False

    @classmethod
    def of(cls, plan: Plan | None, are_logits: bool | None) -> "Decision":
        if plan is None:
            return cls(are_logits=bool(are_logits))
        return cls(plan.rule, plan.classes, plan.positive_position, bool(are_logits))

    def probabilities(self, outputs: Tensor) -> Tensor:
        values = self._by_class(outputs)
        return ops.softmax(values) if self.are_logits else values

    def _by_class(self, outputs: Tensor) -> Tensor:
        """A column for each class. A single score is that of class 1."""
        values = ops.cast(outputs, "float32")
        if len(values.shape) == 1 or values.shape[1] == 1:
            score = ops.reshape(values, (-1, 1))
            values = two_logits(score) if self.are_logits else ops.hstack([1 - score, score])
        return values

    def _as_ranked(self, p: Tensor) -> Tensor:
        """A threshold reads the positive class alone, and two sigmoids need not add up to 1."""
        if not isinstance(self.rule, Threshold):
            return p
        own = p[:, self.positive]
        return ops.stack([1 - own, own] if self.positive else [own, 1 - own], axis=1)

    def answers(self, p: Tensor) -> Tensor:
        """For each row, the position of the class that a cut-off answers, or ABSTAINS."""
        rule = self.rule
        assert isinstance(rule, CutOff)
        passes = rule.passes(rule.value(p, self.positive, ops))
        return ops.cast(rule.answers(ops.argmax(p, axis=1), passes, self.positive, ops), "int32")

    def scores(self, outputs: Tensor, *, as_logits: bool) -> Tensor:
        """Scores whose highest is a cut-off's answer. One more column stands for an abstention."""
        assert isinstance(self.rule, CutOff)
        p = self.probabilities(outputs)
        if self.are_logits:  # whose order would be lost where a probability rounds to 0
            log_p = ops.maximum(ops.log_softmax(self._by_class(outputs)), -1 / _TINY)
        else:
            log_p = ops.log(ops.maximum(self._as_ranked(p), _TINY))
        ranked = self.rule.ranked(log_p, self.positive, ops)
        scores = ranked if as_logits else ops.softmax(ranked)
        columns = scores.shape[1]
        answers = self.answers(p)
        answers = ops.where(ops.equal(answers, ABSTAINS), columns - 1, answers)
        # A tie, or probabilities that do not add up to 1, may leave another column on top.
        is_behind = ops.not_equal(ops.argmax(scores, axis=1), answers)
        is_raised = ops.logical_and(ops.one_hot(answers, columns) > 0, is_behind[:, None])
        highest = ops.max(scores, axis=1, keepdims=True)
        return ops.where(is_raised, highest + _NUDGE * (1 + ops.abs(highest)), scores)


def on_scale(images: Tensor, scale: pixels.Scale) -> Tensor:
    """Return the images, with a run-time check that they are not on the other scale of pixels."""
    values = ops.cast(images, "float32")
    is_refused = pixels.is_on_other_scale(scale, ops.max(values), ops.min(values))

    def refuse(is_refused: Any) -> None:
        if is_refused:
            raise ValueError(pixels.refusal(scale))

    if backend.is_concrete(is_refused):
        refuse(is_refused)
        return images
    if keras.backend.backend() == "jax":
        import jax

        jax.debug.callback(refuse, is_refused)
        return images
    import tensorflow as tf

    with tf.control_dependencies([tf.debugging.Assert(~is_refused, [pixels.refusal(scale)])]):
        return tf.identity(images)


class ShippingLayer(keras.layers.Layer):
    """A layer without weights that a certificate adds to a model's file.

    Attributes:
        was_counted: whether the model had it before its latest certificate, and so it is a part
            of the certified model.
    """

    def __init__(self, *, was_counted: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32", "autocast": False})
        self.was_counted = was_counted

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "was_counted": self.was_counted}


@keras.saving.register_keras_serializable(package="keras_gibbs")
class PixelScale(ShippingLayer):
    """Passes on images of the certified scale, and refuses those of the other."""

    def __init__(self, scale: pixels.Scale, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale = msgspec.convert(scale, pixels.Scale)
        self.supports_jit = False  # XLA leaves TensorFlow's assertions out

    def call(self, inputs: Tensor) -> Tensor:
        return on_scale(inputs, self.scale)

    def compute_output_spec(self, inputs: Any) -> keras.KerasTensor:
        return keras.KerasTensor(inputs.shape, inputs.dtype)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "scale": self.scale}


@keras.saving.register_keras_serializable(package="keras_gibbs")
class CertifiedAnswers(ShippingLayer):
    """From a model's outputs to a score for each class, of which the certified answer's is highest.

    The scores are logits if the outputs were, and otherwise probabilities. With abstention, one
    more column stands for no answer. With a short list, a class that is not on it scores nothing.
    """

    def __init__(self, decision: Mapping[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.decision = msgspec.convert(decision, Decision)

    def call(self, inputs: Tensor) -> Tensor:
        return self.decision.scores(inputs, as_logits=self.decision.are_logits)

    def get_config(self) -> dict[str, Any]:
        decision = msgspec.json.decode(msgspec.json.encode(self.decision))
        return {**super().get_config(), "decision": decision}
