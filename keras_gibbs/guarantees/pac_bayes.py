"""Training a network together with its guarantee."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any

import keras

from keras_gibbs.guarantees.architecture import architecture_of
from keras_gibbs.guarantees.training import draws as drawing
from keras_gibbs.guarantees.training import routes
from keras_gibbs.guarantees.training.posterior import Problem
from keras_gibbs.guarantees.training_set import TrainingSet, output_classes
from keras_gibbs.networks.graph import all_layers
from keras_gibbs.networks.inputs import class_weights
from keras_gibbs_core.bounds import checks, pac_bayes
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.claims.request import Request
from keras_gibbs_core.predictors.observing import refuse_other_meaning
from keras_gibbs_core.provenance.pac_bayes import accounting, training
from keras_gibbs_core.provenance.pac_bayes.accounting import MAX_DRAWS, MAX_SEED
from keras_gibbs_core.provenance.trained import Training
from keras_gibbs_core.samples import containers
from keras_gibbs_core.samples.sample import Sample

DRAWS = {"data_free": 512, "learned": 1}


def train_certified(
    model: keras.Model,
    x: Any,
    y: Any = None,
    *,
    prior: str,
    delta: float = 0.05,
    seed: int = 0,
    groups: Any = None,
    compared: int = 1,
    class_names: Sequence[Any] | None = None,
    class_weight: dict[int, float] | None = None,
    epochs: int | None = None,
    draws: int | None = None,
    prior_fraction: float = 0.75,
    augment: routes.Augment | None = None,
    assume: Sequence[str] = (),
    progress: bool = True,
) -> Certificate:
    """Train a new network shaped like `model`, and bound its true error by PAC-Bayes.

    Args:
        model: a dense network. Only its shapes, activations and fixed features are used.
        x, y: independent examples from the distribution on which the error is wanted. With
            `y=None`, `x` is a loaded file's `data.train`.
        prior: "data_free" learns from and counts the same rows. "learned" trains a prior on a
            random part and counts the rest.
        delta: the chance that any guarantee of the certificate is false.
        seed: below 2³². It fixes the split, the prior and the training.
        groups: a value a row, equal for rows that belong together. Splits keep groups whole, one
            random row a group is counted, so the claim is about a new group. Copies of a row, and
            rows that share an id, are grouped without being asked.
        compared: how many architectures, features or other settings are compared on these rows.
        class_names: the classes, in the order of the new network's outputs. By default they are a
            table model's own, or the numbers from 0.
        class_weight: affects training only. The guarantee is about the plain error.
        epochs: by default chosen from the number of rows.
        draws: K, the networks drawn from the posterior; by default 512, or 1 if learned.
        prior_fraction: the share of rows or groups that a learned prior trains on.
        augment: for a learned prior, `augment(x, generator)` gives each epoch's variant of its rows.
        assume: premises, such as "independent", that you know to hold although the rows seem to
            contradict them. The certificate says so.
        progress: show progress bars.

    Returns:
        A `Certificate`, whose `model` is the new network.

    Raises:
        PremiseError: if the rows depend on each other in a way that groups cannot mend.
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
    request = Request.checked(delta=delta, compared=compared, assume=assume)
    seed = checks.count(seed, "seed", 0)
    draws = DRAWS[prior] if draws is None else checks.count(draws, "draws")
    epochs = None if epochs is None else checks.count(epochs, "epochs")
    prior_fraction = checks.fraction(prior_fraction, "prior_fraction")
    if seed > MAX_SEED:
        raise ValueError(f"`seed` must be below 2³². Received: {seed}.")
    if draws > MAX_DRAWS:
        raise ValueError(f"`draws` must be at most {MAX_DRAWS:,}. Received: {draws}.")
    shape = architecture_of(model)
    if augment is not None and (prior != "learned" or shape.encoder):
        raise ValueError(
            '`augment` is for arrays and prior="learned": counted rows are never augmented.'
        )
    _warn_if_trained(model)
    weights = class_weights(class_weight or {}, shape.num_classes)
    options = routes.TrainingOptions(seed, epochs, augment, weights, progress)
    sample = Sample.of(x, y, groups)
    if shape.encoder is None:
        shape = dataclasses.replace(shape, columns=containers.column_names(sample.x))
    else:
        refuse_other_meaning(shape.encoder, sample)
    inputs = shape.inputs(sample.x)
    classes = output_classes(shape.num_classes, shape.encoder, sample.labels, class_names)
    rows = TrainingSet.of(sample, classes, shape.encoder, request)
    raw = rows.sample.x if shape.encoder else inputs
    learned_share = prior_fraction if prior == "learned" else None
    split = training.Split.of(shape, raw, rows.labels, rows.groups, seed, learned_share)
    return rows.certified(_train(rows, split, draws, options))


def _train(
    rows: TrainingSet, split: training.Split, draws: int, options: routes.TrainingOptions
) -> Training:
    architecture = split.architecture
    counted = split.counted
    share = rows.plan.delta / rows.plan.compared / split.kind.SHARES
    paid = accounting.charges(split.is_learned, len(architecture.shapes()), draws)
    nats = sum(paid.values()) + pac_bayes.confidence_nats(len(counted.y), share)
    features, encoding = routes.training_rows(counted.features)
    weights = options.row_weights(counted.y)
    problem = Problem(features, counted.y, weights, architecture.activations, nats, encoding)
    if split.is_learned:
        prior = routes.prior_from(architecture, split.reserved_x, split.reserved_y, options)
        network = routes.refined(architecture, problem, counted.features, prior, options)
    else:
        network = routes.data_free(architecture, problem, options)

    def choose(key: str) -> int:
        return drawing.best_draw(network, problem, key, draws, progress=options.progress)

    return training.drawn(split, network, draws, rows.fingerprint(), choose)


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
