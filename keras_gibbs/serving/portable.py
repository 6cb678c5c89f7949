"""Making a SavedModel run on a stock CPU server: one without a GPU, XLA, oneDNN or Python.

Recurrent layers, grouped 1D and 2D convolutions and `channels_first` are written as plain ops. A
grouped `Conv3D`, and a transposed convolution that is dilated or channels-first, have no CPU kernel.
`keras.ops.slice_update` and a `JaxLayer` need XLA, and `tf.numpy_function` needs Python.
"""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.framework.kernels import get_registered_kernels_for_op

from keras_gibbs.networks.graph import all_layers
from keras_gibbs.serving import rewriting
from keras_gibbs.serving.saved_model import FINGERPRINT, GRAPH, NotPortableError


@contextlib.contextmanager
def without_cudnn(model: keras.Model) -> Iterator[None]:
    """Where it sees a GPU, Keras traces an LSTM or a GRU as one op that only a GPU has."""
    recurrent = (keras.layers.LSTM, keras.layers.GRU)
    settings = [(each, each.use_cudnn) for each in all_layers(model) if isinstance(each, recurrent)]
    for layer, _ in settings:
        layer.use_cudnn = False
    try:
        yield
    finally:
        for layer, setting in settings:
            layer.use_cudnn = setting


def make_portable(folder: Path) -> bool:
    """Rewrite the graph where a CPU needs that, and say whether it did. Refuse what still cannot run."""
    written = SavedModel.FromString((folder / GRAPH).read_bytes())
    edited = SavedModel()
    edited.CopyFrom(written)
    functions = edited.meta_graphs[0].graph_def.library.function
    names = {function.signature.name for function in functions}
    for function in functions:
        grouped = _grouped_in_3d(function)  # before the edits, whose nodes have no shapes
        rewriting.drop_xla(function)
        rewriting.put_channels_last(function)
        rewriting.compute_in_float32(function)
        for node in function.node_def:
            if node.op not in names and (need := _need(node, grouped)):
                raise NotPortableError(
                    f"The export would not run on a stock CPU server: the op {node.op} at "
                    f"`{node.name}` {need}. Replace the layer that uses it."
                )
    is_rewritten = edited != written
    if is_rewritten:
        (folder / GRAPH).write_bytes(edited.SerializeToString(deterministic=True))
        (folder / FINGERPRINT).unlink(missing_ok=True)  # it is optional, and no longer true
    return is_rewritten


def _need(node: Any, grouped: set[str]) -> str | None:
    """What the op needs that a stock CPU server lacks, if anything."""
    if node.op.startswith("Xla"):
        return "needs XLA"
    if "PyFunc" in node.op:
        return "calls Python"
    if not any(_fits(kernel, node) for kernel in _cpu_kernels(node.op)):
        return "has no CPU kernel for its types"
    if rewriting.has_channels_first(node) and not node.op.startswith("BiasAdd"):
        return "takes channels first"
    if "BackpropInput" in node.op and "dilations" in node.attr:
        return "is dilated" if max(node.attr["dilations"].list.i) > 1 else None
    return "has groups" if node.name in grouped else None


def _grouped_in_3d(function: Any) -> set[str]:
    """The names of the 3D convolutions whose kernel has fewer channels than their input."""
    convolutions = [node for node in function.node_def if node.op == "Conv3D"]
    if not convolutions:
        return set()
    arguments = [argument.name for argument in function.signature.input_arg]
    shapes = dict(zip(arguments, _shapes(function, "_input_shapes"), strict=False))
    for node in function.node_def:
        shapes |= dict(zip([node.name], _shapes(node, "_output_shapes"), strict=False))
    grouped = set()
    for node in convolutions:
        images, kernel = (shapes.get(tensor.split(":")[0]) for tensor in node.input[:2])
        channel_axis = 1 if rewriting.has_channels_first(node) else 4
        if images and kernel and images[channel_axis] > kernel[3]:
            grouped.add(node.name)
    return grouped


def _shapes(holder: Any, attribute: str) -> list[list[int]]:
    stored = holder.attr[attribute].list.shape if attribute in holder.attr else ()
    return [[axis.size for axis in shape.dim] for shape in stored]


@functools.cache
def _cpu_kernels(op: str) -> list[Any]:
    kernels = get_registered_kernels_for_op(op).kernel
    # Those with a label are oneDNN's.
    return [each for each in kernels if each.device_type in ("CPU", "DEFAULT") and not each.label]


def _fits(kernel: Any, node: Any) -> bool:
    """A stored node leaves out the attributes that have their default value."""
    return all(
        node.attr[constraint.name].type in constraint.allowed_values.list.type
        for constraint in kernel.constraint
        if constraint.name in node.attr and node.attr[constraint.name].HasField("type")
    )
