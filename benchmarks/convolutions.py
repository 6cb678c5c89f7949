"""Does XLA help convolutions on a CPU? An epoch's processor time with it, over that without."""

import time

import keras
import numpy as np

from keras_gibbs.studies.catalogue.convolutional import NETWORKS
from keras_gibbs.studies.engine.convnet import build_convnet
from keras_gibbs.studies.engine.settings import Settings
from keras_gibbs_ops.backends import backend
from timing import describe_machine, spread

ROUNDS = 3
STEPS = 10
generator = np.random.default_rng(0)
x = generator.random((100 * STEPS, 28, 28), np.float32)
y = generator.integers(10, size=len(x), dtype=np.int32)
data = (backend.to_device(x), backend.to_device(y))
batches = np.arange(len(x), dtype=np.int32).reshape(STEPS, 100)


def processor_seconds(run, xla: bool) -> float:
    began = time.process_time()
    run(data, batches, np.asarray(0, np.int32), np.asarray(STEPS, np.int32), xla)
    return time.process_time() - began


print(describe_machine())
for name, network in NETWORKS.items():
    model = build_convnet(Settings.parse(network), (28, 28), 10, keras.optimizers.SGD())
    model.fit(x[:100], y[:100], batch_size=100, verbose=0, log_bounds=False)  # builds its state
    run = backend.step_loop(model, training=True)
    rounds = [[processor_seconds(run, xla) for xla in (True, False)] for _ in range(1 + ROUNDS)]
    with_xla, without = np.transpose(rounds[1:])  # the first round compiles
    print(f"{name}: {spread(with_xla / without)} times as long with XLA")
