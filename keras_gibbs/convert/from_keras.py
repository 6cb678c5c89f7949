"""A GibbsMLP from a dense Keras model, or from plain arrays."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_gibbs.convert.folding import Affine, fold
from keras_gibbs.layers.fixed import FixedLayer, Standardize
from keras_gibbs.models.builders import assemble
from keras_gibbs.models.gibbs_mlp import GibbsMLP
from keras_gibbs.networks.classifier import Classifier
from keras_gibbs.networks.exposure import exposure_of, exposures_of
from keras_gibbs.networks.graph import describe
from keras_gibbs.networks.inputs import check_features
from keras_gibbs.networks.kinds import RESHAPES
from keras_gibbs.networks.losses import refuse_estimate_of_label
from keras_gibbs_ops.backends import backend


def from_keras(model: keras.Model) -> GibbsMLP:
    """Return a GibbsMLP that is checked to give the same logits as `model`, which is left as it is.

    Args:
        model: a chain of Dense, Flatten, Rescaling, Normalization, BatchNormalization and
            activation layers. Dropout, augmentation and a final softmax or sigmoid are removed,
            and batch normalization is folded into the neighbouring dense layer.

    Returns:
        A new, compiled model, which knows what `model` is known to have been fitted on.

    Raises:
        ValueError: naming any other layer, or if the logits differ.

    Examples:
        >>> model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1, "sigmoid")])
        >>> from_keras(model).output.shape
        (None, 2)
    """
    original = Classifier(model)
    refuse_estimate_of_label(model)
    front: list[keras.Layer] = []
    dense: list[Affine] = []
    for step in fold(model, keep_input_scaling=True):
        if isinstance(step, Affine) and step.kind == "dense":
            dense.append(step)
        elif isinstance(step, (FixedLayer, *RESHAPES)) and not dense:
            front.append(type(step).from_config(step.get_config() | {"name": None}))
        elif not isinstance(step, keras.layers.Flatten):
            raise ValueError(
                f"{describe(getattr(step, 'layer', step))} has no place in a multilayer perceptron. "
                "`gibbs`, `measure`, `export` and `certify_holdout` take the model as it is."
            )
    hidden = [(len(step.bias), step.activation) for step in dense[:-1]]
    shape = tuple(model.inputs[0].shape[1:])
    converted = assemble(shape, front, hidden, len(dense[-1].bias), dtype="float32")
    converted.set_weights([part for step in dense for part in (step.kernel, step.bias)])
    probe = np.random.default_rng(0).normal(size=(16, *shape))
    for layer in reversed(front):  # so that the probe is of the size that the model expects
        if isinstance(layer, Standardize) and np.ndim(layer.scale) in (0, len(shape)):
            probe = probe * layer.scale + layer.offset
    probe = probe.astype(np.float32)
    with backend.full_precision():
        expected = np.asarray(original.logits(keras.ops.convert_to_tensor(probe)))
        _check_same_logits(expected, converted, probe)
    for exposure in exposures_of(model):
        exposure_of(converted).merge(exposure)
    return converted


def _check_same_logits(expected: np.ndarray, converted: GibbsMLP, x: np.ndarray) -> None:
    difference = np.abs(np.asarray(converted(x)) - expected).max()
    if not difference <= 1e-3 * max(1.0, np.abs(expected).max()):
        raise ValueError(
            f"The converted model's logits differ from the original's by {difference:.3g}. The original "
            "computes something that its layers do not show, in low precision, or with "
            "weights that are not finite."
        )


def from_weights(
    layers: Sequence[tuple[Any, Any]],
    *,
    layout: str,
    activation: Any = "relu",
    input_shape: Sequence[int] | None = None,
) -> GibbsMLP:
    """Return a GibbsMLP with these weights. One output unit is taken as a sigmoid's logit.

    Args:
        layers: `(kernel, bias)` for each dense layer; a bias may be None.
        layout: "in_out" for kernels of shape (inputs, outputs), as in Keras and scikit-learn, or
            "out_in", as in PyTorch. There is no default, since a square kernel fits both.
        activation: of the hidden layers. scikit-learn's "logistic" and "identity" are understood.
        input_shape: of one example, if it is not flat.

    Returns:
        A compiled model that outputs logits.

    Raises:
        ValueError: if the shapes do not fit together, or a weight is not finite.

    Examples:
        >>> from_weights([(np.ones((4, 3)), None)], layout="out_in").output.shape
        (None, 4)
    """
    if layout not in ("in_out", "out_in"):
        raise ValueError(f'`layout` must be "in_out" or "out_in". Received: {layout!r}.')
    pairs: list[tuple[np.ndarray, np.ndarray]] = []
    for index, (kernel, bias) in enumerate(layers):
        kernel = check_features(kernel, None, f"the kernel of layer {index}")
        kernel = kernel.T if layout == "out_in" else kernel
        bias = np.zeros(kernel.shape[-1]) if bias is None else bias
        bias = check_features(bias, None, f"the bias of layer {index}")
        follows = not pairs or len(pairs[-1][1]) == len(kernel)
        if kernel.ndim != 2 or bias.shape != kernel.shape[1:] or not follows:
            after = f" after a layer of {len(pairs[-1][1])} units" if pairs else ""
            raise ValueError(
                f"With layout={layout!r}, layer {index} has a kernel of (inputs, outputs) {kernel.shape} "
                f"and a bias of shape {bias.shape}{after}. Is the layout the other one?"
            )
        pairs.append((kernel, bias))
    if not pairs:
        raise ValueError("`layers` is empty.")
    shape = tuple(input_shape or pairs[0][0].shape[:1])
    if np.prod(shape) != len(pairs[0][0]):
        raise ValueError(
            f"input_shape={shape} does not give the first layer's {len(pairs[0][0])} inputs."
        )
    if len(pairs[-1][1]) == 1:
        pairs[-1] = pairs[-1][0] * [-0.5, 0.5], pairs[-1][1] * [-0.5, 0.5]
    activation = {"logistic": "sigmoid", "identity": "linear"}.get(activation, activation)
    hidden = [(len(bias), activation) for _, bias in pairs[:-1]]
    model = assemble(shape, [], hidden, len(pairs[-1][1]), dtype="float32")
    model.set_weights([part for pair in pairs for part in pair])
    return model
