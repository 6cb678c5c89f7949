"""Writing a SavedModel with bound heads."""

import dataclasses
import importlib.metadata
import math
import os
import subprocess
import sys
import tempfile
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import msgspec
import numpy as np

from keras_gibbs.layers.answers import Decision
from keras_gibbs.layers.table import encoder_of
from keras_gibbs.networks.archive import safe_copy
from keras_gibbs.networks.classifier import Classifier
from keras_gibbs.networks.heads import outputs_logits, own_predict
from keras_gibbs.networks.inputs import declared_inputs, input_keys
from keras_gibbs.networks.losses import refuse_estimate_of_label
from keras_gibbs.serving import model_file
from keras_gibbs.serving.input_names import input_names
from keras_gibbs.serving.trial import Trial
from keras_gibbs_core import files
from keras_gibbs_core.certificates.storage import ARRAYS, ASSETS, MODEL, RECORD
from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.predictors.rules import Largest, Rule
from keras_gibbs_core.records import Strict, file_hash
from keras_gibbs_core.samples.pixels import Scale
from keras_gibbs_ops.backends import backend

FORMAT_VERSION = 1
GRAPH = "saved_model.pb"
FINGERPRINT = "fingerprint.pb"
# The checkpoint's entry that maps each variable to its stored value.
OBJECTS = "_CHECKPOINTABLE_OBJECT_GRAPH"
# The status with which the process that exports for JAX passes on a `NotPortableError`.
REFUSED = 65
MAX_GRAPH_BYTES = 1 << 30
MAX_INDEX_BYTES = 4 << 20  # of the variables' names and shapes, which is about 50,000 of them
_ABOUT = "keras_gibbs.json"
_INDEX = "variables/variables.index"
_VALUES = "variables/variables.data-?????-of-?????"
_PARTS = (GRAPH, FINGERPRINT, _INDEX, _VALUES, f"{ASSETS}/{_ABOUT}")
# What an export holds if it does not list its files, as those of release 0.2.0 do not.
_UNLISTED = (
    *_PARTS,
    *(f"{ASSETS}/{name}" for name in (RECORD, ARRAYS, MODEL)),
)
_CHILD = "import sys; from keras_gibbs.serving import signatures; signatures.write_from_file(*sys.argv[1:])"


class NotPortableError(ValueError):
    """A stock CPU server could not run the model, or would give other answers than the certified ones."""


class ExportOptions(Strict, frozen=True):
    """All that decides an export's answers beside the model."""

    decision: Decision
    from_logits: bool | None
    pixels: Scale | None


def export(
    model: keras.Model,
    path: files.PathLike,
    *,
    assets: Mapping[str, bytes] | None = None,
    overwrite: bool = False,
    plan: Plan | None = None,
    from_logits: bool | None = None,
    pixels: Scale | None = None,
    trial: Trial | None = None,
) -> None:
    """Export a Keras classifier, with `assets` in `assets.extra/`.

    It answers by the rule of `plan`, and refuses images that are not on the scale `pixels`. A
    model from a certificate's `model.keras` already holds both.
    """
    if not isinstance(model, keras.Model):
        raise ValueError(f"Only a Keras model can be exported. Received: {type(model).__name__}.")
    if not declared_inputs(model):
        raise ValueError(
            f"`{model.name}` has no keras.Input, so the shape of `x` is unknown. Export "
            "keras.Model(inputs, model(inputs)), with inputs = keras.Input(shape)."
        )
    keys = input_keys(model)
    model, options = _with_options(model, plan, from_logits, pixels)
    if trial is not None and sorted(keys) == sorted(input_keys(model)):  # loading may sort a dict
        inputs = [trial.inputs[keys.index(key)] for key in input_keys(model)]
        trial = dataclasses.replace(trial, inputs=inputs)
    path = Path(path)
    is_export = (path / GRAPH).exists()
    if is_export and not overwrite:
        raise FileExistsError(f"{path} holds an export already. Pass overwrite=True to replace it.")
    with files.atomic(path, overwrite=is_export) as folder:
        if is_export:  # checked in here, since `atomic` refuses whatever appears from now on
            _refuse_other_files(path)
        if keras.backend.backend() == "tensorflow":
            # Not at the top, since JAX must run without TensorFlow.
            from keras_gibbs.serving import signatures

            signatures.write(model, folder, options, trial)
        else:
            _write_in_child(model, folder, options, trial)
        about: dict[str, Any] = {
            "indicators": ["energy_bound", "elbo_bound"],
            "graph_sha256": _graph_hash(folder),
            "rule": _rule(options.decision.rule, options.pixels),
            "written_by": _tools(),
            "files": [
                *_file_names(folder),
                *(f"{ASSETS}/{name}" for name in [_ABOUT, *(assets or {})]),
            ],
        }
        if encoder := encoder_of(model):
            about["columns"] = input_names(encoder.names)
        files.write_json(folder / ASSETS / _ABOUT, {"format_version": FORMAT_VERSION, **about})
        for name, content in (assets or {}).items():
            (folder / ASSETS / name).write_bytes(content)


