"""Finding the logits at the top of a Keras model."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import keras
from keras import activations, layers
from keras.src.backend.common.masking import get_keras_mask, set_keras_mask

from keras_gibbs.layers.answers import CertifiedAnswers
from keras_gibbs.layers.dense import is_users_code, own_logits
from keras_gibbs.networks.graph import has_graph, has_options, is_stack, only_output, producer
from keras_gibbs.networks.kinds import activation_of, is_identity
from keras_gibbs_ops.backends import Tensor

Forward = Callable[[Any], Tensor]
_OF_PREDICT = ("predict", "predict_step", "make_predict_function")
_SQUASHING = (activations.softmax, activations.sigmoid, activations.log_softmax)


@dataclasses.dataclass(frozen=True)
class Head:
    """A function from a model's input to its logits, and the activation that follows them."""

    logits: Forward
    activation: Any

    @property
    def is_squashed(self) -> bool:
        return self.activation is not activations.linear


def find_head(model: keras.Layer) -> Head | None:
    """The head of a model that ends in a dense layer, a softmax or a sigmoid, or else None."""
    parts = _split_last(model)
    if parts is None:
        return None
    body, last = parts
    if isinstance(last, CertifiedAnswers) and last.decision.are_logits:
        return Head(lambda x: model(x, training=False), activations.linear)
    if isinstance(last, layers.Dense):
        if last.activation is activations.linear:
            return Head(lambda x: model(x, training=False), last.activation)
        if last.activation in _SQUASHING:
            return Head(lambda x: own_logits(last, body(x)), last.activation)
    if activation_of(last) in _SQUASHING:
        return Head(body, activation_of(last))
    if has_graph(last) and len(last.outputs) > 1:
        return None
    inner = find_head(last)
    return inner and Head(lambda x: inner.logits(_as_taken(last, body(x))), inner.activation)


def _as_taken(model: keras.Layer, x: Tensor) -> Tensor:
    """A nested model gives its input the type and the axes that it declares."""
    graph = getattr(model, "_functional", None) or model
    if not has_graph(graph):
        return x
    (taken,) = graph._standardize_inputs(x)
    if (mask := get_keras_mask(x)) is not None:
        set_keras_mask(taken, mask)
    return taken


def own_predict(model: keras.Model) -> list[str]:
    """The user's methods by which `predict`, which is counted, may differ from the model's graph."""
    return [name for name in _OF_PREDICT if is_users_code(getattr(model, name))]


def outputs_logits(model: keras.Model) -> bool | None:
    """Whether the model ends in logits or their log-softmax. None if that cannot be seen.

    Raises:
        ValueError: if it ends in a softmax over one unit.
    """
    head = find_head(model)
    if head is None:
        return None
    if outputs := getattr(model, "outputs", None):
        check_width(model, head, math.prod(size or 2 for size in outputs[0].shape[1:]))
    return head.activation in (activations.linear, activations.log_softmax)


def check_from_logits(model: keras.Model, head: Head, from_logits: bool | None) -> None:
    """Raise if the user's `from_logits` contradicts the model's last activation."""
    if from_logits is not None and from_logits == head.is_squashed:
        ending = "a softmax or sigmoid" if head.is_squashed else "a linear layer"
        raise ValueError(f"from_logits={from_logits}, but `{model.name}` ends in {ending}.")


def check_width(model: keras.Model, head: Head, width: int) -> None:
    if width == 1 and head.activation in (activations.softmax, activations.log_softmax):
        raise ValueError(
            f"`{model.name}` ends in a softmax over one unit, which gives every row the same "
            'answer. Use Dense(1, "sigmoid") or Dense(2, "softmax").'
        )


def _split_last(model: keras.Layer) -> tuple[Forward, Any] | None:
    """The model up to its last operation that does anything, in inference mode, and that one.

    None for a subclassed model, which has no graph to look into.
    """
    if is_stack(model):
        stack = list(model.layers)
        while stack and is_identity(stack[-1]):
            stack.pop()

        def body(x: Any) -> Tensor:
            for layer in stack[:-1]:
                x = layer(x, training=False)
            return x

        return (body, stack[-1]) if stack else None
    if not has_graph(model):
        return None
    output = only_output(model, model.outputs)
    last, feeds = producer(output)
    while is_identity(last) and len(feeds) == 1:
        output = feeds[0]
        last, feeds = producer(output)
    if len(feeds) != 1 or has_options(output):
        return None
    if feeds[0] is model.inputs[0]:
        return (lambda x: keras.tree.flatten(x)[0]), last
    inner = keras.Model(model.input, feeds[0])
    return (lambda x: inner(x, training=False)), last
