"""The rows that a route both trains on and certifies with, checked before any training."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_gibbs.guarantees.framework import KERAS
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.certificates.issuing import certify_trained
from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.claims.request import Request
from keras_gibbs_core.features.table import TableEncoding
from keras_gibbs_core.predictors.observing import as_read
from keras_gibbs_core.provenance.trained import Training
from keras_gibbs_core.samples import hashing, premises
from keras_gibbs_core.samples.classes import Classes
from keras_gibbs_core.samples.labels import Labels
from keras_gibbs_core.samples.sample import Sample


@dataclasses.dataclass(frozen=True)
class TrainingSet:
    """A sample with the groups that its premises need, and each row's position among the classes."""

    sample: Sample
    labels: np.ndarray
    classes: Classes
    plan: Plan
    assumed: tuple[str, ...]

    @classmethod
    def of(
        cls, sample: Sample, classes: Classes, encoding: TableEncoding | None, request: Request
    ) -> "TrainingSet":
        """Raises PremiseError if the rows contradict a premise and cannot be grouped."""
        labels = classes.positions(sample.labels).astype(np.int32)
        sample = premises.before_training(as_read(sample, None, encoding), request.assumed)
        return cls(sample, labels, classes, request.plan(classes), request.assumed)

    @property
    def groups(self) -> np.ndarray | None:
        return self.sample.groups.codes if self.sample.groups else None

    def fingerprint(self) -> hashing.Fingerprint:
        return hashing.fingerprint(self.sample.hashes, self.labels, is_ordered=True)

    def certified(self, training: Training) -> Certificate:
        return certify_trained(KERAS, self.plan, self.classes, self.sample, training, self.assumed)


def named_classes(names: Sequence[Any], labels: Labels) -> Classes:
    """Classes that the labels may give by name, or by their numbers from 0."""
    declared = Classes.declared(names, "class_names")
    assert declared is not None
    classes = Classes.named(declared.names)
    classes.refuse_ambiguous(labels)
    return classes