def _with_options(
    model: keras.Model, plan: Plan | None, from_logits: bool | None, pixels: Scale | None
) -> tuple[keras.Model, ExportOptions]:
    decision = None
    if plan is not None:
        if own := own_predict(model):
            raise ValueError(
                f"`{model.name}` was counted through its own `{own[0]}`, which an export does not "
                "run, so it would give other answers. Move that code into a layer, and certify again."
            )
        if from_logits is None and outputs_logits(model) is None:
            raise ValueError(
                f"The last layer of `{model.name}` does not show what its outputs are. Certify it again "
                "with from_logits=False if they are probabilities, or True if they are logits."
            )
        # A verifier exports the model that a certificate's file gives, and compares the graphs.
        model = safe_copy(model) or model
    else:
        if not from_logits:
            refuse_estimate_of_label(model)
        decision, added_scale = model_file.added_rule(model)
        model, pixels = model_file.original_model(model), pixels or added_scale
    if decision is not None and from_logits is None and outputs_logits(model) is None:
        from_logits = decision.are_logits
    if keras.backend.backend() != "tensorflow":
        Classifier(model, from_logits)  # raises here, and not in the child process
    decision = decision or model_file.decision_of(model, plan, from_logits)
    return model, ExportOptions(decision, from_logits, pixels)


def graph_is_unchanged(folder: Path) -> bool:
    return _about(folder).get("graph_sha256") == _graph_hash(folder)


def declares(folder: Path, rule: Rule, pixels: Scale | None) -> bool:
    """Whether the export says that each of its endpoints applies this rule and this scale."""
    return _about(folder).get("rule", _rule(Largest(), None)) == _rule(rule, pixels)


def written_by(folder: Path) -> Any:
    """What the export says has written it. None for those of releases up to 0.2.0."""
    return _about(folder).get("written_by")


def own_files(folder: Path) -> set[Path]:
    """The files that are a part of the SavedModel in `folder`, and its empty folder of assets."""
    found = {path for name in (*_PARTS, "assets/*") for path in folder.glob(name) if path.is_file()}
    return found if any(folder.glob("assets/*")) else found | set(folder.glob("assets/"))


def _about(folder: Path) -> dict[str, Any]:
    return files.read_json(
        folder / ASSETS / _ABOUT, newest=FORMAT_VERSION, limits=files.RECORD_LIMITS
    )


def _tools() -> dict[str, Any]:
    """All that may change the graph of one model, except the TensorFlow version in it."""
    return {
        "keras_gibbs": importlib.metadata.version("keras-gibbs"),
        "keras": keras.version(),
        "backend": keras.backend.backend(),
        "floatx": keras.config.floatx(),
        "has_accelerator": bool(backend.accelerator()),
        "unicode": unicodedata.unidata_version,
    }


def _rule(rule: Rule, pixels: Scale | None) -> dict[str, Any]:
    return {**msgspec.to_builtins(rule), "pixels": pixels}


def variable_bytes(folder: Path) -> int:
    return _bytes_of(folder, _VALUES)


def is_far_larger(folder: Path, own: Path) -> bool:
    """Whether the graph or the assets are too large to be worth reading and comparing with `own`."""
    parts = (GRAPH, "assets/*")
    return any(_bytes_of(folder, part) > 4 * _bytes_of(own, part) + (1 << 20) for part in parts)


