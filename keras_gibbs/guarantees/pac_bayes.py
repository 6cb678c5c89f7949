"""Training a network together with its guarantee."""

import dataclasses
import warnings
from typing import Any

import keras
import msgspec
import numpy as np
import pandas as pd

from keras_gibbs.guarantees import dense
from keras_gibbs.guarantees.framework import KERAS, knowing_its_rows
from keras_gibbs.guarantees.runner import KerasRunner
from keras_gibbs.guarantees.training import draws as drawing
from keras_gibbs.guarantees.training import routes
from keras_gibbs.guarantees.training.posterior import Problem
from keras_gibbs.networks.graph import all_layers
from keras_gibbs.networks.inputs import class_weights, model_inputs
from keras_gibbs_core.bounds import checks, pac_bayes
from keras_gibbs_core.certificates import guard, rows
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.migrations import digests
from keras_gibbs_core.provenance import trained
from keras_gibbs_core.provenance.pac_bayes import accounting, scaling
from keras_gibbs_core.provenance.pac_bayes.architecture import Architecture
from keras_gibbs_core.provenance.pac_bayes.network import Network, Setup, named
from keras_gibbs_core.provenance.pac_bayes.record import (
    MAX_DRAWS,
    MAX_SEED,
    DataFreeRecord,
    LearnedRecord,
)
from keras_gibbs_core.samples import pixels
from keras_gibbs_core.samples.labels import Classes, Labels

DRAWS = {"data_free": 512, "learned": 1}
_RECORDS: dict[str, Any] = {"data_free": DataFreeRecord, "learned": LearnedRecord}


@dataclasses.dataclass(frozen=True)
class _Split:
    """The rows that are reserved and counted, how many groups are reserved, and the input scaling."""

    reserved: np.ndarray
    counted: np.ndarray
    size: int
    exponent: int | None


def train_certified(
    model: keras.Model,
    x: Any,
    y: Any,
    *,
    prior: str,
    delta: float = 0.05,
    seed: int = 0,
    groups: Any = None,
    compared: int = 1,
    class_weight: dict[int, float] | None = None,
    epochs: int | None = None,
    draws: int | None = None,
    prior_fraction: float = 0.75,
    augment: routes.Augment | None = None,
    progress: bool = True,
) -> Certificate:
    """Train a new network shaped like `model`, and bound its true error by PAC-Bayes.

    Args:
        model: a dense network. Only its shapes, activations and fixed features are used.
        x, y: independent examples from the distribution on which the error is wanted.
        prior: "data_free" learns from and counts the same rows. "learned" trains a prior on a
            random part and counts the rest.
        delta: the chance that any guarantee of the certificate is false.
        seed: below 2³². It fixes the split, the prior and the training.
        groups: a value a row, equal for rows that belong together. Splits keep groups whole, one
            random row a group is counted, so the claim is about a new group.
        compared: how many architectures, features or other settings are compared on these rows.
        class_weight: affects training only. The guarantee is about the plain error.
        epochs: by default chosen from the number of rows.
        draws: K, the networks drawn from the posterior; by default 512, or 1 if learned.
        prior_fraction: the share of rows or groups that a learned prior trains on.
        augment: for a learned prior, `augment(x, generator)` gives each epoch's variant of its rows.
        progress: show progress bars.

    Returns:
        A `Certificate`, whose `model` is the new network.

    Raises:
        ValueError: if the model is not a dense network, or the data do not fit it.

    Examples:
        >>> import numpy as np, keras_gibbs as kg
        >>> x = np.random.default_rng(0).normal(size=(400, 2))
        >>> model = kg.build_mlp(2, (), 2)
        >>> options = dict(epochs=50, draws=4, progress=False)
        >>> kg.train_certified(model, x, x[:, 0] > 0, prior="data_free", **options).method
        'data_free'
    """
    if prior not in DRAWS:
        raise ValueError(f'`prior` must be "data_free" or "learned". Received: {prior!r}.')
    delta = checks.fraction(delta, "delta")
    compared = checks.count(compared, "compared")
    seed = checks.count(seed, "seed", 0)
    draws = DRAWS[prior] if draws is None else checks.count(draws, "draws")
    if seed > MAX_SEED:
        raise ValueError(f"`seed` must be below 2³². Received: {seed}.")
    if draws > MAX_DRAWS:
        raise ValueError(f"`draws` must be at most {MAX_DRAWS:,}. Received: {draws}.")
    shape = dense.architecture_of(model)
    if augment is not None and (prior != "learned" or shape.encoder):
        raise ValueError(
            '`augment` is for arrays and prior="learned": counted rows are never augmented.'
        )
    _warn_if_trained(model)
    rows.warn_if_misaligned(x=x, y=y, groups=groups)
    checked = model_inputs(model, x).astype(np.float32, copy=False)
    raw = pd.DataFrame(x) if shape.encoder else checked
    labels = Labels.of(y)
    classes = _classes(shape, labels, len(checked))
    y = classes.positions(labels).astype(np.int32)
    codes = rows.group_codes(groups, len(y))
    options = routes.TrainingOptions(
        seed,
        None if epochs is None else checks.count(epochs, "epochs"),
        augment,
        class_weights(class_weight or {}, shape.num_classes),
        progress,
    )

    split = _split(
        prior, seed, shape, raw, codes, checks.fraction(prior_fraction, "prior_fraction")
    )
    architecture = scaling.scaled(shape, split.exponent, rows.take(raw, split.reserved))
    inputs = architecture.encoder.to_matrix(raw) if architecture.encoder else checked
    digests.warn_about_repeats(digests.row_digests([inputs]), [inputs], split.counted)
    counted = accounting.Counted(
        architecture.feature_rows(rows.take(inputs, split.counted)), y[split.counted]
    )
    paid = accounting.charges(prior, len(architecture.shapes()), draws)
    features, encoding = routes.training_rows(counted.features)
    problem = Problem(
        features,
        counted.y,
        options.row_weights(counted.y),
        architecture.activations,
        sum(paid.values()) + pac_bayes.confidence_nats(len(counted.y), delta / 3 / compared),
        encoding,
    )
    if prior == "learned":
        learned = routes.prior_from(
            architecture, rows.take(raw, split.reserved), y[split.reserved], options
        )
        network = routes.refined(architecture, problem, counted.features, learned, options)
    else:
        network = routes.data_free(architecture, problem, options)

    # The posterior is fixed from here on, and its hash decides every draw.
    data = rows.fingerprint(rows.labelled_digests(inputs, y))
    setup = Setup(
        prior,
        seed,
        architecture.to_shape(),
        split.exponent,
        split.size,
        network.prior.grid,
        draws,
        data,
    )
    key = network.key(setup, codes)
    draw = drawing.best_draw(network, problem, key, draws, progress=progress)
    drawn = named("weights", network.posterior.draw(network.prior, key, draw)[0])
    weights = list(drawn.values())
    masks = {
        name: slack <= 1 for name, slack in accounting.slacks(network, weights, counted).items()
    }
    runner = KerasRunner(dense.build(architecture, weights))
    trained.refuse_missed_errors(runner, rows.take(raw, split.counted), counted.y, masks["wrong"])
    fields = msgspec.structs.asdict(setup) | accounting.compute_fields(
        network, setup, key, counted, masks, draw=draw, delta=delta, compared=compared
    )
    record = _RECORDS[fields.pop("method")](
        **fields,
        statements=(),
        delta=delta,
        compared=compared,
        draw=draw,
        grouped=codes is not None,
        row_error=None
        if codes is None
        else accounting.row_error(network, weights, inputs, y, split.reserved),
        class_names=architecture.encoder.class_names if architecture.encoder else classes.names,
        unlabelled=labels.left_out,
        merged_labels=classes.merged(labels),
        pixels=pixels.scale_of(x) or pixels.scale_of(inputs),
        weights_sha256=runner.weights_sha256(),
    )
    record = msgspec.structs.replace(record, statements=accounting.statements(record))
    arrays = _arrays(network, inputs, codes) | drawn | masks
    knowing_its_rows(runner.model, record, arrays)
    rows.warn_about_groups(record)
    return Certificate(record, arrays, runner, KERAS)


