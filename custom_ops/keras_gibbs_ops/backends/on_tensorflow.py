"""Compilation, loops and gradients on TensorFlow. `on_jax` has the same functions."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_gibbs_ops.backends.tensorflow_steps import step_loop as step_loop

Function = Callable[..., Any]

_LARGE_BYTES = 16 << 20
_ALIGNMENT = 64  # bytes, which TensorFlow's kernels require of a tensor's address


def compiled(function: Function, variables: Sequence[Any] = (), *, xla: bool = True) -> Function:
    """Compile `function`, which may read the Keras `variables` but not write them.

    Inside another traced function it is inlined. An outer compiled function can then fuse and
    differentiate it, and an export holds plain ops that TensorFlow Serving can run.
    """
    # XLA reads the TF32 setting when it compiles, so each setting has a program of its own.
    traced = {
        tf32: tf.function(function, jit_compile=xla, autograph=False) for tf32 in (False, True)
    }

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        if not tf.executing_eagerly():
            return function(*args)
        return traced[tf.config.experimental.tensor_float_32_execution_enabled()](*args)

    return call


def is_concrete(value: Any) -> bool:
    """Whether `value` holds numbers now, unlike a placeholder in a trace."""
    return not (tf.is_symbolic_tensor(value) or keras.backend.is_keras_tensor(value))


def after(tensors: Sequence[Any]) -> contextlib.AbstractContextManager[Any]:
    """A scope whose ops run only once `tensors` are computed."""
    return tf.control_dependencies(tensors)


def scan(step: Function, carry: Any, sequences: Sequence[Any]) -> tuple[Any, tuple[Any, ...]]:
    """Run `carry, outputs = step(carry, slices)` along axis 0, and stack the float32 outputs."""
    length = sequences[0].shape[0] or tf.shape(sequences[0])[0]
    # A separate trace of the step gives the outputs' shapes. Nothing uses it, so it never runs.
    _, sample = step(carry, [sequence[0] for sequence in sequences])
    stacks = [tf.TensorArray(tf.float32, length, element_shape=part.shape) for part in sample]

    def body(index: Any, carry: Any, stacks: list[Any]) -> tuple[Any, Any, list[Any]]:
        carry, outputs = step(carry, [tf.gather(sequence, index) for sequence in sequences])
        return index + 1, carry, [s.write(index, o) for s, o in zip(stacks, outputs, strict=True)]

    _, carry, stacks = tf.while_loop(
        lambda index, *_: index < length, body, (0, carry, stacks), parallel_iterations=1
    )
    return carry, tuple(stack.stack() for stack in stacks)


def take_rows(array: Any, rows: Any) -> Any:
    """The rows of `array` at indices that are known to be in range."""
    return tf.gather(array, rows)


def map_windows(function: Function, arrays: Sequence[Any], starts: Any, size: int) -> Any:
    """Stack the float32 `function(*windows)`, for the `size` rows of `arrays` from each start.

    The starts are known to be in range. A slice's start is dynamic for XLA only inside a loop.
    Outside one, the program is compiled again for each start.
    """

    def on_window(start: Any) -> Any:
        windows = [
            tf.slice(array, [start] + [0] * (array.ndim - 1), [size, *array.shape[1:]])
            for array in arrays
        ]
        return function(*windows)

    # With two windows under way, one's small ops run beside the other's matrix products.
    return tf.map_fn(on_window, starts, fn_output_signature=tf.float32, parallel_iterations=2)


def take_columns(matrix: Any, columns: Any) -> Any:
    """One entry of each row, at indices that are known to be in range."""
    return tf.gather_nd(matrix, tf.stack([tf.range(tf.shape(columns)[0]), columns], axis=1))


def normal(shape: Sequence[int], seed: Any) -> Any:
    """Standard normals that depend only on `seed`, a tensor of two int32 values."""
    return tf.random.stateless_normal(shape, seed)


def with_gradient(forward: Function, backward: Function) -> Function:
    """Give `forward(*args) -> (output, saved)` the gradient `backward(saved, upstream)`."""

    @tf.custom_gradient
    def function(*args: Any) -> Any:
        outputs, saved = forward(*args)
        return outputs, lambda upstream: backward(saved, upstream)

    return function


def value_and_gradient(function: Function, arguments: Any) -> tuple[Any, Any, Any]:
    """Return `value, extra = function(arguments)` and the value's gradient in `arguments`."""
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(arguments)
        value, extra = function(arguments)
    zero = tf.UnconnectedGradients.ZERO
    return value, extra, tape.gradient(value, arguments, unconnected_gradients=zero)


def prefers_plain_graphs() -> bool:
    """Whether short work is quicker without XLA, since a graph runs nearly as fast without it."""
    return accelerator() is None


def is_distributed(model: keras.Model) -> bool:
    """Whether the model's steps are spread over devices."""
    return tf.distribute.has_strategy() or model.distribute_strategy.num_replicas_in_sync > 1


def variable_scope(model: keras.Model) -> contextlib.AbstractContextManager[Any]:
    """The scope in which to make variables that the model's steps will update."""
    return model.distribute_strategy.scope() if is_distributed(model) else contextlib.nullcontext()


def accelerator() -> str | None:
    """The name of the GPU in use, or None on a CPU."""
    for device in tf.config.get_visible_devices("GPU"):
        return str(tf.config.experimental.get_device_details(device).get("device_name", "GPU"))
    return None


def to_device(array: Any) -> Any:
    """Copy an array to the default device. Raises MemoryError when it does not fit."""
    is_large = isinstance(array, np.ndarray) and array.nbytes >= _LARGE_BYTES
    if is_large and array.dtype in (np.float32, np.uint8, np.int8) and accelerator() is None:
        return _copy_by_numpy(array)
    try:
        return tf.identity(array)
    except (tf.errors.ResourceExhaustedError, tf.errors.InternalError) as error:
        # A failed host-to-GPU copy is reported as an internal error.
        raise MemoryError(error.message) from error


def _copy_by_numpy(array: np.ndarray) -> Any:
    """A tensor that NumPy copied. TensorFlow briefly holds two copies, and uses no huge pages."""
    memory = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return tf.experimental.dlpack.from_dlpack(copy.__dlpack__())


@contextlib.contextmanager
def uncompiled() -> Iterator[None]:
    """Run compiled functions as plain Python, so that the values inside them can be read."""
    was_eager = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        with warnings.catch_warnings():
            # TensorFlow warns that tf.data stays compiled.
            warnings.filterwarnings("ignore", "Even though the `tf.config")
            yield
    finally:
        tf.config.run_functions_eagerly(was_eager)


@contextlib.contextmanager
def full_precision() -> Iterator[None]:
    """Keep a GPU from rounding float32 matrix products to TF32."""
    enabled = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(enabled)
