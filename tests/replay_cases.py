"""Small replayed trainings that need no framework. As a script, it prints a hash of their weights."""

import ctypes
import sys

import numpy as np

from keras_gibbs_core.provenance.replay.exact import ACTIVATIONS
from keras_gibbs_core.provenance.replay.recipe import Recipe
from keras_gibbs_core.provenance.replay.task import Form, Task
from keras_gibbs_core.records import array_hash
from keras_gibbs_core.samples.sample import Sample


def rows(count=300, shape=(5,), classes=3, seed=0):
    """Whole numbers that are the same under any version of NumPy, and labels that depend on them."""
    legacy = np.random.RandomState(seed)
    x = legacy.randint(0, 256, (count, *shape)).astype("float32")
    return x, x.reshape(count, -1)[:, :classes].argmax(axis=1)


def task_of(x, y, groups=None):
    form = Form(x.shape[1:], None, None, int(y.max()) + 1)
    return Task.of(Sample.of(x, y, groups), y, form, 0.2)


def weights_of(task, **fields):
    recipe = Recipe(**{"hidden": (8,), "epochs": 2, "batch_size": 50} | fields)
    return list(task.train(recipe, task.training_part(recipe)))[-1]


def hashes():
    """One for each activation, optimizer and kind of input."""
    numbers, images = task_of(*rows()), task_of(*rows(shape=(12, 12)))
    found = {name: weights_of(numbers, activation=name, hidden=(8, 6)) for name in ACTIVATIONS}
    found["sgd"] = weights_of(numbers, optimizer="sgd", learning_rate=0.1, use_bias=False)
    # Dead units make this momentum decay for long enough to reach the subnormal numbers.
    found["momentum"] = weights_of(
        numbers, optimizer="sgd", learning_rate=3.0, momentum=0.5, batch_size=2, dropout=0.5
    )
    found["pixels"] = weights_of(images, hidden=(300, 70), dropout=0.2, batch_size=120)
    found["features"] = weights_of(images, features=("dct", "gradients", "fine_gradients"))
    return {name: array_hash(*weights)[:16] for name, weights in found.items()}


def flush_subnormals():
    """Set the two bits of an x86 processor that libraries built with -ffast-math set."""
    library, state = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    library.fegetenv(state)
    state[7] |= 0x8040
    library.fesetenv(state)
    assert np.float32(1e-37) * np.float32(1e-3) == 0


if __name__ == "__main__":
    if "--flush" in sys.argv:
        flush_subnormals()
    print(hashes())
