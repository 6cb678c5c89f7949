"""Shifting and scaling one network's logits moves the paper's bound and changes no prediction."""

import numpy as np

import keras_gibbs as kg

data = kg.datasets.load("mnist_sample")
model = kg.build_mlp((28, 28), (64, 32), 10, seed=0)
model.fit(data.x_train, data.y_train, batch_size=100, epochs=10, verbose=0)
head = model.get_layer("logits")
kernel, bias = head.get_weights()
before = model.predict(data.x_test, batch_size=2000, verbose=0).argmax(axis=1)

print("| logits | `energy_bound` (indicator) | test error (indicator) | predictions changed |")
print("|---|---|---|---|")
for scale, shift in [(1, 0), (1, 100), (1, -100), (10, 0), (0.1, 0)]:
    head.set_weights([scale * kernel, scale * bias + shift])
    bound = model.indicators(data.x_train, data.y_train).energy_bound
    after = model.predict(data.x_test, batch_size=2000, verbose=0).argmax(axis=1)
    error, changed = np.mean(after != data.y_test), np.sum(after != before)
    print(f"| {scale} z {shift:+} | {bound:.2f} | {error:.4f} | {changed} |")
