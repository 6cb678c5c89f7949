"""Risks of a model that offers several classes: its best few, or a short list."""

import dataclasses

import numpy as np

from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.claims.risks.kinds import Mean, Share
from keras_gibbs_core.predictors.rules import ShortList


@dataclasses.dataclass(frozen=True, kw_only=True)
class TopError(Share):
    """The label is not among the `count` highest scores."""

    count: int

    def cases(self, outcomes: Outcomes) -> list[tuple[np.ndarray, np.ndarray]]:
        scores = outcomes.predictions.scores
        if scores is None:
            raise ValueError(
                f"`top_{self.count}_error` needs scores, and the model gave only answers."
            )

        def rivals(rows: slice) -> np.ndarray:
            """How many other classes may be ahead of the label, and how many surely are."""
            matrix = scores.matrix(rows)
            own = matrix[np.arange(len(matrix)), outcomes.labels[rows]]
            floors = scores.floors(matrix, own, outcomes.predictions.tolerance)
            room = np.where(np.isfinite(own), own - floors, 0)
            most = (matrix >= floors[:, None]).sum(axis=1) - 1
            least = (matrix > (own + room)[:, None]).sum(axis=1)
            is_finite = np.isfinite(matrix.max(axis=1))
            return np.stack([np.where(is_finite, most, self.count), is_finite * least], axis=1)

        with np.errstate(invalid="ignore"):
            is_missed = scores.map(rivals) >= self.count
        return [(np.ones(len(outcomes), bool), column) for column in is_missed.T]


def top_error(count: int) -> TopError:
    return TopError(
        count=count,
        side="at most",
        phrase=f"has a top-{count} error of {{bound}}: the label is not among its {count} highest "
        "scores for that share of {examples}",
        needs=frozenset(["scores"]),
    )


class Coverage(Share):
    """The label is on the list."""

    def cases(self, outcomes: Outcomes) -> list[tuple[np.ndarray, np.ndarray]]:
        every = np.ones(len(outcomes), bool)
        own = [answers == outcomes.labels for answers in outcomes.possible]
        return [(every, is_own | passes) for is_own in own for passes in outcomes.passes]


def _sizes(outcomes: Outcomes) -> list[np.ndarray]:
    rule = outcomes.rule
    assert isinstance(rule, ShortList)
    predictions = outcomes.predictions
    scores = predictions.needed_scores("A short list")

    def sizes(rows: slice) -> np.ndarray:
        p = scores.probabilities(rows)
        room = scores.room(p, predictions.tolerance)
        ends = (p - room, p + room) if is_in_doubt else (p,)
        return np.transpose(
            [rule.listed(predictions.answers[rows], end, np).sum(1) for end in ends]
        )

    is_in_doubt = predictions.tolerance or scores.are_rounded
    return list(scores.map(sizes).T)


COVERAGE = Coverage(
    side="at least",
    phrase="has the label on its list for {bound} of {examples}",
    needs=frozenset(["list"]),
)


def list_size(classes: int) -> Mean:
    return Mean(
        values=_sizes,
        lowest=1,
        highest=classes,
        side="at most",
        phrase="lists {bound} classes on average for {examples}",
        needs=frozenset(["list"]),
        unit="number",
    )
