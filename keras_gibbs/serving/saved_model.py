"""Writing a SavedModel with bound heads."""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_gibbs.layers.table import encoder_of
from keras_gibbs.networks.inputs import declared_inputs
from keras_gibbs.serving.input_names import input_names
from keras_gibbs_core import files

FORMAT_VERSION = 1
ASSETS = "assets.extra"
GRAPH = "saved_model.pb"
_ABOUT = "keras_gibbs.json"
_CHILD = "import sys; from keras_gibbs.serving import signatures; signatures.write_from_file(*sys.argv[1:])"


def export(
    model: keras.Model,
    path: files.PathLike,
    *,
    assets: Mapping[str, bytes] | None = None,
    overwrite: bool = False,
    **options: Any,
) -> None:
    """Export a Keras classifier, with `assets` in `assets.extra/` and options for `signatures.write`."""
    if isinstance(model, keras.Model) and not declared_inputs(model):
        raise ValueError(
            f"`{model.name}` has no keras.Input, so the shape of `x` is unknown. Export "
            "keras.Model(inputs, model(inputs)), with inputs = keras.Input(shape)."
        )
    path = Path(path)
    is_export = (path / GRAPH).exists()
    if is_export and not overwrite:
        raise FileExistsError(f"{path} holds an export already. Pass overwrite=True to replace it.")
    with files.atomic(path, overwrite=is_export) as folder:
        if keras.backend.backend() == "tensorflow":
            from keras_gibbs.serving import (
                signatures,  # not at the top: JAX must run without TensorFlow
            )

            signatures.write(model, folder, **options)
        else:
            _write_in_child(model, folder, options)
        about: dict[str, Any] = {
            "indicators": ["energy_bound", "elbo_bound"],
            "graph_sha256": _graph_hash(folder),
        }
        if encoder := encoder_of(model):
            about["columns"] = input_names(encoder.names)
        files.write_json(folder / ASSETS / _ABOUT, {"format_version": FORMAT_VERSION, **about})
        for name, content in (assets or {}).items():
            (folder / ASSETS / name).write_bytes(content)


def graph_is_unchanged(folder: Path) -> bool:
    about = files.read_json(folder / ASSETS / _ABOUT, newest=FORMAT_VERSION)
    return about.get("graph_sha256") == _graph_hash(folder)


def read_weights(folder: Path) -> list[np.ndarray]:
    """The stored weights. Loading the SavedModel would run its graph, which may be anyone's code."""
    import tensorflow as tf

    try:
        reader = tf.train.load_checkpoint(str(folder / "variables" / "variables"))
        count = sum(name.startswith("weights/") for name in reader.get_variable_to_shape_map())
        return [
            reader.get_tensor(f"weights/{index}/.ATTRIBUTES/VARIABLE_VALUE")
            for index in range(count)
        ]
    except (tf.errors.OpError, RuntimeError, IndexError) as error:
        raise ValueError(f"The variables of {folder} are damaged: {error}") from None


def _graph_hash(folder: Path) -> str:
    return hashlib.sha256((folder / GRAPH).read_bytes()).hexdigest()


def _write_in_child(model: keras.Model, folder: Path, options: dict[str, Any]) -> None:
    """Export from a TensorFlow process: JAX's own export is an XLA blob tied to a platform."""
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch) / "model.keras"
        model.save(source)
        # The child needs no GPU, and this process may hold all of its memory.
        environment = {**os.environ, "KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": "-1"}
        command = [sys.executable, "-c", _CHILD, str(source), str(folder), json.dumps(options)]
        child = subprocess.run(
            command, env=environment, capture_output=True, text=True, check=False
        )
    if child.returncode:
        raise RuntimeError(
            "Under JAX the export needs TensorFlow installed and a model without custom code. "
            f"TensorFlow said: {child.stderr[-800:]}"
        )
