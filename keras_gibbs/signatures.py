"""The signatures of an export, in plain TensorFlow ops. Needs the TensorFlow backend."""

import json
import keyword
import math
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from keras_gibbs.bounds.indicators import DELTA, elbo_terms
from keras_gibbs.datasets.tables.options import key
from keras_gibbs.evaluation.classifier import Classifier
from keras_gibbs.evaluation.distributions import dense_layers, gibbs_function
from keras_gibbs.layers.table import UNKNOWN, TableEncoder, encoder_of
from keras_gibbs_ops import energy_logsumexp


def write_from_file(source: str, folder: str, options: str) -> None:
    write(keras.saving.load_model(source, compile=False), Path(folder), **json.loads(options))


def write(
    model: keras.Model,
    folder: Path,
    *,
    from_logits: bool | None = None,
    threshold: float | None = None,
) -> None:
    """With `threshold`, `class_id` is 1 where the probability of class 1 is above it."""
    if not getattr(model, "inputs", None):
        raise ValueError(f"`{model.name}` has no keras.Input, so the shape of `x` is unknown.")
    classifier, encoder, module = Classifier(model, from_logits), encoder_of(model), tf.Module()
    module.weights = [variable.value for variable in model.weights]
    if encoder is None:
        specs = [tf.TensorSpec((None, *model.inputs[0].shape[1:]), classifier.dtype, name="x")]
        features: Callable[..., Any] = tf.identity
    else:
        specs, features = _table_inputs(encoder, module)

    def serving_default(*inputs: Any) -> dict[str, Any]:
        logits = classifier.logits(features(*inputs))
        if threshold is None:
            chosen = tf.argmax(logits, 1)
        else:
            chosen = tf.cast(
                logits[:, 1] - logits[:, 0] > math.log(threshold / (1 - threshold)), tf.int64
            )
        outputs = {"logits": logits, "probabilities": tf.nn.softmax(logits), "class_id": chosen}
        return outputs | ({"class_name": tf.gather(encoder.class_names, chosen)} if encoder else {})

    def gibbs(*inputs: Any) -> dict[str, Any]:
        layers = gibbs_function(model)(features(*inputs))
        return {
            f"{name}_{part}": layers[name][part]
            for name in layers
            for part in ("probabilities", "energies")
        }

    def bound(*inputs: Any) -> dict[str, Any]:
        return _bound(classifier.logits(features(*inputs[:-1])), inputs[-1])

    def traced(function: Callable[..., Any], *more: Any) -> Any:
        return tf.function(function, input_signature=[*specs, *more], autograph=False)

    labels = tf.TensorSpec((None,), tf.int64, name="y")
    signatures = {"serving_default": traced(serving_default), "bound": traced(bound, labels)}
    if dense_layers(model):
        signatures["gibbs"] = traced(gibbs)
    module.serve = traced(lambda *inputs: classifier.logits(features(*inputs)))
    tf.saved_model.save(module, str(folder), signatures=signatures)


def _bound(logits: Any, y: Any) -> dict[str, Any]:
    message = "`x` and `y` must have the same number of rows."
    with tf.control_dependencies(
        [tf.debugging.assert_equal(tf.shape(logits)[0], tf.size(y), message)]
    ):
        energy, log_partition = energy_logsumexp(logits, tf.identity(y))
    energies, n = tf.cast(energy, tf.float64), tf.cast(tf.size(y), tf.float64)
    loss = tf.reduce_mean(energies + tf.cast(log_partition, tf.float64))
    evidence, factor = elbo_terms(logits.shape[1])
    elbo_bound = factor * (1 - tf.constant(DELTA, tf.float64) ** (1 / n) * evidence * tf.exp(-loss))
    return {
        "energy": energy,
        "log_partition": log_partition,
        "energy_bound": tf.cast(tf.reduce_mean(energies), tf.float32),
        "elbo_bound": tf.cast(elbo_bound, tf.float32),
    }


def _table_inputs(encoder: TableEncoder, module: Any) -> tuple[list[Any], Callable[..., Any]]:
    """One input a column, and `TableEncoder.to_matrix` in TensorFlow ops."""
    specs, tables, taken = [], {}, {"y", "self"}
    for index, (name, is_category) in enumerate(encoder.is_category.items()):
        specs.append(
            tf.TensorSpec(
                (None,), tf.string if is_category else tf.float32, name=_input_name(name, taken)
            )
        )
        if is_category:
            codes = encoder.codes(index)
            pairs = tf.lookup.KeyValueTensorInitializer(
                list(codes), tf.constant(list(codes.values()), tf.int64)
            )
            tables[index] = tf.lookup.StaticHashTable(pairs, UNKNOWN)
    module.vocabularies = list(tables.values())

    def to_matrix(*columns: Any) -> Any:
        coded = [
            tables[index].lookup(tf.strings.lower(tf.strings.strip(column)))
            if index in tables
            else column
            for index, column in enumerate(columns)
        ]
        return tf.stack([tf.cast(column, tf.float32) for column in coded], axis=1)

    return specs, to_matrix


def _input_name(column: str, taken: set[str]) -> str:
    """A header as a name that TensorFlow accepts: "Größe (m²)" becomes `grosse_m2`."""
    letters = unicodedata.normalize("NFKD", key(column)).encode("ascii", "ignore").decode()
    name = re.sub(r"[^a-z0-9]+", "_", letters.lower()).strip("_")
    name = name if name[:1].isalpha() else f"column_{name}"
    while name in taken or keyword.iskeyword(name):
        name += "_"
    taken.add(name)
    return name
