"""The certificates of docs/certificate-results.md: python benchmarks/certificates.py ROW --out DIR."""

import argparse
import json
import time

import numpy as np

import keras_gibbs as kg
from timing import describe_machine

# About 40 settings of the features, the prior and the network were compared on these same training
# images. Early results suggested later settings, so every row pays for many more than that.
COMPARED = 2048


def shifted(x, generator):
    """Each image moved by up to one pixel each way."""
    padded, (height, width) = np.pad(x, ((0, 0), (1, 1), (1, 1))), x.shape[1:]
    moves = generator.integers(9, size=len(x))
    for move in range(9):
        top, left = divmod(move, 3)
        x[moves == move] = padded[moves == move, top : top + height, left : left + width]
    return x


# Data set, prior, hidden widths, features, and options of `train_certified`.
ROWS = {
    "mnist-gradients": ("mnist", "data_free", (64,), "gradients", {}),
    "mnist-pixels": ("mnist", "data_free", (100,), None, {}),
    "fashion-dct": ("fashion_mnist", "data_free", (64,), "dct", {}),
    "mnist-learned": (
        "mnist",
        "learned",
        (512,),
        ("gradients", "fine_gradients"),
        {"prior_fraction": 0.5, "epochs": 15, "augment": shifted},
    ),
    "fashion-learned": (
        "fashion_mnist",
        "learned",
        (512,),
        ("dct", "fine_gradients"),
        {"prior_fraction": 0.6, "epochs": 20},
    ),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("row", choices=ROWS)
    parser.add_argument("--out", required=True, help="a new folder for the certificate")
    arguments = parser.parse_args()
    name, prior, hidden, features, options = ROWS[arguments.row]
    data = kg.datasets.load(name)
    began = time.perf_counter()
    model = kg.build_mlp((28, 28), hidden, 10, features=features)
    cert = kg.train_certified(
        model, data.x_train, data.y_train, prior=prior, compared=COMPARED, **options
    )
    seconds = time.perf_counter() - began
    cert.save(arguments.out)
    on_test = kg.certify_holdout(cert.model, data.x_test, data.y_test)
    guarantees = {
        "error_bound": cert.error_bound,
        "stochastic": cert.stochastic.error_bound,
        "prior_holdout": cert.holdout_bound,
        "test_set_holdout": on_test.error_bound,
    }
    indicators = {"counted_error": cert.empirical_error, "test_error": on_test.empirical_error}
    run = {"row": arguments.row, "n": cert.n, "kl": cert.stochastic.kl, "seconds": round(seconds)}
    print(
        json.dumps(
            run
            | {"guarantees": guarantees, "indicators": indicators, "machine": describe_machine()}
        )
    )
