"""What an untrusted model may consist of, and how large it may be.

Keras's safe mode forbids what is known to be harmful, and that list differs between releases.
This one names what is allowed.
"""

import contextlib
import importlib
import math
import reprlib
import threading
from collections.abc import Iterator
from typing import Any
from unittest import mock

import keras
import numpy as np

# The most values that a layer may take or give for one row, which is a gigabyte in float32.
MAX_ROW_VALUES = 1 << 28

_ONE_TO_THREE_AXES = """
    AdaptiveAveragePooling{}D AdaptiveMaxPooling{}D AveragePooling{}D Conv{}D Conv{}DTranspose
    ConvLSTM{}D Cropping{}D DepthwiseConv{}D GlobalAveragePooling{}D GlobalMaxPooling{}D
    MaxPooling{}D SeparableConv{}D SpatialDropout{}D UpSampling{}D ZeroPadding{}D
"""
_OTHER_LAYERS = """
    Activation ActivityRegularization Add AdditiveAttention AlphaDropout Attention AugMix
    AutoContrast Average BatchNormalization Bidirectional CategoryEncoding CenterCrop Concatenate
    CutMix Dense Discretization Dot Dropout ELU EinsumDense Embedding Equalization Flatten GRU
    GRUCell GaussianDropout GaussianNoise GroupNormalization GroupQueryAttention
    GroupedQueryAttention HashedCrossing Hashing Identity InputLayer IntegerLookup LSTM LSTMCell
    LayerNormalization LeakyReLU Masking Maximum MelSpectrogram Minimum MixUp MultiHeadAttention
    Multiply Normalization PReLU Permute Pipeline RMSNormalization RNN RandAugment RandomBrightness
    RandomColorDegeneration RandomColorJitter RandomContrast RandomCrop RandomElasticTransform
    RandomErasing RandomFlip RandomGaussianBlur RandomGrayscale RandomHue RandomInvert
    RandomPerspective RandomPosterization RandomRotation RandomSaturation RandomSharpness
    RandomShear RandomTranslation RandomZoom ReLU RepeatVector Rescaling Reshape Resizing
    STFTSpectrogram SimpleRNN SimpleRNNCell Softmax Solarization SpectralNormalization
    StackedRNNCells StringLookup Subtract TextVectorization TimeDistributed UnitNormalization
"""
_CLASSES = {
    "keras.layers": {
        *_OTHER_LAYERS.split(),
        *(name.format(axes) for name in _ONE_TO_THREE_AXES.split() for axes in (1, 2, 3)),
    },
    "keras": {"DTypePolicy", "FloatDTypePolicy", "Initializer", "Sequential"},
    "keras.src.models.functional": {"Functional"},
    "keras.src.applications.convnext": {"LayerScale", "StochasticDepth"},
    "keras.src.applications.inception_resnet_v2": {"CustomScaleLayer"},
}
# Every class that one of these modules offers only holds numbers, or computes with them.
_HARMLESS_MODULES = {
    *(f"keras.{name}" for name in ("constraints", "dtype_policies", "initializers")),
    *(f"keras.{name}" for name in ("quantizers", "regularizers")),
    *(f"keras.src.ops.{name}" for name in ("core", "image", "linalg", "math", "nn", "numpy")),
    "keras.src.activations.activations",
}
_TENSOR = "__keras_tensor__"
_VALUES = {_TENSOR, "__bytes__", "__ellipsis__", "__slice__", "__tuple__"}
_ARRAYS = {"__numpy__", "__tensor__"}
_MAX_ITEM_BYTES = 1 << 10
_SHAPES = ("batch_shape", "input_shape", "shape")
_ONE_AT_A_TIME = threading.RLock()


def dicts_in(config: Any) -> Iterator[dict[str, Any]]:
    """Every dict in a config, at any depth. The caller may change each as it comes."""
    waiting = [config]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            yield value
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value


def tensors_in(config: Any) -> list[dict[str, Any]]:
    """The description of each symbolic tensor in a config."""
    return [each["config"] for each in dicts_in(config) if each.get("class_name") == _TENSOR]


def check_config(config: Any) -> None:
    """Raise a ValueError unless Keras can build this without running code or opening a file."""
    for entry in dicts_in(config):
        if isinstance(entry.get("class_name"), str) and not _is_allowed(entry):
            is_function = entry["class_name"] == "function"
            name = reprlib.repr(entry.get("config") if is_function else entry["class_name"])
            raise ValueError(
                f"it holds {name}, which is neither one of Keras's plain layers nor registered in "
                "this process with `keras.saving.register_keras_serializable`"
            )
        if isinstance(entry.get("vocabulary"), str):
            raise ValueError("a layer reads its vocabulary from another file")
        # Keras runs such a call at once, on values that no limit has been put on.
        if not all(tensors_in(call) for call in entry.get("inbound_nodes", ())):
            raise ValueError("a layer is called on constants alone")
        for key, value in entry.items():
            if key.endswith(_SHAPES) and isinstance(value, list):
                _check_row(value)


def _is_allowed(entry: dict[str, Any]) -> bool:
    name, module = entry["class_name"], entry.get("module")
    if name in _VALUES:
        return True
    if name in _ARRAYS:
        dtype = entry["config"]["dtype"]
        return dtype in ("bfloat16", "string") or np.dtype(dtype).itemsize <= _MAX_ITEM_BYTES
    registered = keras.saving.get_custom_objects()
    if name == "function":
        is_activation = module in ("builtins", "keras.activations") and _is_activation(entry)
        return is_activation or entry.get("config") in registered
    if entry.get("registered_name") in registered:
        return True
    if module in _HARMLESS_MODULES:
        return isinstance(getattr(importlib.import_module(module), name, None), type)
    return name in _CLASSES.get(str(module), ())


def _is_activation(entry: dict[str, Any]) -> bool:
    name = entry.get("config")
    return name in vars(keras.activations) and name not in ("deserialize", "get", "serialize")


def _check_row(shape: Any) -> None:
    sizes = [max(1, size) for size in shape if isinstance(size, int)]
    if math.prod(sizes) > MAX_ROW_VALUES:
        raise ValueError(
            f"a layer has the shape {reprlib.repr(tuple(shape))}, and the limit is "
            f"{MAX_ROW_VALUES:,} values a row"
        )


@contextlib.contextmanager
def within_limits(weights: int) -> Iterator[None]:
    """While this thread builds a model, refuse more than `weights` weights, or too wide a layer.

    The sizes follow from many settings, so they are taken where Keras is about to allocate.
    """
    thread = threading.get_ident()
    left = weights

    def counted(layer: Any, shape: Any = None, *args: Any, **kwargs: Any) -> Any:
        nonlocal left
        if threading.get_ident() == thread:
            left -= math.prod(abs(size) for size in shape or ())
            if left < 0:
                raise ValueError("its layers ask for more weights than it holds")
        return add_weight(layer, shape, *args, **kwargs)

    def measured(owner: type[keras.Operation]) -> Any:
        symbolic_call = owner.symbolic_call

        def call(operation: Any, *args: Any, **kwargs: Any) -> Any:
            outputs = symbolic_call(operation, *args, **kwargs)
            if threading.get_ident() == thread:
                for output in keras.tree.flatten(outputs):
                    _check_row(getattr(output, "shape", ()))
            return outputs

        return mock.patch.object(owner, "symbolic_call", call)

    with _ONE_AT_A_TIME, measured(keras.Layer), measured(keras.Operation):
        add_weight = keras.Layer.add_weight
        with mock.patch.object(keras.Layer, "add_weight", counted):
            yield
