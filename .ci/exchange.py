"""Issue certificates in one environment, and verify them in others.

`exchange.py issue DIR` fills a new folder, and `exchange.py verify DIR...` checks such folders.
"""

import sys
from pathlib import Path

import keras
import numpy as np
import pandas as pd

import keras_gibbs as kg


def data(seed: int) -> tuple[np.ndarray, pd.DataFrame, np.ndarray]:
    """The same rows under any version of NumPy, as an array and as a table."""
    legacy = np.random.RandomState(seed)
    x = legacy.normal(size=(400, 6)).astype("float32")
    codes = legacy.choice(["12e3456", "042", "plain"], 400)
    table = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "code": codes})
    return x, table, (x[:, 0] + 0.3 * legacy.normal(size=400) > 0).astype(int)


def stock_model(x: np.ndarray, y: np.ndarray, dtype: str) -> keras.Model:
    scaling = keras.layers.Normalization()
    scaling.adapt(x)
    layers = [
        keras.layers.Dense(16, "relu", dtype=dtype),
        keras.layers.BatchNormalization(dtype=dtype),
        keras.layers.Dense(2, "softmax", dtype=dtype),
    ]
    model = keras.Sequential([keras.Input((6,)), scaling, *layers])
    model.compile(keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy")
    model.fit(x, y, epochs=2, verbose=0)
    return model


def issue(folder: Path) -> None:
    keras.utils.set_random_seed(0)
    train_x, train_table, train_y = data(0)
    x, table, y = data(1)
    for dtype in ("float32", "mixed_float16", "mixed_bfloat16"):
        model = stock_model(train_x, train_y, dtype)
        kg.certify_holdout(model, x, y, threshold=0.4, rates=["auc"]).save(folder / dtype)
    model = kg.build_table_mlp(train_table, (8,), ["0", "1"], seed=0)
    model.fit(train_table, train_y, epochs=2, verbose=0)
    kg.certify_holdout(model, table, y).save(folder / "table")
    kg.train_compressed(table, y, progress=False).save(folder / "table_compressed")
    kg.train_replayable(model, table, y, epochs=3, progress=False).save(folder / "table_replayed")
    shape = kg.build_mlp(6, (8,), 2)
    drawn = kg.train_certified(shape, x, y, prior="data_free", epochs=20, draws=2, progress=False)
    drawn.save(folder / "data_free")


def verify(folder: Path) -> None:
    x, table, y = data(1)
    for path in sorted(folder.iterdir()):
        result = kg.verify(path, table if path.name.startswith("table") else x, y)
        if not result.recounted:
            sys.exit(f"{path} was not recounted: {result.headline}")
        print(
            f"{folder.name}/{path.name} verifies on {keras.backend.backend()} {keras.__version__}."
        )


if __name__ == "__main__":
    for name in sys.argv[2:]:
        {"issue": issue, "verify": verify}[sys.argv[1]](Path(name))
