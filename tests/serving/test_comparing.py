"""Two exports of one model are the same, and a change on any way into one is noticed."""

import shutil

import pandas as pd
import pytest

import keras_gibbs as kg

pytest.importorskip("tensorflow")
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from keras_gibbs.serving.comparing import are_the_same


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    rows = pd.DataFrame({"size": range(20), "kind": ["up", "down"] * 10})
    folders = [tmp_path_factory.mktemp("export") for _ in range(2)]
    for folder in folders:
        kg.build_table_mlp(rows, (2, 2), ["a", "b"], seed=0).export(folder)
    return folders


def test_two_exports_are_the_same_though_their_names_differ(exports):
    assert len({(folder / "saved_model.pb").read_bytes() for folder in exports}) == 2
    assert are_the_same(*exports)


def nodes_of(graph, op):
    functions = graph.graph_def.library.function
    return [node for function in functions for node in function.node_def if node.op == op]


def another_op(graph):
    nodes_of(graph, "ArgMax")[0].op = "ArgMin"


def another_output(graph):
    outputs = graph.signature_def["serving_default"].outputs
    outputs["logits"].name = outputs["probabilities"].name


def another_vocabulary(graph):
    for node in graph.graph_def.node:
        words = node.attr["value"].tensor.string_val if node.op == "Const" else []
        if b"up" in words:
            words[list(words).index(b"up")] = b"left"


def weights_restored_elsewhere(graph):
    first, second = nodes_of(graph, "AssignVariableOp")[:2]
    first.input[0], second.input[0] = second.input[0], first.input[0]


def one_variable_for_two(graph):
    first, second = [node for node in graph.graph_def.node if node.op == "VarHandleOp"][:2]
    first.attr["shared_name"].s = second.attr["shared_name"].s


def weights_bound_elsewhere(graph):
    for function in graph.object_graph_def.concrete_functions.values():
        function.bound_inputs.reverse()


@pytest.mark.parametrize(
    "change",
    [
        another_op,
        another_output,
        another_vocabulary,
        weights_restored_elsewhere,
        one_variable_for_two,
        weights_bound_elsewhere,
    ],
)
def test_a_change_is_noticed(change, exports, tmp_path):
    folder = shutil.copytree(exports[0], tmp_path / "changed")
    stored = SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    change(stored.meta_graphs[0])
    (folder / "saved_model.pb").write_bytes(stored.SerializeToString())
    assert not are_the_same(folder, exports[1])
