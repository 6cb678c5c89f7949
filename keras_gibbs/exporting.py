"""Writing a SavedModel with bound heads, made of plain TensorFlow ops."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import keras

from keras_gibbs import files
from keras_gibbs.bounds.indicators import DELTA, elbo_terms
from keras_gibbs.evaluation.classifier import Classifier
from keras_gibbs.evaluation.distributions import gibbs_function
from keras_gibbs.layers.dense import GibbsDense
from keras_gibbs_ops import energy_logsumexp

FORMAT_VERSION = 1
ASSETS = "assets.extra"
_CHILD = "import sys; from keras_gibbs import exporting; exporting.write_from_file(*sys.argv[1:])"


def export(
    model: keras.Model,
    path: files.PathLike,
    *,
    assets: Mapping[str, bytes] | None = None,
    overwrite: bool = False,
) -> None:
    """Export a Keras classifier, with `assets` as files in `assets.extra/`."""
    path = Path(path)
    is_export = (path / "saved_model.pb").exists()
    if is_export and not overwrite:
        raise FileExistsError(f"{path} holds an export already. Pass overwrite=True to replace it.")
    with files.atomic(path, overwrite=is_export) as folder:
        if keras.backend.backend() == "tensorflow":
            _write(model, folder)
        else:
            _write_in_child(model, folder)
        about = {"format_version": FORMAT_VERSION, "indicators": ["energy_bound", "elbo_bound"]}
        files.write_json(folder / ASSETS / "keras_gibbs.json", about)
        for name, content in (assets or {}).items():
            (folder / ASSETS / name).write_bytes(content)


def write_from_file(source: str, folder: str) -> None:
    _write(keras.saving.load_model(source, compile=False), Path(folder))


def _write_in_child(model: keras.Model, folder: Path) -> None:
    """Export from a TensorFlow process: JAX's own export is an XLA blob tied to a platform."""
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch) / "model.keras"
        model.save(source)
        # The child needs no GPU, and this process may hold all of its memory.
        environment = {**os.environ, "KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": "-1"}
        command = [sys.executable, "-c", _CHILD, str(source), str(folder)]
        child = subprocess.run(
            command, env=environment, capture_output=True, text=True, check=False
        )
    if child.returncode:
        raise RuntimeError(
            "Under JAX the export needs TensorFlow installed and a model without custom code. "
            f"TensorFlow said: {child.stderr[-800:]}"
        )


def _write(model: keras.Model, folder: Path) -> None:
    import tensorflow as tf  # not at the top: the JAX backend must run without it

    classifier = Classifier(model)
    spec = tf.TensorSpec((None, *model.inputs[0].shape[1:]), classifier.dtype, name="x")
    labels = tf.TensorSpec((None,), tf.int64, name="y")

    def serving_default(x: Any) -> dict[str, Any]:
        logits = classifier.logits(x)
        return {
            "logits": logits,
            "probabilities": tf.nn.softmax(logits),
            "class_id": tf.argmax(logits, 1),
        }

    def bound(x: Any, y: Any) -> dict[str, Any]:
        logits = classifier.logits(x)
        message = "`x` and `y` must have the same number of rows."
        with tf.control_dependencies(
            [tf.debugging.assert_equal(tf.shape(logits)[0], tf.size(y), message)]
        ):
            energy, log_partition = energy_logsumexp(logits, tf.identity(y))
        energies, n = tf.cast(energy, tf.float64), tf.cast(tf.size(y), tf.float64)
        loss = tf.reduce_mean(energies + tf.cast(log_partition, tf.float64))
        evidence, factor = elbo_terms(logits.shape[1])
        elbo_bound = factor * (
            1 - tf.constant(DELTA, tf.float64) ** (1 / n) * evidence * tf.exp(-loss)
        )
        return {
            "energy": energy,
            "log_partition": log_partition,
            "energy_bound": tf.cast(tf.reduce_mean(energies), tf.float32),
            "elbo_bound": tf.cast(elbo_bound, tf.float32),
        }

    def traced(function: Callable[..., Any], *more: Any) -> Any:
        return tf.function(function, input_signature=[spec, *more], autograph=False)

    signatures = {"serving_default": traced(serving_default), "bound": traced(bound, labels)}
    if any(isinstance(layer, GibbsDense) for layer in model.layers):
        distributions = gibbs_function(model)
        signatures["gibbs"] = traced(
            lambda x: {
                f"{name}_{key}": values[key]
                for name, values in distributions(x).items()
                for key in ("probabilities", "energies")
            }
        )
    module = tf.Module()
    module.weights = [variable.value for variable in model.variables]
    module.serve = traced(lambda x: classifier.logits(x))
    tf.saved_model.save(module, str(folder), signatures=signatures)
