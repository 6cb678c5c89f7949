"""Edits of a stored TensorFlow function, after which a plain CPU computes the same values."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_def_registry

_HALVES = (tf.float16.as_datatype_enum, tf.bfloat16.as_datatype_enum)
_FLOAT = tf.float32.as_datatype_enum
_INT = tf.int32.as_datatype_enum
_MUST_COMPILE = "_XlaMustCompile"
_CHANNELS_LAST = {b"NCHW": b"NHWC", b"NCDHW": b"NDHWC"}
_TAKE_IMAGES = ("Conv2D", "Conv3D", "DepthwiseConv2dNative", "MaxPool", "AvgPool")

# Adds a node that reads a tensor, and returns the name of its result.
Conversion = Callable[[Any, str, Any, str], str]


def drop_xla(function: Any) -> None:
    """Keras asks for XLA around the ops that the other edits mend, and grouped convolutions.

    Such a function stays marked as not to be inlined. That keeps TensorFlow from fusing a grouped
    convolution with its bias, for which a CPU has no kernel.
    """
    for holder in (function, *function.node_def):
        if _MUST_COMPILE in holder.attr:
            del holder.attr[_MUST_COMPILE]


def compute_in_float32(function: Any) -> None:
    """Each op on float16 or bfloat16 computes in float32 and rounds its result, as on a GPU.

    A CPU lacks some of these kernels, and others add in half precision, which overflows a mean.
    """
    nodes = [
        node
        for node in function.node_def
        if "T" in node.attr and node.attr["T"].type in _HALVES and node.op != "Bitcast"
    ]

    def widen(function: Any, name: str, node: Any, tensor: str) -> str:
        return _add(function, name, "Cast", [tensor], SrcT=node.attr["T"].type, DstT=_FLOAT)

    def narrow(function: Any, name: str, node: Any, tensor: str) -> str:
        return _add(function, name, "Cast", [tensor], SrcT=_FLOAT, DstT=node.attr["T"].type)

    _surround(function, nodes, "float32", widen, narrow)
    for node in nodes:
        node.attr["T"].type = _FLOAT


def put_channels_last(function: Any) -> None:
    """A CPU convolves and pools only images whose channels come last."""
    nodes = [
        node for node in function.node_def if node.op in _TAKE_IMAGES and has_channels_first(node)
    ]

    def to_last(function: Any, name: str, node: Any, tensor: str) -> str:
        if tensor != node.input[0]:  # the kernel's layout does not change
            return tensor
        return _transposed(function, name, node, tensor, [0, *range(2, _rank(node)), 1])

    def to_first(function: Any, name: str, node: Any, tensor: str) -> str:
        last = _rank(node) - 1
        return _transposed(function, name, node, tensor, [0, last, *range(1, last)])

    _surround(function, nodes, "channels_last", to_last, to_first)
    for node in nodes:
        for name in {"strides", "dilations", "ksize", "explicit_paddings"} & set(node.attr):
            values = node.attr[name].list.i
            step = len(values) // _rank(node)
            values[:] = values[:step] + values[2 * step :] + values[step : 2 * step]
        node.attr["data_format"].s = _CHANNELS_LAST[node.attr["data_format"].s]
        if "_output_shapes" in node.attr:
            del node.attr["_output_shapes"]


def has_channels_first(node: Any) -> bool:
    return "data_format" in node.attr and node.attr["data_format"].s in _CHANNELS_LAST


def _rank(node: Any) -> int:
    return len(node.attr["data_format"].s)


def _surround(
    function: Any, nodes: list[Any], label: str, before: Conversion, after: Conversion
) -> None:
    """Convert what the nodes read and what they give, where that is of their type `T`."""
    readers = list(function.node_def)
    converted = {}
    for node in nodes:
        outputs = _tensors(node, op_def_registry.get(node.op).output_arg)
        for place, (argument, index) in enumerate(outputs):
            if argument.type_attr == "T":
                tensor = f"{node.name}:{argument.name}:{index}"
                converted[tensor] = after(
                    function, f"{node.name}/from_{label}_{place}", node, tensor
                )
    for reader in readers if converted else ():
        reader.input[:] = [converted.get(tensor, tensor) for tensor in reader.input]
    for result, tensor in list(function.ret.items()):
        function.ret[result] = converted.get(tensor, tensor)
    for node in nodes:
        inputs = _tensors(node, op_def_registry.get(node.op).input_arg)
        for place, (argument, _) in enumerate(inputs):
            if argument.type_attr == "T":
                name = f"{node.name}/to_{label}_{place}"
                node.input[place] = before(function, name, node, node.input[place])


def _tensors(node: Any, arguments: Any) -> list[tuple[Any, int]]:
    """Each tensor's argument, and its index there, since one argument may be a list."""
    return [
        (argument, index)
        for argument in arguments
        for index in range(node.attr[argument.number_attr].i if argument.number_attr else 1)
    ]


def _transposed(function: Any, name: str, node: Any, tensor: str, order: list[int]) -> str:
    axes = _add(function, f"{name}/axes", "Const", [], dtype=_INT)
    function.node_def[-1].attr["value"].tensor.CopyFrom(tf.make_tensor_proto(order, tf.int32))
    dtype = node.attr["T"].type if "T" in node.attr else _FLOAT
    return _add(function, name, "Transpose", [tensor, axes], T=dtype, Tperm=_INT)


def _add(function: Any, name: str, op: str, inputs: list[str], **types: int) -> str:
    node = function.node_def.add(name=name, op=op, input=inputs)
    for attribute, dtype in types.items():
        node.attr[attribute].type = dtype
    return f"{name}:{op_def_registry.get(op).output_arg[0].name}:0"
