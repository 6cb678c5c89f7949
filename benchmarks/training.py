"""An epoch with bounds against Keras without them, on MNIST. The rivals take turns each round."""

import argparse
import time
from importlib.util import find_spec

import keras
import numpy as np

import keras_gibbs as kg
from keras_gibbs_ops.backends import backend
from timing import describe_machine, seconds, spread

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


def fit_seconds(model, data, batch_size, epochs, **options):
    """The whole call, and its last epoch."""
    watch = Stopwatch()
    options |= {"batch_size": batch_size, "epochs": epochs, "verbose": 0, "callbacks": [watch]}
    return seconds(lambda: model.fit(data.x_train, data.y_train, **options)), watch.seconds


def steady_epochs(data, hidden, batch_size, rounds):
    def epoch_of(model, **options):
        return lambda: fit_seconds(model, data, batch_size, 1, **options)[1]

    ours = kg.build_mlp((28, 28), hidden, 10)
    rivals = {
        "ours": epoch_of(ours),
        "default": epoch_of(stock(hidden)),
        "tuned": epoch_of(stock(hidden, jit_compile=True, steps_per_execution=100)),
        "no logger": epoch_of(ours, log_bounds=False),
    }
    # TensorFlow and JAX would each claim most of a GPU's memory.
    if find_spec("jax") and (keras.backend.backend() == "jax" or not backend.accelerator()):
        import bare_scan

        epoch = bare_scan.trainer(data.x_train, data.y_train, hidden, batch_size)
        rivals["scan"] = lambda: seconds(epoch)
    times = np.array([[rival() for rival in rivals.values()] for _ in range(rounds + 1)])[1:].T
    ratios = [spread(peer / times[0]) for peer in times[1:]]
    print(f"| {name(hidden, batch_size)} | {np.median(times[0]):.2f} s | {' | '.join(ratios)} |")


def whole_fits(data, hidden, batch_size, rounds):
    builders = (lambda: kg.build_mlp((28, 28), hidden, 10), lambda: stock(hidden))
    times = [[fit_seconds(b(), data, batch_size, 3) for b in builders] for _ in range(rounds)]
    (ours, epoch), (peer, _) = np.transpose(times, (1, 2, 0))
    cells = f"{np.median(ours):.1f} s | {np.median(ours - 3 * epoch):.1f} s | {spread(peer / ours)}"
    print(f"| {name(hidden, batch_size)} | {cells} |")


def name(hidden, batch_size):
    return f"784-{'-'.join(map(str, hidden))}-10, {batch_size}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    mnist = kg.datasets.load("mnist")
    print(describe_machine())
    print("Each peer's time as a multiple of ours.")
    print(
        "| network, batch | our epoch | default Keras | hand-tuned | ours, no logger | JAX `scan` |"
    )
    for case in CASES:
        steady_epochs(mnist, *case, rounds)
    print("| network, batch | our 3-epoch `fit` | of it, setting up | default Keras |")
    for case in CASES[:2]:
        whole_fits(mnist, *case, min(rounds, 3))
