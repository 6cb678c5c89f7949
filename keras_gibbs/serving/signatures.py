"""The signatures of an export, in plain TensorFlow ops. Needs the TensorFlow backend."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import msgspec
import tensorflow as tf

from keras_gibbs.indicating.distributions import Distributions
from keras_gibbs.layers.answers import on_scale
from keras_gibbs.layers.table import encoder_of
from keras_gibbs.networks.classifier import Classifier
from keras_gibbs.networks.graph import all_layers
from keras_gibbs.networks.inputs import declared_inputs, input_keys
from keras_gibbs.serving.answers import ExportedAnswers
from keras_gibbs.serving.input_names import input_names
from keras_gibbs.serving.portable import make_portable, without_cudnn
from keras_gibbs.serving.saved_model import REFUSED, ExportOptions, NotPortableError
from keras_gibbs.serving.table_inputs import table_inputs
from keras_gibbs.serving.trial import Trial
from keras_gibbs_core.bounds.indicators import DELTA, elbo_terms
from keras_gibbs_core.samples.pixels import Scale
from keras_gibbs_ops import energy_logsumexp


def write_from_file(source: str, folder: str, settings: str, trial: str | None = None) -> None:
    model = keras.saving.load_model(source, compile=False)
    options = msgspec.json.decode(Path(settings).read_bytes(), type=ExportOptions)
    try:
        write(model, Path(folder), options, Trial.load(Path(trial)) if trial else None)
    except NotPortableError as error:
        print(error)
        sys.exit(REFUSED)


def write(model: keras.Model, folder: Path, options: ExportOptions, trial: Trial | None) -> None:
    with without_cudnn(model):
        signature, specs = _write(model, folder, options)
    is_rewritten = make_portable(folder)
    if trial is not None:
        written = tf.saved_model.load(str(folder)) if is_rewritten else None
        _run(trial, written.signatures["serving_default"] if written else signature, specs)


def _write(model: keras.Model, folder: Path, options: ExportOptions) -> tuple[Any, list[Any]]:
    """Gives `serving_default` and its inputs."""
    classifier = Classifier(model, options.from_logits)
    module = tf.Module()
    module.weights = [variable.value for variable in model.weights]
    if encoder := encoder_of(model):
        specs, features = table_inputs(encoder, module)
    else:
        specs, features = _plain_inputs(model, options.pixels)
    features = tf.function(features, autograph=False)  # traced once, for every signature
    answers = ExportedAnswers(classifier, options.decision)
    distributions = Distributions.of(model)

    def traced(function: Callable[..., Any], *more: Any) -> Any:
        return tf.function(function, input_signature=[*specs, *more], autograph=False)

    def serving_default(*inputs: Any) -> dict[str, Any]:
        return answers.outputs(features(*inputs))

    def gibbs(*inputs: Any) -> dict[str, Any]:
        layers = distributions(classifier, features(*inputs))
        return {
            f"{name}_{part}": layers[name][part]
            for name in layers
            for part in ("probabilities", "energies")
        }

    def bound(*inputs: Any) -> dict[str, Any]:
        return _bound(answers.logits(features(*inputs[:-1])), inputs[-1])

    def energies(*inputs: Any) -> dict[str, Any]:
        outputs = signatures["bound"](*inputs)
        return {name: outputs[name] for name in ("energy", "log_partition")}

    # `save` is given finished traces, since it would trace a `tf.function` again, model and all.
    labels = tf.TensorSpec((None,), tf.int64, name="y")
    signatures = {
        "serving_default": traced(serving_default).get_concrete_function(),
        "bound": traced(bound, labels).get_concrete_function(),
    }
    signatures["energies"] = traced(energies, labels).get_concrete_function()
    if (layer_outputs := traced(gibbs).get_concrete_function()).structured_outputs:
        signatures["gibbs"] = layer_outputs
    scores = traced(lambda *inputs: answers.scores(features(*inputs))).get_concrete_function()

    def serve(*inputs: Any) -> Any:
        return scores(*inputs)

    module.serve = traced(serve)
    _track_resources(module, model, signatures["serving_default"])
    tf.saved_model.save(module, str(folder), signatures=signatures)
    return signatures["serving_default"], specs


def _run(trial: Trial, signature: Any, specs: list[Any]) -> None:
    pairs = zip(trial.inputs, specs, strict=True)
    inputs = [tf.constant(rows.astype(spec.dtype.as_numpy_dtype)) for rows, spec in pairs]
    try:
        outputs = signature(**{spec.name: rows for spec, rows in zip(specs, inputs, strict=True)})
        is_passed = trial.is_passed_by(outputs["logits"].numpy(), outputs["probabilities"].numpy())
    except tf.errors.InvalidArgumentError:
        is_passed = False
    if not is_passed:
        raise NotPortableError(
            "An export would not give the certified rows their certified answers. Among the causes "
            "are outputs that are no probabilities and lack from_logits=True, an input of float64 or "
            "of sparse rows, and a layer in half precision. `cert.save` keeps the model as it is."
        )


def _plain_inputs(model: keras.Model, pixels: Scale | None) -> tuple[list[Any], Callable[..., Any]]:
    """The input `x`, or for several inputs one of each name; and how they reach the model."""
    inputs = declared_inputs(model)
    names = ["x"] if len(inputs) == 1 else input_names(input_keys(model))
    specs = [
        tf.TensorSpec((None, *tensor.shape[1:]), tensor.dtype, name=name)
        for name, tensor in zip(names, inputs, strict=True)
    ]
    if len(inputs) > 1:
        return specs, lambda *tensors: list(map(_as_predict_rounds, tensors))
    return specs, lambda x: _as_predict_rounds(x if pixels is None else on_scale(x, pixels))


def _as_predict_rounds(x: Any) -> Any:
    """`predict` passes all floats through Keras's default type, even for an input of float64."""
    return tf.cast(tf.cast(x, keras.config.floatx()), x.dtype) if x.dtype == tf.float64 else x


def _track_resources(module: Any, model: keras.Model, function: Any) -> None:
    """Attach what the graph reads besides the weights: lookup tables and random generators."""
    captured = {id(tensor) for tensor in function.captured_inputs}
    tables = [
        value
        for layer in all_layers(model)
        for value in vars(layer).values()
        if isinstance(value, tf.saved_model.experimental.TrackableResource)
        and id(value.resource_handle) in captured
    ]
    weights = {id(weight) for weight in module.weights}
    module.resources = tables + [each for each in function.variables if id(each) not in weights]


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
