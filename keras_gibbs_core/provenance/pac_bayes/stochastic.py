"""A trained certificate's prior, posterior and drawn weights, and their stored form."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_gibbs_core.errors import VerificationError
from keras_gibbs_core.provenance.pac_bayes import counting
from keras_gibbs_core.provenance.pac_bayes.architecture import Architecture
from keras_gibbs_core.provenance.pac_bayes.gaussians import Posterior, Prior
from keras_gibbs_core.records import array_hash, json_hash


@dataclasses.dataclass(frozen=True, eq=False)
class StochasticNetwork:
    """An architecture with a prior and a posterior over its weights."""

    architecture: Architecture
    prior: Prior
    posterior: Posterior

    def arrays(self) -> dict[str, np.ndarray]:
        stored = named("shift", self.posterior.shifts)
        stored |= named("log_ratio", self.posterior.log_ratios)
        return stored | (named("prior", self.prior.means) if self.prior.grid is None else {})

    def key(self, setup: Mapping[str, Any], groups: np.ndarray | None) -> str:
        """Changing anything about the prior, the posterior or the data gives unrelated draws."""
        hashes = {name: array_hash(array) for name, array in self.arrays().items()}
        grouping = None if groups is None else array_hash(groups)
        return json_hash([setup, hashes, grouping])

    def predict(self, x: Any, seed: int | None) -> np.ndarray:
        """Classes under a fresh draw of the weights for each row."""
        architecture = self.architecture
        moments = self.posterior.moments(self.prior)
        inputs = architecture.inputs(x)
        entropy = np.random.SeedSequence(seed).entropy
        answers = []
        for block in counting.blocks(len(inputs)):
            features = architecture.features(inputs[block])
            name = "predict", entropy, block.start
            logits = counting.sampled_logits(architecture, moments, features, 1, *name)
            answers.append(logits[0].argmax(axis=1))
        return np.concatenate(answers)


@dataclasses.dataclass(frozen=True, eq=False)
class StochasticCertificate:
    """The classic PAC-Bayes certificate. It is about `predict`, not about `Certificate.model`.

    Attributes:
        error_bound: a guarantee.
        kl: KL(Q‖P) in nats.
        empirical_error: the Monte Carlo estimate on the counted rows, an indicator.
    """

    error_bound: float
    kl: float
    empirical_error: float
    _network: StochasticNetwork = dataclasses.field(repr=False)

    def predict(self, x: Any, *, seed: int | None = None) -> np.ndarray:
        """Each row's class number, under weights drawn afresh from the posterior for that row."""
        return self._network.predict(x, seed)


def named(kind: str, arrays: Any) -> dict[str, np.ndarray]:
    return {f"{kind}_{index}": np.asarray(array, np.float32) for index, array in enumerate(arrays)}


def read_arrays(
    arrays: Mapping[str, np.ndarray], architecture: Architecture, kind: str
) -> tuple[np.ndarray, ...]:
    found = []
    for index, shape in enumerate(architecture.shapes()):
        array = arrays[f"{kind}_{index}"]
        if array.shape != shape or array.dtype != np.float32 or not np.isfinite(array).all():
            raise VerificationError(
                f"`{kind}_{index}` is not a finite float32 array of shape {shape}."
            )
        found.append(array)
    return tuple(found)
