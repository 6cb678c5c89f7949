"""Compiled passes of any Keras model over checked rows, a chunk at a time."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_gibbs.networks import rows
from keras_gibbs.networks.graph import all_layers
from keras_gibbs.networks.inputs import Examples, declared_inputs
from keras_gibbs.networks.structure import Structure
from keras_gibbs_ops.backends import Tensor, backend

# A chunk's widest array holds about this many values: enough to hide the cost of a call.
_CHUNK_VALUES = 1 << 21
_CHUNK_ROWS = 64, 16384
# A subclassed model does not show how wide its layers are.
_UNDECLARED_WIDTH = 4096
_CHARACTERS_A_WORD = 4


def supports_xla(model: keras.Model) -> bool:
    """Whether nothing that the layers declare keeps XLA from the model and its gradient."""
    layers = [model, *all_layers(model)]
    if any(tensor.dtype == "string" for tensor in declared_inputs(model)):
        return False
    # XLA has no deterministic gradient of max pooling.
    if any("MaxPool" in type(layer).__name__ for layer in layers) and _is_deterministic():
        return False
    return all(layer.supports_jit for layer in layers)


def _is_deterministic() -> bool:
    if keras.backend.backend() != "tensorflow":
        return False
    from tensorflow.python.framework.config import is_op_determinism_enabled

    return is_op_determinism_enabled()


def _falling_back(with_xla: Callable[..., Any], plain: Callable[..., Any]) -> Callable[..., Any]:
    """Call `with_xla` until TensorFlow first refuses it, and `plain` from then on.

    A layer may claim `supports_jit` and use an op that XLA lacks, as bicubic `Resizing` does.
    An error that XLA did not cause is raised again by `plain`.
    """
    if keras.backend.backend() != "tensorflow":
        return with_xla
    import tensorflow as tf

    is_refused = False

    def call(*args: Any) -> Any:
        nonlocal is_refused
        if not is_refused:
            try:
                return with_xla(*args)
            except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError):
                is_refused = True
        return plain(*args)

    return call


class Network:
    """A Keras model with what has been compiled for it, which is dropped if its layers change."""

    def __init__(self, model: keras.Model) -> None:
        if not isinstance(model, keras.Model):
            raise TypeError(f"Expected a Keras model. Received: {type(model).__name__}.")
        self.model = model
        self._structure = Structure()
        self.refresh()

    def refresh(self) -> None:
        """Read the model again if its layers or variables are not those that were read."""
        if self._structure.has_changed(self.model):
            self._read_model()

    def _read_model(self) -> None:
        self._passes: dict[Any, Callable[..., Any]] = {}

    @property
    def dtype(self) -> str:
        """The type of the model's first input."""
        inputs = declared_inputs(self.model)
        return inputs[0].dtype if inputs else "float32"

    def cast(self, x: Any) -> Any:
        """Checked rows in the types of the model's inputs. Without any, only floats are rounded."""
        arrays = rows.arrays_of(x)
        dtypes = [tensor.dtype for tensor in declared_inputs(self.model)]
        dtypes = dtypes or ["float32" if each.dtype.kind == "f" else each.dtype for each in arrays]
        cast = [
            array if rows.is_text(array) else array.astype(dtype, copy=False)
            for array, dtype in zip(arrays, dtypes, strict=True)
        ]
        return keras.tree.pack_sequence_as(x, cast)

    def tensors(self, x: Any) -> Any:
        """Checked rows as tensors."""
        return keras.tree.map_structure(_to_tensor, self.cast(x))

    def compiled(self, function: Callable[..., Any], *, xla: bool = True) -> Callable[..., Any]:
        """`function` with this object as its first argument, compiled once."""
        self.refresh()
        if (function, xla) not in self._passes:
            bound = functools.partial(function, self)
            compiled = backend.compiled(bound, self.model.variables, xla=False)
            if xla and supports_xla(self.model):
                compiled = _falling_back(backend.compiled(bound, self.model.variables), compiled)
            self._passes[function, xla] = compiled
        return self._passes[function, xla]

    def map(self, function: Callable[..., Any], data: Examples) -> Iterator[Any]:
        """Yield `function(self, x, y)` as NumPy arrays, a chunk of rows at a time.

        The function must give one value a row. Memory is that of one chunk.
        """
        self.build(data.x)
        # These passes are matrix products, which XLA would compile for a second and not speed up.
        compiled = self.compiled(function, xla=not backend.prefers_plain_graphs())
        for x, y, count in self.chunks(data):
            yield keras.tree.map_structure(
                lambda part, count=count: np.asarray(part)[:count], compiled(x, y)
            )

    def build(self, x: Any) -> None:
        """Make the variables of a model that has not been called yet, which a trace cannot."""
        if not self.model.built:
            self.model(self.tensors(rows.take(x, slice(1))), training=False)

    def chunks(self, data: Examples) -> Iterator[tuple[Any, Tensor, int]]:
        """Yield features and labels of one fixed size, and how many of the rows are not padding."""
        size = self.chunk_rows(data.x)
        for start in range(0, len(data.y), size):
            count = min(size, len(data.y) - start)
            # Padding repeats real rows, which the model is known to accept.
            chosen = (
                slice(start, start + size) if count == size else start + np.arange(size) % count
            )
            x = self.tensors(rows.take(data.x, chosen))
            yield x, ops.convert_to_tensor(data.y[chosen]), count

    def chunk_rows(self, x: Any) -> int:
        """A power of two, so that few shapes are ever compiled."""
        least, most = _CHUNK_ROWS
        fitting = 1 << max(1, _CHUNK_VALUES // self._widest(x)).bit_length() - 1
        return max(least, min(most, fitting, 1 << (rows.row_count(x) - 1).bit_length()))

    def _widest(self, x: Any) -> int:
        """About the most values that an example has anywhere in the model."""
        shapes = rows.row_shapes(x)
        # A size that the model leaves open, as of a sequence, is at most the data's.
        unknown = max(map(_longest_side, rows.arrays_of(x)))
        if not declared_inputs(self.model):
            shapes.append((_UNDECLARED_WIDTH,))
        for layer in all_layers(self.model):
            shapes.append(getattr(getattr(layer, "output", None), "shape", ())[1:])
        return max(math.prod(size or unknown for size in shape) for shape in shapes)


def _longest_side(array: np.ndarray) -> int:
    if rows.is_text(array):
        return 1 + max(map(len, array.reshape(-1))) // _CHARACTERS_A_WORD
    return max(array.shape[1:], default=1)


def _to_tensor(array: np.ndarray) -> Tensor:
    return ops.convert_to_tensor(rows.for_keras(array))