def _classes(shape: Architecture, labels: Labels, count: int) -> Classes:
    if len(labels) != count:
        raise ValueError(f"The features have {count} rows and `y` has {len(labels)}.")
    if shape.encoder is None:
        return Classes.numbered(shape.num_classes, labels)
    classes = Classes.named(shape.encoder.class_names)
    classes.refuse_ambiguous(labels)
    return classes


def _arrays(
    network: Network, inputs: np.ndarray, codes: np.ndarray | None
) -> dict[str, np.ndarray]:
    return (
        network.arrays()
        | guard.sketch_arrays(inputs)
        | ({} if codes is None else {"groups": codes})
    )


def _split(
    prior: str,
    seed: int,
    shape: Architecture,
    x: Any,
    codes: np.ndarray | None,
    prior_fraction: float,
) -> _Split:
    units = len(x) if codes is None else int(codes.max()) + 1
    if prior == "learned":
        size = max(1, round(prior_fraction * units))
        exponent = scaling.choose_exponent(
            shape, rows.take(x, rows.split(len(x), codes, seed, size)[0])
        )
    else:
        exponent = scaling.choose_exponent(shape, x)
        size = scaling.rows_to_reserve(units) if exponent is None else 0
    if units - size < pac_bayes.MIN_EXAMPLES:
        raise ValueError(
            f"A certificate counts at least {pac_bayes.MIN_EXAMPLES} rows or groups. "
            f"There are {units}, and {size} must be set aside."
        )
    return _Split(*rows.split(len(x), codes, seed, size), size, exponent)


def _warn_if_trained(model: keras.Model) -> None:
    optimizer = getattr(model, "optimizer", None)
    biases = [layer.bias for layer in all_layers(model) if getattr(layer, "bias", None) is not None]
    has_stepped = optimizer is not None and int(optimizer.iterations.numpy()) > 0
    if has_stepped or any(bias.numpy().any() for bias in biases):
        warnings.warn(
            "`model` is trained already. Its weights are not used, and the certificate is about a new "
            "network, `cert.model`. To certify this one, use `certify_holdout`.",
            stacklevel=3,
        )
