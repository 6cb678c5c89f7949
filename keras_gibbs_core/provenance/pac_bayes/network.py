"""A trained certificate's prior, posterior and drawn weights, and their stored form."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from keras_gibbs_core.certificates import rows
from keras_gibbs_core.certificates.record import Fingerprint, Strict, VerificationError
from keras_gibbs_core.provenance.pac_bayes import counting
from keras_gibbs_core.provenance.pac_bayes.architecture import Architecture
from keras_gibbs_core.provenance.pac_bayes.gaussians import (
    GRID_SIZE,
    Posterior,
    Prior,
    data_free_prior,
    learned_prior,
)
from keras_gibbs_core.provenance.pac_bayes.record import LearnedRecord, PacBayesRecord, Shape


class Setup(Strict, frozen=True):
    """The fields of a record that, with the arrays, fix the prior, the data and the draws."""

    method: str
    seed: int
    architecture: Shape
    input_exponent: int | None
    reserved: int
    prior_grid: tuple[int, ...] | None
    draws: int
    data: Fingerprint

    @classmethod
    def of(cls, record: PacBayesRecord) -> "Setup":
        return cls(*(getattr(record, name) for name in cls.__struct_fields__))


@dataclasses.dataclass(frozen=True, eq=False)
class Network:
    """An architecture with a prior and a posterior over its weights."""

    architecture: Architecture
    prior: Prior
    posterior: Posterior

    @classmethod
    def from_stored(cls, record: PacBayesRecord, arrays: Mapping[str, np.ndarray]) -> "Network":
        """A data-free prior is never read: it is made again from its seed and grid choices."""
        architecture = Architecture.from_shape(record.architecture)
        read = functools.partial(read_arrays, arrays, architecture)
        posterior = Posterior(read("shift"), read("log_ratio"))
        if isinstance(record, LearnedRecord):
            return cls(architecture, learned_prior(read("prior")), posterior)
        shapes = architecture.shapes()
        grid = record.prior_grid or ()
        if len(grid) != len(shapes) or not all(index in range(GRID_SIZE) for index in grid):
            raise VerificationError("`prior_grid` does not give each array a scale on the grid.")
        return cls(architecture, data_free_prior(shapes, record.seed, grid), posterior)

    def arrays(self) -> dict[str, np.ndarray]:
        stored = named("shift", self.posterior.shifts)
        stored |= named("log_ratio", self.posterior.log_ratios)
        return stored | (named("prior", self.prior.means) if self.prior.grid is None else {})

    def key(self, setup: Setup, groups: np.ndarray | None) -> str:
        """Changing anything about the prior, the posterior or the data gives unrelated draws."""
        hashes = {name: rows.array_hash(array) for name, array in self.arrays().items()}
        grouping = None if groups is None else rows.array_hash(groups)
        return rows.json_hash([msgspec.to_builtins(setup), hashes, grouping])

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
    _network: Network = dataclasses.field(repr=False)

    @classmethod
    def of(
        cls, record: PacBayesRecord, arrays: Mapping[str, np.ndarray]
    ) -> "StochasticCertificate":
        part = record.stochastic
        error = part.errors / (record.n * part.passes)
        return cls(part.error_bound, part.kl, error, Network.from_stored(record, arrays))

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