def _bytes_of(folder: Path, pattern: str) -> int:
    return sum(path.stat().st_size for path in folder.glob(pattern) if path.is_file())


def read_weights(folder: Path) -> list[np.ndarray]:
    """The stored weights, in the model's order."""
    variables = read_variables(folder)
    count = sum(name.startswith("weights/") for name in variables)
    names = [f"weights/{index}/.ATTRIBUTES/VARIABLE_VALUE" for index in range(count)]
    if not all(name in variables for name in names):
        raise ValueError(f"The variables of {folder} are damaged: a weight is missing.")
    return [variables[name] for name in names]


def read_variables(folder: Path) -> dict[str, Any]:
    """Each stored value. Loading the SavedModel would run its graph, which may be anyone's code."""
    import tensorflow as tf

    _checked_size(folder / _INDEX, MAX_INDEX_BYTES)
    stored = sum(_checked_size(path, files.MAX_UNPACKED_BYTES) for path in folder.glob(_VALUES))
    try:
        # Unlike `load_checkpoint`, this follows no file that names a checkpoint elsewhere.
        reader = tf.compat.v1.train.NewCheckpointReader(str(folder / "variables" / "variables"))
        shapes, dtypes = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
        numbers = [name for name in shapes if name != OBJECTS or shapes[name]]
        if not all(dtypes[name].is_numeric or dtypes[name].is_bool for name in numbers):
            raise ValueError("they are not all numbers.")
        declared = sum(math.prod(shapes[name]) * dtypes[name].size for name in numbers)
        if declared > stored:
            raise ValueError(f"they declare {declared:,} bytes, and {stored:,} are stored.")
        return {name: reader.get_tensor(name) for name in shapes}
    except (tf.errors.OpError, RuntimeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"The variables of {folder} are damaged: {error}") from None


def _graph_hash(folder: Path) -> str:
    _checked_size(folder / GRAPH, MAX_GRAPH_BYTES)
    return file_hash(folder / GRAPH)


def _checked_size(path: Path, limit: int) -> int:
    if not path.is_file():  # a pipe or a device may never end
        raise ValueError(f"{path} is missing, or is not a regular file.")
    if (size := path.stat().st_size) > limit:
        raise ValueError(f"{path} has {size:,} bytes, and the limit is {limit:,}.")
    return size


def _file_names(folder: Path) -> list[str]:
    paths = [path for entry in files.entries(folder) for path in [entry, *entry.rglob("*")]]
    found = [path for path in paths if path.is_symlink() or not path.is_dir()]
    return sorted(path.relative_to(folder).as_posix() for path in found)


def _refuse_other_files(folder: Path) -> None:
    """Raise if replacing the export in `folder` would delete a file that it did not write."""
    own = _about(folder).get("files") if (folder / ASSETS / _ABOUT).exists() else None
    if not isinstance(own, list):
        own = [
            path.relative_to(folder).as_posix() for name in _UNLISTED for path in folder.glob(name)
        ]
    if others := [name for name in _file_names(folder) if name not in own]:
        raise FileExistsError(
            f"{folder} holds {others[0]!r}, which the export there did not write. Move it, or "
            "choose another path."
        )


def _write_in_child(
    model: keras.Model, folder: Path, options: ExportOptions, trial: Trial | None
) -> None:
    """Export from a TensorFlow process: JAX's own export is an XLA blob tied to a platform."""
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch) / "model.keras"
        model.save(source)
        # The child needs no GPU, and this process may hold all of its memory.
        environment = {**os.environ, "KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": "-1"}
        settings = Path(scratch) / "options.json"
        settings.write_bytes(msgspec.json.encode(options))
        command = [sys.executable, "-c", _CHILD, str(source), str(folder), str(settings)]
        if trial is not None:
            command.append(str(Path(scratch) / "trial.npz"))
            trial.save(Path(command[-1]))
        child = subprocess.run(
            command, env=environment, capture_output=True, text=True, check=False
        )
    if child.returncode == REFUSED:
        raise NotPortableError(child.stdout.splitlines()[-1])
    if child.returncode:
        raise RuntimeError(
            "Under JAX the export needs TensorFlow installed and a model without custom code. "
            f"TensorFlow said: {child.stderr[-800:]}"
        )
