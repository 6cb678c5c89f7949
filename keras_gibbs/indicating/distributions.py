"""The Gibbs distributions of a model's layers."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import pandas as pd
from keras import ops

from keras_gibbs.layers.dense import GIBBS_KEYS, distribution, distribution_of_scores, two_logits
from keras_gibbs.networks import rows, streams
from keras_gibbs.networks.classifier import classifier_of
from keras_gibbs.networks.graph import describe, named_layers
from keras_gibbs.networks.inputs import Examples, arranged, model_inputs
from keras_gibbs.networks.kinds import activation_of
from keras_gibbs.networks.network import Network
from keras_gibbs_core.bounds import checks
from keras_gibbs_ops.backends import Tensor

MOST_CLASSES = 20
MOST_UNITS = 64
_CALL = "/call_"

LayerNames = str | Sequence[str] | None


def gibbs(
    model: keras.Model, x: Any, layers: LayerNames = None
) -> dict[str, dict[str, np.ndarray]]:
    """Return the Gibbs distributions of any Keras model's layers, in inference mode.

    A layer with activations f has the energies −f, the log-partition ln Σ exp f and the
    probabilities softmax(f), over its last axis (Lan, Guo and Barner 2020, Eq 6). For a softmax
    layer f is the logits from before the activation, and a single unit with logit z has the two
    outcomes (−z/2, z/2).

    Args:
        model: a Sequential, functional or subclassed model.
        x: what the model takes: an array, a list or dict of arrays, or a finite dataset.
        layers: names of layers, nested ones as "outer/inner". By default every dense layer.

    Returns:
        For each layer, a dict of `activations`, `probabilities`, `energies` and `log_partition`,
        each with a row for each example. A layer that is called again adds "name/call_2" and so on.
        Where the model pads its batches to different lengths, NaN fills the shorter ones.

    Raises:
        ValueError: if `x` does not fit the model, or a name is not that of a layer with one output.

    Examples:
        >>> model = keras.Sequential(
        ...     [keras.Input((5, 5, 1)), keras.layers.Conv2D(4, 3, name="edges")]
        ... )
        >>> gibbs(model, np.zeros((2, 5, 5, 1)), "edges")["edges"]["probabilities"][0, 0, 0].round(4)
        array([0.25, 0.25, 0.25, 0.25], dtype=float32)
    """
    network = classifier_of(model) if hasattr(model, "_gibbs") else Network(model)
    read = Distributions.of(model, layers)

    def unlabelled(features: Any, _: Any = None) -> Examples:
        checked = model_inputs(model, features)
        return Examples(checked, np.zeros(rows.row_count(checked), np.int32))

    blocks = streams.Blocks(x, unlabelled) if streams.is_dataset(x) else [unlabelled(x)]
    chunks = [chunk for block in blocks for chunk in network.map(read, block)]
    return {
        name: {key: _joined([chunk[name][key] for chunk in chunks]) for key in GIBBS_KEYS}
        for name in read.in_order(chunks[0])
    }


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    shapes = {part.shape[1:] for part in parts}
    if len(shapes) == 1:
        return np.concatenate(parts)
    longest = np.max(list(shapes), axis=0)
    padded = []
    for part in parts:
        widths = [(0, 0), *((0, missing) for missing in longest - part.shape[1:])]
        padded.append(np.pad(part.astype(np.float32), widths, constant_values=np.nan))
    return np.concatenate(padded)


@dataclasses.dataclass(frozen=True)
class Distributions:
    """A function for `Network.map`, from a batch to `{layer name: its Gibbs dict}`.

    Attributes:
        names: the paths of the layers.
        are_required: whether it is an error that the model does not call one of them.
    """

    names: tuple[str, ...]
    are_required: bool

    @classmethod
    def of(cls, model: keras.Model, layers: LayerNames = None) -> "Distributions":
        """For the named layers, or for all dense ones."""
        named = named_layers(model)
        if layers is None:
            dense = [name for name, layer in named.items() if isinstance(layer, keras.layers.Dense)]
            return cls(tuple(dense), are_required=False)
        names = (layers,) if isinstance(layers, str) else tuple(dict.fromkeys(layers))
        for name in names:
            checks.one_of(name, tuple(named), "layer")
        return cls(names, are_required=True)

    def __call__(self, network: Network, x: Any, y: Any = None) -> dict[str, dict[str, Tensor]]:
        named = named_layers(network.model)
        # Recording the model's own call reaches nested, shared and subclassed layers alike.
        with contextlib.ExitStack() as stack:
            calls = {name: stack.enter_context(_recording(named[name])) for name in self.names}
            network.model(arranged(network.model, x), training=False)
        result = {}
        for name, recorded in calls.items():
            if self.are_required and not recorded:
                raise ValueError(f"The model does not call {describe(named[name])} at inference.")
            for count, (inputs, outputs) in enumerate(recorded, 1):
                key = name if count == 1 else f"{name}{_CALL}{count}"
                result[key] = _distribution(named[name], inputs, outputs)
        return result

    def in_order(self, keys: Iterable[str]) -> list[str]:
        """The keys of a result in the order of `names`, which a compiled call does not keep."""
        return [
            key
            for name in self.names
            for key in sorted(keys, key=lambda key: (len(key), key))
            if key == name or (key not in self.names and key.startswith(name + _CALL))
        ]


@contextlib.contextmanager
def _recording(layer: keras.Layer) -> Iterator[list[tuple[Any, Any]]]:
    """Collect the first argument and the result of each call of the layer."""
    method = "quantized_call" if layer.quantization_mode else "call"
    forward: Callable[..., Any] = getattr(layer, method)
    own = vars(layer).get(method)
    calls: list[tuple[Any, Any]] = []

    def record(*args: Any, **kwargs: Any) -> Any:
        outputs = forward(*args, **kwargs)
        calls.append((args[0] if args else kwargs.get("inputs"), outputs))
        return outputs

    vars(layer)[method] = record
    try:
        yield calls
    finally:
        del vars(layer)[method]
        if own is not None:
            vars(layer)[method] = own


def _distribution(layer: keras.Layer, inputs: Any, outputs: Any) -> dict[str, Tensor]:
    if _is_single_logit(layer):
        return distribution_of_scores(outputs, two_logits(outputs))
    if isinstance(layer, keras.layers.Dense):
        # A GibbsDense that was called with `return_gibbs=True` has done the work.
        return outputs if isinstance(outputs, dict) else distribution(layer, inputs, outputs)
    if not ops.is_tensor(outputs) or len(outputs.shape) < 2:
        raise ValueError(f"{describe(layer)} does not give one array with an axis of units.")
    is_softmax = activation_of(layer) is keras.activations.softmax
    return distribution_of_scores(outputs, inputs if is_softmax else outputs)


def _is_single_logit(layer: keras.Layer) -> bool:
    """Whether this is `Dense(1)`, the head of a binary model whose sigmoid comes later."""
    is_dense = type(layer) is keras.layers.Dense
    return is_dense and layer.units == 1 and layer.activation is keras.activations.linear


def mean_probabilities(
    network: Network, source: Iterable[Examples], layers: LayerNames = None
) -> dict[str, pd.DataFrame]:
    """For each layer, its likeliest units' mean Gibbs probability in the commonest classes.

    Classes are the rows and units the columns. A layer with positions is averaged over them too.
    """
    read = Distributions.of(network.model, layers)
    by_row = _MeanOverPositions(read)
    counts = pd.Series(dtype=float)
    totals: dict[str, pd.DataFrame] = {}
    for block in source if read.names else ():
        for probabilities, y in network.map(by_row, block):
            counts = counts.add(pd.Series(y).value_counts(), fill_value=0)
            for name in read.in_order(probabilities):
                sums = pd.DataFrame(probabilities[name], dtype=float).groupby(y).sum()
                totals[name] = sums.add(totals[name], fill_value=0) if name in totals else sums
    shown = sorted(map(int, counts.sort_index().nlargest(MOST_CLASSES).index))
    means = {name: total.loc[shown].div(counts[shown], axis=0) for name, total in totals.items()}
    return {
        name: frame[sorted(frame.max().nlargest(MOST_UNITS).index)] for name, frame in means.items()
    }


@dataclasses.dataclass(frozen=True)
class _MeanOverPositions:
    read: Distributions

    def __call__(self, network: Network, x: Any, y: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        means = {}
        for name, parts in self.read(network, x).items():
            values = parts["probabilities"]
            positions = tuple(range(1, len(values.shape) - 1))
            means[name] = ops.mean(values, axis=positions) if positions else values
        return means, y
