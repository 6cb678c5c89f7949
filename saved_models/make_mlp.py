"""Made `mlp_v1`: python saved_models/make_mlp.py FOLDER. The expected values come from NumPy."""

import json
import sys
from pathlib import Path

import numpy as np

import keras_gibbs as kg

folder = Path(sys.argv[1])
folder.mkdir()
data = kg.datasets.load("mnist_sample")
model = kg.build_mlp((28, 28), (16,), 10, seed=0)
model.fit(data.x_train, data.y_train, batch_size=100, epochs=10, verbose=0)
model.save(folder / "model.keras")
model.export(folder / "saved_model")

w1, b1, w2, b2 = (weight.astype(np.float64) for weight in model.get_weights())
logits = np.maximum(data.x_test.reshape(-1, 784) @ w1 + b1, 0) @ w2 + b2
expected = {
    "steps": int(model.optimizer.iterations.numpy()),
    "logits": logits[:3].tolist(),
    "energy_bound": -logits[np.arange(len(logits)), data.y_test].mean(),
}
(folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
