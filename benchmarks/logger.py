"""The logger's time and extra memory at 60,000 and 600,000 rows, beside `model.predict`."""

import functools

import numpy as np

import keras_gibbs as kg
from timing import describe_machine, measure, race, spread


def log_once(model, x, y):
    logger = kg.BoundLogger(x, y)
    logger.set_model(model)
    logger.on_train_begin()
    return lambda: logger.on_epoch_end(0, {})


if __name__ == "__main__":
    data, model = kg.datasets.load("mnist"), kg.build_mlp((28, 28), (64, 32), 10)
    print(describe_machine())
    print(
        "| rows | logger, s | logger's extra memory, MB | `predict` at batch 1,000, times as long |"
    )
    print("|---|---|---|---|")
    for copies in (1, 10):
        x, y = np.tile(data.x_train, (copies, 1, 1)), np.tile(data.y_train, copies)
        work = log_once(model, x, y)
        peer = functools.partial(model.predict, x, batch_size=1000, verbose=0)
        ours, theirs = race({"logger": work, "predict": peer}, 3).values()
        memory = max(measure(work)[1] for _ in range(3))
        print(f"| {len(x):,} | {np.median(ours):.2f} | {memory:.0f} | {spread(theirs / ours)} |")
