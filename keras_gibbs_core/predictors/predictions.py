"""A model's outputs by class: its own answers, and which others rounding could give."""

import dataclasses
import functools

import numpy as np

from keras_gibbs_core.predictors.scores import Scores

ABSTAINS = -1
# Stands for an answer that is none of the classes, as an old model's may be.
SOME_OTHER = -2


@dataclasses.dataclass(frozen=True, eq=False)
class Predictions:
    """Classes are given by position.

    Attributes:
        given: the model's own answers, if it gives any beside its scores.
        tolerance: how far the scores may be off, as a share of the largest logit.
    """

    given: np.ndarray | None
    scores: Scores | None = None
    tolerance: float = 0.0

    def take(self, rows: np.ndarray | slice) -> "Predictions":
        given = None if self.given is None else self.given[rows]
        return Predictions(given, self.scores and self.scores.take(rows), self.tolerance)

    def needed_scores(self, purpose: str) -> Scores:
        """The scores, which must give probabilities."""
        if self.scores is None:
            raise ValueError(f"{purpose} needs probabilities, and the model gave only answers.")
        if not self.scores.give_probabilities:
            raise ValueError(
                f"{purpose} needs probabilities, and the model's outputs are none. If they are "
                "logits, pass from_logits=True (--from-logits). Divide percentages by 100. Cut any "
                "other score yourself, and certify the answers."
            )
        return self.scores

    @functools.cached_property
    def _best(self) -> np.ndarray:
        """For each row, the class with the highest score, and one that is too close to tell."""
        scores = self.scores
        assert scores is not None
        kind = np.min_scalar_type(-scores.classes - 2)

        def best_and_rival(rows: slice) -> np.ndarray:
            matrix = scores.matrix(rows)
            best = matrix.argmax(axis=1)
            is_tied = self._ties(matrix)
            is_tied[np.arange(len(best)), best] = False
            unsure = np.flatnonzero(is_tied.any(axis=1))
            found = np.stack([best.astype(kind)] * 2).T
            found[unsure, 1] = is_tied[unsure].argmax(axis=1)
            return found

        return scores.map(best_and_rival)

    def _ties(self, matrix: np.ndarray) -> np.ndarray:
        """The classes that may be the highest. Where a score is not finite, any may."""
        assert self.scores is not None
        highest = matrix.max(axis=1)
        with np.errstate(invalid="ignore"):
            floors = self.scores.floors(matrix, highest, self.tolerance)
            return (matrix >= floors[:, None]) | ~np.isfinite(highest)[:, None]

    @property
    def answers(self) -> np.ndarray:
        """The model's own, before any cut-off."""
        return self._best[:, 0] if self.given is None else self.given

    @property
    def is_unsure(self) -> np.ndarray:
        if self.given is not None:
            return np.zeros(len(self.given), bool)
        return self._best[:, 0] != self._best[:, 1]

    def possible(self, labels: np.ndarray, positive: int | None) -> list[np.ndarray]:
        """Arrays of answers that cover what another machine may answer where scores nearly tie.

        They hold the highest class, its rival, and the label and the positive class if they tie too.
        """
        unsure = np.flatnonzero(self.is_unsure)
        if not len(unsure):
            return [self.answers]
        assert self.scores is not None
        scores = self.scores.take(unsure)
        variants = [self.answers, self._best[:, 1]]
        for wanted in (
            labels[unsure],
            *([] if positive is None else [np.full(len(unsure), positive)]),
        ):

            def is_tied(rows: slice, wanted: np.ndarray = wanted) -> np.ndarray:
                ties = self._ties(scores.matrix(rows))
                return ties[np.arange(len(ties)), wanted[rows]]

            variant = self.answers.copy()
            variant[unsure] = np.where(scores.map(is_tied), wanted, variant[unsure])
            variants.append(variant)
        return variants

    def sort_keys(self, labels: np.ndarray) -> list[np.ndarray]:
        """What people sort predictions by: the answer, its score and the label's score."""
        scores = self.scores
        if scores is None:
            return [self.answers]

        def highest_and_own(rows: slice) -> np.ndarray:
            matrix = scores.probabilities(rows)
            return np.stack([matrix.max(axis=1), matrix[np.arange(len(matrix)), labels[rows]]], 1)

        # Another formula for the same key differs in its last digits.
        return [self.answers, *scores.map(highest_and_own).round(9).T]

    def not_finite(self) -> np.ndarray:
        """The positions of the rows without a highest score. A log-probability may be −∞."""
        scores = self.scores
        if scores is None:
            return np.zeros(0, int)
        if np.isfinite([scores.values.min(initial=0), scores.values.max(initial=0)]).all():
            return np.zeros(0, int)
        highest = scores.values if scores.values.ndim == 1 else scores.values.max(axis=1)
        return np.flatnonzero(~np.isfinite(highest))
