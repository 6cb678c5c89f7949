"""What each row contributes to a certificate: its label, and every answer that it may get.

A row is "in doubt" where its scores are so near a tie or a cut-off that rounding, on another machine
or in a file, could change its answer. Each statement takes the answer that is worst for it.
"""

import dataclasses
import functools
from collections.abc import Mapping

import numpy as np

from keras_gibbs_core.predictors.predictions import SOME_OTHER, Predictions
from keras_gibbs_core.predictors.rules import CutOff, Largest, Rule, Threshold
from keras_gibbs_core.predictors.scores import Scores
from keras_gibbs_core.samples.subgroups import Subgroups


@dataclasses.dataclass(frozen=True, eq=False)
class Outcomes:
    """Labels and answers are positions among the classes.

    Attributes:
        classes: how many there are.
        old: the outcomes of the model that `against=` names.
        losses: the user's own, by name.
        forced: while a cut-off is being chosen, whether every row is taken to pass it.
    """

    labels: np.ndarray
    predictions: Predictions
    classes: int
    rule: Rule = dataclasses.field(default_factory=Largest)
    positive: int | None = None
    by: Subgroups | None = None
    old: "OldOutcomes | None" = None
    losses: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    forced: bool | None = None

    @classmethod
    def of_errors(cls, labels: np.ndarray, wrong: np.ndarray, classes: int) -> "Outcomes":
        """For a method that counts its own errors, and states nothing else."""
        return cls(labels, Predictions(np.where(wrong, SOME_OTHER, labels)), classes)

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray) -> "Outcomes":
        if len(rows) == len(self):
            return self
        return dataclasses.replace(
            self,
            labels=self.labels[rows],
            predictions=self.predictions.take(rows),
            by=self.by and self.by.take(rows),
            old=self.old and dataclasses.replace(self.old, own=self.old.own.take(rows)),
            losses={name: values[rows] for name, values in self.losses.items()},
        )

    def with_doubt(self, factor: float) -> "Outcomes":
        """The same outcomes, with the allowance for rounding on another machine scaled."""
        if not self.predictions.tolerance and self.old is None:
            return self
        tolerance = factor * self.predictions.tolerance
        predictions = dataclasses.replace(self.predictions, tolerance=tolerance)
        old = self.old and dataclasses.replace(self.old, own=self.old.own.with_doubt(factor))
        return dataclasses.replace(self, predictions=predictions, old=old)

    def cut_values(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the most that each row's value may be, which the rule compares with its cut."""
        return self._ends(self._scores.map(self._values))

    @property
    def _scores(self) -> Scores:
        return self.predictions.needed_scores("A cut-off")

    def _values(self, rows: slice) -> np.ndarray:
        assert isinstance(self.rule, CutOff)
        found = self.rule.value(self._scores.probabilities(rows), self.positive, np)
        return found if found.ndim == 1 else found[np.arange(len(found)), self.labels[rows]]

    def _ends(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        of_class = self.positive if isinstance(self.rule, Threshold) else None
        room = self._scores.room(values, self.predictions.tolerance, of_class)
        if not np.any(room) and not np.isnan(values).any():
            return values, values
        return np.nan_to_num(values - room, nan=-1), np.nan_to_num(values + room, nan=2)

    @functools.cached_property
    def passes(self) -> list[np.ndarray]:
        """Whether each row passes the cut-off: surely, and then possibly if that differs."""
        rule = self.rule
        assert isinstance(rule, CutOff)
        if self.forced is not None:
            return [np.full(len(self), self.forced)]

        def surely_and_possibly(rows: slice) -> np.ndarray:
            return np.stack([rule.passes(each) for each in self._ends(self._values(rows))]).T

        surely, possibly = self._scores.map(surely_and_possibly).T
        return [surely] if np.array_equal(surely, possibly) else [surely, possibly]

    @functools.cached_property
    def possible(self) -> list[np.ndarray]:
        """Arrays of answers that between them cover whatever another machine may answer."""
        rule = self.rule
        if isinstance(rule, Threshold):
            return [
                rule.answers(None, each, self.positive, np).view(np.int8) for each in self.passes
            ]
        own = self.predictions.possible(self.labels, self.positive)
        if not (isinstance(rule, CutOff) and rule.CHANGES_ANSWERS):
            return own
        return [
            rule.answers(each, passes, self.positive, np) for each in own for passes in self.passes
        ]

    @property
    def wrong(self) -> np.ndarray:
        """The rows that count as errors."""
        return functools.reduce(np.logical_or, [each != self.labels for each in self.possible])


@dataclasses.dataclass(frozen=True, eq=False)
class OldOutcomes:
    """An old model's outcomes among its own classes, and where those are among the new model's."""

    own: Outcomes
    positions: np.ndarray

    def as_new(self, new: Outcomes) -> list[Outcomes]:
        """Outcomes among the new model's classes, one for each possible answer of doubtful rows."""
        # The last entry is for an abstention.
        positions = np.append(self.positions, -1).astype(new.labels.dtype)
        variants = [Predictions(positions[each]) for each in self.own.possible]
        return [Outcomes(new.labels, each, new.classes, positive=new.positive) for each in variants]
