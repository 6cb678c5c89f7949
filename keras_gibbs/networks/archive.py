"""Writing a model as a `.keras` file that can be shared, and safely reading an untrusted one."""

import dataclasses
import io
import json
import re
import reprlib
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np
import pandas as pd

from keras_gibbs.layers.dense import is_users_code
from keras_gibbs.networks import allowed, losses
from keras_gibbs.networks.graph import all_layers, computed_types
from keras_gibbs_core import files
from keras_gibbs_core.predictors import outputs
from keras_gibbs_core.records import array_hash
from keras_gibbs_ops.backends import backend

_FRAMEWORKS = ("keras.", "tensorflow.", "jax")
_CONFIG = "config.json"
_WEIGHTS = "model.weights.h5"
_MEMBER = re.compile(r"config\.json|metadata\.json|model\.weights\.h5|assets(/\w[\w.-]*)*/?")
# Keras does not compress. These leave room for a file that someone has packed again.
_MAX_EXPANSION = 4
_SPARE_BYTES = 16 << 20
_SPARE_WEIGHTS = 1 << 20
_CONFIG_LIMITS = files.JsonLimits(depth=200)  # each model inside another adds three levels
# Arguments that Keras 3.13 does not know, with the value at which they change nothing.
_NEWER_ARGUMENTS = {
    "calibration_batch_size": 8,
    "initial": None,
    "input_axes": None,
    "is_stable": True,
    "oov_method": "floormod",
    "output_axes": None,
    "renorm": False,
    "renorm_clipping": None,
    "renorm_momentum": 0.99,
    "salt": None,
    "sliding_window": None,
    "use_gate": False,
}


@dataclasses.dataclass(frozen=True)
class Archive:
    """The content of a `.keras` file: its config, and the bytes of each other member.

    `loss` is the config of the outermost loss, which is never built.
    """

    config: dict[str, Any]
    members: dict[str, bytes]
    loss: Any = None

    @classmethod
    def read(cls, path: Path) -> "Archive":
        """Read a file whose size has been checked, without its settings for training."""
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                if not _MEMBER.fullmatch(member.filename):
                    raise ValueError(f"it holds the file {reprlib.repr(member.filename)}")
            if archive.getinfo(_CONFIG).file_size > files.MAX_JSON_BYTES:
                raise ValueError(f"its {_CONFIG} has more than {files.MAX_JSON_BYTES:,} bytes")
            members = {name: archive.read(name) for name in archive.namelist()}
        files.check_json(members[_CONFIG], f"its {_CONFIG}", _CONFIG_LIMITS)
        config = json.loads(members.pop(_CONFIG))
        loss = None
        for entry in allowed.dicts_in(config):
            if "class_name" in entry:
                training = entry.pop("compile_config", None)
                if loss is None and isinstance(training, dict):
                    loss = training.get("loss")
                _drop_newer_arguments(entry)
        return cls(config, members, loss)

    @classmethod
    def of(cls, model: keras.Model) -> "Archive":
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch) / "model.keras"
            keras.saving.save_model(model, path)
            return cls.read(path)

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            config = json.dumps(self.config).encode()
            for name, content in {_CONFIG: config, **self.members}.items():
                archive.writestr(zipfile.ZipInfo(name), content)
        return buffer.getvalue()

    def computation(self) -> tuple[Any, dict[str, bytes]]:
        """All that decides the model's outputs beside its weights, in a form that can be compared."""
        config = json.loads(json.dumps(self.config))
        for entry in allowed.dicts_in(config):
            if "output_layers" in entry:
                _number_layers(entry)
            if "class_name" in entry:
                _drop_incidentals(entry)
        return config, {name: data for name, data in self.members.items() if "/" in name}

    def load(self) -> keras.Model:
        """Check the content, and give Keras a file of nothing but what was checked."""
        allowed.check_config(self.config)
        weights = self.members[_WEIGHTS]
        _check_weights(weights)
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch) / "model.keras"
            path.write_bytes(self.to_bytes())
            # A stored weight takes half a byte at least.
            with allowed.within_limits(2 * len(weights) + _SPARE_WEIGHTS):
                model = keras.saving.load_model(path, compile=False, safe_mode=True)
        if not isinstance(model, keras.Model):
            raise ValueError("it holds no model")
        return model


