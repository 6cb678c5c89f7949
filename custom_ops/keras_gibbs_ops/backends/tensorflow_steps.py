"""A model's own train or test steps as one TensorFlow loop."""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf

Function = Callable[..., Any]

# TensorFlow never frees what XLA has compiled, about 12 MB for a small model's loop. So models
# whose traces are the same graph run one program, each on its own variables.
_programs: dict[tuple[bytes, bool], Function] = {}
# These attributes of an op hold only names, which differ from one trace to the next.
_NAMING = ("_user_specified_name", "_class", "_gradient_op_type")
# With fewer parameters than this, a second trace costs more than known shapes save.
_SMALL_MODEL = 100_000
_ANY_BATCHES = tf.TensorSpec((None, None), tf.int32)


def step_loop(model: keras.Model, *, training: bool) -> Function:
    """Return `run(data, batches, start, steps, xla)`, which takes the model's own steps.

    Step i takes the rows `batches[i]` of each tensor in `data`. If `steps` is a Python int, it is
    compiled into the loop. If it is an array, one loop serves every length. With `xla=False` the
    loop is a plain graph, which is ready far sooner and a little slower.
    """
    step = model.train_step if training else model.test_step

    def loop(data: tuple[Any, ...], batches: Any, start: Any, steps: Any) -> Any:
        def body(index: Any) -> tuple[Any]:
            rows = tf.gather(batches, start + index)
            step(tuple(tf.gather(part, rows) for part in data))
            return (index + 1,)

        with _one_op_for_adam(model.optimizer):
            return tf.while_loop(lambda index: index < steps, body, (0,), parallel_iterations=1)[0]

    # TensorFlow counts traces by their code, and would warn that each new model is a retracing.
    plain = tf.function(functools.partial(loop), autograph=False)
    for_xla = tf.function(loop, autograph=False, jit_compile=True)
    compiled: dict[Any, tuple[Function, list[Any]]] = {}

    def run(data: tuple[Any, ...], batches: Any, start: Any, steps: Any, xla: bool) -> None:
        if not xla:
            is_first = not plain.experimental_get_tracing_count()
            if is_first and len(data[0]) % batches.shape[1] and model.count_params() < _SMALL_MODEL:
                # A trace for batches of any size saves another for the last, short one.
                plain.get_concrete_function(data, _ANY_BATCHES, start, steps)
            plain(data, batches, start, steps)
            return
        is_fixed = isinstance(steps, int)
        tensors = [*data, batches, start] + ([] if is_fixed else [steps])
        signature = (steps if is_fixed else None, *((tuple(t.shape), t.dtype) for t in tensors))
        if signature not in compiled:
            trace = for_xla.get_concrete_function(data, batches, start, steps)
            compiled[signature] = _shared_program(trace), trace.captured_inputs
        program, variables = compiled[signature]
        program(*tensors, *variables)

    return run


def _shared_program(trace: Any) -> Function:
    """The compiled form of a trace, as a function of its arguments and then its variables."""
    graph = trace.graph.as_graph_def()
    inputs = [tensor.name for tensor in trace.inputs]
    outputs = [tensor.name for tensor in trace.outputs]
    key = _fingerprint(graph, inputs), tf.config.experimental.tensor_float_32_execution_enabled()
    if key not in _programs:
        _programs[key] = _program(graph, inputs, outputs)
    return _programs[key]


def _program(graph: Any, inputs: Sequence[str], outputs: Sequence[str]) -> Function:
    """Compile a graph's definition, which unlike its trace keeps no model's variables alive."""
    # TensorFlow 2.20 refuses to compile a placeholder even after it has been replaced.
    for index in reversed(range(len(graph.node))):
        if f"{graph.node[index].name}:0" in inputs:
            del graph.node[index]
    used = {f"{name}:0" for node in graph.node for name in node.input}
    # The loop's body is unregistered with its trace, and XLA needs it again for each new shape of
    # the variables. Importing it outside any trace registers it for good.
    tf.graph_util.import_graph_def(type(graph)(library=graph.library))

    def program(*tensors: Any) -> Any:
        feeds = {name: tensor for name, tensor in zip(inputs, tensors, strict=True) if name in used}
        return tf.graph_util.import_graph_def(graph, feeds, outputs)

    return tf.function(functools.partial(program), autograph=False, jit_compile=True)


def _fingerprint(graph: Any, inputs: Sequence[str]) -> bytes:
    """A hash of a graph's ops, constants and wiring, whatever its parts are called."""
    functions = sorted(graph.library.function, key=_serial_number)
    parts = [_describe(graph.node, (), inputs)]
    for function in functions:
        arguments, results = function.signature.input_arg, function.signature.output_arg
        returned = [function.ret[result.name] for result in results]
        parts.append([argument.type for argument in arguments])
        parts.append(_describe(function.node_def, [a.name for a in arguments], returned))
    text = repr(parts)
    for index, function in enumerate(functions):
        text = text.replace(f'"{function.signature.name}"', f'"function {index}"')
    return hashlib.sha256(text.encode()).digest()


def _describe(nodes: Any, arguments: Sequence[str], ends: Sequence[str]) -> list[Any]:
    """The nodes and the tensors `ends`, with each name replaced by its position."""
    names = [*arguments, *(node.name for node in nodes)]
    positions = {name: position for position, name in enumerate(names)}

    def source(reference: str) -> tuple[bool, int, str]:
        name, _, output = reference.removeprefix("^").partition(":")
        return reference.startswith("^"), positions[name], output

    described: list[Any] = [source(end) for end in ends]
    for node in nodes:
        attributes = {key: str(value) for key, value in node.attr.items() if key not in _NAMING}
        described.append((node.op, sorted(attributes.items()), list(map(source, node.input))))
    return described


def _serial_number(function: Any) -> list[int]:
    """TensorFlow numbers its functions in the order in which it makes them."""
    return [int(number) for number in re.findall(r"\d+$", function.signature.name)]


@contextlib.contextmanager
def _one_op_for_adam(optimizer: Any) -> Iterator[None]:
    """Trace Adam's update as TensorFlow's own op for the same formula.

    Keras writes it as about forty ops for each variable, which are most of a small model's trace.
    """
    general = getattr(optimizer, "update_step", None)
    is_adam = getattr(general, "__func__", None) is keras.optimizers.Adam.update_step
    if not is_adam or optimizer.amsgrad:
        yield
        return

    def update_step(gradient: Any, variable: Any, learning_rate: Any) -> None:
        if not isinstance(gradient, tf.Tensor) or variable.dtype != tf.float32:
            type(optimizer).update_step(optimizer, gradient, variable, learning_rate)
            return
        index = optimizer._get_variable_index(variable)
        count = tf.cast(optimizer.iterations, tf.float32) + 1
        beta_1 = tf.cast(optimizer.beta_1, tf.float32)
        beta_2 = tf.cast(optimizer.beta_2, tf.float32)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=optimizer._momentums[index].value.handle,
            v=optimizer._velocities[index].value.handle,
            beta1_power=tf.pow(beta_1, count),
            beta2_power=tf.pow(beta_2, count),
            lr=tf.cast(learning_rate, tf.float32),
            beta1=beta_1,
            beta2=beta_2,
            epsilon=optimizer.epsilon,
            grad=tf.cast(gradient, tf.float32),
        )

    optimizer.update_step = update_step
    try:
        yield
    finally:
        del optimizer.update_step
