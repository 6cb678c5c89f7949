"""Whether two SavedModels compute the same, found without running either.

TensorFlow names nodes, functions and variables by counters of the process. So each is known here
by a digest of what it computes. There are two ways into a SavedModel, and both are compared: a
server starts from the signatures, and Python from the objects.
"""

import graphlib
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError, Message
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

from keras_gibbs.serving import saved_model
from keras_gibbs_core.records import array_hash, file_hash

# Attributes that only label a node.
_LABELS = ("_user_specified_name", "_class", "_gradient_op_type", "debug_name")


def are_the_same(untrusted: Path, own: Path) -> bool:
    expected = _description(own)
    try:
        return _description(untrusted) == expected
    except (DecodeError, LookupError, RecursionError, TypeError, ValueError):
        return False


def have_the_same_writer(untrusted: Path, own: Path) -> bool:
    """Whether both name the same versions, which always export a model as the same graph."""
    writers = [
        (saved_model.written_by(folder), _graph(folder).meta_info_def.tensorflow_version)
        for folder in (untrusted, own)
    ]
    return writers[0] == writers[1]


def _graph(folder: Path) -> Any:
    try:
        (graph,) = SavedModel.FromString((folder / saved_model.GRAPH).read_bytes()).meta_graphs
    except (DecodeError, ValueError):
        raise ValueError(f"{folder / saved_model.GRAPH} does not hold one graph.") from None
    return graph


def _description(folder: Path) -> list[Any]:
    graph = _graph(folder)
    digests = _Digests(graph.graph_def)
    variables = saved_model.read_variables(folder)
    objects = TrackableObjectGraph.FromString(variables.pop(saved_model.OBJECTS))
    for node in objects.nodes:
        for attribute in node.attributes:
            attribute.ClearField("full_name")
    return [
        _for_a_server(graph, digests),
        _for_python(graph.object_graph_def, digests),
        objects,
        {name: array_hash(value) for name, value in variables.items()},
        {path.name: file_hash(path) for path in folder.glob("assets/*") if path.is_file()},
    ]


def _for_a_server(graph: Any, digests: "_Digests") -> list[Any]:
    nodes = digests.of_nodes(graph.graph_def.node, {})
    for signature in graph.signature_def.values():
        for tensor in (*signature.inputs.values(), *signature.outputs.values()):
            tensor.name = _source(tensor.name, nodes)
    for asset in graph.asset_file_def:
        asset.tensor_info.name = _source(asset.tensor_info.name, nodes)
    saver = graph.saver_def
    restoring = [
        _source(name, nodes) for name in (saver.restore_op_name, saver.filename_tensor_name)
    ]
    collections = {
        key: [_source(name, nodes) for name in collection.node_list.value]
        for key, collection in graph.collection_def.items()
    }
    return [dict(graph.signature_def), list(graph.asset_file_def), restoring, collections]


def _for_python(objects: Any, digests: "_Digests") -> list[Any]:
    def call(name: str) -> str:
        return _digest(digests.of_function(name), objects.concrete_functions[name])

    constants = {node.name: node for node in digests.graph.node}
    for node in objects.nodes:
        kind = node.WhichOneof("kind")
        if kind == "variable":
            node.variable.ClearField("name")
        elif kind == "constant":
            node.constant.operation = _digest(constants[node.constant.operation].attr["value"])
        elif kind == "function":
            node.function.concrete_functions[:] = [*map(call, node.function.concrete_functions)]
        elif kind == "bare_concrete_function":
            bare = node.bare_concrete_function
            bare.concrete_function_name = call(bare.concrete_function_name)
    return list(objects.nodes)


class _Digests:
    """The digests of a graph's nodes and functions. Each covers all that its part depends on."""

    def __init__(self, graph: Any) -> None:
        self.graph = graph
        self._functions = _by_name((each.signature.name, each) for each in graph.library.function)
        self._known: dict[str, str] = {}
        self._resources: dict[bytes, int] = {}

    def of_function(self, name: str) -> str:
        if name not in self._known:
            function = self._functions[name]
            signature = function.signature
            arguments = _by_name(
                (each.name, _digest(place, each.type))
                for place, each in enumerate(signature.input_arg)
            )
            nodes = self.of_nodes(function.node_def, arguments)
            results = [_source(function.ret[each.name], nodes) for each in signature.output_arg]
            effects = sorted(nodes[each] for each in function.control_ret.values())
            settings = self._attributes(function)
            self._known[name] = _digest(results, effects, sorted(nodes.values()), settings)
        return self._known[name]

    def of_nodes(self, nodes: Any, arguments: dict[str, str]) -> dict[str, str]:
        digests = dict(arguments)
        for node in _in_order(nodes, arguments):
            inputs = [_source(name, digests) for name in node.input if name[0] != "^"]
            earlier = sorted(digests[name[1:]] for name in node.input if name[0] == "^")
            op = self.of_function(node.op) if node.op in self._functions else node.op
            fed_as = node.name if node.op.startswith("Placeholder") else None
            digests[node.name] = _digest(op, fed_as, inputs, earlier, self._attributes(node))
        return digests

    def _attributes(self, holder: Any) -> list[tuple[str, Any]]:
        found: list[tuple[str, Any]] = []
        for name, value in sorted(holder.attr.items(), key=lambda pair: pair[0]):
            functions = [value.func] if value.HasField("func") else value.list.func
            if functions:
                found.append((name, [self.of_function(each.name) for each in functions]))
            elif name == "shared_name":  # it only matters which nodes share a variable or table
                found.append((name, self._resources.setdefault(value.s, len(self._resources))))
            elif name not in _LABELS:
                found.append((name, _digest(value)))
        return found


def _in_order(nodes: Any, arguments: Iterable[str]) -> Iterator[Any]:
    """Each node after its inputs. Deep networks would overflow a recursion."""
    named = _by_name([*((name, None) for name in arguments), *((n.name, n) for n in nodes)])
    sorter = graphlib.TopologicalSorter(
        {node.name: [name.lstrip("^").partition(":")[0] for name in node.input] for node in nodes}
    )
    return (named[name] for name in sorter.static_order() if named[name] is not None)


def _by_name(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    listed = list(pairs)
    named = dict(listed)
    if len(named) < len(listed):
        raise ValueError("Two parts of the graph have one name.")
    return named


def _source(tensor: str, digests: dict[str, str]) -> str:
    node, _, output = tensor.partition(":")
    return f"{digests[node]}:{output}"


def _digest(*parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        is_message = isinstance(part, Message)
        content = part.SerializeToString(deterministic=True) if is_message else repr(part).encode()
        digest.update(hashlib.sha256(content).digest())
    return digest.hexdigest()