def load_model(path: files.PathLike) -> keras.Model:
    """Load a `.keras` file, uncompiled. No code is run from it, and no other file is read.

    It may hold Keras's plain layers, and classes that this process has registered.

    Raises:
        ValueError: if the file is damaged, holds anything else, or asks for more memory than its
            size justifies.
    """
    path = Path(path)
    if path.suffix != ".keras":
        raise ValueError(
            f"Expected a .keras file, the only kind that loads safely. Received: {path}."
        )
    limit = min(files.MAX_UNPACKED_BYTES, _MAX_EXPANSION * path.stat().st_size + _SPARE_BYTES)
    files.check_archive(path, max_bytes=limit)
    try:
        archive = Archive.read(path)
        model = archive.load()
        losses.keep_stored(model, archive.loss)
        return model
    except Exception as error:  # Keras and HDF5 raise every kind for a malformed file
        raise ValueError(f"{path} cannot be loaded safely: {_cause(error)}.") from None


def safe_copy(model: keras.Model) -> keras.Model | None:
    """What `load_model` gives for the model's file. None if that fails, or is another model.

    The copy has no optimizer, whose state would leak information on the last training rows.
    """
    try:
        copy = Archive.of(model).load()
    except Exception:  # saving and loading run the user's own layers, which may raise anything
        return None
    is_same = weights_hash(copy) == weights_hash(model) and _words(copy) == _words(model)
    return copy if is_same and _is_whole(copy, model) else None


def model_bytes(model: keras.Model) -> bytes | None:
    """The model as a `.keras` file without an optimizer. None if that would not load again."""
    copy = safe_copy(model)
    return None if copy is None else Archive.of(copy).to_bytes()


def weights_hash(model: keras.Model) -> str:
    """A hash that is the same on each backend, though JAX has int32 where TensorFlow has int64."""
    return array_hash(*_recast(model.get_weights(), np.int32, np.int64))


def weights_hashes(model: keras.Model) -> tuple[str, ...]:
    """`weights_hash`, and then what releases up to 0.2.0 gave for these weights on any backend."""
    return hashes_of(model.get_weights())


def hashes_of(weights: list[np.ndarray]) -> tuple[str, ...]:
    hashes = [array_hash(*_recast(weights, np.int32, np.int64))]
    if any(weight.dtype in (np.int32, np.int64) for weight in weights):
        hashes += [array_hash(*weights), array_hash(*_recast(weights, np.int64, np.int32))]
    return tuple(dict.fromkeys(hashes))


def tolerance_of(model: keras.Model) -> float:
    """How far another machine may move the outputs, as a share of the largest logit.

    The coarsest layer decides. A quantized one rounds its inputs to about as few bits as bfloat16.
    """
    quantized = ["bfloat16" for layer in all_layers(model) or [model] if layer.quantization_mode]
    return max(map(outputs.tolerance_of, [*computed_types(model), *quantized]))


def _words(model: keras.Model) -> list[list[str]]:
    """Keras stores a vocabulary as lines, and so splits a word that holds any kind of line break."""
    lookups = [layer for layer in model._flatten_layers() if hasattr(layer, "get_vocabulary")]
    return [list(map(str, layer.get_vocabulary())) for layer in lookups]


def _is_whole(copy: keras.Model, model: keras.Model) -> bool:
    """Whether the user's own layers came back with their settings, which a config may leave out."""
    found, expected = _own_layers(copy), _own_layers(model)
    if list(map(type, found)) != list(map(type, expected)):
        return False
    inherited = {*vars(keras.Model()), "name"}
    return all(
        _plain(value) == _plain(getattr(original, name, None))
        for layer, original in zip(found, expected, strict=True)
        for name, value in vars(layer).items()
        if name not in inherited and not name.startswith("_self_")
    )


