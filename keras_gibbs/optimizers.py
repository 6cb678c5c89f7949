"""Optimizers."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_gibbs_ops.backends import Tensor, backend

__all__ = ["PathSGD"]


@keras.saving.register_keras_serializable(package="keras_gibbs")
class PathSGD(keras.optimizers.Optimizer):
    """Path-SGD (Neyshabur, Salakhutdinov and Srebro 2015), for a chain of dense layers.

    It divides each weight's gradient by ∂(path norm²) / ∂(w²). Scaling a ReLU unit's incoming
    weights by c and its outgoing ones by 1/c then changes nothing about the function it learns.
    """

    def __init__(self, learning_rate: Any = 0.01, name: str | None = None, **kwargs: Any) -> None:
        super().__init__(learning_rate=learning_rate, name=name, **kwargs)

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if self.built:
            return
        width = previous = None
        for variable in variables:
            follows = variable.ndim == 2 and width in (None, variable.shape[0])
            is_kernel = variable.name == "kernel" and follows
            if not (is_kernel or (variable.name == "bias" and previous == "kernel")):
                raise ValueError(
                    "PathSGD needs a chain of trainable dense layers, and cannot place "
                    f"`{variable.path}` of shape {tuple(variable.shape)} in one."
                )
            width, previous = variable.shape[-1], variable.name
        super().build(variables)
        self._chain = tuple(variables)

    def apply(
        self, grads: Sequence[Tensor], trainable_variables: Sequence[keras.Variable] | None = None
    ) -> None:
        if not self.built and trainable_variables is not None:
            with keras.name_scope(self.name):
                self.build(trainable_variables)
        # All scales come from the weights before this step, so `update_step` is too late for them.
        squares = [ops.square(variable) for variable in self._chain]
        scales = dict(zip(map(id, self._chain), _path_scales(squares), strict=True))
        # A layer's square feeds the other layers' updates and not its own. TensorFlow's graph
        # optimizer then loses the order of that read and the layer's write, unless it is stated.
        with backend.after(squares):
            scaled = [
                None if grad is None else ops.divide_no_nan(grad, scales[id(variable)])
                for grad, variable in zip(grads, trainable_variables or self._chain, strict=True)
            ]
        super().apply(scaled, trainable_variables)

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        self.assign_sub(
            variable, ops.cast(learning_rate, variable.dtype) * ops.cast(gradient, variable.dtype)
        )


def _path_scales(squares: Sequence[Tensor]) -> list[Tensor]:
    """One forward and one backward pass of ones through the squared weights."""
    arriving, reach = [], ops.ones(squares[0].shape[:1])
    for square in squares:
        arriving.append(reach)
        reach = (
            ops.sum(reach[:, None] * square, axis=0) if len(square.shape) == 2 else reach + square
        )
    scales, leaving = [], ops.ones(squares[-1].shape[-1:])
    for square, reach in zip(squares[::-1], arriving[::-1], strict=True):
        if len(square.shape) == 2:
            scales.append(reach[:, None] * leaving)
            leaving = ops.sum(square * leaving, axis=1)
        else:
            scales.append(leaving)
    return scales[::-1]
