"""The fused ops against XLA-compiled naive versions. The rivals take turns each round."""

import keras
import numpy as np
from keras import ops

from keras_gibbs_ops import energy_logsumexp, linear_energy_logsumexp
from keras_gibbs_ops.backends import backend
from timing import describe_machine, measure, race, spread

GENERATOR = np.random.default_rng(0)


def normal(*shape):
    return backend.to_device(GENERATOR.standard_normal(shape, np.float32))


def naive(logits, labels):
    return -ops.take_along_axis(logits, labels[:, None], axis=1)[:, 0], ops.logsumexp(
        logits, axis=1
    )


def finished(function, *arguments):
    return lambda: keras.tree.map_structure(np.asarray, function(*arguments))


def logsumexp_rows():
    for rows, classes in ((1_000_000, 10), (16_384, 1000), (2048, 32_000)):
        logits, labels = (
            normal(rows, classes),
            backend.to_device(GENERATOR.integers(classes, size=rows, dtype=np.int32)),
        )
        functions = {
            "ours": energy_logsumexp,
            "naive XLA": backend.compiled(naive),
            "a plain sum": backend.compiled(lambda z, y: ops.sum(z, axis=1)),
        }
        if keras.backend.backend() == "tensorflow":
            import tensorflow as tf

            functions["`tf.nn` cross-entropy"] = lambda z, y: (
                tf.nn.sparse_softmax_cross_entropy_with_logits(y, z)
            )
        results = race({name: finished(f, logits, labels) for name, f in functions.items()}, 21)
        ours = results.pop("ours")
        work = f"`energy_logsumexp`, {rows:,} × {classes:,} | {1000 * np.median(ours):.1f} ms"
        for name, seconds in results.items():
            print(f"| {work} | {name} | {spread(seconds / ours)} |")


def linear_rows():
    weights = [normal(16_384, 128), normal(128, 32_000) / 11, normal(32_000)]
    labels = backend.to_device(GENERATOR.integers(32_000, size=16_384, dtype=np.int32))

    def with_gradients(op):
        def step(weights, y):
            return backend.value_and_gradient(lambda w: (ops.mean(sum(op(*w, y))), ()), weights)

        return finished(backend.compiled(step), weights, labels)

    rivals = {
        "ours": with_gradients(linear_energy_logsumexp),
        "naive": with_gradients(lambda x, w, b, y: naive(x @ w + b, y)),
    }
    ours, peer = race(rivals, 3).values()
    print(
        "| `linear_energy_logsumexp` with gradients, 16,384 × 128 × 32,000 | "
        f"{np.median(ours):.2f} s | naive XLA | {spread(peer / ours)} |"
    )
    if not backend.accelerator():
        ours, peer = (measure(work)[1] for work in rivals.values())
        print(
            f"Extra resident memory: {ours:.0f} MB against {peer:.0f} MB, {peer / ours:.0f} times less."
        )


if __name__ == "__main__":
    print(describe_machine())
    print("| work | ours | peer | times as long as ours |\n|---|---|---|---|")
    logsumexp_rows()
    linear_rows()
