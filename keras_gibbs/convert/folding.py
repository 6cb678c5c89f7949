"""Keras layers as affine maps in float64, with the normalizations folded in."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal

import keras
import numpy as np
from keras import activations, layers

from keras_gibbs.convert.scalings import Scaling, in_float64, scaling_of
from keras_gibbs.layers.fixed import FixedLayer
from keras_gibbs.networks.graph import chain, describe
from keras_gibbs.networks.inputs import declared_inputs
from keras_gibbs.networks.kinds import RESHAPES, activation_of, is_identity

Shape = tuple[int, ...]


def _of_each_rank(*names: str) -> tuple[type, ...]:
    return tuple(getattr(layers, f"{name}{rank}D") for name in names for rank in (1, 2, 3))


_CONVOLUTIONS = _of_each_rank("Conv")
_DEPTHWISE = (layers.DepthwiseConv1D, layers.DepthwiseConv2D)
_SEPARABLE = (layers.SeparableConv1D, layers.SeparableConv2D)
_AFFINE = (layers.Dense, layers.Embedding, *_CONVOLUTIONS, *_DEPTHWISE, *_SEPARABLE)
# These pick, average or pad positions, and treat every channel alike.
_SPATIAL = (
    *_of_each_rank("MaxPooling", "AveragePooling", "GlobalMaxPooling", "GlobalAveragePooling"),
    *_of_each_rank("Cropping", "ZeroPadding"),
    layers.CenterCrop,
    layers.RandomCrop,
    layers.Resizing,
)


@dataclasses.dataclass
class Affine:
    """A layer with a kernel, whose last axis is the output's channels. `bias` may be zero.

    Attributes:
        kind: "dense" on a flat input; "pointwise", the same matrix at each position; "embedding",
            a matrix on one-hot codes; "convolution"; or "depthwise".
        channels: how many channels the input has.
    """

    layer: Any
    kind: Literal["dense", "pointwise", "embedding", "convolution", "depthwise"]
    channels: int
    kernel: np.ndarray
    bias: np.ndarray
    activation: Any

    @property
    def matrix(self) -> np.ndarray:
        """The kernel as (everything else, output channels)."""
        return self.kernel.reshape(-1, self.kernel.shape[-1])

    def absorb_before(self, scaling: Scaling) -> bool:
        """Fold a scaling of the input into the weights. Return whether that was possible."""
        channels = scaling.by_channel()
        if channels is None or self.kind == "embedding":
            return False
        scale, shift = channels
        if shift.any() and getattr(self.layer, "padding", "valid") != "valid":
            return False
        if self.kind == "depthwise":
            scale, shift = (np.repeat(part, self.layer.depth_multiplier) for part in channels)
        else:
            scale, shift = scale[:, None], shift[:, None]
        self.bias = self.bias + (self.kernel * shift).reshape(-1, len(self.bias)).sum(axis=0)
        self.kernel = self.kernel * scale
        return True

    def absorb_after(self, scaling: Scaling) -> bool:
        """Fold a scaling of the output into the weights. Return whether that was possible."""
        channels = scaling.by_channel()
        if channels is None or self.activation is not activations.linear:
            return False
        scale, shift = channels
        self.kernel = self.kernel * scale
        self.bias = self.bias * scale + shift
        return True


@dataclasses.dataclass(frozen=True)
class Activation:
    """An activation that does not directly follow an `Affine`."""

    layer: Any


def fold(
    model: keras.Model, shape: Shape | None = None, *, keep_input_scaling: bool = False
) -> list[Any]:
    """`fold_branch` for a model that is one chain and ends in a layer with a kernel."""
    if not declared_inputs(model):
        raise ValueError(
            f"`{model.name}` is not a Sequential or functional model with a keras.Input."
        )
    operations = chain(model)
    shape = shape or tuple(model.inputs[0].shape[1:])
    if None in shape:
        raise ValueError(f"`{model.name}` takes inputs whose shape is not fixed: {shape}.")
    steps, _ = fold_branch(operations, shape, keep_input_scaling=keep_input_scaling)
    if not (steps and isinstance(steps[-1], Affine)):
        raise ValueError(f"`{model.name}` does not end in a dense layer.")
    split_single_logit(steps[-1])
    return steps


def split_single_logit(head: Affine) -> None:
    """Make one output unit the two logits (−z/2, z/2)."""
    if head.kernel.shape[-1] == 1:
        head.kernel = head.kernel * [-0.5, 0.5]
        head.bias = head.bias * [-0.5, 0.5]


def fold_branch(
    operations: Sequence[Any], shape: Shape, *, keep_input_scaling: bool = False
) -> tuple[list[Any], Shape]:
    """Return what the operations do at inference, and the shape of an example after them.

    The steps are `Affine`s; each `Scaling` and `Activation` that none of those could absorb; and
    the layers that pool, reshape or are fixed. Any other layer raises a ValueError that names it.
    """
    steps: list[Any] = []
    for layer in operations:
        if is_identity(layer):
            continue
        last = steps[-1] if steps else None
        if scaling := scaling_of(layer, shape):
            is_on_input = not any(isinstance(step, Affine) for step in steps)
            if keep_input_scaling and is_on_input and scaling.scale.all():
                steps.append(scaling.as_layer())
            elif isinstance(last, Scaling):
                steps[-1] = last.then(scaling)
            elif not (isinstance(last, Affine) and last.absorb_after(scaling)):
                steps.append(scaling)
            continue
        if activation := activation_of(layer):
            if isinstance(last, Affine) and last.activation is activations.linear:
                last.activation = activation
            else:
                steps.append(Activation(layer))
            continue
        if not isinstance(layer, (*_AFFINE, *RESHAPES, *_SPATIAL, FixedLayer)):
            raise ValueError(
                f"{describe(layer)} is not a layer whose weights and paths are understood."
            )
        next_shape = _output_shape(layer, shape)
        added = _affines(layer, shape) if isinstance(layer, _AFFINE) else [layer]
        if isinstance(last, Scaling):
            steps[-1:] = _with_scaling(last, added, next_shape)
        else:
            steps += added
        shape = next_shape
    return steps, shape


def _output_shape(layer: Any, shape: Shape) -> Shape:
    if isinstance(layer, layers.RandomCrop):  # some releases of Keras crop only in training
        return tuple(layer(np.zeros((1, *shape)), training=False).shape[1:])
    return tuple(layer.compute_output_shape((None, *shape))[1:])


def _with_scaling(scaling: Scaling, steps: list[Any], shape: Shape) -> list[Any]:
    """The steps of a layer that follows a scaling, which is absorbed or moved on if it can be."""
    first = steps[0]
    if isinstance(first, Affine) and first.absorb_before(scaling):
        return steps
    if isinstance(first, RESHAPES):
        return [first, scaling.reshaped(shape)]
    moved = scaling.moved_past(first, shape) if isinstance(first, _SPATIAL) else None
    return [first, moved] if moved else [scaling, *steps]


def _affines(layer: Any, shape: Shape) -> list[Affine]:
    if (
        layer.quantization_mode
        or getattr(layer, "groups", 1) != 1
        or getattr(layer, "data_format", "") == "channels_first"
    ):
        raise ValueError(f"{describe(layer)} is quantized, grouped or channels-first.")

    def affine(kind: Any, kernel: np.ndarray, bias: Any, activation: Any) -> Affine:
        channels = shape[-1] if shape else 1
        biases = in_float64(bias) + np.zeros(kernel.shape[-1])
        return Affine(layer, kind, channels, kernel, biases, activation)

    def by_output(depthwise_kernel: Any) -> np.ndarray:
        return in_float64(depthwise_kernel).reshape(*depthwise_kernel.shape[:-2], -1)

    if isinstance(layer, layers.Embedding):
        return [affine("embedding", in_float64(layer.embeddings), None, activations.linear)]
    if isinstance(layer, _DEPTHWISE):
        return [affine("depthwise", by_output(layer.kernel), layer.bias, layer.activation)]
    if isinstance(layer, _SEPARABLE):
        mixing = in_float64(layer.pointwise_kernel).reshape(-1, layer.filters)
        return [
            affine("depthwise", by_output(layer.depthwise_kernel), None, activations.linear),
            affine("pointwise", mixing, layer.bias, layer.activation),
        ]
    is_dense = isinstance(layer, layers.Dense)
    kind = "convolution" if not is_dense else "dense" if len(shape) == 1 else "pointwise"
    return [affine(kind, in_float64(layer.kernel), layer.bias, layer.activation)]
