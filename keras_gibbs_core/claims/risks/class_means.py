"""Means over the classes, in which a rare class counts as much as a common one."""

import dataclasses

import numpy as np

from keras_gibbs_core.bounds import class_means
from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.claims.risks.kinds import Limit, Risk, Side, Tally


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClassMean(Risk):
    """The mean of each class's recall, or with `counts_answers` of each class's F1 score."""

    classes: int
    counts_answers: bool

    def tally(self, outcomes: Outcomes, side: Side) -> Tally:
        """The labels, whether each row is a hit, and the classes that it counts against."""
        labels = outcomes.labels
        if side == "at most":
            is_hit = np.any([answers == labels for answers in outcomes.possible], axis=0)
            is_sure = np.all([each == outcomes.possible[0] for each in outcomes.possible], axis=0)
            return labels, is_hit, np.where(is_sure, outcomes.possible[0], labels)
        rivals: list[np.ndarray] = []
        for answers in outcomes.possible:  # each different answer counts once
            is_known = np.any([answers == labels, *(answers == each for each in rivals)], axis=0)
            rivals.append(np.where(is_known, labels, answers))
        return labels, ~outcomes.wrong, *rivals

    def limit(self, tally: Tally, side: Side, delta: float) -> Limit:
        rows = len(tally[0])
        ones = np.ones(rows)
        hits, trials = (each.astype(int) for each in self._counts(tally, ones))
        if self.counts_answers:
            # A doubtful row counts against several classes, as no one answer could. A lower limit
            # does not depend on the number of rows, and more misses only lower it.
            size = rows if side == "at most" else int(trials.sum())
            bound = class_means.macro_f1(hits, trials, size, delta=delta, side=side)
        else:
            bound = class_means.balanced_accuracy(hits, trials, delta=delta, side=side)
        return Limit(bound, self.weighted(tally, side, ones), None, rows)

    def weighted(self, tally: Tally, side: Side, weights: np.ndarray) -> float | None:
        hits, trials = self._counts(tally, weights)
        shares = hits[trials > 0] / trials[trials > 0]
        values = 2 * shares / (1 + shares) if self.counts_answers else shares
        return float(values.mean()) if len(values) else None

    def _counts(self, tally: Tally, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each class, the weight of its hits and of the rows that count for or against it."""
        labels, is_hit, *rivals = tally
        hits = np.bincount(labels[is_hit], weights[is_hit], self.classes)
        trials = np.bincount(labels, weights, self.classes)
        for answers in rivals if self.counts_answers else ():
            is_counted = (answers != labels) & (answers >= 0)
            trials = trials + np.bincount(answers[is_counted], weights[is_counted], self.classes)
        return hits, trials


def balanced_accuracy(classes: int) -> ClassMean:
    return ClassMean(
        classes=classes,
        counts_answers=False,
        side="at least",
        phrase=f"has a balanced accuracy of {{bound}}: that is the mean of its recall over the "
        f"{classes:,} classes, on {{examples}}",
    )


def macro_f1(classes: int) -> ClassMean:
    return ClassMean(
        classes=classes,
        counts_answers=True,
        side="at least",
        phrase=f"has a macro-F1 score of {{bound}}: that is the mean of its F1 score over the "
        f"{classes:,} classes, on {{examples}}",
        depends_on_mix=True,
    )
