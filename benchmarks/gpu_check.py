"""Check values on a GPU against float64, on either backend, then run the benchmarks."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
from keras import ops
from scipy.special import logsumexp, softmax

import keras_gibbs as kg
from keras_gibbs_ops import energy_logsumexp, linear_energy_logsumexp
from keras_gibbs_ops.backends import backend
from timing import describe_machine

DATA = kg.datasets.load("mnist_sample")
X, Y = DATA.x_test, DATA.y_test


def op_values_and_gradients():
    generator = np.random.default_rng(0)
    x, w, b = (
        generator.standard_normal(shape, np.float32) for shape in ((2601, 9), (9, 1001), 1001)
    )
    y, logits = generator.integers(1001, size=2601), x.astype(float) @ w + b
    d = softmax(logits, axis=1) - np.eye(1001)[y]
    expected = [
        np.sum(logsumexp(logits, axis=1) - logits[np.arange(2601), y]),
        d @ w.T,
        x.T @ d,
        d.sum(axis=0),
    ]
    for op in (linear_energy_logsumexp, lambda x, w, b, y: energy_logsumexp(x @ w + b, y)):
        with backend.full_precision():
            tensors = [ops.convert_to_tensor(part) for part in (x, w, b)]
            loss, _, gradients = backend.value_and_gradient(
                lambda t, op=op: (ops.sum(sum(op(*t, y))), ()), tensors
            )
        for got, exact in zip((loss, *gradients), expected, strict=True):
            np.testing.assert_allclose(got, exact, atol=1e-4 * np.abs(exact).max())


def logged_bound(policy="float32", tolerance=2e-3):
    """The tolerance allows for TF32, in which recent GPUs train by default."""
    keras.mixed_precision.set_global_policy(policy)
    model = kg.build_mlp((28, 28), (32,), 10, seed=0)
    keras.mixed_precision.set_global_policy("float32")
    logs = model.fit(X, Y, batch_size=50, epochs=3, verbose=0).history
    w1, b1, w2, b2 = model.get_weights()
    logits = np.maximum(X.reshape(-1, 784).astype(float) @ w1 + b1, 0) @ w2 + b2
    np.testing.assert_allclose(
        logs["energy_bound"][-1], -logits[np.arange(len(Y)), Y].mean(), rtol=tolerance
    )
    np.testing.assert_array_less(logs["train_error"][-1], 0.3)


def mixed_precision():
    logged_bound("mixed_float16", tolerance=1e-2)


def certificate_verified_on_the_cpu():
    model = kg.build_mlp((28, 28), (16,), 10, features="gradients")
    with tempfile.TemporaryDirectory() as folder:
        kg.train_certified(model, X, Y, prior="data_free", epochs=30, draws=8, progress=False).save(
            folder
        )
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": "-1", "JAX_PLATFORMS": "cpu"}
        command = [sys.executable, "-m", "keras_gibbs_cli", "verify", folder, "mnist_sample"]
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="run without a GPU")
    parser.add_argument("--no-benchmarks", action="store_true")
    arguments = parser.parse_args()
    if not (backend.accelerator() or arguments.cpu):
        sys.exit("No GPU is visible. Pass --cpu to run the same checks without one.")
    print(describe_machine())
    for check in (
        op_values_and_gradients,
        logged_bound,
        mixed_precision,
        certificate_verified_on_the_cpu,
    ):
        check()
        print("ok:", check.__name__.replace("_", " "))
    if not arguments.no_benchmarks:
        import runpy

        sys.argv[1:] = []
        for name in (
            "fused_ops.py",
            "training.py",
        ):  # in this process, which holds the GPU's memory
            runpy.run_path(str(Path(__file__).with_name(name)), run_name="__main__")
