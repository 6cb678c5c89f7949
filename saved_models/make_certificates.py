"""Made `certificates_v1`: python saved_models/make_certificates.py FOLDER."""

import sys
from pathlib import Path

import keras

import keras_gibbs as kg

folder, data = Path(sys.argv[1]), kg.datasets.load("mnist_sample")
x, y = data.x_test, data.y_test
small = kg.build_mlp((28, 28), (16,), 10, features="gradients")
kg.train_certified(small, x, y, prior="data_free").save(folder / "data_free")
small = kg.build_mlp((28, 28), (8,), 10, features=("dct", "fine_gradients", "pixels"))
kg.train_certified(small, x, y, prior="learned").save(folder / "learned")
trained = keras.saving.load_model(Path(__file__).with_name("mlp_v1") / "model.keras")
kg.certify_holdout(trained, x, y, per_class=True).save(folder / "holdout")
