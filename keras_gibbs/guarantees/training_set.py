"""The rows that a route both trains on and certifies with, checked before any training."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs.guarantees.framework import KERAS
from keras_gibbs_core.certificates.candidates import Candidate
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.certificates.counting import for_its_classes
from keras_gibbs_core.certificates.issuing import certify_trained
from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.claims.request import Request
from keras_gibbs_core.errors import LabelError
from keras_gibbs_core.features.table import TableEncoding
from keras_gibbs_core.predictors.observing import as_read
from keras_gibbs_core.printing import quoted
from keras_gibbs_core.provenance.compression.settings import MAX_CLASSES
from keras_gibbs_core.provenance.trained import Training
from keras_gibbs_core.samples import containers, hashing, premises
from keras_gibbs_core.samples.classes import Classes
from keras_gibbs_core.samples.labels import Labels
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.tables.rules import CellRules, column_kinds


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
        cls,
        sample: Sample,
        classes: Classes,
        encoding: TableEncoding | None,
        request: Request,
        *,
        has_old: bool = False,
    ) -> "TrainingSet":
        """Raises PremiseError if the rows contradict a premise and cannot be grouped."""
        labels = classes.positions(sample.labels).astype(np.int32)
        sample = premises.before_training(as_read(sample, None, encoding), request.assumed)
        plan = for_its_classes(request.plan(classes, sample.by, has_old=has_old), labels)
        return cls(sample, labels, classes, plan, request.assumed)

    @property
    def groups(self) -> np.ndarray | None:
        return self.sample.groups.codes if self.sample.groups else None

    def fingerprint(self) -> hashing.Fingerprint:
        return hashing.fingerprint(self.sample.hashes, self.labels, is_ordered=True)

    def certified(self, training: Training, old: Candidate | None = None) -> Certificate:
        return certify_trained(
            KERAS, self.plan, self.classes, self.sample, training, self.assumed, old
        )


def _named_classes(names: Sequence[Any], labels: Labels) -> Classes:
    """Classes that the labels may give by name, or by their numbers from 0."""
    declared = Classes.declared(names, "class_names")
    assert declared is not None
    classes = Classes.named(declared.names)
    classes.refuse_ambiguous(labels)
    return classes


def found_classes(labels: Labels, names: Sequence[Any] | None) -> Classes:
    """The classes of a model that a method builds itself: `names`, or else those in the labels."""
    if names is None:
        names = Classes.of_labels(labels).values
        are_numbers = all(type(name) is int for name in names)
        if are_numbers and names[0] == 0 and names[-1] < 2 * len(names):
            names = range(names[-1] + 1)  # so that output i is class i, even with gaps
    if not isinstance(names, str) and not 2 <= len(names) <= MAX_CLASSES:
        raise ValueError(
            f"This method takes 2 to {MAX_CLASSES:,} classes. Received {len(names):,}: "
            f"{quoted(names)}."
        )
    return _named_classes(names, labels)


def output_classes(
    outputs: int, encoding: TableEncoding | None, labels: Labels, names: Sequence[Any] | None
) -> Classes:
    """What the outputs of the user's model stand for."""
    own = encoding.class_names if encoding else None
    if names is None and own is None:
        numbered = Classes.numbered(outputs)
        if unknown := numbered.lacks(labels.present):
            raise LabelError(
                f"{labels.name} holds {quoted(unknown)}, and the model's classes are the numbers 0 "
                f"to {len(numbered) - 1}. List them in the order of its outputs, with `class_names=`."
            )
        return numbered
    classes = _named_classes((own or ()) if names is None else names, labels)
    if len(classes) != outputs or own not in (None, classes.names):
        has = f"{outputs} classes" if own is None else f"the classes {quoted(own)}"
        raise LabelError(f"The model has {has}, and `class_names` lists {quoted(classes.values)}.")
    return classes


def table_columns(sample: Sample, classes: Classes) -> TableEncoding | None:
    """A table's columns and their kinds. The method fits the statistics, on rows of its choice."""
    table = containers.as_plain(sample.x)
    if isinstance(table, dict):
        table = pd.DataFrame(table)
    if not isinstance(table, pd.DataFrame):
        return None
    rules = CellRules(sample.meaning)
    return TableEncoding.fit(table.iloc[:1], column_kinds(table), classes.names, rules)
