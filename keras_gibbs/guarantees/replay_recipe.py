"""Reading the fields of a `Recipe` from a model. What the replayed trainer cannot do is refused."""

from typing import Any

import keras
import numpy as np

from keras_gibbs.layers.dense import GibbsDense
from keras_gibbs.layers.images import ImageFeatures
from keras_gibbs.layers.table import TableEncoder
from keras_gibbs.models.gibbs_mlp import GibbsMLP
from keras_gibbs.models.loss import EnergyLoss
from keras_gibbs.networks.graph import chain, describe
from keras_gibbs_core.provenance.replay.exact import ACTIVATIONS

_WITHOUT_EFFECT = ("name", "learning_rate", "momentum")
_DENSE_OPTIONS = (
    *("kernel_regularizer", "bias_regularizer", "activity_regularizer"),
    *("kernel_constraint", "bias_constraint", "lora_rank", "quantization_mode"),
)


def recipe_fields(model: Any) -> dict[str, Any]:
    """The layers, activation, features, dropout and optimizer. No weight or statistic is taken."""
    if not isinstance(model, GibbsMLP):
        raise _refusal(f"a {type(model).__name__}")
    if type(getattr(model, "loss", None) or EnergyLoss()) is not EnergyLoss:
        raise _refusal(f"the loss {getattr(model.loss, 'name', model.loss)}")
    layers, features = chain(model), ()
    if type(layers[0]) in (ImageFeatures, TableEncoder):
        features = tuple(getattr(layers.pop(0).function, "kinds", ()))
    if layers and type(layers[0]) is keras.layers.Flatten:
        layers.pop(0)
    dense: list[GibbsDense] = []
    dropouts: list[float] = []
    for layer in layers:
        if type(layer) is GibbsDense and len(layer.input.shape) == 2:
            _check_dense(layer)
            dense.append(layer)
            dropouts.append(0.0)
        elif type(layer) is keras.layers.Dropout and dense and not dropouts[-1]:
            dropouts[-1] = float(layer.rate)
        else:
            raise _refusal(describe(layer))
    if not dense or _activation(dense[-1]) != "linear" or dropouts[-1]:
        raise _refusal("a last layer that does not give logits")
    return {
        "features": features,
        "hidden": tuple(layer.units for layer in dense[:-1]),
        "activation": _common(list(map(_activation, dense[:-1])), "relu", "activations"),
        "use_bias": _common([layer.use_bias for layer in dense], True, "`use_bias`"),
        "dropout": _common(dropouts[:-1], 0.0, "rates of dropout"),
        **_optimizer_fields(getattr(model, "optimizer", None)),
    }


def _check_dense(layer: GibbsDense) -> None:
    for name in _DENSE_OPTIONS:
        if getattr(layer, name):
            raise _refusal(f"the `{name}` of {describe(layer)}")
    if not layer.trainable:
        raise _refusal(f"{describe(layer)}, which is frozen")


def _activation(layer: GibbsDense) -> str:
    for name in ACTIVATIONS:
        if layer.activation is getattr(keras.activations, name):
            return name
    name = getattr(layer.activation, "__name__", type(layer.activation).__name__)
    raise _refusal(f"the activation {name}, which is none of {', '.join(ACTIVATIONS)}")


def _common(values: list[Any], default: Any, name: str) -> Any:
    if len(set(values)) > 1:
        raise _refusal(f"layers with different {name}")
    return values[0] if values else default


def _optimizer_fields(optimizer: Any) -> dict[str, Any]:
    if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
        optimizer = optimizer.inner_optimizer
    kind = type(optimizer)
    if kind not in (keras.optimizers.SGD, keras.optimizers.Adam):
        raise _refusal(
            f"the optimizer {kind.__name__}" if optimizer else "a model without an optimizer"
        )
    config, usual = optimizer.get_config(), kind().get_config()
    for name, value in config.items():
        if name not in _WITHOUT_EFFECT and value != usual[name]:
            raise _refusal(f"{kind.__name__} with {name}={value}")
    if not isinstance(config["learning_rate"], float):
        raise _refusal("a schedule of learning rates, since its own falls in a straight line to 0")
    return {
        "optimizer": kind.__name__.lower(),
        # Keras holds the rate in float32, so 0.001 comes back as 0.0010000000475.
        "learning_rate": float(str(np.float32(config["learning_rate"]))),
        "momentum": float(config.get("momentum", 0)),
    }


def _refusal(what: str) -> ValueError:
    return ValueError(
        f"`train_replayable` cannot replay {what}. It takes what `build_mlp` and `build_table_mlp` "
        "make, with SGD, momentum or Adam. `certify_holdout` takes any classifier."
    )
