"""An epoch with bounds against Keras without them, on MNIST. The rivals take turns each round."""

import argparse
import time

import keras
import numpy as np

import keras_gibbs as kg
from timing import describe_machine, spread

CASES = (((64, 32), 100), ((64, 32), 32), ((512, 256), 100))


class Stopwatch(keras.callbacks.Callback):
    """Times an epoch up to the end of the logger's pass, since the logger runs first."""

    def on_epoch_begin(self, epoch, logs=None):
        self.began = time.perf_counter()

    def on_epoch_end(self, epoch, logs=None):
        self.seconds = time.perf_counter() - self.began


def stock(hidden, **options):
    dense = [keras.layers.Dense(width, "relu") for width in hidden]
    model = keras.Sequential(
        [keras.Input((28, 28)), keras.layers.Flatten(), *dense, keras.layers.Dense(10)]
    )
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True), **options)
    return model


def race(data, hidden, batch_size, rounds):
    models = {
        "keras-gibbs, with bounds": kg.build_mlp((28, 28), hidden, 10),
        "default Keras": stock(hidden),
        "hand-tuned Keras": stock(hidden, jit_compile=True, steps_per_execution=100),
    }
    first, steady, watch = {}, {name: [] for name in models}, Stopwatch()
    for _ in range(rounds + 1):
        for name, model in models.items():
            began = time.perf_counter()
            model.fit(
                data.x_train, data.y_train, batch_size=batch_size, verbose=0, callbacks=[watch]
            )
            if name in first:
                steady[name].append(watch.seconds)
            first.setdefault(name, time.perf_counter() - began)
    ours = np.array(next(iter(steady.values())))
    case = f"784-{'-'.join(map(str, hidden))}-10, batch {batch_size}"
    for name, seconds in steady.items():
        ratio = spread(np.array(seconds) / ours)
        print(f"| {case} | {name} | {first[name]:.1f} | {np.median(seconds):.2f} | {ratio} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    mnist = kg.datasets.load("mnist")
    print(describe_machine())
    print("| network | trainer | first `fit`, s | steady epoch, s | times as long as ours |")
    print("|---|---|---|---|---|")
    for case in CASES:
        race(mnist, *case, arguments.rounds)
