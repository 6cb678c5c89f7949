"""A certificate's Monte Carlo step against the usual one: 150,000 passes, one weight draw each.

Both score the same posterior of 784-100-10 on the 60,000 MNIST images. The peer is compiled and
in float32. Only a sample of its passes is timed.
"""

import numpy as np
from keras import ops

import keras_gibbs as kg
from keras_gibbs.guarantees.architecture import architecture_of
from keras_gibbs_core.bounds import pac_bayes
from keras_gibbs_core.provenance.pac_bayes import counting
from keras_gibbs_ops.backends import backend
from timing import describe_machine, print_table, race, spread

PEER_PASSES, TIMED_PASSES, DEVIATION, DELTA = 150_000, 10, 0.05, 0.01


@backend.compiled
def count_errors(weights, x, y):
    logits = ops.relu(x @ weights[0] + weights[1]) @ weights[2] + weights[3]
    return ops.sum(ops.cast(ops.argmax(logits, axis=1) != y, "int32"))


def main():
    data, generator = kg.datasets.load("mnist"), np.random.default_rng(0)
    x, y = data.x_train.reshape(-1, 784), data.y_train.astype(np.int32)
    model = kg.build_mlp(784, (100,), 10, seed=0)
    model.fit(x, y, batch_size=100, log_bounds=False, verbose=0)
    means, architecture = model.get_weights(), architecture_of(model)
    moments = [(mean.astype(float), np.full(mean.shape, DEVIATION**2)) for mean in means]
    on_device, errors = [backend.to_device(part) for part in (x, y)], []

    def ours():
        errors.append(counting.monte_carlo_errors(architecture, moments, x, y, "benchmark"))

    def peer():
        for _ in range(TIMED_PASSES):
            drawn = [m + DEVIATION * generator.standard_normal(m.shape, np.float32) for m in means]
            int(count_errors(drawn, *on_device))

    our_seconds, sampled_seconds = race({"ours": ours, "peer": peer}, 5).values()
    peer_seconds = sampled_seconds * PEER_PASSES / TIMED_PASSES
    trials = len(y) * counting.passes_for(len(y))
    rate = errors[0] / trials
    our_slack, peer_slack = (
        pac_bayes.monte_carlo(round(rate * count), count, delta=DELTA) - rate
        for count in (trials, PEER_PASSES)
    )
    print(describe_machine())
    rows = [
        ("ours: a draw for every example", f"{np.median(our_seconds):.2f} s", f"{our_slack:.4f}"),
        ("the peer", f"{spread(peer_seconds / our_seconds)} times that", f"{peer_slack:.4f}"),
    ]
    print_table(("method", "time", f"slack at a sampled error of {rate:.3f}"), rows)


if __name__ == "__main__":
    main()
