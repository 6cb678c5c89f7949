"""The functions of `on_tensorflow`, which documents them, on JAX."""

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import keras
from jax._src import xla_bridge

Function = Callable[..., Any]

# Datasets and exports start TensorFlow beside JAX, and by default it claims all of a GPU's memory.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


def _avoid_stale_products() -> None:
    """On a CPU, a compiled product of JAX 0.7.2 to 0.8.1 may use the weights of an earlier call."""
    flag, flags = "--xla_cpu_use_xnnpack=false", os.environ.get("XLA_FLAGS", "")
    if jax.__version_info__ >= (0, 8, 2) or flag in flags:
        return
    if xla_bridge.backends_are_initialized() and jax.default_backend() == "cpu":
        raise ImportError(
            f"On a CPU, JAX {jax.__version__} may compute with a model's earlier weights. Import "
            f"keras_gibbs before you use JAX or build a model, set XLA_FLAGS={flag}, or upgrade to 0.8.2."
        )
    os.environ["XLA_FLAGS"] = f"{flags} {flag}".strip()


_avoid_stale_products()


def compiled(function: Function, variables: Sequence[Any] = (), *, xla: bool = True) -> Function:
    # Variables go in as arguments: jit would freeze the values that a closure saw first.
    def pure(values: list[Any], *args: Any) -> Any:
        if not variables:
            return function(*args)
        with keras.StatelessScope(list(zip(variables, values, strict=True))):
            return function(*args)

    traced = jax.jit(pure, inline=True) if xla else pure

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        return traced([variable.value for variable in variables], *args)

    return call


def is_concrete(value: Any) -> bool:
    return not (isinstance(value, jax.core.Tracer) or keras.backend.is_keras_tensor(value))


def after(tensors: Sequence[Any]) -> contextlib.AbstractContextManager[Any]:
    return contextlib.nullcontext()


def scan(step: Function, carry: Any, sequences: Sequence[Any]) -> tuple[Any, tuple[Any, ...]]:
    return jax.lax.scan(step, carry, list(sequences))


def take_rows(array: Any, rows: Any) -> Any:
    return array.at[rows].get(mode="promise_in_bounds")


def map_windows(function: Function, arrays: Sequence[Any], starts: Any, size: int) -> Any:
    def on_window(start: Any) -> Any:
        return function(*(jax.lax.dynamic_slice_in_dim(array, start, size) for array in arrays))

    return jax.lax.map(on_window, starts)


def take_columns(matrix: Any, columns: Any) -> Any:
    return jax.numpy.take_along_axis(matrix, columns[:, None], 1, mode="promise_in_bounds")[:, 0]


def normal(shape: Sequence[int], seed: Any) -> Any:
    return jax.random.normal(jax.random.fold_in(jax.random.key(seed[0]), seed[1]), shape, "float32")


def with_gradient(forward: Function, backward: Function) -> Function:
    function = jax.custom_vjp(lambda *args: forward(*args)[0])
    function.defvjp(forward, backward)
    return function


def value_and_gradient(function: Function, arguments: Any) -> tuple[Any, Any, Any]:
    (value, extra), gradient = jax.value_and_grad(function, has_aux=True)(arguments)
    return value, extra, gradient


def step_loop(model: keras.Model, *, training: bool) -> Function:
    step = model.train_step if training else model.test_step

    def loop(state: Any, data: tuple[Any, ...], batches: Any, start: Any, steps: Any) -> Any:
        def body(index: Any, state: Any) -> Any:
            rows = batches[start + index]
            batch = tuple(take_rows(part, rows) for part in data)
            return tuple(list(group) for group in step(state, batch)[1])

        return jax.lax.fori_loop(0, steps, body, state)

    fixed_length, any_length = jax.jit(loop, static_argnames="steps"), jax.jit(loop)

    def run(data: tuple[Any, ...], batches: Any, start: Any, steps: Any, xla: bool) -> None:
        program = fixed_length if isinstance(steps, int) else any_length
        groups = [model.trainable_variables, model.non_trainable_variables]
        groups += [model.optimizer.variables] if training else []
        groups += [model.metrics_variables]
        state = tuple([variable.value for variable in group] for group in groups)
        state = jax.block_until_ready(program(state, data, batches, start, steps))
        for variable, value in zip(*map(keras.tree.flatten, (groups, state)), strict=True):
            variable.assign(value)

    return run


def prefers_plain_graphs() -> bool:
    return False


def is_distributed(model: keras.Model) -> bool:
    return keras.distribution.distribution() is not None


def variable_scope(model: keras.Model) -> contextlib.AbstractContextManager[Any]:
    return contextlib.nullcontext()


def accelerator() -> str | None:
    device = jax.devices()[0]
    return None if device.platform == "cpu" else str(device.device_kind)


def to_device(array: Any) -> Any:
    try:
        return jax.block_until_ready(jax.device_put(array))
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        raise MemoryError(str(error)) from error


def uncompiled() -> contextlib.AbstractContextManager[Any]:
    return jax.disable_jit()


def full_precision() -> contextlib.AbstractContextManager[Any]:
    return jax.default_matmul_precision("highest")
