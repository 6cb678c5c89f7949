"""A GibbsMLP from a PyTorch module. PyTorch is imported only here, when it is used."""

import copy
from typing import Any

import keras
import numpy as np
from keras import layers

from keras_gibbs.convert.from_keras import from_keras
from keras_gibbs.models.gibbs_mlp import GibbsMLP
from keras_gibbs_ops.backends import backend

# Keras's name of each activation, under PyTorch's in lower case and without underscores.
_SAME_NAME = ("relu", "tanh", "sigmoid", "gelu", "silu", "elu", "softplus", "softmax")
_ACTIVATIONS = {name: name for name in _SAME_NAME} | {"logsoftmax": "log_softmax"}
_FLATTENING = ("flatten", "view", "reshape")
_NO_EFFECT = ("dropout", "identity", "contiguous", "squeeze", "float")
_TRIED_ROWS = 64


def from_torch(module: Any, example_input: Any) -> GibbsMLP:
    """Return a GibbsMLP that is checked to predict as `module` does, on and around `example_input`.

    Args:
        module: Linear, BatchNorm1d, Flatten, Dropout and common activations, as modules or
            functions, in any `forward` that `torch.fx` can trace. It is left as it is.
        example_input: a batch of inputs.

    Returns:
        A new, compiled model that outputs logits.

    Raises:
        ValueError: naming any other operation, or if the predictions differ.

    Examples:
        >>> import torch
        >>> from_torch(torch.nn.Linear(4, 3), torch.ones(2, 4)).output.shape
        (None, 3)
    """
    import torch

    module = copy.deepcopy(module).cpu().float().eval()
    x = torch.as_tensor(example_input).detach().cpu().float()
    if x.ndim < 2:
        raise ValueError(
            f"`example_input` must be a batch of shape (n, ...). Received: shape {tuple(x.shape)}."
        )
    try:
        traced = torch.fx.symbolic_trace(torch.nn.Sequential(module))
    except Exception as error:
        raise ValueError(f"torch.fx cannot follow this module's `forward`: {error}") from None
    twin = keras.Sequential([keras.Input(tuple(x.shape[1:]))])
    for node in traced.graph.nodes:
        operation = traced.get_submodule(node.target) if node.op == "call_module" else None
        target = node.target if operation is None else type(operation)
        name = str(getattr(target, "__name__", target))
        is_shape = name in ("size", "getattr", "getitem")
        if node.op not in ("placeholder", "output") and not is_shape:
            _add(twin, name, operation, node)
    converted = from_keras(twin)
    # An example of all ones or zeros would hide a change of order, or of an activation's shape.
    noise = torch.randn((_TRIED_ROWS, *x.shape[1:]), generator=torch.Generator().manual_seed(0))
    x = torch.cat([x, x[0] + noise])
    expected = _float32_outputs(module, x).reshape(len(x), -1)
    with backend.full_precision():
        got = np.asarray(twin(x.numpy()))
    if got.shape != expected.shape or not np.allclose(got, expected, rtol=1e-3, atol=1e-4):
        raise ValueError(
            "The converted model does not give this module's outputs on and around `example_input`."
        )
    return converted


def _float32_outputs(module: Any, x: Any) -> np.ndarray:
    """The outputs on the CPU, whatever the user has allowed PyTorch to round."""
    import torch

    # On a CPU, PyTorch's switches for TF32 and bfloat16 all act through oneDNN. Reading them
    # raises once a user has mixed their two interfaces, so they are left alone.
    uses_onednn = torch.backends.mkldnn.enabled
    torch.backends.mkldnn.enabled = False
    try:
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            return module(x).numpy()
    finally:
        torch.backends.mkldnn.enabled = uses_onednn


def _add(twin: keras.Sequential, name: str, operation: Any, node: Any) -> None:
    """Append the Keras layer that does what this node does."""
    key, weights = name.lower().replace("_", ""), []
    if key == "linear" and operation is not None:
        layer = layers.Dense(operation.out_features, use_bias=operation.bias is not None)
        weights = [operation.weight.T, operation.bias]
    elif key == "batchnorm1d" and operation.track_running_stats:
        layer = layers.BatchNormalization(
            epsilon=operation.eps, center=operation.affine, scale=operation.affine
        )
        weights = [operation.weight, operation.bias, operation.running_mean, operation.running_var]
    elif key == "leakyrelu":
        slope = node.kwargs.get("negative_slope", 0.01)
        layer = layers.LeakyReLU(slope if operation is None else operation.negative_slope)
    elif key in _ACTIVATIONS:
        layer = layers.Activation(_ACTIVATIONS[key])
    elif key in _FLATTENING:
        layer = layers.Flatten() if len(twin.layers) == 0 else layers.Identity()
    elif key in _NO_EFFECT:
        return
    else:
        where = node.name if operation is None else node.target.removeprefix("0.")
        raise ValueError(f"`{where}` ({name}) has no place in a multilayer perceptron.")
    twin.add(layer)
    layer.set_weights([weight.detach().numpy() for weight in weights if weight is not None])
