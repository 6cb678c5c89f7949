"""The default measures of 784-512-256-10 on MNIST, against one of its training epochs."""

import time

import keras_gibbs as kg
from timing import describe_machine

data, model = kg.datasets.load("mnist"), kg.build_mlp((28, 28), (512, 256), 10, seed=0)
for _ in range(2):  # the first epoch compiles
    began = time.perf_counter()
    model.fit(data.x_train, data.y_train, batch_size=100, log_bounds=False, verbose=0)
    epoch = time.perf_counter() - began
print(describe_machine())
for call in ("first", "second"):
    began = time.perf_counter()
    kg.measure(model, data.x_train, data.y_train)
    print(f"{call} call: {(time.perf_counter() - began) / epoch:.2f} epochs of {epoch:.1f} s")
