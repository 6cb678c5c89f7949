"""What a model's loss says about a last unit that is linear: a logit, or an estimate of the label."""

from collections.abc import Mapping
from typing import Any

import keras

_STORED = "_gibbs_was_trained_towards_0_and_1"


def is_trained_towards_0_and_1(model: keras.Model) -> bool:
    """Whether the outermost loss is one of Keras's for regression, or for probabilities."""
    for layer in model._flatten_layers():
        if getattr(layer, "loss", None) is not None:
            return _aims_at_labels(_first(layer.loss))
        if getattr(layer, _STORED, False):
            return True
    return False


def keep_stored(model: keras.Model, config: Any) -> None:
    """Let a model that was loaded uncompiled remember what the loss in its file says."""
    loss = _first(config)
    if isinstance(loss, Mapping):
        settings = loss["config"]
        takes_logits = isinstance(settings, Mapping) and settings.get("from_logits")
        is_stock = str(loss.get("module")).startswith("keras.")
        loss = str(settings) + loss["class_name"] if is_stock and not takes_logits else None
    setattr(model, _STORED, isinstance(loss, str) and "hinge" not in loss.lower())


def _first(losses: Any) -> Any:
    """The loss of the first output. A dict with a `class_name` is one stored loss."""
    if isinstance(losses, Mapping) and "class_name" not in losses:
        return _first(list(losses.values()))
    if isinstance(losses, list | tuple):
        return _first(losses[0]) if losses else None
    return losses


def _aims_at_labels(loss: Any) -> bool:
    if isinstance(loss, str):
        loss = keras.losses.get(loss)
    function: Any = getattr(loss, "fn", loss)
    is_stock = getattr(function, "__module__", "").startswith("keras.")
    return is_stock and "hinge" not in function.__name__ and not getattr(loss, "from_logits", False)