def _own_layers(model: keras.Model) -> list[keras.Layer]:
    return [layer for layer in model._flatten_layers() if is_users_code(type(layer))]


def _is_array(value: Any) -> bool:
    is_constant = keras.ops.is_tensor(value) and not isinstance(value, keras.Variable)
    return isinstance(value, np.ndarray | np.generic) or (
        is_constant and backend.is_concrete(value)
    )


def _plain(value: Any) -> Any:
    """Numbers and text as they are, a function by its name, and a plain object by its attributes."""
    if isinstance(value, pd.Series | pd.DataFrame):
        return value.to_json()
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if _is_array(value):
        return np.asarray(value).tolist()
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, dict):  # a saved config has only text for keys
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, float | int | str):
        return repr(value) if value != value else value
    if (
        hasattr(value, "__name__")
        or type(value).__module__.startswith(_FRAMEWORKS)
        or isinstance(value, keras.Layer)
    ):
        return getattr(value, "__name__", None)
    held = getattr(value, "__dict__", {}).items()
    return {
        name: _plain(each)
        for name, each in held
        if not hasattr(each, "__dict__") or _is_array(each)
    }


def _recast(weights: list[np.ndarray], old: type, new: type) -> list[np.ndarray]:
    return [weight.astype(new) if weight.dtype == old else weight for weight in weights]


def _drop_newer_arguments(entry: dict[str, Any]) -> None:
    arguments = entry.get("config")
    if str(entry.get("module")).startswith("keras.") and isinstance(arguments, dict):
        for name, value in _NEWER_ARGUMENTS.items():
            if name in arguments and arguments[name] == value:
                del arguments[name]


def _number_layers(graph: dict[str, Any]) -> None:
    """Refer to a functional model's layers by their places, and not by their names."""
    places = {layer.pop("name"): place for place, layer in enumerate(graph["layers"])}
    for tensor in allowed.tensors_in([layer["inbound_nodes"] for layer in graph["layers"]]):
        name, *position = tensor["keras_history"]
        tensor.clear()
        tensor["source"] = [places[name], *position]
    for ends in ("input_layers", "output_layers"):
        graph[ends] = keras.tree.map_structure(lambda part: places.get(part, part), graph[ends])


def _drop_incidentals(entry: dict[str, Any]) -> None:
    for name in ("build_config", "shared_object_id"):
        entry.pop(name, None)
    arguments = entry.get("config")
    # The name of an input says which array it gets, and that of a policy which type is used.
    if isinstance(arguments, dict) and not re.search("InputLayer|Policy", str(entry["class_name"])):
        for name in list(arguments):
            if name in ("name", "seed") or name.endswith("_initializer"):
                del arguments[name]
        arguments.get("keras_gibbs", {}).pop("seed", None)


def _check_weights(content: bytes) -> None:
    """HDF5 can point at other files, and declare arrays of any size that it does not hold."""
    declared = 0
    with h5py.File(io.BytesIO(content), "r") as file:
        waiting, met = [file["/"]], set()
        while waiting:
            item = waiting.pop()
            if item in met:
                raise ValueError("its weights have a part in two places")
            met.add(item)
            if isinstance(item, h5py.Group):
                links = [item.get(name, getlink=True) for name in item]
                if not all(isinstance(link, h5py.HardLink) for link in links):
                    raise ValueError("its weights hold a link")
                waiting += item.values()
            elif item.is_virtual or item.external or item.chunks:
                raise ValueError("its weights are compressed, or are kept in another file")
            else:
                declared += item.nbytes
    if declared > len(content):
        raise ValueError(f"its weights declare {declared:,} bytes, and {len(content):,} are stored")


def _cause(error: BaseException) -> str:
    """The first line of the innermost error, since Keras wraps each in a copy of the config."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[0][:300].rstrip(".")
