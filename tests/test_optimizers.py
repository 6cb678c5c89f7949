import functools
import itertools

import keras
import numpy as np
import pytest

import keras_gibbs as kg
from helpers import assert_same_weights, numpy_logits


@pytest.mark.core
def test_rescaling_a_unit_changes_sgd_and_not_path_sgd(model, data, tmp_path):
    w1, b1, w2, *rest = start = model.get_weights()
    c = np.array([30, 1, 0.05, 1, 1, 4, 1, 1], "float32")

    def difference(optimizer):
        model.compile(optimizer)
        logits = []
        for weights in (start, [w1 * c, b1 * c, w2 / c[:, None], *rest]):
            model.set_weights(weights)
            model.fit(*data, batch_size=20, epochs=3, shuffle=False, log_bounds=False, verbose=0)
            logits.append(numpy_logits(model.get_weights(), data[0]))
        assert np.abs(logits[0] - numpy_logits(start, data[0])).max() > 0.3
        return np.abs(logits[0] - logits[1]).max()

    assert difference(keras.optimizers.SGD(0.05)) > 0.3
    assert difference(kg.optimizers.PathSGD(0.05)) < 1e-4
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    for each in (model, loaded):
        each.fit(*data, batch_size=20, log_bounds=False, verbose=0)
    assert_same_weights(model, loaded)


def unordered_accesses(graph):
    """The pairs of a read and a write of one variable that may run in either order."""
    nodes = {node.name: node for node in graph.node}

    def inputs(name):
        return [reference.lstrip("^").split(":")[0] for reference in nodes[name].input]

    def variable(name):
        return name if nodes[name].op == "_Arg" else variable(inputs(name)[0])

    @functools.cache
    def before(name):
        if nodes[name].op == "NextIteration":  # what feeds it belongs to the previous step
            return set()
        return set(inputs(name)).union(*map(before, inputs(name)))

    reads = [name for name in nodes if nodes[name].op == "ReadVariableOp"]
    writes = [name for name in nodes if nodes[name].op.startswith("Assign")]
    return [
        (read, write)
        for read, write in itertools.product(reads, writes)
        if variable(read) == variable(write)
        and read not in before(write)
        and write not in before(read)
    ]


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="JAX's steps are pure")
@pytest.mark.parametrize("jit_compile", ["auto", False], ids=["our loop", "Keras's loop"])
def test_no_weight_can_be_written_before_it_is_read(model, data, jit_compile):
    from tensorflow.python.eager import context

    model.compile(kg.optimizers.PathSGD(0.05), jit_compile=jit_compile)
    # The order is lost when TensorFlow optimizes the trace, so look at the graphs that run.
    with context.collect_graphs(optimized=True) as graphs:
        model.fit(*data, batch_size=20, log_bounds=False, verbose=0)
    steps = [g for g in graphs if any(node.op == "AssignSubVariableOp" for node in g.node)]
    assert steps
    for step in steps:
        assert unordered_accesses(step) == []


def test_a_step_divides_by_the_path_norms_derivative(model):
    def path_norm(squares):
        return numpy_logits(squares, np.ones((1, 6))).sum()

    model.set_weights([weight + 0.1 for weight in model.get_weights()])
    before = [weight.astype(float) for weight in model.get_weights()]
    kg.optimizers.PathSGD(1.0).apply(
        [keras.ops.ones_like(v) for v in model.trainable_variables], model.trainable_variables
    )
    for index, after in enumerate(model.get_weights()):
        squares = [weight**2 for weight in before]
        base = path_norm(squares)
        squares[index].flat[1] += 1  # the sum over paths is linear in each square
        assert (before[index] - after).flat[1] == pytest.approx(
            1 / (path_norm(squares) - base), rel=1e-4
        )


def test_other_layers_are_refused_by_name():
    model = keras.Sequential(
        [keras.Input((3,)), keras.layers.Dense(3), keras.layers.BatchNormalization(name="norm")]
    )
    with pytest.raises(ValueError, match="norm/gamma"):
        kg.optimizers.PathSGD().build(model.trainable_variables)
