"""The layer walker: a model's layers by name, and the order in which its operations run."""

import collections
import dataclasses
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from keras_gibbs.networks.kinds import is_stock

# These run their layers inside a loop, where the values are out of reach.
_LOOPS = (keras.layers.Bidirectional, keras.layers.RNN, keras.layers.TimeDistributed)
# The scale and offset of each op, from its constant.
_ARITHMETIC = {
    "Add": lambda constant: (1.0, constant),
    "Subtract": lambda constant: (1.0, -constant),
    "Multiply": lambda constant: (constant, 0.0),
    "Divide": lambda constant: (1 / constant, 0.0),
    "TrueDivide": lambda constant: (1 / constant, 0.0),
}


def describe(layer: Any) -> str:
    return f"`{layer.name}` ({type(layer).__name__})"


def all_layers(model: keras.Layer) -> list[keras.Layer]:
    """Every layer inside a model, at any depth, without the nested models themselves."""
    return [layer for layer in model._flatten_layers() if not isinstance(layer, keras.Model)]


def bare_operations(layer: keras.Layer) -> list[keras.Operation]:
    """The steps of a model's own graph that are no layers, such as a call of `keras.ops`."""
    operations = getattr(getattr(layer, "_functional", None) or layer, "operations", ())
    return [each for each in operations if not isinstance(each, keras.Layer)]


def computed_types(model: keras.Layer) -> set[str]:
    """The types in which its layers compute, and those that bare operations between them give."""
    bare = (each for layer in model._flatten_layers() for each in bare_operations(layer))
    types = {tensor.dtype for each in bare for tensor in keras.tree.flatten(each.output)}
    return types | {layer.compute_dtype for layer in all_layers(model) or [model]}


def named_layers(model: keras.Layer) -> dict[str, keras.Layer]:
    """Each layer and nested model by its path, such as "outer/inner". A shared one comes once."""
    named: dict[str, keras.Layer] = {}
    seen = set()
    for path, layer in _descendants(model, ""):
        if id(layer) in seen:
            continue
        seen.add(id(layer))
        # Keras keeps names apart in a graph, but not among the attributes of a subclass.
        while path in named:
            path += "_"
        named[path] = layer
    return named


def _descendants(parent: keras.Layer, prefix: str) -> Iterator[tuple[str, keras.Layer]]:
    for layer in parent._flatten_layers(include_self=False, recursive=False):
        if isinstance(layer, keras.layers.InputLayer):
            continue
        yield prefix + layer.name, layer
        if not isinstance(layer, _LOOPS):
            yield from _descendants(layer, f"{prefix}{layer.name}/")


def only_output(model: keras.Model, outputs: Any) -> Any:
    """The one output of a model, which may be wrapped in a list or dict."""
    flat = keras.tree.flatten(outputs)
    if len(flat) != 1:
        raise ValueError(f"Expected a model with one output. `{model.name}` has {len(flat)}.")
    return flat[0]


def is_stack(layer: Any) -> bool:
    """Whether the layer only runs its `layers` one after another."""
    return type(layer).call in (keras.Sequential.call, keras.layers.Pipeline.call)


def has_graph(layer: Any) -> bool:
    """Whether the layer is a functional model that computes just what its graph says."""
    return isinstance(layer, keras.Function) and type(layer).call.__module__.startswith("keras.")


def producer(tensor: keras.KerasTensor) -> tuple[Any, list[keras.KerasTensor]]:
    """The operation that made a symbolic tensor, and its inputs."""
    record = _record_of(tensor)
    return record.operation, record.input_tensors


def has_options(tensor: keras.KerasTensor) -> bool:
    """Whether the operation that made it got more than its input, such as a constant mask."""
    given = _record_of(tensor).arguments
    named = [value for name, value in given.kwargs.items() if name != "training"]
    return sum(value is not None for value in (*given.args, *named)) > 1


def _record_of(tensor: keras.KerasTensor) -> Any:
    # `layer.input` is wrong for a nested or shared layer, so this reads Keras's own graph record.
    operation, index, _ = tensor._keras_history
    return operation._inbound_nodes[index]


@dataclasses.dataclass(frozen=True, eq=False)
class Branch:
    """Operations of which each feeds only the next.

    Attributes:
        operations: layers and Keras ops. Arithmetic with a constant is a `Rescaling` layer here.
        feeds: the branches whose results the first operation takes.
        input_index: which of the model's inputs it takes instead, if it has no feeds.
    """

    operations: list[Any]
    feeds: tuple["Branch", ...] = ()
    input_index: int = 0


