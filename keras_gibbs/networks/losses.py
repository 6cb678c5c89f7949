"""What a model's loss says about a last unit that is linear: a logit, or an estimate of the label."""

from collections.abc import Mapping
from typing import Any

import keras

from keras_gibbs.networks.heads import find_head

_STORED = "_gibbs_loss_takes_logits"


def takes_logits(model: keras.Model) -> bool | None:
    """Whether the outermost loss does. None if there is none, or if it is the user's own."""
    for layer in model._flatten_layers():
        if getattr(layer, "loss", None) is not None:
            return _of_loss(_first(layer.loss))
        if hasattr(layer, _STORED):
            return getattr(layer, _STORED)
    return None


def refuse_estimate_of_label(model: keras.Model) -> None:
    """Raise if the model ends in one linear unit that was trained towards 0 and 1."""
    if takes_logits(model) is not False:
        return
    head, outputs = find_head(model), getattr(model, "outputs", None)
    if head and not head.is_squashed and outputs and tuple(outputs[0].shape[1:]) in ((), (1,)):
        raise ValueError(
            f"`{model.name}` ends in one linear unit, and its loss does not take logits, so it is "
            "unclear where its answer changes. End it in a sigmoid, or use a loss with from_logits=True."
        )


def keep_stored(model: keras.Model, config: Any) -> None:
    """Let a model that was loaded uncompiled remember what the loss in its file says."""
    loss = _first(config)
    if isinstance(loss, str):
        setattr(model, _STORED, _is_hinge(loss))
    elif isinstance(loss, Mapping) and str(loss.get("module")).startswith("keras."):
        settings = loss["config"]  # which is only the name of a function
        says_so = isinstance(settings, Mapping) and bool(settings.get("from_logits"))
        setattr(model, _STORED, says_so or _is_hinge(f"{loss['class_name']} {settings}"))


def _first(losses: Any) -> Any:
    """The loss of the first output. A dict with a `class_name` is one stored loss."""
    if isinstance(losses, Mapping) and "class_name" not in losses:
        return _first(list(losses.values()))
    if isinstance(losses, list | tuple):
        return _first(losses[0]) if losses else None
    return losses


def _of_loss(loss: Any) -> bool | None:
    if isinstance(loss, str):
        return _is_hinge(loss)
    if getattr(loss, "from_logits", False):
        return True
    function: Any = getattr(loss, "fn", loss)
    is_stock = getattr(function, "__module__", "").startswith("keras.")
    return _is_hinge(function.__name__) if is_stock else None


def _is_hinge(name: str) -> bool:
    return "hinge" in name.lower()
