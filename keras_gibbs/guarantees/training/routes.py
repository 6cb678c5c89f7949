"""How each route arrives at its prior and posterior."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from keras_gibbs.guarantees.training import posterior as posterior_training
from keras_gibbs.guarantees.training import prior as prior_training
from keras_gibbs.guarantees.training.posterior import Problem, train_posterior
from keras_gibbs.networks.inputs import check_features
from keras_gibbs_core.bounds.binomial import kl_inverse
from keras_gibbs_core.features.table import TableEncoding
from keras_gibbs_core.provenance.pac_bayes import counting
from keras_gibbs_core.provenance.pac_bayes.architecture import Architecture, FeatureRows, Features
from keras_gibbs_core.provenance.pac_bayes.gaussians import (
    Posterior,
    Prior,
    data_free_prior,
    learned_prior,
)
from keras_gibbs_core.provenance.pac_bayes.stochastic import StochasticNetwork

Augment = Callable[[np.ndarray, np.random.Generator], np.ndarray]
# A table with more one-hot values than this is encoded a batch at a time.
MOST_ENCODED_VALUES = 1 << 24
_HEAD_STEPS, _HEAD_RATE = 500, 0.003


@dataclasses.dataclass(frozen=True)
class TrainingOptions:
    """Options that change how tight a certificate is, and never whether it holds."""

    seed: int
    epochs: int | None
    augment: Augment | None
    class_weights: np.ndarray
    progress: bool

    def generator(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream])

    def row_weights(self, y: np.ndarray) -> np.ndarray:
        weights = self.class_weights[y]
        if not weights.any():
            raise ValueError("`class_weight` is zero for every training row.")
        return weights / weights.mean()


def training_rows(features: Features) -> tuple[np.ndarray, TableEncoding | None]:
    """A `Problem`'s `x` and `encoding`, from the features that the core counts on."""
    if not isinstance(features, FeatureRows):
        return features.astype(np.float32), None
    architecture = features.architecture
    if len(features) * architecture.width > MOST_ENCODED_VALUES:
        return features.inputs, architecture.encoder
    return architecture.features(features.inputs, np.float32), None


def data_free(
    architecture: Architecture, problem: Problem, options: TrainingOptions
) -> StochasticNetwork:
    batches = max(1, len(problem.y) // posterior_training.BATCH_SIZE)
    prior = data_free_prior(architecture.shapes(), options.seed)
    # Larger networks take fewer steps, since each costs more. A run then takes minutes on a CPU.
    most = min(20_000, max(5000, 10**9 // sum(mean.size for mean in prior.means)))
    steps = options.epochs * batches if options.epochs else min(most, max(2000, 80 * batches))
    return StochasticNetwork(
        architecture, *_train(problem, prior, steps, options, learn_scales=True)
    )


def prior_from(
    architecture: Architecture, x: Any, y: np.ndarray, options: TrainingOptions
) -> Prior:
    """Learn a prior. The counted rows are not among this function's arguments."""
    batches = -(-len(y) // prior_training.BATCH_SIZE)
    epochs = options.epochs or max(3, min(100, 12_000 // batches, 20 + 600 // batches))
    generator, augment = options.generator(1), options.augment

    def features() -> Any:
        if architecture.encoder:  # the prior's own first layer encodes a table
            return x
        if augment is None:
            return architecture.features(x, np.float32)
        rows = check_features(augment(x.copy(), generator), x.shape[1:], "augment(x)")
        return architecture.features(rows, np.float32)

    with tqdm(total=epochs, desc="prior", unit="epoch", disable=not options.progress) as bar:

        def report(loss: float) -> None:
            bar.set_postfix_str(f"loss {loss:.4f} (indicator)", refresh=False)
            bar.update()

        weights = prior_training.train_prior(
            architecture,
            features,
            y,
            options.row_weights(y),
            epochs=epochs,
            epochs_a_call=1 if augment else epochs,
            seed=options.seed,
            report=report,
        )
    return learned_prior(weights)


def refined(
    architecture: Architecture,
    problem: Problem,
    features: Features,
    prior: Prior,
    options: TrainingOptions,
) -> StochasticNetwork:
    """Move the last layer's posterior away from a learned prior, if that lowers the bound.

    Moving every layer costs more nats than it saves errors.
    """
    body = len(prior.means) - 1 - architecture.use_bias
    head = problem
    if architecture.hidden:
        hidden = [
            architecture.last_hidden(prior.means, features[block]).astype(np.float32)
            for block in counting.blocks(len(features))
        ]
        features = np.concatenate(hidden)
        head = dataclasses.replace(problem, x=features, activations=(), encoding=None)
    head_alone = dataclasses.replace(architecture, hidden=())
    head_prior = Prior(prior.means[body:], prior.scales[body:])
    _, moved = _train(
        head, head_prior, _HEAD_STEPS, options, learn_scales=False, learning_rate=_HEAD_RATE
    )
    zeros = tuple(np.zeros(mean.shape, np.float32) for mean in prior.means)

    def estimate(posterior: Posterior) -> float:
        means = [mean for mean, _ in posterior.moments(prior)[body:]]
        error = np.mean(counting.slack(head_alone, means, features, problem.y) <= 1)
        return kl_inverse(float(error), (posterior.kl() + problem.charges) / len(problem.y))

    candidates = (
        Posterior(zeros, zeros),
        Posterior(zeros[:body] + moved.shifts, zeros[:body] + moved.log_ratios),
    )
    return StochasticNetwork(architecture, prior, min(candidates, key=estimate))


def _train(
    problem: Problem,
    prior: Prior,
    steps: int,
    options: TrainingOptions,
    *,
    learn_scales: bool,
    learning_rate: float = posterior_training.LEARNING_RATE,
) -> tuple[Prior, Posterior]:
    steps += -steps % posterior_training.STEPS_A_CALL
    with tqdm(total=steps, desc="posterior", unit="step", disable=not options.progress) as bar:

        def report(done: int, estimate: float) -> None:
            bar.set_postfix_str(f"bound about {estimate:.4f} (indicator)", refresh=False)
            bar.update(done)

        return train_posterior(
            problem,
            prior,
            steps=steps,
            learn_scales=learn_scales,
            generator=options.generator(2),
            report=report,
            learning_rate=learning_rate,
        )