@dataclasses.dataclass(frozen=True, eq=False)
class _Call:
    operation: Any
    feeds: tuple["_Call", ...]


def branches(model: keras.Model) -> list[Branch]:
    """The model with nested models opened, each branch after its feeds and the output's last.

    Raises:
        ValueError: if the model has no graph to read, or has several outputs.
    """
    if not (is_stack(model) or has_graph(model)):
        raise ValueError(f"`{model.name}` is not a Sequential or functional model.")
    inputs = [_Call(None, ()) for _ in getattr(model, "inputs", None) or [None]]
    output = only_output(model, _apply(model, inputs))
    calls = _in_order([output], lambda call: call.feeds)
    readers = collections.Counter(feed for call in calls for feed in call.feeds)
    branch_of: dict[_Call, Branch] = {}
    for call in calls:
        if not call.feeds:
            branch_of[call] = Branch([], input_index=inputs.index(call))
        elif len(call.feeds) == 1 and readers[call.feeds[0]] == 1:
            branch_of[call] = branch_of[call.feeds[0]]
            branch_of[call].operations.append(call.operation)
        else:
            feeds = tuple(branch_of[feed] for feed in call.feeds)
            branch_of[call] = Branch([call.operation], feeds)
    return list(dict.fromkeys(branch_of.values()))


def chain(model: keras.Model) -> list[Any]:
    """The model's operations in order, if each feeds only the next. Otherwise a ValueError."""
    parts = branches(model)
    for branch in parts:
        if len(branch.feeds) > 1:
            raise ValueError(
                f"The layer {describe(branch.operations[0])} joins branches, so this is not a "
                "plain chain."
            )
    return parts[0].operations


def _apply(operation: Any, feeds: list[_Call]) -> list[_Call]:
    """The calls that give the operation's outputs."""
    if is_stack(operation):
        for layer in operation.layers:
            feeds = _apply(layer, feeds)
        return feeds
    if not has_graph(operation) or len(feeds) != len(operation.inputs):
        return [_Call(operation, tuple(feeds))]
    calls = {id(tensor): feed for tensor, feed in zip(operation.inputs, feeds, strict=True)}

    def earlier(record: Any) -> list[Any]:
        return [_record_of(tensor) for tensor in _values_fed(record)]

    for record in _in_order([_record_of(tensor) for tensor in operation.outputs], earlier):
        if id(record.outputs[0]) in calls:
            continue
        fed = [calls[id(tensor)] for tensor in _values_fed(record)]
        results = _apply(_as_rescaling(record) or record.operation, fed)
        for index, tensor in enumerate(record.outputs):
            calls[id(tensor)] = results[min(index, len(results) - 1)]
    return [calls[id(tensor)] for tensor in operation.outputs]


def _values_fed(record: Any) -> list[keras.KerasTensor]:
    """The tensors that a call took, without the masks that Keras passes beside them."""
    named = [value for name, value in record.arguments.kwargs.items() if not name.endswith("mask")]
    arguments = keras.tree.flatten([record.arguments.args, named])
    return [value for value in arguments if isinstance(value, keras.KerasTensor)]


def _as_rescaling(record: Any) -> keras.Layer | None:
    """`x / 127.5` and `x - 1`, which `preprocess_input` adds to a graph, as a layer."""
    operation = record.operation
    arguments = record.arguments.args
    if not is_stock(operation) or len(arguments) != 2 or len(record.input_tensors) != 1:
        return None
    kind = type(operation).__name__
    if kind in ("Add", "Multiply") and arguments[1] is record.input_tensors[0]:
        arguments = arguments[::-1]
    if kind not in _ARITHMETIC or arguments[0] is not record.input_tensors[0]:
        return None
    scale, offset = _ARITHMETIC[kind](np.asarray(arguments[1], np.float64))
    return keras.layers.Rescaling(scale, offset, name=operation.name)


def _in_order(ends: list[Any], feeds_of: Any) -> list[Any]:
    """All that leads to `ends`, each after its feeds. Deep networks would overflow a recursion."""
    ordered: dict[int, Any] = {}
    waiting = list(ends)
    while waiting:
        missing = [feed for feed in feeds_of(waiting[-1]) if id(feed) not in ordered]
        if missing:
            waiting += reversed(missing)
        else:
            item = waiting.pop()
            ordered.setdefault(id(item), item)
    return list(ordered.values())
