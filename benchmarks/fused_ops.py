"""The fused ops against XLA-compiled naive versions. The rivals take turns each round."""

import keras
import numpy as np
from keras import ops

from keras_gibbs_ops import energy_logsumexp, linear_energy_logsumexp
from keras_gibbs_ops.backends import backend
from timing import describe_machine, measure, spread

GENERATOR = np.random.default_rng(0)


def normal(*shape):
    return backend.to_device(GENERATOR.standard_normal(shape, np.float32))


def naive(logits, labels):
    return -ops.take_along_axis(logits, labels[:, None], axis=1)[:, 0], ops.logsumexp(
        logits, axis=1
    )


def finished(function, *arguments):
    return lambda: keras.tree.map_structure(np.asarray, function(*arguments))


def race(rivals, rounds):
    """Each rival's seconds and extra host memory in each round, after a first call that compiles."""
    for work in rivals.values():
        work()
    results = np.array([[measure(work) for work in rivals.values()] for _ in range(rounds)])
    return dict(zip(rivals, results.transpose(1, 2, 0), strict=True))


def logsumexp_rows():
    for rows, classes in ((1_000_000, 10), (16_384, 1000), (2048, 32_000)):
        logits, labels = (
            normal(rows, classes),
            backend.to_device(GENERATOR.integers(classes, size=rows, dtype=np.int32)),
        )
        functions = {
            "ours": energy_logsumexp,
            "naive XLA": backend.compiled(naive),
            "a plain sum": backend.compiled(lambda z, _: ops.sum(z, axis=1)),
        }
        if keras.backend.backend() == "tensorflow":
            import tensorflow as tf

            functions["`tf.nn` cross-entropy"] = lambda z, y: (
                tf.nn.sparse_softmax_cross_entropy_with_logits(y, z)
            )
        results = race({name: finished(f, logits, labels) for name, f in functions.items()}, 9)
        ours = results.pop("ours")[0]
        for name, (seconds, _) in results.items():
            print(
                f"| `energy_logsumexp`, {rows:,} × {classes:,} | "
                f"{1000 * np.median(ours):.0f} ms | {name} | {spread(seconds / ours)} |"
            )


def linear_rows():
    weights = [normal(16_384, 128), normal(128, 32_000) / 11, normal(32_000)]
    labels = backend.to_device(GENERATOR.integers(32_000, size=16_384, dtype=np.int32))

    def with_gradients(op):
        def step(weights, y):
            return backend.value_and_gradient(lambda w: (ops.mean(sum(op(*w, y))), ()), weights)

        return finished(backend.compiled(step), weights, labels)

    results = race(
        {
            "ours": with_gradients(linear_energy_logsumexp),
            "naive": with_gradients(lambda x, w, b, y: naive(x @ w + b, y)),
        },
        2,
    )
    (seconds, memory), (peer_seconds, peer_memory) = results.values()
    print(
        "| `linear_energy_logsumexp` with gradients, 16,384 × 128 × 32,000 | "
        f"{np.median(seconds):.1f} s | naive XLA | {spread(peer_seconds / seconds)} |"
    )
    if not backend.accelerator():
        print(f"Extra resident memory: {memory.max():.0f} MB against {peer_memory.max():.0f} MB.")


if __name__ == "__main__":
    print(describe_machine())
    print("| work | ours | peer | times as long as ours |\n|---|---|---|---|")
    logsumexp_rows()
    linear_rows()
